# SPDX-License-Identifier: MIT
"""Arithmetic on sizes and shapes, as stubs' `plan` functions use it."""

from __future__ import annotations

import math

Shape = tuple[int, ...]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b) if b else 0


def ceil_log2(n: int) -> int:
    return max(n - 1, 0).bit_length()


def power_of_two(exponent: int) -> int:
    return 1 << exponent if 0 <= exponent < 63 else 0


def reciprocal(divisor: int) -> int:
    """The multiplier that divides 31-bit numbers by `divisor`, as a signed 32-bit argument."""
    if not 0 < divisor < 2**31:
        return 0
    bits = (((1 << ceil_log2(divisor)) - divisor) << 32) // divisor + 1
    return bits - (bits >> 31 << 32)


def gcd(a: int, b: int) -> int:
    return math.gcd(a, b)


def bit_or(a: int, b: int) -> int:
    return a | b


# The rest serves kernels of any rank. A set of dims is a mask, with bit 0 for dim 0.


def rank_of(shape: Shape) -> int:
    return len(shape)


def extent_at(shape: Shape, dim: int) -> int:
    """1 outside the shape, which pads it."""
    return shape[dim] if 0 <= dim < len(shape) else 1


def least_extent(shape: Shape) -> int:
    return min((1, *shape))


def count_of(shape: Shape) -> int:
    return math.prod(shape)


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


def keep_dims(shape: Shape, dims: int) -> Shape:
    return tuple(extent for dim, extent in enumerate(shape) if dims >> dim & 1)


def drop_dims(shape: Shape, dims: int) -> Shape:
    return keep_dims(shape, ~dims)


def ones_at(shape: Shape, dims: int) -> Shape:
    return tuple(1 if dims >> dim & 1 else extent for dim, extent in enumerate(shape))


def joined(a: Shape, b: Shape) -> Shape:
    return a + b


def fits_within(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(x <= y for x, y in zip(a, b, strict=True))


def same_shape(a: Shape, b: Shape) -> bool:
    return a == b


def is_nested(extents: Shape, strides: Shape) -> bool:
    """Whether each stride steps past all that the smaller ones span, so that no elements meet."""
    span = 1
    for step, extent in sorted(zip(strides, extents, strict=True)):
        if extent > 1 and step < span:
            return 0 in extents
        span += (extent - 1) * step
    return True


def run_ends(extents: Shape, strides: Shape) -> int:
    """The dims at which a contiguous run ends. Extents of 1 neither end a run nor break one."""
    ends, continuing = 0, -1
    for dim in reversed(range(len(extents))):
        if extents[dim] != 1:
            ends |= (strides[dim] != continuing) << dim
            continuing = strides[dim] * extents[dim]
    return ends


def merge_runs(extents: Shape, ends: int) -> Shape:
    """One extent for each run. Its strides are `keep_dims(strides, ends)`."""
    merged, run = [], 1
    for dim, extent in enumerate(extents):
        run *= extent
        if ends >> dim & 1:
            merged.append(run)
            run = 1
    return tuple(merged)


def as_divisor(divisor: int) -> tuple[int, int]:
    """The two sizes with which a kernel divides."""
    return divisor, reciprocal(divisor)


def inverse(n: int, modulus: int) -> int:
    """The least number whose product with `n` leaves 1. The two have no common factor."""
    return pow(n, -1, modulus)
