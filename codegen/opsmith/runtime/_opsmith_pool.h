/* SPDX-License-Identifier: MIT */
/* The threads that run native kernels for a host that has none of its own.
 *
 * The caller takes work-items too, and waits only for those that another thread has begun. So a
 * thread that is slow to wake costs nothing. Define _GNU_SOURCE before any include. */
#ifndef NATIVE_POOL_H
#define NATIVE_POOL_H

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#include "_opsmith_cores.h"
#include "_opsmith_job.h"

#define POOL_STACK_BYTES (8 << 20)
#define POOL_SPIN_NANOSECONDS 100000 /* enough to bridge one call and the next */

static struct {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    int is_taken; /* by a caller; any other then works alone */
    int started, asleep;
    int seats;   /* for helpers in `job` */
    int working; /* helpers that may be looking at `job` */
    native_job *job;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0, 0, 0, 0, 0, NULL};

#define POOL_LOAD(field) __atomic_load_n(&pool.field, __ATOMIC_SEQ_CST)
#define POOL_STORE(field, value) __atomic_store_n(&pool.field, value, __ATOMIC_SEQ_CST)
#define POOL_ADD(field, value) __atomic_fetch_add(&pool.field, value, __ATOMIC_SEQ_CST)

static inline int64_t pool_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void pool_wait_for_a_seat(void)
{
    const int64_t deadline = pool_now() + POOL_SPIN_NANOSECONDS;
    while (POOL_LOAD(seats) <= 0 && pool_now() < deadline) {
        sched_yield();
    }
    if (POOL_LOAD(seats) <= 0) {
        pthread_mutex_lock(&pool.lock);
        POOL_ADD(asleep, 1);
        if (POOL_LOAD(seats) <= 0) {
            pthread_cond_wait(&pool.wake, &pool.lock);
        }
        POOL_ADD(asleep, -1);
        pthread_mutex_unlock(&pool.lock);
    }
}

static void *pool_help(void *unused)
{
    cores_unpin();
    for (;;) {
        pool_wait_for_a_seat();
        POOL_ADD(working, 1);
        int seats = POOL_LOAD(seats);
        if (seats > 0 && __atomic_compare_exchange_n(
                &pool.seats, &seats, seats - 1, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
            job_work(pool.job);
        }
        POOL_ADD(working, -1);
    }
    return unused;
}

/* A forked child has none of the threads, and starts its own. */
static void pool_forget_threads(void)
{
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.wake, NULL);
    pool.is_taken = pool.started = pool.asleep = pool.seats = pool.working = 0;
}

static void pool_watch_forks(void)
{
    pthread_atfork(NULL, NULL, pool_forget_threads);
}

/* If the system refuses a thread, fewer do the work. Signals are left to the host's threads. */
static void pool_start(int helpers)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, POOL_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    while (pool.started < helpers && pthread_create(&thread, &attributes, pool_help, NULL) == 0) {
        ++pool.started;
    }
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Runs every work-item of the job, on this thread and up to `threads` - 1 others. */
static void pool_run(native_job *job, int threads)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const int helpers = (job->count < (size_t)threads ? (int)job->count : threads) - 1;
    if (helpers < 1 || pthread_once(&once, pool_watch_forks) != 0
            || __atomic_exchange_n(&pool.is_taken, 1, __ATOMIC_SEQ_CST)) {
        job_work(job);
        return;
    }
    if (pool.started < helpers) {
        pool_start(helpers);
    }
    job->helpers = (size_t)helpers;
    pool.job = job;
    POOL_STORE(seats, helpers);
    const int asleep = POOL_LOAD(asleep), missing = helpers - (pool.started - asleep);
    if (asleep && missing > 0) {
        pthread_mutex_lock(&pool.lock);
        pthread_mutex_unlock(&pool.lock);
        for (int n = 0; n < missing; ++n) {
            pthread_cond_signal(&pool.wake);
        }
    }
    job_work(job);
    POOL_STORE(seats, 0);
    while (POOL_LOAD(working)) {
        sched_yield();
    }
    POOL_STORE(is_taken, 0);
}

#endif
