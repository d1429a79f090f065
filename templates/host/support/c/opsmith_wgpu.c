/* SPDX-License-Identifier: MIT */
/* The WebGPU logic for every stub. With wgpu-native 29 or later, define OPSMITH_WGPU_NATIVE. */
#include "opsmith_wgpu.h"

#include <stdlib.h>
#ifdef OPSMITH_WGPU_NATIVE
#include <wgpu.h>
#endif

#include "opsmith_checks.h"

#include "opsmith_bindings.inc"

#define UNITS 64 /* WebGPU does not say how many a device has */

#define API(name) opsmith_wgpu_##name
typedef opsmith_wgpu_tensor tensor_t;
typedef opsmith_wgpu_buffer buffer_t;
typedef opsmith_wgpu_kernel kernel_t;

typedef struct {
    WGPUBindGroupLayout layout;
    WGPUComputePipeline pipeline;
} made_function;

/* What comes in twos has read-only inputs, and then writable ones. */
struct opsmith_wgpu_kernel {
    opsmith_call call;
    WGPUInstance instance;
    WGPUDevice device;
    uint64_t most_bound; /* bytes in one binding */
    WGPUShaderModule modules[2];
    WGPUBuffer spares[OPSMITH_MAX_BUFFERS]; /* for the bindings that have no tensor */
    WGPUBuffer uniforms; /* which never changes, since the runs that use it may not have started */
    int held_count;
    uniform_block held[OPSMITH_MAX_LAUNCHES], wanted[OPSMITH_MAX_LAUNCHES];
    dispatch_plan plans[OPSMITH_MAX_LAUNCHES];
    made_function functions[][2];
};

/* Errors */

typedef struct {
    kernel_t *kernel;
    int is_done, status, status_if_failed;
} outcome;

static void settle(outcome *result, int has_failed, WGPUStringView message)
{
    const int length = !message.data ? 0 : message.length < 4096 ? (int)message.length : 4096;
    result->is_done = 1;
    if (has_failed) {
        result->status = opsmith_refuse(&result->kernel->call, result->status_if_failed, "%.*s", length,
                length ? message.data : "");
    }
}

static int awaited(const outcome *result)
{
    while (!result->is_done) {
        wgpuInstanceProcessEvents(result->kernel->instance);
    }
    return result->status;
}

static void on_popped(WGPUPopErrorScopeStatus status, WGPUErrorType type, WGPUStringView message,
        void *result, void *unused)
{
    (void)unused;
    settle(result, status != WGPUPopErrorScopeStatus_Success || type != WGPUErrorType_NoError, message);
}

static void start_watching(kernel_t *kernel)
{
    wgpuDevicePushErrorScope(kernel->device, WGPUErrorFilter_Validation);
}

/* Returns `status` if anything since `start_watching` was refused. It does not wait for the GPU. */
static int finish_watching(kernel_t *kernel, int status)
{
    outcome result = {kernel, 0, OPSMITH_OK, status};
    wgpuDevicePopErrorScope(kernel->device, (WGPUPopErrorScopeCallbackInfo){
            .mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_popped, .userdata1 = &result});
    return awaited(&result);
}

/* Pipelines */

static WGPUShaderModule compile(kernel_t *kernel, const char *code)
{
    WGPUShaderSourceWGSL source = {{NULL, WGPUSType_ShaderSourceWGSL}, {code, WGPU_STRLEN}};
    const WGPUShaderModuleDescriptor descriptor = {.nextInChain = &source.chain};
#ifdef OPSMITH_WGPU_NATIVE
    /* Without the guard against endless loops, which stops unrolling. */
    return wgpuDeviceCreateShaderModuleTrusted(kernel->device, &descriptor,
            WGPUShaderRuntimeChecks_BoundsChecks);
#else
    return wgpuDeviceCreateShaderModule(kernel->device, &descriptor);
#endif
}

