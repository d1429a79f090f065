/* SPDX-License-Identifier: MIT */
/* Running generated kernels on OpenCL. Each function returns 0 or a status from opsmith.h. */
#ifndef OPSMITH_CL_H
#define OPSMITH_CL_H

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif

#include "opsmith.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A kernel, as its own header declares it. */
typedef struct {
    const char *name;
    int input_count, output_count, value_count;
    const struct opsmith_stub *stub;
} opsmith_cl_op;

/* A kernel built for one device. It serves one thread at a time; handles are independent. */
typedef struct opsmith_cl_kernel opsmith_cl_kernel;

/* `bytes` are usable, from byte `offset` on. The offset is a multiple of the element size. */
typedef struct {
    cl_mem memory;
    size_t offset, bytes;
} opsmith_cl_buffer;

typedef struct {
    opsmith_cl_buffer buffer;
    opsmith_shape shape;
    const int64_t *strides; /* in elements; NULL for dense */
} opsmith_cl_tensor;

/* Every kernel of this tree, ending in NULL. */
extern const opsmith_cl_op *const opsmith_cl_ops[];

/* The kernel of that name, or NULL. */
const opsmith_cl_op *opsmith_cl_find(const char *name);

/* Compiles the kernel. On failure `*kernel` is NULL. */
int opsmith_cl_create(const opsmith_cl_op *op, cl_context context, cl_device_id device,
        opsmith_cl_kernel **kernel);
int opsmith_cl_create_with(const opsmith_cl_op *op, cl_context context, cl_device_id device,
        const opsmith_options *options, opsmith_cl_kernel **kernel);

/* The output shapes and workspace size for inputs of these shapes; buffers are not looked at.
 * `values` is as the kernel's header lists. Either result may be NULL. */
int opsmith_cl_query(opsmith_cl_kernel *kernel, const opsmith_cl_tensor *inputs,
        const int64_t *values, opsmith_shape *output_shapes, size_t *workspace_bytes);

/* Only enqueues: it never waits or allocates device memory. A refused call writes nothing. */
int opsmith_cl_run(opsmith_cl_kernel *kernel, cl_command_queue queue, const opsmith_cl_tensor *inputs,
        const opsmith_cl_tensor *outputs, const int64_t *values, opsmith_cl_buffer workspace);

/* Waits, and reports a bad index in the last `run` that used this workspace. */
int opsmith_cl_check(opsmith_cl_kernel *kernel, cl_command_queue queue, opsmith_cl_buffer workspace);

void opsmith_cl_destroy(opsmith_cl_kernel *kernel);

/* Why the handle's last call failed, and the variant that it chose. Valid until its next call. */
const char *opsmith_cl_last_error(const opsmith_cl_kernel *kernel);
const char *opsmith_cl_last_variant(const opsmith_cl_kernel *kernel);

#ifdef __cplusplus
}
#endif

#endif
