"""Pooling in plain NumPy, over lists of each window's points. Shares nothing with the plans."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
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
    at_any_scale,
    random_values,
    resolved,
    rounded,
    sum_error,
    sum_roundings,
    two_largest,
)
from opsmith.ops.pool.keys import ForwardKeys, LpGradientKeys, LpKeys, MaxKeys, PoolKeys
from opsmith.ops.windows.oracle import (
    Line,
    Taps,
    adaptive_lines,
    add_at,
    coordinates,
    propose_window,
    sliding_lines,
    with_zero_last,
)
from opsmith.plan.model import Tensor


class Windows:
    """A call's windows, and moving between its layout and [N * C, points]."""

    def __init__(self, keys: PoolKeys, sizes: Sizes) -> None:
        self.keys, self.shape = keys, resolved(keys.extents, sizes)
        (self.fixed_divisor,) = resolved([getattr(keys, "divisor", None) or 0], sizes)
        self.lines: list[Line] = (
            adaptive_lines(keys, keys.output_shape or (), sizes)
            if keys.kernel_shape is None
            else sliding_lines(keys, keys.kernel_shape, sizes, keys.ceil_mode)
        )
        self.taps = Taps(self.lines)
        self.spatial, self.pooled = self.taps.spatial, self.taps.pooled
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
        if self.fixed_divisor:
            return np.full(self.taps.windows, self.fixed_divisor)
        counts_pads = getattr(self.keys, "count_include_pad", False)
        counts = (line.taps_within(counts_pads) for line in self.lines)
        return np.asarray(reduce(np.multiply.outer, counts)).reshape(-1).clip(1)


def propose(
    keys: PoolKeys, sizes: dict[str, Any], fixed: Collection[str], chance: Chance | None
) -> None:
    propose_window(keys, sizes, fixed, chance)
    if isinstance(name := getattr(keys, "divisor", None), str) and name not in fixed:
        sizes[name] = max(sizes.get(name, 1), 1)
    if keys.block and isinstance(keys.extents[-1], str):
        sizes[keys.extents[-1]] = keys.block