static int make_module(kernel_t *kernel, int is_writable)
{
    static const char read_only[] = "var<storage, read>", more[] = "_write";
    const char *const *lines = kernel->call.stub->lines;
    size_t bytes = 1;
    for (const char *const *line = lines; *line; ++line) {
        bytes += strlen(*line) + sizeof more;
    }
    char *code = calloc(bytes, 1), *end = code;
    if (!code) {
        return opsmith_refuse(&kernel->call, OPSMITH_ERROR_MEMORY, "the host is out of memory");
    }
    for (const char *const *line = lines; *line; ++line) {
        const char *found = is_writable ? strstr(*line, read_only) : NULL;
        const int kept = found ? (int)(found - *line) + (int)strlen(read_only) - 1 : 0;
        end += snprintf(end, bytes - (size_t)(end - code), "%.*s%s%s", kept, *line,
                found ? more : "", *line + kept);
    }
    start_watching(kernel);
    const WGPUShaderModule module = compile(kernel, code);
    free(code);
    const int status = finish_watching(kernel, OPSMITH_ERROR_COMPILE);
    if (status) {
        wgpuShaderModuleRelease(module);
    }
    kernel->modules[is_writable] = status ? NULL : module;
    return status;
}

static void release_function(made_function *made)
{
    if (made->pipeline) {
        wgpuComputePipelineRelease(made->pipeline);
        wgpuBindGroupLayoutRelease(made->layout);
    }
    made->pipeline = NULL;
}

static int make_function(kernel_t *kernel, int function, const dispatch_plan *plan)
{
    const int is_writable = plan->shares_buffers;
    made_function *made = &kernel->functions[function][is_writable];
    int status = kernel->modules[is_writable] ? OPSMITH_OK : make_module(kernel, is_writable);
    if (status || made->pipeline) {
        return status;
    }
    WGPUBindGroupLayoutEntry entries[2 + OPSMITH_MAX_BUFFERS];
    for (int n = 0; n < 2 + plan->count; ++n) {
        const bound_range *range = n < 2 ? NULL : &plan->ranges[n - 2];
        entries[n] = (WGPUBindGroupLayoutEntry){
            .binding = (uint32_t)(range ? range->binding : n),
            .visibility = WGPUShaderStage_Compute,
            .buffer.type = !range ? WGPUBufferBindingType_Uniform
                    : range->is_input && !is_writable ? WGPUBufferBindingType_ReadOnlyStorage
                    : WGPUBufferBindingType_Storage,
        };
    }
    start_watching(kernel);
    made->layout = wgpuDeviceCreateBindGroupLayout(kernel->device,
            &(WGPUBindGroupLayoutDescriptor){.entryCount = 2 + (size_t)plan->count, .entries = entries});
    const WGPUPipelineLayout layout = wgpuDeviceCreatePipelineLayout(kernel->device,
            &(WGPUPipelineLayoutDescriptor){.bindGroupLayoutCount = 1, .bindGroupLayouts = &made->layout});
    made->pipeline = wgpuDeviceCreateComputePipeline(kernel->device, &(WGPUComputePipelineDescriptor){
        .layout = layout,
        .compute.module = kernel->modules[is_writable],
        .compute.entryPoint = {kernel->call.stub->functions[function].symbol, WGPU_STRLEN},
    });
    wgpuPipelineLayoutRelease(layout);
    status = finish_watching(kernel, OPSMITH_ERROR_COMPILE);
    if (status) {
        release_function(made);
    }
    return status;
}

static int prepare(kernel_t *kernel, const opsmith_launch *launch)
{
    const dispatch_plan plan = bindings_of(&kernel->call, launch);
    return make_function(kernel, launch->function, &plan);
}

/* No more bytes than the buffer really has. */
static opsmith_region region_of(buffer_t buffer)
{
    const uint64_t size = buffer.memory ? wgpuBufferGetSize(buffer.memory) : 0;
    const uint64_t rest = size > buffer.offset ? size - buffer.offset : 0;
    return (opsmith_region){buffer.memory, buffer.offset, rest < buffer.bytes ? rest : buffer.bytes,
            buffer.memory, 0};
}

