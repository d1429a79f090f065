"""What the families' oracles share: random values, and the form of an expected result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opsmith.dtypes import DTYPES, DType, arithmetic_type
from opsmith.ops.examples import Sizes as Sizes
from opsmith.ops.examples import by_symbol
from opsmith.ops.formulas.evaluating import Bounded, evaluate
from opsmith.ops.post_ops import PostOp
from opsmith.plan.expr import evaluate as evaluate_size
from opsmith.plan.model import Tensor

Array: TypeAlias = np.ndarray[Any, Any]
Flavour: TypeAlias = Literal["plain", "special", "faulty", "peaked", "wide", "clashing"]

# Of a long sum that one thread makes alone. Mesa's llvmpipe would end a much longer loop early.
LONGEST_LOOP = 8192
_SMALL = 1.9
_LONGEST_BLOCK = 256  # inputs that a kernel may add plainly, one after another


@dataclass(frozen=True)
class Expected:
    """One output. With no `slack` it must match exactly."""

    values: Array
    slack: Array | None = None  # the most that each element may differ, before its last rounding
    also_right: Callable[[Array], Array] | None = None  # where the contract leaves a choice
    bitwise: bool = False  # NaN payloads and the sign of zero count too
    exact: Array | None = (
        None  # `values` before that rounding, if it loses more than `slack` allows
    )
    is_open: Array | None = None  # where `also_right` takes some other values, but not all


@dataclass(frozen=True)
class Reference:
    outputs: tuple[Expected, ...]
    bad_index: bool = False


@dataclass(frozen=True)
class Chance:
    rng: np.random.Generator
    extent: Callable[[], int]  # draws one that is likely to be at an edge of the plan

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]


def agrees(got: Array, expected: Expected) -> Array:
    """Element by element, leaving aside what is `also_right`."""
    want = expected.values
    right: Array = np.asarray(got.view(f"u{got.itemsize}") == want.view(f"u{got.itemsize}"))
    if expected.bitwise or got.dtype.kind in "iub" or right.all():
        return right
    others = ~right
    low, high = range_of(expected, others)
    with np.errstate(all="ignore"):
        found, wanted = got[others].astype(np.float64), want[others].astype(np.float64)
        right[others] = ((low <= found) & (found <= high)) | (np.isnan(found) & np.isnan(wanted))
    return right


def range_of(expected: Expected, chosen: Array) -> tuple[Array, Array]:
    """The least and the greatest float that is right, at the elements that a mask chooses."""
    want, slack = expected.values, 0 if expected.slack is None else expected.slack[chosen]
    with np.errstate(all="ignore"):
        if expected.exact is None:
            wanted = want[chosen].astype(np.float64)
            return wanted - slack, wanted + slack
        # Whatever a value within the slack rounds to, and nothing else.
        ends = expected.exact[chosen] - slack, expected.exact[chosen] + slack
        low, high = (nearest(end, DTYPES[want.dtype.name]).astype(np.float64) for end in ends)
        return low, high


def any_shape(
    least_rank: int, max_rank: int, extent: int, chance: Chance | None
) -> tuple[int, ...]:
    """A shape for a kernel of any rank; with no chance, a matrix of `extent` if it may be."""
    if chance is None:
        return (extent,) * max(min(2, max_rank), least_rank)
    rank = chance.pick(*range(least_rank, max_rank + 1))
    return tuple(
        chance.extent() if rank < 5 else chance.pick(1, 2, 3, chance.extent()) for _ in range(rank)
    )


def resolved(entries: Iterable[int | str], sizes: Sizes) -> tuple[int, ...]:
    return tuple(sizes[entry] if isinstance(entry, str) else entry for entry in entries)


def laid_out(flat: Array, tensor: Tensor, sizes: Sizes) -> Array:
    """The same memory, with the shape and the strides that the spec declares."""
    known = by_symbol(sizes)
    shape = evaluate_size(tensor.shape_value, known)
    if tensor.view is None or not flat.size:
        return flat.reshape(shape)
    strides = [step * flat.itemsize for step in evaluate_size(tensor.view_value, known)]
    return as_strided(flat.view(f"u{flat.itemsize}"), shape, strides).view(flat.dtype)


def random_values(dtype: DType, count: int, rng: np.random.Generator, flavour: Flavour) -> Array:
    """Floats are standard normal, but for these flavours.

    "special" mixes in some of NaN, infinities, zeros and type limits. "faulty" always has NaN, as
    its indices always have a bad one. "wide" spans many orders of magnitude. "peaked" is one small
    value, of which a plain sum loses most beside a few peaks.
    """
    if dtype.kind == "bool":
        return rng.integers(0, 2, count, np.uint8).view(np.bool_)
    values: Array
    specials: list[float]
    if dtype.is_float:
        values = rng.standard_normal(count, np.float64 if dtype.size == 8 else np.float32)
        if flavour == "wide":
            most = 5 if dtype.name == "float16" else 24
            values = np.ldexp(values, rng.integers(-2 * most, most, count, np.int32))
        elif flavour == "faulty" and count:
            values[rng.integers(0, count, round(count**0.3))] = np.nan
        elif flavour == "peaked":
            values[:] = _SMALL
            values[_peaks(count, rng)] = _peak_of(dtype)
        values = values.astype(dtype.numpy, copy=False)
        specials = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0]
    else:
        values = rng.integers(int(dtype.least), int(dtype.greatest), count, dtype.numpy, True)
        specials = [dtype.least, dtype.greatest, 0, 1]
    if flavour == "special" and count:
        # From a few to many, since one NaN hides everything else in its sum.
        places = rng.integers(0, count, int(count ** rng.random()) + 1)
        kinds = rng.permutation(np.array(specials, dtype.numpy))[
            : rng.integers(1, len(specials) + 1)
        ]
        values[places] = rng.choice(kinds, len(places))
    return values


def at_any_scale(dtype: DType, count: int, rng: np.random.Generator) -> Array:
    """Floats in a few stretches, each of its own size, from anywhere in the type's range."""
    limits, cuts = dtype.float_limits, np.sort(rng.integers(0, count + 1, 3))
    exponents = rng.integers(limits.minexp * 4 // 5, limits.maxexp - 3, 4)
    each = np.repeat(exponents, np.diff([0, *cuts, count]))
    return np.asarray(np.ldexp(rng.standard_normal(count).clip(-7, 7), each).astype(dtype.numpy))


def factors(dtype: DType, count: int, rng: np.random.Generator, flavour: Flavour) -> Array:
    """Values whose long products neither vanish nor overflow."""
    made = random_values(dtype, count, rng, flavour if flavour == "special" else "plain")
    with np.errstate(all="ignore"):
        return np.exp(made / 512).astype(dtype.numpy) if dtype.is_float else made | 1


def random_indices(
    dtype: DType, count: int, length: int, rng: np.random.Generator, flavour: Flavour
) -> Array:
    low = 0 if flavour == "plain" else int(max(-length, dtype.least))
    high = int(max(min(length - 1, dtype.greatest), low))
    indices = rng.integers(low, high, count, dtype.numpy, endpoint=True)
    if count and (flavour == "peaked" or (flavour == "special" and rng.random() < 0.5)):
        indices[rng.random(count) < 0.8] = indices[0]  # most updates contend for one row
    if flavour == "faulty" and count:
        wrong = [length, -length - 1, 2**32, -(2**32), int(dtype.least), int(dtype.greatest)]
        fitting = [index for index in wrong if dtype.least <= index <= dtype.greatest]
        indices[rng.integers(0, count, len(fitting))] = fitting
    return indices


def with_ignored(indices: Array, ignored: int | None, rng: np.random.Generator) -> Array:
    """Some of them replaced, if there is an index that picks nothing."""
    if ignored is not None:
        indices[rng.random(indices.shape) < 0.2] = ignored
    return indices


def _peak_of(dtype: DType) -> float:
    """16 small values are just under half of its last place, in the accumulator."""
    return 2.0**8 if dtype.name == "float16" else 2.0**58 if dtype.size == 8 else 2.0**29


def _peaks(count: int, rng: np.random.Generator) -> Array:
    """The first, so that all else is added to it; and in a short tensor, some others."""
    others = rng.integers(0, max(count, 1), count // 256 * (count < 2**18))
    return np.append(others, np.arange(min(count, 1)))


def plain_values(
    keys: object, tensor: Any, count: int, sizes: Sizes, rng: np.random.Generator, flavour: Flavour
) -> Array:
    """An oracle's `values`, where any will do."""
    return random_values(tensor.dtype, count, rng, flavour)


def leaves_range(factors: Array, add_up: Callable[[Array], Array]) -> Array:
    """Which products could overflow or vanish part-way in float32, as the contract allows."""
    with np.errstate(all="ignore"):
        exponents = np.nan_to_num(np.log2(np.abs(factors)), nan=0, posinf=0, neginf=0)
    return np.maximum(add_up(np.maximum(exponents, 0)), add_up(np.maximum(-exponents, 0))) > 100


def sum_roundings(count: int) -> float:
    """The error allowed to a sum that keeps its accuracy: it grows with the log of its length."""
    return min(count + 1, 8 + 4 * math.log2(count + 1))


def sum_error(dtype: DType, count: int, magnitude: Array, largest: Array) -> Array:
    """The error allowed to a sum, in roundings.

    `magnitude` is the sum of its terms' absolute values, and `largest` the two largest of those
    along its last axis. Where one term dwarfs the others, the usual bound would hide the loss of
    them all. But that term is rounded once at each level of a tree, and swallows at most its block.
    """
    second, peak = largest[..., 0], largest[..., 1]
    beside_peak = peak * (2 + math.log2(count + 1) / 2) + second * _LONGEST_BLOCK / _working_eps(
        dtype
    )
    rest = np.maximum(magnitude - peak, 0)
    return np.asarray(
        rest * sum_roundings(count) + np.fmin(peak * sum_roundings(count), beside_peak)
    )


def two_largest(sizes: Array) -> Array:
    """Along the last axis, in rising order, with 0 for any that is missing."""
    padded = np.concatenate([np.zeros((*sizes.shape[:-1], 2)), sizes], axis=-1)
    padded.partition(-2, axis=-1)
    return padded[..., -2:].copy()


def _working_eps(dtype: DType) -> float:
    return float(np.finfo(np.float64 if dtype.size == 8 else np.float32).eps)


def rounded(exact: Array, dtype: DType, magnitude: Any, roundings: Any) -> Expected:
    """Allows `roundings` rounding errors of the accumulator at `magnitude`, and one of the result.

    Only the last rounding is in `dtype`, and it must be to the nearest.
    """
    exact = np.asarray(exact)
    least = np.finfo(np.float64 if dtype.size == 8 else np.float32).tiny  # subnormals may flush
    with np.errstate(all="ignore"):
        slack = np.asarray(np.abs(exact))
        slack += roundings * magnitude
        slack *= _working_eps(dtype)
        slack += max(float(least), float(dtype.float_limits.smallest_subnormal))
        slack = np.nan_to_num(slack, copy=False, nan=0, posinf=0)
        return Expected(nearest(exact, dtype), slack, exact=exact if dtype.is_half else None)


def nearest(values: Array, dtype: DType) -> Array:
    """Floats as another float type. NumPy would round a double twice on its way to bfloat16."""
    with np.errstate(all="ignore"):
        if dtype.name == "bfloat16" and values.itemsize == 8:
            step = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 8, -133))
            values = np.rint(values / step) * step
        elif values.itemsize == 2:
            values = values.astype(np.float32)
        return np.asarray(values.astype(dtype.numpy))


