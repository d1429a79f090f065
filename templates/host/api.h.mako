## The C interface of one backend. `api` is cl, cu, native or wgpu.
<%
    on = f"opsmith_{api}"
    place, memory, device, queue = {
        "cl": ("OpenCL", "cl_mem ", " cl_context context, cl_device_id device,", "cl_command_queue queue"),
        "cu": ("CUDA", "CUdeviceptr ", "", "CUstream stream"),
        "wgpu": ("WebGPU", "WGPUBuffer ", " WGPUInstance instance, WGPUDevice device,", "WGPUQueue queue"),
        "native": ("this CPU", "void *", "", "const opsmith_native_parallel_for *threads"),
    }[api]
%>\
/* SPDX-License-Identifier: MIT */
/* Running generated kernels on ${place}. Each function returns 0 or a status from opsmith.h. */
#ifndef ${on.upper()}_H
#define ${on.upper()}_H

% if api == "cl":
#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif

% elif api == "cu":
#include <cuda.h>

% elif api == "wgpu":
#include <webgpu.h>

/* Tensors that share a buffer with an output each start at their own multiple of this many bytes. */
#define OPSMITH_WGPU_ALIGNMENT 256

% endif
#include "opsmith.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A kernel, as its own header declares it. */
typedef struct {
    const char *name;
    int input_count, output_count, value_count;
    const struct opsmith_stub *stub;
} ${on}_op;

% if api == "native":
/* It serves one thread or team at a time; handles are independent. */
% else:
/* A kernel built for one ${"context" if api == "cu" else "device"}. It serves one thread at a time; handles are independent. */
% endif
typedef struct ${on}_kernel ${on}_kernel;

/* `bytes` are usable, from byte `offset` on. ${"That address" if api == "native" else "The offset"} is a multiple of the element size. */
typedef struct {
    ${memory}memory;
    size_t offset, bytes;
} ${on}_buffer;

typedef struct {
    ${on}_buffer buffer;
    opsmith_shape shape;
    const int64_t *strides; /* in elements; NULL for dense */
} ${on}_tensor;

% if api == "native":
/* The host's threads. `run` calls task(context, n) once for each n below `count`, in any order and
 * on any threads, and returns when all have ended. A task uses under 64 KiB of stack. */
typedef struct {
    void (*run)(void *host, size_t count, void (*task)(void *context, size_t n), void *context);
    void *host;
} opsmith_native_parallel_for;

% endif
/* For `run_with`. All zeros is what `run` does. */
typedef struct {
% if api == "cl":
    cl_uint wait_count;
    const cl_event *wait_list;
    /* Receives an event, to be released, that marks the run's end. Without one, a run on an
     * out-of-order queue stands between barriers. With one, only the wait list orders it. */
    cl_event *event;
% elif api == "wgpu":
    WGPUCommandEncoder encoder; /* to record into, in place of submitting to the queue */
% endif
    ${on}_buffer flag; /* 4 bytes, at first 0, in which many runs may note a bad index */
} ${on}_run_options;

/* Every kernel of this tree, ending in NULL. */
extern const ${on}_op *const ${on}_ops[];

/* The kernel of that name, or NULL. */
const ${on}_op *${on}_find(const char *name);

/* The kernel that serves a node of the model that the spec was made from, or NULL. */
const ${on}_op *${on}_find_node(const char *name);

/* Whether another node's kernel does this one's work too, so that it must be skipped. */
int ${on}_is_fused(const char *name);

/* The kernel from `opsmith init --all-onnx` that serves such a node, or NULL. */
const ${on}_op *${on}_find_onnx(const opsmith_onnx_node *node);

/* Fills in the op's `value_count` values for a node. */
int ${on}_node_values(const ${on}_op *op, const opsmith_onnx_node *node,
        int64_t *values);

opsmith_info ${on}_info(const ${on}_op *op);

% if api == "cl":
/* Compiles the kernel. On failure `*kernel` is NULL. */
% elif api == "wgpu":
/* Compiles the source. A function's pipeline is made by the first `query` or `run` that needs it.
 * On failure `*kernel` is NULL. */
% elif api == "cu":
/* Loads the kernel into the current context, which must be current for its other calls too.
 * Every function is then ready, so none needs warming. On failure `*kernel` is NULL. */
