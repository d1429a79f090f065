/* SPDX-License-Identifier: MIT */
/* Shapes and statuses, which every backend shares. */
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
    OPSMITH_ERROR_INDEX = 16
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
    int units;           /* plan for this many compute units, and not the device's number */
    int wide;            /* take the 64-bit kernels even where 32 bits fit */
    char *error;         /* receives the reason for a failure, with any compiler log */
    size_t error_bytes;
} opsmith_options;

#endif
