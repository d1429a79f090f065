/* SPDX-License-Identifier: MIT */
/* Runs native kernels for Python, and repeats a known call with no Python code at all.
 *
 * Nothing here may rely on the GIL, which a free-threaded Python lacks. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>

#include "_opsmith_pool.h"
#include "_opsmith_python.h"

#define MOST_TENSORS 16
#define MOST_RANK 12
#define MOST_ARGUMENTS 256
#define SCRATCH_ALIGNMENT 128
#define KEPT_SCRATCH_BYTES (256 << 20)
#define SIGNAL_NANOSECONDS 50000000 /* between looks for a signal, each of which waits for the GIL */

/* A call's launches, as _opsmith_native.py packs them. Each is a function, a number of work-items,
 * numbers of buffers and of sizes, a slot and an offset for each buffer, and then the sizes. */
typedef struct {
    int64_t scratch_bytes, is_long, launch_count, launches[];
} script;
enum { WORKSPACE = -2, BAD_INDEX = -1 };

/* Choosing threads */

/* PyTorch's number of threads, and its OpenMP runtime, whose idle threads would otherwise spin on
 * the cores that we need. */
static int (*host_threads)(void);
static void (*openmp_parallel)(void (*)(void *), void *, unsigned, unsigned);
static int in_environment, in_quota; /* 0 until they are read */

void share_threads(void (*parallel)(void (*)(void *), void *, unsigned, unsigned), int (*most)(void))
{
    openmp_parallel = parallel;
    host_threads = most;
}

/* Says whether OpenMP pins threads, so that `note_places` is needed. */
int read_settings(void)
{
    __atomic_store_n(&in_quota, cores_in_quota(), __ATOMIC_SEQ_CST);
    __atomic_store_n(&in_environment, cores_in_environment(), __ATOMIC_SEQ_CST);
    return cores_are_bound();
}

/* Only there do signals' handlers run. And at exit, Python ends any other thread that asks for the GIL. */
static unsigned long main_thread;

/* A forked child may yet change its settings, so they are read when it first needs them. */
void forget_host(void)
{
    main_thread = PyThread_get_thread_ident();
    share_threads(NULL, NULL);
    in_environment = 0;
}

void note_places(int (*places)(void), int (*size_of)(int), void (*list)(int, int *))
{
#ifdef __linux__
    cores_note_places(places, size_of, list);
#else
    (void)places, (void)size_of, (void)list;
#endif
}

/* How many threads a call from this one takes. A `wanted` of 0 leaves that to the host. */
int threads_for(int wanted)
{
    if (wanted) {
        return cores_for(wanted);
    }
    if (!__atomic_load_n(&in_environment, __ATOMIC_SEQ_CST)) {
        read_settings();
    }
    const int asked = host_threads ? host_threads() : __atomic_load_n(&in_environment, __ATOMIC_SEQ_CST);
    return cores_for(cores_min(asked, __atomic_load_n(&in_quota, __ATOMIC_SEQ_CST)));
}

static void run_job(native_job *job, int wanted)
{
    const int threads = job->count > 1 ? threads_for(wanted) : 1;
    if (threads > 1 && openmp_parallel && host_threads && threads == host_threads()) {
        job->helpers = (size_t)threads - 1;
        openmp_parallel(job_work, job, 0, 0); /* its usual team: another size would rebuild it */
    } else {
        pool_run(job, threads);
    }
}

/* Signals. A long call lets Python's handlers run now and then, and stops if one raises. */

typedef struct {
    void *python; /* the thread's state, while it has let go of the GIL */
    int64_t next_look;
    int has_raised;
} signal_watch;

static int handler_has_raised(void *shared)
{
    signal_watch *watch = shared;
    const int64_t now = thread_nanoseconds();
    if (now >= watch->next_look && !watch->has_raised) {
        if (watch->next_look && PyThread_get_thread_ident() == main_thread) {
            PyEval_RestoreThread(watch->python);
            watch->has_raised = PyErr_CheckSignals() != 0;
            watch->python = PyEval_SaveThread();
        }
        watch->next_look = thread_nanoseconds() + SIGNAL_NANOSECONDS;
    }
    return watch->has_raised;
}

/* Running a script */

static native_room *rooms;

/* Returns whether an index was bad, or -1 with an exception, such as one from a signal's handler. */
static int run_script(const script *steps, char *const *tensors, char *scratch, int threads)
{
    signal_watch watch = {steps->is_long ? PyEval_SaveThread() : NULL, 0, 0};
    int32_t bad_index = 0;
    int state = JOB_GOES_ON;
    const int64_t *next = steps->launches;
    for (int64_t number = 0; number < steps->launch_count && state == JOB_GOES_ON; ++number) {
        const int64_t buffers = next[2], sizes = next[3];
        int64_t arguments[MOST_ARGUMENTS];
        native_job job = {
            .function = *(const native_function *)(uintptr_t)next[0],
            .arguments = arguments,
            .rooms = &rooms,
            .count = (size_t)next[1],
        };
        if (watch.python && (job.count > 1 || steps->launch_count > 1)) {
            job.should_stop = handler_has_raised;
            job.watcher = &watch;
            job.caller = thread_id();
        }
        next += 4;
        for (int64_t n = 0; n < buffers; ++n, next += 2) {
            const char *start = next[0] == BAD_INDEX ? (char *)&bad_index
                    : next[0] == WORKSPACE ? scratch : tensors[next[0]];
            arguments[n] = (int64_t)(uintptr_t)start + next[1];
        }
        memcpy(arguments + buffers, next, sizeof *next * (size_t)sizes);
        next += sizes;
        run_job(&job, threads);
        state = job.state;
    }
    if (watch.python) {
        PyEval_RestoreThread(watch.python);
    }
    if (state == JOB_LACKS_MEMORY && !watch.has_raised) {
        PyErr_NoMemory();
    }
    return state == JOB_GOES_ON ? bad_index != 0 : -1;
}

