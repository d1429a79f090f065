"""Expressions and post-ops as a PyTorch user would write them, to be timed beside ours."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import torch
from torch.nn import functional

from opsmith.dtypes import FLOAT64
from opsmith.ops.formulas.evaluating import ORDERS
from opsmith.ops.post_ops import PostOp
from opsmith.plan.formula import Chain, Comparison, Formula, Node, Number, Variable

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "negate": operator.neg,
    "not": torch.logical_not,
    "and": lambda a, b: _chosen(a, b, a),
    "or": lambda a, b: _chosen(a, a, b),
    "min": lambda a, b: torch.clamp(a, max=b) if torch.is_tensor(a) else _FUNCTIONS["min"](b, a),
    "max": lambda a, b: torch.clamp(a, min=b) if torch.is_tensor(a) else _FUNCTIONS["max"](b, a),
}
_POST_OPS: dict[str, Callable[..., Any]] = {
    "relu": torch.relu,
    "leaky_relu": functional.leaky_relu,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
    "hard_swish": functional.hardswish,
    "tanh": torch.tanh,
    "gelu": functional.gelu,
    "clip": torch.clip,
    "linear": lambda x, alpha, beta: alpha * x + beta,
    "add": torch.add,
    "mul": torch.mul,
    "min": torch.minimum,
    "max": torch.maximum,
}


def formula_of(formula: Formula, *arguments: Any) -> Any:
    return _value(formula.tree, dict(zip(formula.parameters, arguments, strict=True)))


def post_ops_in_torch(steps: Sequence[PostOp]) -> Callable[[Any, Sequence[Any]], Any]:
    """A function of the result and of the operands, which are already shaped to broadcast."""
    formulas = [step.formula(FLOAT64) for step in steps]

    def applied(x: Any, operands: Sequence[Any]) -> Any:
        remaining = iter(operands)
        for step, formula in zip(steps, formulas, strict=True):
            given = [next(remaining)] if step.operand else step.numbers
            x = formula_of(formula, x) if step.kind == "map" else _POST_OPS[step.kind](x, *given)
        return x

    return applied


def _chosen(test: Any, yes: Any, no: Any) -> Any:
    return torch.where(torch.as_tensor(test).bool(), yes, no)


def _value(node: Node, known: Mapping[str, Any]) -> Any:
    if isinstance(node, Number):
        return node.value
    if isinstance(node, Variable):
        return known[node.name]
    if isinstance(node, Chain):
        left = _value(node.operands[0], known)
        for sign, right in node.links:
            left = _FUNCTIONS[sign](left, _value(right, known))
        return left
    operands = [_value(each, known) for each in node.operands]
    if isinstance(node, Comparison):
        pairs = zip(node.operators, pairwise(operands), strict=True)
        return reduce(operator.and_, [ORDERS[sign](a, b) for sign, (a, b) in pairs])
    if node.operator == "if":
        return _chosen(*operands)
    function = _FUNCTIONS.get(node.operator) or getattr(torch, node.operator)
    return reduce(function, operands) if len(operands) > 1 else function(*operands)
