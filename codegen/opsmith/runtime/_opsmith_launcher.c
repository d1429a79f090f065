/* SPDX-License-Identifier: MIT */
/* Runs native kernels for Python, and repeats a known call with no Python code at all.
 *
 * It declares the little that it uses of Python's stable ABI, so it builds with no Python headers. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include "_opsmith_pool.h"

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

extern PyObject _Py_NoneStruct;
void Py_DecRef(PyObject *);
PyObject *Py_NewRef(PyObject *);
char *PyBytes_AsString(PyObject *);
PyObject *PyBytes_FromStringAndSize(const char *, ssize_t);
PyObject *PyBool_FromLong(long);
void PyBuffer_Release(Py_buffer *);
PyObject *PyCFunction_NewEx(PyMethodDef *, PyObject *, PyObject *);
PyObject *PyDict_GetItem(PyObject *, PyObject *);
void PyErr_Clear(void);
PyObject *PyErr_NoMemory(void);
void PyEval_RestoreThread(void *);
void *PyEval_SaveThread(void);
long PyLong_AsLong(PyObject *);
void *PyLong_AsVoidPtr(PyObject *);
PyObject *PyObject_CallObject(PyObject *, PyObject *);
PyObject *PyObject_GetAttr(PyObject *, PyObject *);
int PyObject_GetBuffer(PyObject *, Py_buffer *, int);
int PyObject_IsTrue(PyObject *);
PyObject *PyObject_Type(PyObject *);
PyObject *PyTuple_GetItem(PyObject *, ssize_t);
PyObject *PyTuple_New(ssize_t);
int PyTuple_SetItem(PyObject *, ssize_t, PyObject *);
ssize_t PyTuple_Size(PyObject *);

#define MOST_TENSORS 16
#define MOST_RANK 12
#define MOST_ARGUMENTS 256
#define SCRATCH_ALIGNMENT 128
#define KEPT_SCRATCH_BYTES (256 << 20)

/* A call's launches, as _opsmith_native.py packs them. Each is an entry, a number of work-items,
 * numbers of buffers and of sizes, a slot and an offset for each buffer, and then the sizes. */
typedef struct {
    int64_t scratch_bytes, is_long, launch_count, launches[];
} script;
enum { WORKSPACE = -2, BAD_INDEX = -1 };

/* Running a script */

/* The host's OpenMP runtime, whose idle threads would otherwise spin on the cores that we need. */
static void (*openmp_parallel)(void (*)(void *), void *, unsigned, unsigned);
static int (*host_threads)(void);

void share_threads(void (*parallel)(void (*)(void *), void *, unsigned, unsigned), int (*most)(void))
{
    openmp_parallel = parallel;
    host_threads = most;
}

typedef struct {
    native_entry *entry;
    int64_t arguments[MOST_ARGUMENTS];
} launch;

static void run_item(void *context, size_t work_item)
{
    const launch *each = context;
    each->entry(each->arguments, work_item);
}

static void run_items(launch *each, size_t count, int threads)
{
    pool_job job = {run_item, each, count, 0};
    const int most = count > 1 && host_threads ? host_threads() : threads;
    if (count > 1 && most > 1 && threads >= most && openmp_parallel) {
        openmp_parallel(pool_work, &job, 0, 0); /* its usual team: another size would rebuild it */
    } else {
        pool_run(&job, most < threads ? most : threads);
    }
}

/* Returns whether an index was bad. */
int run_script(const script *steps, char *const *tensors, char *scratch, int threads)
{
    int32_t bad_index = 0;
    const int64_t *next = steps->launches;
    for (int64_t number = 0; number < steps->launch_count; ++number) {
        const int64_t items = next[1], buffers = next[2], sizes = next[3];
        launch each;
        each.entry = (native_entry *)next[0];
        next += 4;
        for (int64_t n = 0; n < buffers; ++n, next += 2) {
            const char *start = next[0] == BAD_INDEX ? (char *)&bad_index
                    : next[0] == WORKSPACE ? scratch : tensors[next[0]];
            each.arguments[n] = (int64_t)start + next[1];
        }
        memcpy(each.arguments + buffers, next, sizeof *next * (size_t)sizes);
        next += sizes;
        run_items(&each, (size_t)items, threads);
    }
    return bad_index;
}

