"""Reductions in plain NumPy, and inputs to try them on. Shares nothing with the plans."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opsmith.ops.oracle import (
    Array,
    Chance,
    Expected,
    Flavour,
    Reference,
    Sizes,
    any_shape,
    factors,
    leaves_range,
    random_values,
    resolved,
    rounded,
    sum_error,
    sum_roundings,
    two_largest,
)
from opsmith.ops.reduce.keys import ReduceKeys
from opsmith.plan.model import Tensor

# What makes the terms peaked, where they are not the inputs themselves.
_UNDOING = {"sum_square": np.sqrt, "l2": np.sqrt, "log_sum_exp": np.log}


def propose(
    keys: ReduceKeys, sizes: dict[str, Any], fixed: Collection[str], chance: Chance | None
) -> None:
    if keys.max_rank is None:
        return
    if "x_shape" not in fixed:
        baked = keys.axes if isinstance(keys.axes, tuple) else ()
        least = max((max(axis + 1, -axis) for axis in baked), default=0)
        sizes["x_shape"] = any_shape(least, keys.max_rank, sizes["x_shape"], chance)
    if isinstance(keys.axes, str) and keys.axes not in fixed:
        dims = range(len(sizes["x_shape"]))
        sizes[keys.axes] = tuple(dim for dim in dims if (chance.pick(0, 1) if chance else dim == 0))


def values(
    keys: ReduceKeys,
    tensor: Tensor,
    count: int,
    sizes: Sizes,
    rng: np.random.Generator,
    flavour: Flavour,
) -> Array:
    dtype = tensor.dtype
    if keys.reduction == "prod":
        return factors(dtype, count, rng, flavour)
    made = random_values(dtype, count, rng, flavour)
    with np.errstate(all="ignore"):
        if flavour == "peaked" and dtype.is_float and keys.reduction in _UNDOING:
            return np.asarray(_UNDOING[keys.reduction](made))
        if keys.reduction == "log_sum":
            return np.abs(made)
        if keys.reduction.startswith("arg") and flavour == "special":  # many ties
            return (np.round(made) if dtype.is_float else made // 64).astype(dtype.numpy)
        if flavour == "faulty" and dtype.is_float:  # there are no indices: try an offset
            return (made + 100).astype(dtype.numpy)
    return made


def long_sums(keys: ReduceKeys, inputs: int) -> Iterator[dict[str, Any]]:
    """Values for calls of about so many inputs, nearly all along one reduced dim."""
    if not keys.dtype.is_float or keys.reduction in ("prod", "min", "max", "argmin", "argmax"):
        return
    for beside in (1, 9):
        if keys.max_rank is not None:
            axes = {keys.axes: (0,)} if isinstance(keys.axes, str) else {}
            yield {"x_shape": (inputs // beside, beside)[: keys.max_rank], **axes}
            continue
        reduced = [keys.extents[dim] for dim in axes_of(keys, len(keys.extents), {})]
        names = [extent for extent in keys.extents if isinstance(extent, str)]
        for long in dict.fromkeys(extent for extent in reduced if isinstance(extent, str)):
            sizes = {**dict.fromkeys(names, 1), names[-1]: beside, long: 1}
            others = math.prod(resolved(keys.extents, sizes))
            yield sizes | {long: inputs // max(others, 1) if keys.extents.count(long) == 1 else 1}


def axes_of(keys: ReduceKeys, rank: int, sizes: Sizes) -> tuple[int, ...]:
    axes = sizes[keys.axes] if isinstance(keys.axes, str) else keys.axes
    return (
        tuple(range(rank))
        if axes is None
        else tuple(sorted(int(axis) % rank for axis in np.ravel(axes)))
    )


def reference(keys: ReduceKeys, inputs: Sequence[Array], sizes: Sizes) -> Reference:
    (x,) = inputs
    axes = axes_of(keys, x.ndim, sizes)
    kept = [dim for dim in range(x.ndim) if dim not in axes]
    shape = [
        1 if dim in axes else n for dim, n in enumerate(x.shape) if keys.keepdims or dim in kept
    ]
    rows = x.transpose(*kept, *axes).reshape(*shape, math.prod(x.shape[dim] for dim in axes))
    with np.errstate(all="ignore"):
        if keys.reduction.startswith("arg"):
            return Reference((Expected(_arg(keys, rows)),))
        return Reference(((_of_floats if keys.dtype.is_float else _of_integers)(keys, rows),))


def _arg(keys: ReduceKeys, rows: Array) -> Array:
    rows = rows.astype(np.float32) if keys.dtype.is_half else rows
    find = np.argmax if keys.reduction == "argmax" else np.argmin
    if keys.select_last_index:
        return np.asarray(rows.shape[-1] - 1 - find(rows[..., ::-1], -1), np.int64)
    return np.asarray(find(rows, -1), np.int64)


def _of_integers(keys: ReduceKeys, rows: Array) -> Expected:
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
    return Expected(np.asarray(formulas[keys.reduction]()).astype(rows.dtype))


def _of_floats(keys: ReduceKeys, rows: Array) -> Expected:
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
    if name in ("var", "std"):
        squares = np.square(x - x.sum(-1, keepdims=True) / count).sum(-1)
        exact = squares / max(count - keys.correction, 0)
        exact = np.sqrt(exact) if name == "std" else exact
        return rounded(exact, dtype, exact, 4 * roundings)
    terms = np.abs(x) if name == "l1" else x * x if name in ("sum_square", "l2") else x
    total, sizes = terms.sum(-1), np.abs(terms)
    error = sum_error(dtype, count, sizes.sum(-1), two_largest(sizes))
    if name == "mean":
        total, error = total / count, error / count
    elif name == "l2":
        total, error = np.sqrt(total), error / np.sqrt(total)
    elif name == "log_sum":
        total, error = np.log(total), error / np.abs(total) + np.abs(np.log(total)) / 8 * roundings
    return rounded(total, dtype, error, 1)
