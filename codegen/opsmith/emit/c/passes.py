"""The passes over a resolved function: unused code goes, constants are placed, names are given."""

from __future__ import annotations

from collections.abc import Iterable

from opsmith.emit.c.folding import WRITES, has_effect, opposite
from opsmith.emit.c.rooms import place_arrays
from opsmith.emit.c.tree import (
    Declare,
    Do,
    Function,
    If,
    Loop,
    Statement,
    Term,
    Variable,
    parts_of,
    statements_in,
    variables_in,
)
from opsmith.emit.c.types import Array
from opsmith.emit.templates import TemplateError
from opsmith.plan.expr import Apply, unnamed
from opsmith.plan.printing import free_name

# What some dialect keeps for itself.
_RESERVED = {"half", "local", "global", "private", "constant", "kernel", "vector", "min", "max"}
_RESERVED |= {"lo", "hi", "any", "splat", "make", "barrier", "popcount", "new", "this", "class"}


def finished(function: Function, stack_array_bytes: int | None = None) -> Function:
    live = _Liveness()
    function.body = live.pruned(function.body)
    sizes = _in_order([x for x in live.variables if x.size is not None])
    if any(variable.is_derived for variable in live.variables):
        _place(function.body, {*function.parameters, *sizes}, live.reads)
    if stack_array_bytes:
        place_arrays(function, stack_array_bytes)
    _name(function, sizes)
    function.parameters += sizes
    return function


class _Liveness:
    """A variable is live if something with an effect reads it, or a live variable does."""

    def __init__(self) -> None:
        self.variables: dict[Variable, None] = {}
        self.reads: dict[Statement, dict[Variable, None]] = {}  # outside its blocks
        self._needed: set[Statement | Variable] = set()

    def pruned(self, body: list[Statement]) -> list[Statement]:
        known = -1
        while known < len(self._needed):
            known = len(self._needed)
            self._mark(body)
        return self._kept(body)

    def _mark(self, block: list[Statement]) -> bool:
        for statement in reversed(block):
            has_work = [self._mark(inner) for inner in statement.blocks]
            if isinstance(statement, Declare):
                for item in (x for x in statement.variables if x not in self._needed):
                    if item in self.variables or (item.initial and has_effect(item.initial)):
                        self._needed.add(item)
                        self._read(statement, [item.initial])
            elif statement not in self._needed and (any(has_work) or self._matters(statement)):
                self._read(statement, statement.terms)
        return any(statement in self._needed for statement in block)

    def _read(self, statement: Statement, terms: Iterable[Term | None]) -> None:
        found = variables_in(terms)
        self._needed.add(statement)
        self.reads.setdefault(statement, {}).update(found)
        self.variables |= found

    def _matters(self, statement: Statement) -> bool:
        """Apart from its blocks."""
        if isinstance(statement, If):
            return has_effect(statement.test)
        if isinstance(statement, Loop):
            *before_step, step = statement.terms
            if not (step and (counter := _written(step))):
                return True
            is_read_later = counter in self.variables and counter not in statement.declared
            return is_read_later or any(has_effect(x) for x in (*before_step, *step.operands) if x)
        if isinstance(statement, Do) and (target := _written(statement.term)):
            return target in self.variables or any(map(has_effect, statement.term.operands))
        return True

    def _kept(self, block: list[Statement]) -> list[Statement]:
        kept, follows_gap = list[Statement](), False
        for statement in block:
            follows_gap |= statement.follows_gap
            if statement not in self._needed:
                continue
            if kept and _initialises(kept[-1], statement):
                self.reads[kept[-1]] |= self.reads[statement]
                continue
            statement.follows_gap, follows_gap = follows_gap, False
            kept.append(statement)
            for inner in statement.blocks:
                inner[:] = self._kept(inner)
            if isinstance(statement, Declare):
                statement.variables = [x for x in statement.variables if x in self._needed]
            elif isinstance(statement, If) and statement.no and not statement.yes:
                statement.test = opposite(statement.test)
                statement.yes, statement.no = statement.no, []
        return kept


def _initialises(previous: Statement, statement: Statement) -> bool:
    """Makes an assignment that follows its variable's declaration a part of that."""
    if not (isinstance(statement, Do) and statement.term.op == "=") or statement.about:
        return False
    target, value = statement.term.operands
    if not isinstance(previous, Declare) or previous.variables != [target.value]:
        return False
    earlier = target.value.initial
    if target.value in variables_in([value]) or (earlier and has_effect(earlier)):
        return False
    target.value.initial = value
    return True


