"""The context of the general `cpu` kernel: blocks of filters x windows, in registers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.cpu_cuts import largest_piece, wanted_tasks
from opsmith.ops.conv.cpu_kernels import Tiled
from opsmith.ops.conv.cpu_tile import LARGEST, Tile
from opsmith.ops.launching import LONGEST_PLAIN_SUM
from opsmith.ops.windows.sums import MOST_PLAIN_BLOCKS, Summation
from opsmith.plan.code import Loop
from opsmith.plan.expr import (
    Local,
    Value,
    all_of,
    always,
    baked,
    capped,
    ceil_div,
    even_share,
    is_baked,
    maximum,
    minimum,
    named,
    same,
    select,
)

PHASE = Local("phase")  # of x, in a transposed convolution
MOST_SUMS = 65536
MOST_WEIGHTS = 2048  # of one filter in a step, where they are converted or placed by a table
# Copying one vector of a tile takes as long as this many vectors of products.
_COPY_COST, _SQUARE_COPY_COST, _SCALAR_COPY_COST = 5, 8, 24
_WORK_PER_COPY = 12  # at which copying hardly counts
_UNROLLED_TAPS = 16


@dataclass(frozen=True)
class Blocks(Tiled):
    template: ClassVar[str] = "conv/cpu_blocks.mako:blocks"
    knobs: ClassVar[tuple[str, ...]] = (*Tiled.knobs, "stage_kib")
    fetches_slices: ClassVar[bool] = True
    most_filters: int

    @cached_property
    def block(self) -> int:
        return max(capped(self.p.filters, self.most_filters), 1)

    @cached_property
    def _largest_tile(self) -> Tile:
        return Tile.within(self.p, self.lanes, self.budget(self.block)[1])

    @property
    def _blocks(self) -> Value:
        return named("blocks", ceil_div(self.p.filters, self.block))

    @property
    def _wanted_tasks(self) -> Value:
        """As tiles times chunks, for each phase of y."""
        in_all = wanted_tasks(self.p, self.settings.profile)
        return ceil_div(in_all, self.p.phases_along(self.p.axes[1]))

    @property
    def _copy_cost(self) -> Value:
        p = self.p
        if not p.is_channels_last:
            return select(p.g.axes[2].stride <= 2, _COPY_COST, _SCALAR_COPY_COST)
        has_squares = all_of(p.slices_are_channels, p.inputs >= self.lanes)
        return select(has_squares, _SQUARE_COPY_COST, _SCALAR_COPY_COST)

    @property
    def _cheap_blocks(self) -> Value:
        """The fewest blocks of filters whose work dwarfs copying the tile for them."""
        tile = self._largest_tile
        cost = tile.slice_size // self.lanes * self._copy_cost
        products_per_slice = self.copied_taps if self.p.is_transposed else self.p.slice_taps
        work = maximum(tile.vectors * products_per_slice * self.block, 1)
        return named("cheap_blocks", maximum(ceil_div(cost * _WORK_PER_COPY, work), 1))

    @cached_property
    def tile(self) -> Tile:
        """Tasks come from cheap chunks first, then from smaller tiles, then from dearer chunks."""
        chunks = named("cheap_chunks", maximum(self._blocks // self._cheap_blocks, 1))
        tiles = named("wanted_tiles", ceil_div(self._wanted_tasks, chunks))
        block = self.budget(self.block)[0]
        # A transposed tile must repay copying its weights too.
        least_vectors = block * 4 if self.p.is_transposed else block
        tile = self._largest_tile.cut_into(tiles, block, least_vectors)
        if block >= 4 and always(all_of(tile.vectors <= block, tile.count * 2 <= tiles)):
            # Half a block in registers is still cheaper than twice the chunks.
            return tile.cut_into(tiles, block // 2, least_vectors // 2)
        return tile

    @cached_property
    def vectors(self) -> int:
        """In a block."""
        return capped(self.tile.vectors, self.budget(self.block)[0])

    @cached_property
    def sum_room(self) -> int:
        """For one filter."""
        most = capped(self.tile.vectors, self.budget(self.block)[1])
        return -(-most // self.vectors) * self.vectors * self.lanes

    @property
    def _most_blocks(self) -> Value:
        return max(min(MOST_SUMS // self.sum_room, 256) // self.block, 1)

    @cached_property
    def chunk(self) -> Value:
        """The filters in a task: as many as still make enough tasks."""
        chunks = named("wanted_chunks", ceil_div(self._wanted_tasks, self.tile.count))
        least = ceil_div(self._cheap_blocks, 3)  # below which more cores do not repay the copies
        if self.p.is_channels_last:  # and below which its outputs fill no vector
            least = maximum(least, ceil_div(self.lanes * 2, self.block))
        enough = maximum(largest_piece("fair_blocks", self._blocks, chunks), least)
        most = named("most_blocks", minimum(enough, self._most_blocks))
        if self._blocks == 1 or always(self._blocks <= most):
            return self.p.filters
        return named("chunk_size", even_share(self._blocks, most) * self.block)

    @property
    def _stage(self) -> int:
        return self.settings["stage_kib"] * 1024 // self.p.wide.size

    @property
    def copied_taps(self) -> Value:
        """Of a slice, where the weights are not read in place."""
        return self.p.slice_taps if self.p.dtype.is_half else 0

    @property
    def _step_is_a_block(self) -> bool:
        """Of terms, so that a long sum needs no loops of its own."""
        return always(self.p.slice_taps <= LONGEST_PLAIN_SUM)

    def _in_blocks(self, loops: Sequence[Loop], most: Sequence[Value]) -> Summation:
        return Summation.plain(loops) if self._step_is_a_block else Summation.of(loops, most)

    @cached_property
    def step(self) -> Value:
        """Slices that are copied at a time. No cut changes it, so none changes a sum's order."""
        most = self._stage // self._largest_tile.slice_size
        if self.copied_taps != 0:
            most = minimum(most, MOST_WEIGHTS // self.copied_taps)
        if self._step_is_a_block:
            most = minimum(most, LONGEST_PLAIN_SUM // self.p.slice_taps)
        return named(
            "slice_step", even_share(self.p.slices, named("most_slices", maximum(most, 1)))
        )

    @property
    def is_one_step(self) -> bool:
        return same(self.step, self.p.slices)

    @property
    def keeps_all_sums(self) -> bool:
        """Of a task's filters: between steps, or so that a window's are written together."""
        return not self.is_one_step or self.p.is_channels_last

    @property
    def tile_room(self) -> int:
        return capped(self.step * self.tile.slice_size, max(self._stage, LARGEST))

    @property
    def all_sums(self) -> int:
        blocks = capped(ceil_div(self.p.filters, self.block), baked(self._most_blocks))
        return self.block * (blocks if self.keeps_all_sums else 1) * self.sum_room

    @property
    def weight_room(self) -> int:
        return capped(self.step * self.copied_taps, MOST_WEIGHTS)

    @property
    def unrolls_taps(self) -> bool:
        x = self.p.g.axes[2]
        return is_baked(x.stride, x.dilation) and always(x.taps <= _UNROLLED_TAPS)

    @property
    def shift_room(self) -> int:
        """For a table of where each tap of x is in a line, if one is needed."""
        is_needed = not self.unrolls_taps and self.tile.phases != 1
        return capped(self.p.g.axes[2].taps, MOST_WEIGHTS) if is_needed else 0

    @property
    def fits(self) -> Value:
        has_tables = self.p.dtype.is_half or self.shift_room
        tables_fit = self.p.slice_taps <= MOST_WEIGHTS if has_tables else True
        return all_of(self.p.inputs > 0, self.tile.widest > 0, tables_fit)

    @property
    def filter_sums(self) -> Value:
        return named("filter_sums", self.p.phases_along(self.p.axes[2]) * self.sum_room)

    @cached_property
    def summation(self) -> Summation:
        """Over the slices of a step."""
        return self._summation(self._slices_in(self.step), PHASE)

    def _summation(self, count: Value, phase: Value) -> Summation:
        y, x = self.p.lines.taps, self.p.g.axes[2].taps
        unroll = baked(x) if self.unrolls_taps else 1
        loops = Loop("slice", count, 1), Loop("ty", y, 1), Loop("tx", x, unroll)
        return self._in_blocks(loops, [self.step, y, x])

    @cached_property
    def _step_blocks(self) -> Value:
        """Of terms, each of which is added to `sums`."""
        return named("step_blocks", self._summation(self.step, 0).blocks)

    @property
    def has_many_blocks(self) -> Value:
        """Too many to add plainly. One step has few, since it fits in a tile."""
        if self.is_one_step or not self.p.has_long_sums:
            return False
        blocks = ceil_div(self.p.slices, self.step) * self._step_blocks
        return named("sum_blocks", blocks) > MOST_PLAIN_BLOCKS

    @property
    def plain_slices(self) -> Value:
        """After so many, the sums are settled."""
        return named("plain_slices", maximum(MOST_PLAIN_BLOCKS // self._step_blocks, 1) * self.step)
