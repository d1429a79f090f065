"""The context of templates/kernels/indexing/cpu_totals.mako: where a `cpu` scatter combines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

from opsmith.dtypes import INDEX
from opsmith.ops.indexing.cpu_kernel import IndexingTasks
from opsmith.ops.indexing.scatter import Scatter
from opsmith.ops.launching import LONGEST_PLAIN_SUM
from opsmith.plan.code import Piece, let
from opsmith.plan.expr import Local, Value, all_of, ceil_div, clamp, named, never
from opsmith.plan.model import Buffer, private


class Cell(NamedTuple):
    """A destination's offsets."""

    total: Value
    slot: Value  # of its carry and its count


class Strip(NamedTuple):
    lanes: int
    start: Value
    end: Value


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

    @property
    def by_slice(self) -> bool:
        """Whether a position has several columns, all with one index."""
        return self.p.inner.size != 1 and self.p.inner.stride("indices") == 0

    @property
    def may_be_long(self) -> Value:
        """Whether so many floats could land in one place that a plain sum would drift."""
        return all_of(self.scatter.fold.needs_carry, self.p.positions.size > LONGEST_PLAIN_SUM)


@dataclass(frozen=True)
class Totalling(Scattering):
    """Has a total for each of its destinations; and where they matter, a carry and a count."""

    longest_plain_sum: ClassVar[int] = LONGEST_PLAIN_SUM

    @property
    def totals(self) -> Buffer:
        return private("totals", self.scatter.wide)

    @property
    def carries(self) -> Buffer:
        return private("carries", self.scatter.wide)

    @property
    def hits(self) -> Buffer:
        return private("hits", INDEX)

    @property
    def has_carries(self) -> bool:
        return not never(self.may_be_long)

    @property
    def is_long(self) -> Value:
        """Whether the update in hand is added with a carry."""
        return self.may_be_long

    @cached_property
    def columns(self) -> Value:
        """In a tile."""
        return named("columns", clamp(self.p.inner.size, 1, self.block))

    @property
    def tiles(self) -> Value:
        return named("tiles", ceil_div(self.p.inner.size, self.columns))

    @property
    def tile(self) -> Piece:
        return Piece.of(("left", "width"), self.at["tiles"], self.columns, self.p.inner.size)

    @property
    def unrolls_positions(self) -> bool:
        return self.p.inner.size == 1

    @property
    def rows(self) -> Piece:
        """The task's own."""
        return Piece(0, self.p.length)

    def slot(self, row: Value, column: Value) -> Value:
        raise NotImplementedError

    def cell(self, row: Value, column: Value) -> Cell:
        slot = self.slot(row, column)
        return Cell(self.offset("out", row, column) if self.totals == self.out else slot, slot)

    def strips(self, size: Value) -> Iterator[Strip]:
        """Cuts so many columns of a slice into whole vectors, then narrow ones, then the rest."""
        is_dense = self.is_dense("updates") and (self.totals != self.out or self.is_dense("out"))
        widths = {self.lanes: "in_vectors", 4: "in_fours"} if is_dense else {}
        start: Value = 0
        for lanes, name in widths.items():
            if (end := let(name, size // lanes * lanes)) != start and not never(size >= lanes):
                yield Strip(lanes, start, end)
                start = end
        if start != size:
            yield Strip(1, start, size)


@dataclass(frozen=True)
class Chained(Totalling):
    """Follows the updates of one destination, and counts them in `hits`."""

    @property
    def counts(self) -> bool:
        return self.scatter.counts or self.has_carries

    @property
    def is_long(self) -> Value:
        return self.has_carries and Local("hits") >= LONGEST_PLAIN_SUM

    def slot(self, row: Value, column: Value) -> Value:
        return column
