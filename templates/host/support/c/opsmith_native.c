/* SPDX-License-Identifier: MIT */
/* Launching native kernels, for every stub. Build it for any CPU: it checks the kernels' needs. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "opsmith_native.h"

#include <stdlib.h>

#include "_opsmith_pool.h"
#include "opsmith_checks.h"

#ifdef __linux__
/* NULL unless the host has OpenMP. */
int omp_get_num_places(void) __attribute__((weak));
int omp_get_place_num_procs(int) __attribute__((weak));
void omp_get_place_proc_ids(int, int *) __attribute__((weak));
#endif

#define API(name) opsmith_native_##name
typedef opsmith_native_tensor tensor_t;
typedef opsmith_native_buffer buffer_t;
typedef opsmith_native_kernel kernel_t;

struct opsmith_native_kernel {
    opsmith_call call;
    int threads; /* the most that it takes from the pool */
};

static int prepare(kernel_t *kernel, const opsmith_launch *launch)
{
    (void)kernel, (void)launch;
    return OPSMITH_OK;
}

static opsmith_region region_of(buffer_t buffer)
{
    const uint64_t start = (uintptr_t)buffer.memory + buffer.offset;
    return (opsmith_region){NULL, start, buffer.memory ? buffer.bytes : 0, NULL, 0};
}

#include "opsmith_calls.inc"

static int check_extensions(opsmith_call *call)
{
#ifdef __x86_64__
    const char *is_used = call->stub->code->extensions;
#define REQUIRE_EXTENSION(name, macro) \
    if (*is_used++ == '1' && !__builtin_cpu_supports(name)) { \
        return opsmith_refuse(call, OPSMITH_ERROR_UNSUPPORTED, \
                "the kernel was built for %s, which this CPU lacks: set OPSMITH_NATIVE_FLAGS", name); \
    }
    __builtin_cpu_init();
    NATIVE_EXTENSIONS(REQUIRE_EXTENSION)
#endif
    (void)call;
    return OPSMITH_OK;
}

int opsmith_native_create_with(const opsmith_native_op *op, const opsmith_options *options,
        opsmith_native_kernel **kernel)
{
    options = start_create(options, kernel);
    if (!op || !kernel) {
        return finish_create(OPSMITH_ERROR_ARGUMENT, NULL, options, kernel);
    }
    kernel_t *made = calloc(1, sizeof *made);
    if (!made) {
        return finish_create(OPSMITH_ERROR_MEMORY, NULL, options, kernel);
    }
#ifdef __linux__
    if (cores_are_bound()) {
        cores_note_places(omp_get_num_places, omp_get_place_num_procs, omp_get_place_proc_ids);
    }
#endif
    opsmith_init_call(&made->call, op->stub, options, cores_allowed());
    made->call.on_cpu = 1;
    made->threads = options->units > 0 ? options->units : cores_min(cores_in_environment(), cores_in_quota());
    return finish_create(check_extensions(&made->call), made, options, kernel);
}

int opsmith_native_create(const opsmith_native_op *op, opsmith_native_kernel **kernel)
{
    return opsmith_native_create_with(op, NULL, kernel);
}

static int32_t *flag_in(buffer_t workspace)
{
    return (int32_t *)(uintptr_t)opsmith_aligned(region_of(workspace).start);
}

int opsmith_native_run_with(opsmith_native_kernel *kernel, const opsmith_native_parallel_for *threads,
        const opsmith_native_tensor *inputs, const opsmith_native_tensor *outputs,
        const int64_t *values, opsmith_native_buffer workspace, const opsmith_native_run_options *options)
{
    opsmith_region regions[OPSMITH_MAX_REGIONS];
    const buffer_t flag = options ? options->flag : (buffer_t){NULL, 0, 0};
    const int status = kernel ? admit(kernel, inputs, outputs, values, workspace, flag, regions)
            : OPSMITH_ERROR_ARGUMENT;
    if (status) {
        return status;
    }
    const opsmith_call *call = &kernel->call;
    if (call->stub->checks_indices && !call->shares_flag) {
        *flag_in(workspace) = 0;
    }
    for (int number = 0; number < call->launch_count; ++number) {
        const opsmith_launch *launch = &call->launches[number];
        int64_t arguments[OPSMITH_MAX_BUFFERS + OPSMITH_MAX_SIZES];
        for (int n = 0; n < launch->buffer_count; ++n) {
            arguments[n] = (int64_t)opsmith_locate(call, regions, launch->buffers[n]).start;
        }
        memcpy(arguments + launch->buffer_count, launch->sizes,
                sizeof *launch->sizes * (size_t)launch->size_count);
        native_job job = {
            .entry = call->stub->code->entries[call->stub->entry_of[launch->function]],
            .arguments = arguments,
            .count = (size_t)launch->groups,
        };
        if (job.count <= 1) {
            job_work(&job);
        } else if (threads && threads->run) {
            threads->run(threads->host, job.count, job_run_item, &job);
        } else {
            pool_run(&job, cores_for(kernel->threads));
        }
    }
    return OPSMITH_OK;
}

int opsmith_native_run(opsmith_native_kernel *kernel, const opsmith_native_parallel_for *threads,
        const opsmith_native_tensor *inputs, const opsmith_native_tensor *outputs,
        const int64_t *values, opsmith_native_buffer workspace)
{
    return opsmith_native_run_with(kernel, threads, inputs, outputs, values, workspace, NULL);
}

int opsmith_native_check(opsmith_native_kernel *kernel, const opsmith_native_parallel_for *threads,
        opsmith_native_buffer workspace)
{
    const int status = start_check(kernel, workspace);
    (void)threads;
    if (status) {
        return status;
    }
    return finish_check(kernel, kernel->call.stub->checks_indices ? *flag_in(workspace) : 0);
}

int opsmith_native_check_flag(opsmith_native_kernel *kernel,
        const opsmith_native_parallel_for *threads, opsmith_native_buffer flag)
{
    const int status = start_flag_check(kernel, flag);
    (void)threads;
    if (status) {
        return status;
    }
    int32_t *place = (int32_t *)(uintptr_t)region_of(flag).start;
    const int32_t found = *place;
    *place = 0;
    return finish_check(kernel, found);
}

void opsmith_native_destroy(opsmith_native_kernel *kernel)
{
    free(kernel);
}
