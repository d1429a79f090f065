"""What a statement can see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from opsmith.backends.dialect import Dialect
from opsmith.dtypes import INDEX, DType
from opsmith.emit.c.folding import TRUE, chained, is_stable, logic
from opsmith.emit.c.tree import Term, Variable
from opsmith.emit.c.types import VOID, CType
from opsmith.plan.code import Pack, Record, Type
from opsmith.plan.expr import Value


@dataclass(frozen=True)
class Setting:
    """What a kernel is resolved for."""

    dialect: Dialect
    on_cpu: bool
    index: DType  # of offsets: INDEX itself, where one body serves both widths

    def resolved(self, kind: Type | DType | Pack | Record) -> CType:
        """A plan's type. A pack of one is a plain element."""
        if isinstance(kind, Record):
            fields = tuple((name, self._at_width(dtype)) for name, dtype in kind.fields)
            return replace(kind, fields=fields)
        if isinstance(kind, DType):
            return Type(self._at_width(kind))
        if isinstance(kind, Type):
            return kind.of(self._at_width(kind.dtype))
        dtype = self._at_width(kind.dtype)
        return Type(dtype) if kind.size == 1 else replace(kind, dtype=dtype)

    def _at_width(self, dtype: DType) -> DType:
        return self.index if dtype == INDEX else dtype


class Library(Protocol):
    """The definitions of a kernel's template, and of those that it includes."""

    setting: Setting

    def fact(self, name: str) -> Any:
        """A field of the dialect. Asking here notes that the result depends on it."""

    def call(self, scope: Scope, name: str, arguments: Sequence[Term]) -> Term: ...

    def expand(self, scope: Scope, name: str) -> Term:
        """A `#define` or a `typedef`."""


@dataclass
class Frame:
    """What one function gathers as it is resolved."""

    is_kernel: bool
    sizes: dict[Value, Variable] = field(default_factory=dict)  # by what each stands for
    derived: dict[tuple[str, Term], Variable] = field(default_factory=dict)


@dataclass(slots=True)
class Scope:
    library: Library
    frame: Frame
    given: Sequence[object] = ()  # what the text's `${...}` stood for
    result: CType | None = VOID  # that `return` converts to, if any
    known: tuple[Term, ...] = ()  # tests that hold here
    outer: Scope | None = None
    names: dict[str, Term] = field(default_factory=dict)

    @property
    def setting(self) -> Setting:
        return self.library.setting

    @property
    def index(self) -> Type:
        return Type(self.setting.index)

    def inner(self, holds: Term | None = None) -> Scope:
        known = (*self.known, *filter(is_stable, chained("&&", holds))) if holds else self.known
        return Scope(self.library, self.frame, self.given, self.result, known, self)

    def reading(self, given: Sequence[object], names: dict[str, Term] | None = None) -> Scope:
        """For the text of another definition, which is pasted here."""
        return Scope(self.library, self.frame, given, self.result, self.known, self, names or {})

    def find(self, name: str) -> Term | None:
        scope: Scope | None = self
        while scope and name not in scope.names:
            scope = scope.outer
        return scope.names[name] if scope else None

    def settled(self, test: Term) -> Term:
        """Without the parts that were tested on the way here."""
        parts = chained("&&", test) if self.known else ()
        if not any(part in self.known for part in parts):
            return test
        rest = TRUE
        for part in (part for part in parts if part not in self.known):
            rest = logic("&&", rest, part)
        return rest

    def call(self, name: str, *arguments: Term) -> Term:
        return self.library.call(self, name, arguments)