def _written(term: Term) -> Variable | None:
    """The function's own variable that a statement writes to, if that is all it writes."""
    if term.op == "builtin" and term.value == "store":
        at = term.operands[0]
        target = at.operands[0] if at.op == "address" else Term("element", term.type, (at,))
    elif term.op in WRITES:
        target = term.operands[0]
    else:
        return None
    while target.op in ("element", "member"):
        owner = target.operands[0]
        if target.op == "element" and not isinstance(_declared_type(owner), Array):
            return None
        target = owner
    return target.value if target.op == "variable" else None


def _declared_type(term: Term) -> object:
    return term.value.type if term.op == "variable" else term.type


def _in_order(sizes: list[Variable]) -> list[Variable]:
    """By name, and then each divisor with its reciprocal."""
    reciprocals: dict[object, Variable] = {}
    for size in sizes:
        assert size.size is not None
        value = unnamed(size.size)
        if isinstance(value, Apply) and value.operator == "reciprocal":
            reciprocals[value.operands[0]] = size
    plain = [size for size in sizes if size not in reciprocals.values()]
    plain.sort(key=lambda size: (size.size in reciprocals, size.name))
    return [x for size in plain for x in (size, reciprocals.get(size.size)) if x]


def _place(
    block: list[Statement], seen: set[Variable], reads: dict[Statement, dict[Variable, None]]
) -> None:
    """Declares each derived constant before its first use, outside the loops that it ignores."""

    def uses(statements: Iterable[Statement]) -> dict[Variable, None]:
        every = (x for inner in statements_in(statements) for x in reads.get(inner, ()))
        return {x: None for x in every if x.is_derived and x not in seen}

    seen, placed = set(seen), list[Statement]()
    needs = [uses([statement]) for statement in block]
    for number, statement in enumerate(block):
        ready: set[Variable] = set()
        for constant in (x for x in needs[number] if x not in seen):
            if all(x in seen or x in ready for x in variables_in([constant.initial])):
                ready.add(constant)
        if isinstance(statement, If):  # what only one branch needs is left to that branch
            yes, no = map(uses, statement.blocks)
            later = (x for need in needs[number + 1 :] for x in need)
            ready &= {*later, *reads[statement], *(yes.keys() & no.keys())}
        for constant in (x for x in needs[number] if x in ready):
            placed.append(Declare([constant], follows_gap=statement.follows_gap))
            statement.follows_gap = False
        seen |= ready
        own = {*statement.declared}
        if isinstance(statement, Declare):
            placed += _apart(statement, [x for x in needs[number] if x not in seen])
            seen |= own | needs[number].keys()
            continue
        if missing := [x for x in reads[statement] if x.is_derived and x not in seen]:
            raise TemplateError(f"a loop's head uses {missing[0].name}, which needs its counter")
        placed.append(statement)
        for inner in statement.blocks if needs[number] else ():
            _place(inner, seen | own, reads)
    block[:] = placed


def _apart(statement: Declare, waiting: list[Variable]) -> list[Statement]:
    """A declaration whose later variables need constants that need its earlier ones."""
    if waiting:
        every = (y for x in statement.variables for y in (*variables_in([x.initial]), x))
        own = {*waiting, *statement.variables}
        statement.variables = [x for x in dict.fromkeys(every) if x in own]
    return [statement]


def _name(function: Function, sizes: list[Variable]) -> None:
    """No name hides another. A template's variables keep theirs before sizes and constants do."""
    statements = list(statements_in(function.body))
    terms = parts_of(term for statement in statements for term in statement.terms)
    taken = _RESERVED | {term.value.name for term in terms if term.op == "call"}
    written = {x.name for statement in statements for x in statement.declared if not x.is_derived}
    for parameter in function.parameters:
        parameter.name = free_name(parameter.name, taken)
        taken.add(parameter.name)
    for previous, size in zip([None, *sizes], sizes, strict=False):
        is_reciprocal = previous and size.name.endswith("_magic")
        wanted = f"{previous.name}_magic" if previous and is_reciprocal else size.name
        size.name = free_name(wanted, taken | written)
        taken.add(size.name)
    _name_block(function.body, taken)


def _name_block(block: list[Statement], taken: set[str]) -> None:
    taken = set(taken)
    for number, statement in enumerate(block):
        inside = set(taken) if statement.blocks else taken
        for variable in statement.declared:
            later = statements_in(block[number:]) if variable.is_derived else ()
            claimed = {x.name for other in later for x in other.declared if not x.is_derived}
            variable.name = free_name(variable.name, inside | claimed)
            inside.add(variable.name)
        for inner in statement.blocks:
            _name_block(inner, inside)