#include "opsmith_calls.inc"

int opsmith_wgpu_create_with(const opsmith_wgpu_op *op, WGPUInstance instance, WGPUDevice device,
        const opsmith_options *options, opsmith_wgpu_kernel **kernel)
{
    options = start_create(options, kernel);
    if (!op || !instance || !device || !kernel) {
        return finish_create(OPSMITH_ERROR_ARGUMENT, NULL, options, kernel);
    }
    kernel_t *made = calloc(1, sizeof *made + sizeof *made->functions * (size_t)op->stub->function_count);
    if (!made) {
        return finish_create(OPSMITH_ERROR_MEMORY, NULL, options, kernel);
    }
    opsmith_init_call(&made->call, op->stub, options, UNITS);
    wgpuInstanceAddRef(made->instance = instance);
    wgpuDeviceAddRef(made->device = device);
    WGPULimits limits = {.nextInChain = NULL};
    wgpuDeviceGetLimits(device, &limits);
    /* A larger one could make an offset overflow. */
    made->most_bound =
            limits.maxStorageBufferBindingSize < INT32_MAX ? limits.maxStorageBufferBindingSize : INT32_MAX;
    return finish_create(make_module(made, 0), made, options, kernel);
}

int opsmith_wgpu_create(const opsmith_wgpu_op *op, WGPUInstance instance, WGPUDevice device,
        opsmith_wgpu_kernel **kernel)
{
    return opsmith_wgpu_create_with(op, instance, device, NULL, kernel);
}

/* Running */

static WGPUBuffer new_buffer(kernel_t *kernel, WGPUBufferUsage usage, uint64_t bytes)
{
    return wgpuDeviceCreateBuffer(kernel->device, &(WGPUBufferDescriptor){.usage = usage, .size = bytes});
}

static void release_buffer(WGPUBuffer buffer)
{
    if (buffer) {
        wgpuBufferRelease(buffer);
    }
}

static void hold_uniforms(kernel_t *kernel, WGPUQueue queue)
{
    const int count = kernel->call.launch_count;
    const size_t bytes = sizeof(uniform_block) * (size_t)count;
    if (count > kernel->held_count || memcmp(kernel->held, kernel->wanted, bytes)) {
        release_buffer(kernel->uniforms);
        kernel->uniforms = new_buffer(kernel, WGPUBufferUsage_Uniform | WGPUBufferUsage_CopyDst, bytes);
        wgpuQueueWriteBuffer(queue, kernel->uniforms, 0, memcpy(kernel->held, kernel->wanted, bytes), bytes);
        kernel->held_count = count;
    }
}

static WGPUBindGroup make_group(kernel_t *kernel, int number)
{
    const dispatch_plan *plan = &kernel->plans[number];
    const uint64_t start = sizeof(uniform_block) * (uint64_t)number;
    WGPUBindGroupEntry entries[2 + OPSMITH_MAX_BUFFERS] = {
        {.binding = 0, .buffer = kernel->uniforms, .offset = start, .size = sizeof kernel->held->launch},
        {.binding = 1, .buffer = kernel->uniforms, .offset = start + offsetof(uniform_block, sizes),
                .size = sizeof kernel->held->sizes},
    };
    for (int n = 0; n < plan->count; ++n) {
        const bound_range *range = &plan->ranges[n];
        if (!range->buffer && !kernel->spares[n]) {
            kernel->spares[n] = new_buffer(kernel, WGPUBufferUsage_Storage, OPSMITH_PACK_BYTES);
        }
        entries[2 + n] = (WGPUBindGroupEntry){
            .binding = (uint32_t)range->binding,
            .buffer = range->buffer ? range->buffer : kernel->spares[n],
            .offset = range->offset,
            .size = range->buffer ? range->end - range->offset : OPSMITH_PACK_BYTES,
        };
    }
    return wgpuDeviceCreateBindGroup(kernel->device, &(WGPUBindGroupDescriptor){
        .layout = kernel->functions[kernel->call.launches[number].function][plan->shares_buffers].layout,
        .entryCount = 2 + (size_t)plan->count,
        .entries = entries,
    });
}

