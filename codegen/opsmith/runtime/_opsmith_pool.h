/* SPDX-License-Identifier: MIT */
/* The threads that run native kernels for a host that has none of its own. Define _GNU_SOURCE before
 * any include. */
#ifndef NATIVE_POOL_H
#define NATIVE_POOL_H

#include "_opsmith_cores.h"
#include "_opsmith_job.h"

#ifdef NATIVE_WITHOUT_THREADS

static inline void pool_run(native_job *job, int threads)
{
    (void)threads;
    job_work(job);
}

static inline void pool_stop(void)
{
}

#else

#define POOL_MOST_THREADS 1024
#define POOL_SPIN_NANOSECONDS 100000 /* enough to bridge one call and the next */

/* A forked child finds its parent's number in `taker` and `process`, and so starts afresh. A fork
 * handler would do too, but some systems keep one after its library is unloaded. */
static struct {
    int taker;   /* the process, while one of its threads has the pool; any other then works alone */
    int process; /* that has the threads */
    int started, asleep, is_stopping;
    native_offer offer;
    thread_bed bed;
    thread_handle threads[POOL_MOST_THREADS];
} pool;

static int pool_is_idle(void)
{
    return ATOMIC_LOAD(pool.offer.seats) <= 0 && !ATOMIC_LOAD(pool.is_stopping);
}

static void pool_wait(void)
{
    const int64_t deadline = thread_nanoseconds() + POOL_SPIN_NANOSECONDS;
    while (pool_is_idle() && thread_nanoseconds() < deadline) {
        thread_yield();
    }
    if (pool_is_idle()) {
        thread_lock(&pool.bed);
        ATOMIC_ADD(pool.asleep, 1);
        if (pool_is_idle()) {
            thread_sleep(&pool.bed);
        }
        ATOMIC_ADD(pool.asleep, -1);
        thread_unlock(&pool.bed);
    }
}

static thread_result THREAD_CALL pool_help(void *unused)
{
    (void)unused;
    cores_unpin();
    while (!ATOMIC_LOAD(pool.is_stopping)) {
        offer_accept(&pool.offer, 0);
        pool_wait();
    }
    return 0;
}

/* Until so many are awake. */
static void pool_wake(int wanted)
{
    const int asleep = ATOMIC_LOAD(pool.asleep), missing = wanted - (pool.started - asleep);
    if (asleep && missing > 0) {
        thread_lock(&pool.bed);
        thread_unlock(&pool.bed);
        for (int n = 0; n < missing; ++n) {
            thread_wake_one(&pool.bed);
        }
    }
}

/* False if another thread has it. Else give it back, by clearing `taker`. */
static int pool_take(void)
{
    const int process = thread_process();
    if (ATOMIC_SWAP(pool.taker, process) == process) {
        return 0;
    }
    if (pool.process != process) {
        pool.process = process;
        pool.started = pool.asleep = pool.is_stopping = pool.offer.seats = pool.offer.working = 0;
        thread_make_bed(&pool.bed);
    }
    return 1;
}

/* Runs every work-item of the job, on this thread and up to `threads` - 1 others. If the system
 * refuses a thread, fewer do the work. */
static void pool_run(native_job *job, int threads)
{
    const int most = cores_min(threads, POOL_MOST_THREADS);
    const int helpers = (job->count < (size_t)most ? (int)job->count : most) - 1;
    if (helpers < 1 || !pool_take()) {
        job_work(job);
        return;
    }
    while (pool.started < helpers && thread_start(&pool.threads[pool.started], pool_help)) {
        ++pool.started;
    }
    offer_open(&pool.offer, job, helpers);
    pool_wake(helpers);
    offer_finish(&pool.offer, 0);
    ATOMIC_STORE(pool.taker, 0);
}

/* Returns when the threads have ended, unless a job has them. A later job starts others. */
static inline void pool_stop(void)
{
    if (pool_take()) {
        ATOMIC_STORE(pool.is_stopping, 1);
        pool_wake(pool.started);
        while (pool.started) {
            thread_join(pool.threads[--pool.started]);
        }
        ATOMIC_STORE(pool.is_stopping, 0);
        ATOMIC_STORE(pool.taker, 0);
    }
}

#endif

#endif
