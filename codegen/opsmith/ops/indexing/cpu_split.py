"""The contexts of templates/kernels/indexing/cpu_split.mako: many updates to few places."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.indexing.cpu_kernel import Spans
from opsmith.ops.indexing.cpu_totals import Arrays, Totalling
from opsmith.ops.launching import CORES, LINE
from opsmith.plan.code import Piece
from opsmith.plan.expr import (
    Value,
    all_of,
    capped,
    ceil_div,
    clamp,
    maximum,
    minimum,
    named,
    negate,
    round_up,
    select,
)
from opsmith.plan.model import Buffer, Scratch

_LEAST_COLUMNS = 16  # a cache line of floats
_TABLE_BYTES = 2 << 20  # beyond which most updates would miss a core's own cache
_CACHE = 256 << 10  # bytes that any core's own cache holds
_MERGED = 1024  # cells that are merged at a time


@dataclass(frozen=True)
class _Split(Totalling):
    """Each part of the positions has a table of its own, for each tile of the columns."""

    @property
    def _most_parts(self) -> Value:
        """Clearing and merging a table must cost well under what filling it does."""
        # Slices fill it quickly. Tiles fill it slowly, since they skip through the inputs.
        p = self.p
        cost = 1 if self.by_slice else select(p.inner.size > _LEAST_COLUMNS, 16, 4)
        worth = p.positions.size // maximum(p.length, 1) * cost // 8
        return named("most_parts", maximum(worth, 1))

    @cached_property
    def columns(self) -> Value:
        """Narrow where parts alone would be too few."""
        p, most = self.p, clamp(self.p.inner.size, 1, self.block)
        if self.by_slice or most == 1:
            return named("columns", most)
        wanted = ceil_div(CORES, maximum(p.outer.size, 1) * self._most_parts)
        share = maximum(p.inner.size // (wanted * _LEAST_COLUMNS), 1) * _LEAST_COLUMNS
        return named("columns", minimum(share, most))

    @cached_property
    def parts(self) -> Value:
        wanted = ceil_div(CORES, maximum(self.p.outer.size * self.tiles, 1))
        worthwhile = self.p.positions.size * self.columns * 2 // self.settings.profile.item_elements
        return named("parts", clamp(wanted, 1, minimum(self._most_parts, worthwhile)))

    @property
    def pitch(self) -> Value:
        """Rounded up so that two cores never write one cache line."""
        return named("table_pitch", round_up(self.p.length * self.columns, LINE))

    @property
    def tables(self) -> tuple[Scratch, ...]:
        """Those that are merged."""
        count = self.p.outer.size * self.tiles * self.parts
        return self.scatter.tables(named("table_size", count * self.pitch))


@dataclass(frozen=True)
class Partial(_Split):
    template: ClassVar[str] = "indexing/cpu_split.mako:partial"
    arrays: ClassVar[Arrays] = Arrays("own_totals", "own_carries", "own_hits")
    lead: ClassVar[int] = 24
    in_blocks: bool = False

    @property
    def pays(self) -> Value:
        """Where the tables are small, and the columns alone would make few tasks."""
        p = self.p
        cell_bytes = sum(max(table.dtype.size, 4) for table in self.own_tables)
        # Slices are cheap to sort into bins, if there are rows for many.
        bins_win = all_of(self.by_slice, p.length > CORES * 4, self._most_parts < CORES // 4)
        return all_of(
            p.positions.size >= maximum(p.length * 8, 512),
            p.outer.size * ceil_div(p.inner.size, self.block) < CORES,
            self.pitch * cell_bytes <= _TABLE_BYTES,
            negate(bins_win),
        )

    @property
    def own_tables(self) -> tuple[Scratch, ...]:
        carries = Scratch("carries", self.scatter.accumulator, self.tables[0].count)
        return *self.tables, *[carries] * self.has_carries

    @property
    def suits_blocks(self) -> Value:
        """A small table costs less to set aside after each block than its updates do to carry."""
        return self.has_carries and self.p.length <= (128 if self.by_slice else 512)

    @property
    def is_uncached(self) -> Value:
        is_large = self.pitch * self.scatter.accumulator.size > _CACHE
        return named("uncached", all_of(not (self.by_slice or self.in_blocks), is_large))

    @property
    def totals_lead(self) -> Value:
        """How many positions ahead the totals are fetched, if they are not cached."""
        return named("lead", ceil_div(32, self.columns))

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        tables = (table.write for table in self.own_tables)
        return self.scatter.updates, *tables, *self.p.index_buffers

    @property
    def spans(self) -> Spans:
        return self.p.outer, ("parts", self.parts), ("tiles", self.tiles)

    @property
    def task_elements(self) -> Value:
        return self.p.positions.size // self.parts * self.columns * 2

    @property
    def run(self) -> Piece:
        share = named("part_size", ceil_div(self.p.positions.size, self.parts))
        return self.positions_of("parts", share)


@dataclass(frozen=True)
class Merge(_Split):
    template: ClassVar[str] = "indexing/cpu_split.mako:merge"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *(table.read for table in self.tables), *self.scatter.ends

    @property
    def capacity(self) -> int:
        return max(capped(self.p.length * self.columns, _MERGED), 1)

    @property
    def _height(self) -> Value:
        return named("band_rows", _MERGED // self.columns)

    @property
    def spans(self) -> Spans:
        bands = named("bands", ceil_div(self.p.length, self._height))
        return self.p.outer, ("bands", bands), ("tiles", self.tiles)

    @property
    def task_elements(self) -> Value:
        return minimum(self.p.length * self.columns, _MERGED) * self.parts

    @property
    def rows(self) -> Piece:
        return Piece.of(("top", "height"), self.at["bands"], self._height, self.p.length)