static void record(kernel_t *kernel, WGPUCommandEncoder encoder, const opsmith_region *regions,
        const WGPUBindGroup *groups)
{
    const opsmith_call *call = &kernel->call;
    if (call->stub->checks_indices && !call->shares_flag) {
        const opsmith_place flag = opsmith_locate(call, regions, OPSMITH_BAD_INDEX);
        wgpuCommandEncoderClearBuffer(encoder, (WGPUBuffer)regions[flag.region].space, flag.start,
                sizeof(int32_t));
    }
    const WGPUComputePassEncoder pass = wgpuCommandEncoderBeginComputePass(encoder, NULL);
    for (int n = 0; n < call->launch_count; ++n) {
        const opsmith_launch *launch = &call->launches[n];
        const int64_t rows = opsmith_ceil_div(launch->groups, MOST_GROUPS);
        wgpuComputePassEncoderSetPipeline(pass,
                kernel->functions[launch->function][kernel->plans[n].shares_buffers].pipeline);
        wgpuComputePassEncoderSetBindGroup(pass, 0, groups[n], 0, NULL);
        wgpuComputePassEncoderDispatchWorkgroups(pass,
                (uint32_t)opsmith_ceil_div(launch->groups, rows), (uint32_t)rows, 1);
    }
    wgpuComputePassEncoderEnd(pass);
    wgpuComputePassEncoderRelease(pass);
}

/* Ends the watch that was started before the encoder was made, and releases the encoder. */
static int submit(kernel_t *kernel, WGPUQueue queue, WGPUCommandEncoder encoder)
{
    const WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
    const int status = finish_watching(kernel, OPSMITH_ERROR_DRIVER);
    if (!status) {
        wgpuQueueSubmit(queue, 1, &commands);
    }
    wgpuCommandBufferRelease(commands);
    wgpuCommandEncoderRelease(encoder);
    return status;
}

int opsmith_wgpu_run_with(opsmith_wgpu_kernel *kernel, WGPUQueue queue,
        const opsmith_wgpu_tensor *inputs, const opsmith_wgpu_tensor *outputs, const int64_t *values,
        opsmith_wgpu_buffer workspace, const opsmith_wgpu_run_options *options)
{
    static const opsmith_wgpu_run_options defaults = {NULL, {NULL, 0, 0}};
    opsmith_region regions[OPSMITH_MAX_REGIONS];
    if (!kernel || !queue) {
        return OPSMITH_ERROR_ARGUMENT;
    }
    options = options ? options : &defaults;
    opsmith_call *call = &kernel->call;
    int status = admit(kernel, inputs, outputs, values, workspace, options->flag, regions);
    for (int n = 0; !status && n < call->launch_count; ++n) {
        const opsmith_launch *launch = &call->launches[n];
        status =
                plan_dispatch(call, launch, regions, kernel->most_bound, &kernel->plans[n], &kernel->wanted[n]);
        status = status ? status : make_function(kernel, launch->function, &kernel->plans[n]);
    }
    if (status) {
        return status;
    }

    WGPUBindGroup groups[OPSMITH_MAX_LAUNCHES];
    start_watching(kernel);
    hold_uniforms(kernel, queue);
    for (int n = 0; n < call->launch_count; ++n) {
        groups[n] = make_group(kernel, n);
    }
    status = finish_watching(kernel, OPSMITH_ERROR_DRIVER);
    if (!status && options->encoder) {
        record(kernel, options->encoder, regions, groups);
    } else if (!status) {
        start_watching(kernel);
        const WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(kernel->device, NULL);
        record(kernel, encoder, regions, groups);
        status = submit(kernel, queue, encoder);
    }
    for (int n = 0; n < call->launch_count; ++n) {
        wgpuBindGroupRelease(groups[n]);
    }
    kernel->held_count = status ? 0 : kernel->held_count;
    return status;
}

