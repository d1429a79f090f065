/* SPDX-License-Identifier: MIT */
/* Arithmetic on sizes and shapes. What can overflow sets a flag and gives 0. Internal. */
#ifndef OPSMITH_SIZES_H
#define OPSMITH_SIZES_H

#include "opsmith.h"

/* An array and its length, as two arguments. */
#define OPSMITH_LIST(type, ...) \
    (const type[]){__VA_ARGS__}, (int)(sizeof((const type[]){__VA_ARGS__}) / sizeof(type))

/* A stub's arithmetic. What can overflow notes it in `call`, which must be in scope. */
#define SUM(...) opsmith_fold(opsmith_add, &call->overflowed, OPSMITH_LIST(int64_t, __VA_ARGS__))
#define PRODUCT(...) opsmith_fold(opsmith_mul, &call->overflowed, OPSMITH_LIST(int64_t, __VA_ARGS__))
#define MINUS(a, b) opsmith_sub(&call->overflowed, a, b)
#define COUNT_OF(shape) opsmith_count_of(&call->overflowed, shape)
#define DENSE_STRIDES(shape) opsmith_dense_strides(&call->overflowed, shape)
#define RUN_ENDS(extents, strides) opsmith_run_ends(&call->overflowed, extents, strides)
#define MERGE_RUNS(extents, ends) opsmith_merge_runs(&call->overflowed, extents, ends)
#define LEAST(...) opsmith_pick(opsmith_min, OPSMITH_LIST(int64_t, __VA_ARGS__))
#define MOST(...) opsmith_pick(opsmith_max, OPSMITH_LIST(int64_t, __VA_ARGS__))
#define SHAPE(rank, ...) ((opsmith_shape){rank, {__VA_ARGS__}})
#define DIV(a, b) opsmith_div(a, b)
#define MOD(a, b) opsmith_mod(a, b)
#define CEIL_DIV(a, b) opsmith_ceil_div(a, b)
#define INVERSE(n, modulus) opsmith_inverse(n, modulus)
#define CEIL_LOG2(n) opsmith_ceil_log2(n)
#define POWER_OF_TWO(exponent) opsmith_power_of_two(exponent)
#define RECIPROCAL(divisor) opsmith_reciprocal(divisor)
#define GCD(a, b) opsmith_gcd(a, b)
#define BIT_OR(a, b) opsmith_bit_or(a, b)
#define RANK_OF(shape) opsmith_rank_of(shape)
#define EXTENT_AT(shape, dim) opsmith_extent_at(shape, dim)
#define LEAST_EXTENT(shape) opsmith_least_extent(shape)
#define KEEP_DIMS(shape, dims) opsmith_keep_dims(shape, dims)
#define DROP_DIMS(shape, dims) opsmith_drop_dims(shape, dims)
#define ONES_AT(shape, dims) opsmith_ones_at(shape, dims)
#define JOINED(a, b) opsmith_joined(a, b)
#define FITS_WITHIN(a, b) opsmith_fits_within(a, b)
#define IS_NESTED(extents, strides) opsmith_is_nested(&call->overflowed, extents, strides)
#define SAME_SHAPE(a, b) opsmith_same_shape(a, b)

static inline int64_t opsmith_fold(
        int64_t (*step)(int *, int64_t, int64_t), int *overflowed, const int64_t *terms, int count)
{
    int64_t result = terms[0];
    for (int n = 1; n < count; ++n) {
        result = step(overflowed, result, terms[n]);
    }
    return result;
}

static inline int64_t opsmith_pick(int64_t (*step)(int64_t, int64_t), const int64_t *terms, int count)
{
    int64_t result = terms[0];
    for (int n = 1; n < count; ++n) {
        result = step(result, terms[n]);
    }
    return result;
}

static inline int64_t opsmith_overflow(int *overflowed)
{
    *overflowed = 1;
    return 0;
}

