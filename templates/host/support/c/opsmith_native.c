/* SPDX-License-Identifier: MIT */
/* Launching native kernels, for every stub. Build it for any CPU: it checks the kernels' needs. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "opsmith_native.h"

#include <stdlib.h>

#include "_opsmith_cpu.h"
#include "_opsmith_pool.h"
#include "_opsmith_team.h"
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
    const native_code *code;
    int threads; /* the most that it takes from the pool */
    native_room *rooms;
    native_team team;
};

static int handle_count; /* the pool's threads end with the last */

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

/* Takes the best build that this CPU can run. */
static int choose_code(kernel_t *kernel)
{
    const char *lacking = "";
    for (const native_code *const *build = kernel->call.stub->builds; *build; ++build) {
        if (!(lacking = cpu_lacks(*build))) {
            kernel->code = *build;
            kernel->call.vector_bits = (*build)->vector_bits;
            return OPSMITH_OK;
        }
    }
    return opsmith_refuse(&kernel->call, OPSMITH_ERROR_UNSUPPORTED,
            "the kernel was built for %s, which this CPU lacks: build it with no flags for the CPU", lacking);
}

/* One that suits every function, so that a run on one thread allocates nothing. */
static int make_first_room(kernel_t *kernel)
{
    size_t bytes = 0;
    for (int n = 0; n < kernel->code->function_count; ++n) {
        const size_t own = kernel->code->functions[n].room_bytes;
        bytes = own > bytes ? own : bytes;
    }
    native_room *room = bytes ? rooms_take(&kernel->rooms, bytes) : NULL;
    room_leave(room);
    return bytes && !room ? out_of_memory(kernel) : OPSMITH_OK;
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
    ATOMIC_ADD(handle_count, 1);
#ifdef __linux__
    if (cores_are_bound()) {
        cores_note_places(omp_get_num_places, omp_get_place_num_procs, omp_get_place_proc_ids);
    }
#endif
    opsmith_init_call(&made->call, op->stub, options, cores_allowed());
    made->call.on_cpu = 1;
    made->threads = options->units > 0 ? options->units : cores_min(cores_in_environment(), cores_in_quota());
    const int status = choose_code(made);
    return finish_create(status ? status : make_first_room(made), made, options, kernel);
}

int opsmith_native_create(const opsmith_native_op *op, opsmith_native_kernel **kernel)
{
    return opsmith_native_create_with(op, NULL, kernel);
}

static int32_t *flag_in(buffer_t workspace)
{
    return (int32_t *)(uintptr_t)opsmith_aligned(region_of(workspace).start);
}

/* Who helps the calling thread: a host's loop, a host's team, or else the pool. */
typedef struct {
    const opsmith_native_parallel_for *loop;
    int member, team_size;
} helpers_t;

static void run_task(void *job, size_t work_item)
{
    native_room *room = NULL;
    job_run_range(job, work_item, work_item + 1, &room);
    room_leave(room);
}

static void run_job(kernel_t *kernel, native_job *job, helpers_t helpers)
{
    if (job->count == 1) {
        run_task(job, 0);
    } else if (helpers.team_size) {
        team_run(&kernel->team, job, helpers.member, helpers.team_size);
    } else if (helpers.loop && helpers.loop->run) {
        helpers.loop->run(helpers.loop->host, job->count, run_task, job);
    } else {
        pool_run(job, cores_for(kernel->threads));
    }
}

static int run(kernel_t *kernel, helpers_t helpers, const tensor_t *inputs, const tensor_t *outputs,
        const int64_t *values, buffer_t workspace, const opsmith_native_run_options *options)
{
    opsmith_region regions[OPSMITH_MAX_REGIONS];
    const buffer_t flag = options ? options->flag : (buffer_t){NULL, 0, 0};
    const int status = admit(kernel, inputs, outputs, values, workspace, flag, regions);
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
            .function = kernel->code->functions[launch->function],
            .arguments = arguments,
            .rooms = &kernel->rooms,
            .count = (size_t)launch->groups,
        };
        run_job(kernel, &job, helpers);
        if (job.state == JOB_LACKS_MEMORY) {
            return out_of_memory(kernel);
        }
    }
    return OPSMITH_OK;
}

int opsmith_native_run_with(opsmith_native_kernel *kernel, const opsmith_native_parallel_for *threads,
        const opsmith_native_tensor *inputs, const opsmith_native_tensor *outputs,
        const int64_t *values, opsmith_native_buffer workspace, const opsmith_native_run_options *options)
{
    return kernel ? run(kernel, (helpers_t){threads, 0, 0}, inputs, outputs, values, workspace, options)
            : OPSMITH_ERROR_ARGUMENT;
}

int opsmith_native_run_in_team(opsmith_native_kernel *kernel, int member, int team_size,
        const opsmith_native_tensor *inputs, const opsmith_native_tensor *outputs,
        const int64_t *values, opsmith_native_buffer workspace, const opsmith_native_run_options *options)
{
    if (!kernel) {
        return OPSMITH_ERROR_ARGUMENT;
    }
    if (member < 0 || member >= team_size || team_size > TEAM_MOST_MEMBERS) {
        return OPSMITH_ERROR_TEAM; /* with no message, since the real members may be using the handle */
    }
    const helpers_t helpers = {NULL, member, team_size};
    if (team_size == 1) {
        return run(kernel, helpers, inputs, outputs, values, workspace, options);
    }
    native_team *team = &kernel->team;
    if (team_enter(team, member)) {
        team_end(team, run(kernel, helpers, inputs, outputs, values, workspace, options));
    } else {
        team_help(team, member);
    }
    return team_leave(team, team_size);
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
    if (kernel) {
        rooms_free(kernel->rooms);
        free(kernel);
        if (ATOMIC_ADD(handle_count, -1) == 1) {
            pool_stop();
        }
    }
}

int opsmith_native_vector_bits(const opsmith_native_kernel *kernel)
{
    return kernel ? kernel->code->vector_bits : 0;
}

#ifndef _WIN32
/* For a host that unloads the library with handles left. On Windows, waiting here would hang. */
__attribute__((destructor)) static void stop_before_unloading(void)
{
    pool_stop();
}
#endif
