"""The `cpu` scatters' contexts. Each work-item owns its destinations, so nothing is atomic."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import INDEX
from opsmith.ops.indexing.cpu_kernel import IndexingTasks, TiledTasks
from opsmith.ops.indexing.scatter import Scatter
from opsmith.ops.launching import CORES, LINE, MIN_ITEM_ELEMENTS
from opsmith.plan.code import Piece, let
from opsmith.plan.expr import Value, all_of, capped, ceil_div, clamp, maximum, minimum, named
from opsmith.plan.model import Buffer, Scratch, private
from opsmith.plan.walk import Walk, walk

_CACHE = 256 << 10  # bytes that any core's own cache holds


@dataclass(frozen=True)
class _Scattering(IndexingTasks):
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
class Copy(_Scattering):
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
class _Split(_Scattering):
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
    template: ClassVar[str] = "indexing/cpu_scatter.mako:partial"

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
    template: ClassVar[str] = "indexing/cpu_scatter.mako:merge"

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


@dataclass(frozen=True)
class _Chains(_Scattering):
    @property
    def lists(self) -> tuple[Scratch, ...]:
        heads, links = (
            Scratch("heads", INDEX, self.p.length),
            Scratch("links", INDEX, self.p.positions.size),
        )
        return (heads,) if self.scatter.replaces else (heads, links)


@dataclass(frozen=True)
class Link(_Chains):
    template: ClassVar[str] = "indexing/cpu_chains.mako:link"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *(item.write for item in self.lists), *self.p.index_buffers

    @property
    def task_count(self) -> Value:
        return named("parts", clamp(self.p.positions.size // 2**16, 1, CORES))

    @property
    def task_elements(self) -> Value:
        return MIN_ITEM_ELEMENTS

    @property
    def rows(self) -> Piece:
        share = named("part_rows", ceil_div(self.p.length, self.task_count))
        return Piece.of(("top", "height"), self.task, share, self.p.length)

    def index_at(self, position: Value) -> Value:
        return walk(position, self.p.positions).offset("indices")

    def owns(self, row: Value) -> Value:
        return self.tasks == 1 or all_of(row >= self.rows.start, row < self.rows.end)


@dataclass(frozen=True)
class Slices(_Chains):
    template: ClassVar[str] = "indexing/cpu_chains.mako:slices"
    chunk: ClassVar[int] = 8192  # columns of one slice that make a task

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.updates, *(item.read for item in self.lists), *self.scatter.ends

    @property
    def chunks(self) -> Value:
        return named("chunks", ceil_div(self.p.inner.size, self.chunk))

    @property
    def task_count(self) -> Value:
        return self.p.outer.size * self.p.length * self.chunks

    @property
    def task_elements(self) -> Value:
        p = self.p
        chain = named("chain_length", ceil_div(p.positions.size, maximum(p.length, 1)))
        return minimum(p.inner.size, self.chunk) * chain

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, self.p.outer, ("length", self.p.length), ("chunks", self.chunks))

    @property
    def tile(self) -> Piece:
        return Piece.of(("left", "width"), self.at["chunks"], self.chunk, self.p.inner.size)

    @cached_property
    def piece(self) -> int:
        """Columns that are combined at a time."""
        return capped(self.p.inner.size, 512 // self.scatter.dtype.size) or 1

    @property
    def fetches(self) -> bool:
        moves = any(dim.strides["updates"] != 0 for dim in self.p.positions.dims)
        return self.is_dense("updates") and self.p.length != 1 and moves


@dataclass(frozen=True)
class Tiles(_Scattering, TiledTasks):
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
class Ranges(_Scattering):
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
