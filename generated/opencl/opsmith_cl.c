/* The OpenCL driver logic for every stub. */
#include "opsmith_cl.h"

#include <stdlib.h>

#include "opsmith_checks.h"

#define API(name) opsmith_cl_##name
typedef opsmith_cl_tensor tensor_t;
typedef opsmith_cl_buffer buffer_t;
typedef opsmith_cl_kernel kernel_t;

/* A function's offsets and sizes are set only when they change. */
typedef struct {
    cl_kernel kernel;
    int has_numbers;
    int64_t numbers[OPSMITH_MAX_BUFFERS + OPSMITH_MAX_SIZES];
} loaded_function;

struct opsmith_cl_kernel {
    opsmith_call call;
    cl_device_id device;
    cl_program program;
    char *extensions;
    loaded_function functions[];
};

static int failed(kernel_t *kernel, const char *what, cl_int error)
{
    return opsmith_refuse(&kernel->call, OPSMITH_ERROR_DRIVER, "%s failed with error %d", what, error);
}

#define TRY(function, ...) \
    do { \
        const cl_int result = function(__VA_ARGS__); \
        if (result != CL_SUCCESS) { \
            return failed(kernel, #function, result); \
        } \
    } while (0)

static int require(kernel_t *kernel, const char *extension)
{
    if (!extension || strstr(kernel->extensions, extension)) {
        return OPSMITH_OK;
    }
    return opsmith_refuse(&kernel->call, OPSMITH_ERROR_UNSUPPORTED, "the device lacks %s", extension);
}

/* Looks up a launch's function, on its first use. */
static int prepare(kernel_t *kernel, const opsmith_launch *launch)
{
    const opsmith_function *function = &kernel->call.stub->functions[launch->function];
    loaded_function *loaded = &kernel->functions[launch->function];
    if (loaded->kernel) {
        return OPSMITH_OK;
    }
    if (require(kernel, function->extension)) {
        return OPSMITH_ERROR_UNSUPPORTED;
    }
    cl_int error;
    size_t limit = 0;
    const cl_kernel made = clCreateKernel(kernel->program, function->symbol, &error);
    if (!made) {
        return failed(kernel, "clCreateKernel", error);
    }
    error = clGetKernelWorkGroupInfo(
            made, kernel->device, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit, &limit, NULL);
    if (error == CL_SUCCESS && limit >= (size_t)function->group_size) {
        loaded->kernel = made;
        return OPSMITH_OK;
    }
    clReleaseKernel(made);
    if (error != CL_SUCCESS) {
        return failed(kernel, "clGetKernelWorkGroupInfo", error);
    }
    return opsmith_refuse(&kernel->call, OPSMITH_ERROR_UNSUPPORTED,
            "%s uses groups of %d, but the device allows it %zu: lower the group_size knob",
            function->symbol, function->group_size, limit);
}

/* No more bytes than the memory object really has. */
static opsmith_region region_of(buffer_t buffer)
{
    size_t size = 0;
    if (buffer.memory) {
        clGetMemObjectInfo(buffer.memory, CL_MEM_SIZE, sizeof size, &size, NULL);
    }
    const size_t rest = size > buffer.offset ? size - buffer.offset : 0;
    return (opsmith_region){buffer.memory, buffer.offset, rest < buffer.bytes ? rest : buffer.bytes};
}

#include "opsmith_calls.inc"

static int inspect_device(kernel_t *kernel, const opsmith_stub *stub, const opsmith_options *options)
{
    cl_device_type type;
    cl_uint units;
    size_t bytes;
    TRY(clGetDeviceInfo, kernel->device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    TRY(clGetDeviceInfo, kernel->device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL);
    TRY(clGetDeviceInfo, kernel->device, CL_DEVICE_EXTENSIONS, 0, NULL, &bytes);
    kernel->extensions = calloc(bytes + 1, 1);
    if (!kernel->extensions) {
        return opsmith_refuse(&kernel->call, OPSMITH_ERROR_MEMORY, "the host is out of memory");
    }
    TRY(clGetDeviceInfo, kernel->device, CL_DEVICE_EXTENSIONS, bytes, kernel->extensions, NULL);
    opsmith_init_call(&kernel->call, stub, options, units);

    const int suits_cpu = stub->has_cpu && (!stub->has_gpu || (type & CL_DEVICE_TYPE_CPU));
    const int on_cpu = options->schedule ? options->schedule == OPSMITH_SCHEDULE_CPU : suits_cpu;
    kernel->call.on_cpu = on_cpu;
    if (!(on_cpu ? stub->has_cpu : stub->has_gpu)) {
        return opsmith_refuse(&kernel->call, OPSMITH_ERROR_UNSUPPORTED,
                "the kernel was generated without the %s schedule", on_cpu ? "cpu" : "gpu");
    }
    return require(kernel, stub->extension);
}

static void copy_build_log(kernel_t *kernel, const opsmith_options *options)
{
    size_t bytes = 0;
    clGetProgramBuildInfo(kernel->program, kernel->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *text = calloc(bytes + 1, 1);
    if (text) {
        clGetProgramBuildInfo(kernel->program, kernel->device, CL_PROGRAM_BUILD_LOG, bytes, text, NULL);
        snprintf(options->error, options->error_bytes, "%s", text);
    }
    free(text);
}

static int build(kernel_t *kernel, cl_context context, const opsmith_options *options)
{
    const char *const *lines = kernel->call.stub->lines;
    cl_uint count = 0;
    cl_int error;
    while (lines[count]) {
        ++count;
    }
    kernel->program = clCreateProgramWithSource(context, count, (const char **)lines, NULL, &error);
    if (!kernel->program) {
        return failed(kernel, "clCreateProgramWithSource", error);
    }
    const char *flags = kernel->call.on_cpu ? "-cl-std=CL1.2 -w -DSCHEDULE_CPU" : "-cl-std=CL1.2 -w";
    error = clBuildProgram(kernel->program, 1, &kernel->device, flags, NULL, NULL);
    if (error == CL_BUILD_PROGRAM_FAILURE) {
        copy_build_log(kernel, options);
        return opsmith_refuse(&kernel->call, OPSMITH_ERROR_COMPILE, "the kernel did not compile");
    }
    return error == CL_SUCCESS ? OPSMITH_OK : failed(kernel, "clBuildProgram", error);
}

int opsmith_cl_create_with(const opsmith_cl_op *op, cl_context context, cl_device_id device,
        const opsmith_options *options, opsmith_cl_kernel **kernel)
{
    options = start_create(options, kernel);
    if (!op || !context || !device || !kernel) {
        return finish_create(OPSMITH_ERROR_ARGUMENT, NULL, options, kernel);
    }
    kernel_t *made = calloc(1, sizeof *made + sizeof *made->functions * (size_t)op->stub->function_count);
    if (!made) {
        return finish_create(OPSMITH_ERROR_MEMORY, NULL, options, kernel);
    }
    made->call.stub = op->stub;
    made->device = device;
    const int status = inspect_device(made, op->stub, options);
    return finish_create(status ? status : build(made, context, options), made, options, kernel);
}

int opsmith_cl_create(const opsmith_cl_op *op, cl_context context, cl_device_id device,
        opsmith_cl_kernel **kernel)
{
    return opsmith_cl_create_with(op, context, device, NULL, kernel);
}

static int set_arguments(kernel_t *kernel, const opsmith_launch *launch, const opsmith_region *regions)
{
    loaded_function *loaded = &kernel->functions[launch->function];
    const int is_narrow = kernel->call.stub->functions[launch->function].width == 32;
    const int had_numbers = loaded->has_numbers;
    int64_t *known = loaded->numbers;
    cl_uint position = 0;
    loaded->has_numbers = 0;
    for (int n = 0; n < launch->buffer_count; ++n, ++known, position += 2) {
        const opsmith_place place = opsmith_locate(&kernel->call, regions, launch->buffers[n]);
        const int64_t start = (int64_t)(place.start / (uint64_t)place.size);
        const cl_mem memory = (cl_mem)regions[place.region].space;
        TRY(clSetKernelArg, loaded->kernel, position, sizeof memory, &memory);
        if (!had_numbers || *known != start) {
            *known = start;
            TRY(clSetKernelArg, loaded->kernel, position + 1, sizeof start, &start);
        }
    }
    for (int n = 0; n < launch->size_count; ++n, ++known, ++position) {
        if (!had_numbers || *known != launch->sizes[n]) {
            const cl_int narrow = (cl_int)launch->sizes[n];
            *known = launch->sizes[n];
            TRY(clSetKernelArg, loaded->kernel, position, is_narrow ? sizeof narrow : sizeof *known,
                    is_narrow ? (const void *)&narrow : known);
        }
    }
    loaded->has_numbers = 1;
    return OPSMITH_OK;
}

int opsmith_cl_run(opsmith_cl_kernel *kernel, cl_command_queue queue, const opsmith_cl_tensor *inputs,
        const opsmith_cl_tensor *outputs, const int64_t *values, opsmith_cl_buffer workspace)
{
    opsmith_region regions[OPSMITH_MAX_TENSORS + 1];
    int status = kernel ? admit(kernel, inputs, outputs, values, workspace, regions) : OPSMITH_ERROR_ARGUMENT;
    if (status) {
        return status;
    }
    const opsmith_call *call = &kernel->call;
    cl_command_queue_properties properties;
    TRY(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    const int unordered = (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0;
    if (unordered) {
        TRY(clEnqueueBarrierWithWaitList, queue, 0, NULL, NULL);
    }
    if (call->stub->checks_indices) {
        const cl_int zero = 0;
        TRY(clEnqueueFillBuffer, queue, workspace.memory, &zero, sizeof zero,
                (size_t)opsmith_aligned(workspace.offset), sizeof zero, 0, NULL, NULL);
    }
    for (int n = 0; n < call->launch_count; ++n) {
        const opsmith_launch *launch = &call->launches[n];
        const size_t group_size = (size_t)call->stub->functions[launch->function].group_size;
        const size_t items = (size_t)launch->groups * group_size;
        if ((status = set_arguments(kernel, launch, regions)) != OPSMITH_OK) {
            return status;
        }
        if (unordered) {
            TRY(clEnqueueBarrierWithWaitList, queue, 0, NULL, NULL);
        }
        TRY(clEnqueueNDRangeKernel, queue, kernel->functions[launch->function].kernel, 1, NULL,
                &items, &group_size, 0, NULL, NULL);
    }
    return OPSMITH_OK;
}

int opsmith_cl_check(opsmith_cl_kernel *kernel, cl_command_queue queue, opsmith_cl_buffer workspace)
{
    cl_int flag = 0;
    const int status = start_check(kernel, workspace);
    if (status) {
        return status;
    }
    TRY(clFinish, queue);
    if (kernel->call.stub->checks_indices) {
        TRY(clEnqueueReadBuffer, queue, workspace.memory, CL_TRUE,
                (size_t)opsmith_aligned(workspace.offset), sizeof flag, &flag, 0, NULL, NULL);
    }
    return finish_check(kernel, flag);
}

void opsmith_cl_destroy(opsmith_cl_kernel *kernel)
{
    if (!kernel) {
        return;
    }
    for (int n = 0; n < kernel->call.stub->function_count; ++n) {
        if (kernel->functions[n].kernel) {
            clReleaseKernel(kernel->functions[n].kernel);
        }
    }
    if (kernel->program) {
        clReleaseProgram(kernel->program);
    }
    free(kernel->extensions);
    free(kernel);
}