static inline int64_t opsmith_add(int *overflowed, int64_t a, int64_t b)
{
    return (b > 0 ? a > INT64_MAX - b : a < -INT64_MAX - b) ? opsmith_overflow(overflowed) : a + b;
}

static inline int64_t opsmith_sub(int *overflowed, int64_t a, int64_t b)
{
    return b == INT64_MIN ? opsmith_overflow(overflowed) : opsmith_add(overflowed, a, -b);
}

static inline int64_t opsmith_mul(int *overflowed, int64_t a, int64_t b)
{
    const uint64_t x = a < 0 ? 0 - (uint64_t)a : (uint64_t)a;
    const uint64_t y = b < 0 ? 0 - (uint64_t)b : (uint64_t)b;
    return (x | y) >> 31 && y && x > INT64_MAX / y ? opsmith_overflow(overflowed) : a * b;
}

/* Rounds down, as Python does. A zero divisor can only follow an overflow. */
static inline int64_t opsmith_div(int64_t a, int64_t b)
{
    return b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0;
}

static inline int64_t opsmith_mod(int64_t a, int64_t b)
{
    return b ? a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0) : 0;
}

static inline int64_t opsmith_ceil_div(int64_t a, int64_t b)
{
    return b ? a / b + (a % b != 0 && (a < 0) == (b < 0)) : 0;
}

static inline int64_t opsmith_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t opsmith_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* The least number whose product with `n` leaves 1. The two have no common factor. */
static inline int64_t opsmith_inverse(int64_t n, int64_t modulus)
{
    int64_t result = 0, next = 1;
    for (int64_t a = modulus, b = opsmith_mod(n, modulus); b > 0;) {
        const int64_t remainder = a % b, following = result - a / b * next;
        a = b;
        b = remainder;
        result = next;
        next = following;
    }
    return opsmith_mod(result, modulus);
}

static inline int64_t opsmith_ceil_log2(int64_t n)
{
    int64_t bits = 0;
    while (bits < 63 && (INT64_C(1) << bits) < n) {
        ++bits;
    }
    return bits;
}

static inline int64_t opsmith_power_of_two(int64_t exponent)
{
    return exponent >= 0 && exponent < 63 ? INT64_C(1) << exponent : 0;
}

/* The multiplier that divides 31-bit numbers by `divisor`, as a signed 32-bit argument. */
static inline int64_t opsmith_reciprocal(int64_t divisor)
{
    if (divisor <= 0 || divisor > INT32_MAX) {
        return 0;
    }
    const int64_t excess = opsmith_power_of_two(opsmith_ceil_log2(divisor)) - divisor;
    const int64_t bits = (excess << 32) / divisor + 1;
    return bits - (bits >> 31 << 32);
}

/* Of two positive numbers. */
static inline int64_t opsmith_gcd(int64_t a, int64_t b)
{
    return b ? opsmith_gcd(b, a % b) : a;
}

static inline int64_t opsmith_bit_or(int64_t a, int64_t b)
{
    return a | b;
}

/* The rest serves kernels of any rank. A set of dims is a mask, with bit 0 for dim 0. */

static inline int64_t opsmith_rank_of(opsmith_shape shape)
{
    return shape.rank;
}

/* 1 outside the shape, which pads it. */
static inline int64_t opsmith_extent_at(opsmith_shape shape, int64_t dim)
{
    return dim >= 0 && dim < shape.rank ? shape.extents[dim] : 1;
}

static inline int64_t opsmith_least_extent(opsmith_shape shape)
{
    int64_t least = 1;
    for (int dim = 0; dim < shape.rank; ++dim) {
        least = opsmith_min(least, shape.extents[dim]);
    }
    return least;
}

static inline int64_t opsmith_count_of(int *overflowed, opsmith_shape shape)
{
    int64_t count = opsmith_least_extent(shape) != 0;
    for (int dim = 0; dim < shape.rank; ++dim) {
        count = opsmith_mul(overflowed, count, shape.extents[dim]);
    }
    return count;
}

