"""Resolving the syntax of statements. Dead branches and loops of one turn go here."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

from opsmith.emit.c import operators
from opsmith.emit.c.conversions import assigned
from opsmith.emit.c.expressions import count_of, initial_value, resolve, test_of, type_of
from opsmith.emit.c.folding import FALSE, TRUE, baked, is_stable, opposite, whole
from opsmith.emit.c.scope import Scope
from opsmith.emit.c.syntax import Syntax
from opsmith.emit.c.tree import WHOLLY, Declare, Do, If, Jump, Loop, Statement, Term, Variable
from opsmith.emit.c.types import TEST, Array, CType, MisuseError, Pointer, is_offset, squeezed
from opsmith.emit.templates import TemplateError

_CACHE_LINE = 64


def resolve_block(scope: Scope, block: Syntax) -> list[Statement]:
    """In `scope` itself. A comment goes where its statement goes."""
    statements: list[Statement] = []
    follows_gap = False
    for syntax in block.parts:
        try:
            made = _statement(scope, syntax)
        except TemplateError as error:
            if syntax.kind in ("do", "declare", "jump"):
                error.add_note(f"called from {syntax.where}")
            raise
        except MisuseError as error:
            raise TemplateError(f"{syntax.where}: {error}") from None
        except Exception as error:
            raise TemplateError(f"{syntax.where}: {error!r}") from error
        follows_gap |= syntax.follows_gap
        if made:
            first = made[0]
            first.follows_gap, first.about = follows_gap, syntax.about + first.about
            first.aside, follows_gap = syntax.aside or first.aside, False
            statements += made
            if isinstance(made[-1], Jump):
                break
    return statements


def _statement(scope: Scope, syntax: Syntax) -> list[Statement]:
    parts = syntax.parts
    match syntax.kind:
        case "declare":
            variables = [x for part in parts if (x := _declared(scope, part))]
            return [Declare(variables)] if variables else []
        case "do":
            return _done(resolve(scope, parts[0]))
        case "if":
            return _branches(scope, *parts)
        case "loop":
            return _loop(scope.inner(), *parts)
        case "block":
            return resolve_block(scope.inner(), syntax)
        case "define":
            scope.names[syntax.text] = resolve(scope, parts[0])
            return []
    result = resolve(scope, parts[0]) if parts[0] else None
    if result and scope.result:
        result = assigned(scope, result, scope.result)
    return [Jump(syntax.text, result)]


def _done(term: Term) -> list[Statement]:
    if term.op == "pasted":
        return list(term.value)
    if term.op == "=" and term.operands[0] == term.operands[1]:
        return []
    is_idle = term.op in ("+=", "-=", "|=") and is_offset(term.operands[1].type)
    return [] if is_idle and baked(term.operands[1]) == 0 else [Do(term)]


# Declarations


def variable_of(syntax: Syntax, kind: CType) -> Variable:
    """With the qualifiers that it was written with."""
    written = syntax.parts[0]
    own = written.qualifiers
    base = written.parts[0].qualifiers if written.kind == "pointer" else own
    return Variable(
        syntax.text,
        kind,
        is_const="const" in own,
        space="local" if "shared" in own else "private",
        alignment=_CACHE_LINE * ("aligned" in base),
        is_restrict="restrict" in own,
    )


def _declared(scope: Scope, syntax: Syntax) -> Variable | None:
    """None for a constant that is baked or is another's second name, which stands in for it."""
    if syntax.text in scope.names:
        raise MisuseError(f"{syntax.text} is declared twice")
    kind, initial = _type_and_value(scope, syntax)
    variable = variable_of(syntax, squeezed(kind))
    variable.initial = initial
    if initial and (initial.op in ("object", "type") or _is_alias(variable, initial)):
        scope.names[syntax.text] = as_alias(scope, initial)
        return None
    scope.names[syntax.text] = variable.term._replace(type=kind)
    return variable


def _type_and_value(scope: Scope, syntax: Syntax) -> tuple[CType, Term | None]:
    written, initial, *extents = syntax.parts
    base = written.parts[0] if written.kind == "pointer" else written
    if initial and not extents and (written.kind == "pointer" or base.text == "auto"):
        term = resolve(scope, initial)
        if written.kind != "pointer":
            return term.type, term
        given = operators.pointer_type(term)
        to = given.to if base.text == "auto" else type_of(scope, base)
        return Pointer(to, given.space, given.is_const or "const" in base.qualifiers), term
    kind = type_of(scope, written)
    for extent in reversed(extents):
        kind = Array(kind, count_of(scope, extent))
    return kind, initial_value(scope, initial, kind) if initial else None


