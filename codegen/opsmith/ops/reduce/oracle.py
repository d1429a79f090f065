"""Reductions in plain NumPy, and inputs to try them on. Shares nothing with the plans."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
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
    at_any_scale,
    factors,
    random_values,
    resolved,
)
from opsmith.ops.reduce import oracle_recipes
from opsmith.ops.reduce.keys import ReduceKeys
from opsmith.ops.reduce.oracle_rows import of_floats, of_integers, winners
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
    if keys.combine is not None and flavour in ("peaked", "wide"):
        flavour = "plain"  # nothing is known of how its errors grow
    if flavour == "wide" and keys.reduction in ("l2", "var", "std") and not _is_own(keys):
        return at_any_scale(dtype, count, rng)
    if keys.reduction == "prod":
        return factors(dtype, count, rng, flavour)
    made = random_values(dtype, count, rng, flavour)
    with np.errstate(all="ignore"):
        if flavour == "peaked" and dtype.is_float and keys.reduction in _UNDOING:
            return np.asarray(_UNDOING[keys.reduction](made))
        if keys.reduction == "log_sum":
            return np.abs(made)
        if keys.reduction in ("argmin", "argmax") and flavour == "special":  # many ties
            return (np.round(made) if dtype.is_float else made // 64).astype(dtype.numpy)
        if flavour == "faulty" and dtype.is_float:  # there are no indices: try an offset
            return (made + 100).astype(dtype.numpy)
    return made


def long_sums(keys: ReduceKeys, inputs: int) -> Iterator[dict[str, Any]]:
    """Values for calls of about so many inputs, nearly all along one reduced dim."""
    if not keys.dtype.is_float or keys.reduction in (
        None,
        "prod",
        "min",
        "max",
        "argmin",
        "argmax",
    ):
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
    x = inputs[0]
    axes = axes_of(keys, x.ndim, sizes)
    kept = [dim for dim in range(x.ndim) if dim not in axes]
    shape = [
        1 if dim in axes else n for dim, n in enumerate(x.shape) if keys.keepdims or dim in kept
    ]
    count = math.prod(x.shape[dim] for dim in axes)
    rows = [array.transpose(*kept, *axes).reshape(*shape, count) for array in inputs]
    with np.errstate(all="ignore"):
        if _is_own(keys):
            return Reference((oracle_recipes.expected(keys, rows),))
        if keys.recipe.combiner.tracks_position:
            return Reference((Expected(winners(keys, rows[0])),))
        return Reference(((of_floats if keys.dtype.is_float else of_integers)(keys, rows[0]),))


def flaw(keys: ReduceKeys) -> str | None:
    return None if keys.combine is None else oracle_recipes.broken_law(keys.recipe)


def _is_own(keys: ReduceKeys) -> bool:
    return keys.combine is not None or not keys.recipe.is_plain
