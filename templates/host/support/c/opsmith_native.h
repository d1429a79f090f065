/* SPDX-License-Identifier: MIT */
/* Running generated kernels on this CPU. Each function returns 0 or a status from opsmith.h. */
#ifndef OPSMITH_NATIVE_H
#define OPSMITH_NATIVE_H

#include "opsmith.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A kernel, as its own header declares it. */
typedef struct {
    const char *name;
    int input_count, output_count, value_count;
    const struct opsmith_stub *stub;
} opsmith_native_op;

/* It serves one thread at a time; handles are independent. */
typedef struct opsmith_native_kernel opsmith_native_kernel;

/* `bytes` are usable, from byte `offset` on. That address is a multiple of the element size. */
typedef struct {
    void *memory;
    size_t offset, bytes;
} opsmith_native_buffer;

typedef struct {
    opsmith_native_buffer buffer;
    opsmith_shape shape;
    const int64_t *strides; /* in elements; NULL for dense */
} opsmith_native_tensor;

/* The host's threads. `run` calls task(context, n) once for each n below `count`, in any order and
 * on any threads, and returns when all have ended. A task may use 2 MiB of stack. */
typedef struct {
    void (*run)(void *host, size_t count, void (*task)(void *context, size_t n), void *context);
    void *host;
} opsmith_native_parallel_for;

/* For `run_with`. All zeros is what `run` does. */
typedef struct {
    opsmith_native_buffer flag; /* 4 bytes, at first 0, in which many runs may note a bad index */
} opsmith_native_run_options;

/* Every kernel of this tree, ending in NULL. */
extern const opsmith_native_op *const opsmith_native_ops[];

/* The kernel of that name, or NULL. */
const opsmith_native_op *opsmith_native_find(const char *name);

/* The kernel that serves a node of the model that the spec was made from, or NULL. */
const opsmith_native_op *opsmith_native_find_node(const char *name);

/* Whether the kernel of the node before this activation applies it, so that it must be skipped. */
int opsmith_native_is_fused(const char *name);

/* The kernel from `opsmith init --all-onnx` that serves such a node, or NULL. */
const opsmith_native_op *opsmith_native_find_onnx(const opsmith_onnx_node *node);

/* Fills in the op's `value_count` values for a node. */
int opsmith_native_node_values(const opsmith_native_op *op, const opsmith_onnx_node *node, int64_t *values);

opsmith_info opsmith_native_info(const opsmith_native_op *op);

/* Refuses a kernel that was built for instructions that this CPU lacks. On failure `*kernel` is
 * NULL. The options' `units` is the most threads to take from the library's pool. By default it is
 * one for each core, within OMP_NUM_THREADS and the cgroup's CPU quota. */
int opsmith_native_create(const opsmith_native_op *op, opsmith_native_kernel **kernel);
int opsmith_native_create_with(const opsmith_native_op *op, const opsmith_options *options,
        opsmith_native_kernel **kernel);

/* The output shapes and workspace size for inputs of these shapes; buffers are not looked at.
 * `values` is as the kernel's header lists. Either result may be NULL. */
int opsmith_native_query(opsmith_native_kernel *kernel, const opsmith_native_tensor *inputs,
        const int64_t *values, opsmith_shape *output_shapes, size_t *workspace_bytes);

/* Returns when the outputs are written. A refused call writes nothing. With a NULL `threads`, the
 * library's own pool serves. Either way, a small call stays on the calling thread. */
int opsmith_native_run(opsmith_native_kernel *kernel, const opsmith_native_parallel_for *threads,
        const opsmith_native_tensor *inputs, const opsmith_native_tensor *outputs,
        const int64_t *values, opsmith_native_buffer workspace);
int opsmith_native_run_with(opsmith_native_kernel *kernel, const opsmith_native_parallel_for *threads,
        const opsmith_native_tensor *inputs, const opsmith_native_tensor *outputs,
        const int64_t *values, opsmith_native_buffer workspace, const opsmith_native_run_options *options);

/* Reports a bad index in the last run that used this workspace, if it had no flag.
 * `threads` is not used. */
int opsmith_native_check(opsmith_native_kernel *kernel, const opsmith_native_parallel_for *threads,
        opsmith_native_buffer workspace);

/* Reports a bad index in any run that was given this flag, and clears it. Any handle serves. */
int opsmith_native_check_flag(opsmith_native_kernel *kernel,
        const opsmith_native_parallel_for *threads, opsmith_native_buffer flag);

void opsmith_native_destroy(opsmith_native_kernel *kernel);

/* Why the handle's last call failed, and the variant that it chose. Valid until its next call. */
const char *opsmith_native_last_error(const opsmith_native_kernel *kernel);
const char *opsmith_native_last_variant(const opsmith_native_kernel *kernel);

#ifdef __cplusplus
}
#endif

#endif
