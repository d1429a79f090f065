"""The `cpu` scatters' contexts. Each work-item owns its destinations, so nothing is atomic."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from opsmith.dtypes import DType
from opsmith.ops.indexing.cpu_kernel import Spans, TiledTasks
from opsmith.ops.indexing.cpu_totals import Totalling
from opsmith.ops.launching import MIN_ITEM_ELEMENTS
from opsmith.plan.code import Piece, let
from opsmith.plan.expr import Value, ceil_div, select
from opsmith.plan.model import Buffer, Scratch


@dataclass(frozen=True)
class Copy(Totalling):
    template: ClassVar[str] = "indexing/cpu_scatter.mako:copy_data"
    task_elements = MIN_ITEM_ELEMENTS

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.ends

    @property
    def task_count(self) -> Value:
        return ceil_div(self.p.whole.size, MIN_ITEM_ELEMENTS)

    @property
    def run(self) -> Piece:
        return Piece.of(("begin", "size"), self.task, MIN_ITEM_ELEMENTS, self.p.whole.size)


@dataclass(frozen=True)
class _Columns(Totalling):
    @property
    def spans(self) -> Spans:
        return self.p.outer, ("tiles", self.tiles)

    @property
    def task_elements(self) -> Value:
        return (self.p.positions.size + self.p.length) * self.columns


@dataclass(frozen=True)
class Tiles(TiledTasks, _Columns):
    template: ClassVar[str] = "indexing/cpu_scatter.mako:tiles"

    @property
    def held(self) -> DType:
        """In the tile."""
        return self.scatter.dtype if self.scatter.stepwise else self.scatter.accumulator

    @property
    def cell_bytes(self) -> int:
        return self.held.size + 8 * self.scatter.counts

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.updates, *self.scatter.ends, *self.p.index_buffers


@dataclass(frozen=True)
class Ranges(_Columns):
    template: ClassVar[str] = "indexing/cpu_scatter.mako:ranges"
    may_total_in_out: ClassVar[bool] = True

    @property
    def tables(self) -> tuple[Scratch, ...]:
        cells = self.p.cells
        tables = () if self.scatter.stepwise else self.scatter.tables(cells)
        carries = Scratch("carries", self.scatter.accumulator, select(self.may_be_long, cells, 0))
        return *tables, *[carries] * self.has_carries

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        tables = (table.write for table in self.tables)
        return self.scatter.updates, *tables, *self.scatter.ends, *self.p.index_buffers

    def slot(self, row: Value, column: Value) -> Value:
        table = let("table", self.at["outer"] * self.p.length * self.p.inner.size + self.tile.start)
        return table + row * self.p.inner.size + column
