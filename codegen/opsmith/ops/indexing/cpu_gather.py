"""The `cpu` gathers: by row, by slice, or from a packed tile."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from opsmith.dtypes import DType
from opsmith.ops.family import Settings
from opsmith.ops.indexing.cpu_kernel import IndexingTasks, Spans, TiledTasks
from opsmith.ops.indexing.problem import Place, Problem
from opsmith.ops.launching import LINE
from opsmith.plan.code import Piece, let
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    ceil_div,
    clamp,
    is_baked,
    maximum,
    minimum,
    named,
    select,
)
from opsmith.plan.model import Buffer, Variant
from opsmith.plan.walk import walk

_CHUNK = 4096  # positions of one row that make a task
_SHORT = 16  # elements of a run, below which fetching and blocking cost more than they save


@dataclass(frozen=True)
class _Gather(IndexingTasks):
    bits: DType

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.p.gather_buffers(self.bits)

    def later(self, task: Value) -> Place:
        return self.p.place_of(walk(task, *self.spans, prefix="next_"))


@dataclass(frozen=True)
class Rows(_Gather):
    template: ClassVar[str] = "indexing/cpu_gather.mako:rows"

    @property
    def spans(self) -> Spans:
        return self.p.outer, ("chunks", named("chunks", ceil_div(self.p.positions.size, _CHUNK)))

    @property
    def task_elements(self) -> Value:
        """A sparse read misses the cache, so it is worth several dense ones."""
        cost = named("read_cost", select(self._reads_most, 1, 8))
        return minimum(self.p.positions.size, _CHUNK) * cost

    @property
    def run(self) -> Piece:
        return self.positions_of("chunks", _CHUNK)

    @property
    def _row_bytes(self) -> Value:
        return named("row_bytes", self.p.length * self.bits.size)

    @property
    def _reads_most(self) -> Value:
        positions = self.p.positions.size
        return all_of(self._row_bytes <= positions * LINE, positions <= _CHUNK)

    @property
    def fetches_row(self) -> Value:
        """Fetching a whole row ahead pays only if most of its cache lines will be read."""
        p = self.p
        pays = all_of(p.axis_stride["data"] == 1, p.outer.size != 1, self._reads_most)
        return named("fetch_rows", pays)

    @property
    def next_row(self) -> Value:
        return let("next_row", walk(self.task + 1, self.p.outer, prefix="next_").offset("data"))

    @property
    def fetches_elements(self) -> Value:
        """Where each is a cache miss of its own, a later row's are fetched one by one."""
        p, positions = self.p, self.p.positions.size
        are_apart = self._row_bytes > positions * LINE * 4
        pays = all_of(p.outer.size > 2, positions <= self.block, are_apart)
        return named("fetch_elements", pays)

    @property
    def is_blocked(self) -> bool:
        """Whether the row is long and dense enough to take a block at a time."""
        positions = self.p.positions
        is_dense = len(positions.dims) == 1 and positions.stride("out") == 1
        return is_dense and not always(self.run.size < 32)


@dataclass(frozen=True)
class ShortRows(_Gather):
    template: ClassVar[str] = "indexing/cpu_gather.mako:short_rows"

    @property
    def spans(self) -> Spans:
        return (self.p.outer,)

    @property
    def task_elements(self) -> Value:
        return self.p.positions.size * 2


@dataclass(frozen=True)
class Columns(_Gather):
    template: ClassVar[str] = "indexing/cpu_gather.mako:columns"

    @property
    def spans(self) -> Spans:
        return self.p.outer, self.p.positions

    @property
    def task_elements(self) -> Value:
        return self.p.inner.size


@dataclass(frozen=True)
class Slices(Columns):
    template: ClassVar[str] = "indexing/cpu_gather.mako:slices"

    @property
    def rows_ahead(self) -> Value:
        """By which a fetch leads."""
        p = self.p
        size = (
            p.quantised.format.row_bytes(p.inner.size)
            if p.quantised
            else p.inner.size * self.bits.size
        )
        if p.out_dtype:
            return named("rows_ahead", clamp(8192 // maximum(size, 1), 1, 16))
        return 8 if always(size <= 256) else 4


@dataclass(frozen=True)
class ShortSlices(_Gather):
    template: ClassVar[str] = "indexing/cpu_gather.mako:short_slices"
    chunk: ClassVar[int] = 512  # positions in a task

    @property
    def spans(self) -> Spans:
        chunks = named("chunks", ceil_div(self.p.positions.size, self.chunk))
        return self.p.outer, ("chunks", chunks)

    @property
    def task_elements(self) -> Value:
        """Finding a slice costs about as much as moving 8 elements."""
        return minimum(self.p.positions.size, self.chunk) * (self.p.inner.size + 8)

    @property
    def run(self) -> Piece:
        return self.positions_of("chunks", self.chunk)


@dataclass(frozen=True)
class QuantisedRows(Slices):
    template: ClassVar[str] = "indexing/cpu_unpacking.mako:rows"


@dataclass(frozen=True)
class Tiles(_Gather, TiledTasks):
    template: ClassVar[str] = "indexing/cpu_gather.mako:tiles"

    @property
    def cell_bytes(self) -> int:
        return self.bits.size

    @property
    def chunk(self) -> Value:
        """A few long tasks would leave cores idle, and each pays for packing the tile again."""
        return named("chunk_size", maximum(self.p.length * 4, _CHUNK))

    @property
    def spans(self) -> Spans:
        chunks = named("chunks", ceil_div(self.p.positions.size, self.chunk))
        return self.p.outer, ("chunks", chunks), ("tiles", self.tiles)

    @property
    def task_elements(self) -> Value:
        return minimum(self.p.positions.size, self.chunk) * self.columns

    @property
    def run(self) -> Piece:
        return self.positions_of("chunks", self.chunk)


def gathers(settings: Settings, p: Problem, streaming: Value, bits: DType) -> Iterator[Variant]:
    def variant(
        name: str, k: _Gather, why: str, serves: Value = True, pays: Value = True
    ) -> Variant:
        return p.variant(name, serves, why, k.launch(p.label(name)), preferred=pays)

    given = settings, p, streaming, bits
    if p.quantised:
        yield variant("rows", QuantisedRows(*given), "each index picks a row to unpack")
        return
    # A baked size makes the usual kernels as simple as those for short runs.
    if p.inner.size == 1:
        if not (is_baked(p.positions.size) or p.general):
            is_short = maximum(p.positions.size, p.length) <= _SHORT * 4
            yield variant("short_rows", ShortRows(*given), "rows are short", pays=is_short)
        yield variant("rows", Rows(*given), "the axis is innermost")
    elif not p.by_element:
        if not is_baked(p.inner.size) and (not p.general or p.inner.stride("data") == 1):
            is_short = p.inner.size < _SHORT
            yield variant("short_slices", ShortSlices(*given), "slices are short", pays=is_short)
        yield variant("slices", Slices(*given), "each index picks a run of elements")
    else:
        tiles, why = Tiles(*given), "the rows are read often and fit a tile"
        pays = all_of(p.length <= p.positions.size * 8, p.inner.size >= 16)
        yield variant(
            "tiles", tiles, why, all_of(not p.general, tiles.is_dense("out"), tiles.fits), pays
        )
        yield variant("columns", Columns(*given), "a tile would not fit or not pay")
