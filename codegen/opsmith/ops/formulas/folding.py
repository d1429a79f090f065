"""Arithmetic on numbers alone is worked out at once, since a compiler might warn about it."""

from __future__ import annotations

from dataclasses import replace

from opsmith.dtypes import DType
from opsmith.plan.formula import Chain, Comparison, Node, Number, Operation, Variable


def folded(node: Node, dtype: DType) -> Node:
    if isinstance(node, Number | Variable):
        return node
    if isinstance(node, Chain):
        left = folded(node.operands[0], dtype)
        for sign, right in node.links:
            left = _worked_out(Chain.of(left, sign, folded(right, dtype)), dtype)
        return left
    operands = tuple(folded(each, dtype) for each in node.operands)
    return _worked_out(replace(node, operands=operands), dtype)


def _worked_out(node: Operation | Chain | Comparison, dtype: DType) -> Node:
    if all(isinstance(each, Number) for each in node.operands):
        from opsmith.ops.formulas.evaluating import constant_value

        return Number(constant_value(node, dtype))
    match node:
        case Operation("**", (base, Number(0.5))):
            return Operation("sqrt", (base,))
    return node
