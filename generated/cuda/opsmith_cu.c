/* SPDX-License-Identifier: MIT */
/* The CUDA driver logic for every stub. With OPSMITH_EMBED_CUBINS it does not use NVRTC. */
#include "opsmith_cu.h"

#include <stdlib.h>
#ifndef OPSMITH_EMBED_CUBINS
#include <nvrtc.h>
#endif

#include "opsmith_checks.h"
#include "opsmith_driver.inc"

#define API(name) opsmith_cu_##name
typedef opsmith_cu_tensor tensor_t;
typedef opsmith_cu_buffer buffer_t;
typedef opsmith_cu_kernel kernel_t;

struct opsmith_cu_kernel {
    opsmith_call call;
    cuda_driver driver;
    CUcontext context;
    CUmodule module;
    unsigned char *saved; /* as `save` gives it, unless the cubins are embedded */
    size_t saved_bytes;
    CUfunction functions[];
};

static int failed(kernel_t *kernel, const char *what, CUresult error)
{
    const char *name = NULL;
    kernel->driver.cuGetErrorName(error, &name);
    return opsmith_refuse(&kernel->call, OPSMITH_ERROR_DRIVER, "%s failed with %s (%d)", what,
            name ? name : "an unknown error", (int)error);
}

#define TRY(function, ...) \
    do { \
        const CUresult result = kernel->driver.function(__VA_ARGS__); \
        if (result != CUDA_SUCCESS) { \
            return failed(kernel, #function, result); \
        } \
    } while (0)

static int prepare(kernel_t *kernel, const opsmith_launch *launch)
{
    if (launch->groups <= INT32_MAX) {
        return OPSMITH_OK;
    }
    return opsmith_refuse(&kernel->call, OPSMITH_ERROR_UNSUPPORTED,
            "the call needs %" PRId64 " blocks, but a grid holds 2^31 - 1", launch->groups);
}

static opsmith_region region_of(buffer_t buffer)
{
    const uint64_t start = buffer.memory + buffer.offset;
    return (opsmith_region){NULL, start, buffer.memory ? buffer.bytes : 0, NULL, 0};
}

#include "opsmith_calls.inc"

#ifdef OPSMITH_EMBED_CUBINS

/* A cubin runs on its own major version, from its minor version up. */
static int load_module(kernel_t *kernel, int architecture, const opsmith_options *options)
{
    const opsmith_cubin *best = NULL;
    (void)options;
    for (const opsmith_cubin *cubin = kernel->call.stub->cubins; cubin->image; ++cubin) {
        if (cubin->architecture / 10 == architecture / 10 && cubin->architecture <= architecture) {
            best = cubin;
        }
    }
    if (!best) {
        return opsmith_refuse(&kernel->call, OPSMITH_ERROR_UNSUPPORTED,
                "no embedded cubin runs on sm_%d: build again with --arch %d", architecture,
                architecture);
    }
    TRY(cuModuleLoadData, &kernel->module, best->image);
    return OPSMITH_OK;
}

static int nothing_is_compiled(kernel_t *kernel)
{
    return opsmith_refuse(&kernel->call, OPSMITH_ERROR_UNSUPPORTED,
            "the cubins are embedded, so there is no program to save or load");
}

static int restore(kernel_t *kernel, int architecture, const void *saved, size_t bytes)
{
    (void)architecture, (void)saved, (void)bytes;
    return nothing_is_compiled(kernel);
}

int opsmith_cu_save(opsmith_cu_kernel *kernel, void **saved, size_t *bytes)
{
    return kernel && saved && bytes ? nothing_is_compiled(kernel) : OPSMITH_ERROR_ARGUMENT;
}

#else

#include "opsmith_saved.inc"

static uint64_t identity_of(const kernel_t *kernel, int architecture)
{
    int facts[] = {architecture, 0, 0};
    nvrtcVersion(&facts[1], &facts[2]);
    return hash_bytes(hash_source(kernel->call.stub), facts, sizeof facts);
}

static char *join_lines(const char *const *lines)
{
    size_t bytes = 1;
    for (int n = 0; lines[n]; ++n) {
        bytes += strlen(lines[n]);
    }
    char *text = calloc(bytes, 1), *end = text;
    for (int n = 0; text && lines[n]; end += strlen(lines[n++])) {
        memcpy(end, lines[n], strlen(lines[n]));
    }
    return text;
}

static void copy_compile_log(nvrtcProgram program, const opsmith_options *options)
{
    size_t bytes = 0;
    char *text = nvrtcGetProgramLogSize(program, &bytes) ? NULL : calloc(bytes + 1, 1);
    if (text && nvrtcGetProgramLog(program, text) == NVRTC_SUCCESS) {
        snprintf(options->error, options->error_bytes, "%s", text);
    }
    free(text);
}

/* To a cubin and not to PTX, so that any driver of NVRTC's major version loads it. */
static nvrtcResult compile(
        kernel_t *kernel, const char *source, int architecture, const opsmith_options *options)
{
    char flag[48];
    const char *flags[] = {flag};
    nvrtcProgram program;
    size_t bytes;
    snprintf(flag, sizeof flag, "--gpu-architecture=sm_%d", architecture);
    nvrtcResult error = nvrtcCreateProgram(&program, source, "kernel.cu", 0, NULL, NULL);
    if (error) {
        return error;
    }
    if ((error = nvrtcCompileProgram(program, 1, flags)) != NVRTC_SUCCESS) {
        copy_compile_log(program, options);
    } else if ((error = nvrtcGetCUBINSize(program, &bytes)) == NVRTC_SUCCESS) {
        kernel->saved = malloc(kernel->saved_bytes = sizeof(saved_header) + bytes);
        error = kernel->saved ? nvrtcGetCUBIN(program, (char *)kernel->saved + sizeof(saved_header))
                : NVRTC_ERROR_OUT_OF_MEMORY;
    }
    nvrtcDestroyProgram(&program);
    return error;
}

static int load_module(kernel_t *kernel, int architecture, const opsmith_options *options)
{
    char *source = join_lines(kernel->call.stub->lines);
    const nvrtcResult error =
            source ? compile(kernel, source, architecture, options) : NVRTC_ERROR_OUT_OF_MEMORY;
    free(source);
    if (error) {
        const int status = error == NVRTC_ERROR_OUT_OF_MEMORY ? OPSMITH_ERROR_MEMORY
                : error == NVRTC_ERROR_INVALID_OPTION ? OPSMITH_ERROR_UNSUPPORTED
                : OPSMITH_ERROR_COMPILE;
        return opsmith_refuse(&kernel->call, status, "NVRTC failed for sm_%d with %s", architecture,
                nvrtcGetErrorString(error));
    }
    seal(kernel, identity_of(kernel, architecture), kernel->saved, kernel->saved_bytes);
    TRY(cuModuleLoadData, &kernel->module, kernel->saved + sizeof(saved_header));
    return OPSMITH_OK;
}

static void *copy_of(const void *bytes, size_t count)
{
    void *copy = malloc(count);
    return copy ? memcpy(copy, bytes, count) : NULL;
}

static int restore(kernel_t *kernel, int architecture, const void *saved, size_t bytes)
{
    if (unseal(kernel, identity_of(kernel, architecture), saved, bytes)) {
        return OPSMITH_ERROR_STALE;
    }
    if (!(kernel->saved = copy_of(saved, kernel->saved_bytes = bytes))) {
        return out_of_memory(kernel);
    }
    TRY(cuModuleLoadData, &kernel->module, kernel->saved + sizeof(saved_header));
    return OPSMITH_OK;
}

int opsmith_cu_save(opsmith_cu_kernel *kernel, void **saved, size_t *bytes)
{
    if (start_save(kernel, saved, bytes)) {
        return OPSMITH_ERROR_ARGUMENT;
    }
    if (!(*saved = copy_of(kernel->saved, kernel->saved_bytes))) {
        return out_of_memory(kernel);
    }
    *bytes = kernel->saved_bytes;
    return OPSMITH_OK;
}

#endif

/* From `saved` if there is one, and else from the stub. */
static int set_up(kernel_t *kernel, const opsmith_stub *stub, const opsmith_options *options,
        const void *saved, size_t bytes)
{
    CUdevice device;
    int units, major, minor;
    if (open_driver(&kernel->call, &kernel->driver)) {
        return OPSMITH_ERROR_DRIVER;
    }
    TRY(cuCtxGetCurrent, &kernel->context);
    TRY(cuCtxGetDevice, &device);
    TRY(cuDeviceGetAttribute, &units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
    TRY(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    TRY(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    opsmith_init_call(&kernel->call, stub, options, units);
    const int status = saved ? restore(kernel, major * 10 + minor, saved, bytes)
            : load_module(kernel, major * 10 + minor, options);
    for (int n = 0; !status && n < stub->function_count; ++n) {
        const char *symbol = stub->functions[n].symbol;
        if (symbol) {
            TRY(cuModuleGetFunction, &kernel->functions[n], kernel->module, symbol);
        }
    }
    return status;
}

static int make(const opsmith_cu_op *op, const opsmith_options *options, const void *saved,
        size_t bytes, kernel_t **kernel)
{
    options = start_create(options, kernel);
    if (!op || !kernel) {
        return finish_create(OPSMITH_ERROR_ARGUMENT, NULL, options, kernel);
    }
    kernel_t *made = calloc(1, sizeof *made + sizeof *made->functions * (size_t)op->stub->function_count);
    const int status = made ? set_up(made, op->stub, options, saved, bytes) : OPSMITH_ERROR_MEMORY;
    return finish_create(status, made, options, kernel);
}

int opsmith_cu_create_with(
        const opsmith_cu_op *op, const opsmith_options *options, opsmith_cu_kernel **kernel)
{
    return make(op, options, NULL, 0, kernel);
}

int opsmith_cu_load(const opsmith_cu_op *op, const opsmith_options *options, const void *saved,
        size_t bytes, opsmith_cu_kernel **kernel)
{
    return make(op, options, saved ? saved : "", saved ? bytes : 0, kernel);
}

int opsmith_cu_create(const opsmith_cu_op *op, opsmith_cu_kernel **kernel)
{
    return opsmith_cu_create_with(op, NULL, kernel);
}

static int enqueue(
        kernel_t *kernel, CUstream stream, const opsmith_launch *launch, const opsmith_region *regions)
{
    const opsmith_function *function = &kernel->call.stub->functions[launch->function];
    CUdeviceptr pointers[OPSMITH_MAX_BUFFERS];
    int32_t narrow[OPSMITH_MAX_SIZES];
    void *parameters[OPSMITH_MAX_BUFFERS + OPSMITH_MAX_SIZES], **next = parameters;
    for (int n = 0; n < launch->buffer_count; ++n) {
        pointers[n] = opsmith_locate(&kernel->call, regions, launch->buffers[n]).start;
        *next++ = &pointers[n];
    }
    for (int n = 0; n < launch->size_count; ++n) {
        narrow[n] = (int32_t)launch->sizes[n];
        *next++ = function->width == 32 ? (void *)&narrow[n] : (void *)&launch->sizes[n];
    }
    TRY(cuLaunchKernel, kernel->functions[launch->function], (unsigned)launch->groups, 1, 1,
            (unsigned)function->group_size, 1, 1, 0, stream, parameters, NULL);
    return OPSMITH_OK;
}

int opsmith_cu_run_with(opsmith_cu_kernel *kernel, CUstream stream, const opsmith_cu_tensor *inputs,
        const opsmith_cu_tensor *outputs, const int64_t *values, opsmith_cu_buffer workspace,
        const opsmith_cu_run_options *options)
{
    opsmith_region regions[OPSMITH_MAX_REGIONS];
    const buffer_t flag = options ? options->flag : (buffer_t){0, 0, 0};
    int status = kernel ? admit(kernel, inputs, outputs, values, workspace, flag, regions)
            : OPSMITH_ERROR_ARGUMENT;
    if (!status && kernel->call.stub->checks_indices && !kernel->call.shares_flag) {
        TRY(cuMemsetD32Async, opsmith_aligned(region_of(workspace).start), 0, 1, stream);
    }
    for (int n = 0; !status && n < kernel->call.launch_count; ++n) {
        status = enqueue(kernel, stream, &kernel->call.launches[n], regions);
    }
    return status;
}

int opsmith_cu_run(opsmith_cu_kernel *kernel, CUstream stream, const opsmith_cu_tensor *inputs,
        const opsmith_cu_tensor *outputs, const int64_t *values, opsmith_cu_buffer workspace)
{
    return opsmith_cu_run_with(kernel, stream, inputs, outputs, values, workspace, NULL);
}

int opsmith_cu_check(opsmith_cu_kernel *kernel, CUstream stream, opsmith_cu_buffer workspace)
{
    int32_t flag = 0;
    const int status = start_check(kernel, workspace);
    if (status) {
        return status;
    }
    if (kernel->call.stub->checks_indices) {
        TRY(cuMemcpyDtoHAsync, &flag, opsmith_aligned(region_of(workspace).start), sizeof flag, stream);
    }
    TRY(cuStreamSynchronize, stream);
    return finish_check(kernel, flag);
}

int opsmith_cu_check_flag(opsmith_cu_kernel *kernel, CUstream stream, opsmith_cu_buffer flag)
{
    int32_t found = 0;
    const int status = start_flag_check(kernel, flag);
    if (status) {
        return status;
    }
    TRY(cuMemcpyDtoHAsync, &found, region_of(flag).start, sizeof found, stream);
    TRY(cuMemsetD32Async, region_of(flag).start, 0, 1, stream);
    TRY(cuStreamSynchronize, stream);
    return finish_check(kernel, found);
}

void opsmith_cu_destroy(opsmith_cu_kernel *kernel)
{
    CUcontext popped;
    if (!kernel) {
        return;
    }
    if (kernel->module && kernel->driver.cuCtxPushCurrent(kernel->context) == CUDA_SUCCESS) {
        kernel->driver.cuModuleUnload(kernel->module);
        kernel->driver.cuCtxPopCurrent(&popped);
    }
    close_driver(&kernel->driver);
    free(kernel->saved);
    free(kernel);
}
