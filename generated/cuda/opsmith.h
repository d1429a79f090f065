/* SPDX-License-Identifier: MIT */
/* The types and statuses that every backend shares. */
#ifndef OPSMITH_H
#define OPSMITH_H

#include <stddef.h>
#include <stdint.h>

#define OPSMITH_MAX_RANK 12

typedef struct {
    int rank;
    int64_t extents[OPSMITH_MAX_RANK];
} opsmith_shape;

enum {
    OPSMITH_OK = 0,
    OPSMITH_ERROR_ARGUMENT = 1,
    OPSMITH_ERROR_RANK = 2,
    OPSMITH_ERROR_SHAPE = 3,
    OPSMITH_ERROR_STRIDE = 4,
    OPSMITH_ERROR_VALUE = 5,
    OPSMITH_ERROR_OVERFLOW = 6,
    OPSMITH_ERROR_WIDTH = 7,
    OPSMITH_ERROR_BUFFER = 8,
    OPSMITH_ERROR_ALIGNMENT = 9,
    OPSMITH_ERROR_OVERLAP = 10,
    OPSMITH_ERROR_WORKSPACE = 11,
    OPSMITH_ERROR_UNSUPPORTED = 12,
    OPSMITH_ERROR_COMPILE = 13,
    OPSMITH_ERROR_DRIVER = 14,
    OPSMITH_ERROR_MEMORY = 15,
    OPSMITH_ERROR_INDEX = 16,
    OPSMITH_ERROR_STALE = 17,
    OPSMITH_ERROR_TEAM = 18
};

/* What a status means. A handle's `last_error` says more, with the names and numbers. */
static inline const char *opsmith_status_message(int status)
{
    switch (status) {
    case OPSMITH_OK: return "success";
    case OPSMITH_ERROR_ARGUMENT: return "a required pointer is null";
    case OPSMITH_ERROR_RANK: return "a tensor has the wrong rank";
    case OPSMITH_ERROR_SHAPE: return "a tensor has the wrong shape";
    case OPSMITH_ERROR_STRIDE: return "a tensor's strides differ from the kernel's";
    case OPSMITH_ERROR_VALUE: return "a run-time value is missing or out of range";
    case OPSMITH_ERROR_OVERFLOW: return "a size overflows 64 bits";
    case OPSMITH_ERROR_WIDTH: return "the kernel has 32-bit offsets, and this call needs 64";
    case OPSMITH_ERROR_BUFFER: return "a buffer is too short for its tensor";
    case OPSMITH_ERROR_ALIGNMENT: return "a buffer's offset splits an element";
    case OPSMITH_ERROR_OVERLAP: return "an output or the workspace overlaps another buffer";
    case OPSMITH_ERROR_WORKSPACE: return "the workspace is too short";
    case OPSMITH_ERROR_UNSUPPORTED: return "the device lacks something that the kernel needs";
    case OPSMITH_ERROR_COMPILE: return "the kernel did not compile";
    case OPSMITH_ERROR_DRIVER: return "a driver call failed";
    case OPSMITH_ERROR_MEMORY: return "the host is out of memory";
    case OPSMITH_ERROR_INDEX: return "an index is out of range";
    case OPSMITH_ERROR_STALE: return "a saved program is damaged, or not for this kernel and device";
    case OPSMITH_ERROR_TEAM: return "a thread's number is not below its team's size, or that is over 1,024";
    default: return "unknown status";
    }
}

enum {
    OPSMITH_SCHEDULE_DEFAULT,
    OPSMITH_SCHEDULE_CPU,
    OPSMITH_SCHEDULE_GPU,
    OPSMITH_SCHEDULE_FALLBACK /* what the gpu schedule becomes on a device that it does not fit */
};

/* For `create_with`. All zeros is what `create` does. */
typedef struct {
    int schedule;        /* OpenCL only; by default the device's own */
    int units;           /* plan for this many compute units; on the native backend, the most threads */
    int wide;            /* take the 64-bit kernels even where 32 bits fit */
    char *error;         /* receives the reason for a failure, with any compiler log */
    size_t error_bytes;
} opsmith_options;

typedef struct {
    const char *name;
    int size;          /* of an element, in bytes */
    const char *dtype; /* such as "float32", or "b4" for any type of 4 bytes */
    int rank;          /* or -1 if the call decides */
} opsmith_tensor_info;

/* What a kernel takes. The op has the counts. */
typedef struct {
    const char *op;                     /* as in the spec */
    const opsmith_tensor_info *tensors; /* the inputs, and then the outputs */
    const char *const *value_names;     /* one for each of `values` */
} opsmith_info;

/* An attribute of an ONNX node: some integers, or else text. */
typedef struct {
    const char *name;
    int count;
    const int64_t *ints;
    const char *text;
} opsmith_attribute;

/* An ONNX node. The inputs that are lists of numbers go among the attributes, as "axes",
 * "image_shape" and "block_shape". */
typedef struct {
    const char *op_type;
    const char *dtype, *index_dtype; /* of the first input, and of any indices */
    int input_count, output_count;
    const opsmith_shape *shapes; /* of the inputs */
    int attribute_count;
    const opsmith_attribute *attributes;
} opsmith_onnx_node;

#endif
