"""WGSL has no `?:`, and `select` works out both sides. Where it must not, an `if` stands in."""

from __future__ import annotations

from collections.abc import Callable

from opsmith.emit.c.folding import opposite
from opsmith.emit.c.tree import Declare, Do, If, Jump, Loop, Statement, Term, Variable, parts_of
from opsmith.emit.c.types import TEST, MisuseError
from opsmith.emit.wgsl.types import value_name
from opsmith.plan.code import Pack, Type


def with_branches(block: list[Statement]) -> list[Statement]:
    """It changes the statements, which must be a copy."""
    result: list[Statement] = []
    for statement in block:
        follows_gap, about, aside = statement.follows_gap, statement.about, statement.aside
        statement.follows_gap, statement.about, statement.aside = False, (), ""
        made = _branched(statement)
        made[0].follows_gap, made[0].about, made[0].aside = follows_gap, about, aside
        result += made
    return result


def _branched(statement: Statement) -> list[Statement]:
    before: list[Statement] = []
    match statement:
        case Declare([variable]) if variable.initial and _needs_branch(variable.initial):
            return _declared_by_branch(variable)
        case Declare([variable]) if variable.initial:
            variable.initial = _hoisted(variable.initial, before)
        case Do(Term("=", kind, (target, value))) if _needs_branch(value):
            return _branch(value, lambda side: Do(Term("=", kind, (target, side))))
        case Do(term):
            statement.term = _hoisted(term, before)
        case Jump(word, result) if result and _needs_branch(result):
            test, yes, no = result.operands
            return with_branches([If(test, [Jump(word, yes)], []), Jump(word, no)])
        case Jump(_, result) if result:
            statement.result = _hoisted(result, before)
        case If(test, yes, no):
            statement.test = _hoisted(test, before)
            statement.yes, statement.no = with_branches(yes), with_branches(no)
        case Loop(start):
            if start:
                *before, statement.start = _branched(start)
            if any(map(_needs_branch, parts_of([statement.test, statement.step]))):
                raise MisuseError("in WGSL, a loop's head cannot choose whether to read memory")
            statement.body = with_branches(statement.body)
    return [*before, statement]


def _needs_branch(term: Term) -> bool:
    """Whether it is a choice of which one side must not be worked out, or cannot be selected."""
    if term.op != "choice":
        return False
    is_plain = isinstance(term.type, Type | Pack) and not value_name(term.type).startswith("array")
    return not is_plain or any(map(_reaches_memory, term.operands[1:]))


def _reaches_memory(term: Term) -> bool:
    return any(
        part.op == "stored" or (part.op == "call" and _reads_in(part.value.body))
        for part in parts_of([term])
    )


def _reads_in(block: list[Statement]) -> bool:
    return any(
        any(_reaches_memory(x) for x in item.terms if x) or any(map(_reads_in, item.blocks))
        for item in block
    )


def _branch(choice: Term, use: Callable[[Term], Statement]) -> list[Statement]:
    test, yes, no = choice.operands
    return _branched(If(test, [use(yes)], [use(no)]))


def _declared_by_branch(variable: Variable) -> list[Statement]:
    """It starts as whichever side is harmless to work out."""

    def assigned(side: Term) -> Statement:
        return Do(Term("=", variable.type, (variable.term, side)))

    assert variable.initial
    choice, variable.initial = variable.initial, None
    test, yes, no = choice.operands
    for holds, side, other in ((test, yes, no), (opposite(test), no, yes)):
        if not _reaches_memory(other):
            variable.initial = other
            return with_branches([Declare([variable]), If(holds, [assigned(side)], [])])
    return [Declare([variable]), *_branch(choice, assigned)]


def _hoisted(term: Term, before: list[Statement]) -> Term:
    """Without the choices that need branches, which are added to `before`."""
    if _needs_branch(term):
        chosen = Variable("chosen", term.type, initial=term)
        before += _declared_by_branch(chosen)
        return chosen.term
    if term.op in ("&&", "||") and any(map(_needs_branch, parts_of(term.operands[1:]))):
        first, second = term.operands
        holds = Variable("holds", TEST, initial=first)
        is_open = holds.term if term.op == "&&" else opposite(holds.term)
        rest = If(is_open, [Do(Term("=", TEST, (holds.term, second)))], [])
        before += with_branches([Declare([holds]), rest])
        return holds.term
    return term._replace(operands=tuple(_hoisted(operand, before) for operand in term.operands))
