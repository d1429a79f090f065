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

/* For `run_with`. All zeros is what `run` does. */
typedef struct {
    cl_uint wait_count;
    const cl_event *wait_list;
    /* Receives an event, to be released, that marks the run's end. Without one, a run on an
     * out-of-order queue stands between barriers. With one, only the wait list orders it. */
    cl_event *event;
    opsmith_cl_buffer flag; /* 4 bytes, at first 0, in which many runs may note a bad index */
} opsmith_cl_run_options;

/* Every kernel of this tree, ending in NULL. */
extern const opsmith_cl_op *const opsmith_cl_ops[];

/* The kernel of that name, or NULL. */
const opsmith_cl_op *opsmith_cl_find(const char *name);

/* The kernel that serves a node of the model that the spec was made from, or NULL. */
const opsmith_cl_op *opsmith_cl_find_node(const char *name);

/* Whether another node's kernel does this one's work too, so that it must be skipped. */
int opsmith_cl_is_fused(const char *name);

/* The kernel from `opsmith init --all-onnx` that serves such a node, or NULL. */
const opsmith_cl_op *opsmith_cl_find_onnx(const opsmith_onnx_node *node);

/* Fills in the op's `value_count` values for a node. */
int opsmith_cl_node_values(const opsmith_cl_op *op, const opsmith_onnx_node *node,
        int64_t *values);

opsmith_info opsmith_cl_info(const opsmith_cl_op *op);

/* Compiles the kernel. On failure `*kernel` is NULL. */
int opsmith_cl_create(const opsmith_cl_op *op, cl_context context, cl_device_id device,
        opsmith_cl_kernel **kernel);
int opsmith_cl_create_with(const opsmith_cl_op *op, cl_context context, cl_device_id device,
        const opsmith_options *options, opsmith_cl_kernel **kernel);

/* The compiled program, in memory for you to `free`. Warm the kernel first. */
int opsmith_cl_save(opsmith_cl_kernel *kernel, void **saved, size_t *bytes);

/* As `create_with`, from what `save` gave. It refuses a stale or damaged program. */
int opsmith_cl_load(const opsmith_cl_op *op, cl_context context, cl_device_id device,
        const opsmith_options *options, const void *saved, size_t bytes, opsmith_cl_kernel **kernel);

/* Has the driver finish compiling what a call of these shapes needs, by launching it on zeros in
 * buffers of its own, and waits. The inputs' buffers are not looked at. */
int opsmith_cl_warm(opsmith_cl_kernel *kernel, cl_command_queue queue, const opsmith_cl_tensor *inputs,
        const int64_t *values);

/* The output shapes and workspace size for inputs of these shapes; buffers are not looked at.
 * `values` is as the kernel's header lists. Either result may be NULL. */
int opsmith_cl_query(opsmith_cl_kernel *kernel, const opsmith_cl_tensor *inputs,
        const int64_t *values, opsmith_shape *output_shapes, size_t *workspace_bytes);

/* Only enqueues: it never waits or allocates device memory. A refused call writes nothing. */
int opsmith_cl_run(opsmith_cl_kernel *kernel, cl_command_queue queue,
        const opsmith_cl_tensor *inputs, const opsmith_cl_tensor *outputs,
        const int64_t *values, opsmith_cl_buffer workspace);
int opsmith_cl_run_with(opsmith_cl_kernel *kernel, cl_command_queue queue,
        const opsmith_cl_tensor *inputs, const opsmith_cl_tensor *outputs,
        const int64_t *values, opsmith_cl_buffer workspace, const opsmith_cl_run_options *options);

/* Waits, and reports a bad index in the last run that used this workspace, if it had no flag. */
int opsmith_cl_check(opsmith_cl_kernel *kernel, cl_command_queue queue,
        opsmith_cl_buffer workspace);

/* Waits, reports a bad index in any run that was given this flag, and clears it. Any handle serves. */
int opsmith_cl_check_flag(opsmith_cl_kernel *kernel,
        cl_command_queue queue, opsmith_cl_buffer flag);

void opsmith_cl_destroy(opsmith_cl_kernel *kernel);

/* Why the handle's last call failed, and the variant that it chose. Valid until its next call. */
const char *opsmith_cl_last_error(const opsmith_cl_kernel *kernel);
const char *opsmith_cl_last_variant(const opsmith_cl_kernel *kernel);

#ifdef __cplusplus
}
#endif

#endif
