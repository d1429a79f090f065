"""From an expression's text to a tree. Python's parser reads it, and nothing runs it."""

from __future__ import annotations

import ast
import math
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from opsmith.dtypes import DType
from opsmith.errors import BadKeyError
from opsmith.plan.formula import (
    Chain,
    Comparison,
    Node,
    Number,
    Operation,
    Variable,
    is_test,
)
from opsmith.spec import words

MAX_DEPTH = 32

_OF_FLOATS = ("sqrt", "exp", "log", "tanh", "erf", "sigmoid")
FUNCTIONS = ("abs", "min", "max", *_OF_FLOATS, "floor", "round", "isnan")
# The signs that bind alike, and so make one flat run.
_LEVELS: tuple[dict[type[ast.operator], str], ...] = (
    {ast.Add: "+", ast.Sub: "-"},
    {ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    {ast.BitAnd: "&"},
    {ast.BitOr: "|"},
    {ast.BitXor: "^"},
)
_LEVEL_OF = {sign: level for level in _LEVELS for sign in level}
BITWISE = ("&", "|", "^")
_ORDERS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_ALLOWED = (
    "use numbers, + - * / // % **, comparisons, and, or, not, `a if c else b`, & | ^ or functions"
)
USE_FLOATS = 'set out_dtype = "float32" to compute in floats'
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"
_SHOWN = 36  # characters on each side of a fault


@dataclass(frozen=True)
class Expression:
    key: str
    text: str
    names: Mapping[str, Node]  # what each of the user's stands for
    dtype: DType

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.names.values() if isinstance(node, Variable))

    @cached_property
    def tree(self) -> Node:
        """Among integers, its numbers are still as written: 2.0 is a float, and 300 no uint8."""
        if stray := re.search(r"[^ -~]|#", self.text):
            raise self.fault(stray.start(), f"{stray[0]!r} has no meaning here")
        try:
            with warnings.catch_warnings(action="ignore"):
                parsed = ast.parse(self.text, mode="eval")
        except SyntaxError as error:
            place = error.offset - 1 if error.offset else len(self.text)
            raise self.fault(place, f"{error.msg}: write one expression, as in Python") from None
        except (RecursionError, MemoryError):
            raise self.fault(0, _TOO_DEEP) from None
        return self._node(parsed.body, 1)

    def fault(self, place: int, message: str) -> BadKeyError:
        start = max(place - _SHOWN, 0)
        shown = re.sub(r"[^ -~]", "?", self.text[start : place + _SHOWN])
        caret = " " * (place - start) + "^"
        return BadKeyError(self.key, f"at column {place + 1}, {message}\n    {shown}\n    {caret}")

    def _node(self, node: ast.expr, depth: int) -> Node:
        place = node.col_offset
        if depth > MAX_DEPTH:
            raise self.fault(place, _TOO_DEEP)

        def inner(*nodes: ast.expr) -> tuple[Node, ...]:
            return tuple(self._node(each, depth + 1) for each in nodes)

        match node:
            case _ if (number := _literal(node)) is not None:
                return self._number(number, place)
            case ast.Name(name) if name in self.names:
                return self.names[name]
            case ast.Name(name):
                fix = words.suggest(name, [*self.names, "inf"])
                raise self.fault(place, f"{words.quote(name)} is not known: {fix}")
            case ast.UnaryOp(ast.UAdd(), operand):
                return inner(operand)[0]
            case ast.UnaryOp(ast.USub() | ast.Not() as sign, operand):
                return Operation("not" if isinstance(sign, ast.Not) else "negate", inner(operand))
            case ast.BinOp(left, ast.Pow(), right):
                return Operation("**", inner(left, right))
            case ast.BinOp(_, sign) if type(sign) in _LEVEL_OF:
                run = _flat_run(node)
                return self._chain(run, inner(run[0].left, *(link.right for link in run)))
            case ast.BinOp(left):
                raise self.fault(
                    self._sign_after(left), f"this operator is not offered: {_ALLOWED}"
                )
            case ast.BoolOp(sign, operands):
                return Operation("and" if isinstance(sign, ast.And) else "or", inner(*operands))
            case ast.Compare(left, signs, rest) if all(type(sign) in _ORDERS for sign in signs):
                return Comparison(tuple(_ORDERS[type(sign)] for sign in signs), inner(left, *rest))
            case ast.IfExp(test, yes, no):
                return Operation("if", inner(test, yes, no))
            case ast.Call(ast.Name(name), arguments, []):
                self._check_call(name, len(arguments), place)
                return Operation(name, inner(*arguments))
        raise self.fault(place, f"this is not offered in an expression: {_ALLOWED}")

    def _sign_after(self, left: ast.expr) -> int:
        return len(self.text) - len(self.text[left.end_col_offset :].lstrip(") "))

    def _number(self, number: float, place: int) -> Number:
        if self.dtype.is_float:
            return Number(float(str(number)))  # a huge int becomes inf, where float() would raise
        if isinstance(number, float) and math.isfinite(number) and not number.is_integer():
            fault = f"{number} is no {self.dtype}, the type of the arithmetic"
            raise self.fault(place, f"{fault}: {USE_FLOATS}")
        return Number(number, place)

    def _chain(self, run: list[ast.BinOp], operands: tuple[Node, ...]) -> Node:
        signs = [_LEVEL_OF[type(link.op)][type(link.op)] for link in run]
        left, done = operands[0], 0
        if signs[0] in BITWISE and (tests := tuple(takewhile(is_test, operands))):
            left, done = _of_tests(signs[0], tests), len(tests) - 1
        for link, sign, right in zip(run[done:], signs[done:], operands[done + 1 :], strict=True):
            if sign in BITWISE and self.dtype.is_float:
                fault = f"takes integers or two comparisons, but the arithmetic is {self.dtype}"
                fix = ": write ** for a power" * (sign == "^")
                raise self.fault(self._sign_after(link.left), f"{sign} {fault}{fix}")
            left = Chain.of(left, sign, right)
        return left

    def _check_call(self, name: str, count: int, place: int) -> None:
        if name not in FUNCTIONS:
            fix = words.suggest(name, FUNCTIONS)
            raise self.fault(place, f"{words.quote(name)} is no function: {fix}")
        if name in ("min", "max") and count < 2:
            raise self.fault(place, f"{name} takes two values or more, not {count}")
        if name not in ("min", "max") and count != 1:
            raise self.fault(place, f"{name} takes one value, not {count}")
        if name in _OF_FLOATS and not self.dtype.is_float:
            raise self.fault(place, f"{name} takes floats, not {self.dtype}: {USE_FLOATS}")


def _flat_run(last: ast.BinOp) -> list[ast.BinOp]:
    """From the left, the signs of one level that have no brackets between them."""
    run, level = [last], _LEVEL_OF[type(last.op)]
    while isinstance(left := run[-1].left, ast.BinOp) and type(left.op) in level:
        if left.col_offset != last.col_offset:  # a bracket opens before it
            break
        run.append(left)
    return run[::-1]


def _of_tests(sign: str, tests: tuple[Node, ...]) -> Node:
    """A bitwise sign between values that are 0 or 1."""
    if len(tests) == 1:
        return tests[0]
    if sign != "^":
        return Operation("and" if sign == "&" else "or", tests)
    half = (len(tests) + 1) // 2
    return Comparison(("!=",), (_of_tests(sign, tests[:half]), _of_tests(sign, tests[half:])))


def _literal(node: ast.expr) -> float | None:
    """With its sign, since a type's least value has no positive twin."""
    is_negative = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
    match node.operand if isinstance(node, ast.UnaryOp) and is_negative else node:
        case ast.Name("inf"):
            return -math.inf if is_negative else math.inf
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            return -number if is_negative else number
    return None
