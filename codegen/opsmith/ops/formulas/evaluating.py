"""A `Formula` in NumPy: exactly for integers, and for floats with a bound on a kernel's error."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import pairwise, product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opsmith.dtypes import DType, comparison_type
from opsmith.plan.formula import Chain, Comparison, Formula, Node, Number, Variable

Array: TypeAlias = np.ndarray[Any, Any]

ORDERS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_erf = np.vectorize(math.erf, otypes=[float])
# Each function of floats, and the units in the last place by which OpenCL lets it be wrong.
_OF_FLOATS: dict[str, tuple[Callable[..., Any], float]] = {
    "+": (np.add, 1),
    "-": (np.subtract, 1),
    "*": (np.multiply, 1),
    "/": (np.divide, 2.5),
    "//": (np.floor_divide, 8),
    "%": (np.mod, 1),
    "**": (np.power, 16),
    "negate": (np.negative, 0),
    "abs": (np.abs, 0),
    "min": (np.minimum, 0),
    "max": (np.maximum, 0),
    "floor": (np.floor, 0),
    "round": (np.rint, 0),
    "sqrt": (np.sqrt, 3),
    "exp": (np.exp, 3),
    "log": (np.log, 3),
    "tanh": (np.tanh, 5),
    "erf": (lambda x: _erf(x).astype(x.dtype), 16),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 7),
}


class Bounded(NamedTuple):
    """A kernel's result is within `error` of `value`. An infinite error allows it anything."""

    value: Array
    error: Array

    @classmethod
    def exactly(cls, value: Any) -> Bounded:
        return cls(np.asarray(value), np.zeros(()))


def finer_type(dtype: DType) -> Any:
    """In which the arithmetic of a float type is checked."""
    return np.longdouble if dtype.size == 8 else np.float64


def evaluate(formula: Formula, *arguments: Bounded, trusts_exact: bool = True) -> Bounded:
    """Unless it `trusts_exact`, even a sum or a product that needs no rounding is allowed one."""
    is_float = formula.dtype.is_float
    held = finer_type(formula.dtype) if is_float else formula.held.numpy
    given = (Bounded(x.value.astype(held), x.error) for x in arguments)
    known = dict(zip(formula.parameters, given, strict=True))
    with np.errstate(all="ignore"):
        result = _Evaluator(formula.dtype, known, trusts_exact).of(formula.tree)
    shape = np.broadcast_shapes(*(x.value.shape for x in arguments))
    return Bounded(*(np.broadcast_to(x, shape) for x in result))


def constant_value(node: Node, dtype: DType) -> float:
    with np.errstate(all="ignore"):
        value: float = _Evaluator(dtype, {}, True).of(node).value.astype(dtype.numpy).item()
    return value


def distance(a: Array, b: Array) -> Array:
    """0 between equal infinities or two NaNs, and infinite between a NaN and a number."""
    with np.errstate(all="ignore"):
        gap = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | ((a != a) & (b != b)), 0, gap)


def propagated(function: Callable[..., Any], *operands: Bounded) -> Bounded:
    """Of a function that is monotonic near its operands, without any rounding of its own."""
    value = np.asarray(function(*(x.value for x in operands)))
    error: Array = np.zeros(value.shape)
    ends = [
        (x.value - x.error, x.value + x.error) if x.error.any() else (x.value,) for x in operands
    ]
    if any(len(pair) > 1 for pair in ends):
        for corner in product(*ends):
            error = np.maximum(error, distance(np.asarray(function(*corner)), value))
    return Bounded(value, error)


