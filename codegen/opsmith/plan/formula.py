"""A user's expression as a typed tree. It holds none of their text, only numbers and our names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from opsmith.dtypes import DType, comparison_type

Node: TypeAlias = "Number | Variable | Operation | Chain | Comparison"

_SERIES = ("exp", "log", "tanh", "erf", "sigmoid")
SERIES_COST = 25  # operations that each of those comes to


@dataclass(frozen=True)
class Number:
    value: float  # an int where the formula's type is an integer
    place: int = field(default=0, compare=False, repr=False)  # in the text, for a fault


@dataclass(frozen=True)
class Variable:
    name: str


@dataclass(frozen=True)
class Operation:
    operator: str  # "**", a function's name, "negate", "and", "or", "not" or "if"
    operands: tuple[Node, ...]  # of "if": the test, and then the two choices


@dataclass(frozen=True)
class Chain:
    """Signs that apply in turn from the left, so that a long sum is no deep tree.

    `(a + b) * c` is one chain: the first operand is never another.
    """

    operators: tuple[str, ...]
    operands: tuple[Node, ...]

    @classmethod
    def of(cls, left: Node, sign: str, right: Node) -> Chain:
        if isinstance(left, Chain):
            return cls((*left.operators, sign), (*left.operands, right))
        return cls((sign,), (left, right))

    @property
    def links(self) -> Iterator[tuple[str, Node]]:
        """Each sign, and what is on its right."""
        return zip(self.operators, self.operands[1:], strict=True)

    def up_to(self, links: int) -> Chain:
        return Chain(self.operators[:links], self.operands[: links + 1])


@dataclass(frozen=True)
class Comparison:
    """Such as `0 < x <= 1`."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]


def is_test(node: Node) -> bool:
    """Whether its value can only be 0 or 1."""
    if isinstance(node, Operation):
        is_logic = node.operator in ("and", "or") and all(map(is_test, node.operands))
        return is_logic or node.operator in ("not", "isnan")
    return isinstance(node, Comparison)


def nodes_of(node: Node) -> Iterator[Node]:
    """With the products that a chain works out on its way."""
    yield node
    if isinstance(node, Chain):
        yield from (node.up_to(n) for n, sign in enumerate(node.operators[:-1], 1) if sign == "*")
    for operand in () if isinstance(node, Number | Variable) else node.operands:
        yield from nodes_of(operand)


@dataclass(frozen=True)
class Formula:
    role: str  # in the name of its function
    parameters: tuple[str, ...]
    dtype: DType  # of all of its arithmetic: float32, float64 or an integer type, which wraps
    tree: Node
    # A compiler may fuse a product into a sum at one use and round it at another. Then a value
    # would differ from itself: x - max(x) would not be 0 at the peak.
    is_used_twice: bool = False

    @property
    def held(self) -> DType:
        """The type of its arguments and of its result."""
        return comparison_type(self.dtype)

    @cached_property
    def repeated(self) -> set[Node]:
        return {node for node, uses in Counter(nodes_of(self.tree)).items() if uses > 1}

    @property
    def repeats_an_argument(self) -> bool:
        return any(isinstance(node, Variable) for node in self.repeated)

    @cached_property
    def cost(self) -> int:
        """In operations, roughly."""
        names = (getattr(node, "operator", "") for node in nodes_of(self.tree))
        return sum(SERIES_COST if name in _SERIES else 1 for name in names)

    @property
    def is_costly(self) -> bool:
        """So that a call adds little to its time, and each copy much to a compiler's."""
        return self.cost > 4 * SERIES_COST

    def rounds(self, product: Node) -> bool:
        """Whether one of its products must never be fused into a sum."""
        return self.dtype.is_float and (self.is_used_twice or product in self.repeated)
