"""The `cpu` scatters' contexts. Each work-item owns its destinations, so nothing is atomic."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.indexing.cpu_kernel import TiledTasks
from opsmith.ops.indexing.cpu_totals import Scattering, Totalling
from opsmith.ops.launching import MIN_ITEM_ELEMENTS
from opsmith.plan.code import Piece, let
from opsmith.plan.expr import Value, ceil_div, select
from opsmith.plan.model import Buffer, Scratch, private
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class Copy(Scattering):
    template: ClassVar[str] = "indexing/cpu_scatter.mako:copy"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.ends

    @property
    def task_count(self) -> Value:
        return ceil_div(self.p.whole.size, MIN_ITEM_ELEMENTS)

    @property
    def task_elements(self) -> Value:
        return MIN_ITEM_ELEMENTS

    @property
    def run(self) -> Piece:
        return Piece.of(("begin", "size"), self.task, MIN_ITEM_ELEMENTS, self.p.whole.size)

    def source(self, n: Value) -> Value:
        return walk(self.run.start + n, self.p.whole).offset("data")


@dataclass(frozen=True)
class Tiles(TiledTasks, Totalling):
    template: ClassVar[str] = "indexing/cpu_scatter.mako:tiles"

    @property
    def totals(self) -> Buffer:
        return private("totals", self.scatter.dtype if self.scatter.stepwise else self.scatter.wide)

    @property
    def cell_bytes(self) -> int:
        return self.totals.dtype.size + 8 * self.scatter.counts

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.updates, *self.scatter.ends, *self.p.index_buffers

    @property
    def task_count(self) -> Value:
        return self.p.outer.size * self.tiles

    @property
    def task_elements(self) -> Value:
        return (self.p.positions.size + self.p.length) * self.columns

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, self.p.outer, ("tiles", self.tiles))

    def slot(self, row: Value, column: Value) -> Value:
        return row * self.columns + column

    @property
    def starts_from_data(self) -> bool:
        return self.scatter.stepwise and self.scatter.has_data

    @property
    def is_one_run(self) -> bool:
        return self.p.inner.size == 1 and self.p.axis_stride["out"] == 1


@dataclass(frozen=True)
class Ranges(Totalling):
    template: ClassVar[str] = "indexing/cpu_scatter.mako:ranges"
    rows_ahead: ClassVar[int] = 16

    @property
    def tables(self) -> tuple[Scratch, ...]:
        cells = self.p.cells
        tables = () if self.scatter.stepwise else self.scatter.tables(cells)
        carries = Scratch("carries", self.scatter.wide, select(self.is_long, cells, 0))
        return *tables, *[carries] * self.has_carries

    @property
    def totals(self) -> Buffer:
        return self.out if self.scatter.stepwise else self.tables[0].write

    @property
    def carries(self) -> Buffer:
        return Buffer("carries", self.scatter.wide)

    @property
    def fetches_rows(self) -> bool:
        return self.by_slice and (self.totals != self.out or self.is_dense("out"))

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        tables = (table.write for table in self.tables)
        return self.scatter.updates, *tables, *self.scatter.ends, *self.p.index_buffers

    @property
    def task_count(self) -> Value:
        return self.p.outer.size * self.tiles

    @property
    def task_elements(self) -> Value:
        return (self.p.positions.size + self.p.length) * self.columns

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, self.p.outer, ("tiles", self.tiles))

    def slot(self, row: Value, column: Value) -> Value:
        table = let("table", self.at["outer"] * self.p.length * self.p.inner.size + self.tile.start)
        return table + row * self.p.inner.size + column
