"""Integer expressions over run-time names, folded wherever their operands are known.

A `Value` is a plain `int` when it is baked and an `Expr` when it is not. `==` compares
structure, so `inner == 1` asks "is it baked to 1?"; `equal(inner, 1)` builds the run-time test.
"""

from __future__ import annotations

import inspect
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from opsmith.support import support

Value: TypeAlias = "int | Expr"


class Expr:
    def __add__(self, other: Value) -> Value:
        return add(self, other)

    def __radd__(self, other: Value) -> Value:
        return add(other, self)

    def __sub__(self, other: Value) -> Value:
        return subtract(self, other)

    def __rsub__(self, other: Value) -> Value:
        return subtract(other, self)

    def __mul__(self, other: Value) -> Value:
        return product((self, other))

    def __rmul__(self, other: Value) -> Value:
        return product((other, self))

    def __floordiv__(self, other: Value) -> Value:
        return self if other == 1 else apply("div", self, other)

    def __rfloordiv__(self, other: Value) -> Value:
        return 0 if other == 0 else apply("div", other, self)

    def __mod__(self, other: Value) -> Value:
        return 0 if other == 1 else apply("mod", self, other)

    def __rmod__(self, other: Value) -> Value:
        return 0 if other == 0 else apply("mod", other, self)

    def __lt__(self, other: Value) -> Value:
        return False if self == other else apply("lt", self, other)

    def __le__(self, other: Value) -> Value:
        return True if self == other else apply("le", self, other)

    def __gt__(self, other: Value) -> Value:
        return False if self == other else apply("gt", self, other)

    def __ge__(self, other: Value) -> Value:
        return True if self == other else apply("ge", self, other)

    def __bool__(self) -> bool:
        raise TypeError(f"{self!r} is only known at run time")

    def __str__(self) -> str:
        raise TypeError(f"{self!r} needs a printer: C, Python and kernels spell it differently")


@dataclass(frozen=True)
class Symbol(Expr):
    """A value that the stub is given: an extent, a keyword or a fact about the device."""

    name: str


class _Compound(Expr):
    """It keeps its hash: the same parts recur so often that a walk of them all takes seconds."""

    _parts: tuple[Any, ...]
    _hash: int

    def __post_init__(self) -> None:
        parts = tuple(vars(self).values())
        vars(self).update(_parts=parts, _hash=hash(parts))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: Any) -> bool:
        is_alike = type(other) is type(self) and other._hash == self._hash
        return is_alike and (other is self or other._parts == self._parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._parts  # another process hashes text differently


@dataclass(frozen=True, eq=False)
class Named(_Compound):
    """An intermediate. A stub defines it before its first use; a kernel takes it as a parameter."""

    name: str
    value: Expr


@dataclass(frozen=True)
class Local(Expr):
    """A variable inside a kernel."""

    name: str

    __iter__ = None  # or Python would loop over the subscripts for ever

    def __getitem__(self, offset: Value | tuple[Value, ...]) -> Expr:
        return Apply("subscript", (self, *(offset if isinstance(offset, tuple) else (offset,))))


@dataclass(frozen=True, eq=False)
class Apply(_Compound):
    operator: str
    operands: tuple[Value, ...]


OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": lambda *factors: math.prod(factors),
    "div": operator.floordiv,
    "mod": operator.mod,
    "min": min,
    "max": max,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "eq": operator.eq,
    "ne": operator.ne,
    "and": lambda *terms: all(terms),
    "or": lambda *terms: any(terms),
    "not": operator.not_,
    "select": lambda test, yes, no: yes if test else no,
    "shape_of": lambda *extents: extents,
    # The stubs' own functions, so that folding cannot disagree with them.
    **dict(inspect.getmembers(support("sizes"), inspect.isfunction)),
}
_SHAPE_VALUED = {
    "shape_of",
    "dense_strides",
    "keep_dims",
    "drop_dims",
    "ones_at",
    "joined",
    "merge_runs",
}


def shape_of(extents: Iterable[Value]) -> Expr:
    return Apply("shape_of", tuple(extents))


