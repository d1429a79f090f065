"""Comparing an output with what was expected."""

from __future__ import annotations

import numpy as np

from opsmith.ops.oracle import Array, Expected, agrees


def mismatch(got: Array, expected: Expected) -> str | None:
    """The first wrong element, in words; None if all are right."""
    want = expected.values
    if got.shape != want.shape or got.dtype != want.dtype:
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    right = agrees(got, expected)
    if expected.also_right and not right.all():
        right = right | expected.also_right(got)
    if right.all():
        return None
    at = tuple(map(int, np.unravel_index(np.argmin(right), want.shape)))
    slack = "" if expected.slack is None else f" within {float(expected.slack[at]):.3g}"
    slack += "" if expected.exact is None else f" before rounding {expected.exact[at]:.8g}"
    wrong = f"{right.size - np.count_nonzero(right):,} of {right.size:,} are wrong"
    return f"{list(at)} is {got[at]}, not {want[at]}{slack}; {wrong}"