/* Scratch. One block is kept between calls, since fresh pages are slow. Whoever swaps it out owns it. */

typedef struct {
    int64_t bytes;
    char memory[]; /* so many bytes, from its first aligned one */
} block;
static block *kept;

static block *swap_kept(block *other)
{
    return __atomic_exchange_n(&kept, other, __ATOMIC_ACQ_REL);
}

static void return_scratch(block *taken)
{
    free(taken->bytes <= KEPT_SCRATCH_BYTES ? swap_kept(taken) : taken);
}

static block *take_scratch(int64_t bytes)
{
    block *taken = bytes <= KEPT_SCRATCH_BYTES ? swap_kept(NULL) : NULL;
    if (taken && taken->bytes >= bytes) {
        return taken;
    }
    free(taken);
    taken = bytes <= PTRDIFF_MAX ? malloc(sizeof *taken + SCRATCH_ALIGNMENT + (size_t)bytes) : NULL;
    if (taken) {
        taken->bytes = bytes;
    }
    return taken;
}

/* As `run_script`. With a NULL `scratch` it finds its own, or raises MemoryError. */
static int run_packed(PyObject *packed, char *const *tensors, char *scratch, int threads)
{
    const script *steps = (const script *)PyBytes_AsString(packed);
    if (scratch || !steps->scratch_bytes) {
        return run_script(steps, tensors, scratch, threads);
    }
    block *own = take_scratch(steps->scratch_bytes);
    if (!own) {
        PyErr_NoMemory();
        return -1;
    }
    char *const start = own->memory + (0 - (uintptr_t)own->memory) % SCRATCH_ALIGNMENT;
    const int bad_index = run_script(steps, tensors, start, threads);
    return_scratch(own);
    return bad_index;
}

/* run_at(script, threads, scratch, *addresses) says whether an index was bad. It checks nothing. */
static PyObject *run_at(PyObject *self, PyObject *const *given, ssize_t count)
{
    (void)self;
    char *addresses[count - 2];
    for (ssize_t n = 0; n < count - 2; ++n) {
        addresses[n] = PyLong_AsVoidPtr(given[n + 2]);
    }
    const int bad_index = run_packed(given[0], addresses + 1, addresses[0], (int)PyLong_AsLong(given[1]));
    return bad_index < 0 ? NULL : PyBool_FromLong(bad_index);
}

/* Repeating a call */

static PyObject *array_type, *make_array, *dtype_name, *had_bad_index, *none;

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
    *held->end++ = (int64_t)(uintptr_t)dtype;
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
    const int bad_index = run_packed(PyTuple_GetItem(known, 0), held->starts, NULL, threads);
    if (bad_index < 0) {
        Py_DecRef(outputs);
        return NULL;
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
    /* A reference of our own, since another thread may forget the call at any time. */
    PyObject *known = result ? PyObject_GetItem(given[0], result) : NULL;
    if (known) {
        Py_DecRef(result);
        result = PyTuple_Size(given[2]) ? Py_NewRef(given[2])
                : make_outputs(&held, PyTuple_GetItem(known, 1));
        if (result) {
            const int threads = (int)PyLong_AsLong(given[3]);
            result = run_known(known, &held, result, threads, PyObject_IsTrue(given[4]));
        }
        Py_DecRef(known);
    } else if (result) {
        PyErr_Clear();
    } else {
        result = Py_NewRef(none);
    }
    release(&held);
    return result;
}

/* Returns `repeat` and `run_at` as Python functions. */
PyObject *start(PyObject *ndarray, PyObject *empty, PyObject *dtype, PyObject *bad_index, unsigned long main_ident)
{
    static PyMethodDef definitions[] = {
        {"repeat", repeat, METH_FASTCALL, NULL},
        {"run_at", run_at, METH_FASTCALL, NULL},
    };
    array_type = Py_NewRef(ndarray);
    make_array = Py_NewRef(empty);
    dtype_name = Py_NewRef(dtype);
    had_bad_index = Py_NewRef(bad_index);
    none = Py_BuildValue("");
    main_thread = main_ident;
    PyObject *functions = PyTuple_New(2);
    for (ssize_t n = 0; functions && n < 2; ++n) {
        PyTuple_SetItem(functions, n, PyCFunction_NewEx(&definitions[n], NULL, NULL));
    }
    return functions;
}
