// SPDX-License-Identifier: MIT
// What native kernels are written with: OpenCL C's names for vectors, on the vector extensions of
// GCC and Clang. It needs nothing from a C++ library.
#pragma once

// Long sums keep what each addition rounds away, and maxima look for NaN. Fast math would drop both.
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) \
        || defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__)
#error "fast math would change these kernels' results: put -fno-fast-math after the other flags"
#elif __FLT_EVAL_METHOD__ == 2
#error "x87 arithmetic would change these kernels' results: add -msse2 -mfpmath=sse"
#endif

// Clang has no macro for the parts of fast math, but can be told to ignore them.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#pragma float_control(precise, on)
#elif defined(__clang__)
#pragma clang fp reassociate(off)
#endif

// Which of a source's widths is compiled. One that is too wide for the CPU is many times slower.
#ifndef VECTOR_BITS
#if defined(__AVX512VL__)
#define VECTOR_BITS 512
#elif defined(__AVX2__)
#define VECTOR_BITS 256
#else
#define VECTOR_BITS 128
#endif
#endif

// Vectors wider than the CPU's pass only between inlined functions, so no calling convention matters.
#pragma GCC diagnostic ignored "-Wpsabi"

#ifndef __clang__
// GCC would turn short copies and fills into string instructions, which are slow to start.
#pragma GCC optimize("no-tree-loop-distribute-patterns")
#endif

#include "_opsmith_entry.hpp"

#ifndef INFINITY
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#endif

#define KERNEL [[maybe_unused]] static
#define INLINE [[maybe_unused]] static inline __attribute__((always_inline))
#define OUT_OF_LINE [[maybe_unused]] static __attribute__((noinline))
#define LIKELY(condition) __builtin_expect(condition, 1)
#define PREFETCH(address) __builtin_prefetch(address)
#define PREFETCH_FAR(address) __builtin_prefetch(address, 0, 2)
#define STREAM(value, address) stream_store(value, address)

