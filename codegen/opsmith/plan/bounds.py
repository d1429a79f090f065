"""Tests that cannot fail, given the ones before them."""

from __future__ import annotations

import math

from opsmith.plan.expr import Apply, Symbol, Value, is_baked, unnamed


class Known:
    """The least that each value can be."""

    def __init__(self, extents: list[Symbol]) -> None:
        self._least: dict[Value, float] = dict.fromkeys(extents, 0)

    def implies(self, test: Value) -> bool:
        return (bound := _as_bound(test)) is not None and self._floor(bound[0]) >= bound[1]

    def learn(self, test: Value) -> None:
        if isinstance(test, Apply) and test.operator == "and":
            for term in test.operands:
                self.learn(term)
        elif bound := _as_bound(test):
            self._least[unnamed(bound[0])] = max(self._floor(bound[0]), bound[1])

    def _floor(self, value: Value) -> float:
        value = unnamed(value)
        if isinstance(value, int):
            return value
        derived = self._derived(value) if isinstance(value, Apply) else -math.inf
        return max(self._least.get(value, -math.inf), derived)

    def _derived(self, value: Apply) -> float:
        floors, last = [self._floor(item) for item in value.operands], value.operands[-1]
        match value.operator:
            case "add":
                return sum(floors)
            case "sub" if is_baked(last):
                return floors[0] - floors[1]
            case "mul" if min(floors) >= 0:
                return math.prod(floors)
            case "min" | "max":
                return min(floors) if value.operator == "min" else max(floors)
            case "div" if floors[0] >= 0 < floors[1]:
                return floors[0] // floors[1] if is_baked(last) else 0
            case "ceil_div" if floors[0] >= 0 < floors[1]:
                return min(floors[0], 1)
        return -math.inf


def _as_bound(test: Value) -> tuple[Value, int] | None:
    if isinstance(test, Apply) and test.operator in ("gt", "ge"):
        value, least = test.operands
        return (value, least + (test.operator == "gt")) if isinstance(least, int) else None
    return None
