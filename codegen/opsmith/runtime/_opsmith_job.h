/* SPDX-License-Identifier: MIT */
/* Running a launch's work-items, to the same bits on any thread. */
#ifndef NATIVE_JOB_H
#define NATIVE_JOB_H

#include "_opsmith_rooms.h"

/* A thread's floating-point mode. The standard one rounds to nearest, keeps subnormal numbers and
 * traps nothing. The bits beyond JOB_MODE_BITS only record what has happened. */
#if defined(__SSE2__) && !defined(__wasm__)
#define JOB_STANDARD_MODE 0x1f80u
#define JOB_MODE_BITS 0xffc0u
#define JOB_GET_MODE(mode) __asm__ volatile("stmxcsr %0" : "=m"(mode))
#define JOB_SET_MODE(mode) __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory")
typedef uint32_t job_mode;
#elif defined(__aarch64__)
#define JOB_STANDARD_MODE 0u
#define JOB_MODE_BITS 0xffffffffu
#define JOB_GET_MODE(mode) __asm__ volatile("mrs %0, fpcr" : "=r"(mode))
#define JOB_SET_MODE(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory")
typedef uint64_t job_mode;
#elif defined(__ARM_FP)
#define JOB_STANDARD_MODE 0u
#define JOB_MODE_BITS 0x07f79f00u
#define JOB_GET_MODE(mode) __asm__ volatile("vmrs %0, fpscr" : "=r"(mode))
#define JOB_SET_MODE(mode) __asm__ volatile("vmsr fpscr, %0" : : "r"(mode) : "memory")
typedef uint32_t job_mode;
#endif

enum { JOB_GOES_ON, JOB_WAS_STOPPED, JOB_LACKS_MEMORY };

typedef struct {
    native_function function;
    const int64_t *arguments;
    native_room **rooms;
    size_t count, next;
    size_t helpers; /* threads beside the caller's */
    int state;
    /* If there is one, the thread `caller` asks it before each work-item that it takes. */
    int (*should_stop)(void *watcher);
    void *watcher;
    uintptr_t caller;
} native_job;

/* Runs one work-item in the standard mode, and leaves the thread in its own. */
static void job_run_item(const native_job *job, size_t work_item, void *room)
{
#ifdef JOB_STANDARD_MODE
    job_mode own;
    JOB_GET_MODE(own);
    if ((own & JOB_MODE_BITS) != JOB_STANDARD_MODE) {
        const job_mode standard = JOB_STANDARD_MODE;
        JOB_SET_MODE(standard);
        job->function.entry(job->arguments, work_item, room);
        JOB_SET_MODE(own);
        return;
    }
#endif
    job->function.entry(job->arguments, work_item, room);
}

/* Runs some work-items, unless the job ends early. `room` is this thread's, or NULL until it has one. */
static void job_run_range(native_job *job, size_t work_item, size_t end, native_room **room)
{
    const size_t bytes = job->function.room_bytes;
    if (bytes && !*room && !(*room = rooms_take(job->rooms, bytes))) {
        ATOMIC_STORE(job->state, JOB_LACKS_MEMORY);
    }
    const int watches = job->should_stop && thread_id() == job->caller;
    for (; work_item < end; ++work_item) {
        if (watches && job->should_stop(job->watcher)) {
            ATOMIC_STORE(job->state, JOB_WAS_STOPPED);
        }
        if (ATOMIC_LOAD(job->state) != JOB_GOES_ON) {
            return;
        }
        job_run_item(job, work_item, room_start(*room));
    }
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
    native_room *room = NULL;
    for (size_t first, end; ATOMIC_LOAD(job->state) == JOB_GOES_ON && (first = job_take(job, &end)) < job->count;) {
        job_run_range(job, first, end, &room);
    }
    room_leave(room);
}

/* Some neighbouring work-items, in a cache line of their own. */
typedef union {
    struct {
        size_t next, end;
    } items;
    char line[64];
} native_share;

/* Where a thread offers its job to others. It takes work-items too, and waits only for those that
 * another has begun. So a helper that is slow to come costs nothing. */
typedef struct {
    native_job *job;
    int seats;   /* for helpers */
    int working; /* helpers that may be looking at `job` */
    /* If threads have numbers, each starts with its own share. A part of a tensor then stays with
     * one core from call to call, as it does in a host's own kernels. */
    native_share *shares;
    size_t share_count;
} native_offer;

static inline void offer_open(native_offer *offer, native_job *job, int helpers)
{
    job->helpers = (size_t)helpers;
    offer->job = job;
    for (size_t n = 0; n < offer->share_count; ++n) {
        offer->shares[n].items.next = (size_t)((uint64_t)job->count * n / offer->share_count);
        offer->shares[n].items.end = (size_t)((uint64_t)job->count * (n + 1) / offer->share_count);
    }
    ATOMIC_STORE(offer->seats, helpers);
}

static inline void offer_work(native_offer *offer, int member)
{
    if (!offer->share_count) {
        job_work(offer->job);
        return;
    }
    native_room *room = NULL;
    for (size_t turn = 0; turn < offer->share_count; ++turn) {
        native_share *share = &offer->shares[((size_t)member + turn) % offer->share_count];
        for (size_t item; (item = __atomic_fetch_add(&share->items.next, 1, __ATOMIC_RELAXED)) < share->items.end;) {
            job_run_range(offer->job, item, item + 1, &room);
        }
    }
    room_leave(room);
}

/* Works at the job if it has a seat left. */
static inline void offer_accept(native_offer *offer, int member)
{
    ATOMIC_ADD(offer->working, 1);
    int seats = ATOMIC_LOAD(offer->seats);
    if (seats > 0 && ATOMIC_REPLACE(offer->seats, seats, seats - 1)) {
        offer_work(offer, member);
    }
    ATOMIC_ADD(offer->working, -1);
}

static inline void offer_finish(native_offer *offer, int member)
{
    offer_work(offer, member);
    ATOMIC_STORE(offer->seats, 0);
    while (ATOMIC_LOAD(offer->working)) {
        thread_yield();
    }
}

#endif
