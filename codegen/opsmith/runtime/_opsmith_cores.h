/* SPDX-License-Identifier: MIT */
/* How many threads the host wants, and on which cores. Define _GNU_SOURCE before any include. */
#ifndef NATIVE_CORES_H
#define NATIVE_CORES_H

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "_opsmith_threads.h"

static inline int cores_min(int a, int b)
{
    return a < b ? a : b;
}

/* OMP_NUM_THREADS, whose first number is for the outermost loop; or INT_MAX if it names none. */
static inline int cores_in_environment(void)
{
    const char *text = getenv("OMP_NUM_THREADS");
    char *end = NULL;
    const long count = text ? strtol(text, &end, 10) : 0;
    if (count < 1 || count > INT_MAX) {
        return INT_MAX;
    }
    end += strspn(end, " \t\n");
    return !*end || *end == ',' ? (int)count : INT_MAX;
}

#ifdef __linux__

#include <strings.h>

#include "_opsmith_quota.h"

/* Read once by each process, since a list of mounts may be long. */
static inline int cores_in_quota(void)
{
    static int quota;
    static pid_t reader;
    if (__atomic_load_n(&reader, __ATOMIC_ACQUIRE) != getpid()) {
        __atomic_store_n(&quota, quota_cores("/proc/self"), __ATOMIC_RELAXED);
        __atomic_store_n(&reader, getpid(), __ATOMIC_RELEASE);
    }
    return __atomic_load_n(&quota, __ATOMIC_RELAXED);
}

/* Whether OpenMP pins its threads, the main one too. A thread's own affinity then says nothing. */
static inline int cores_are_bound(void)
{
    const char *binding = getenv("OMP_PROC_BIND");
    return binding && *binding ? strcasecmp(binding, "false") != 0
            : getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY") || getenv("KMP_AFFINITY");
}

/* The cores among which OpenMP pins threads, if it does. */
static struct {
    int count;
    char has[CPU_SETSIZE];
} cores_bound;

static inline void cores_note(int core)
{
    if (core >= 0 && core < CPU_SETSIZE && !__atomic_exchange_n(&cores_bound.has[core], 1, __ATOMIC_SEQ_CST)) {
        __atomic_fetch_add(&cores_bound.count, 1, __ATOMIC_SEQ_CST);
    }
}

/* Notes this thread's cores, and those of an OpenMP runtime, whose functions may all be NULL. */
static inline void cores_note_places(int (*places)(void), int (*size_of)(int), void (*list)(int, int *))
{
    cpu_set_t own;
    if (sched_getaffinity(0, sizeof own, &own) == 0) {
        for (int core = 0; core < CPU_SETSIZE; ++core) {
            cores_note(CPU_ISSET(core, &own) ? core : -1);
        }
    }
    for (int place = places && size_of && list ? places() : 0; place-- > 0;) {
        int cores[CPU_SETSIZE];
        const int size = size_of(place);
        if (size <= CPU_SETSIZE) {
            list(place, cores);
            for (int n = 0; n < size; ++n) {
                cores_note(cores[n]);
            }
        }
    }
}

/* For a new thread, which would otherwise share the one core of the thread that started it. */
static inline void cores_unpin(void)
{
    cpu_set_t all;
    CPU_ZERO(&all);
    for (int core = 0; core < CPU_SETSIZE; ++core) {
        if (__atomic_load_n(&cores_bound.has[core], __ATOMIC_SEQ_CST)) {
            CPU_SET(core, &all);
        }
    }
    if (CPU_COUNT(&all)) {
        sched_setaffinity(0, sizeof all, &all);
    }
}

#else

static inline int cores_in_quota(void)
{
    return INT_MAX;
}

static inline int cores_are_bound(void)
{
    return 0;
}

static inline void cores_unpin(void)
{
}

#endif

/* That a call from this thread may run on. */
static inline int cores_allowed(void)
{
#ifdef __linux__
    cpu_set_t own;
    const int bound = __atomic_load_n(&cores_bound.count, __ATOMIC_SEQ_CST);
    if (bound || sched_getaffinity(0, sizeof own, &own) == 0) {
        return bound ? bound : CPU_COUNT(&own);
    }
#endif
#if defined(_WIN32)
    DWORD_PTR own = 0, every = 0;
    const int is_limited = GetProcessAffinityMask(GetCurrentProcess(), &own, &every) && own != every;
    return is_limited ? __builtin_popcountll(own) : (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
#elif defined(NATIVE_WITHOUT_THREADS)
    return 1;
#else
    const long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 1 ? (int)online : 1;
#endif
}

/* As many of the `wanted` threads as have a core. */
static inline int cores_for(int wanted)
{
    return wanted > 1 ? cores_min(wanted, cores_allowed()) : 1;
}

#endif