static inline opsmith_shape opsmith_dense_strides(int *overflowed, opsmith_shape shape)
{
    opsmith_shape strides = shape;
    for (int dim = shape.rank - 1; dim >= 0; --dim) {
        strides.extents[dim] = dim + 1 == shape.rank
                ? 1 : opsmith_mul(overflowed, strides.extents[dim + 1], shape.extents[dim + 1]);
    }
    return strides;
}

static inline opsmith_shape opsmith_keep_dims(opsmith_shape shape, int64_t dims)
{
    opsmith_shape kept = {0, {0}};
    for (int dim = 0; dim < shape.rank; ++dim) {
        if ((uint64_t)dims >> dim & 1) {
            kept.extents[kept.rank++] = shape.extents[dim];
        }
    }
    return kept;
}

static inline opsmith_shape opsmith_drop_dims(opsmith_shape shape, int64_t dims)
{
    return opsmith_keep_dims(shape, ~dims);
}

static inline opsmith_shape opsmith_ones_at(opsmith_shape shape, int64_t dims)
{
    for (int dim = 0; dim < shape.rank; ++dim) {
        shape.extents[dim] = (uint64_t)dims >> dim & 1 ? 1 : shape.extents[dim];
    }
    return shape;
}

static inline opsmith_shape opsmith_joined(opsmith_shape a, opsmith_shape b)
{
    for (int dim = 0; dim < b.rank && a.rank < OPSMITH_MAX_RANK; ++dim) {
        a.extents[a.rank++] = b.extents[dim];
    }
    return a;
}

static inline int64_t opsmith_fits_within(opsmith_shape a, opsmith_shape b)
{
    int fits = a.rank == b.rank;
    for (int dim = 0; fits && dim < a.rank; ++dim) {
        fits = a.extents[dim] <= b.extents[dim];
    }
    return fits;
}

static inline int64_t opsmith_same_shape(opsmith_shape a, opsmith_shape b)
{
    return opsmith_fits_within(a, b) && opsmith_fits_within(b, a);
}

/* Whether each stride steps past all that the smaller ones span, so that no elements meet. */
static inline int64_t opsmith_is_nested(int *overflowed, opsmith_shape extents, opsmith_shape strides)
{
    for (int dim = 0; dim < extents.rank; ++dim) {
        int64_t span = 1;
        for (int other = 0; extents.extents[dim] > 1 && other < extents.rank; ++other) {
            if (other != dim && strides.extents[other] <= strides.extents[dim]) {
                span = opsmith_add(overflowed, span,
                        opsmith_mul(overflowed, extents.extents[other] - 1, strides.extents[other]));
            }
        }
        if (extents.extents[dim] > 1 && strides.extents[dim] < span) {
            return opsmith_least_extent(extents) == 0;
        }
    }
    return 1;
}

/* The dims at which a contiguous run ends. Extents of 1 neither end a run nor break one. */
static inline int64_t opsmith_run_ends(int *overflowed, opsmith_shape extents, opsmith_shape strides)
{
    int64_t ends = 0, continuing = -1;
    for (int dim = extents.rank - 1; dim >= 0; --dim) {
        if (extents.extents[dim] != 1) {
            ends |= (int64_t)(strides.extents[dim] != continuing) << dim;
            continuing = opsmith_mul(overflowed, strides.extents[dim], extents.extents[dim]);
        }
    }
    return ends;
}

/* One extent for each run. Its strides are `keep_dims(strides, ends)`. */
static inline opsmith_shape opsmith_merge_runs(int *overflowed, opsmith_shape extents, int64_t ends)
{
    opsmith_shape merged = {0, {0}};
    int64_t run = 1;
    for (int dim = 0; dim < extents.rank; ++dim) {
        run = opsmith_mul(overflowed, run, extents.extents[dim]);
        if (ends >> dim & 1) {
            merged.extents[merged.rank++] = run;
            run = 1;
        }
    }
    return merged;
}

#endif