/* Scratch. One block is kept between calls, since fresh pages are slow. The GIL guards it. */

typedef struct {
    void *memory;
    int64_t bytes;
} block;
static block kept;

static block take_scratch(int64_t bytes)
{
    block taken = {NULL, bytes};
    if (bytes && kept.bytes >= bytes) {
        taken = kept;
        kept = (block){NULL, 0};
    } else if (bytes && posix_memalign(&taken.memory, SCRATCH_ALIGNMENT, (size_t)bytes) != 0) {
        taken.memory = NULL;
    }
    return taken;
}

static void return_scratch(block taken)
{
    if (taken.bytes > kept.bytes && taken.bytes <= KEPT_SCRATCH_BYTES) {
        free(kept.memory);
        kept = taken;
    } else {
        free(taken.memory);
    }
}

/* As `run_script`, for a caller that holds the GIL. Returns -1 if there is no memory for scratch. */
static int run_from_python(PyObject *packed, char *const *tensors, int threads)
{
    const script *steps = (const script *)PyBytes_AsString(packed);
    const block scratch = take_scratch(steps->scratch_bytes);
    if (scratch.bytes && !scratch.memory) {
        return -1;
    }
    void *python = steps->is_long ? PyEval_SaveThread() : NULL;
    const int bad_index = run_script(steps, tensors, scratch.memory, threads);
    if (python) {
        PyEval_RestoreThread(python);
    }
    return_scratch(scratch);
    return bad_index != 0;
}

/* run_at(script, threads, *addresses) says whether an index was bad. It checks nothing. */
static PyObject *run_at(PyObject *self, PyObject *const *given, ssize_t count)
{
    (void)self;
    char *tensors[MOST_TENSORS];
    for (ssize_t slot = 0; slot < count - 2 && slot < MOST_TENSORS; ++slot) {
        tensors[slot] = PyLong_AsVoidPtr(given[slot + 2]);
    }
    const int bad_index = run_from_python(given[0], tensors, (int)PyLong_AsLong(given[1]));
    return bad_index < 0 ? PyErr_NoMemory() : PyBool_FromLong(bad_index);
}

/* Repeating a call */

static PyObject *array_type, *make_array, *dtype_name, *had_bad_index;

typedef struct {
    int count;
    Py_buffer views[MOST_TENSORS];
    char *starts[MOST_TENSORS];
    int64_t layouts[MOST_TENSORS * (3 + 2 * MOST_RANK) + 1], *end;
} arrays;

static void release(arrays *held)
{
    while (held->count) {
        PyBuffer_Release(&held->views[--held->count]);
    }
}

/* Adds an array and its layout. False for anything but a plain, aligned NumPy array. */
static int hold(arrays *held, PyObject *array)
{
    Py_buffer *view = &held->views[held->count];
    PyObject *type = PyObject_Type(array);
    Py_DecRef(type);
    if (type != array_type || held->count == MOST_TENSORS) {
        return 0;
    }
    if (PyObject_GetBuffer(array, view, PyBUF_STRIDES) != 0) {
        PyErr_Clear();
        return 0;
    }
    held->starts[held->count++] = view->buf;
    if (view->ndim > MOST_RANK || ((size_t)view->buf & (size_t)(view->itemsize - 1))) {
        return 0;
    }
    PyObject *dtype = PyObject_GetAttr(array, dtype_name);
    Py_DecRef(dtype); /* only its identity counts, and a known call keeps it alive */
    *held->end++ = (int64_t)dtype;
    *held->end++ = view->ndim;
    for (int dim = 0; dim < view->ndim; ++dim) {
        *held->end++ = view->shape[dim];
        *held->end++ = view->strides[dim];
    }
    return 1;
}

static int overlap(const Py_buffer *a, const Py_buffer *b)
{
    const Py_buffer *both[] = {a, b};
    const char *ends[2];
    for (int n = 0; n < 2; ++n) {
        ends[n] = both[n]->buf + both[n]->itemsize;
        for (int dim = 0; dim < both[n]->ndim; ++dim) {
            ends[n] += (both[n]->shape[dim] - 1) * both[n]->strides[dim];
        }
    }
    return a->len && b->len && a->buf < ends[1] && b->buf < ends[0];
}

