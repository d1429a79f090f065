/* SPDX-License-Identifier: MIT */
/* What a stub's `plan` function works with: a call's shapes in, its launches out. Internal. */
#ifndef OPSMITH_PLAN_H
#define OPSMITH_PLAN_H

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "opsmith_sizes.h"

#define OPSMITH_MAX_TENSORS 16
#define OPSMITH_MAX_BUFFERS 16
#define OPSMITH_MAX_SIZES 160
#define OPSMITH_MAX_LAUNCHES 32
#define OPSMITH_KEPT_VALUES 64
#define OPSMITH_PACK_BYTES 16
#ifdef OPSMITH_WGPU_ALIGNMENT
#define OPSMITH_SCRATCH_ALIGNMENT OPSMITH_WGPU_ALIGNMENT
#else
#define OPSMITH_SCRATCH_ALIGNMENT 128
#endif

/* A launch names each buffer by its slot: the inputs, the outputs, the flag, then scratch. */
enum { OPSMITH_BAD_INDEX = OPSMITH_MAX_TENSORS, OPSMITH_FIRST_SCRATCH };

/* A stub's table has two places for each kernel: at 32 bits, then at 64. Either may be empty. */
typedef struct {
    const char *symbol; /* or NULL */
    int schedule, group_size, width;
    const char *extension; /* or NULL */
    /* In WGSL: whether scratch arrays share a binding; and each buffer's own, or 0 if it is unused. */
    unsigned char pools_scratch, bindings[OPSMITH_MAX_BUFFERS];
} opsmith_function;

enum { OPSMITH_IN_CPU, OPSMITH_IN_GPU, OPSMITH_IN_FALLBACK };

