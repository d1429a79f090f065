"""Resize in plain NumPy, by a list of taps along each axis. Shares nothing with the plans."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from opsmith.ops.oracle import (
    LONGEST_LOOP,
    Array,
    Chance,
    Expected,
    Reference,
    Sizes,
    after_post_ops,
    bounded,
    plain_values,
    resolved,
    sum_roundings,
)
from opsmith.ops.resize.keys import ResizeKeys

values = plain_values

_PLAIN_SUM = 256  # terms that may be added with no carry, each losing half a rounding
_WEIGHT_ROUNDINGS = 8  # of 1, by which the filter may be off at any tap
_TINY_TOTAL = 1e-3  # of a filter that lies almost wholly outside, and cannot be normalised


@dataclass(frozen=True)
class _Taps:
    """A sparse matrix, from the points that are read to the `count` that are written."""

    count: int
    written: Array
    read: Array
    weights: Array
    errors: Array  # of the weights, in roundings

    def apply(self, weights: Array, array: Array, dim: int) -> Array:
        order = np.argsort(self.written, kind="stable")
        terms = np.moveaxis(array, dim, -1)[..., self.read[order]] * weights[order]
        present, starts = np.unique(self.written[order], return_index=True)
        sums = np.zeros((*terms.shape[:-1], self.count))
        if sums.size:
            sums[..., present] = np.add.reduceat(terms, starts, axis=-1)
        return np.moveaxis(sums, -1, dim)

    @property
    def longest(self) -> int:
        return int(np.bincount(self.written).max())


def extents_of(keys: ResizeKeys, sizes: Sizes) -> list[tuple[int, int]]:
    """Of each spatial dim, before and after."""
    given = keys.spatial(resolved(keys.extents, sizes)), keys.given_extents, keys.ratios
    return [
        (size, int(size * (scale or 1)) if wanted is None else resolved([wanted], sizes)[0])
        for size, wanted, scale in zip(*given, strict=True)
    ]


def propose(
    keys: ResizeKeys, sizes: dict[str, Any], fixed: Collection[str], chance: Chance | None
) -> None:
    given = keys.spatial(keys.extents), keys.given_extents, keys.ratios
    for extent, wanted, scale in zip(*given, strict=True):
        if isinstance(extent, str) and extent not in fixed:
            sizes[extent] = max(sizes[extent], math.ceil(1 / (scale or 1)))
        if isinstance(wanted, str) and wanted not in fixed and wanted not in keys.extents:
            (size,) = resolved([extent], sizes)
            usual = (
                [math.floor(size * scale), math.ceil(size * scale)] if scale else [sizes[wanted]]
            )
            others = [sizes[wanted]] if scale else [size * 2, size // 2, size + 1]
            sizes[wanted] = max(chance.pick(*usual * 3, *others) if chance else usual[0], 1)


def terms(keys: ResizeKeys, sizes: Sizes) -> int:
    """For each output: an axis's taps, in an image that has each extent at its largest."""
    extents, is_forward = extents_of(keys, sizes), keys.op == "resize"
    written = math.prod(pair[is_forward] for pair in extents)
    wanted = zip(extents, keys.ratios, strict=True)
    largest = math.prod(
        max(size, resized, int(resized / (x or 1))) for (size, resized), x in wanted
    )
    return largest * 32 // max(written, 1)


