// Force-included ahead of an unmodified .cu file, so that a host compiler accepts it.
#pragma once

#include "abi.h"

typedef __SIZE_TYPE__ size_t;

namespace emulator {

static Thread *current;

template <class To, class From> inline To bit_cast(From value)
{
    To result = 0;
    __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
}

#define EMULATOR_UNTRACED __attribute__((no_sanitize("thread"), noinline))

// Threads take turns, so a read-modify-write with no turn inside it is atomic.
template <class T, class Change> EMULATOR_UNTRACED T exchange(T *cell, Change change)
{
#ifdef EMULATOR_TRACED
    current->touch(__builtin_return_address(0), cell, sizeof(T), true);
#endif
    const T old = *cell;
    *cell = change(old);
    return old;
}

template <class T> inline T shuffle(unsigned mask, T value, unsigned source_lane)
{
    return bit_cast<T>(current->shuffle(mask, bit_cast<unsigned long long>(value), source_lane));
}

template <class T> constexpr bool is_pointer = false;
template <class T> constexpr bool is_pointer<T *> = true;

template <auto kernel> struct Caller;
template <class... Parameters, void (*kernel)(Parameters...)> struct Caller<kernel> {
    static constexpr Parameter list[] = {{sizeof(Parameters), is_pointer<Parameters>}...};

    template <size_t... n> static void call(void **given)
    {
        if constexpr (sizeof...(n) == sizeof...(Parameters)) {
            kernel(*static_cast<Parameters *>(given[n])...);
        } else {
            call<n..., sizeof...(n)>(given);
        }
    }

    static constexpr Entry entry(const char *name, unsigned max_threads)
    {
        return {name, max_threads, sizeof...(Parameters), list, call<>};
    }
};

}  // namespace emulator

#ifdef EMULATOR_TRACED
// ThreadSanitizer's instrumentation, with these in place of its runtime.
#define EMULATOR_HOOK(name, writes, bytes, ...) \
    extern "C" EMULATOR_UNTRACED void __tsan_##name(void *address, ##__VA_ARGS__) \
    { \
        if (emulator::current) { \
            emulator::current->touch(__builtin_return_address(0), address, bytes, writes); \
        } \
    }
#define EMULATOR_HOOKS(bytes) \
    EMULATOR_HOOK(read##bytes, false, bytes) EMULATOR_HOOK(write##bytes, true, bytes)
EMULATOR_HOOKS(1) EMULATOR_HOOKS(2) EMULATOR_HOOKS(4) EMULATOR_HOOKS(8) EMULATOR_HOOKS(16)
EMULATOR_HOOK(read_range, false, bytes, long bytes) EMULATOR_HOOK(write_range, true, bytes, long bytes)
extern "C" EMULATOR_UNTRACED void __tsan_init() {}
extern "C" EMULATOR_UNTRACED void __tsan_func_entry(void *) {}
extern "C" EMULATOR_UNTRACED void __tsan_func_exit(void *) {}
#endif

#define __global__ inline  // so that only the kernels in the module's table are compiled
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
#define __shared__ static  // one block runs at a time
#define threadIdx (emulator::current->thread)
#define blockIdx (emulator::current->block)
#define blockDim (emulator::current->block_size)
#define gridDim (emulator::current->grid_size)

inline void __syncthreads() { emulator::current->barrier(); }

template <class T> inline T __shfl_xor_sync(unsigned mask, T value, unsigned lanes)
{
    return emulator::shuffle(mask, value, (threadIdx.x % 32) ^ lanes);
}

template <class T> inline T __shfl_down_sync(unsigned mask, T value, unsigned gap)
{
    const unsigned lane = threadIdx.x % 32;
    return emulator::shuffle(mask, value, lane + gap < 32 ? lane + gap : lane);
}

inline unsigned __ballot_sync(unsigned mask, bool test)
{
    unsigned bits = (unsigned)test << threadIdx.x % 32;
    for (unsigned lanes = 1; lanes < 32; lanes *= 2) {
        bits |= __shfl_xor_sync(mask, bits, lanes);
    }
    return bits;
}

inline float __uint_as_float(unsigned bits) { return emulator::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return emulator::bit_cast<unsigned>(value); }
inline double __longlong_as_double(long long bits) { return emulator::bit_cast<double>(bits); }
inline long long __double_as_longlong(double value) { return emulator::bit_cast<long long>(value); }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

#define EMULATOR_ATOMIC(name, T, result) \
    inline T name(T *cell, T value) \
    { \
        return emulator::exchange(cell, [=](T old) -> T { return result; }); \
    }
#define EMULATOR_INTEGER(T) \
    inline T min(T a, T b) { return a < b ? a : b; } \
    inline T max(T a, T b) { return a > b ? a : b; } \
    EMULATOR_ATOMIC(atomicMin, T, min(old, value)) \
    EMULATOR_ATOMIC(atomicMax, T, max(old, value))
#define EMULATOR_WORD(T) \
    EMULATOR_ATOMIC(atomicAdd, T, (unsigned long long)old + value) \
    EMULATOR_ATOMIC(atomicOr, T, old | value) \
    inline T atomicCAS(T *cell, T expected, T value) \
    { \
        return emulator::exchange(cell, [=](T old) { return old == expected ? value : old; }); \
    }
EMULATOR_INTEGER(int)
EMULATOR_INTEGER(unsigned)
EMULATOR_INTEGER(long long)
EMULATOR_INTEGER(unsigned long long)
EMULATOR_WORD(int)
EMULATOR_WORD(unsigned)
EMULATOR_WORD(unsigned long long)
EMULATOR_ATOMIC(atomicAdd, float, old + value)
EMULATOR_ATOMIC(atomicAdd, double, old + value)

#define EMULATOR_MATH(name) float name##f(float); double name(double);
extern "C" {
EMULATOR_MATH(exp) EMULATOR_MATH(log) EMULATOR_MATH(sqrt)
EMULATOR_MATH(fabs) EMULATOR_MATH(tanh) EMULATOR_MATH(erf)
EMULATOR_MATH(floor) EMULATOR_MATH(rint)
float powf(float, float);
double pow(double, double);
float fmodf(float, float);
double fmod(double, double);
}
