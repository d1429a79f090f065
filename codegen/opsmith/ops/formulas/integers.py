"""Expressions in integers. Each gives what Python would, but that it wraps and `/` truncates.

What would differ in another way, such as `x / 2.0`, is refused.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from opsmith.dtypes import INT64, DType
from opsmith.ops.formulas.folding import folded
from opsmith.ops.formulas.parsing import BITWISE, USE_FLOATS, Expression
from opsmith.plan.formula import Chain, Comparison, Formula, Node, Number, Operation, Variable
from opsmith.spec import words

# These give the right low bits even of operands that have wrapped.
_MODULAR: dict[str, Callable[..., int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "**": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "negate": operator.neg,
    "floor": int,
    "round": int,
}
_CHOICES = ("if", "and", "or")  # each gives one of its operands
_TESTS = ("compare", "not", "isnan")
_BY_SIGN = ("compare", "min", "max", "abs", "/", "//", "%")
_MOST_BITS = 4096  # of a number that is worked out exactly


@dataclass(frozen=True)
class _Value:
    """What is known of a part of the expression, as Python would work it out."""

    node: Node
    may_be_negative: bool
    factor: int = 1  # it is a multiple of this
    float_from: Number | None = None  # what makes it a float
    must_not_wrap: bool = False  # it comes of arithmetic on floats

    @classmethod
    def of(cls, number: Number) -> _Value:
        if abs(number.value) == math.inf:
            return cls(number, number.value < 0)
        whole, source = int(number.value), number if isinstance(number.value, float) else None
        return cls(Number(whole, number.place), whole < 0, abs(whole), source)

    @property
    def number(self) -> int | None:
        value = self.node.value if isinstance(self.node, Number) else None
        return value if isinstance(value, int) else None


class IntegerExpression:
    """One that is judged before its type is chosen. The `signed` parameters may be negative."""

    def __init__(self, expression: Expression, signed: Collection[str]) -> None:
        self._expression, self._signed = expression, signed
        self._literals: list[_Value] = []
        self._used_whole: list[_Value] = []  # the values of which more than the low bits matter
        self._used_by_sign: list[_Value] = []
        self._result = self._value(expression.tree)

    @property
    def may_be_negative(self) -> bool:
        return self._result.may_be_negative

    @property
    def needs_sign(self) -> bool:
        """Whether an unsigned type would get even its low bits wrong, or refuse it."""
        return any(value.may_be_negative for value in (*self._literals, *self._used_by_sign))

    def formula(self, dtype: DType) -> Formula:
        """In `dtype`; or in 64 bits if it looks at a float, which in Python would not wrap."""
        expression, limits = self._expression, dtype
        if dtype.size < 8 and any(value.must_not_wrap for value in self._used_whole):
            dtype = INT64
        self._check_fit(dtype)
        tree = folded(_wrapped(self._result.node, dtype, limits), dtype)
        return Formula(expression.key, expression.parameters, dtype, tree)

    def _check_fit(self, dtype: DType) -> None:
        fault, fix = self._expression.fault, "set a wider out_dtype"
        for value in (*self._literals, *self._used_whole):
            if value.number is not None and not dtype.least <= value.number <= dtype.greatest:
                if dtype.size == 8:
                    fix = 'set out_dtype = "float64"'
                elif value.number < 0:
                    fix = "set a wider, signed out_dtype"
                message = f"{words.quote(value.number)} does not fit {dtype}"
                raise fault(_place(value), f"{message}, the type of the arithmetic: {fix}")
        for value in self._used_by_sign if dtype.kind == "uint" else ():
            if value.float_from and value.may_be_negative:
                message = f"this float makes a value that may be negative, which {dtype} cannot be"
                raise fault(value.float_from.place, f"{message}: {USE_FLOATS}")

    def _value(self, node: Node) -> _Value:
        match node:
            case Number():
                literal = _Value.of(node)
                self._literals += [literal] * (literal.number is not None)
                return literal
            case Variable(name):
                return _Value(node, name in self._signed)
            case Operation("floor", (Chain((*_, "/")) as quotient,)):
                return replace(self._chain(quotient, is_floored=True), float_from=None)
            case Chain():
                return self._chain(node)
        operands = [self._value(each) for each in node.operands]
        made = replace(node, operands=tuple(value.node for value in operands))
        name = "compare" if isinstance(node, Comparison) else node.operator
        return self._applied(made, name, operands)

    def _chain(self, chain: Chain, is_floored: bool = False) -> _Value:
        left = self._value(chain.operands[0])
        for n, (sign, operand) in enumerate(chain.links, 1):
            right = self._value(operand)
            is_float = left.float_from or right.float_from
            floors = is_floored and is_float and n == len(chain.operators)
            name = "//" if floors else sign
            left = self._applied(Chain.of(left.node, name, right.node), name, [left, right])
        return left

    def _applied(self, node: Node, name: str, operands: Sequence[_Value]) -> _Value:
        given = operands[1:] if name == "if" else operands
        source = next((value.float_from for value in given if value.float_from), None)
        self._check(name, operands, source)
        self._used_whole += operands[1:] if name == "**" else () if name in _MODULAR else operands
        self._used_by_sign += operands[1:] if name == "**" else operands if name in _BY_SIGN else ()
        if name in _TESTS:
            return _Value(node, False)
        source = None if name in ("floor", "round") else source
        if (number := self._worked_out(name, operands)) is not None:
            return replace(_Value.of(number), float_from=source)
        must_not_wrap = source is not None and name not in (*_CHOICES, "min", "max")
        must_not_wrap |= any(value.must_not_wrap for value in given)
        may_be_negative = _may_be_negative(name, given)
        return _Value(node, may_be_negative, _factor(name, given), source, must_not_wrap)

    def _check(self, name: str, operands: Sequence[_Value], source: Number | None) -> None:
        """Refuses what is a fraction in Python, or an error."""
        a, b, fault = operands[0], operands[-1], self._expression.fault
        fix = f"which {self._expression.dtype} cannot hold: {USE_FLOATS}"
        if name == "**" and b.may_be_negative and a.number not in (1, -1):
            if b.number is not None:
                raise fault(_place(b), f"a negative power is a fraction, {fix}")
            if source:
                raise fault(source.place, f"a power of floats may be a fraction, {fix}")
        if source and name == "/" and not (b.number and a.factor % b.number == 0):
            message = f"{source.value} is a float, so its division gives fractions, {fix}"
            integer = words.quote(int(source.value))
            raise fault(source.place, f"{message}, or write {integer} to truncate")
        if source and name in BITWISE:
            raise fault(source.place, f"{name} takes no float: write an integer")

    def _worked_out(self, name: str, operands: Sequence[_Value]) -> Number | None:
        """Exactly, so that `x < 2 ** 31` is never taken for `x < -2 ** 31`."""
        numbers = [value.number for value in operands if value.number is not None]
        if name not in _MODULAR or len(numbers) < len(operands):
            return None
        if name == "**" and numbers[1] < 0:
            return None
        place, bits = _place(operands[0]), [abs(number).bit_length() for number in numbers]
        if ((bits[0] - 1) * numbers[1] if name == "**" else sum(bits)) > _MOST_BITS:
            raise self._expression.fault(place, "this number is far too large for any integer type")
        return Number(_MODULAR[name](*numbers), place)


def _place(number: _Value) -> int:
    assert isinstance(number.node, Number)
    return number.node.place


def _may_be_negative(name: str, operands: Sequence[_Value]) -> bool:
    a, b = operands[0], operands[-1]
    match name:
        case "-" | "negate":
            return True
        case "abs":
            return False
        case "*" if a.node == b.node:
            return False
        case "**":
            return a.may_be_negative and (b.number is None or b.number % 2 == 1)
        case "%":
            return b.may_be_negative
        case "&" | "max":
            return all(value.may_be_negative for value in operands)
    return any(value.may_be_negative for value in operands)


def _factor(name: str, operands: Sequence[_Value]) -> int:
    a, b = operands[0], operands[-1]
    if name == "*":
        return a.factor * b.factor
    if name == "/" and b.number and a.factor % b.number == 0:
        return a.factor // b.factor
    if name in ("+", "-", "%", "negate", "abs", "min", "max", "floor", "round", *_CHOICES):
        return math.gcd(*(value.factor for value in operands))
    return 1


def _wrapped(node: Node, dtype: DType, limits: DType) -> Node:
    """With each number in `dtype`, and `inf` at the end of `limits`."""
    match node:
        case Number(math.inf):
            return Number(limits.greatest)
        case Number(value) if value == -math.inf:
            return Number(limits.least)
        case Number(value):
            return Number((value - dtype.least) % 256**dtype.size + dtype.least)
        case Variable():
            return node
    return replace(node, operands=tuple(_wrapped(each, dtype, limits) for each in node.operands))
