"""Arithmetic on offsets and tests, worked out wherever its operands are baked."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import reduce

from opsmith.emit.c.syntax import ASSIGNMENTS
from opsmith.emit.c.tree import Term, parts_of
from opsmith.emit.c.types import INT, LONG, TEST, Pointer, is_offset, number, wider
from opsmith.plan import expr
from opsmith.plan.code import Type

TRUE, FALSE = Term("literal", TEST, (), True), Term("literal", TEST, (), False)
COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
WRITES = {*ASSIGNMENTS, "++", "--", "after++", "after--"}
_OPPOSITES = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}
_ON_BITS = {"<<": operator.lshift, ">>": operator.rshift, "&": operator.and_, "|": operator.or_}


def whole(value: int) -> Term:
    """With the type that C gives such a literal."""
    return Term("literal", INT if abs(value) < 2**31 else LONG, (), value)


def truth(value: object) -> Term:
    return TRUE if value else FALSE


def baked(term: Term) -> int | None:
    return int(term.value) if term.op == "literal" and isinstance(term.value, int) else None


def has_effect(term: Term) -> bool:
    """Whether working it out may write something."""
    return any(
        part.op in WRITES
        or (part.op == "builtin" and part.value.startswith("atomic"))
        or (part.op == "call" and any(_is_written(x.type) for x in part.value.parameters))
        for part in parts_of([term])
    )


def _is_written(kind: object) -> bool:
    return isinstance(kind, Pointer) and not kind.is_const


def is_stable(term: Term) -> bool:
    """Whether it is made of constants alone."""
    return all(
        part.value.is_fixed if part.op == "variable" else not _reaches_memory(part)
        for part in parts_of([term])
    )


def _reaches_memory(term: Term) -> bool:
    is_given_pointer = any(isinstance(x.type, Pointer) for x in term.operands)
    return term.op in ("element", "read") or (term.op in ("call", "builtin") and is_given_pointer)


def _plain(sign: str, a: Term, b: Term) -> Term:
    kind = a.type if a.type is b.type else Type(wider(number(a.type).dtype, number(b.type).dtype))
    return Term(sign, kind, (a, b))


def offset_arithmetic(sign: str, a: Term, b: Term) -> Term:
    x, y = baked(a), baked(b)
    if sign in "+-":
        return _sum(sign, a, b)
    if sign == "*":
        return _product(a, b)
    if x is not None and y is not None and sign in _ON_BITS:
        return whole(_ON_BITS[sign](x, y))
    if sign in "/%":
        if x is not None and y:
            quotient = abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
            return whole(quotient if sign == "/" else x - quotient * y)
        if (x == 0 or y == 1) and not (has_effect(b) or (sign == "%" and has_effect(a))):
            return a if sign == "/" else whole(0)
    return _plain(sign, a, b)


def _product(a: Term, b: Term) -> Term:
    x, y = baked(a), baked(b)
    if x is not None:
        return _product(b, a) if y is None else whole(x * y)
    if y == 1 or (y == 0 and not has_effect(a)):
        return a if y else whole(0)
    if y is not None and a.op == "*" and (factor := baked(a.operands[-1])) is not None:
        return _plain("*", a.operands[0], whole(factor * y))
    return _plain("*", a, b)


def _addends(term: Term, sign: int) -> Iterator[tuple[int, Term]]:
    if term.op in ("+", "-") and all(is_offset(x.type) for x in term.operands):
        yield from _addends(term.operands[0], sign)
        yield from _addends(term.operands[1], sign if term.op == "+" else -sign)
    elif term.op == "negative":
        yield from _addends(term.operands[0], -sign)
    else:
        yield sign, term


def _sum(sign: str, a: Term, b: Term) -> Term:
    """As it is written, unless it has terms that cancel, numbers to add up, or two signs."""
    addends = [*_addends(a, 1), *_addends(b, 1 if sign == "+" else -1)]
    constant, kept = 0, list[tuple[int, Term]]()
    for side, term in addends:
        if term.op == "literal":
            constant += side * term.value
        elif (-side, term) in kept and not has_effect(term):
            kept.remove((-side, term))
        else:
            kept.append((side, term))
    if len(kept) + (constant != 0) == len(addends) and (baked(b) or 0) >= 0:
        is_chain = sign == "+" and b.op in ("+", "-") and len({x.type for _, x in kept}) == 1
        return _joined([(1, a), *_addends(b, 1)]) if is_chain else _plain(sign, a, b)
    kept += [(1 if constant > 0 else -1, whole(abs(constant)))] * (constant != 0)
    first = next((item for item in kept if item[0] > 0), None)
    if first:
        kept.remove(first)
    return _joined([first, *kept] if first else kept) if first or kept else whole(0)


def _joined(addends: list[tuple[int, Term]]) -> Term:
    side, total = addends[0]
    total = total if side > 0 else negative(total)
    for side, term in addends[1:]:
        total = _plain("+" if side > 0 else "-", total, term)
    return total


def negative(term: Term) -> Term:
    if term.op == "literal" and number(term.type).dtype.kind in ("int", "float", "index"):
        return term._replace(value=-term.value)
    return Term("negative", term.type, (term,))


def offset_comparison(sign: str, a: Term, b: Term) -> Term:
    gap = baked(_sum("-", a, b))
    return Term(sign, TEST, (a, b)) if gap is None else truth(COMPARISONS[sign](gap, 0))


def offset_extreme(how: str, a: Term, b: Term) -> Term | None:
    """The lesser or the greater, if which that is is known."""
    if (gap := baked(_sum("-", a, b))) is not None:
        return a if (gap <= 0) == (how == "min") else b
    if how == "min" and a.op == "-" and a.operands[1].op == "variable":
        # What is left of a loop, whose steps fill it.
        end, counter = a.operands
        return b if counter.value.steps == (end, baked(b)) and is_multiple(end, b) else None
    return None


def is_multiple(term: Term, divisor: Term) -> bool:
    """For every run-time value."""
    if not (step := baked(divisor)):
        return False
    if term.op == "variable":
        variable = term.value
        if variable.size is not None:
            return expr.is_multiple(variable.size, step)
        if variable.is_const and variable.initial:
            return is_multiple(variable.initial, divisor)
    if term.op == "*":
        return any(is_multiple(factor, divisor) for factor in term.operands)
    return step == 1 or (term.op == "literal" and term.value % step == 0)


def chained(sign: str, test: Term) -> list[Term]:
    """The tests that `&&`, or `||`, joins."""
    if test.op != sign:
        return [test]
    return [part for operand in test.operands for part in chained(sign, operand)]


def logic(sign: str, a: Term, b: Term) -> Term:
    """Of scalars."""
    tests: list[Term] = []
    for test in (*chained(sign, a), *chained(sign, b)):
        if test.op != "literal":
            tests += [test] * (test not in tests or any(map(has_effect, tests)))
        elif bool(test.value) == (sign == "||") and not any(map(has_effect, tests)):
            return truth(test.value)
        elif bool(test.value) == (sign == "||"):
            tests.append(test)
    if len(tests) == 1 and tests[0].type != TEST:
        return Term("!=", TEST, (tests[0], whole(0)))
    return reduce(lambda x, y: Term(sign, TEST, (x, y)), tests) if tests else truth(sign == "&&")


def opposite(test: Term) -> Term:
    if test.op == "literal":
        return truth(not test.value)
    if test.op == "!" and test.operands[0].type == TEST:
        return test.operands[0]
    if test.op in _OPPOSITES and all(is_offset(x.type) for x in test.operands):
        return test._replace(op=_OPPOSITES[test.op])
    return Term("!", test.type if number(test.type).lanes > 1 else TEST, (test,))
