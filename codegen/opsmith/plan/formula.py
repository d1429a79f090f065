"""A user's expression as a typed tree. It holds none of their text, only numbers and our names."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from opsmith.dtypes import DType, comparison_type

Node: TypeAlias = "Number | Variable | Operation | Comparison"


@dataclass(frozen=True)
class Number:
    value: float  # an int where the formula's type is an integer


@dataclass(frozen=True)
class Variable:
    name: str


@dataclass(frozen=True)
class Operation:
    operator: str  # a sign such as "+", a function's name, "negate", "and", "or", "not" or "if"
    operands: tuple[Node, ...]  # of "if": the test, and then the two choices


@dataclass(frozen=True)
class Comparison:
    """A chain, such as `0 < x <= 1`."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]


def is_test(node: Node) -> bool:
    """Whether its value can only be 0 or 1."""
    if isinstance(node, Operation):
        is_logic = node.operator in ("and", "or") and all(map(is_test, node.operands))
        return is_logic or node.operator in ("not", "isnan")
    return isinstance(node, Comparison)


@dataclass(frozen=True)
class Formula:
    role: str  # in the name of its function
    parameters: tuple[str, ...]
    dtype: DType  # of all of its arithmetic: float32, float64 or an integer type, which wraps
    tree: Node

    @property
    def held(self) -> DType:
        """The type of its arguments and of its result."""
        return comparison_type(self.dtype)
