"""The resolved tree. A name in it is its variable, so no pass can confuse two of one spelling."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opsmith.emit.c.types import VOID, CType
from opsmith.plan.expr import Expr


class Term(NamedTuple):
    """An expression. `op` is one of C's operators, or one of these words.

    - "literal" and "variable": `value` is the number, or the `Variable`.
    - "call": `value` is the `Function`. "builtin": it is a name that each printer spells.
    - "negative", "address", "read": unary `-`, `&` and `*`. "after++" and "after--" follow a name.
    - "cast", "choice", "element", "braces", and "member", whose `value` is its name.
    - Gone before any pass: "type"; "object", a Python `value`; "pasted", whose `value` is
      statements; and "alone", the `.at` of a pack of one.
    """

    op: str
    type: CType
    operands: tuple[Term, ...] = ()
    value: Any = None


@dataclass(eq=False)
class Variable:
    name: str
    type: CType
    is_const: bool = False
    initial: Term | None = None
    space: str = "private"
    alignment: int = 0  # in bytes, if more than its type has
    is_restrict: bool = False
    is_derived: bool = False  # a `let`, which no template declares
    size: Expr | None = None  # that the host works out, if it is such a parameter
    is_counter: bool = False  # only its loop's head changes it
    steps: tuple[Term, int] | None = None  # a counter from 0: its end, and its baked step
    aside: str = ""  # the comment of an array that has become a parameter

    @property
    def term(self) -> Term:
        return Term("variable", self.type, (), self)

    @property
    def is_fixed(self) -> bool:
        """Whether it has one value wherever it is seen, in one turn of the loops around it."""
        return self.is_const or self.is_counter


@dataclass(eq=False, kw_only=True)
class Statement:
    follows_gap: bool = False
    about: tuple[str, ...] = ()  # the comments above it
    aside: str = ""  # the one after it

    @property
    def terms(self) -> Sequence[Term | None]:
        """Outside its blocks."""
        return ()

    @property
    def blocks(self) -> Sequence[list[Statement]]:
        return ()

    @property
    def declared(self) -> Sequence[Variable]:
        return ()


@dataclass(eq=False)
class Declare(Statement):
    variables: list[Variable]

    @property
    def terms(self) -> Sequence[Term | None]:
        return [variable.initial for variable in self.variables]

    @property
    def declared(self) -> Sequence[Variable]:
        return self.variables


@dataclass(eq=False)
class Do(Statement):
    term: Term

    @property
    def terms(self) -> Sequence[Term | None]:
        return (self.term,)


@dataclass(eq=False)
class Jump(Statement):
    word: str
    result: Term | None = None

    @property
    def terms(self) -> Sequence[Term | None]:
        return (self.result,)


@dataclass(eq=False)
class If(Statement):
    test: Term
    yes: list[Statement]
    no: list[Statement]

    @property
    def terms(self) -> Sequence[Term | None]:
        return (self.test,)

    @property
    def blocks(self) -> Sequence[list[Statement]]:
        return self.yes, self.no


WHOLLY = -1  # as a loop's `unroll`


@dataclass(eq=False)
class Loop(Statement):
    start: Statement | None
    test: Term | None
    step: Term | None
    body: list[Statement]
    unroll: int = 0  # how many times; 1 forbids it, and 0 leaves it to the compiler

    @property
    def terms(self) -> Sequence[Term | None]:
        return *(self.start.terms if self.start else ()), self.test, self.step

    @property
    def blocks(self) -> Sequence[list[Statement]]:
        return (self.body,)

    @property
    def declared(self) -> Sequence[Variable]:
        return self.start.declared if self.start else ()


@dataclass(eq=False)
class Function:
    """A kernel, or a function for one set of generic arguments."""

    stem: str  # as its template names it
    name: str
    result: CType = VOID
    parameters: list[Variable] = field(default_factory=list)
    body: list[Statement] = field(default_factory=list)
    about: tuple[str, ...] = ()
    generics: Mapping[str, Term] = field(default_factory=dict)
    is_costly: bool = False  # too long to be worth a copy at each use


def statements_in(block: Iterable[Statement]) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for inner in statement.blocks:
            yield from statements_in(inner)


def parts_of(terms: Iterable[Term | None]) -> Iterator[Term]:
    """The terms and all that is in them, in the order that they are written."""
    waiting = [term for term in terms if term][::-1]
    while waiting:
        yield (term := waiting.pop())
        waiting += term.operands[::-1]


def variables_in(terms: Iterable[Term | None]) -> dict[Variable, None]:
    """In order, and each derived constant after those that it is made of."""
    found: dict[Variable, None] = {}

    def visit(term: Term) -> None:
        if term.op != "variable":
            for operand in term.operands:
                visit(operand)
        elif term.value not in found:
            if term.value.is_derived:
                visit(term.value.initial)
            found[term.value] = None

    for term in filter(None, terms):
        visit(term)
    return found