namespace {

// Types

typedef signed char schar;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef uint64_t ulong;

template <class T, int N> struct vector_type {
    typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N> using vector = typename vector_type<T, N>::type;

template <class T> struct without_sign { typedef uint type; };
template <> struct without_sign<int64_t> { typedef ulong type; };
template <class T> using unsigned_of = typename without_sign<T>::type;

template <class T> T without_qualifiers(T);
template <class V> using lane_of = decltype(without_qualifiers(V{}[0]));
template <class V> constexpr int lanes_in = sizeof(V) / sizeof(lane_of<V>);

template <class To, class From> INLINE To reinterpret(const From from)
{
    static_assert(sizeof(To) == sizeof(From), "only the type may change");
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

template <int... n> struct numbers {};
template <int count, int... n> struct counting : counting<count - 1, count - 1, n...> {};
template <int... n> struct counting<0, n...> : numbers<n...> {};

template <class To, class From, int... n> INLINE To convert_by_lanes(const From from, numbers<n...>)
{
    return To{(lane_of<To>)from[n]...};
}

template <class To, class From> INLINE To convert(const From from)
{
    // Between floats and narrow integers, GCC would go a lane at a time.
    constexpr bool are_alike = ((lane_of<To>)0.5 == 0) == ((lane_of<From>)0.5 == 0);
    if constexpr (!are_alike && (sizeof(lane_of<To>) < 4 || sizeof(lane_of<From>) < 4)) {
        return convert<To>(convert<vector<int, lanes_in<To>>>(from));
    }
#if defined(__AVX2__) && __GNUC__ >= 12 && !defined(__clang__)
    // Written this way, GCC widens in one instruction. Its own conversion takes four, or a lane at a time.
    if constexpr (are_alike && sizeof(To) > sizeof(From) && sizeof(To) <= __BIGGEST_ALIGNMENT__) {
        return convert_by_lanes<To>(from, counting<lanes_in<To>>{});
    }
    // It would narrow words to bytes a lane at a time too.
    if constexpr (are_alike && sizeof(From) == 32 && sizeof(lane_of<From>) == 4 && sizeof(To) == 8) {
        typedef vector<uchar, 32> Bytes;
        const Bytes firsts = {0, 4, 8, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
                              16, 20, 24, 28, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16};
        const auto words = (vector<uint, 8>)__builtin_shuffle((Bytes)from, firsts);
        return (To)__builtin_shufflevector(words, words, 0, 4);
    }
#endif
    return __builtin_convertvector(from, To);
}

#define VECTOR_OF(T, N, name) \
    typedef vector<T, N> name; \
    template <class V> INLINE name as_##name(const V from) { return (name)from; } \
    template <class V> INLINE name convert_##name(const V from) { return convert<name>(from); }
#define VECTORS_NAMED(T, stem) \
    template <class From> INLINE T as_##T(const From from) { return reinterpret<T>(from); } \
    VECTOR_OF(T, 2, stem##2) VECTOR_OF(T, 4, stem##4) VECTOR_OF(T, 8, stem##8) VECTOR_OF(T, 16, stem##16)
#define VECTORS_OF(T) VECTORS_NAMED(T, T)
VECTORS_OF(schar) VECTORS_OF(uchar) VECTORS_OF(short) VECTORS_OF(ushort) VECTORS_OF(int)
VECTORS_OF(uint) VECTORS_NAMED(int64_t, long) VECTORS_OF(ulong) VECTORS_OF(float) VECTORS_OF(double)

// Making vectors, and moving their lanes

template <class V, class... T> INLINE V make(const T... lanes)
{
    return V{(lane_of<V>)lanes...};
}

template <class V, class T> INLINE V splat(const T lane)
{
    return (lane_of<V>)lane - V{};  // unlike adding, this keeps the sign of a zero
}

// Lane n of the result is lane Pick::from(n) of `a` followed by `b`.
template <class Pick, class V, int... n> INLINE auto shuffle(const V a, const V b, numbers<n...>)
{
    typedef vector<lane_of<V>, sizeof...(n)> Result;
#if defined(__clang__) || __GNUC__ >= 12
    return (Result)__builtin_shufflevector(a, b, Pick::from(n)...);
#else
    return Result{(Pick::from(n) < lanes_in<V> ? a : b)[Pick::from(n) % lanes_in<V>]...};
#endif
}

template <int first, int step> struct every {
    static constexpr int from(const int n) { return first + n * step; }
};

template <int lanes> struct in_turns {
    static constexpr int from(const int n) { return n / 2 + n % 2 * lanes; }
};

template <int first, class V> INLINE auto half(const V all)
{
    if constexpr (lanes_in<V> == 2) {
        return all[first];
    } else {
        return shuffle<every<first, 1>>(all, all, counting<lanes_in<V> / 2>{});
    }
}

template <class V> INLINE auto lo(const V all) { return half<0>(all); }
template <class V> INLINE auto hi(const V all) { return half<lanes_in<V> / 2>(all); }

template <class V> INLINE V even_lanes(const V a, const V b)
{
    return shuffle<every<0, 2>>(a, b, counting<lanes_in<V>>{});
}

template <class V> INLINE V odd_lanes(const V a, const V b)
{
    return shuffle<every<1, 2>>(a, b, counting<lanes_in<V>>{});
}

template <class V> INLINE auto interleave(const V a, const V b)
{
    return shuffle<in_turns<lanes_in<V>>>(a, b, counting<2 * lanes_in<V>>{});
}

// Memory

template <class Array> INLINE void fill_with_zeros(Array &array)
{
    __builtin_memset(&array, 0, sizeof array);
}

#define ACCESSES_OF(N) \
    template <class T> INLINE vector<T, N> vload##N(const size_t n, const T *from) \
    { \
        typedef T unaligned __attribute__((vector_size(N * sizeof(T)), aligned(sizeof(T)))); \
        return *(const unaligned *)(from + n * N); \
    } \
    template <class T> INLINE void vstore##N(const vector<T, N> values, const size_t n, T *to) \
    { \
        typedef T unaligned __attribute__((vector_size(N * sizeof(T)), aligned(sizeof(T)))); \
        *(unaligned *)(to + n * N) = values; \
    }
ACCESSES_OF(2) ACCESSES_OF(4) ACCESSES_OF(8) ACCESSES_OF(16)

template <int lanes> struct even_then_odd {
    static constexpr int from(const int n) { return 2 * n + (n >= lanes / 2); }
};

// Elements 0, 2, 4 and so on, reading nothing past the last of them.
template <int N, class T> INLINE vector<T, N> load_every_other(const T *from)
{
    vector<T, N> first, last;
    __builtin_memcpy(&first, from, sizeof first);
    __builtin_memcpy(&last, from + N - 1, sizeof last);
    return shuffle<even_then_odd<N>>(first, last, counting<N>{});
}

// Keeps what earlier parts gave, and takes from part `part` the members that lie in it.
template <int lanes, int ways, int way, int part> struct members {
    static constexpr int from(const int n)
    {
        return (n * ways + way) / lanes == part ? lanes + (n * ways + way) % lanes : n;
    }
};

// Member `way` of each of N packed groups of `ways`.
template <int N, int ways, int way, int part = ways - 1, class T>
INLINE vector<T, N> load_members(const T *from)
{
    vector<T, N> loaded;
    __builtin_memcpy(&loaded, from + part * N, sizeof loaded);
    vector<T, N> earlier = loaded;
    if constexpr (part > 0) {
        earlier = load_members<N, ways, way, part - 1>(from);
    }
    return shuffle<members<N, ways, way, part>>(earlier, loaded, counting<N>{});
}

// An aligned store that bypasses the cache. A sanitizer cannot see into assembly.
template <class V> INLINE void stream_store(const V values, V *to)
{
#if defined(__clang__)
    __builtin_nontemporal_store(values, to);
#elif defined(__SANITIZE_ADDRESS__) || !defined(__x86_64__)
    *to = values;
#elif defined(__AVX__)
    asm("vmovntdq %1, %0" : "=m"(*to) : "x"(values));
#else
    for (size_t n = 0; n < sizeof(V) / 16; ++n) {
        asm("movntdq %1, %0" : "=m"(((uchar16 *)to)[n]) : "x"(vload16(n, (const uchar *)&values)));
    }
#endif
}

// Arithmetic

template <class A, class B> INLINE auto min(const A a, const B b) { return b < a ? b : a; }
template <class A, class B> INLINE auto max(const A a, const B b) { return b > a ? b : a; }

// GCC would read a vector from memory again at each use, and loads would then bound the loop.
template <class V> INLINE V in_register(V value)
{
#if defined(__AVX__) && !defined(__clang__)
    if constexpr (sizeof(V) >= 16 && sizeof(V) <= __BIGGEST_ALIGNMENT__) {
        asm("" : "+v"(value));
    }
#endif
    return value;
}

// sum + a * b, in the sum's own register. Left to choose, GCC moves sums about, and then spills one.
template <class V> INLINE V accumulate(V sum, const V a, const V b)
{
#if defined(__FMA__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
    if constexpr (sizeof(V) >= 16 && sizeof(V) <= __BIGGEST_ALIGNMENT__) {
        if constexpr (sizeof(lane_of<V>) == 4) {
            asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "vm"(b));
        } else {
            asm("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "vm"(b));
        }
        return sum;
    }
#endif
    return in_register(sum + a * b);
}

// Hides how a value was made. No pragma stops GCC from fusing a product into a sum.
template <class V> INLINE V opaque(V value)
{
#ifdef __x86_64__
    if constexpr (sizeof(V) != 8 && sizeof(V) <= __BIGGEST_ALIGNMENT__) {
        asm("" : "+v"(value));
        return value;
    }
#endif
    asm("" : "+m"(value));
    return value;
}

// Whether a test of vectors holds in some lane.
template <class V> INLINE bool any(const V tests)
{
    if constexpr (sizeof(V) > 16) {
        return any(lo(tests) | hi(tests));
    } else {
        const auto words = (vector<int64_t, sizeof(V) / 8>)tests;
        return (words[0] | words[sizeof(V) / 8 - 1]) != 0;
    }
}

// `kind` is OUT_OF_LINE where each lane takes a call anyway.
#define FROM_LIBM(name, kind, for_vectors) \
    INLINE float name(const float x) { return __builtin_##name##f(x); } \
    INLINE double name(const double x) { return __builtin_##name(x); } \
    template <class V> kind V for_vectors(V x) \
    { \
        for (int n = 0; n < lanes_in<V>; ++n) { \
            x[n] = name(x[n]); \
        } \
        return x; \
    }
FROM_LIBM(sqrt, INLINE, sqrt)
FROM_LIBM(exp, OUT_OF_LINE, exp_by_lanes) FROM_LIBM(log, OUT_OF_LINE, log_by_lanes)
FROM_LIBM(tanh, OUT_OF_LINE, tanh_by_lanes) FROM_LIBM(erf, OUT_OF_LINE, erf_by_lanes)

#define OF_TWO_FROM_LIBM(name) \
    INLINE float name(const float x, const float y) { return __builtin_##name##f(x, y); } \
    INLINE double name(const double x, const double y) { return __builtin_##name(x, y); } \
    template <class V> OUT_OF_LINE V name(V x, const V y) \
    { \
        for (int n = 0; n < lanes_in<V>; ++n) { \
            x[n] = name(x[n], y[n]); \
        } \
        return x; \
    }
OF_TWO_FROM_LIBM(pow) OF_TWO_FROM_LIBM(fmod)

INLINE float fabs(const float x) { return __builtin_fabsf(x); }
INLINE double fabs(const double x) { return __builtin_fabs(x); }
template <class V> INLINE V fabs(const V x)
{
    typedef decltype(x < x) Bits;
    return (V)((Bits)x & ~(Bits)splat<V>(-0.0));
}

// Functions of whole vectors of floats, as accurate as OpenCL asks. Doubles go lane by lane.

template <class V> constexpr bool holds_doubles = sizeof(lane_of<V>) == 8;

// The coefficients start with the constant.
template <class V, class... T> INLINE V polynomial(const V x, const float first, const T... rest)
{
    if constexpr (sizeof...(rest) == 0) {
        return (void)x, splat<V>(first);
    } else {
        return polynomial(x, rest...) * x + first;
    }
}

template <class V> INLINE V with_sign_of(const V size, const V x)
{
    typedef decltype(x < x) Bits;
    return (V)((Bits)size | ((Bits)x & (Bits)splat<V>(-0.0)));
}

INLINE float rint(const float x) { return __builtin_rintf(x); }
INLINE double rint(const double x) { return __builtin_rint(x); }
template <class V> INLINE V rint(const V x)
{
    const V whole = splat<V>(holds_doubles<V> ? 0x1p52 : 0x1p23), size = fabs(x);  // adding it rounds
    return size < whole ? with_sign_of(size + whole - whole, x) : x;
}

INLINE float floor(const float x) { return __builtin_floorf(x); }
INLINE double floor(const double x) { return __builtin_floor(x); }
template <class V> INLINE V floor(const V x)
{
    const V nearest = rint(x);
    return nearest > x ? nearest - 1 : nearest;
}

template <class V, class Bits> INLINE V power_of_two(const Bits power)
{
    return (V)((vector<uint, lanes_in<V>>)(power + 127) << 23);
}

// Finds the `power` for which exp(x) is 2^power * (1 + the result).
template <class V, class Bits> INLINE V exp_beyond_power(const V x, Bits &power)
{
    const V shifted = x * 1.44269504f + 0x1.8p23f, whole = shifted - 0x1.8p23f;  // it rounds
    const V r = x - whole * 0.693359375f + whole * 2.12194440e-4f;
    power = (Bits)((vector<uint, lanes_in<V>>)shifted << 16) >> 16;
    return r + r * r * polynomial(r, 1 / 2.f, 1 / 6.f, 1 / 24.f, 1 / 120.f, 1 / 720.f, 1 / 5040.f);
}

template <class V> INLINE V exp(const V x)
{
    if constexpr (holds_doubles<V>) {
        return exp_by_lanes(x);
    } else {
        decltype(x < x) power;
        const V beyond = exp_beyond_power(min(max(x, splat<V>(-104)), splat<V>(89)), power);
        return (beyond + 1) * power_of_two<V>(power >> 1) * power_of_two<V>(power - (power >> 1));
    }
}

template <class V> INLINE V tanh(const V x)
{
    if constexpr (holds_doubles<V>) {
        return tanh_by_lanes(x);
    } else {
        decltype(x < x) power;
        const V beyond = exp_beyond_power(min(fabs(x), splat<V>(10)) * 2, power);
        const V rise = power_of_two<V>(power) * beyond + (power_of_two<V>(power) - 1);
        return with_sign_of(rise / (rise + 2), x);
    }
}

template <class V> INLINE V log(const V x)
{
    if constexpr (!holds_doubles<V>) {
        if (LIKELY(!any(!(x >= 0x1p-126f && x <= 0x1.fffffep127f)))) {
            typedef decltype(x < x) Bits;
            const Bits power = ((Bits)x - 0x3f3504f3) >> 23;  // leaves a number near 1
            const V rise = (V)((Bits)x - power * (1 << 23)) - 1, s = rise / (rise + 2);
            const V tail = s * s * polynomial(s * s, 2 / 3.f, 2 / 5.f, 2 / 7.f, 2 / 9.f);
            return __builtin_convertvector(power, V) * 0.693147181f + (rise - s * (rise - tail));
        }
    }
    return log_by_lanes(x);
}

template <class V> INLINE V erf(const V x)
{
    if constexpr (holds_doubles<V>) {
        return erf_by_lanes(x);
    } else {
        const V size = min(fabs(x), splat<V>(4));
        const V series = polynomial(size * size, 1.f, -1 / 3.f, 1 / 10.f, -1 / 42.f, 1 / 216.f,
                -1 / 1320.f, 1 / 9360.f, -1 / 75600.f, 1 / 685440.f, -1 / 6894720.f);
        // A least-squares fit of log(1 - erf), from 1 to 4.
        const V log_of_rest = polynomial(size - 1, -1.84960558f, -2.63896404f, -0.843146506f,
                -0.0413943782f, 0.00971518749f, -0.00169815641f, 0.000152249123f);
        return with_sign_of(size < 1 ? size * 1.12837917f * series : 1 - exp(log_of_rest), x);
    }
}

// float16, which is held as its bits

#ifdef __AVX512F__
template <int N> constexpr bool is_one_conversion = N >= 8;
#else
template <int N> constexpr bool is_one_conversion = N == 8;
#endif

template <int N> INLINE vector<float, N> widen_float16(const vector<ushort, N> bits)
{
    typedef vector<uint, N> Words;
    typedef vector<float, N> Floats;
#ifdef __F16C__
    if constexpr (is_one_conversion<N>) {
        Floats values;
        asm("vcvtph2ps %1, %0" : "=v"(values) : "v"(bits));
        return values;
    }
#endif
    const Words words = __builtin_convertvector(bits, Words), rest = (words & 0x7fffu) << 13;
    const Floats subnormal = (Floats)(rest + 0x38800000u) - 0x1p-14f;
    const Words normal = rest >= 0x0f800000u ? rest | 0x7f800000u : rest + 0x38000000u;
    return (Floats)((words & 0x8000u) << 16 | (rest < 0x00800000u ? (Words)subnormal : normal));
}

// Rounds to nearest, ties to even.
template <int N> INLINE vector<ushort, N> narrow_float16(const vector<float, N> values)
{
    typedef vector<uint, N> Words;
    typedef vector<ushort, N> Halves;
#ifdef __F16C__
    if constexpr (is_one_conversion<N>) {
        Halves bits;
        asm("vcvtps2ph $0, %1, %0" : "=v"(bits) : "v"(values));
        return bits;
    }
#endif
    const Words rest = (Words)values & 0x7fffffffu;
    const Words subnormal = (Words)(fabs(values) + 0.5f) - 0x3f000000u;  // the sum rounds it
    const Words normal = (rest - 0x38000000u + 0xfffu + (rest >> 13 & 1u)) >> 13;
    const Words beyond = rest > 0x7f800000u ? splat<Words>(0x7e00) : splat<Words>(0x7c00);
    const Words size = rest >= 0x47800000u ? beyond : rest < 0x38800000u ? subnormal : normal;
    return __builtin_convertvector(((Words)values >> 16 & 0x8000u) | size, Halves);
}

}  // namespace
