"""im2col and col2im in plain NumPy. Shares nothing with the plans."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.ops.columns.problem import ColumnKeys
from opsmith.ops.oracle import Array, Expected, Reference, Sizes, plain_values, resolved, rounded
from opsmith.ops.windows.oracle import flat_points, propose_window, sliding_lines

propose = propose_window
values = plain_values


def reference(keys: ColumnKeys, inputs: Sequence[Array], sizes: Sizes) -> Reference:
    shape = resolved(keys.extents, sizes)
    points = flat_points(sliding_lines(keys, keys.kernel_shape, sizes)).T
    planes, plane = shape[0] * shape[1], math.prod(shape[2:])
    if keys.op == "im2col":
        padded = np.zeros((planes, plane + 1), inputs[0].dtype)  # the last is read for -1
        padded[:, :-1] = inputs[0].reshape(planes, plane)
        columns = np.take(padded, points, axis=1).reshape(
            shape[0], shape[1] * len(points), points.shape[1]
        )
        return Reference((Expected(columns, bitwise=True),))

    columns = inputs[0].reshape(planes, *points.shape)
    wide: Any = np.float64 if keys.dtype.is_float else np.uint64
    total, magnitude = np.zeros((2, planes, plane + 1), wide)
    with np.errstate(all="ignore"):
        for tap, places in enumerate(points):  # one tap never lands twice on a point
            terms = columns[:, tap].astype(wide)
            total[:, places] += terms
            magnitude[:, places] += np.abs(terms)
    total, magnitude = (array[:, :-1].reshape(shape) for array in (total, magnitude))
    if not keys.dtype.is_float:
        return Reference((Expected(total.astype(columns.dtype)),))
    overlaps = np.bincount(points[points >= 0], minlength=plane).reshape(shape[2:])
    return Reference((rounded(total, keys.dtype, magnitude, overlaps),))
