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

/* Every kernel of this tree, ending in NULL. */
extern const opsmith_native_op *const opsmith_native_ops[];

/* The kernel of that name, or NULL. */
const opsmith_native_op *opsmith_native_find(const char *name);

/* Refuses a kernel that was built for instructions that this CPU lacks. On failure `*kernel` is
 * NULL. The options' `units` is the number of threads to plan for, by default one for each core. */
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

/* Reports a bad index in the last `run` that used this workspace. `threads` is not used. */
int opsmith_native_check(opsmith_native_kernel *kernel, const opsmith_native_parallel_for *threads,
        opsmith_native_buffer workspace);

void opsmith_native_destroy(opsmith_native_kernel *kernel);

/* Why the handle's last call failed, and the variant that it chose. Valid until its next call. */
const char *opsmith_native_last_error(const opsmith_native_kernel *kernel);
const char *opsmith_native_last_variant(const opsmith_native_kernel *kernel);

#ifdef __cplusplus
}
#endif

#endif
