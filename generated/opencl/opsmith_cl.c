/* SPDX-License-Identifier: MIT */
/* The OpenCL driver logic for every stub. */
#include "opsmith_cl.h"

#include <stdlib.h>

#include "opsmith_checks.h"

#define PLANNED_LOCAL_BYTES 32768 /* the most that the gpu schedule uses */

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
    uint64_t identity; /* of the programs that it may load */
    size_t most_items; /* in a group */
    cl_ulong local_bytes;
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

/* A function is left out of the program where the device lacks its extension. */
static int prepare(kernel_t *kernel, const opsmith_launch *launch)
{
    const opsmith_function *function = &kernel->call.stub->functions[launch->function];
    if (kernel->functions[launch->function].kernel) {
        return OPSMITH_OK;
    }
    if (require(kernel, function->extension)) {
        return OPSMITH_ERROR_UNSUPPORTED;
    }
    return opsmith_refuse(&kernel->call, OPSMITH_ERROR_DRIVER, "clCreateKernel failed for %s",
            function->symbol);
}

/* No more bytes than the memory object really has. */
static opsmith_region region_of(buffer_t buffer)
{
    size_t size = 0, origin = 0;
    cl_mem parent = NULL;
    if (buffer.memory) {
        clGetMemObjectInfo(buffer.memory, CL_MEM_SIZE, sizeof size, &size, NULL);
        clGetMemObjectInfo(buffer.memory, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent, NULL);
    }
    if (parent) {
        clGetMemObjectInfo(buffer.memory, CL_MEM_OFFSET, sizeof origin, &origin, NULL);
    }
    const size_t rest = size > buffer.offset ? size - buffer.offset : 0;
    return (opsmith_region){buffer.memory, buffer.offset, rest < buffer.bytes ? rest : buffer.bytes,
            parent ? parent : buffer.memory, origin};
}

#include "opsmith_calls.inc"
#include "opsmith_saved.inc"

static uint64_t identity_of(const kernel_t *kernel)
{
    const cl_device_info facts[] = {CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION};
    const int schedule[] = {kernel->call.on_cpu, kernel->call.falls_back};
    uint64_t hash = hash_bytes(hash_source(kernel->call.stub), schedule, sizeof schedule);
    for (size_t n = 0; n < sizeof facts / sizeof *facts; ++n) {
        char text[1024] = "";
        clGetDeviceInfo(kernel->device, facts[n], sizeof text - 1, text, NULL);
        hash = hash_bytes(hash, text, strlen(text) + 1);
    }
    return hash;
}

