/* SPDX-License-Identifier: MIT */
/* Running a launch's work-items, to the same bits on any thread. */
#ifndef NATIVE_JOB_H
#define NATIVE_JOB_H

#include <pthread.h>

#include "_opsmith_code.h"

/* A thread's floating-point mode. The standard one rounds to nearest, keeps subnormal numbers and
 * traps nothing. */
#if defined(__x86_64__)
#define JOB_STANDARD_MODE 0x1f80u
#define JOB_MODE_BITS 0xffc0u /* the others only record exceptions */
#define JOB_GET_MODE(mode) __asm__ volatile("stmxcsr %0" : "=m"(mode))
#define JOB_SET_MODE(mode) __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory")
typedef uint32_t job_mode;
#elif defined(__aarch64__)
#define JOB_STANDARD_MODE 0u
#define JOB_MODE_BITS 0xffffffffu
#define JOB_GET_MODE(mode) __asm__ volatile("mrs %0, fpcr" : "=r"(mode))
#define JOB_SET_MODE(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory")
typedef uint64_t job_mode;
#endif

typedef struct {
    native_entry *entry;
    const int64_t *arguments;
    size_t count, next;
    size_t helpers; /* threads beside the caller's */
    int has_stopped;
    /* If there is one, the thread `caller` asks it before each work-item that it takes. */
    int (*should_stop)(void *watcher);
    void *watcher;
    pthread_t caller;
} native_job;

/* Runs one work-item in the standard mode, and leaves the thread in its own. */
static void job_run_item(void *shared, size_t work_item)
{
    const native_job *job = (const native_job *)shared;
#ifdef JOB_STANDARD_MODE
    job_mode own;
    JOB_GET_MODE(own);
    if ((own & JOB_MODE_BITS) != JOB_STANDARD_MODE) {
        const job_mode standard = JOB_STANDARD_MODE;
        JOB_SET_MODE(standard);
        job->entry(job->arguments, work_item);
        JOB_SET_MODE(own);
        return;
    }
#endif
    job->entry(job->arguments, work_item);
}

/* Takes neighbouring work-items, which prefetch for each other, and fewer as the job nears its end. */
static size_t job_take(native_job *job, size_t *end)
{
    const size_t taken = __atomic_load_n(&job->next, __ATOMIC_RELAXED);
    const size_t left = taken < job->count ? job->count - taken : 0;
    const size_t wanted = left / (4 * (job->helpers + 1)) + 1;
    const size_t first = __atomic_fetch_add(&job->next, wanted, __ATOMIC_RELAXED);
    *end = first + wanted < job->count ? first + wanted : job->count;
    return first;
}

/* Runs work-items until none is left. Any number of threads may do so at once. */
static void job_work(void *shared)
{
    native_job *job = (native_job *)shared;
    const int watches = job->should_stop && pthread_equal(pthread_self(), job->caller);
    for (size_t work_item, end; (work_item = job_take(job, &end)) < job->count;) {
        for (; work_item < end; ++work_item) {
            if (watches && job->should_stop(job->watcher)) {
                __atomic_store_n(&job->has_stopped, 1, __ATOMIC_RELAXED);
            }
            if (__atomic_load_n(&job->has_stopped, __ATOMIC_RELAXED)) {
                return;
            }
            job_run_item(job, work_item);
        }
    }
}

#endif
