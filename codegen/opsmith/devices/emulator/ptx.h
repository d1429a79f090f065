// What PTX's instructions mean, where C++ has no operator for it. ptx_instructions.py names these.
#pragma once

#include <fenv.h>

#include "prelude.h"

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef float f32;
typedef double f64;

#define PTX_INLINE static inline __attribute__((always_inline))

namespace ptx {

// A register holds bits, which each instruction reads as its own type.
PTX_INLINE f32 as_f32(u32 bits) { return __builtin_bit_cast(f32, bits); }
PTX_INLINE f64 as_f64(u64 bits) { return __builtin_bit_cast(f64, bits); }
PTX_INLINE u32 of_f32(f32 value) { return __builtin_bit_cast(u32, value); }
PTX_INLINE u64 of_f64(f64 value) { return __builtin_bit_cast(u64, value); }

template <class T> constexpr unsigned width = 8 * sizeof(T);
template <class T> constexpr bool is_signed = T(-1) < 0;

// Memory

template <int size, int alignment> struct alignas(alignment) Bytes {
    u8 at[size];
};

// A shared address is an offset into this. One block runs at a time.
alignas(256) static u8 shared[64 << 10];

PTX_INLINE u8 *at(u64 address, u64 bytes)
{
    if (address % bytes) {
        emulator::current->fail("an address is misaligned");
    }
    return (u8 *)address;
}

PTX_INLINE u8 *at_shared(u32 address, u64 bytes, u64 end)
{
    if (address + bytes > end) {
        emulator::current->fail("an address is outside the kernel's shared memory");
    }
    return at((u64)shared + address, bytes);
}

// Integers

template <class T> PTX_INLINE T high_half(T a, T b)
{
    return (unsigned __int128)a * (unsigned __int128)b >> width<T>;
}

// A GPU does not trap, and a compiler may divide ahead of the test that guards it.
template <class T> PTX_INLINE T quotient(T a, T b)
{
    return b == 0 ? -1 : is_signed<T> && b == T(-1) ? -(u64)a : a / b;
}

template <class T> PTX_INLINE T remainder(T a, T b) { return a - (u64)quotient(a, b) * b; }

template <class T> PTX_INLINE T shift_left(T a, u32 by) { return by < width<T> ? (u64)a << by : 0; }

template <class T> PTX_INLINE T shift_right(T a, u32 by)
{
    return by < width<T> ? a >> by : a < 0 ? -1 : 0;
}

template <class T> PTX_INLINE T extract_field(T a, u8 start, u8 size)
{
    const unsigned spare = size < width<T> ? width<T> - size : 0;
    return size ? shift_right(shift_left(shift_right(a, start), spare), spare) : 0;
}

template <class T> PTX_INLINE T insert_field(T field, T into, u8 start, u8 size)
{
    const T mask = shift_left<T>(~shift_left<T>(-1, size), start);
    return (into & ~mask) | (shift_left(field, start) & mask);
}

// Each digit of `picks` names a byte of the two, or from 8 on that byte's sign.
PTX_INLINE u32 permute(u32 low, u32 high, u32 picks)
{
    u32 result = 0;
    for (int n = 0; n < 4; ++n, picks >>= 4) {
        const s8 byte = ((u64)high << 32 | low) >> 8 * (picks & 7);
        result |= (u32)(u8)(picks & 8 ? byte >> 7 : byte) << 8 * n;
    }
    return result;
}

// Floats

PTX_INLINE f32 fused(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
PTX_INLINE f64 fused(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }

constexpr int rz = FE_TOWARDZERO, rm = FE_DOWNWARD, rp = FE_UPWARD;

// The volatile values keep the arithmetic between the two changes of mode.
template <class T> static T fused_toward(int mode, volatile T a, volatile T b, volatile T c)
{
    fesetround(mode);
    volatile const T result = fused(a, b, c);
    fesetround(FE_TONEAREST);
    return result;
}

PTX_INLINE f32 flushed(f32 x) { return of_f32(x) & 0x7f800000 ? x : __builtin_copysignf(0, x); }
PTX_INLINE f64 flushed(f64 x) { return of_f64(x) << 1 >> 53 ? x : __builtin_copysign(0, x); }

// These drop a NaN, and take -0 to be less than +0.
template <class T> PTX_INLINE T float_max(T a, T b)
{
    return b != b || a > b || (a == b && __builtin_signbit(b)) ? a : b;
}

template <class T> PTX_INLINE T float_min(T a, T b) { return -float_max(-a, -b); }

// Of a whole number.
template <class T> static T saturated(f64 x)
{
    const T greatest = ~0ull >> (64 - width<T> + is_signed<T>), least = ~greatest;
    if (x != x) {
        return sizeof(T) == 8 ? 1ull << 63 : 0;
    }
    return x <= (f64)least ? least : x >= (f64)greatest ? greatest : (T)x;
}

// The two halves are worked out by value, so that they share nothing with the kernels' own twins.
template <int digits> static f32 widen(u16 bits)
{
    const int top = 0x7fff >> digits, exponent = (bits & 0x7fff) >> digits;
    const int fraction = bits & ((1 << digits) - 1), whole = fraction + (exponent ? 1 << digits : 0);
    const f32 finite = __builtin_ldexpf(whole, (exponent ? exponent : 1) - top / 2 - digits);
    const f32 size = exponent < top ? finite : fraction ? __builtin_nanf("") : __builtin_inff();
    return bits >> 15 ? -size : size;
}

template <int digits> static u16 narrow(f64 x)
{
    const int top = 0x7fff >> digits, sign = __builtin_signbit(x) ? 0x8000 : 0;
    if (!(__builtin_fabs(x) < __builtin_ldexp(2, top / 2))) {
        return x != x ? 0x7fff : sign | top << digits;
    }
    const int power = x ? max(__builtin_ilogb(x), 1 - top / 2) : 1 - top / 2;
    const int whole = __builtin_rint(__builtin_ldexp(__builtin_fabs(x), digits - power));
    return sign | (((power + top / 2 - 1) << digits) + whole);
}

// Warps

// The last lane that this one may read. `limits` holds a clamp and a mask of segments.
PTX_INLINE u32 last_lane(u32 limits)
{
    const u32 segments = limits >> 8 & 31;
    return (threadIdx.x & segments) | (limits & 31 & ~segments);
}

PTX_INLINE bool has_lane_below(u32 gap, u32 limits)
{
    return threadIdx.x % 32 + gap % 32 <= last_lane(limits);
}

PTX_INLINE u32 shuffle_down(u32 value, u32 gap, u32 limits, u32 mask)
{
    return emulator::shuffle(mask, value, threadIdx.x % 32 + has_lane_below(gap, limits) * (gap % 32));
}

}  // namespace ptx
