"""A `Formula` as C, for scalars or vectors, in any dialect."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from typing import TYPE_CHECKING

from opsmith.dtypes import DType, arithmetic_type
from opsmith.plan.code import Fold, Type
from opsmith.plan.formula import (
    Chain,
    Comparison,
    Formula,
    Node,
    Number,
    Operation,
    Variable,
    is_test,
)

if TYPE_CHECKING:
    from opsmith.emit.old.writer import Writer

_MOST_FACTORS = 4  # of a power that is written out
_LONGEST = 200  # characters of C before a value gets a name, since compilers limit brackets
_MODULAR = ("+", "-", "*", "&", "|", "^")
_DIVISIONS = {"/": "quotient", "//": "floor_quotient", "%": "modulo"}
_C_NAMES = {"abs": "fabs", "round": "rint", "**": "pow"}


class _Rank(IntEnum):
    """How loosely some C binds."""

    ATOM = 0
    PREFIX = 1
    PRODUCT = 2
    SUM = 3
    ORDER = 4
    LOGIC = 5
    CHOICE = 6


@dataclass(frozen=True)
class _Code:
    text: str
    rank: _Rank
    dtype: DType  # in C
    may_overflow: bool = False  # the formula's own type, if that is an integer

    def within(self, rank: _Rank) -> str:
        return self.text if self.rank <= rank else f"({self.text})"


class FormulaPrinter:
    """Integers are added and multiplied unsigned, and wrapped only where their order matters."""

    def __init__(self, c: Writer, formula: Formula, lanes: int, given: Sequence[str]) -> None:
        self._c, self._dtype, self._t = c, formula.dtype, Type(formula.held, lanes)
        self._rounds = formula.rounds
        self._given: Mapping[str, str] = dict(zip(formula.parameters, given, strict=True))
        self.uses: Counter[str] = Counter()
        self.statements: list[str] = []
        self.result = self._exact(formula.tree).text

    @property
    def fits_in_line(self) -> bool:
        """Whether it is one expression, in which no argument is lost or worked out twice."""
        counts = ((self.uses[name], text) for name, text in self._given.items())
        return not self.statements and all(n == 1 or (n and x.isidentifier()) for n, x in counts)

    def _made(self, text: str, dtype: DType | None = None, may_overflow: bool = False) -> _Code:
        """From what the writer gave."""
        rank = _Rank.PREFIX if text[0] in "(-" else _Rank.ATOM
        rank = rank if self._c.grouped(text) == text else _Rank.CHOICE
        return _Code(text, rank, dtype or self._t.dtype, may_overflow)

    def _constant(self, value: float, dtype: DType | None = None) -> _Code:
        c, t = self._c, self._t.of(dtype or self._t.dtype)
        if t.dtype.kind != "uint":
            return self._made(c.constant(t, value), t.dtype)
        suffix = c.d.long_suffix * (t.dtype.size == 8)
        return self._made(c.splat(t, f"{int(value) % 256**t.dtype.size}u{suffix}"), t.dtype)

    def _as(self, code: _Code, dtype: DType) -> _Code:
        text = self._c.convert(code.text, self._t.of(code.dtype), dtype)
        return code if text == code.text else self._made(text, dtype, code.may_overflow)

    def _exact(self, node: Node) -> _Code:
        return self._wrapped(self._value(node))

    def _wrapped(self, code: _Code) -> _Code:
        if not code.may_overflow:
            return code
        wrapped = self._as(self._as(code, self._dtype), self._t.dtype)
        return _Code(wrapped.text, wrapped.rank, self._t.dtype)

    def _modular(self, node: Node) -> _Code:
        dtype = arithmetic_type(self._dtype)
        if isinstance(node, Number):
            return self._constant(node.value, dtype)
        return self._as(self._value(node), dtype)

    def _declared(self, code: _Code, qualifier: str = "const ") -> _Code:
        name = f"value{len(self.statements) + 1}"
        self.statements.append(
            f"{qualifier}{self._c(self._t.of(code.dtype))} {name} = {code.text};"
        )
        return _Code(name, _Rank.ATOM, code.dtype, code.may_overflow)

    def _reusable(self, code: _Code) -> _Code:
        return code if code.text.isidentifier() else self._declared(code)

    def _short(self, code: _Code) -> _Code:
        return code if len(code.text) <= _LONGEST else self._declared(code)

    def _infix(self, a: _Code, sign: str, b: _Code, rank: _Rank) -> _Code:
        tighter = _Rank.PREFIX if sign in "&|^" else _Rank(rank - 1)
        left = a.within(rank if rank <= _Rank.SUM else tighter)
        return _Code(f"{left} {sign} {b.within(tighter)}", rank, a.dtype, not a.dtype.is_float)

    def _logic(self, sign: str, tests: Sequence[_Code]) -> _Code:
        if len(tests) == 1:
            return tests[0]
        text = f" {sign} ".join(test.within(_Rank.ORDER) for test in tests)
        return _Code(text, _Rank.LOGIC, self._t.dtype)

    def _choice(self, test: _Code, yes: _Code, no: _Code) -> _Code:
        text = f"{test.within(_Rank.LOGIC)} ? {yes.within(_Rank.SUM)} : {no.within(_Rank.SUM)}"
        return _Code(text, _Rank.CHOICE, yes.dtype, yes.may_overflow or no.may_overflow)

    def _is_set(self, code: _Code) -> _Code:
        return self._infix(code, "!=", self._constant(0), _Rank.ORDER)

    def _test(self, node: Node) -> _Code:
        """A bool, or a mask for vectors."""
        match node:
            case Comparison(signs, operands):
                return self._logic("&&", self._links(signs, operands))
            case Operation("and" | "or" as word, operands):
                return self._logic("&&" if word == "and" else "||", [*map(self._test, operands)])
            case Operation("not", (operand,)):
                return self._made(f"!{self._test(operand).within(_Rank.ATOM)}")
            case Operation("isnan", (operand,)) if self._dtype.is_float:
                value = self._reusable(self._exact(operand))
                return self._infix(value, "!=", value, _Rank.ORDER)
            case Operation("isnan"):
                return self._test(Number(0))
            case Number():  # compilers warn of a test that is settled
                return self._is_set(self._declared(self._value(node), ""))
        return self._is_set(self._compared(node))

    def _compared(self, node: Node) -> _Code:
        """An integer has a name, since compilers warn where its casts or masks settle a test."""
        code = self._exact(node)
        return code if self._dtype.is_float or isinstance(node, Number) else self._reusable(code)

    def _links(self, signs: Sequence[str], operands: Sequence[Node]) -> list[_Code]:
        links, left = [], self._compared(operands[0])
        for n, (sign, operand) in enumerate(zip(signs, operands[1:], strict=True)):
            right = self._compared(operand)
            right = self._reusable(right) if n + 1 < len(signs) else right
            if not self._dtype.is_float:
                limits = [
                    self._constant(x).text for x in (self._t.dtype.least, self._t.dtype.greatest)
                ]
                if sign not in ("==", "!=") and left.text in limits:
                    left = self._declared(left, "")
                if right.text == left.text or (sign not in ("==", "!=") and right.text in limits):
                    right = self._declared(right, "")
            links.append(self._infix(left, sign, right, _Rank.ORDER))
            left = right
        return links

    def _value(self, node: Node) -> _Code:
        if isinstance(node, Number):
            return self._constant(node.value)
        if isinstance(node, Variable):
            self.uses[node.name] += 1
            return self._made(self._given[node.name])
        return self._short(self._chain(node) if isinstance(node, Chain) else self._applied(node))

    def _chain(self, chain: Chain) -> _Code:
        first = chain.operands[0]
        left = self._modular(first) if chain.operators[0] in _MODULAR else self._value(first)
        for n, (sign, right) in enumerate(chain.links, 1):
            left = self._short(left)
            if sign not in _MODULAR:
                left = self._divided(self._wrapped(left), sign, right)
                continue
            a, b = self._as(left, arithmetic_type(self._dtype)), self._modular(right)
            if sign == "*":
                left = self._product(chain.up_to(n), a, b)
            else:
                left = self._infix(a, sign, b, _Rank.SUM if sign in "+-" else _Rank.LOGIC)
        return left

    def _divided(self, a: _Code, sign: str, divisor: Node) -> _Code:
        b = self._exact(divisor)
        if self._dtype.kind == "uint" and sign == "//":
            sign = "/"
        if self._dtype.is_float and sign == "/":
            is_zero = b.text in (self._constant(0).text, self._constant(-0.0).text)
            return self._infix(a, sign, self._declared(b, "") if is_zero else b, _Rank.PRODUCT)
        is_as_in_c = sign == "/" or self._dtype.kind == "uint"
        if is_as_in_c and isinstance(divisor, Number) and divisor.value > 0:
            return self._infix(a, sign, b, _Rank.PRODUCT)
        return self._helper(_DIVISIONS[sign], a, b)

    def _helper(self, name: str, *operands: _Code) -> _Code:
        """Of formulas.mako. Those for integers give unsigned bits."""
        text = self._c.call(f"formulas:{name}", *(code.text for code in operands), t=self._t)
        return self._made(text, arithmetic_type(self._dtype), not self._dtype.is_float)

    def _applied(self, node: Operation | Comparison) -> _Code:
        if isinstance(node, Comparison) or is_test(node):
            return self._choice(self._test(node), self._constant(1), self._constant(0))
        match node.operator, node.operands:
            case "if", (test, yes, no):
                return self._choice(self._test(test), self._exact(yes), self._exact(no))
            case "and" | "or" as word, operands:
                return reduce(lambda a, b: self._either(word, a, b), map(self._exact, operands))
            case "min" | "max" as how, operands:
                return reduce(lambda a, b: self._extreme(how, a, b), map(self._exact, operands))
            case "**", (base, Number(1)):
                return self._value(base)
            case "**", (base, Number(power)) if power in range(2, _MOST_FACTORS + 1):
                factors = [self._reusable(self._modular(base))] * int(power)
                return reduce(lambda a, b: self._product(node, a, b), factors)
        return self._of_floats(node) if self._dtype.is_float else self._of_integers(node)

    def _product(self, node: Node, a: _Code, b: _Code) -> _Code:
        if self._rounds(node):
            return self._made(self._c.rounded_product(a.text, b.text, self._t))
        return self._infix(a, "*", b, _Rank.PRODUCT)

    def _either(self, word: str, a: _Code, b: _Code) -> _Code:
        """As in Python, the result is one of the two."""
        a = self._declared(a, "")
        return self._choice(self._is_set(a), *((b, a) if word == "and" else (a, b)))

    def _extreme(self, how: str, a: _Code, b: _Code) -> _Code:
        fold = Fold("min" if how == "min" else "max", self._t.dtype)
        return self._made(self._c.merged(fold, self._short(a).text, b.text, self._t.lanes))

    def _of_floats(self, node: Operation) -> _Code:
        c, name, operands = self._c, node.operator, [*map(self._value, node.operands)]
        if name == "negate":
            return self._made(f"-{operands[0].within(_Rank.ATOM)}")
        if name == "sigmoid":
            return self._helper("sigmoid", *operands)
        function = c.math(_C_NAMES.get(name, name), self._t)
        return self._made(f"{function}({', '.join(code.text for code in operands)})")

    def _of_integers(self, node: Operation) -> _Code:
        unsigned, first = arithmetic_type(self._dtype), node.operands[0]
        match node.operator, node.operands[-1]:
            case "negate", _:
                return self._infix(
                    self._constant(0, unsigned), "-", self._modular(first), _Rank.SUM
                )
            case "abs", _ if self._dtype.kind == "int":
                return self._helper("magnitude", self._exact(first))
            case "**", power:
                return self._helper("whole_power", self._exact(first), self._exact(power))
        return self._exact(first)  # it is whole already, or has no sign
