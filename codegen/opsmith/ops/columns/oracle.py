"""im2col and col2im in plain NumPy. Shares nothing with the plans."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opsmith.ops.columns.problem import ColumnKeys
from opsmith.ops.oracle import (
    Array,
    Expected,
    Reference,
    Sizes,
    moved,
    plain_values,
    resolved,
    rounded,
)
from opsmith.ops.windows.oracle import (
    MOST_ROUNDINGS,
    Taps,
    add_at,
    propose_window,
    sliding_lines,
    with_zero_last,
)

propose = propose_window
values = plain_values


def long_sums(keys: ColumnKeys, inputs: int) -> Iterator[dict[str, Any]]:
    """Values for a call whose windows overlap deeply along a row, where the spec allows that."""
    taps, depth = keys.per_axis(keys.kernel_shape), math.isqrt(inputs)
    if keys.op == "col2im" and isinstance(keys.extents[-1], str) and isinstance(taps[-1], str):
        sizes = dict.fromkeys([*keys.extents, *taps], 1) | dict.fromkeys(keys.pads, 0)
        sizes |= {taps[-1]: depth, keys.extents[-1]: 2 * depth - 1}
        yield {name: size for name, size in sizes.items() if isinstance(name, str)}


def reference(keys: ColumnKeys, inputs: Sequence[Array], sizes: Sizes) -> Reference:
    shape = resolved(keys.extents, sizes)
    taps = Taps(sliding_lines(keys, keys.kernel_shape, sizes))
    planes, plane = shape[0] * shape[1], math.prod(shape[2:])
    if keys.op == "im2col":
        padded = with_zero_last(inputs[0].reshape(planes, plane), inputs[0].dtype)
        columns = np.empty((planes, taps.count, taps.windows), padded.dtype)
        for windows, some, points in taps.blocks(planes):
            columns[:, some, windows] = padded[:, points.T]
        columns = columns.reshape(shape[0], shape[1] * taps.count, taps.windows)
        columns = np.ascontiguousarray(columns.swapaxes(1, 2)) if keys.has_patches else columns
        return Reference((moved(columns, keys.result_dtype),))

    columns = inputs[0].swapaxes(1, 2) if keys.has_patches else inputs[0]
    columns = columns.reshape(planes, taps.count, taps.windows)
    wide: Any = np.float64 if keys.dtype.is_float else np.uint64
    total, magnitude = np.zeros((2, planes, plane + 1), wide)
    overlaps = np.zeros(plane + 1, np.int32)
    with np.errstate(all="ignore"):
        for windows, some, points in taps.blocks(planes):
            terms = columns[:, some, windows].astype(wide)
            add_at(total, points.T, terms)
            add_at(magnitude, points.T, np.abs(terms))
            np.add.at(overlaps, points.reshape(-1), np.int32(1))
    total, magnitude = (array[:, :-1].reshape(shape) for array in (total, magnitude))
    if not keys.dtype.is_float:
        return Reference((Expected(total.astype(columns.dtype)),))
    roundings = np.minimum(overlaps[:-1].reshape(shape[2:]), MOST_ROUNDINGS)
    return Reference((rounded(total, keys.dtype, magnitude, roundings),))