def is_shape(value: Value) -> bool:
    """Whether it stands for a list of extents, and not for one number."""
    if isinstance(value, Named):
        return is_shape(value.value)
    if isinstance(value, Apply):
        return value.operator in _SHAPE_VALUED
    return isinstance(value, Symbol) and value.name.endswith("_shape")


def is_flag(value: Value) -> bool:
    """Whether it names a test. A kernel takes one as a hint, and must be right either way."""
    return isinstance(value, Named) and is_test(value.value)


def is_test(value: Value) -> bool:
    return isinstance(value, Apply) and value.operator in ("and", "or", "not", *_OPPOSITES)


def apply(name: str, *operands: Value) -> Value:
    if any(isinstance(operand, Expr) for operand in operands):
        return Apply(name, operands)
    folded: int = OPERATORS[name](*operands)
    return folded


def named(name: str, value: Value) -> Value:
    return Named(name, value) if isinstance(value, Expr) else value


def is_baked(*values: Value) -> bool:
    return not any(isinstance(value, Expr) for value in values)


def baked(value: Value) -> int:
    """A value that is known to be baked."""
    assert isinstance(value, int), f"{value!r} is only known at run time"
    return value


def always(test: Value) -> bool:
    """Whether a test holds whatever the run-time values are."""
    return test is True


def never(test: Value) -> bool:
    return test is False


def at_most(size: Value, most: int) -> Value:
    """`size <= most`, settled now if the baked parts of `size` show that it holds."""
    return upper_bound(size) <= most or size <= most


def _flatten(name: str, values: Iterable[Value]) -> tuple[list[Expr], list[int]]:
    unknown: list[Expr] = []
    known: list[int] = []
    for value in values:
        nested = value.operands if isinstance(value, Apply) and value.operator == name else (value,)
        for operand in nested:
            if isinstance(operand, Expr):
                unknown.append(operand)
            else:
                known.append(operand)
    return unknown, known


def _join(name: str, operands: Iterable[Value]) -> Value:
    first, *rest = operands
    return Apply(name, (first, *rest)) if rest else first


def add(a: Value, b: Value) -> Value:
    if isinstance(b, int) and isinstance(a, Apply) and a.operator in ("add", "sub"):
        base, constant = a.operands
        if isinstance(constant, int):
            return add(base, b + constant if a.operator == "add" else b - constant)
    if isinstance(a, int):
        return a + b if isinstance(b, int) else add(b, a)
    if isinstance(b, int) and b <= 0:
        return Apply("sub", (a, -b)) if b else a
    if isinstance(b, Apply) and b.operator == "add":
        return add(add(a, b.operands[0]), b.operands[1])
    return Apply("add", (a, b))


def subtract(a: Value, b: Value) -> Value:
    if isinstance(b, int):
        return add(a, -b)
    return 0 if a == b else Apply("sub", (a, b))


def total(values: Iterable[Value]) -> Value:
    result: Value = 0
    for value in values:
        result = result + value
    return result


def product(values: Iterable[Value]) -> Value:
    unknown, known = _flatten("mul", values)
    constant = math.prod(known)
    if constant == 0 or not unknown:
        return constant
    return _join("mul", unknown if constant == 1 else [*unknown, constant])


def ceil_div(a: Value, b: Value) -> Value:
    return a if b == 1 or a == 0 else apply("ceil_div", a, b)


def round_up(a: Value, multiple: Value) -> Value:
    return ceil_div(a, multiple) * multiple


def even_share(extent: Value, most: Value) -> Value:
    """The size of the fewest, most nearly equal pieces of `extent` that are within `most`."""
    if extent == 1 or most == 1:
        return 1
    return ceil_div(extent, ceil_div(extent, most))


def power_of_two_above(value: Value) -> Value:
    return apply("power_of_two", apply("ceil_log2", value))


def minimum(*values: Value) -> Value:
    unknown, known = _flatten("min", values)
    return _join("min", [*dict.fromkeys(unknown), *sorted(known)[:1]])


def maximum(*values: Value) -> Value:
    unknown, known = _flatten("max", values)
    return _join("max", [*dict.fromkeys(unknown), *sorted(known)[-1:]])


