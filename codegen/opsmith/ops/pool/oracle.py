"""Pooling in plain NumPy, over lists of each window's points. Shares nothing with the plans."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import reduce
from typing import Any

import numpy as np

from opsmith.ops.oracle import (
    Array,
    Chance,
    Expected,
    Flavour,
    Reference,
    Sizes,
    after_post_ops,
    random_values,
    resolved,
    rounded,
    sum_roundings,
)
from opsmith.ops.pool.keys import ForwardKeys, LpGradientKeys, LpKeys, MaxKeys, PoolKeys
from opsmith.ops.windows.oracle import (
    Line,
    adaptive_lines,
    flat_points,
    propose_window,
    sliding_lines,
)
from opsmith.plan.model import Tensor


class Windows:
    """A call's windows, and moving between its layout and [N * C, points]."""

    def __init__(self, keys: PoolKeys, sizes: Sizes) -> None:
        self.keys, self.shape = keys, resolved(keys.extents, sizes)
        self.lines: list[Line] = (
            adaptive_lines(keys, keys.output_shape or (), sizes)
            if keys.kernel_shape is None
            else sliding_lines(keys, keys.kernel_shape, sizes, keys.ceil_mode)
        )
        self.points = flat_points(self.lines)
        self.spatial = [line.size for line in self.lines]
        self.pooled = [len(line.points) for line in self.lines]
        self.planes = math.prod(
            n for dim, n in enumerate(self.shape) if dim not in keys.spatial_dims
        )

    def flatten(self, array: Array) -> Array:
        dims = self.keys.spatial_dims
        points = math.prod(array.shape[dim] for dim in dims)
        return np.moveaxis(array, dims, range(-len(dims), 0)).reshape(self.planes, points)

    def lay_out(self, flat: Array, spatial: Sequence[int]) -> Array:
        dims = self.keys.spatial_dims
        others = [n for dim, n in enumerate(self.shape) if dim not in dims]
        return np.ascontiguousarray(
            np.moveaxis(flat.reshape(*others, *spatial), range(-len(dims), 0), dims)
        )

    def by_channel(self, operand: Array) -> Array:
        """A [C] operand, shaped to broadcast over the layout."""
        dims = self.keys.spatial_dims
        return operand.reshape(
            [1 if dim == 0 or dim in dims else n for dim, n in enumerate(self.shape)]
        )

    @property
    def divisors(self) -> Array:
        counts_pads = getattr(self.keys, "count_include_pad", False)
        counts = ((line.inside_pads if counts_pads else line.inside).sum(1) for line in self.lines)
        return np.asarray(reduce(np.multiply.outer, counts)).reshape(-1).clip(1)


def propose(
    keys: PoolKeys, sizes: dict[str, Any], fixed: Collection[str], chance: Chance | None
) -> None:
    propose_window(keys, sizes, fixed, chance)
    if keys.block and isinstance(keys.extents[-1], str):
        sizes[keys.extents[-1]] = keys.block


