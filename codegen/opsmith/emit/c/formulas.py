"""A user's `Formula` as terms, for scalars or vectors. Nothing in it is folded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import islice
from typing import NamedTuple

from opsmith.dtypes import DType, arithmetic_type
from opsmith.emit.c import builtins, passes
from opsmith.emit.c.conversions import converted, literal, splat
from opsmith.emit.c.scope import Scope
from opsmith.emit.c.tree import Declare, Function, Jump, Statement, Term, Variable, parts_of
from opsmith.emit.c.types import lanes_of, mask_of, number, short_name
from opsmith.plan import formula as user
from opsmith.plan.code import Type
from opsmith.plan.formula import Chain, Comparison, Formula, Node, Number, Operation, is_test

_MOST_FACTORS = 4  # of a power that is written out
_LONGEST = 50  # terms before a value gets a name, since compilers limit brackets
_MODULAR = ("+", "-", "*", "&", "|", "^")
_DIVISIONS = {"/": "quotient", "//": "floor_quotient", "%": "modulo"}
_C_NAMES = {"abs": "fabs", "round": "rint", "**": "pow"}


def applied(scope: Scope, formula: Formula, arguments: Sequence[Term]) -> Term:
    """In line if it is one expression that loses and repeats no argument, and else as a call."""
    kind = Type(formula.held, max(lanes_of(argument.type) for argument in arguments))
    operands = tuple(converted(scope, argument, kind) for argument in arguments)
    parameters = [Variable(name, kind, is_const=True) for name in formula.parameters]
    body = _Translation(scope, formula, kind, [parameter.term for parameter in parameters])
    uses = zip((body.uses[name] for name in formula.parameters), operands, strict=True)
    fits = all(n == 1 or (n and term.op == "variable") for n, term in uses)
    is_settled = any(all(x.op != "variable" for x in parts_of([term])) for term in operands)
    if fits and not (body.statements or is_settled or formula.is_costly):
        in_line = _Translation(scope, formula, kind, operands)
        if not in_line.statements:  # which name an argument that is no variable
            return in_line.result
    name, statements = f"{formula.role}_{short_name(kind)}", body.statements
    function = Function("", name, kind, parameters, [*statements, Jump("return", body.result)])
    function.is_costly = formula.is_costly
    return Term("call", kind, operands, passes.finished(function))


class _Code(NamedTuple):
    term: Term
    may_overflow: bool = False  # the formula's own type, if that is an integer


class _Translation:
    """Integers are added and multiplied unsigned, and wrapped only where their order matters."""

    def __init__(self, scope: Scope, formula: Formula, kind: Type, given: Sequence[Term]) -> None:
        self._scope, self._dtype, self._kind = scope, formula.dtype, kind
        self._rounds = formula.rounds
        self._given = dict(zip(formula.parameters, given, strict=True))
        self.uses: Counter[str] = Counter()
        self.statements: list[Statement] = []
        self.result = self._exact(formula.tree)

    def _constant(self, value: float, dtype: DType | None = None) -> Term:
        scalar = literal(value, dtype or self._kind.dtype)
        assert scalar
        return splat(scalar, self._kind.lanes)

    def _as(self, term: Term, dtype: DType) -> Term:
        return converted(self._scope, term, self._kind.of(dtype))

    def _exact(self, node: Node) -> Term:
        return self._wrapped(self._value(node))

    def _wrapped(self, code: _Code) -> Term:
        term = self._as(code.term, self._dtype) if code.may_overflow else code.term
        return self._as(term, self._kind.dtype)

    def _modular(self, node: Node) -> Term:
        dtype = arithmetic_type(self._dtype)
        if isinstance(node, Number):
            return self._constant(node.value, dtype)
        return self._as(self._value(node).term, dtype)

    def _declared(self, term: Term, is_const: bool = True) -> Term:
        """Compilers warn of a test that is settled, unless its operand could change."""
        variable = Variable(f"value{len(self.statements) + 1}", term.type, is_const, term)
        self.statements.append(Declare([variable]))
        return variable.term

    def _reusable(self, term: Term) -> Term:
        return term if term.op == "variable" else self._declared(term)

    def _short(self, term: Term) -> Term:
        return self._declared(term) if any(islice(parts_of([term]), _LONGEST, None)) else term

    def _arithmetic(self, a: Term, sign: str, b: Term) -> _Code:
        if is_float := number(a.type).dtype.is_float:
            a, b = self._as_written(a), self._as_written(b, is_risky=sign == "/" or a == b)
        return _Code(Term(sign, a.type, (a, b)), not is_float)

    def _as_written(self, operand: Term, is_risky: bool = False) -> Term:
        """Fast math would regroup steps, and make 0 of `x * 0`, `x - x` and `x / 0`."""
        is_number = operand.op == "literal" and operand.value != 0
        is_given = operand.op == "variable" and operand in self._given.values() and not is_risky
        return operand if is_number or is_given else builtins.pinned(self._scope, operand)

    def _logic(self, a: Term, sign: str, b: Term) -> Term:
        return Term(sign, mask_of(self._kind), (a, b))

    def _choice(self, test: Term, yes: Term, no: Term) -> Term:
        return Term("choice", yes.type, (test, yes, no))

    def _is_set(self, term: Term) -> Term:
        return self._logic(term, "!=", self._constant(0))

    def _test(self, node: Node) -> Term:
        """A bool, or a mask for vectors."""
        match node:
            case Comparison(signs, operands):
                return reduce(lambda a, b: self._logic(a, "&&", b), self._links(signs, operands))
            case Operation("and" | "or" as word, operands):
                sign = "&&" if word == "and" else "||"
                return reduce(lambda a, b: self._logic(a, sign, b), map(self._test, operands))
            case Operation("not", (operand,)):
                return Term("!", mask_of(self._kind), (self._test(operand),))
            case Operation("isnan", (operand,)) if self._dtype.is_float:
                value = self._reusable(self._exact(operand))
                return self._logic(value, "!=", value)
            case Operation("isnan"):
                return self._test(Number(0))
            case Number():
                return self._is_set(self._declared(self._exact(node), is_const=False))
        return self._is_set(self._compared(node))

    def _compared(self, node: Node) -> Term:
        """An integer has a name, since compilers warn where its casts or masks settle a test."""
        term = self._exact(node)
        return term if self._dtype.is_float or isinstance(node, Number) else self._reusable(term)

    def _links(self, signs: Sequence[str], operands: Sequence[Node]) -> list[Term]:
        links, left, held = [], self._compared(operands[0]), self._kind.dtype
        for n, (sign, operand) in enumerate(zip(signs, operands[1:], strict=True)):
            right = self._compared(operand)
            if n + 1 < len(signs) and not isinstance(operand, Number):
                right = self._reusable(right)
            if not self._dtype.is_float:
                is_order = sign not in ("==", "!=")
                limits = [self._constant(x) for x in (held.least, held.greatest) if is_order]
                if left in limits:
                    left = self._declared(left, is_const=False)
                if right == left or right in limits:
                    right = self._declared(right, is_const=False)
            links.append(self._logic(left, sign, right))
            left = right
        return links

    def _value(self, node: Node) -> _Code:
        if isinstance(node, Number):
            return _Code(self._constant(node.value))
        if isinstance(node, user.Variable):
            self.uses[node.name] += 1
            return _Code(self._given[node.name])
        code = self._chain(node) if isinstance(node, Chain) else self._applied(node)
        return _Code(self._short(code.term), code.may_overflow)

    def _chain(self, chain: Chain) -> _Code:
        first, is_whole = chain.operands[0], not self._dtype.is_float
        is_modular = chain.operators[0] in _MODULAR
        left = _Code(self._modular(first), is_whole) if is_modular else self._value(first)
        for n, (sign, right) in enumerate(chain.links, 1):
            left = _Code(self._short(left.term), left.may_overflow)
            if sign not in _MODULAR:
                left = self._divided(self._wrapped(left), sign, right)
                continue
            a, b = self._as(left.term, arithmetic_type(self._dtype)), self._modular(right)
            if sign == "*":
                left = self._product(chain.up_to(n), a, b)
            else:
                left = self._arithmetic(a, sign, b)
        return left

    def _divided(self, a: Term, sign: str, divisor: Node) -> _Code:
        b = self._exact(divisor)
        if self._dtype.kind == "uint" and sign == "//":
            sign = "/"
        if self._dtype.is_float and sign == "/":
            is_zero = b == self._constant(0)
            return self._arithmetic(a, sign, self._declared(b, is_const=False) if is_zero else b)
        is_as_in_c = sign == "/" or self._dtype.kind == "uint"
        if is_as_in_c and isinstance(divisor, Number) and divisor.value > 0:
            return self._arithmetic(a, sign, b)
        return self._helper(_DIVISIONS[sign], a, b)

    def _helper(self, name: str, *operands: Term) -> _Code:
        """Of formulas.mako. Those for integers give unsigned bits."""
        if self._dtype.is_float:
            given = (self._as_written(x, is_risky=n > 0) for n, x in enumerate(operands))
            return _Code(self._scope.call(name, *given))
        return _Code(self._scope.call(f"whole_{name}", *operands), may_overflow=True)

    def _applied(self, node: Operation | Comparison) -> _Code:
        if isinstance(node, Comparison) or is_test(node):
            return _Code(self._choice(self._test(node), self._constant(1), self._constant(0)))
        match node.operator, node.operands:
            case "if", (test, yes, no):
                return _Code(self._choice(self._test(test), self._exact(yes), self._exact(no)))
            case "and" | "or" as word, operands:
                terms = map(self._exact, operands)
                return _Code(reduce(lambda a, b: self._either(word, a, b), terms))
            case "min" | "max" as how, operands:
                terms = map(self._exact, operands)
                return _Code(reduce(lambda a, b: self._extreme(how, a, b), terms))
            case "**", (base, Number(1)):
                return self._value(base)
            case "**", (base, Number(power)) if power in range(2, _MOST_FACTORS + 1):
                result = _Code(factor := self._reusable(self._modular(base)))
                for _ in range(int(power) - 1):
                    result = self._product(node, result.term, factor)
                return result
        return self._of_floats(node) if self._dtype.is_float else self._of_integers(node)

    def _product(self, node: Node, a: Term, b: Term) -> _Code:
        if self._rounds(node):
            return _Code(self._scope.call("rounded_product", a, b))
        return self._arithmetic(a, "*", b)

    def _either(self, word: str, a: Term, b: Term) -> Term:
        """As in Python, the result is one of the two."""
        a = self._declared(a, is_const=False)
        return self._choice(self._is_set(a), *((b, a) if word == "and" else (a, b)))

    def _extreme(self, how: str, a: Term, b: Term) -> Term:
        if self._dtype.is_float:
            return builtins.BUILTINS[how](self._scope, self._short(a), b)
        return builtins.builtin(how, self._kind, self._short(a), b)

    def _of_floats(self, node: Operation) -> _Code:
        name, operands = node.operator, [*map(self._exact, node.operands)]
        if name == "negate":
            return _Code(Term("negative", self._kind, (operands[0],)))
        if name == "sigmoid":
            return self._helper("sigmoid", *operands)
        return _Code(builtins.mathematical(_C_NAMES.get(name, name), self._scope, *operands))

    def _of_integers(self, node: Operation) -> _Code:
        unsigned, first = arithmetic_type(self._dtype), node.operands[0]
        match node.operator, node.operands[-1]:
            case "negate", _:
                return self._arithmetic(self._constant(0, unsigned), "-", self._modular(first))
            case "abs", _ if self._dtype.kind == "int":
                return self._helper("magnitude", self._exact(first))
            case "**", power:
                return self._helper("power", self._exact(first), self._exact(power))
        return _Code(self._exact(first))  # it is whole already, or has no sign
