"""The named reductions in NumPy, along the last axis."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from opsmith.ops.oracle import (
    Array,
    Expected,
    leaves_range,
    rounded,
    sum_error,
    sum_roundings,
    two_largest,
)
from opsmith.ops.reduce.keys import ReduceKeys


def winners(keys: ReduceKeys, rows: Array) -> Array:
    rows = rows.astype(np.float32) if keys.dtype.is_half else rows
    find = np.argmax if keys.reduction == "argmax" else np.argmin
    if keys.select_last_index:
        return np.asarray(rows.shape[-1] - 1 - find(rows[..., ::-1], -1), np.int64)
    return np.asarray(find(rows, -1), np.int64)


def of_integers(keys: ReduceKeys, rows: Array) -> Expected:
    dtype, count = keys.dtype, max(rows.shape[-1], 1)
    x: Array = rows.astype(np.int64 if dtype.kind == "int" else np.uint64)
    total = np.asarray(x.sum(-1))
    formulas: dict[str, Callable[[], Any]] = {
        "sum": lambda: total,
        "mean": lambda: (total - np.fmod(total, count)) // count,
        "prod": lambda: x.prod(-1),
        "min": lambda: x.min(-1, initial=dtype.greatest),
        "max": lambda: x.max(-1, initial=dtype.least),
        "l1": lambda: np.abs(x).sum(-1),
        "sum_square": lambda: (x * x).sum(-1),
    }
    return Expected(np.asarray(formulas[str(keys.reduction)]()).astype(rows.dtype))


def of_floats(keys: ReduceKeys, rows: Array) -> Expected:
    dtype, name, count = keys.dtype, keys.reduction, rows.shape[-1]
    x, roundings = rows.astype(np.float64, order="C"), sum_roundings(count)
    if name in ("min", "max"):
        extreme = x.min(-1, initial=np.inf) if name == "min" else x.max(-1, initial=-np.inf)
        return Expected(np.asarray(extreme).astype(rows.dtype))
    if name == "prod":
        free = leaves_range(x, lambda exponents: exponents.sum(-1))
        return replace(
            rounded(x.prod(-1), dtype, np.abs(x.prod(-1)), count), also_right=lambda got: free
        )
    if name == "log_sum_exp":
        peak = x.max(-1, initial=-np.inf)
        shift = np.where(np.isfinite(peak), peak, 0)
        exact = shift + np.log(np.exp(x - shift[..., None]).sum(-1))
        return rounded(exact, dtype, 1 + np.abs(exact) / 8, roundings)
    unit = _unit_of(x) if name in ("l2", "var", "std") else np.ones(())
    x = x / unit[..., None]
    if name in ("var", "std"):
        squares = np.square(x - x.sum(-1, keepdims=True) / count).sum(-1)
        exact = squares / max(count - keys.correction, 0)
        exact = np.sqrt(exact) * unit if name == "std" else exact * unit * unit
        return rounded(exact, dtype, exact, 4 * roundings)
    terms = np.abs(x) if name == "l1" else x * x if name in ("sum_square", "l2") else x
    total, sizes = terms.sum(-1), np.abs(terms)
    error = sum_error(dtype, count, sizes.sum(-1), two_largest(sizes))
    if name == "mean":
        total, error = total / count, error / count
    elif name == "l2":
        total, error = np.sqrt(total) * unit, error / np.sqrt(total) * unit
    elif name == "log_sum":
        total, error = np.log(total), error / np.abs(total) + np.abs(np.log(total)) / 8 * roundings
    return rounded(total, dtype, error, 1)


def _unit_of(rows: Array) -> Array:
    """A power of two near each row's peak, so that its squares stay in range."""
    peak = np.nan_to_num(np.abs(rows), nan=0, posinf=0).max(-1, initial=0)
    return np.asarray(np.ldexp(0.5, np.frexp(peak)[1]))
