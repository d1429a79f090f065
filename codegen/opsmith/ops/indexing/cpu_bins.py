"""The contexts of templates/kernels/indexing/cpu_bins.mako: many updates to many places."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import INDEX
from opsmith.ops.indexing.cpu_kernel import Spans
from opsmith.ops.indexing.cpu_totals import Totalling
from opsmith.ops.launching import CORES, LINE, MIN_ITEM_ELEMENTS
from opsmith.plan.code import Piece, let
from opsmith.plan.expr import (
    Value,
    apply,
    capped,
    ceil_div,
    clamp,
    maximum,
    minimum,
    named,
    round_up,
    select,
)
from opsmith.plan.model import Buffer, Scratch

_MOST_ROW_BITS = 22  # so that a row of a bin and a column fit one word
_ROOM = 32768  # destinations in a bin, which stay in a core's own cache


@dataclass(frozen=True)
class _Binned(Totalling):
    """An entry is a slice, or else one update. Each part of the positions has a list of them."""

    column_bits: ClassVar[int] = (Totalling.block - 1).bit_length()

    @property
    def lists_columns(self) -> bool:
        return not self.by_slice and self.p.inner.size != 1

    @property
    def run_entries(self) -> int:
        """That a part has for a bin, on average: enough to outweigh finding them."""
        return 32 if self.by_slice else 128

    @property
    def _shares_lists(self) -> bool:
        """Whether all of `outer` has the same indices, and the entries hold nothing else."""
        return self.by_slice and not (self.p.by_element or self.p.is_batched)

    @cached_property
    def row_bits(self) -> Value:
        """A bin has a power of two of rows: few enough to fit the cache and to fill the cores."""
        p = self.p
        worthwhile = (p.positions.size + p.length) * self.columns // (MIN_ITEM_ELEMENTS * 2)
        wanted = clamp(ceil_div(CORES * 2, maximum(p.outer.size * self.tiles, 1)), 1, worthwhile)
        fair = apply("ceil_log2", ceil_div(p.length, named("wanted_bins", wanted)))
        fitting = apply("ceil_log2", _ROOM // self.columns + 1) - 1
        # With no arrays of its own, a bin is not bound by their size.
        is_free = self.scatter.stepwise and not self.has_carries and p.is_sparse
        return named("row_bits", minimum(fair, select(is_free, _MOST_ROW_BITS, fitting)))

    @property
    def bin_rows(self) -> Value:
        return named("bin_rows", apply("power_of_two", self.row_bits))

    @property
    def bins(self) -> Value:
        return named("bins", ceil_div(self.p.length, self.bin_rows))

    @property
    def _position_entries(self) -> Value:
        return self.columns if self.lists_columns else 1

    @cached_property
    def part_size(self) -> Value:
        entries = maximum(self.bins * self.run_entries, MIN_ITEM_ELEMENTS // 4)
        share = minimum(ceil_div(entries, self._position_entries), self.p.positions.size)
        return named("part_size", share)

    @property
    def parts(self) -> Value:
        is_one = self.part_size == self.p.positions.size
        return 1 if is_one else named("parts", ceil_div(self.p.positions.size, self.part_size))

    @property
    def pitch(self) -> Value:
        """Between lists' starts, so that two cores never write one cache line."""
        return named("starts_pitch", round_up(self.bins + 1, LINE // 4))

    @property
    def _list_tiles(self) -> Value:
        return self.tiles if self.lists_columns else 1

    @property
    def lists(self) -> tuple[Scratch, ...]:
        p = self.p
        outer = 1 if self._shares_lists else p.outer.size
        count = outer * self._list_tiles * self.parts
        entries = named("entry_count", outer * p.positions.size) if self.by_slice else p.count
        starts = Scratch("starts", INDEX, named("start_count", count * self.pitch))
        places = Scratch("places", INDEX, entries)
        if self.by_slice:
            return starts, places, Scratch("listed_positions", INDEX, entries)
        # Updates are copied, since a bin would read only a few from each cache line.
        return starts, places, Scratch("listed_updates", self.scatter.update_dtype, entries)

    @property
    def longest_loop(self) -> Value:
        _, places, _ = self.lists
        return maximum(super().longest_loop, self.bin_rows, places.count)


@dataclass(frozen=True)
class List(_Binned):
    template: ClassVar[str] = "indexing/cpu_bins.mako:list"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        updates = () if self.by_slice else (self.scatter.updates,)
        return *updates, *(item.write for item in self.lists), *self.p.index_buffers

    @property
    def spans(self) -> Spans:
        outer = () if self._shares_lists else (self.p.outer,)
        return *outer, ("tiles", self._list_tiles), ("parts", self.parts)

    @property
    def task_elements(self) -> Value:
        """An entry costs about as much as streaming 16 elements."""
        return self.part_size * self._position_entries * 16

    @cached_property
    def tile(self) -> Piece:
        return super().tile if self.lists_columns else Piece(0, 1)

    @property
    def batch(self) -> Value:
        """Positions whose entries are fetched at a time."""
        return named("batch", ceil_div(64, self._position_entries))

    @property
    def run(self) -> Piece:
        return self.positions_of("parts", self.part_size)


@dataclass(frozen=True)
class Bins(_Binned):
    template: ClassVar[str] = "indexing/cpu_bins.mako:apply"
    may_total_in_out: ClassVar[bool] = True

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        updates = (self.scatter.updates,) if self.by_slice else ()
        return *updates, *(item.read for item in self.lists), *self.scatter.ends

    @property
    def capacity(self) -> int:
        return max(capped(minimum(self.bin_rows, self.p.length) * self.columns, _ROOM), 1)

    @property
    def most_rows(self) -> int:
        return max(capped(minimum(self.bin_rows, self.p.length), _ROOM), 1)

    @property
    def spans(self) -> Spans:
        return self.p.outer, ("tiles", self.tiles), ("bins", self.bins)

    @property
    def task_elements(self) -> Value:
        landing = self.p.positions.size // maximum(self.bins, 1)
        return landing * (self.columns + 8) + minimum(self.bin_rows, self.p.length) * self.columns

    @property
    def rows(self) -> Piece:
        return Piece.of(("top", "height"), self.at["bins"], self.bin_rows, self.p.length)

    def slot(self, row: Value, column: Value) -> Value:
        return let("row_slot", super().slot(row, 0)) + column

    @property
    def lists_before(self) -> Value:
        """That each part has, before the one with this task's columns."""
        outer = 0 if self._shares_lists else self.at["outer"]
        return outer * self._list_tiles + (self.at["tiles"] if self.lists_columns else 0)