def terms(keys: PoolKeys, sizes: Sizes) -> int:
    """How many taps there are for each output."""
    spatial = resolved([keys.extents[dim] for dim in keys.spatial_dims], sizes)
    if keys.kernel_shape is None:
        counts = resolved(keys.per_axis(keys.output_shape or ()), sizes)
        taps = [size // count + 1 for size, count in zip(spatial, counts, strict=True)]
        return math.prod(taps) if isinstance(keys, ForwardKeys) else 1
    taps = list(resolved(keys.per_axis(keys.kernel_shape), sizes))
    strides = resolved(keys.per_axis(keys.strides), sizes)
    if isinstance(keys, ForwardKeys):
        return math.prod(taps)
    return math.prod(-(-count // stride) for count, stride in zip(taps, strides, strict=True))


def long_sums(keys: PoolKeys, inputs: int) -> Iterator[dict[str, Any]]:
    """Values for calls whose windows are long on one axis, where the spec leaves that open."""
    if not isinstance(keys, ForwardKeys) or isinstance(keys, MaxKeys):
        return
    windows = keys.per_axis(keys.kernel_shape or keys.output_shape or ())
    names = [entry for entry in (*keys.extents, *windows) if isinstance(entry, str)]
    for dim, window in zip(keys.spatial_dims, windows, strict=True):
        sizes = dict.fromkeys(names, 1) | {n: 2 for n in keys.extents[-1:] if isinstance(n, str)}
        if isinstance(long := keys.extents[dim], str):
            sizes[long] = max(inputs // 4 // max(math.prod(resolved(keys.extents, sizes)), 1), 1)
        if keys.kernel_shape is None:
            yield sizes
        elif isinstance(window, str):
            yield sizes | {window: resolved([long], sizes)[0]}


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
        picked = np.full((windows.planes, windows.taps.windows), -1)
        for some, taps, points in windows.taps.blocks(windows.planes):
            if flavour == "plain":  # -1 only for a window that is wholly in the padding
                points = np.where(points < 0, points.max(1, keepdims=True), points)
            if flavour == "peaked":  # so that many windows share a point
                drawn = (points * 40503 % 65521 - (points < 0) * 65521).argmax(1)
            else:
                drawn = rng.integers(0, taps.stop - taps.start, (windows.planes, len(points)))
            picked[:, some] = np.maximum(picked[:, some], points[np.arange(len(points)), drawn])
        return windows.lay_out(picked, windows.pooled).reshape(-1)
    if isinstance(keys, LpKeys) and flavour == "wide" and keys.p > 1 and not keys.post_ops:
        return at_any_scale(tensor.dtype, count, rng)
    # A gradient's inputs need not agree, so their ratios could overflow.
    is_tame = keys.op.startswith("lp") and flavour in ("peaked", "wide")
    made = random_values(tensor.dtype, count, rng, "plain" if is_tame else flavour)
    if is_tame and flavour == "peaked":
        made[:] = 0.1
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
        elif isinstance(keys, LpKeys):
            exact, error = _norms(keys, windows, x)
        else:
            exact, error = _sums(keys, windows, x)
        exact, error = (windows.lay_out(array, windows.pooled) for array in (exact, error))
        if isinstance(keys, MaxKeys) and not keys.post_ops:
            return Reference((Expected(exact.astype(x.dtype)), *extra))
        operands = [windows.by_channel(item) if item.ndim == 1 else item for item in inputs[1:]]
        out = after_post_ops(keys.post_ops, keys.dtype, exact.astype(np.float64), error, operands)
        return Reference((out, *extra))


def _maxima(keys: MaxKeys, windows: Windows, x: Array) -> tuple[Array, Array]:
    x = x.astype(np.float32) if keys.dtype.is_half else x
    best = np.full((len(x), windows.taps.windows), keys.dtype.least, x.dtype)
    places = np.full(best.shape, -1)
    for some, _, points in windows.taps.blocks(len(x)):
        taps, old = (
            np.where(points >= 0, x[:, points], best.dtype.type(keys.dtype.least)),
            best[:, some],
        )
        value = taps.max(-1)
        first = (((taps == value[..., None]) | np.isnan(taps)) & (points >= 0)).argmax(-1)
        place = points[np.arange(len(points)), first]
        beats = (places[:, some] < 0) | (value > old) | (np.isnan(value) & ~np.isnan(old))
        places[:, some] = np.where(beats & (place >= 0), place, places[:, some])
        best[:, some] = np.where(beats & (place >= 0), value, old)
    if keys.indices == "flat":
        along = coordinates(np.maximum(places, 0), windows.spatial)
        within = np.ravel_multi_index(
            along, windows.spatial, order="F" if keys.storage_order else "C"
        )
        places = np.where(places < 0, -1, within + np.arange(len(x))[:, None] * x.shape[1])
    return best, places


def _norms(keys: LpKeys, windows: Windows, x: Array) -> tuple[Array, Array]:
    sizes = np.abs(with_zero_last(x, np.float64))
    total, peak = np.zeros((2, len(x), windows.taps.windows))
    for some, _, points in windows.taps.blocks(len(x)):
        peak[:, some] = np.maximum(peak[:, some], sizes[:, points].max(-1))
    unit = np.where(np.isfinite(peak) & (peak > 0), peak, 1)
    for some, _, points in windows.taps.blocks(len(x)):
        total[:, some] += ((sizes[:, points] / unit[:, some, None]) ** keys.p).sum(-1)
    norm = total ** (1 / keys.p) * unit
    roundings = sum_roundings(windows.taps.count) + 32  # OpenCL allows pow 16 units
    return norm, norm * roundings * max(1 / keys.p, 1)


def _sums(keys: ForwardKeys, windows: Windows, x: Array) -> tuple[Array, Array]:
    padded, count = with_zero_last(x, np.float64), windows.taps.count
    total, magnitude = np.zeros((2, len(x), windows.taps.windows))
    is_long = count > 2**12  # where a peak's own rounding would hide a lost carry
    largest = np.zeros((*total.shape, 2 * is_long))
    for some, _, points in windows.taps.blocks(len(x)):
        part = padded[:, points]
        total[:, some] += part.sum(-1)
        magnitude[:, some] += np.abs(part, out=part).sum(-1)
        if is_long:
            largest[:, some] = two_largest(np.concatenate([largest[:, some], part], -1))
    error = (
        sum_error(keys.dtype, count, magnitude, largest)
        if is_long
        else magnitude * sum_roundings(count)
    )
    return total / windows.divisors, error / windows.divisors


def _gradient(keys: PoolKeys, windows: Windows, inputs: Sequence[Array]) -> Expected:
    grad, *forward = map(windows.flatten, inputs)
    count, divisors = math.prod(windows.spatial), windows.divisors
    total, magnitude = np.zeros((2, len(grad), count + 1))
    overlaps = np.zeros(count + 1, np.int32)
    for some, taps, points in windows.taps.blocks(len(grad)):
        np.add.at(overlaps, points.reshape(-1), np.int32(1))
        sent = grad[:, some, None].astype(np.float64)
        if isinstance(keys, LpGradientKeys):
            x, norm = (
                array.astype(float) for array in (forward[0][:, points], forward[1][:, some, None])
            )
            slope = np.sign(x) * np.abs(x / norm) ** (keys.p - 1)
            sent = np.where((norm == 0) | (x == 0), 0, sent * slope)
        elif keys.op == "avg_pool_grad":
            sent /= divisors[some, None]
        elif taps.start == 0:
            points = forward[0][:, some, None]
        else:
            continue
        add_at(total, points, sent)
        add_at(magnitude, points, np.abs(sent))
    total, magnitude = (windows.lay_out(x[:, :-1], windows.spatial) for x in (total, magnitude))
    own = 20 if isinstance(keys, LpGradientKeys) else 2  # OpenCL allows pow 16 units
    return rounded(total, keys.dtype, magnitude, sum_roundings(int(overlaps[:-1].max())) + own)
