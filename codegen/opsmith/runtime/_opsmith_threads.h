/* SPDX-License-Identifier: MIT */
/* The system's threads: Windows', POSIX's, or none. Define _GNU_SOURCE before any include. */
#ifndef NATIVE_THREADS_H
#define NATIVE_THREADS_H

#include <stdint.h>

#define THREAD_STACK_BYTES (1 << 20) /* a host's thread-local variables may be taken out of it */

/* Ordered, so that any thread sees all that came before. */
#define ATOMIC_LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define ATOMIC_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)
#define ATOMIC_SWAP(place, value) __atomic_exchange_n(&(place), value, __ATOMIC_SEQ_CST)
#define ATOMIC_ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_SEQ_CST)
#define ATOMIC_REPLACE(place, expected, value) \
    __atomic_compare_exchange_n(&(place), &(expected), value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

#if defined(_WIN32)

#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <windows.h>

typedef HANDLE thread_handle;
typedef DWORD thread_result;
#define THREAD_CALL WINAPI
typedef struct {
    SRWLOCK lock;
    CONDITION_VARIABLE woken;
} thread_bed; /* where threads sleep */

static inline int thread_start(thread_handle *thread, LPTHREAD_START_ROUTINE work)
{
    *thread = CreateThread(NULL, THREAD_STACK_BYTES, work, NULL, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return *thread != NULL;
}

static inline void thread_join(thread_handle thread)
{
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
}

static inline int64_t thread_nanoseconds(void)
{
    LARGE_INTEGER ticks, each_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&each_second);
    const int64_t rate = each_second.QuadPart;
    return ticks.QuadPart / rate * 1000000000 + ticks.QuadPart % rate * 1000000000 / rate;
}

static inline uintptr_t thread_id(void) { return GetCurrentThreadId(); }
static inline int thread_process(void) { return 1; } /* nothing forks */
static inline void thread_yield(void) { SwitchToThread(); }
static inline void thread_make_bed(thread_bed *bed) { *bed = (thread_bed){SRWLOCK_INIT, CONDITION_VARIABLE_INIT}; }
static inline void thread_lock(thread_bed *bed) { AcquireSRWLockExclusive(&bed->lock); }
static inline void thread_unlock(thread_bed *bed) { ReleaseSRWLockExclusive(&bed->lock); }
static inline void thread_sleep(thread_bed *bed) { SleepConditionVariableSRW(&bed->woken, &bed->lock, INFINITE, 0); }
static inline void thread_wake_one(thread_bed *bed) { WakeConditionVariable(&bed->woken); }

#elif defined(__wasm__) && !defined(__wasm_atomics__)

#define NATIVE_WITHOUT_THREADS
static inline uintptr_t thread_id(void) { return 1; }
static inline int thread_process(void) { return 1; }
static inline void thread_yield(void) {}

#else

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

typedef pthread_t thread_handle;
typedef void *thread_result;
#define THREAD_CALL
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t woken;
} thread_bed; /* where threads sleep */

/* Signals are left to the host's threads. */
static inline int thread_start(thread_handle *thread, void *(*work)(void *))
{
    pthread_attr_t attributes;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    const int has_started = pthread_create(thread, &attributes, work, NULL) == 0
            || pthread_create(thread, NULL, work, NULL) == 0;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

static inline int64_t thread_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline void thread_make_bed(thread_bed *bed)
{
    pthread_mutex_init(&bed->lock, NULL);
    pthread_cond_init(&bed->woken, NULL);
}

static inline void thread_join(thread_handle thread) { pthread_join(thread, NULL); }
static inline uintptr_t thread_id(void) { return (uintptr_t)pthread_self(); }
static inline int thread_process(void) { return (int)getpid(); }
static inline void thread_yield(void) { sched_yield(); }
static inline void thread_lock(thread_bed *bed) { pthread_mutex_lock(&bed->lock); }
static inline void thread_unlock(thread_bed *bed) { pthread_mutex_unlock(&bed->lock); }
static inline void thread_sleep(thread_bed *bed) { pthread_cond_wait(&bed->woken, &bed->lock); }
static inline void thread_wake_one(thread_bed *bed) { pthread_cond_signal(&bed->woken); }

#endif

#endif