def _is_alias(variable: Variable, value: Term) -> bool:
    if not variable.is_const or not (is_offset(variable.type) or variable.type == TEST):
        return False
    is_fixed = value.op == "variable" and value.value.is_fixed and value.type == variable.type
    return is_fixed or value.op == "literal"


def as_alias(scope: Scope, term: Term) -> Term:
    """A baked `index_t` has the type that C gives its digits."""
    return whole(term.value) if term.op == "literal" and term.type == scope.index else term


# Control


def _branches(scope: Scope, condition: Syntax, yes: Syntax, no: Syntax) -> list[Statement]:
    test = test_of(scope, condition)
    if test.op == "literal":
        return resolve_block(scope.inner(), yes if test.value else no)
    taken = resolve_block(scope.inner(test), yes)
    return [If(test, taken, resolve_block(scope.inner(opposite(test)), no) if no else [])]


def _loop(
    scope: Scope, start: Syntax, test: Syntax, step: Syntax, body: Syntax, unroll: Syntax
) -> list[Statement]:
    first = next(iter(_statement(scope, start)), None) if start else None
    counter = first.variables[0] if isinstance(first, Declare) else None
    move, stride = resolve(scope, step) if step else None, None
    if counter and counter.initial and test and step and _counts(counter.name, step, body):
        counter.is_counter = True
        turns, stride = _turns(scope, counter, test, step)
        if turns == 0:
            return []
        if turns == 1 and not _leaves_loop(statements := _once(scope, counter, body)):
            return statements
    holds = test_of(scope, test) if test else None
    if holds == FALSE:
        return [first] if first else []
    times = count_of(scope, unroll) if unroll else 0
    if counter and holds and holds.op == "<" and holds.operands[0] == counter.term and stride:
        end = holds.operands[1]
        counter.steps = (end, stride) if counter.initial == whole(0) and is_stable(end) else None
        times = WHOLLY if times > 1 and counter.steps == (whole(times), 1) else times
    statements = resolve_block(scope.inner(holds), body)
    if move and stride == 1:
        move = Term("++", move.type, move.operands[:1])
    return [Loop(first, holds, move, statements, times)]


@lru_cache(1024)
def _counts(name: str, step: Syntax, body: Syntax) -> bool:
    """Whether the head's step changes this variable, and nothing else does."""

    def changes(syntax: Syntax) -> bool:
        is_write = syntax.kind == "assign" or syntax.text.endswith(("++", "--"))
        is_own = is_write and syntax.parts[0].kind == "name" and syntax.parts[0].text == name
        return is_own or any(map(changes, syntax.parts))

    return changes(step) and not changes(body)


def _turns(
    scope: Scope, counter: Variable, test: Syntax, step: Syntax
) -> tuple[int | None, int | None]:
    """0 or 1 if the loop is known to take that many, and then what a step adds if that is baked."""
    assert counter.initial
    trial = scope.inner()
    # What may change is not the same in the test as it was at the start.
    start = counter.initial if is_stable(counter.initial) else counter.term
    trial.names[counter.name] = as_alias(scope, start)
    enters = test_of(trial, test)
    if step.kind == "unary":
        sign, amount = step.text[-1], whole(1)
    else:
        sign, amount = step.text[:-1], resolve(trial, step.parts[1])
    stride = baked(amount) if sign == "+" else None
    if enters != TRUE or not sign:
        return 0 if enters == FALSE else None, stride
    trial.names[counter.name] = operators.binary(trial, sign, trial.names[counter.name], amount)
    return 1 if test_of(trial, test) == FALSE else None, stride


def _leaves_loop(block: list[Statement]) -> bool:
    """Whether it has a `break` or a `continue` of the loop around it."""
    return any(
        item.word != "return" if isinstance(item, Jump) else any(map(_leaves_loop, item.blocks))
        for item in block
        if not isinstance(item, Loop)
    )


def _once(scope: Scope, counter: Variable, body: Syntax) -> list[Statement]:
    assert counter.initial
    constant, scope = replace(counter, is_const=True), scope.inner()
    is_alias = _is_alias(constant, counter.initial)
    scope.names[counter.name] = as_alias(scope, counter.initial) if is_alias else constant.term
    return [*([] if is_alias else [Declare([constant])]), *resolve_block(scope.inner(), body)]
