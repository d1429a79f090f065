/* SPDX-License-Identifier: MIT */
/* Running generated kernels on CUDA. Each function returns 0 or a status from opsmith.h. */
#ifndef OPSMITH_CU_H
#define OPSMITH_CU_H

#include <cuda.h>

#include "opsmith.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A kernel, as its own header declares it. */
typedef struct {
    const char *name;
    int input_count, output_count, value_count;
    const struct opsmith_stub *stub;
} opsmith_cu_op;

/* A kernel built for one context. It serves one thread at a time; handles are independent. */
typedef struct opsmith_cu_kernel opsmith_cu_kernel;

/* `bytes` are usable, from byte `offset` on. The offset is a multiple of the element size. */
typedef struct {
    CUdeviceptr memory;
    size_t offset, bytes;
} opsmith_cu_buffer;

typedef struct {
    opsmith_cu_buffer buffer;
    opsmith_shape shape;
    const int64_t *strides; /* in elements; NULL for dense */
} opsmith_cu_tensor;

/* For `run_with`. All zeros is what `run` does. */
typedef struct {
    opsmith_cu_buffer flag; /* 4 bytes, at first 0, in which many runs may note a bad index */
} opsmith_cu_run_options;

/* Every kernel of this tree, ending in NULL. */
extern const opsmith_cu_op *const opsmith_cu_ops[];

/* The kernel of that name, or NULL. */
const opsmith_cu_op *opsmith_cu_find(const char *name);

/* The kernel that serves a node of the model that the spec was made from, or NULL. */
const opsmith_cu_op *opsmith_cu_find_node(const char *name);

/* Whether another node's kernel does this one's work too, so that it must be skipped. */
int opsmith_cu_is_fused(const char *name);

/* The kernel from `opsmith init --all-onnx` that serves such a node, or NULL. */
const opsmith_cu_op *opsmith_cu_find_onnx(const opsmith_onnx_node *node);

/* Fills in the op's `value_count` values for a node. */
int opsmith_cu_node_values(const opsmith_cu_op *op, const opsmith_onnx_node *node,
        int64_t *values);

opsmith_info opsmith_cu_info(const opsmith_cu_op *op);

/* Loads the kernel into the current context, which must be current for its other calls too.
 * Every function is then ready, so none needs warming. On failure `*kernel` is NULL. */
int opsmith_cu_create(const opsmith_cu_op *op,
        opsmith_cu_kernel **kernel);
int opsmith_cu_create_with(const opsmith_cu_op *op,
        const opsmith_options *options, opsmith_cu_kernel **kernel);

/* The cubin that NVRTC made, in memory for you to `free`. */
int opsmith_cu_save(opsmith_cu_kernel *kernel, void **saved, size_t *bytes);

/* As `create_with`, from what `save` gave. It refuses a stale or damaged program. */
int opsmith_cu_load(const opsmith_cu_op *op,
        const opsmith_options *options, const void *saved, size_t bytes, opsmith_cu_kernel **kernel);

/* The output shapes and workspace size for inputs of these shapes; buffers are not looked at.
 * `values` is as the kernel's header lists. Either result may be NULL. */
int opsmith_cu_query(opsmith_cu_kernel *kernel, const opsmith_cu_tensor *inputs,
        const int64_t *values, opsmith_shape *output_shapes, size_t *workspace_bytes);

/* Only enqueues: it never waits or allocates device memory. A refused call writes nothing. */
int opsmith_cu_run(opsmith_cu_kernel *kernel, CUstream stream,
        const opsmith_cu_tensor *inputs, const opsmith_cu_tensor *outputs,
        const int64_t *values, opsmith_cu_buffer workspace);
int opsmith_cu_run_with(opsmith_cu_kernel *kernel, CUstream stream,
        const opsmith_cu_tensor *inputs, const opsmith_cu_tensor *outputs,
        const int64_t *values, opsmith_cu_buffer workspace, const opsmith_cu_run_options *options);

/* Waits, and reports a bad index in the last run that used this workspace, if it had no flag. */
int opsmith_cu_check(opsmith_cu_kernel *kernel, CUstream stream,
        opsmith_cu_buffer workspace);

/* Waits, reports a bad index in any run that was given this flag, and clears it. Any handle serves. */
int opsmith_cu_check_flag(opsmith_cu_kernel *kernel,
        CUstream stream, opsmith_cu_buffer flag);

void opsmith_cu_destroy(opsmith_cu_kernel *kernel);

/* Why the handle's last call failed, and the variant that it chose. Valid until its next call. */
const char *opsmith_cu_last_error(const opsmith_cu_kernel *kernel);
const char *opsmith_cu_last_variant(const opsmith_cu_kernel *kernel);

#ifdef __cplusplus
}
#endif

#endif
