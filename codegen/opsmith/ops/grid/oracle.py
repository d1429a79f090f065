"""Grid sample in plain NumPy, a corner at a time. Shares nothing with the plans."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from opsmith.ops.grid.keys import GridKeys
from opsmith.ops.oracle import (
    LONGEST_LOOP,
    Array,
    Chance,
    Expected,
    Flavour,
    Reference,
    Sizes,
    random_values,
    resolved,
    rounded,
)
from opsmith.ops.segments.oracle import MOST_ROUNDINGS
from opsmith.plan.model import Tensor

_WEIGHT_ROUNDINGS = 8  # of 1, by which a cubic's weight or slope may be off
_FAR = 2**20  # cells outside the image, beyond which a reflection may land anywhere


def propose(
    keys: GridKeys, sizes: dict[str, Any], fixed: Collection[str], chance: Chance | None
) -> None:
    batch, *_, coordinates = keys.grid_extents
    spatial = keys.spatial(keys.extents)
    wanted: dict[int | str, int] = {x: max(sizes[x], 1) for x in spatial if isinstance(x, str)}
    wanted |= {batch: resolved(keys.extents[:1], sizes)[0], coordinates: len(keys.spatial_dims)}
    sizes.update({x: n for x, n in wanted.items() if isinstance(x, str) and x not in fixed})


def terms(keys: GridKeys, sizes: Sizes) -> int:
    corners = {"nearest": 1, "linear": 2, "cubic": 4}[keys.mode] ** len(keys.spatial_dims)
    if keys.op == "grid_sample":
        return int(corners * 4)
    cells = math.prod(keys.spatial(resolved(keys.extents, sizes)))
    return int(corners * 16 * math.prod(resolved(keys.grid_extents[1:-1], sizes)) // max(cells, 1))


def long_sums(keys: GridKeys, inputs: int) -> Iterator[dict[str, Any]]:
    if keys.op == "grid_sample_grad":
        channels, points = keys.extents[keys.channel_dim], keys.grid_extents[-2]
        for name, most in ((channels, LONGEST_LOOP), (points, inputs)):
            if isinstance(name, str):
                yield {name: min(inputs // 32, most)}


def values(
    keys: GridKeys,
    tensor: Tensor,
    count: int,
    sizes: Sizes,
    rng: np.random.Generator,
    flavour: Flavour,
) -> Array:
    if tensor.name != "grid":
        made = random_values(tensor.dtype, count, rng, flavour)
        return np.full_like(made, 0.1) if flavour == "peaked" and tensor.name == "grad" else made
    if flavour == "plain":
        return rng.uniform(-1.1, 1.1, count).astype(tensor.dtype.numpy)
    if flavour == "peaked":  # most points share their corners
        return np.where(rng.random(count) < 0.9, 0.3, -1).astype(tensor.dtype.numpy)
    return random_values(tensor.dtype, count, rng, flavour)


class _Tap(NamedTuple):
    """Along one axis, for every point."""

    cell: Array
    weight: Array
    slope: Array
    counts: Array


def _places(keys: GridKeys, coordinates: Array, size: int) -> Array:
    """In the kernels' own precision, since the nearest cell and a slope can jump."""
    kind: Any = np.float64 if keys.dtype.size == 8 else np.float32
    scaled = (coordinates.astype(kind) + kind(1)) * kind((size - keys.align_corners) / 2)
    places = (scaled - kind(0 if keys.align_corners else 0.5)).astype(np.float64)
    return np.asarray(np.clip(np.nan_to_num(places, nan=-1e18), -1e18, 1e18))