def long_sums(keys: ResizeKeys, inputs: int) -> Iterator[dict[str, Any]]:
    is_gradient = keys.op == "resize_grad"
    name = keys.given_extents[-1] if is_gradient else keys.spatial(keys.extents)[-1]
    if isinstance(name, str) and not keys.scales and (is_gradient or keys.antialias):
        yield {name: min(inputs // 8, LONGEST_LOOP)}


def _places(keys: ResizeKeys, size: int, resized: int, scale: Fraction) -> tuple[Array, Array]:
    """Each output's coordinate, as a whole number and a fraction."""
    how, half = keys.coordinate_transformation_mode, Fraction(1, 2)
    slope, start = 1 / scale, half / scale - half
    if how == "align_corners":
        slope, start = Fraction(size - 1, max(resized - 1, 1)), Fraction(0)
    elif how == "asymmetric" or (how == "pytorch_half_pixel" and resized == 1):
        start = Fraction(0)
    elif how == "tf_half_pixel_for_nn":
        start += half
    elif how == "half_pixel_symmetric":
        start += (size - resized / scale) / 2
    unit = math.lcm(slope.denominator, start.denominator)
    parts = np.arange(resized, dtype=object) * int(slope * unit) + int(start * unit)
    return (parts // unit).astype(np.int64), (parts % unit / unit).astype(float)


def _filter(keys: ResizeKeys, distance: Array) -> Array:
    if keys.mode == "linear":
        return np.asarray(np.maximum(1 - distance, 0))
    a = keys.cubic_coeff_a
    near, far = np.polyval([a + 2, -a - 3, 0, 1], distance), np.polyval([1, -5, 8, -4], distance)
    return np.where(distance < 1, near, np.where(distance < 2, a * far, 0))


def taps_along(keys: ResizeKeys, size: int, resized: int, given: Fraction | None) -> _Taps:
    scale = given or Fraction(resized, size)
    whole, fraction = _places(keys, size, resized, scale)
    if keys.mode == "nearest":
        limit = {"floor": 1, "ceil": 0}.get(keys.nearest_mode, 0.5)
        rises = fraction >= limit if keys.nearest_mode == "round_prefer_ceil" else fraction > limit
        points = np.clip(whole + rises, 0, size - 1)
        return _Taps(resized, np.arange(resized), points, np.ones(resized), np.zeros(resized))
    squeeze = min(scale, Fraction(1)) if keys.antialias else Fraction(1)
    radius = math.ceil((2 if keys.mode == "cubic" else 1) / squeeze)
    steps = np.arange(1 - radius, radius + 1)
    points, distance = whole[:, None] + steps, np.abs(steps - fraction[:, None])
    is_tap = distance < radius
    is_counted = is_tap & ((points >= 0) & (points < size) | (not keys.exclude_outside))
    weights = _filter(keys, distance * float(squeeze)) * is_counted
    errors = _WEIGHT_ROUNDINGS * max(abs(keys.cubic_coeff_a), 1) * is_counted
    if keys.antialias or keys.exclude_outside:
        total = weights.sum(1, keepdims=True)
        divisor = np.where(np.abs(total) < _TINY_TOTAL, np.nan, total)
        weights = np.nan_to_num(weights / divisor)
        errors = (errors + np.abs(weights) * errors.sum(1, keepdims=True)) / np.abs(divisor)
        errors[~is_counted.any(1)] = 0
    outputs, points = np.nonzero(is_tap)[0], np.clip(points, 0, size - 1)[is_tap]
    return _Taps(resized, outputs, points, weights[is_tap], errors[is_tap])


def reference(keys: ResizeKeys, inputs: Sequence[Array], sizes: Sizes) -> Reference:
    with np.errstate(all="ignore"):
        exact = inputs[0].astype(np.float64)
        # What a NaN or an infinity gives at a weight of about 0, or at an edge, is left open.
        is_finite = np.isfinite(exact)
        magnitude, error = np.where(is_finite, np.abs(exact), 0), np.zeros(exact.shape)
        is_open, was_finite = np.zeros(exact.shape), is_finite.all()
        given = keys.spatial_dims, extents_of(keys, sizes), keys.ratios
        for dim, (size, resized), scale in zip(*given, strict=True):
            taps = taps_along(keys, size, resized, scale)
            if keys.op == "resize_grad":
                taps = replace(taps, count=size, written=taps.read, read=taps.written)
            count, sizes_of = taps.longest, np.abs(taps.weights)
            roundings = count / 2 + 1 if count <= _PLAIN_SUM else sum_roundings(count)
            error = taps.apply(sizes_of, error + magnitude * roundings, dim)
            error += taps.apply(taps.errors, magnitude, dim)
            if not was_finite and keys.mode != "nearest":
                is_open = taps.apply(np.ones(len(sizes_of)), is_open + np.isinf(exact), dim)
                is_open += taps.apply((sizes_of < 1e-6) * 1.0, np.isnan(exact), dim)
            exact, magnitude = (
                taps.apply(taps.weights, exact, dim),
                taps.apply(sizes_of, magnitude, dim),
            )
        is_free = np.isnan(error) | (is_open > 0 if is_open.shape == exact.shape else False)
        expected = _expected(keys, exact, error, inputs[1:])
    also_right = expected.also_right or (lambda got: is_free)
    return Reference((replace(expected, also_right=lambda got: is_free | also_right(got)),))


def _expected(keys: ResizeKeys, exact: Array, error: Array, operands: Sequence[Array]) -> Expected:
    steps = getattr(keys, "post_ops", ())
    if keys.mode == "nearest" and keys.op == "resize":
        error = np.zeros(exact.shape)
    if keys.dtype.is_float:
        by_channel = [
            -1 if dim == keys.channel_dim % exact.ndim else 1 for dim in range(exact.ndim)
        ]
        shaped = [x.reshape(by_channel) if x.ndim == 1 and x.size else x for x in operands]
        return after_post_ops(steps if exact.size else (), keys.dtype, exact, error, shaped)
    slack = bounded(exact, keys.dtype, error).error
    low, nearest, high = (
        np.rint(np.clip(x, 0, 255)).astype(np.uint8) for x in (exact - slack, exact, exact + slack)
    )
    return Expected(
        nearest, also_right=lambda got: (low <= got) & (got <= high), is_open=low != high
    )
