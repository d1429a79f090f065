"""The `cpu` scatters' contexts. Each work-item owns its destinations, so nothing is atomic."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.indexing.cpu_kernel import IndexingTasks, TiledTasks
from opsmith.ops.indexing.scatter import Scatter
from opsmith.ops.launching import CORES, MIN_ITEM_ELEMENTS
from opsmith.plan.code import Piece, let
from opsmith.plan.expr import Value, ceil_div, clamp, maximum, named
from opsmith.plan.model import Buffer, Scratch, private
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class Scattering(IndexingTasks):
    scatter: Scatter

    @property
    def out(self) -> Buffer:
        return self.scatter.out

    @property
    def streams_read(self) -> dict[str, Buffer]:
        """What is read for each position and can be prefetched, by its name in the strides."""
        both = {"indices": self.p.indices, "updates": self.scatter.updates}
        return {name: array for name, array in both.items() if self.is_dense(name)}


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
class Tiles(Scattering, TiledTasks):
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

    @property
    def starts_from_data(self) -> bool:
        return self.scatter.stepwise and self.scatter.has_data

    @property
    def is_one_run(self) -> bool:
        return self.p.inner.size == 1 and self.p.axis_stride["out"] == 1


@dataclass(frozen=True)
class Ranges(Scattering):
    template: ClassVar[str] = "indexing/cpu_scatter.mako:ranges"
    rows_ahead: ClassVar[int] = 16

    @property
    def tables(self) -> tuple[Scratch, ...]:
        return () if self.scatter.stepwise else self.scatter.tables(self.p.cells)

    @property
    def totals(self) -> Buffer:
        return self.tables[0].write if self.tables else self.out

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        tables = (table.write for table in self.tables)
        return self.scatter.updates, *tables, *self.scatter.ends, *self.p.index_buffers

    @property
    def columns(self) -> Value:
        return named("columns", clamp(self.p.inner.size, 1, self.block))

    @property
    def tiles(self) -> Value:
        return named("tiles", ceil_div(self.p.inner.size, self.columns))

    @cached_property
    def parts(self) -> Value:
        p = self.p
        wanted = named("wanted_parts", ceil_div(CORES, maximum(p.outer.size * self.tiles, 1)))
        most = named("most_parts", (p.positions.size + p.length) * self.columns // 2**15)
        return named("parts", clamp(wanted, 1, most))

    @property
    def task_count(self) -> Value:
        return self.p.outer.size * self.tiles * self.parts

    @property
    def task_elements(self) -> Value:
        return (self.p.positions.size + self.p.length // self.parts) * self.columns

    @property
    def longest_loop(self) -> Value:
        p = self.p
        return maximum(p.positions.size, p.inner.size, p.length + self.parts, self.tasks)

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, self.p.outer, ("tiles", self.tiles), ("parts", self.parts))

    @property
    def tile(self) -> Piece:
        return Piece.of(("left", "width"), self.at["tiles"], self.columns, self.p.inner.size)

    @property
    def rows(self) -> Piece:
        share = named("part_rows", ceil_div(self.p.length, self.parts))
        return Piece.of(("top", "height"), self.at["parts"], share, self.p.length)

    @property
    def batch(self) -> Value:
        """Positions whose updates are listed at a time."""
        return self.block if self._lists_slices else named("batch", self.block // self.columns)

    @property
    def _lists_slices(self) -> bool:
        """Whether all of a position's columns have one index."""
        return self.p.inner.stride("indices") == 0

    @property
    def listed(self) -> Value:
        """Entries of the list for each position."""
        return 1 if self._lists_slices else self.tile.size

    @property
    def run_size(self) -> Value:
        """Columns that an entry stands for."""
        return self.tile.size if self._lists_slices else 1

    @property
    def vectors_end(self) -> Value:
        """Of those, how many whole vectors take."""
        is_dense = self._lists_slices and self.is_dense("updates") and self.cell_step == 1
        return let("in_vectors", self.run_size // self.lanes * self.lanes) if is_dense else 0

    @property
    def cell_step(self) -> Value:
        return 1 if self.tables else self.p.inner.stride("out")

    def cell(self, row: Value, column: Value) -> Value:
        """An offset in `totals`."""
        if not self.tables:
            return self.offset("out", row, column)
        table = let("table", self.at["outer"] * self.p.length * self.p.inner.size + self.tile.start)
        return table + row * self.p.inner.size + column