class _Evaluator:
    def __init__(self, dtype: DType, known: Mapping[str, Bounded], trusts_exact: bool) -> None:
        self._dtype, self._known, self._trusts_exact = dtype, known, trusts_exact
        self._held = finer_type(dtype) if dtype.is_float else comparison_type(dtype).numpy

    def of(self, node: Node) -> Bounded:
        if isinstance(node, Number):
            return Bounded.exactly(np.array(node.value, self._dtype.numpy).astype(self._held))
        if isinstance(node, Variable):
            return self._known[node.name]
        if isinstance(node, Chain):
            left = self.of(node.operands[0])
            for sign, right in node.links:
                left = self._applied(sign, [left, self.of(right)])
            return left
        operands = [self.of(each) for each in node.operands]
        if isinstance(node, Comparison):
            links = map(self._compared, node.operators, pairwise(operands))
            return reduce(lambda a, b: _chosen(a, b, a), links)
        if len(operands) > 2 and node.operator != "if":
            return reduce(lambda a, b: self._applied(node.operator, [a, b]), operands)
        return self._applied(node.operator, operands)

    def _applied(self, name: str, operands: Sequence[Bounded]) -> Bounded:
        first, last = operands[0], operands[-1]
        match name:
            case "if":
                return _chosen(*operands)
            case "and":
                return _chosen(first, last, first)
            case "or":
                return _chosen(first, first, last)
            case "not":
                return self._test(first.value == 0, _may_be_zero(first))
            case "isnan":
                return self._test(first.value != first.value, np.isinf(first.error))
        if self._dtype.is_float:
            return self._of_floats(name, operands)
        return Bounded.exactly(self._of_integers(name, first.value, last.value))

    def _test(self, holds: Any, is_unsure: Any) -> Bounded:
        return Bounded(np.asarray(holds).astype(self._held), np.asarray(is_unsure).astype(float))

    def _compared(self, sign: str, pair: tuple[Bounded, Bounded]) -> Bounded:
        a, b = pair
        gap = Bounded(np.asarray(a.value - b.value), np.asarray(a.error + b.error))
        return self._test(ORDERS[sign](a.value, b.value), _may_be_zero(gap))

    def _of_floats(self, name: str, operands: Sequence[Bounded]) -> Bounded:
        (function, units), limits = _OF_FLOATS[name], np.finfo(self._dtype.numpy)
        value, error = propagated(function, *operands)
        is_free = reduce(np.logical_or, (np.isinf(x.error) for x in operands))
        if name == "%":  # it jumps by the divisor wherever the quotient does
            divisor, may_jump = operands[1], propagated(np.floor_divide, *operands).error > 0
            error = np.where(may_jump, np.abs(divisor.value) + divisor.error, error)
        if units:
            is_finite = reduce(np.logical_and, (np.isfinite(x.value) for x in operands))
            is_normal = (np.abs(value) >= limits.tiny) | (value == 0)
            fits = (value.astype(limits.dtype) == value) & is_normal & (error == 0)
            is_exact = ~np.isfinite(value) | (fits & (units == 1 and self._trusts_exact))
            if name == "//":  # a small quotient is rounded back to the whole number that it is
                is_exact = is_exact | ((np.abs(value) + error) * (2 * units * limits.eps) < 1)
            own = (np.abs(value) + error) * (units * limits.eps) + limits.tiny
            error = error + np.where(is_exact, 0, own)
            # It may overflow or not, as a multiply and an add are fused or not.
            is_free = is_free | (is_finite & (np.abs(value) + error > limits.max) & (name != "log"))
        if name in ("/", "//", "%", "**"):
            is_free = is_free | _is_near_a_pole(name, *operands)
        return Bounded(value, np.where(is_free, np.inf, error))

    def _of_integers(self, name: str, a: Array, b: Array) -> Array:
        if name in ("min", "max", "floor", "round"):
            return np.asarray(np.minimum(a, b) if name == "min" else np.maximum(a, b))
        functions: dict[str, Callable[[Array, Array], Any]] = {
            "+": np.add,
            "-": np.subtract,
            "*": np.multiply,
            "/": lambda a, b: (a - np.fmod(a, b)) // b,
            "//": np.floor_divide,
            "%": np.mod,
            "**": _whole_power,
            "&": np.bitwise_and,
            "|": np.bitwise_or,
            "^": np.bitwise_xor,
            "negate": lambda a, _: np.negative(a),
            "abs": lambda a, _: np.abs(a),
        }
        return np.asarray(functions[name](a, b)).astype(self._dtype.numpy).astype(self._held)


def _may_be_zero(x: Bounded) -> Array:
    """Or may not be."""
    return np.asarray((x.error > 0) & ~(np.abs(x.value) > x.error))


def _is_near_a_pole(name: str, a: Bounded, b: Bounded) -> Array:
    """The sign of a zero is unspecified, so that of its reciprocal is too."""
    if name != "**":
        return np.asarray(_may_be_zero(b) | ((b.value == 0) & np.isinf(a.value)))
    has_pole = _may_be_zero(a) & (b.value < 1 + b.error)
    return np.asarray(has_pole | ((a.value < a.error) & (b.error > 0)))


def _chosen(test: Bounded, yes: Bounded, no: Bounded) -> Bounded:
    holds = test.value != 0
    error, is_unsure = np.where(holds, yes.error, no.error), _may_be_zero(test)
    if is_unsure.any():
        either = distance(yes.value, no.value) + np.maximum(yes.error, no.error)
        error = np.where(is_unsure, either, error)
    return Bounded(np.where(holds, yes.value, no.value), error)


def _whole_power(base: Array, power: Array) -> Array:
    """A negative power truncates, as a division does."""
    is_fraction = (power < 0) & (np.abs(base) != 1)
    return np.where(is_fraction, 0, np.power(base, np.where(power < 0, power & 1, power)))
