"""Spelling a plan in JavaScript."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import ClassVar

from opsmith.emit.host import CallPrinter, Scope, Stub, distinct
from opsmith.plan.expr import Value
from opsmith.plan.model import Requirement
from opsmith.plan.printing import AND, ATOM, COMPARISONS, OR, PRODUCT, SUM

_FUNCTIONS = {"div": "floorDiv", "mod": "floorMod", "min": "Math.min", "max": "Math.max"}


def camel_case(name: str) -> str:
    return re.sub(r"_(\w)", lambda found: found[1].upper(), name)


class _JavaScriptPrinter(CallPrinter):
    infix: ClassVar[dict[str, tuple[str, int]]] = {
        **COMPARISONS,  # `==` lets a test equal 0 or 1
        "add": ("+", SUM),
        "sub": ("-", SUM),
        "mul": ("*", PRODUCT),
        "and": ("&&", AND),
        "or": ("||", OR),
    }

    def fact(self, name: str) -> str:
        return f"call.{camel_case(name)}"

    def call(self, name: str, operands: tuple[Value, ...]) -> tuple[str, int]:
        if name in ("min", "max") and len(operands := distinct(self, operands)) == 1:
            return self._print(operands[0])
        listed = ", ".join(map(self, operands))
        if name == "shape_of":
            return f"[{listed}]", ATOM
        return f"{_FUNCTIONS.get(name) or camel_case(name)}({listed})", ATOM


def javascript_scope() -> Scope:
    return Scope(_JavaScriptPrinter, {})


def imported(stub: Stub) -> list[str]:
    """The functions that a plan needs of `_opsmith_sizes.js`."""
    divisions = (_FUNCTIONS[name] for name in ("div", "mod") if name in stub.operators)
    return sorted([*map(camel_case, stub.python_functions), *divisions])


def message(requirement: Requirement, scope: Scope) -> Iterable[str]:
    """The arguments of `call.require` after its test."""
    yield f'"{requirement.message}"'
    yield from map(scope, requirement.shown)
