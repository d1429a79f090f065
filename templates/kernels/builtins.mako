## What every kernel can call, and what the builtins and conversions come to. A function with no
## body has one in each backend's NAME_functions.mako, which may also replace the others'.
#include "formulas.mako"

typedef ${k.wide} wide_t;
typedef ${k.vector} vector_t;
typedef ${k.pack} pack_t;
#define LANES ${k.lanes}
#define GROUP_SIZE ${k.group}
#define WORK ${k.work}

## Halves

like(T, float) from_float16(const T bits);

like(T, bits16_t) to_float16(const T value);

like(T, float) from_bfloat16(const T bits)
{
    return bit_cast(like(T, float), (like(T, uint32_t))bits << 16);
}

// Rounds to nearest, ties to even.
like(T, bits16_t) to_bfloat16(const T value)
{
    const auto bits = bit_cast(like(T, uint32_t), value);
    const auto rounded = (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
    return value != value ? 0x7fc0u : rounded;
}

// A float that rounds to the same half as the double does: the bits that it drops set its last one.
like(T, float) with_sticky_bit(const T value)
{
    const auto bits = bit_cast(like(T, uint64_t), value);
    const uint64_t dropped = 0xffffffffffu;
    return bit_cast(T, (bits | ((bits & dropped) + dropped)) & ~dropped);
}

## Arithmetic

// Unlike fmin and fmax, this keeps a NaN.
T extreme(constexpr auto fold, const T a, const T b)
{
    const T winner = is_beyond(fold, a, b) ? a : b;
    return a != a ? a : winner;
}

inline auto is_beyond(constexpr auto fold, auto a, auto b)
{
    return fold.is_maximum ? a > b : a < b;
}

// Never fused into a sum, so that it has one value wherever it is used.
T rounded_product(const T a, const T b);

// It may be off by |x| roundings, and may give 0 for a subnormal result.
T quick_exp(const T x)
{
    return exp(x);
}

// For x >= 1. It may be off by three roundings of 1 or of the result, whichever is greater.
T quick_log(const T x)
{
    return log(x);
}

// n / divisor, for n >= 0. The host derives `magic` from the divisor, for 32 bits.
index_t divide_by(const index_t n, const index_t divisor, const index_t magic)
{
    if (INDEX_BITS == 32) {
        const uint32_t high = mul_hi((uint32_t)n, (uint32_t)magic);
        return (high + (uint32_t)n) >> (32 - clz((int)divisor - 1));
    } else {
        return n / divisor;
    }
}

index_t greatest_offset()
{
    return (index_t)(0xffffffffffffffffu >> (65 - INDEX_BITS));
}

inline index_t least_offset()
{
    return -greatest_offset() - 1;
}

// PoCL's fmod of vectors is wrong where the quotient is huge or the divisor subnormal.
T fmod_by_halves(const T a, const T b)
{
    return joined(T, fmod(lo(a), lo(b)), fmod(hi(a), hi(b)));
}

// On AVX-512, PoCL 3.1's pow of eight doubles spoils other lanes when one is zero or not finite.
T pow_by_halves(const T x, const T power)
{
    return joined(T, pow(lo(x), lo(power)), pow(hi(x), hi(power)));
}

inline V joined(typename V, auto low, auto high)
{
    return (V){low, high};
}

## Packs

P load_pack(typename P, const lane_of(P) *from)
{
    return *(const P *)from;
}

void store_pack(lane_of(P) *to, const P values)
{
    *(P *)to = values;
}

P zero_pack(typename P)
{
    const P zeros = {0};
    return zeros;
}

// Narrow values that are loaded as such each take a register at once, and more instructions.
P split_words(typename P, const W words)
{
    const int each = lanes(P) / lanes(W);
    P values;
    #pragma unroll
    for (int m = 0; m < lanes(P); ++m) {
        const uint32_t bits = words.at[m / each] >> m % each * (32 / each);
        values.at[m] = is_half(P) ? (bits16_t)bits : bits;
    }
    return values;
}

## Vectors

V load_strided(typename V, const lane_of(V) *from, const size_t stride)
{
    return (V){from[stride * LANE]};
}

## Offsets that count up from `start`, with the lanes of V.
inline auto ramp(typename V, const index_t start)
{
    return (like(V, index_t))start + (like(V, index_t)){LANE};
}

V load_even(typename V, const lane_of(V) *from)
{
    return evens(load(V, from), load(V, from + lanes(V)));
}

// One store: for elements this narrow, PoCL's vstore writes a lane at a time.
void store_unaligned(lane_of(V) *to, const V values);

## Atomics that a device may lack

// Compares bits, not values: a NaN never equals itself.
void atomic_loop(constexpr auto fold, T *cell, const T value)
{
    typedef unsigned_of(T) bits_t;
    bits_t *word = (bits_t *)cell;
    bits_t seen = atomic_read(word);
    for (;;) {
        const T old = bit_cast(T, seen);
        const bits_t wanted = fold.is_extreme && is_float(T) && sizeof(T) == 4
            ? extreme_bits(fold, old, value) : bit_cast(bits_t, fold(old, value));
        if (wanted == seen) {
            return;
        }
        const bits_t found = atomic_swap(word, seen, wanted);
        if (found == seen) {
            return;
        }
        seen = found;
    }
}

// The same in any order: -0 is below 0, and one NaN stands in for all.
uint32_t extreme_bits(constexpr auto fold, const float a, const float b)
{
    if (a != a || b != b) {
        return 0x7fc00000u;
    }
    const int first = bit_cast(int, a), second = bit_cast(int, b);
    return is_beyond(fold, first, second) == (first >= 0 || second >= 0) ? first : second;
}

// A float's bits order it as an int if it is positive, and in reverse as an unsigned if not. One
// NaN is beyond all others either way: it stands in for any, and replaces one that was overwritten.
void atomic_extreme(constexpr auto fold, float *cell, const float value)
{
    const uint32_t sticky_nan = fold.is_maximum ? 0x7fffffffu : 0xffffffffu;
    const uint32_t bits = value != value ? sticky_nan : bit_cast(uint32_t, value);
    uint32_t old;
    if ((int)bits >= 0) {
        old = atomic(fold, (int *)cell, (int)bits);
    } else if (fold.is_maximum) {
        old = atomic_min((uint32_t *)cell, bits);
    } else {
        old = atomic_max((uint32_t *)cell, bits);
    }
    if ((old & 0x7fffffffu) > 0x7f800000u && old != sticky_nan) {
        if (fold.is_maximum) {
            atomic_max((int *)cell, (int)sticky_nan);
        } else {
            atomic_max((uint32_t *)cell, sticky_nan);
        }
    }
}

// Where there is no atomic of 64 bits. The cell is sound once every thread has finished.
void atomic_add_by_words(uint64_t *cell, const uint64_t value)
{
    uint32_t *words = (uint32_t *)cell;
    const uint32_t low = (uint32_t)value;
    const uint32_t carry = atomic_add(&words[0], low) > ~low;
    atomic_add(&words[1], (uint32_t)(value >> 32) + carry);
}

void atomic_offset(constexpr auto fold, index_t *cell, const index_t value)
{
    if (INDEX_BITS == 32) {
        atomic(fold, (int *)cell, (int)value);
    } else {
        atomic(fold, (int64_t *)cell, (int64_t)value);
    }
}
