"""The reference for a reduction with expressions or another output type, along the last axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith.dtypes import FLOAT64, INT64, DType
from opsmith.ops.combining import Own
from opsmith.ops.formulas.evaluating import Bounded, distance, evaluate, propagated
from opsmith.ops.oracle import Array, Expected, random_values, within
from opsmith.ops.reduce.keys import ReduceKeys
from opsmith.ops.reduce.oracle_rows import of_floats, of_integers, winners
from opsmith.ops.reduce.recipe import Recipe

_SAMPLES = 4096  # on which a combine's laws are tried


def expected(keys: ReduceKeys, rows: Sequence[Array]) -> Expected:
    recipe = keys.recipe
    combiner, terms = recipe.combiner, _terms(recipe, rows)
    named = keys.model_copy(update={"dtype": recipe.result_dtype})
    if isinstance(combiner, Own):
        result = _combined(combiner, terms)
    elif combiner.tracks_position:
        result = _winners(named, terms)
    elif combiner.dtype.is_float:
        result = _of_floats(named, terms)
    else:
        result = Bounded.exactly(of_integers(named, terms.value).values)
    is_float = recipe.result_dtype.is_float
    if recipe.finish:
        count = np.array(rows[0].shape[-1]).astype(recipe.finish.held.numpy)
        is_unsure, is_float = np.isinf(result.error), recipe.finish.dtype.is_float
        value, error = evaluate(recipe.finish, result, Bounded.exactly(count))
        result = Bounded(value, np.where(is_unsure, np.inf, error))
    if is_float:
        return within(result, recipe.out_dtype)
    is_free = np.broadcast_to(np.isinf(result.error), result.value.shape)
    return Expected(result.value.astype(recipe.out_dtype.numpy), also_right=lambda got: is_free)


def _terms(recipe: Recipe, inputs: Sequence[Array]) -> Bounded:
    working = recipe.combiner.dtype
    given = [Bounded.exactly(x.astype((recipe.map or recipe.combiner).dtype.numpy)) for x in inputs]
    value, error = evaluate(recipe.map, *given) if recipe.map else given[0]
    value = value.astype(np.float64 if working.is_float else working.numpy)
    return Bounded(value, np.broadcast_to(error, value.shape).astype(np.float64))


def _winners(keys: ReduceKeys, terms: Bounded) -> Bounded:
    """Any is allowed where rounding could change the order."""
    best = winners(keys.model_copy(update={"dtype": INT64}), terms.value)
    value, error = (np.take_along_axis(x, best[..., None], -1) for x in terms)
    if not terms.error.any():
        return Bounded.exactly(best)
    margin = terms.error + error
    are_close = (margin > 0) & (distance(terms.value, value) <= margin)
    np.put_along_axis(are_close, best[..., None], np.isinf(error), -1)
    return Bounded(best, np.where(are_close.any(-1), np.inf, 0))


def _of_floats(keys: ReduceKeys, terms: Bounded) -> Bounded:
    name, own = keys.reduction, of_floats(keys, terms.value)
    value = own.values.astype(np.float64)
    error = _moved(keys, terms, value) + (0 if own.slack is None else own.slack)
    is_free = np.isinf(terms.error).any(-1) | (own.also_right(value) if own.also_right else False)
    if name not in (
        "min",
        "max",
        "prod",
        "log_sum_exp",
        "l2",
        "var",
        "std",
    ):  # a sum may overflow part-way
        sizes = np.nan_to_num(np.abs(terms.value), nan=0, posinf=0)
        sizes = sizes**2 if name == "sum_square" else sizes
        is_free |= sizes.sum(-1) > np.finfo(keys.dtype.numpy).max / 4
    if name == "log_sum":  # its sum may be on either side of 0
        total = of_floats(keys.model_copy(update={"reduction": "sum"}), terms.value)
        is_free |= np.abs(total.values) < 4 * np.asarray(total.slack)
    return Bounded(value, np.where(is_free, np.inf, error))


def _moved(keys: ReduceKeys, terms: Bounded, result: Array) -> Array:
    """How far the terms' own errors can move the result."""
    if not terms.error.any():
        return np.zeros(result.shape)
    if keys.reduction in ("var", "std"):
        spread = np.sqrt(np.square(terms.error).sum(-1) / (terms.value.shape[-1] - keys.correction))
        moved = spread if keys.reduction == "std" else spread * (2 * np.sqrt(result) + spread)
        return np.asarray(np.nan_to_num(moved, nan=0, posinf=np.inf))
    finely = keys.model_copy(update={"dtype": FLOAT64})
    by_size = keys.reduction in ("l1", "l2", "sum_square", "prod")
    given = Bounded(np.abs(terms.value), terms.error) if by_size else terms
    return propagated(lambda rows: of_floats(finely, rows).values, given).error


