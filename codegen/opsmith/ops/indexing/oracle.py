"""Gather and scatter in plain NumPy, and inputs to try them on. Shares nothing with the plans."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opsmith.ops.indexing.keys import (
    AxisKeys,
    GatherKeys,
    IndexingKeys,
    RowKeys,
    ScatterKeys,
    TupleKeys,
    UpdatingKeys,
)
from opsmith.ops.oracle import (
    Array,
    Chance,
    Expected,
    Flavour,
    Reference,
    Sizes,
    agrees,
    any_shape,
    factors,
    laid_out,
    leaves_range,
    moved,
    nearest,
    random_indices,
    random_values,
    resolved,
    rounded,
    with_ignored,
)
from opsmith.ops.quantised.formats import Format
from opsmith.ops.quantised.oracle import dequantised, propose_rows, quantised, random_rows
from opsmith.plan.model import Tensor

_SUM_ROUNDINGS = 320  # allowed to a sum of any length that keeps its accuracy
_UFUNCS: dict[str, Any] = {
    "add": np.add,
    "mean": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}


def propose(
    keys: IndexingKeys, sizes: dict[str, Any], fixed: Collection[str], chance: Chance | None
) -> None:
    """Adjusts the `sizes` that are not `fixed` to make a valid call: a usual one, or by chance."""
    if isinstance(keys, RowKeys):
        propose_rows(keys, sizes, fixed)
    if isinstance(keys, TupleKeys):
        _propose_tuples(keys, sizes, fixed, chance)
    elif isinstance(keys, AxisKeys) and keys.max_rank is not None:
        _propose_any_rank(keys, keys.max_rank, sizes, fixed, chance)
    elif isinstance(keys, AxisKeys) and keys.by_element:
        _propose_extents(keys, sizes, fixed, chance)
    _propose_batch(keys, sizes, fixed)


def _propose_tuples(
    keys: TupleKeys, sizes: dict[str, Any], fixed: Collection[str], chance: Chance | None
) -> None:
    batch, given = keys.batch_dims, keys.indices_shape
    data = "data_shape" if "data_shape" in sizes else "out_shape"
    if keys.max_rank is not None and data not in fixed:
        least = batch + int(given[-1] if given else 1)
        sizes[data] = any_shape(least, keys.max_rank, sizes[data], chance)
    shape = _data_shape(keys, sizes)
    if given is None and "indices_shape" not in fixed:
        size = chance.pick(*range(1, len(shape) - batch + 1)) if chance else 1
        positions = any_shape(0, 2, sizes["indices_shape"], chance)[: 2 if chance else 1]
        sizes["indices_shape"] = (*shape[:batch], *positions, size)


def _propose_batch(keys: IndexingKeys, sizes: dict[str, Any], fixed: Collection[str]) -> None:
    data, shape = "data_shape" if "data_shape" in sizes else "out_shape", _data_shape(keys, sizes)
    for dim, name in enumerate((keys.indices_shape or ())[: min(keys.batch, len(shape))]):
        if isinstance(name, str) and name not in fixed:
            sizes[name] = shape[dim]
        elif keys.max_rank is not None:
            sizes[data] = shape = (*shape[:dim], *resolved([name], sizes), *shape[dim + 1 :])
        elif isinstance(extent := keys.extents[dim], str):
            sizes[extent] = resolved([name], sizes)[0]


def _propose_any_rank(
    keys: AxisKeys,
    max_rank: int,
    sizes: dict[str, Any],
    fixed: Collection[str],
    chance: Chance | None,
) -> None:
    data = "data_shape" if "data_shape" in sizes else "out_shape"
    batch = keys.batch
    least = batch + 1 if isinstance(keys.axis, str) else max(keys.axis + 1, batch - keys.axis)
    shape = sizes[data] if data in fixed else any_shape(least, max_rank, sizes[data], chance)
    if isinstance(keys.axis, str) and keys.axis not in fixed:
        axes = *range(batch - len(shape), 0), *range(batch, len(shape))
        sizes[keys.axis] = chance.pick(*axes) if chance else batch
    if "indices_shape" in sizes.keys() - fixed:
        indices = [*shape[:batch], *any_shape(0, 2, sizes["indices_shape"], chance)]
        if keys.by_element:
            narrow = chance and chance.pick(False, True)
            indices = [max(n - chance.pick(0, 0, 1), 1) if chance and narrow else n for n in shape]
            indices[keys.axis_in(len(shape), sizes)] = sizes["indices_shape"]
        sizes["indices_shape"] = tuple(indices)
    sizes[data] = shape


def _data_shape(keys: IndexingKeys, sizes: Sizes) -> tuple[int, ...]:
    if keys.max_rank is None:
        return resolved(keys.extents, sizes)
    return tuple(sizes["data_shape" if "data_shape" in sizes else "out_shape"])


def _propose_extents(
    keys: AxisKeys, sizes: dict[str, Any], fixed: Collection[str], chance: Chance | None
) -> None:
    rank = len(keys.extents)
    narrow = chance and chance.pick(False, False, True)
    indices = keys.indices_shape or tuple(f"i{dim}" for dim in range(rank))
    for dim, (extent, picked) in enumerate(zip(keys.extents, indices, strict=True)):
        margin = chance.pick(0, 1, 2) if chance and narrow else 0
        if dim == keys.axis_in(rank) or extent == picked:
            continue
        if isinstance(extent, str) and extent not in fixed:
            sizes[extent] = resolved([picked], sizes)[0] + margin
        elif isinstance(picked, str):
            sizes[picked] = max(resolved([extent], sizes)[0] - margin, 0)


def values(
    keys: IndexingKeys,
    tensor: Tensor,
    count: int,
    sizes: Sizes,
    rng: np.random.Generator,
    flavour: Flavour,
) -> Array:
    dtype, may_clash = tensor.dtype, flavour == "clashing" or not has_promise(keys)
    flavour = "peaked" if flavour == "clashing" else flavour
    if tensor.name == "data" and keys.rows:
        return random_rows(keys.rows.format, tensor, count, sizes, rng, flavour)
    if tensor.name != "indices":
        make = factors if getattr(keys, "reduction", "") == "mul" else random_values
        # Beside a peak, an update that went missing would be within the rounding error.
        return make(dtype, count, rng, "plain" if flavour == "peaked" else flavour)
    lengths = _indexed_lengths(keys, sizes)
    if tensor.view is not None:  # any element may be any coordinate
        flat = random_indices(dtype, count, min(lengths), rng, flavour)
    else:
        columns = [random_indices(dtype, count // len(lengths), n, rng, flavour) for n in lengths]
        flat = np.stack(columns, axis=-1).reshape(-1)
    if not may_clash and count and all(lengths):
        _spread(keys, laid_out(flat, tensor, sizes), lengths, sizes, rng)
    return with_ignored(flat, keys.ignore_index, rng)


def has_promise(keys: IndexingKeys) -> bool:
    return isinstance(keys, UpdatingKeys) and keys.unique_indices


def _indexed_lengths(keys: IndexingKeys, sizes: Sizes) -> tuple[int, ...]:
    shape = _data_shape(keys, sizes)
    if isinstance(keys, AxisKeys):
        return (shape[keys.axis_in(len(shape), sizes)],)
    assert isinstance(keys, TupleKeys)
    size = (keys.indices_shape or sizes["indices_shape"])[-1]
    return shape[keys.batch_dims : keys.batch_dims + int(size)]


def _spread(
    keys: IndexingKeys,
    indices: Array,
    lengths: tuple[int, ...],
    sizes: Sizes,
    rng: np.random.Generator,
) -> None:
    """Gives each index a place of its own, or else none. Bad ones stay bad, and signs stay too."""
    if isinstance(keys, TupleKeys):
        tuples, apart = indices, keys.batch_dims
    elif isinstance(keys, AxisKeys) and keys.by_element:
        last = np.moveaxis(indices, keys.axis_in(indices.ndim, sizes), -1)
        tuples, apart = last[..., None], indices.ndim - 1
    else:
        tuples, apart = indices[..., None], keys.batch
    rivals, places = tuples.shape[apart:-1], math.prod(lengths)
    chosen = rng.choice(max(places, math.prod(rivals)), rivals, replace=False)
    turns = rng.integers(0, places, (*tuples.shape[:apart], *[1] * len(rivals)))
    found = np.stack(np.unravel_index((chosen + turns) % places, lengths), axis=-1)
    limits = np.array(lengths)
    found = np.where(np.asarray(chosen)[..., None] < places, found - (tuples < 0) * limits, limits)
    np.copyto(tuples, found, "unsafe", where=(tuples >= -limits) & (tuples < limits))


def reference(keys: IndexingKeys, inputs: Sequence[Array], sizes: Sizes) -> Reference:
    shape, indices = _data_shape(keys, sizes), inputs[1]
    if keys.rows:  # then a place is a whole row's
        shape = shape[:-1]
    places, valid, ignored = _places(keys, shape, indices, sizes)
    is_bad = bool((~valid & ~ignored).any()) and (not keys.rows or _data_shape(keys, sizes)[-1] > 0)
    valid = valid & ~ignored
    if isinstance(keys, GatherKeys):
        return Reference((_gathered(keys, inputs[0], places, valid),), is_bad)
    if isinstance(keys, ScatterKeys):
        (data, _, updates), how, include_self = inputs, keys.reduction, keys.include_self
    else:
        data, updates = np.zeros(shape, keys.indexed_dtype.numpy), inputs[0]
        how, include_self = "add", True
    places, updates = places[valid], updates[valid]
    if keys.rows:
        expected = _assign_rows(keys.rows.format, data, places, updates)
    elif how == "none":
        any_may_win = keys.by_element and not keys.deterministic
        expected = _assign(data, places, moved(updates, keys.dtype), any_may_win)
    else:
        with np.errstate(all="ignore"):
            expected = _reduce(keys, data, places, updates, how, include_self)
    if has_promise(keys):  # where that is broken, any value will do
        shared = np.bincount(places, minlength=math.prod(shape)) > 1
        shared = shared.reshape(*shape, *[1] * bool(keys.rows))
        usual = expected.also_right or (lambda got: shared)
        expected = replace(expected, also_right=lambda got: shared | usual(got))
    return Reference((expected,), is_bad)


def _gathered(keys: GatherKeys, data: Array, places: Array, valid: Array) -> Expected:
    if not keys.rows:
        out = np.zeros(places.shape, data.dtype)
        out[valid] = data.reshape(-1)[places[valid]]
        return moved(out, keys.picked_dtype)
    rows = np.zeros((*places.shape, data.shape[-1]), np.uint8)  # which are zeros in every format
    rows[valid] = data[np.unravel_index(places[valid], data.shape[:-1])]
    fused, apart = dequantised(keys.rows.format, rows)
    expected, other = moved(fused, keys.picked_dtype), nearest(apart, keys.picked_dtype)
    expected = replace(expected, bitwise=False, is_open=np.asarray(other != expected.values))
    return replace(expected, also_right=lambda got: np.asarray(got == other))


def _places(
    keys: IndexingKeys, shape: tuple[int, ...], indices: Array, sizes: Sizes
) -> tuple[Array, Array, Array]:
    """The flat place in the data of each picked element, if it has one, and if it is ignored."""
    ignored = np.asarray(indices == keys.ignore_index)
    if isinstance(keys, TupleKeys):
        places, valid = _tuples_places(keys.batch_dims, shape, indices)
        ignored = np.asarray(ignored.any(axis=-1))
        return places, valid, ignored.reshape((*ignored.shape, *[1] * (valid.ndim - ignored.ndim)))
    assert isinstance(keys, AxisKeys)
    length = shape[axis := keys.axis_in(len(_data_shape(keys, sizes)), sizes)]
    valid = (indices >= -length) & (indices < length)
    rows = np.where(valid, indices, 0).astype(np.int64) % max(length, 1)
    if keys.by_element:
        coordinates: list[Array] = list(np.indices(indices.shape, sparse=True))
        coordinates[axis] = rows
    else:
        before, own, after = shape[:axis], indices.shape[keys.batch :], shape[axis + 1 :]
        grid = np.indices((*before, *own, *after), sparse=True)
        spread = (*shape[: keys.batch], *[1] * (axis - keys.batch), *own, *[1] * len(after))
        rows, valid, ignored = (np.reshape(x, spread) for x in (rows, valid, ignored))
        coordinates = [*grid[:axis], rows, *grid[axis + len(own) :]]
    flat: Any = 0
    for coordinate, extent in zip(coordinates, shape, strict=True):
        flat = flat * extent + coordinate
    return np.asarray(flat), np.broadcast_to(valid, np.shape(flat)), ignored


def _tuples_places(batch: int, shape: tuple[int, ...], indices: Array) -> tuple[Array, Array]:
    end = batch + indices.shape[-1]
    coordinates = list(np.indices(indices.shape[:-1], sparse=True)[:batch])
    valid = np.ones(indices.shape[:-1], bool)
    for length, column in zip(shape[batch:end], np.moveaxis(indices, -1, 0), strict=True):
        inside = (column >= -length) & (column < length)
        coordinates.append(np.where(inside, column, 0).astype(np.int64) % max(length, 1))
        valid &= inside
    rows: Any = np.zeros(valid.shape, np.int64)
    for coordinate, extent in zip(coordinates, shape, strict=False):
        rows = rows * extent + coordinate
    within = np.arange(math.prod(shape[end:])).reshape(shape[end:])
    spread = (*valid.shape, *[1] * within.ndim)
    places = np.asarray(np.reshape(rows, spread) * within.size + within)
    return places, np.broadcast_to(valid.reshape(spread), places.shape)


def _winners(count: int, places: Array) -> Array:
    """The last update of each place, or -1."""
    winner = np.full(count, -1)
    np.maximum.at(winner, places, np.arange(places.size))
    return winner


def _assign(data: Array, places: Array, updates: Expected, any_may_win: bool) -> Expected:
    winner, out = _winners(data.size, places), data.flatten()
    out[winner >= 0] = updates.values[winner[winner >= 0]]

    def is_some_update(got: Array) -> Array:
        found = np.zeros(got.size, bool)
        rivals = any_may_win | (winner[places] == np.arange(places.size))
        found[places[rivals & agrees(got.reshape(-1)[places], updates)]] = True
        return found.reshape(got.shape)

    has_choice = any_may_win or not updates.bitwise
    is_open = np.bincount(places, minlength=data.size) > (1 if any_may_win else places.size)
    if not updates.bitwise:  # a converted NaN or subnormal has several forms
        sizes = np.abs(updates.values.astype(np.float32))
        is_open[places[~(sizes > np.finfo(np.float32).tiny)]] = True
    expected = Expected(out.reshape(data.shape), bitwise=True, is_open=is_open.reshape(data.shape))
    return replace(expected, also_right=is_some_update) if has_choice else expected


def _assign_rows(own: Format, data: Array, places: Array, updates: Array) -> Expected:
    winner = _winners(math.prod(data.shape[:-1]), places).reshape(data.shape[:-1])
    out, written = data.copy(), winner >= 0
    out[written], is_right = quantised(own, updates[winner[written]])

    def is_near(got: Array) -> Array:
        near = np.zeros(written.shape, bool)
        near[written] = is_right(got[written])
        return near[..., None]

    return Expected(out, also_right=is_near, is_open=written[..., None])


def _reduce(
    keys: IndexingKeys, data: Array, places: Array, updates: Array, how: str, include_self: bool
) -> Expected:
    dtype = keys.indexed_dtype
    wide: Any = np.float64 if dtype.is_float else np.int64 if dtype.kind == "int" else np.uint64
    hits = np.bincount(places, minlength=data.size)
    start, updates = data.astype(wide).reshape(-1), updates.astype(wide)
    if not include_self:
        start[hits > 0] = {"mul": 1, "min": dtype.greatest, "max": dtype.least}.get(how, 0)
    total = start.copy()
    _UFUNCS[how].at(total, places, updates)
    count = np.maximum(hits + include_self, 1).astype(wide) if how == "mean" else wide(1)
    if not dtype.is_float or how in ("min", "max"):
        exact = total // count if how == "mean" else total
        stored = nearest(exact, dtype) if dtype.is_float else exact.astype(data.dtype)
        return Expected(stored.reshape(data.shape))
    magnitude = np.abs(start)
    _UFUNCS[how].at(magnitude, places, np.abs(updates))
    is_ordered_sum = keys.deterministic and how != "mul"
    roundings = np.minimum(hits + 1, _SUM_ROUNDINGS) if is_ordered_sum else hits + 1
    parts = (part.reshape(data.shape) for part in (total / count, magnitude / count, roundings))
    expected = rounded(next(parts), dtype, *parts)
    if how != "mul":
        return expected
    free = leaves_range(updates, lambda weights: np.bincount(places, weights, data.size))
    return replace(expected, also_right=lambda got: free.reshape(data.shape))