def _taps(keys: GridKeys, places: Array, size: int) -> list[_Tap]:
    whole = np.rint(places) if keys.mode == "nearest" else np.floor(places)
    taps = []
    for step in {"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}[keys.mode]:
        cell, distance = whole.astype(np.int64) + step, np.abs(places - whole - step)
        is_far = step in (-1, 2)
        cubic = np.array([-0.75, 3.75, -6, 3] if is_far else [1.25, -2.25, 0, 1])
        curve = {"nearest": np.array([0, 1]), "linear": np.array([-1, 1])}.get(keys.mode, cubic)
        slope = np.polyval(np.polyder(curve), distance) * (-1 if step > 0 else 1)
        counts = (cell >= 0) & (cell < size) | (keys.padding_mode != "zeros")
        if keys.padding_mode == "reflection":
            period = 2 * (size - keys.align_corners)
            cell %= max(period, 1)
            cell = np.minimum(cell, period - cell - (not keys.align_corners))
        slope = slope * (size - keys.align_corners) / 2
        taps.append(_Tap(np.clip(cell, 0, size - 1), np.polyval(curve, distance), slope, counts))
    if keys.mode == "linear" and keys.padding_mode != "zeros" and keys.op.endswith("grad"):
        return _one_sided(taps[0], taps[1], places == whole, size)
    return taps


def _one_sided(own: _Tap, other: _Tap, is_on_cell: Array, size: int) -> list[_Tap]:
    """Just on a cell, the slope is that to the image's next one, or 0 at an edge."""
    is_flat = is_on_cell & ((own.cell == 0) | (own.cell == size - 1))
    is_mirrored = is_on_cell & ~is_flat & (other.cell < own.cell)
    slope = other.slope * np.select([is_flat, is_mirrored], [0, -1], 1)
    cell = np.where(is_mirrored, own.cell + 1, other.cell)
    return [own._replace(slope=-slope), other._replace(cell=cell, slope=slope)]


class _Call:
    """Images are [samples, places, channels] here."""

    def __init__(self, keys: GridKeys, x: Array, grid: Array) -> None:
        self.keys, self.x, self.sizes = keys, self.flat(keys, x), keys.spatial(x.shape)[::-1]
        points = grid.reshape(len(grid), math.prod(grid.shape[1:-1]), grid.shape[-1])
        self.places = [_places(keys, points[..., n], size) for n, size in enumerate(self.sizes)]
        self.sample = np.broadcast_to(np.arange(len(grid))[:, None], points.shape[:2])
        self.slack = _WEIGHT_ROUNDINGS if keys.mode == "cubic" else 1
        is_far = [
            (at < -_FAR) | (at > size + _FAR)
            for at, size in zip(self.places, self.sizes, strict=True)
        ]
        self.is_lost = np.any(is_far, 0) & (keys.padding_mode == "reflection")

    @staticmethod
    def flat(keys: GridKeys, image: Array) -> Array:
        last = np.moveaxis(image, keys.channel_dim, -1).astype(np.float64)
        return last.reshape(len(last), math.prod(last.shape[1:-1]), last.shape[-1])

    def shaped(self, flat: Array, extents: Sequence[int]) -> Array:
        image = flat.reshape(len(flat), *extents, flat.shape[-1])
        return np.moveaxis(image, -1, self.keys.channel_dim)

    def corners(self) -> Iterator[tuple[Array, Array, Sequence[_Tap]]]:
        """Each one's cell, whether it counts, and its taps."""
        along = [_taps(self.keys, *pair) for pair in zip(self.places, self.sizes, strict=True)]
        for taps in product(*along):
            cell = np.ravel_multi_index([tap.cell for tap in taps[::-1]], self.sizes[::-1])
            yield np.asarray(cell), np.all([tap.counts for tap in taps], 0), taps

    def terms(self, values: Array, factor: Array, counts: Array, scale: float = 1) -> Array:
        """Stacked: the terms, their sizes, their errors in roundings, and 1 where they are open.

        Infinities may cancel or not, and what a factor of about 0 makes of a NaN is open too.
        """
        factor, counts = factor[..., None], counts[..., None]
        sizes = np.nan_to_num(np.abs(values), nan=0, posinf=0)
        is_open = np.isinf(values) | (np.isnan(values) & (np.abs(factor) < 1e-6 * max(scale, 1)))
        errors = sizes * (np.abs(factor) * 4 + self.slack * len(self.sizes) * scale)
        found = np.stack([factor * values, np.abs(factor) * sizes, errors, is_open])
        return np.where(counts, found, 0)

    def expected(self, sums: Array, roundings: Any, shape: Any) -> Expected:
        exact, sizes, errors, is_open = sums
        result = rounded(shape(exact), self.keys.dtype, shape(errors + sizes * roundings), 1)
        is_free = shape(is_open > 0)
        return replace(result, also_right=lambda got: is_free)


def _weight(taps: Sequence[_Tap], sloping: int | None = None) -> Array:
    return np.asarray(
        np.prod([x.slope if n == sloping else x.weight for n, x in enumerate(taps)], 0)
    )


def _sampled(call: _Call, sloping: int | None = None) -> Array:
    scale = 1 if sloping is None else call.sizes[sloping]
    sums = np.zeros((4, *call.sample.shape, call.x.shape[-1]))
    for cell, counts, taps in call.corners():
        sums += call.terms(call.x[call.sample, cell], _weight(taps, sloping), counts, scale)
    sums[3, call.is_lost] = 1
    return sums


def _by_grid(call: _Call, grad: Array, shape: Sequence[int]) -> Expected:
    found = np.zeros((4, *call.sample.shape, len(call.sizes)))
    sizes = np.nan_to_num(np.abs(grad), nan=0, posinf=0)
    for axis in range(len(call.sizes) * (call.keys.mode != "nearest")):
        slopes, *bounds, is_open = _sampled(call, axis)
        parts = slopes * grad, *(bound * sizes for bound in bounds), is_open + np.isinf(grad)
        found[..., axis] = [part.sum(-1) for part in parts]
    plain = min(grad.shape[-1], MOST_ROUNDINGS)
    return call.expected(found, plain + _corner_roundings(call), lambda x: x.reshape(shape))


def _by_x(call: _Call, grad: Array) -> Expected:
    # One at a time, doubles would drift further than the kernels may.
    sums = np.zeros((4, *call.x.shape), np.longdouble if call.keys.dtype.size == 8 else float)
    hits = np.zeros(call.x.shape[:2])
    for cell, counts, taps in call.corners():
        for total, part in zip(sums, call.terms(grad, _weight(taps), counts), strict=True):
            np.add.at(total, (call.sample, cell), part)
        np.add.at(hits, (call.sample, cell), counts)
    sums[3, call.is_lost.any(1)] = 1
    # Atomics add one share at a time.
    roundings = np.minimum(hits, MOST_ROUNDINGS) if call.keys.deterministic else hits
    extents = call.sizes[::-1]
    return call.expected(
        sums.astype(float), roundings[..., None], lambda x: call.shaped(x, extents)
    )


def _corner_roundings(call: _Call) -> float:
    return float({"nearest": 0, "linear": 2, "cubic": 4}[call.keys.mode] ** len(call.sizes) / 2)


def reference(keys: GridKeys, inputs: Sequence[Array], sizes: Sizes) -> Reference:
    *grads, x, grid = inputs
    with np.errstate(all="ignore"):
        call = _Call(keys, x, grid)
        if grads:
            grad = call.flat(keys, grads[0])
            return Reference((_by_x(call, grad), _by_grid(call, grad, grid.shape)))
        sums, extents = _sampled(call), grid.shape[1:-1]
        roundings = _corner_roundings(call)
        return Reference((call.expected(sums, roundings, lambda x: call.shaped(x, extents)),))
