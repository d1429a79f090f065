"""What the `cpu` gathers and scatters share: where a task is in each tensor, and a private tile."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.indexing.problem import Problem
from opsmith.ops.launching import TaskKernel
from opsmith.plan.code import Piece, let
from opsmith.plan.expr import Value, capped, ceil_div, maximum, minimum, named, never
from opsmith.plan.walk import Walk, walk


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
    def at(self) -> Walk:
        """The task's coordinates."""
        raise NotImplementedError

    @property
    def tile(self) -> Piece:
        """The task's columns."""
        return Piece(0, self.p.inner.size)

    def offset(self, tensor: str, along: Value, column: Value = 0) -> Value:
        """`along` is a row of a tensor that is indexed, and a position in any other."""
        p, step = self.p, self.p.inner.stride(tensor)
        base = let(f"{tensor}_base", self.at.offset(tensor) + self.tile.start * step)
        if tensor in p.axis_stride:
            return base + along * p.axis_stride[tensor] + column * step
        return base + walk(along, p.positions).offset(tensor) + column * step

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

    @property
    def tiles(self) -> Value:
        return named("tiles", ceil_div(self.p.inner.size, self.columns))

    @property
    def tile(self) -> Piece:
        return Piece.of(("left", "width"), self.at["tiles"], self.columns, self.p.inner.size)