def values(
    keys: PoolKeys,
    tensor: Tensor,
    count: int,
    sizes: Sizes,
    rng: np.random.Generator,
    flavour: Flavour,
) -> Array:
    if tensor.name == "indices":  # any point of each window, as the forward op might give
        windows = Windows(keys, sizes)
        taps = rng.integers(0, windows.points.shape[1], (windows.planes, len(windows.points)))
        picked = windows.points[np.arange(len(windows.points)), taps]
        if flavour == "plain":  # -1 only for a window that is wholly in the padding
            picked = np.where(picked < 0, windows.points.max(1), picked)
        return windows.lay_out(picked, windows.pooled).reshape(-1)
    made = random_values(tensor.dtype, count, rng, flavour)
    if tensor.name == "pooled":
        return np.abs(made)
    if flavour == "special" and getattr(keys, "indices", "none") != "none":  # many ties
        return (np.round(made) if tensor.dtype.is_float else made // 64).astype(made.dtype)
    return made


def reference(keys: PoolKeys, inputs: Sequence[Array], sizes: Sizes) -> Reference:
    windows = Windows(keys, sizes)
    with np.errstate(all="ignore"):
        if not isinstance(keys, ForwardKeys):
            return Reference((_gradient(keys, windows, inputs),))
        x = windows.flatten(inputs[0])
        extra: tuple[Expected, ...] = ()
        if isinstance(keys, MaxKeys):
            exact, places = _maxima(keys, windows, x)
            error = np.zeros(exact.shape)
            extra = (Expected(windows.lay_out(places, windows.pooled)),) * (keys.indices != "none")
        else:
            exact, error = _sums(keys, windows, x)
        exact, error = (windows.lay_out(array, windows.pooled) for array in (exact, error))
        if isinstance(keys, MaxKeys) and not keys.post_ops:
            return Reference((Expected(exact.astype(x.dtype)), *extra))
        operands = [windows.by_channel(item) if item.ndim == 1 else item for item in inputs[1:]]
        exact, error = after_post_ops(keys.post_ops, exact.astype(np.float64), error, operands)
        return Reference((rounded(exact, keys.dtype, error, 1), *extra))


def _maxima(keys: MaxKeys, windows: Windows, x: Array) -> tuple[Array, Array]:
    x = x.astype(np.float32) if keys.dtype.is_half else x
    best = np.full((len(x), len(windows.points)), keys.dtype.least, x.dtype)
    places = np.full(best.shape, -1)
    for points in windows.points.T:
        value = x[:, points]
        wins = (points >= 0) & ((places < 0) | (value > best) | (np.isnan(value) & ~np.isnan(best)))
        best, places = np.where(wins, value, best), np.where(wins, points, places)
    if keys.indices == "flat":
        coordinates = np.unravel_index(np.maximum(places, 0), windows.spatial)
        within = np.ravel_multi_index(
            coordinates, windows.spatial, order="F" if keys.storage_order else "C"
        )
        places = np.where(places < 0, -1, within + np.arange(len(x))[:, None] * x.shape[1])
    return best, places


def _sums(keys: ForwardKeys, windows: Windows, x: Array) -> tuple[Array, Array]:
    terms = np.zeros((len(x), x.shape[1] + 1))  # the last is read for -1
    terms[:, :-1] = np.abs(x.astype(np.float64)) ** keys.p if isinstance(keys, LpKeys) else x
    total, magnitude = np.zeros((2, len(x), len(windows.points)))
    for points in np.array_split(windows.points, min(windows.points.shape[1], 32), axis=1):
        part = terms[:, points]
        total += part.sum(-1)
        magnitude += np.abs(part).sum(-1)
    roundings = sum_roundings(windows.points.shape[1])
    if isinstance(keys, LpKeys):
        norm = total ** (1 / keys.p)
        return norm, norm * (roundings + 32) * max(1 / keys.p, 1)  # OpenCL allows pow 16 units
    return total / windows.divisors, magnitude / windows.divisors * roundings


def _gradient(keys: PoolKeys, windows: Windows, inputs: Sequence[Array]) -> Expected:
    grad, count = windows.flatten(inputs[0]).astype(np.float64), math.prod(windows.spatial)
    rows = np.arange(len(grad))[:, None] * (count + 1) + 1  # with a place in front for -1
    is_max = keys.op == "max_pool_grad"
    targets = [windows.flatten(inputs[1])] if is_max else list(windows.points.T)
    total, magnitude = np.zeros((2, len(grad) * (count + 1)))
    for points in targets:
        terms = grad / windows.divisors if keys.op == "avg_pool_grad" else grad
        if isinstance(keys, LpGradientKeys):
            x, norm = (windows.flatten(array).astype(np.float64) for array in inputs[1:])
            slope = np.sign(x[:, points]) * np.abs(x[:, points] / norm) ** (keys.p - 1)
            terms = np.where((norm == 0) | (x[:, points] == 0), 0, grad * slope)
        np.add.at(total, (rows + points).reshape(-1), terms.reshape(-1))
        np.add.at(magnitude, (rows + points).reshape(-1), np.abs(terms).reshape(-1))
    total, magnitude = (
        windows.lay_out(array.reshape(-1, count + 1)[:, 1:], windows.spatial)
        for array in (total, magnitude)
    )
    own = 20 if isinstance(keys, LpGradientKeys) else 2  # OpenCL allows pow 16 units
    overlaps = np.bincount(windows.points.reshape(-1) + 1)[1:].max(initial=0)
    return rounded(total, keys.dtype, magnitude, sum_roundings(int(overlaps)) + own)