/* All that decides a call's plan and its checks, as bytes; or NULL if Python must look at it. */
static PyObject *describe(arrays *held, PyObject *inputs, PyObject *outputs)
{
    const int input_count = (int)PyTuple_Size(inputs), count = input_count + (int)PyTuple_Size(outputs);
    held->count = 0;
    held->end = held->layouts;
    *held->end++ = input_count;
    for (int slot = 0; slot < count; ++slot) {
        const int n = slot - input_count;
        if (!hold(held, n < 0 ? PyTuple_GetItem(inputs, slot) : PyTuple_GetItem(outputs, n))) {
            return NULL;
        }
        const int in_place = n == 0 && slot > 0 && held->starts[slot] == held->starts[0];
        *held->end++ = in_place;
        for (int other = in_place; n >= 0 && other < slot; ++other) {
            if (overlap(&held->views[slot], &held->views[other])) {
                return NULL;
            }
        }
        if (n >= 0 && held->views[slot].readonly) {
            return NULL;
        }
    }
    const ssize_t bytes = (char *)held->end - (char *)held->layouts;
    return PyBytes_FromStringAndSize((char *)held->layouts, bytes);
}

/* `wanted` has the arguments of `make_array` for each output. */
static PyObject *make_outputs(arrays *held, PyObject *wanted)
{
    PyObject *outputs = PyTuple_New(PyTuple_Size(wanted));
    for (ssize_t n = 0; outputs && n < PyTuple_Size(wanted); ++n) {
        PyObject *array = PyObject_CallObject(make_array, PyTuple_GetItem(wanted, n));
        if (!array || PyTuple_SetItem(outputs, n, array) != 0 || !hold(held, array)) {
            Py_DecRef(outputs);
            return array ? PyErr_NoMemory() : NULL;
        }
    }
    return outputs;
}

/* Runs a known call, which is its script and the outputs that it makes. Takes over `outputs`. */
static PyObject *run_known(PyObject *known, arrays *held, PyObject *outputs, int threads, int checks)
{
    const int bad_index = run_from_python(PyTuple_GetItem(known, 0), held->starts, threads);
    if (bad_index < 0) {
        Py_DecRef(outputs);
        return PyErr_NoMemory();
    }
    PyObject *result = Py_NewRef(bad_index && checks ? had_bad_index
            : PyTuple_Size(outputs) == 1 ? PyTuple_GetItem(outputs, 0) : outputs);
    Py_DecRef(outputs);
    return result;
}

/* repeat(known_calls, inputs, outputs, threads, check) gives the results. If the call is not known,
 * it gives the key to know it by, or None if it cannot be repeated. */
static PyObject *repeat(PyObject *self, PyObject *const *given, ssize_t count)
{
    (void)self, (void)count;
    arrays held;
    PyObject *result = describe(&held, given[1], given[2]);
    PyObject *known = result ? PyDict_GetItem(given[0], result) : NULL;
    if (known) {
        Py_DecRef(result);
        Py_NewRef(known); /* another thread may forget it meanwhile */
        result = PyTuple_Size(given[2]) ? Py_NewRef(given[2])
                : make_outputs(&held, PyTuple_GetItem(known, 1));
        if (result) {
            const int threads = (int)PyLong_AsLong(given[3]);
            result = run_known(known, &held, result, threads, PyObject_IsTrue(given[4]));
        }
        Py_DecRef(known);
    } else if (!result) {
        result = Py_NewRef(&_Py_NoneStruct);
    }
    release(&held);
    return result;
}

/* Returns `repeat` and `run_at` as Python functions. */
PyObject *start(PyObject *ndarray, PyObject *empty, PyObject *dtype, PyObject *bad_index)
{
    static PyMethodDef definitions[] = {
        {"repeat", repeat, METH_FASTCALL, NULL},
        {"run_at", run_at, METH_FASTCALL, NULL},
    };
    array_type = Py_NewRef(ndarray);
    make_array = Py_NewRef(empty);
    dtype_name = Py_NewRef(dtype);
    had_bad_index = Py_NewRef(bad_index);
    PyObject *functions = PyTuple_New(2);
    for (ssize_t n = 0; functions && n < 2; ++n) {
        PyTuple_SetItem(functions, n, PyCFunction_NewEx(&definitions[n], NULL, NULL));
    }
    return functions;
}
