"""What a kernel's context is made of: variables, loops, types and folds. None of it is text."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

from opsmith.dtypes import UINT32, DType
from opsmith.plan.expr import (
    Apply,
    Expr,
    Local,
    Value,
    apply,
    ceil_div,
    is_multiple,
    minimum,
)
from opsmith.plan.formula import Formula

# Variables that the shared loops declare under these names.
ELEMENT, TASK = Local("i"), Local("task")

How: TypeAlias = Literal["add", "mul", "min", "max", "last", "own"]


@dataclass(frozen=True)
class Context:
    """All that a kernel's template knows, as `k`. Each kernel has a subclass."""

    template: ClassVar[str]  # "family/file.mako:kernel"
    knobs: ClassVar[tuple[str, ...]] = ()  # the ones that change it

    @property
    def needs_registers(self) -> bool:
        """Whether a GPU's thread holds so much that fewer groups should be resident."""
        return False


@dataclass(frozen=True)
class Derived(Local):
    """A constant in a kernel. It is declared before its first use."""

    value: Expr

    def __gt__(self, other: Value) -> Value:
        # Python hands `n < size` to the subclass, reflected, and it would print as `size > n`.
        return apply("lt", other, self) if type(other) is Local else super().__gt__(other)


@dataclass(frozen=True)
class Call(Expr):
    """Of a template's function that takes and gives offsets."""

    helper: str
    arguments: tuple[Value, ...]


def let(name: str, value: Value) -> Value:
    """`value` under a name, unless it is as short as one."""
    return Derived(name, value) if isinstance(value, Apply | Call) else value


def divide(dividend: Value, divisor: Value) -> Value:
    """Of numbers that are not negative. A GPU multiplies by the divisor's reciprocal."""
    if isinstance(divisor, int) or dividend == 0:
        return dividend // divisor
    return Apply("divide", (dividend, divisor))


def divide_up(dividend: Value, divisor: Value) -> Value:
    if isinstance(divisor, int):
        return ceil_div(dividend, divisor)
    return divide(dividend + (divisor - 1), divisor)


def row_major(coordinates: Iterable[Value], extents: Iterable[Value]) -> Value:
    flat: Value = 0
    for coordinate, extent in zip(coordinates, extents, strict=True):
        flat = flat * extent + coordinate
    return flat


@dataclass(frozen=True)
class Piece:
    start: Value
    size: Value

    @classmethod
    def of(cls, names: tuple[str, str], number: Value, step: Value, extent: Value) -> Piece:
        """Piece `number`, when `extent` is cut into pieces of `step`."""
        if number == 0:
            return cls(0, extent)
        start = let(names[0], number * step)
        is_whole = is_multiple(extent, step)
        return cls(start, step if is_whole else let(names[1], minimum(extent - start, step)))

    @property
    def end(self) -> Value:
        return self.start + self.size


@dataclass(frozen=True)
class Loop:
    name: str
    end: Value
    unroll: int | None = None  # how many times; 1 forbids it
    start: Value = 0
    step: Value = 1

    @property
    def counter(self) -> Value:
        return 0 if self.end == 1 else Local(self.name)


@dataclass(frozen=True)
class Type:
    """One value or, on the `cpu` schedule, a vector of `lanes` of them."""

    dtype: DType
    lanes: int = 1

    def of(self, dtype: DType) -> Type:
        return Type(dtype, self.lanes)

    @property
    def scalar(self) -> Type:
        return Type(self.dtype)


@dataclass(frozen=True)
class Pack:
    """Neighbouring elements that a GPU's thread moves with one instruction."""

    dtype: DType
    size: int
    is_opaque: bool = False  # only moved, so narrow elements need not take a register each

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.size

    @property
    def in_words(self) -> Pack | None:
        """As it is loaded, if it is of bytes or halves that are then taken apart."""
        is_split = self.dtype.size < 4 <= self.bytes and not self.is_opaque
        return Pack(UINT32, self.bytes // 4) if is_split else None

    @property
    def held(self) -> Pack:
        """As its struct declares it."""
        is_words = self.is_opaque and self.dtype.size < 4 <= self.bytes
        return Pack(UINT32, self.bytes // 4) if is_words else self


@dataclass(frozen=True)
class Record:
    """A struct, whose members all have `lanes` lanes."""

    name: str
    fields: tuple[tuple[str, DType], ...]
    lanes: int = 1


@dataclass(frozen=True)
class Fold:
    """A running value: where it starts, and how it takes each term."""

    how: How
    dtype: DType  # that it is held in
    stored: DType | None = None  # whose limits start a minimum or a maximum, if not `dtype`'s
    term: str = "itself"  # a function of combining/terms.mako
    label: str = ""
    power: float = 1  # for the term that takes one
    identity: float | None = None  # where it starts, if `how` does not say
    formula: Formula | None = None  # of "own"

    @property
    def name(self) -> str:
        names = {"add": "total", "mul": "product", "last": "latest", "own": "combined"}
        return self.label or names.get(self.how, "best")

    @property
    def is_maximum(self) -> bool:
        return self.how == "max"

    @property
    def is_extreme(self) -> bool:
        return self.how in ("min", "max")

    @property
    def needs_carry(self) -> bool:
        """Whether it stalls if it is long."""
        return self.how == "add" and self.dtype.is_float
