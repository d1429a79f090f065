"""Inputs as a kernel's `workload` describes them. Real indices are seldom uniform."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from opsmith.errors import UsageError
from opsmith.ops.examples import by_symbol
from opsmith.ops.oracle import Array, Sizes
from opsmith.plan.expr import evaluate
from opsmith.planner import Planned
from opsmith.validate import cases

_SEGMENT_POWER = 0.7  # about that of the degrees in a citation graph
_WAVE_HEIGHT = 0.04  # of a half extent


def timed_inputs(item: Planned, sizes: Sizes) -> list[Array]:
    signature, words = item.plan.signature, item.keys.workload
    inputs, rng = cases.make_inputs(item, cases.Case(sizes)), np.random.default_rng(0)
    by_name = dict(zip((tensor.name for tensor in signature.inputs), inputs, strict=True))
    for limit in signature.index_limits:
        array, lengths = by_name[limit.tensor], evaluate(limit.lengths, by_symbol(sizes))
        if limit.are_offsets:
            _draw_offsets(array, lengths[0], words, rng)
        else:
            tuples = array if len(lengths) > 1 else array[..., None]
            rows = _rows(tuples.shape[:-1], math.prod(lengths), words, rng)
            if rows is not None:
                tuples[...] = np.stack(np.unravel_index(rows, lengths), axis=-1)
    if "smooth" in words and "grid" in by_name:
        _draw_warp(by_name["grid"], rng)
    return inputs


def _draw_warp(grid: Array, rng: np.random.Generator) -> None:
    """Each point moves from its own place by a few slow waves, as in an optical flow."""
    places = np.meshgrid(*(np.linspace(-1, 1, n) for n in grid.shape[1:-1]), indexing="ij")[::-1]
    for sample in grid:
        for axis, own in enumerate(places):
            waves = (np.sin(x * rng.uniform(1, 6) + rng.uniform(0, 6)) for x in places)
            sample[..., axis] = own + _WAVE_HEIGHT * sum(waves)


def _draw_offsets(
    offsets: Array, entries: int, words: Collection[str], rng: np.random.Generator
) -> None:
    segments = len(offsets) - 1
    if "even" in words:
        offsets[:] = np.arange(segments + 1) * entries // max(segments, 1)
    elif "power_law" in words and segments:
        lengths = rng.multinomial(entries, _shares(segments, _SEGMENT_POWER, rng))
        offsets[:] = np.cumsum([0, *lengths])


def _rows(
    shape: tuple[int, ...], length: int, words: Collection[str], rng: np.random.Generator
) -> Array | None:
    """None where the usual, uniform ones will do."""
    if "distinct" in words:
        if math.prod(shape) > length:
            raise UsageError(f"workload: {math.prod(shape)} indices below {length} cannot differ")
        return rng.choice(length, shape, replace=False)
    if "zipf" in words:
        return rng.choice(length, shape, p=_shares(length, 1, rng))
    if "sorted" in words:
        return np.sort(rng.integers(0, length, math.prod(shape))).reshape(shape)
    return _relative_positions(shape, length) if "relative" in words else None


def _shares(count: int, power: float, rng: np.random.Generator) -> Array:
    """That fall with a power of their rank, in random order."""
    weights = rng.permutation(np.arange(1.0, count + 1) ** -power)
    return np.asarray(weights / weights.sum())


def _relative_positions(shape: tuple[int, ...], buckets: int) -> Array:
    """As in T5's attention: one bucket for each near distance, and then ever wider ones."""
    queries, keys = (1, 1, *shape)[-2:]
    gaps, side = np.arange(keys) - np.arange(queries)[:, None], max(buckets // 2, 1)
    near = max(side // 2, 1)
    far = near + np.log2(np.maximum(abs(gaps), near) / near) * near // 4
    found = np.minimum(np.minimum(abs(gaps), far), side - 1) + (gaps > 0) * (buckets - side)
    return np.resize(found.astype(np.int64), shape)