#define OPSMITH_PLACE(kernel, width) (2 * (kernel) + ((width) == 64))
#define FUNCTION(kernel, symbol, schedule, group_size, width, extension) \
    [OPSMITH_PLACE(kernel, width)] = {symbol, OPSMITH_IN_##schedule, group_size, width, extension, 0, {0}}
#define TWINS(kernel, stem, schedule, group_size) \
    [OPSMITH_PLACE(kernel, 32)] = {stem "_i32", OPSMITH_IN_##schedule, group_size, 32, NULL, 0, {0}}, \
    [OPSMITH_PLACE(kernel, 64)] = {stem "_i64", OPSMITH_IN_##schedule, group_size, 64, NULL, 0, {0}}
#define ENTRY_POINT(kernel, symbol, group_size, pools_scratch, ...) \
    [OPSMITH_PLACE(kernel, 32)] = {symbol, OPSMITH_IN_GPU, group_size, 32, NULL, pools_scratch, {__VA_ARGS__}}

typedef struct {
    int function, buffer_count, size_count;
    int64_t groups;
    int buffers[OPSMITH_MAX_BUFFERS];
    int64_t sizes[OPSMITH_MAX_SIZES];
} opsmith_launch;

typedef struct {
    int architecture;
    const unsigned char *image;
} opsmith_cubin;

typedef struct opsmith_call opsmith_call;

typedef struct opsmith_stub {
    const char *op;
    const opsmith_tensor_info *tensors;
    const char *const *value_names;
    int input_count, output_count, value_count;
    int replaces_input, checks_indices, has_cpu, has_gpu;
    int group_size; /* the largest of the gpu schedule, on OpenCL */
    const char *extension; /* or NULL */
    const opsmith_function *functions;
    int function_count;
    const char *const *lines; /* the kernel source, ending in NULL */
    const opsmith_cubin *cubins; /* in place of `lines`, ending in a NULL image */
    const struct native_code *const *builds; /* in place of all those, on the native backend */
    int (*plan)(opsmith_call *call);
} opsmith_stub;

/* What the last run was given, beyond its shapes. The next keeps its plan if only addresses differ. */
typedef struct {
    int is_valid, mode;
    int has_strides[OPSMITH_MAX_TENSORS];
    int64_t strides[OPSMITH_MAX_TENSORS][OPSMITH_MAX_RANK];
    int64_t values[OPSMITH_KEPT_VALUES];
} opsmith_last_run;

struct opsmith_call {
    const opsmith_stub *stub;
    int on_cpu, falls_back;
    int vector_bits; /* of the native build that runs it */
    int shares_flag; /* a bad index is noted in the caller's flag, and not in the workspace */
    int64_t units, narrow_limit, in_place;
    int64_t aligned; /* every tensor starts at a multiple of OPSMITH_PACK_BYTES */
    const int64_t *values;
    opsmith_shape shapes[OPSMITH_MAX_TENSORS];  /* the stub fills in the outputs' */
    const int64_t *strides[OPSMITH_MAX_TENSORS]; /* as given: NULL for dense */

    int overflowed;
    const char *variant;
    int width; /* of the variant's offsets, in bits */
    int has_view[OPSMITH_MAX_TENSORS];
    opsmith_shape views[OPSMITH_MAX_TENSORS];
    int scratch_count, scratch_sizes[OPSMITH_MAX_BUFFERS];
    int64_t scratch_offsets[OPSMITH_MAX_BUFFERS], scratch_bytes;
    int launch_count;
    opsmith_launch launches[OPSMITH_MAX_LAUNCHES];
    int64_t spans[OPSMITH_MAX_TENSORS + 2]; /* the bytes of each tensor, the workspace and the flag */
    int replaces; /* the output is exactly the first input */
    opsmith_last_run last;
    char message[512];
};

/* Sets the message and returns the status. After an overflow, no other complaint can be trusted. */
#if defined(__MINGW_PRINTF_FORMAT)
__attribute__((format(__MINGW_PRINTF_FORMAT, 3, 4)))
#elif defined(__GNUC__)
__attribute__((format(printf, 3, 4)))
#endif
static inline int opsmith_refuse(opsmith_call *call, int status, const char *format, ...)
{
    va_list arguments;
    if (call->overflowed) {
        snprintf(call->message, sizeof call->message, "a size is over the limit of 2^63");
        return OPSMITH_ERROR_OVERFLOW;
    }
    va_start(arguments, format);
    vsnprintf(call->message, sizeof call->message, format, arguments);
    va_end(arguments);
    return status;
}

typedef struct {
    char text[OPSMITH_MAX_RANK * 22 + 3];
} opsmith_text;

static inline opsmith_text opsmith_shape_text(opsmith_shape shape)
{
    opsmith_text result = {"["};
    size_t end = 1;
    for (int dim = 0; dim < shape.rank; ++dim) {
        end += (size_t)snprintf(result.text + end, sizeof result.text - end, "%s%" PRId64,
                dim ? ", " : "", shape.extents[dim]);
    }
    snprintf(result.text + end, sizeof result.text - end, "]");
    return result;
}

static inline int opsmith_wrong_rank(opsmith_call *call, int slot, int rank)
{
    return opsmith_refuse(call, OPSMITH_ERROR_RANK, "%s must have rank %d, not %d",
            call->stub->tensors[slot].name, rank, call->shapes[slot].rank);
}

static inline int opsmith_expect(
        opsmith_call *call, int slot, opsmith_shape found, opsmith_shape wanted)
{
    if (opsmith_same_shape(found, wanted)) {
        return OPSMITH_OK;
    }
    const int status = found.rank == wanted.rank ? OPSMITH_ERROR_SHAPE : OPSMITH_ERROR_RANK;
    const char *name = call->stub->tensors[slot].name;
    const opsmith_text right = opsmith_shape_text(wanted), wrong = opsmith_shape_text(found);
    if (slot == 0) {
        return opsmith_refuse(call, status, "%s must have shape %s, not %s", name, right.text,
                wrong.text);
    }
    const opsmith_text first = opsmith_shape_text(call->shapes[0]);
    return opsmith_refuse(call, status, "%s must have shape %s, not %s, where %s has shape %s",
            name, right.text, wrong.text, call->stub->tensors[0].name, first.text);
}

static inline void opsmith_view(opsmith_call *call, int slot, opsmith_shape strides)
{
    call->has_view[slot] = 1;
    call->views[slot] = strides;
}

/* The stride that the caller gave. A negative one reads as 0, and is refused later. */
static inline int64_t opsmith_given_stride(opsmith_call *call, int slot, int dim)
{
    if (call->strides[slot]) {
        return opsmith_max(call->strides[slot][dim], 0);
    }
    return opsmith_dense_strides(&call->overflowed, call->shapes[slot]).extents[dim];
}

/* A shape among the values: its rank, then its extents. A bad rank gives a negative extent. */
static inline opsmith_shape opsmith_shape_value(const int64_t *values, int max_rank)
{
    opsmith_shape shape = {1, {-1}};
    if (values[0] >= 0 && values[0] <= max_rank) {
        shape.rank = (int)values[0];
        memcpy(shape.extents, values + 1, sizeof *values * (size_t)shape.rank);
    }
    return shape;
}

/* Reserves an array in the workspace, and returns its slot. */
static inline int opsmith_scratch(opsmith_call *call, int64_t count, int64_t size)
{
    int *overflowed = &call->overflowed;
    const int64_t bytes = opsmith_mul(overflowed, count, size);
    const int64_t blocks = opsmith_ceil_div(bytes, OPSMITH_SCRATCH_ALIGNMENT);
    call->scratch_sizes[call->scratch_count] = (int)size;
    call->scratch_offsets[call->scratch_count] = call->scratch_bytes;
    call->scratch_bytes = opsmith_add(overflowed, call->scratch_bytes,
            opsmith_mul(overflowed, blocks, OPSMITH_SCRATCH_ALIGNMENT));
    return OPSMITH_FIRST_SCRATCH + call->scratch_count++;
}

static inline void opsmith_choose(opsmith_call *call, int width, const char *narrow, const char *wide)
{
    call->width = width;
    call->variant = width == 32 ? narrow : wide;
}

static inline void opsmith_add_launch(opsmith_call *call, int kernel, int64_t groups,
        const int *buffers, int buffer_count, const int64_t *sizes, int size_count)
{
    if (groups <= 0) {
        return;
    }
    opsmith_launch *launch = &call->launches[call->launch_count++];
    launch->function = OPSMITH_PLACE(kernel, call->width);
    launch->groups = groups;
    launch->buffer_count = buffer_count;
    launch->size_count = size_count;
    memcpy(launch->buffers, buffers, sizeof *buffers * (size_t)buffer_count);
    for (int n = 0; n < size_count; ++n) {
        launch->sizes[n] = sizes[n];
    }
}

/* The words of a `plan` function. They need `call` to be in scope. */

#define EXTENT(slot, dim) call->shapes[slot].extents[dim]
#define SHAPE_TEXT(shape) (opsmith_text[]){opsmith_shape_text(shape)}[0].text

/* These three return from `plan` if the call is to be refused. */
#define REQUIRE(test, error, ...) \
    do { \
        if (!(test)) { \
            return opsmith_refuse(call, OPSMITH_ERROR_##error, __VA_ARGS__); \
        } \
    } while (0)
#define REQUIRE_RANK(slot, wanted) \
    do { \
        if (call->shapes[slot].rank != (wanted)) { \
            return opsmith_wrong_rank(call, slot, wanted); \
        } \
    } while (0)
#define REQUIRE_SHAPE(slot, wanted) \
    do { \
        const int refusal = opsmith_expect(call, slot, call->shapes[slot], wanted); \
        if (refusal) { \
            return refusal; \
        } \
    } while (0)

/* Takes a variant: at 32 bits if `reach`, its largest offset or counter, fits them, else at 64. */
#define CHOOSE(variant, reach) CHOOSE_AT(variant, (reach) <= call->narrow_limit ? 32 : 64)
#define CHOOSE_AT(variant, width) opsmith_choose(call, width, variant "_i32", variant "_i64")

/* The slot of a new array: of elements of `size` bytes, or of offsets of the chosen width. */
#define SCRATCH(count, size) opsmith_scratch(call, count, size)
#define SCRATCH_OFFSETS(count) SCRATCH(count, call->width / 8)

/* `buffers` and `sizes` are lists in brackets. The leading 0 lets `sizes` be empty. */
#define LAUNCH(kernel, groups, buffers, sizes) \
    opsmith_add_launch(call, kernel, groups, OPSMITH_BUFFERS buffers, OPSMITH_SIZES sizes)
#define OPSMITH_BUFFERS(...) OPSMITH_LIST(int, __VA_ARGS__)
#define OPSMITH_SIZES(...) (const int64_t[]){0, __VA_ARGS__} + 1, \
    (int)(sizeof((const int64_t[]){0, __VA_ARGS__}) / sizeof(int64_t)) - 1

/* The two sizes with which a kernel divides. */
#define DIVISOR(n) n, opsmith_reciprocal(n)

#endif
