/* SPDX-License-Identifier: MIT */
/* The little that the launcher uses of Python's stable ABI, so that it builds with no Python headers.
 * It knows no object's layout, and so serves a free-threaded Python too. */
#ifndef NATIVE_PYTHON_H
#define NATIVE_PYTHON_H

#include <sys/types.h>

typedef struct PyObject PyObject;
typedef struct {
    char *buf;
    PyObject *obj;
    ssize_t len, itemsize;
    int readonly, ndim;
    char *format;
    ssize_t *shape, *strides, *suboffsets;
    void *internal;
} Py_buffer;
typedef struct {
    const char *name;
    PyObject *(*function)(PyObject *self, PyObject *const *arguments, ssize_t count);
    int flags;
    const char *doc;
} PyMethodDef;
enum { PyBUF_STRIDES = 0x18, METH_FASTCALL = 0x80 };

PyObject *Py_BuildValue(const char *, ...);
void Py_DecRef(PyObject *);
PyObject *Py_NewRef(PyObject *);
char *PyBytes_AsString(PyObject *);
PyObject *PyBytes_FromStringAndSize(const char *, ssize_t);
PyObject *PyBool_FromLong(long);
void PyBuffer_Release(Py_buffer *);
PyObject *PyCFunction_NewEx(PyMethodDef *, PyObject *, PyObject *);
int PyErr_CheckSignals(void);
void PyErr_Clear(void);
PyObject *PyErr_NoMemory(void);
void PyEval_RestoreThread(void *);
void *PyEval_SaveThread(void);
long PyLong_AsLong(PyObject *);
void *PyLong_AsVoidPtr(PyObject *);
PyObject *PyObject_CallObject(PyObject *, PyObject *);
PyObject *PyObject_GetAttr(PyObject *, PyObject *);
int PyObject_GetBuffer(PyObject *, Py_buffer *, int);
PyObject *PyObject_GetItem(PyObject *, PyObject *);
int PyObject_IsTrue(PyObject *);
PyObject *PyObject_Type(PyObject *);
unsigned long PyThread_get_thread_ident(void);
PyObject *PyTuple_GetItem(PyObject *, ssize_t);
PyObject *PyTuple_New(ssize_t);
int PyTuple_SetItem(PyObject *, ssize_t, PyObject *);
ssize_t PyTuple_Size(PyObject *);

#endif