def clamp(value: Value, low: Value, high: Value) -> Value:
    """`value` within the bounds; `low` wins where they cross."""
    return maximum(minimum(value, high), low)


def equal(a: Value, b: Value) -> Value:
    return True if same(a, b) else apply("eq", a, b)


def all_of(*terms: Value) -> Value:
    unknown, known = _flatten("and", terms)
    return _join("and", dict.fromkeys(unknown)) if unknown and all(known) else all(known)


def any_of(*terms: Value) -> Value:
    unknown, known = _flatten("or", terms)
    return _join("or", dict.fromkeys(unknown)) if unknown and not any(known) else any(known)


_OPPOSITES = {"lt": "ge", "ge": "lt", "le": "gt", "gt": "le", "eq": "ne", "ne": "eq"}


def negate(term: Value) -> Value:
    if isinstance(term, Apply) and term.operator in _OPPOSITES:
        return Apply(_OPPOSITES[term.operator], term.operands)
    return apply("not", term)


def select(test: Value, yes: Value, no: Value) -> Value:
    if isinstance(test, int):
        return yes if test else no
    return yes if yes == no else Apply("select", (test, yes, no))


def factors(value: Value) -> tuple[Counter[Expr], int]:
    """A product's run-time factors and its constant, seen through any names."""
    value = unnamed(value)
    if isinstance(value, int):
        return Counter(), value
    if not (isinstance(value, Apply) and value.operator == "mul"):
        return Counter([value]), 1
    parts = [factors(operand) for operand in value.operands]
    return sum((part for part, _ in parts), Counter()), math.prod(n for _, n in parts)


def same(a: Value, b: Value) -> bool:
    """Whether two products are equal for every run-time value."""
    return factors(a) == factors(b)


def is_multiple(value: Value, divisor: Value) -> bool:
    """Whether `divisor` is baked, and divides `value` for every run-time value."""
    return isinstance(divisor, int) and divisor != 0 and factors(value)[1] % divisor == 0


def divides(divisor: Value, value: Value) -> bool:
    """Whether one product's factors are all among another's."""
    (own, constant), (others, other_constant) = factors(divisor), factors(value)
    return other_constant == 0 or (
        own <= others and constant != 0 and other_constant % constant == 0
    )


@lru_cache(4096, typed=True)
def upper_bound(value: Value) -> float:
    """The most that a size can be, judged from its baked parts. Sizes are never negative."""
    if isinstance(value, Named):
        return upper_bound(value.value)
    if not isinstance(value, Apply):
        return value if isinstance(value, int) else math.inf
    bounds = [upper_bound(operand) for operand in value.operands]
    if value.operator in ("min", "max", "add", "mul"):
        return float(OPERATORS[value.operator](*bounds))
    if value.operator == "sub":
        return bounds[0] - (bounds[1] if is_baked(value.operands[1]) else 0)
    if value.operator in ("div", "ceil_div"):
        if bounds[0] == math.inf:
            return math.inf
        least_divisor = max(factors(value.operands[1])[1], 1)
        return float(OPERATORS[value.operator](int(bounds[0]), least_divisor))
    return max(bounds[1:]) if value.operator == "select" else math.inf


def capped(size: Value, most: int) -> int:
    """Room for an array of `size`: what is baked, or else the most that the plan allows it."""
    return int(min(upper_bound(size), most))


def symbols(value: Value) -> set[Symbol]:
    if isinstance(value, Named):
        return symbols(value.value)
    if isinstance(value, Apply):
        return {symbol for operand in value.operands for symbol in symbols(operand)}
    return {value} if isinstance(value, Symbol) else set()


def unnamed(value: Value) -> Value:
    """What a chain of names stands for."""
    while isinstance(value, Named):
        value = value.value
    return value


def evaluate(value: Value, known: Mapping[str, Any]) -> Any:
    if type(value) is Apply:
        operands = [x if type(x) is int else evaluate(x, known) for x in value.operands]
        return OPERATORS[value.operator](*operands)
    if isinstance(value, Named):
        return evaluate(value.value, known)
    return known[value.name] if isinstance(value, Symbol | Local) else value