static int inspect_device(kernel_t *kernel, const opsmith_stub *stub, const opsmith_options *options)
{
    cl_device_type type;
    cl_uint units;
    size_t bytes;
    TRY(clGetDeviceInfo, kernel->device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    TRY(clGetDeviceInfo, kernel->device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL);
    TRY(clGetDeviceInfo, kernel->device, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof kernel->most_items,
            &kernel->most_items, NULL);
    TRY(clGetDeviceInfo, kernel->device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof kernel->local_bytes,
            &kernel->local_bytes, NULL);
    TRY(clGetDeviceInfo, kernel->device, CL_DEVICE_EXTENSIONS, 0, NULL, &bytes);
    kernel->extensions = calloc(bytes + 1, 1);
    if (!kernel->extensions) {
        return out_of_memory(kernel);
    }
    TRY(clGetDeviceInfo, kernel->device, CL_DEVICE_EXTENSIONS, bytes, kernel->extensions, NULL);
    opsmith_init_call(&kernel->call, stub, options, units);

    const int suits_cpu = stub->has_cpu && (!stub->has_gpu || (type & CL_DEVICE_TYPE_CPU));
    const int on_cpu = options->schedule ? options->schedule == OPSMITH_SCHEDULE_CPU : suits_cpu;
    kernel->call.on_cpu = on_cpu;
    kernel->call.falls_back = options->schedule == OPSMITH_SCHEDULE_FALLBACK
            || (!on_cpu && kernel->most_items < (size_t)stub->group_size);
    if (!(on_cpu ? stub->has_cpu : stub->has_gpu)) {
        return opsmith_refuse(&kernel->call, OPSMITH_ERROR_UNSUPPORTED,
                "the kernel was generated without the %s schedule", on_cpu ? "cpu" : "gpu");
    }
    kernel->identity = identity_of(kernel);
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

static cl_int build_program(const kernel_t *kernel)
{
    const char *schedule = kernel->call.on_cpu ? " -DSCHEDULE_CPU"
            : kernel->call.falls_back ? " -DSCHEDULE_FALLBACK"
            : "";
    char version[1024] = "", flags[128];
    clGetDeviceInfo(kernel->device, CL_DEVICE_VERSION, sizeof version - 1, version, NULL);
    /* The gpu schedule uses these extensions where a device has them. */
    const int may_extend = !*schedule && !strncmp(version, "OpenCL 3.", 9);
    const int has_subgroups = may_extend && strstr(kernel->extensions, "cl_khr_subgroup_ballot")
            && strstr(kernel->extensions, "cl_khr_subgroup_shuffle_relative");
    const int has_float_atomics = may_extend && strstr(kernel->extensions, "cl_ext_float_atomics");
    snprintf(flags, sizeof flags, "-w%s%s%s -cl-std=CL%s", schedule,
            has_subgroups ? " -DSUBGROUPS" : "", has_float_atomics ? " -DFLOAT_ATOMICS" : "",
            has_subgroups || has_float_atomics ? "3.0" : "1.2");
    return clBuildProgram(kernel->program, 1, &kernel->device, flags, NULL, NULL);
}

static int build(kernel_t *kernel, cl_context context, const opsmith_options *options)
{
    const char *const *lines = kernel->call.stub->lines;
    cl_uint count = 0;
    cl_int error;
    int has_widths = 0;
    for (; lines[count]; ++count) {
        has_widths |= strstr(lines[count], "INDEX_BITS") != NULL;
    }
    /* A source that has both widths is read once for each. */
    const char **twice = malloc((2 * count + 1) * sizeof *twice);
    if (!twice) {
        return out_of_memory(kernel);
    }
    memcpy(twice, lines, count * sizeof *twice);
    twice[count] = "#undef INDEX_BITS\n#define INDEX_BITS 64\n";
    memcpy(twice + count + 1, lines, count * sizeof *twice);
    kernel->program = clCreateProgramWithSource(context, has_widths ? 2 * count + 1 : count, twice,
            NULL, &error);
    free(twice);
    if (!kernel->program) {
        return failed(kernel, "clCreateProgramWithSource", error);
    }
    error = build_program(kernel);
    if (error == CL_BUILD_PROGRAM_FAILURE) {
        copy_build_log(kernel, options);
        return opsmith_refuse(&kernel->call, OPSMITH_ERROR_COMPILE, "the kernel did not compile");
    }
    return error == CL_SUCCESS ? OPSMITH_OK : failed(kernel, "clBuildProgram", error);
}

/* Refuses a program with a function whose groups or local memory the device does not allow. */
static int check_fit(kernel_t *kernel)
{
    const opsmith_stub *stub = kernel->call.stub;
    const int schedule = kernel->call.on_cpu ? OPSMITH_IN_CPU
            : kernel->call.falls_back ? OPSMITH_IN_FALLBACK
            : OPSMITH_IN_GPU;
    for (int n = 0; n < stub->function_count; ++n) {
        const opsmith_function *function = &stub->functions[n];
        if (!function->symbol || function->schedule != schedule) {
            continue;
        }
        size_t most_items = 0;
        cl_ulong local_bytes = 0;
        const cl_kernel made = clCreateKernel(kernel->program, function->symbol, NULL);
        if (!made) {
            continue; /* `prepare` says why, if a call needs it */
        }
        kernel->functions[n].kernel = made;
        TRY(clGetKernelWorkGroupInfo, made, kernel->device, CL_KERNEL_WORK_GROUP_SIZE,
                sizeof most_items, &most_items, NULL);
        TRY(clGetKernelWorkGroupInfo, made, kernel->device, CL_KERNEL_LOCAL_MEM_SIZE,
                sizeof local_bytes, &local_bytes, NULL);
        if (most_items < (size_t)function->group_size || local_bytes > kernel->local_bytes) {
            return opsmith_refuse(&kernel->call, OPSMITH_ERROR_UNSUPPORTED,
                    "%s needs groups of %d and %" PRIu64 " bytes of local memory, but the device "
                    "allows it %zu and %" PRIu64, function->symbol, function->group_size,
                    (uint64_t)local_bytes, most_items, (uint64_t)kernel->local_bytes);
        }
    }
    return OPSMITH_OK;
}

static void release_program(kernel_t *kernel)
{
    for (int n = 0; n < kernel->call.stub->function_count; ++n) {
        if (kernel->functions[n].kernel) {
            clReleaseKernel(kernel->functions[n].kernel);
            kernel->functions[n].kernel = NULL;
        }
    }
    if (kernel->program) {
        clReleaseProgram(kernel->program);
        kernel->program = NULL;
    }
}

/* A function's limits are known only once it is built, and some compilers refuse what is over. */
static int build_to_fit(kernel_t *kernel, cl_context context, const opsmith_options *options)
{
    int status = build(kernel, context, options);
    status = status ? status : check_fit(kernel);
    const int too_large = status == OPSMITH_ERROR_UNSUPPORTED
            || (status == OPSMITH_ERROR_COMPILE && kernel->local_bytes < PLANNED_LOCAL_BYTES);
    if (!too_large || kernel->call.on_cpu || kernel->call.falls_back) {
        return status;
    }
    release_program(kernel);
    kernel->call.falls_back = 1;
    kernel->call.message[0] = '\0';
    return build_to_fit(kernel, context, start_create(options, NULL));
}

static int restore(kernel_t *kernel, cl_context context, const unsigned char *saved, size_t bytes)
{
    cl_int error;
    if (unseal(kernel, kernel->identity, saved, bytes)) {
        return OPSMITH_ERROR_STALE;
    }
    saved += sizeof(saved_header);
    bytes -= sizeof(saved_header);
    kernel->program = clCreateProgramWithBinary(context, 1, &kernel->device, &bytes, &saved, NULL, &error);
    error = kernel->program ? build_program(kernel) : error;
    if (error != CL_SUCCESS) {
        return opsmith_refuse(&kernel->call, OPSMITH_ERROR_STALE,
                "the driver refused the saved program with error %d", error);
    }
    return check_fit(kernel);
}

/* From `saved` if there is one, and else from the source. */
static int make(const opsmith_cl_op *op, cl_context context, cl_device_id device,
        const opsmith_options *options, const void *saved, size_t bytes, kernel_t **kernel)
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
    int status = inspect_device(made, op->stub, options);
    if (!status) {
        status = saved ? restore(made, context, saved, bytes) : build_to_fit(made, context, options);
    }
    return finish_create(status, made, options, kernel);
}

int opsmith_cl_create_with(const opsmith_cl_op *op, cl_context context, cl_device_id device,
        const opsmith_options *options, opsmith_cl_kernel **kernel)
{
    return make(op, context, device, options, NULL, 0, kernel);
}

int opsmith_cl_load(const opsmith_cl_op *op, cl_context context, cl_device_id device,
        const opsmith_options *options, const void *saved, size_t bytes, opsmith_cl_kernel **kernel)
{
    return make(op, context, device, options, saved ? saved : "", saved ? bytes : 0, kernel);
}

int opsmith_cl_create(const opsmith_cl_op *op, cl_context context, cl_device_id device,
        opsmith_cl_kernel **kernel)
{
    return opsmith_cl_create_with(op, context, device, NULL, kernel);
}

int opsmith_cl_save(opsmith_cl_kernel *kernel, void **saved, size_t *bytes)
{
    /* A program has a binary for each device of its context. */
    enum { MOST_DEVICES = 256 };
    cl_device_id devices[MOST_DEVICES] = {NULL};
    size_t sizes[MOST_DEVICES] = {0}, own = 0;
    unsigned char *binaries[MOST_DEVICES] = {NULL};
    if (start_save(kernel, saved, bytes)) {
        return OPSMITH_ERROR_ARGUMENT;
    }
    TRY(clGetProgramInfo, kernel->program, CL_PROGRAM_DEVICES, sizeof devices, devices, NULL);
    TRY(clGetProgramInfo, kernel->program, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, NULL);
    while (own < MOST_DEVICES - 1 && devices[own] != kernel->device) {
        ++own;
    }
    if (!sizes[own]) {
        return opsmith_refuse(&kernel->call, OPSMITH_ERROR_UNSUPPORTED, "the driver gives no binary");
    }
    const size_t total = sizeof(saved_header) + sizes[own];
    unsigned char *whole = calloc(total, 1);
    if (!whole) {
        return out_of_memory(kernel);
    }
    binaries[own] = whole + sizeof(saved_header);
    const cl_int error = clGetProgramInfo(kernel->program, CL_PROGRAM_BINARIES, sizeof binaries, binaries, NULL);
    if (error != CL_SUCCESS) {
        free(whole);
        return failed(kernel, "clGetProgramInfo", error);
    }
    seal(kernel, kernel->identity, whole, total);
    *saved = whole;
    *bytes = total;
    return OPSMITH_OK;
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

/* What a run's next command waits for: first the caller's events, and then the command before it. */
typedef struct {
    cl_uint count;
    const cl_event *events;
    cl_event last, next;
    int needs_events; /* since the queue keeps no order, or the caller wants one */
} chain;

#define LINK(chain) (chain)->count, (chain)->events, (chain)->needs_events ? &(chain)->next : NULL

static void advance(chain *order)
{
    if (order->last) {
        clReleaseEvent(order->last);
    }
    order->last = order->next;
    order->count = order->last != NULL;
    order->events = order->last ? &order->last : NULL;
}

static int enqueue(kernel_t *kernel, cl_command_queue queue, const opsmith_region *regions, chain *order)
{
    const opsmith_call *call = &kernel->call;
    if (call->stub->checks_indices && !call->shares_flag) {
        const opsmith_place flag = opsmith_locate(call, regions, OPSMITH_BAD_INDEX);
        const cl_int zero = 0;
        TRY(clEnqueueFillBuffer, queue, (cl_mem)regions[flag.region].space, &zero, sizeof zero,
                (size_t)flag.start, sizeof zero, LINK(order));
        advance(order);
    } else if (!call->launch_count && (order->count || order->needs_events)) {
        TRY(clEnqueueMarkerWithWaitList, queue, LINK(order));
        advance(order);
    }
    for (int n = 0; n < call->launch_count; ++n) {
        const opsmith_launch *launch = &call->launches[n];
        const size_t group_size = (size_t)call->stub->functions[launch->function].group_size;
        const size_t items = (size_t)launch->groups * group_size;
        const int status = set_arguments(kernel, launch, regions);
        if (status) {
            return status;
        }
        TRY(clEnqueueNDRangeKernel, queue, kernel->functions[launch->function].kernel, 1, NULL,
                &items, &group_size, LINK(order));
        advance(order);
    }
    return OPSMITH_OK;
}

int opsmith_cl_run_with(opsmith_cl_kernel *kernel, cl_command_queue queue,
        const opsmith_cl_tensor *inputs, const opsmith_cl_tensor *outputs, const int64_t *values,
        opsmith_cl_buffer workspace, const opsmith_cl_run_options *options)
{
    static const opsmith_cl_run_options defaults = {0, NULL, NULL, {NULL, 0, 0}};
    opsmith_region regions[OPSMITH_MAX_REGIONS];
    options = options ? options : &defaults;
    int status = kernel ? admit(kernel, inputs, outputs, values, workspace, options->flag, regions)
            : OPSMITH_ERROR_ARGUMENT;
    if (status) {
        return status;
    }
    cl_command_queue_properties properties;
    TRY(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    const int unordered = (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0;
    const int is_fenced = unordered && !options->event;
    chain order = {options->wait_count, options->wait_count ? options->wait_list : NULL, NULL, NULL,
            unordered || options->event};
    if (is_fenced) {
        TRY(clEnqueueBarrierWithWaitList, queue, 0, NULL, NULL);
    }
    status = enqueue(kernel, queue, regions, &order);
    if (!status && options->event) {
        *options->event = order.last;
    } else if (order.last) {
        clReleaseEvent(order.last);
    }
    if (!status && is_fenced) {
        TRY(clEnqueueBarrierWithWaitList, queue, 0, NULL, NULL);
    }
    return status;
}

int opsmith_cl_run(opsmith_cl_kernel *kernel, cl_command_queue queue, const opsmith_cl_tensor *inputs,
        const opsmith_cl_tensor *outputs, const int64_t *values, opsmith_cl_buffer workspace)
{
    return opsmith_cl_run_with(kernel, queue, inputs, outputs, values, workspace, NULL);
}

static int make_zeros(kernel_t *kernel, cl_command_queue queue, size_t bytes, buffer_t *buffer)
{
    const cl_uchar zero = 0;
    cl_context context;
    cl_int error;
    TRY(clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    *buffer = (buffer_t){clCreateBuffer(context, CL_MEM_READ_WRITE, bytes + 1, NULL, &error), 0, bytes};
    if (!buffer->memory) {
        return failed(kernel, "clCreateBuffer", error);
    }
    TRY(clEnqueueFillBuffer, queue, buffer->memory, &zero, 1, 0, bytes + 1, 0, NULL, NULL);
    return OPSMITH_OK;
}

/* Drivers finish compiling at a function's first launch, and OpenCL has no other way to ask. */
int opsmith_cl_warm(opsmith_cl_kernel *kernel, cl_command_queue queue, const opsmith_cl_tensor *inputs,
        const int64_t *values)
{
    tensor_t own[OPSMITH_MAX_REGIONS] = {{{NULL, 0, 0}, {0, {0}}, NULL}};
    size_t workspace_bytes;
    int status = opsmith_cl_query(kernel, inputs, values, NULL, &workspace_bytes);
    if (status) {
        return status;
    }
    opsmith_call *call = &kernel->call;
    const int input_count = call->stub->input_count, count = input_count + call->stub->output_count;
    for (int slot = 0; !status && slot < count; ++slot) {
        own[slot].shape = call->shapes[slot];
        own[slot].strides = call->strides[slot];
        status = make_zeros(kernel, queue, (size_t)call->spans[slot], &own[slot].buffer);
    }
    status = status ? status : make_zeros(kernel, queue, workspace_bytes, &own[count].buffer);
    status = status ? status : opsmith_cl_run(kernel, queue, own, own + input_count, values, own[count].buffer);
    if (!status && call->stub->replaces_input && opsmith_lie_alike(call, 0, input_count)) {
        status = opsmith_cl_run(kernel, queue, own, own, values, own[count].buffer); /* in place */
    }
    const cl_int error = clFinish(queue);
    for (int slot = 0; slot <= count && own[slot].buffer.memory; ++slot) {
        clReleaseMemObject(own[slot].buffer.memory);
    }
    return status || error == CL_SUCCESS ? status : failed(kernel, "clFinish", error);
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

int opsmith_cl_check_flag(opsmith_cl_kernel *kernel, cl_command_queue queue, opsmith_cl_buffer flag)
{
    const cl_int zero = 0;
    cl_int found = 0;
    const int status = start_flag_check(kernel, flag);
    if (status) {
        return status;
    }
    TRY(clFinish, queue);
    TRY(clEnqueueReadBuffer, queue, flag.memory, CL_TRUE, flag.offset, sizeof found, &found, 0, NULL, NULL);
    if (found) {
        TRY(clEnqueueWriteBuffer, queue, flag.memory, CL_TRUE, flag.offset, sizeof zero, &zero, 0, NULL, NULL);
        TRY(clFinish, queue);
    }
    return finish_check(kernel, found);
}

void opsmith_cl_destroy(opsmith_cl_kernel *kernel)
{
    if (!kernel) {
        return;
    }
    release_program(kernel);
    free(kernel->extensions);
    free(kernel);
}
