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

/* Takes work-items until none is left. Any number of threads may do so at once. */
static void job_work(void *shared)
{
    native_job *job = (native_job *)shared;
    const int watches = job->should_stop && pthread_equal(pthread_self(), job->caller);
    for (;;) {
        if (watches && job->should_stop(job->watcher)) {
            __atomic_store_n(&job->next, job->count, __ATOMIC_RELAXED);
        }
        const size_t work_item = __atomic_fetch_add(&job->next, 1, __ATOMIC_RELAXED);
        if (work_item >= job->count) {
            return;
        }
        job_run_item(job, work_item);
    }
}

#endif
