"""Comparing an output with what was expected."""

from __future__ import annotations

import numpy as np

from opsmith.dtypes import DTYPES
from opsmith.ops.oracle import Array, Expected, nearest


def mismatch(got: Array, expected: Expected) -> str | None:
    """The first wrong element, in words; None if all are right."""
    want = expected.values
    if got.shape != want.shape or got.dtype != want.dtype:
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    right = _agree(got, expected)
    if expected.also_right and not right.all():
        right = right | expected.also_right(got)
    if right.all():
        return None
    at = tuple(map(int, np.unravel_index(np.argmin(right), want.shape)))
    slack = "" if expected.slack is None else f" within {float(expected.slack[at]):.3g}"
    slack += "" if expected.exact is None else f" before rounding {expected.exact[at]:.8g}"
    wrong = f"{right.size - np.count_nonzero(right):,} of {right.size:,} are wrong"
    return f"{list(at)} is {got[at]}, not {want[at]}{slack}; {wrong}"


def _agree(got: Array, expected: Expected) -> Array:
    want = expected.values
    right: Array = np.asarray(got.view(f"u{got.itemsize}") == want.view(f"u{got.itemsize}"))
    if expected.bitwise or got.dtype.kind in "iub" or right.all():
        return right
    others = ~right
    with np.errstate(all="ignore"):
        found, wanted = got[others].astype(np.float64), want[others].astype(np.float64)
        slack = 0 if expected.slack is None else expected.slack[others]
        if expected.exact is None:
            low, high = wanted - slack, wanted + slack
        else:  # whatever a value within the slack rounds to, and nothing else
            ends = expected.exact[others] - slack, expected.exact[others] + slack
            low, high = (nearest(end, DTYPES[want.dtype.name]).astype(np.float64) for end in ends)
        right[others] = ((low <= found) & (found <= high)) | (np.isnan(found) & np.isnan(wanted))
    return right