def _combined(combiner: Own, terms: Bounded) -> Bounded:
    """In pairs. A kernel takes another order, in which errors add up like a random walk."""
    count, held = terms.value.shape[-1], terms.value.dtype
    identity = np.array(combiner.identity, combiner.dtype.numpy).astype(held)
    is_odd = ~np.isfinite(terms.value).all(-1) | np.isinf(terms.error).any(-1)
    ends = [(0, 0)] * (terms.value.ndim - 1) + [(0, (1 << count.bit_length()) - count)]
    value, error = np.pad(terms.value, ends), np.pad(terms.error, ends)
    value[..., count:] = identity
    while value.shape[-1] > 1:
        halves = map(Bounded, np.split(value, 2, -1), np.split(error, 2, -1))
        value, error = evaluate(combiner.formula, *halves, trusts_exact=False)
    if not combiner.dtype.is_float:
        return Bounded.exactly(value[..., 0].astype(held))
    error = np.where(is_odd, np.inf, error[..., 0] * (2 + math.sqrt(count)))
    return Bounded(value[..., 0], error)


def broken_law(recipe: Recipe) -> str | None:
    """What is wrong with a combine or its identity, on values that the map gives."""
    combiner, rng = recipe.combiner, np.random.default_rng(0)
    assert isinstance(combiner, Own)

    def samples() -> Bounded:
        inputs = [_small_first(recipe.dtype, rng) for _ in recipe.inputs]
        value = _terms(recipe, inputs).value.astype(combiner.dtype.numpy)
        return Bounded(value, np.where(np.isfinite(value), 0, np.inf))

    def join(a: Bounded, b: Bounded) -> Bounded:
        return evaluate(combiner.formula, a, b)

    with np.errstate(all="ignore"):
        a, b, c = samples(), samples(), samples()
        identity = Bounded.exactly(np.array(combiner.identity, combiner.dtype.numpy))
        laws: dict[str, tuple[str, Bounded, Bounded]] = {
            "combine is not commutative": (
                "{0} with {1} gives {3}, but {1} with {0} gives {4}",
                join(a, b),
                join(b, a),
            ),
            "combine is not associative": (
                "({0} with {1}) with {2} gives {3}, but {0} with ({1} with {2}) gives {4}",
                join(join(a, b), c),
                join(a, join(b, c)),
            ),
            "identity is not neutral": (
                f"{combiner.identity:g} with {{0}} gives {{3}}",
                join(identity, a),
                a,
            ),
        }
        for fault, (example, left, right) in laws.items():
            is_unsure = np.isinf(a.error + b.error + c.error)
            differs = left.value != right.value
            if combiner.dtype.is_float:
                differs = distance(left.value, right.value) > left.error + right.error
            if (wrong := np.flatnonzero(differs & ~is_unsure)).size:
                shown = (_spelt(x.value[wrong[0]]) for x in (a, b, c, left, right))
                return f"{fault}: {example.format(*shown)}"
    return None


def _small_first(dtype: DType, rng: np.random.Generator) -> Array:
    """So that a fault is shown on numbers that are easy to follow."""
    values = random_values(dtype, _SAMPLES, rng, "plain")
    low = -4 if dtype.least < 0 else 0
    values[: _SAMPLES // 4] = rng.integers(low, int(min(dtype.greatest, 4)) + 1, _SAMPLES // 4)
    return values


def _spelt(number: Any) -> str:
    return f"{float(number):.7g}" if number.dtype.kind == "f" else str(number)
