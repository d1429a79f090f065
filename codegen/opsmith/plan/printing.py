"""Expressions as Python, and as the hosts' C."""

from __future__ import annotations

from collections.abc import Container
from itertools import count
from typing import ClassVar

from opsmith.plan.expr import Apply, Expr, Local, Named, Symbol, Value
from opsmith.plan.model import spec_name

# Binding strength, weakest first.
SELECT, OR, AND, NOT, COMPARE, SUM, PRODUCT, ATOM = range(8)

COMPARISONS = {
    name: (sign, COMPARE)
    for name, sign in zip(
        ("lt", "le", "gt", "ge", "eq", "ne"), ("<", "<=", ">", ">=", "==", "!="), strict=True
    )
}
_ARITHMETIC = {"add": ("+", SUM), "sub": ("-", SUM), "mul": ("*", PRODUCT), "mod": ("%", PRODUCT)}


KERNEL_SIGNS = {name: sign for name, (sign, _) in (COMPARISONS | _ARITHMETIC).items()}
KERNEL_SIGNS |= {"div": "/", "and": "&&", "or": "||"}


def free_name(wanted: str, taken: Container[str], joint: str = "") -> str:
    """`wanted`, with a number after it if it is taken."""
    names = (f"{wanted}{joint}{n}" if n > 1 else wanted for n in count(1))
    return next(name for name in names if name not in taken)


class Printer:
    """Prints Python. Subclasses override the spellings that differ."""

    infix: ClassVar[dict[str, tuple[str, int]]] = {
        **COMPARISONS,
        **_ARITHMETIC,
        "div": ("//", PRODUCT),
        "and": ("and", AND),
        "or": ("or", OR),
    }

    def __call__(self, value: Value, binding: int = SELECT) -> str:
        text, strength = self._print(value)
        return f"({text})" if strength < binding else text

    def name(self, value: Symbol | Named | Local) -> str:
        return value.name

    def constant(self, value: int) -> str:
        return str(int(value))

    def function(self, name: str, operands: tuple[Value, ...]) -> tuple[str, int]:
        if name == "select":
            test, yes, no = (self(operand, OR) for operand in operands)
            return f"{yes} if {test} else {no}", SELECT
        if name == "not":
            return f"not {self(operands[0], ATOM)}", NOT
        if name == "shape_of":
            return f"({', '.join(map(self, operands))}{',' * (len(operands) == 1)})", ATOM
        return f"{name}({', '.join(map(self, operands))})", ATOM

    def _print(self, value: Value) -> tuple[str, int]:
        if isinstance(value, Symbol | Named | Local):
            return self.name(value), ATOM
        if not isinstance(value, Apply):
            assert not isinstance(value, Expr)
            return self.constant(value), ATOM
        if value.operator not in self.infix:
            return self.function(value.operator, value.operands)
        sign, strength = self.infix[value.operator]
        # Comparisons chain in Python, and C compilers warn of a bare && inside ||.
        first = {COMPARE: SUM, OR: NOT}.get(strength, strength)
        head, *tail = value.operands
        parts = [self(head, first), *(self(item, max(first, strength + 1)) for item in tail)]
        return f" {sign} ".join(parts), strength


class SpecPrinter(Printer):
    """Uses the names that the spec's author chose."""

    def name(self, value: Symbol | Named | Local) -> str:
        return spec_name(value) if isinstance(value, Symbol) else value.name


class CPrinter(Printer):
    def function(self, name: str, operands: tuple[Value, ...]) -> tuple[str, int]:
        if name == "select":
            test, yes, no = (self(operand, OR) for operand in operands)
            return f"{test} ? {yes} : {no}", SELECT
        if name == "not":
            return f"!{self(operands[0], ATOM)}", NOT
        return self.call(name, operands)

    def call(self, name: str, operands: tuple[Value, ...]) -> tuple[str, int]:
        raise NotImplementedError
