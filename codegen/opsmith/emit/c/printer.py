"""What printing the tree takes in any language: blocks, comments and the definitions in use."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from opsmith.backends.dialect import Dialect
from opsmith.emit.c.tree import Function, If, Statement, Term
from opsmith.emit.layout import WIDTH, wrap
from opsmith.plan.model import Buffer, Kernel
from opsmith.plan.printing import free_name

ASSIGNMENT, CHOICE, PREFIX, ATOM = 1, 2, 13, 14  # around the strengths of binary operators
INDENT = "    "


@dataclass
class Needs:
    """What some printed code depends on."""

    is_generic: bool = False  # it is written with `index_t`
    features: set[tuple[str, int]] = field(default_factory=set)  # each at some width, or 0 for any
    # Of a kernel in WGSL: each buffer's binding, or 0; and whether its scratch arrays share one.
    bindings: tuple[int, ...] = ()
    pools_scratch: bool = False

    def add(self, other: Needs) -> None:
        self.is_generic |= other.is_generic
        self.features |= other.features


@dataclass(frozen=True)
class Definition:
    """A function or a struct."""

    name: str
    text: str
    needs: Needs


class Printer(ABC):
    """Prints the kernels of one schedule, and gathers the definitions that they use."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.definitions: dict[str, Definition] = {}
        self.preamble: dict[str, None] = {}  # defs of the dialect's template that the code needs
        self.needs = Needs()
        self.only_at = 0  # the one width at which the code in hand is compiled, if any
        self.on_number: Callable[[int], Term | None] | None = None  # may replace a whole number
        self._by_text: dict[tuple[str, str], Definition] = {}

    def as_seen(self, buffer: Buffer) -> Buffer:
        """By a kernel's template."""
        return buffer

    @abstractmethod
    def kernel(self, function: Function, twins: Sequence[Kernel], stem: str) -> str:
        """A whole kernel, for one width or both. Its symbols are `stem` and the width."""

    @abstractmethod
    def statement(self, statement: Statement, depth: int) -> list[str]:
        """Any but an `If`."""

    @abstractmethod
    def condition(self, test: Term) -> str:
        """What lies between `if` and its brace."""

    @abstractmethod
    def term(self, term: Term) -> tuple[str, int]:
        """Its text, and how strongly that binds."""

    def __call__(self, term: Term, weakest: int = ASSIGNMENT) -> str:
        text, strength = self.term(term)
        return f"({text})" if strength < weakest else text

    @contextmanager
    def apart(self) -> Iterator[Needs]:
        """For printing something else, in the middle of a function."""
        outer = self.needs, self.on_number, self.only_at
        self.needs, self.on_number, self.only_at = Needs(), None, 0
        yield self.needs
        self.needs, self.on_number, self.only_at = outer

    def define(self, wanted: str, write: Callable[[str], str], needs: Needs) -> Definition:
        """`write` gives its text for a name. Two that differ have two names."""
        if (key := (wanted, text := write(wanted))) not in self._by_text:
            name = free_name(wanted, self.definitions, "_")
            text = text if name == wanted else write(name)
            self._by_text[key] = self.definitions[name] = Definition(name, text, needs)
        return self._by_text[key]

    def block(self, statements: Sequence[Statement], depth: int = 1) -> list[str]:
        lines, indent = list[str](), INDENT * depth
        for statement in statements:
            lines += [""] * (statement.follows_gap and bool(lines))
            lines += [indent + comment for comment in statement.about]
            if isinstance(statement, If):
                own = self.branches(statement, depth)
            else:
                own = self.statement(statement, depth)
            if statement.aside and len(own[0]) + len(statement.aside) + 2 <= WIDTH:
                own[0] += f"  {statement.aside}"
            elif statement.aside:
                lines.append(indent + statement.aside)
            lines += own
        return lines

    def branches(self, statement: If, depth: int, start: str = "") -> list[str]:
        lines = wrapped(f"{start}if {self.condition(statement.test)} {{", depth)
        lines += self.block(statement.yes, depth + 1)
        match statement.no:
            case [If(about=()) as chained]:
                return lines + self.branches(chained, depth, "} else ")
            case [_, *_]:
                lines += [INDENT * depth + "} else {", *self.block(statement.no, depth + 1)]
        return [*lines, INDENT * depth + "}"]


def wrapped(text: str, depth: int) -> list[str]:
    return list(wrap(text, len(INDENT) * depth))