int opsmith_wgpu_run(opsmith_wgpu_kernel *kernel, WGPUQueue queue, const opsmith_wgpu_tensor *inputs,
        const opsmith_wgpu_tensor *outputs, const int64_t *values, opsmith_wgpu_buffer workspace)
{
    return opsmith_wgpu_run_with(kernel, queue, inputs, outputs, values, workspace, NULL);
}

static void on_mapped(WGPUMapAsyncStatus status, WGPUStringView message, void *result, void *unused)
{
    (void)unused;
    settle(result, status != WGPUMapAsyncStatus_Success, message);
}

/* Waits for the queue, and reports the flag. With no buffer, it only waits. */
static int read_flag(kernel_t *kernel, WGPUQueue queue, WGPUBuffer buffer, uint64_t offset, int clears)
{
    int32_t flag = 0;
    start_watching(kernel);
    const WGPUBuffer copy =
            new_buffer(kernel, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst, sizeof flag);
    const WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(kernel->device, NULL);
    if (buffer) {
        wgpuCommandEncoderCopyBufferToBuffer(encoder, buffer, offset, copy, 0, sizeof flag);
    } else {
        wgpuCommandEncoderClearBuffer(encoder, copy, 0, sizeof flag);
    }
    if (clears) {
        wgpuCommandEncoderClearBuffer(encoder, buffer, offset, sizeof flag);
    }
    int status = submit(kernel, queue, encoder);
    if (!status) {
        outcome result = {kernel, 0, OPSMITH_OK, OPSMITH_ERROR_DRIVER};
        wgpuBufferMapAsync(copy, WGPUMapMode_Read, 0, sizeof flag, (WGPUBufferMapCallbackInfo){
                .mode = WGPUCallbackMode_AllowProcessEvents, .callback = on_mapped, .userdata1 = &result});
        status = awaited(&result);
    }
    if (!status) {
        memcpy(&flag, wgpuBufferGetConstMappedRange(copy, 0, sizeof flag), sizeof flag);
    }
    wgpuBufferRelease(copy);
    return status ? status : finish_check(kernel, flag);
}

int opsmith_wgpu_check(opsmith_wgpu_kernel *kernel, WGPUQueue queue, opsmith_wgpu_buffer workspace)
{
    const int status = start_check(kernel, workspace);
    if (status) {
        return status;
    }
    const WGPUBuffer buffer = kernel->call.stub->checks_indices ? workspace.memory : NULL;
    return read_flag(kernel, queue, buffer, opsmith_aligned(workspace.offset), 0);
}

int opsmith_wgpu_check_flag(opsmith_wgpu_kernel *kernel, WGPUQueue queue, opsmith_wgpu_buffer flag)
{
    const int status = start_flag_check(kernel, flag);
    return status ? status : read_flag(kernel, queue, flag.memory, flag.offset, 1);
}

void opsmith_wgpu_destroy(opsmith_wgpu_kernel *kernel)
{
    if (!kernel) {
        return;
    }
    for (int n = 0; n < 2; ++n) {
        for (int function = 0; function < kernel->call.stub->function_count; ++function) {
            release_function(&kernel->functions[function][n]);
        }
        if (kernel->modules[n]) {
            wgpuShaderModuleRelease(kernel->modules[n]);
        }
    }
    for (int n = 0; n < OPSMITH_MAX_BUFFERS; ++n) {
        release_buffer(kernel->spares[n]);
    }
    release_buffer(kernel->uniforms);
    wgpuDeviceRelease(kernel->device);
    wgpuInstanceRelease(kernel->instance);
    free(kernel);
}