def moved(values: Array, dtype: DType) -> Expected:
    """What an op only moves keeps every bit, unless it converts it. Subnormals may then flush."""
    if values.dtype == dtype.numpy or not dtype.is_float:
        return Expected(values, bitwise=True)
    wanted, least = nearest(values, dtype), np.finfo(np.float32).tiny
    with np.errstate(all="ignore"):
        may_flush = np.abs(values.astype(np.float64)) < least
    return Expected(wanted, np.where(may_flush, least, 0))


def bounded(exact: Array, dtype: DType, error: Array) -> Bounded:
    """From an error in roundings of `dtype`'s accumulator."""
    return Bounded(exact, np.nan_to_num(error * _working_eps(dtype), nan=0, posinf=0))


def within(result: Bounded, dtype: DType) -> Expected:
    """A float result, once it is stored as `dtype`."""
    value, error = result
    is_free = np.broadcast_to(np.isinf(error), value.shape)
    with np.errstate(all="ignore"):
        if dtype.is_float:
            wide, roundings = value.astype(np.float64), error / _working_eps(dtype)
            expected = rounded(wide, dtype, roundings.astype(np.float64), 1)
            return replace(expected, also_right=lambda got: is_free)
        if dtype.kind == "bool":
            is_free = is_free | ((error > 0) & (np.abs(value) <= error))
            return Expected(np.asarray(value != 0), also_right=lambda got: is_free)
        low, middle, high = (_saturated(x, dtype) for x in (value - error, value, value + error))
    return Expected(
        middle, also_right=lambda got: is_free | ((low <= got) & (got <= high)), is_open=low != high
    )


def _saturated(values: Array, dtype: DType) -> Array:
    is_high, low = values >= float(dtype.greatest + 1), float(dtype.least)
    inside = np.where(is_high | np.isnan(values), 0, np.maximum(values, low)).astype(dtype.numpy)
    return np.where(is_high, np.array(dtype.greatest, dtype.numpy), inside)


def after_post_ops(
    steps: Sequence[PostOp], dtype: DType, exact: Array, error: Array, operands: Sequence[Array]
) -> Expected:
    """`error` is in roundings of the accumulator, before the steps."""
    if not steps:
        return rounded(exact, dtype, error, 1)
    result, remaining = bounded(exact, dtype, error), iter(operands)
    for step in steps:
        given = [Bounded.exactly(next(remaining).astype(np.float64))] if step.operand else []
        result = evaluate(step.formula(arithmetic_type(dtype)), result, *given)
    return within(result, dtype)
