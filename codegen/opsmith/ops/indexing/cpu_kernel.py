"""What the `cpu` gathers and scatters share: where a task is in each tensor, and a private tile."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeAlias

from opsmith.ops.indexing.problem import Problem
from opsmith.ops.launching import TaskKernel
from opsmith.plan.code import Piece, let
from opsmith.plan.dims import Span
from opsmith.plan.expr import (
    Value,
    capped,
    ceil_div,
    clamp,
    maximum,
    minimum,
    named,
    never,
    product,
)
from opsmith.plan.walk import Walk, walk

Spans: TypeAlias = tuple[Span | tuple[str, Value], ...]


@dataclass(frozen=True)
class IndexingTasks(TaskKernel):
    p: Problem
    streaming: Value

    block: ClassVar[int] = 256  # elements staged at a time, and the most columns in a tile
    lead: ClassVar[int] = 4  # how many rows ahead a tile's are fetched

    @property
    def longest_loop(self) -> Value:
        return maximum(self.p.positions.size, self.p.inner.size, self.p.length)

    @property
    def spans(self) -> Spans:
        """What the tasks count through."""
        return ()

    @property
    def task_count(self) -> Value:
        return product(x.size if isinstance(x, Span) else x[1] for x in self.spans)

    @cached_property
    def at(self) -> Walk:
        """The task's coordinates."""
        return walk(self.task, *self.spans)

    @cached_property
    def columns(self) -> Value:
        """In a tile, where the tasks count through tiles."""
        return named("columns", clamp(self.p.inner.size, 1, self.block))

    @property
    def tiles(self) -> Value:
        return named("tiles", ceil_div(self.p.inner.size, self.columns))

    @cached_property
    def tile(self) -> Piece:
        """The task's columns."""
        return Piece.of(("left", "width"), self.at["tiles"], self.columns, self.p.inner.size)

    def base(self, tensor: str) -> Value:
        """The offset of the task's first column."""
        left = self.tile.start * self.p.inner.stride(tensor)
        return let(f"{tensor}_base", self.at.offset(tensor) + left)

    def positions_of(self, span: str, size: Value) -> Piece:
        """The task's own, where one of its spans counts runs of that size."""
        return Piece.of(("begin", "size"), self.at[span], size, self.p.positions.size)

    def is_dense(self, tensor: str) -> bool:
        """Whether its columns are neighbours in memory."""
        return self.p.inner.stride(tensor) == 1


@dataclass(frozen=True)
class TiledTasks(IndexingTasks):
    """A task holds the whole axis of some columns."""

    knobs: ClassVar[tuple[str, ...]] = (*TaskKernel.knobs, "tile_kib")

    @property
    def cell_bytes(self) -> int:
        raise NotImplementedError

    @property
    def _room(self) -> int:
        return self.settings["tile_kib"] * 1024 // self.cell_bytes

    @property
    def fits(self) -> Value:
        return self.p.length * minimum(self.p.inner.size, 16) <= self._room

    @cached_property
    def columns(self) -> Value:
        p = self.p
        if p.inner.size == 1 or never(self.fits):
            return 1
        most = named("most_columns", self._room // maximum(p.length, 1) // 16 * 16)
        return named("columns", minimum(p.inner.size, maximum(most, 16), self.block))

    @cached_property
    def capacity(self) -> int:
        return max(capped(self.p.length * self.columns, self._room), 1)