% else:
/* Takes the best build of the kernel that this CPU can run. On failure `*kernel` is NULL. The
 * options' `units` is the most threads to take from the library's pool. By default it is one for
 * each core, within OMP_NUM_THREADS and the cgroup's CPU quota. */
% endif
int ${on}_create(const ${on}_op *op,${device}
        ${on}_kernel **kernel);
int ${on}_create_with(const ${on}_op *op,${device}
        const opsmith_options *options, ${on}_kernel **kernel);

% if api in ("cl", "cu"):
% if api == "cl":
/* The compiled program, in memory for you to `free`. Warm the kernel first. */
% else:
/* The cubin that NVRTC made, in memory for you to `free`. */
% endif
int ${on}_save(${on}_kernel *kernel, void **saved, size_t *bytes);

/* As `create_with`, from what `save` gave. It refuses a stale or damaged program. */
int ${on}_load(const ${on}_op *op,${device}
        const opsmith_options *options, const void *saved, size_t bytes, ${on}_kernel **kernel);

% endif
% if api == "cl":
/* Has the driver finish compiling what a call of these shapes needs, by launching it on zeros in
 * buffers of its own, and waits. The inputs' buffers are not looked at. */
int opsmith_cl_warm(opsmith_cl_kernel *kernel, cl_command_queue queue, const opsmith_cl_tensor *inputs,
        const int64_t *values);

% endif
/* The output shapes and workspace size for inputs of these shapes; buffers are not looked at.
 * `values` is as the kernel's header lists. Either result may be NULL. */
int ${on}_query(${on}_kernel *kernel, const ${on}_tensor *inputs,
        const int64_t *values, opsmith_shape *output_shapes, size_t *workspace_bytes);

% if api == "native":
/* Returns when the outputs are written. A refused call writes nothing. With a NULL `threads`, the
 * library's own pool serves. Either way, a small call stays on the calling thread. */
% elif api == "wgpu":
/* Only enqueues, and allocates nothing but a few uniforms. A refused call writes nothing. A tensor's
 * buffer needs the STORAGE usage; the workspace's and the flag's need COPY_SRC and COPY_DST too. */
% else:
/* Only enqueues: it never waits or allocates device memory. A refused call writes nothing. */
% endif
int ${on}_run(${on}_kernel *kernel, ${queue},
        const ${on}_tensor *inputs, const ${on}_tensor *outputs,
        const int64_t *values, ${on}_buffer workspace);
int ${on}_run_with(${on}_kernel *kernel, ${queue},
        const ${on}_tensor *inputs, const ${on}_tensor *outputs,
        const int64_t *values, ${on}_buffer workspace, const ${on}_run_options *options);

% if api == "native":
/* `run_with`, for a host whose threads all enter an op. Each of the `team_size` calls it once, with
 * its own `member` from 0, and otherwise the same arguments. Each gets the same status, when the
 * outputs are written. The team needs no barrier between runs, unless its size changes. */
int opsmith_native_run_in_team(opsmith_native_kernel *kernel, int member, int team_size,
        const opsmith_native_tensor *inputs, const opsmith_native_tensor *outputs,
        const int64_t *values, opsmith_native_buffer workspace, const opsmith_native_run_options *options);

/* Reports a bad index in the last run that used this workspace, if it had no flag.
 * `threads` is not used. */
% else:
/* Waits, and reports a bad index in the last run that used this workspace, if it had no flag. */
% endif
int ${on}_check(${on}_kernel *kernel, ${queue},
        ${on}_buffer workspace);

/* ${"Reports" if api == "native" else "Waits, reports"} a bad index in any run that was given this flag, and clears it. Any handle serves. */
int ${on}_check_flag(${on}_kernel *kernel,
        ${queue}, ${on}_buffer flag);

% if api == "native":
/* With the last handle, the library's threads end. It may then be unloaded. */
% endif
void ${on}_destroy(${on}_kernel *kernel);
% if api == "native":

/* Of the build that `create` took: 128, 256 or 512. */
int opsmith_native_vector_bits(const opsmith_native_kernel *kernel);
% endif

/* Why the handle's last call failed, and the variant that it chose. Valid until its next call. */
const char *${on}_last_error(const ${on}_kernel *kernel);
const char *${on}_last_variant(const ${on}_kernel *kernel);

#ifdef __cplusplus
}
#endif

#endif
