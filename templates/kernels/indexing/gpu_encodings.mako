## How atomics hold a cell's total: as a `held_t`, which HELD_FOLD combines. Integers are combined in
## one instruction, and give the same result in any order.
##
## A reproducible sum takes two passes. The first finds each cell's peak, the greatest magnitude among
## its updates, and the second adds them up in fixed point, as BITS bits of that peak.
#include "indexing/updates.mako"

typedef ${k.encoding.fold.dtype} held_t;
#define HELD_FOLD ${k.encoding.fold}
#define IS_ORDERED ${k.encoding.kind == "ordered"}
#define IS_PEAK ${k.encoding.kind == "peak"}
#define IS_FIXED ${k.encoding.kind == "fixed"}
#define BITS ${k.encoding.bits}
## A very long sum leaves so few bits that its small updates need a second, finer total.
#define TIERS ${k.encoding.tiers}
## How many more bits that is than a float has. A second tier is finer by as many.
#define SPARE (BITS - 24)

inline held_t held_identity()
{
    return IS_ORDERED ? ordered_bits(identity(FOLD)) : identity(HELD_FOLD);
}

inline held_t encoded(const total_t value, auto peak)
{
    return IS_ORDERED ? ordered_bits(value) : IS_PEAK ? magnitude_of(value) : IS_FIXED ? to_fixed(value, peak) : value;
}

## The other way. In fixed point it reads the caller's `peaks` too.
inline total_t total_at(const held_t *table, const index_t cell)
{
    return IS_ORDERED ? from_ordered(table[cell])
         : !IS_FIXED ? table[cell]
         : TIERS > 1 ? from_fixed(table[cell], table[CELLS + cell], peaks[cell])
         : from_fixed(table[cell], peaks[cell]);
}

inline void combine_at(held_t *cell, const held_t term)
{
    if (IS_FIXED) {
        atomic_sum(cell, term);
    } else {
        atomic(HELD_FOLD, cell, term);
    }
}

// Bits that are ordered as the float is. A NaN is beyond all others.
uint32_t ordered_bits(const float value)
{
    const uint32_t bits = bit_cast(uint32_t, value);
    if (value != value) {
        return FOLD.is_maximum ? 0xffffffffu : 0u;
    }
    return bits >> 31 ? ~bits : bits | 0x80000000u;
}

float from_ordered(const uint32_t bits)
{
    return bit_cast(float, bits >> 31 ? bits & 0x7fffffffu : ~bits);
}

// A float's bits without its sign. They order the magnitudes, then infinity, and then the NaNs.
uint32_t magnitude_of(const float value)
{
    return bit_cast(uint32_t, value) & 0x7fffffffu;
}

// The biased exponent that scales its digits, which for a subnormal is 1.
int exponent_of(const uint32_t magnitude)
{
    return max((int)(magnitude >> 23), 1);
}

// Whether a value goes to the finer total, since the usual one would drop some of its digits.
bool is_small(const float value, const uint32_t peak)
{
    return exponent_of(peak) - exponent_of(magnitude_of(value)) > SPARE;
}

// A value in fixed point, in which the greatest magnitude in its sum, `peak`, has ${k.encoding.bits} bits.
int64_t to_fixed(const float value, const uint32_t peak)
{
    const uint32_t magnitude = magnitude_of(value);
    if (peak >= 0x7f800000u) {
        // Only the infinities matter. Each sign is counted in a word of its own.
        return (int64_t)(magnitude == peak) << (value < 0 ? 32 : 0);
    }
    const int exponent = exponent_of(magnitude);
    const int64_t digits = magnitude - ((exponent - 1) << 23);
    const uint32_t shift = exponent_of(peak) - exponent - (TIERS > 1 && is_small(value, peak) ? SPARE : 0);
    const int64_t fixed = (digits << SPARE) >> min(shift, 63u);
    return value < 0 ? -fixed : fixed;
}

// The float that a total in fixed point stands for.
float from_fixed(const int64_t total,
% if k.encoding.tiers > 1:
                 const int64_t finer_total,
% endif
                 const uint32_t peak)
{
    if (peak >= 0x7f800000u) {
        const float infinity = bit_cast(float, peak);  // or a NaN
        return ((uint32_t)total ? infinity : 0) - (total >> 32 ? infinity : 0);
    }
    const float sum = TIERS > 1 ? (float)total + (float)finer_total / (1 << SPARE) : (float)total;
    return sum / ((int64_t)1 << (BITS - 1)) * bit_cast(float, (uint32_t)exponent_of(peak) << 23);
}

## How many updates the thread's `term` stands for, once its warp has merged any that it should.
## Every thread of a warp must come here.
inline int merged_count(constexpr auto fold, const index_t cell, T *term)
{
    return WARP > 1 && ${k.merges_neighbours} ? merge_neighbours(fold, cell, term) : 1;
}

// Sorted or skewed indices would have many lanes queue for one cell. So the first lane of each run
// of equal cells takes in the others' terms. Returns how many a lane then stands for.
int merge_neighbours(constexpr auto fold, const index_t cell, T *term)
{
    const int lane = local_id % WARP;
    const uint32_t ends = ballot(shuffle_down(cell, 1) != cell || lane == WARP - 1);
    if (popcount(ends) == WARP) {
        return 1;
    }
    const int length = popcount((ends >> lane) ^ ((ends >> lane) - 1));  // from this lane on
    #pragma unroll
    for (int gap = 1; gap < WARP; gap *= 2) {
        const T other = shuffle_down(*term, gap);
        *term = gap < length ? fold(*term, other) : *term;
    }
    return lane == 0 || ends >> (lane - 1) & 1 ? length : 0;
}
