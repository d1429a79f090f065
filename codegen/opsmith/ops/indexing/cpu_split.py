"""The contexts of templates/kernels/indexing/cpu_split.mako: many updates to few places."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.indexing.cpu_scatter import Scattering
from opsmith.ops.launching import CORES, LINE
from opsmith.plan.code import Piece, let
from opsmith.plan.expr import Value, all_of, ceil_div, clamp, maximum, named
from opsmith.plan.model import Buffer, Scratch
from opsmith.plan.walk import Walk, walk

_CACHE = 256 << 10  # bytes that any core's own cache holds


@dataclass(frozen=True)
class _Split(Scattering):
    """Each part of the positions has a table of its own."""

    @property
    def parts(self) -> Value:
        p = self.p
        most = named("most_parts", p.positions.size // maximum(p.length * 4, 1))
        return named("parts", clamp(ceil_div(CORES, maximum(p.outer.size, 1)), 1, most))

    @property
    def pitch(self) -> Value:
        """Rounded up so that two cores never write one cache line."""
        return named("table_pitch", ceil_div(self.p.length * self.p.inner.size, LINE) * LINE)

    @property
    def tables(self) -> tuple[Scratch, ...]:
        return self.scatter.tables(self.p.outer.size * self.parts * self.pitch)


@dataclass(frozen=True)
class Partial(_Split):
    template: ClassVar[str] = "indexing/cpu_split.mako:partial"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.updates, *(table.write for table in self.tables), *self.p.index_buffers

    @property
    def task_count(self) -> Value:
        return self.p.outer.size * self.parts

    @property
    def task_elements(self) -> Value:
        return self.p.positions.size // self.parts * self.p.inner.size

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, self.p.outer, ("parts", self.parts))

    @property
    def run(self) -> Piece:
        share = named("part_size", ceil_div(self.p.positions.size, self.parts))
        return Piece.of(("begin", "size"), self.at["parts"], share, self.p.positions.size)

    @property
    def totals(self) -> Buffer:
        return Buffer("own_totals", self.scatter.wide)

    @property
    def is_uncached(self) -> Value:
        is_large = self.pitch * self.scatter.wide.size > _CACHE
        return named("uncached", all_of(self.p.by_element, is_large))

    def soon(self, position: Value) -> Value:
        return position + named("lead", ceil_div(32, self.p.inner.size))

    def further(self, array: Buffer) -> int:
        """Elements past `soon`, at which the inputs themselves are fetched."""
        return 1536 // max(array.dtype.size, 8)


@dataclass(frozen=True)
class Merge(_Split):
    template: ClassVar[str] = "indexing/cpu_split.mako:merge"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *(table.read for table in self.tables), *self.scatter.ends

    @property
    def task_count(self) -> Value:
        return self.p.outer.size * self.p.length

    @property
    def task_elements(self) -> Value:
        return self.p.inner.size * self.parts

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, self.p.outer, ("length", self.p.length))

    def cell(self, part: Value, column: Value) -> Value:
        table = (self.at["outer"] * self.parts + part) * self.pitch
        return let("cell", table + self.at["length"] * self.p.inner.size + column)
