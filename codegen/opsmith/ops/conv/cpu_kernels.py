"""What the tiled `cpu` kernels share, and the contexts of `points` and `columns`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.cpu_tile import LARGEST, Tile
from opsmith.ops.conv.kernels import Convolving, OneWindow, Read
from opsmith.ops.launching import TaskKernel
from opsmith.ops.windows.ranges import is_inside
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import Loop, Piece, Type, let, row_major
from opsmith.plan.expr import (
    Value,
    all_of,
    baked,
    capped,
    ceil_div,
    equal,
    even_share,
    is_multiple,
    maximum,
    minimum,
    named,
    round_up,
)
from opsmith.plan.model import Buffer, private
from opsmith.plan.walk import Walk, walk

MOST_VECTORS = 8  # in a block: each needs an address register


@dataclass(frozen=True)
class Points(OneWindow, TaskKernel):
    template: ClassVar[str] = "conv/cpu.mako:points"

    @property
    def number(self) -> Value:
        return self.task

    @property
    def task_count(self) -> Value:
        return self.p.out.count

    @property
    def task_elements(self) -> Value:
        return self.p.filter_size


@dataclass(frozen=True)
class Tiled(Convolving, TaskKernel):
    knobs: ClassVar[tuple[str, ...]] = (*TaskKernel.knobs, "filter_block", "tile")

    @property
    def tile(self) -> Tile:
        raise NotImplementedError

    @property
    def chunks(self) -> Value:
        """The tasks that share out a tile's filters."""
        return 1

    @property
    def height(self) -> int:
        """The tile's rows are copied in multiples of this."""
        return 1

    @property
    def fetches_next_slice(self) -> bool:
        return False

    @property
    def lanes(self) -> int:
        return self.settings.profile.vector_bytes // self.p.wide.size

    @property
    def vector(self) -> Type:
        return self.vector_of(self.p.wide)

    def budget(self, block: int) -> tuple[int, int]:
        """Vectors in a block and in a tile. With fewer filters, there is room for more of both."""
        spare = max(self.settings["filter_block"] // block, 1)
        in_tile = self.settings["tile"] * spare // self.settings.profile.lanes
        return min(self.unroll * spare, MOST_VECTORS), in_tile

    @property
    def x_count(self) -> Value:
        return named("x_count", self.p.x.count)

    @property
    def longest_loop(self) -> Value:
        _, y, x = self.p.g.axes
        past_end = x.before + x.after + x.stride * self.lanes * 4 + y.stride * MOST_VECTORS
        return self.x_count + named("overrun", past_end + LARGEST * 2)

    @property
    def streaming(self) -> Value:
        return self.streams(self.p.out.count * self.p.dtype.size)

    @property
    def task_count(self) -> Value:
        return self.tile.count * self.chunks

    def cost(self, filters: Value) -> Value:
        """Of a tile for so many filters: elements that are moved, and vectors of products."""
        per_filter = self.tile.vectors * (self.p.filter_size + self.lanes)
        return self.p.slices * self.tile.slice_size + filters * per_filter

    @property
    def copy(self) -> Buffer:
        return private("tile", self.p.wide)

    @property
    def totals(self) -> Buffer:
        return private("totals", self.p.wide)

    @property
    def results(self) -> Buffer:
        return private("results", self.p.dtype) if self.p.dtype.is_half else self.totals

    @cached_property
    def at(self) -> Walk:
        p, tile = self.p, self.tile
        planes = ("samples", p.batch), ("groups", p.groups), ("window_z", p.g.axes[0].windows)
        return walk(
            self.task,
            *planes,
            ("bands", tile.bands),
            ("spans", tile.spans),
            ("chunks", self.chunks),
        )

    @property
    def rows(self) -> Piece:
        return Piece.of(("top", "rows"), self.at["bands"], self.tile.rows, self.p.g.axes[1].windows)

    @property
    def columns(self) -> Piece:
        width = self.tile.row_vectors * self.lanes
        return Piece.of(("left", "columns"), self.at["spans"], width, self.across.windows)

    @property
    def row_vectors(self) -> Value:
        used = let("used_vectors", ceil_div(self.columns.size, self.lanes))
        return self.tile.row_vectors if self.tile.spans == 1 else used

    @property
    def lines(self) -> Value:
        return let("lines", self.down.span_of(round_up(self.rows.size, self.height)))

    @property
    def start(self) -> Value:
        """The point at which a line of the tile starts."""
        return let("start", self.columns.start * self.across.stride - self.across.before)

    @property
    def length(self) -> Value:
        """Of one phase of a line."""
        return let("length", self.row_vectors * self.lanes + self.tile.halo)

    def line(self, slice_number: Value, line: Value) -> Read:
        exists = is_multiple(self.p.g.axes[1].windows, self.height)
        found = self.line_of(self.rows.start, slice_number, line, exists)
        return Read(found.is_inside, let("source", found.offset))

    def in_line(self, source: Value, n: Value, phase: Value) -> Read:
        point = let("point_x", self.start + n * self.across.stride + phase)
        return Read(is_inside(self.across, point, exists=False), source + point)

    def ahead_of(self, source: Value) -> Value:
        """The same place two slices on, or as far as `x` allows."""
        here = source + self.columns.start * self.across.stride
        return let("ahead", here + minimum(self.p.g.points, (self.x_count - here) // 2) * 2)

    def output(self, number: Value) -> Value:
        """Of the tile's first window, for the group's filter `number`."""
        plane = self.at.before("window_z") * self.p.filters + number
        place = [plane, self.at["window_z"], self.rows.start, self.columns.start]
        return let("output", row_major(place, [0, *(axis.windows for axis in self.p.g.axes)]))

    @property
    def size(self) -> Value:
        return let("size", self.rows.size * self.columns.size)

    @property
    def has_gaps(self) -> Value:
        """Which whole vectors leave between the rows of sums."""
        is_ragged = self.tile.rows != 1 and not is_multiple(self.across.windows, self.lanes)
        return is_ragged and self.columns.size < self.tile.row_vectors * self.lanes

    def ends_exactly(self, size: Value) -> bool:
        """An operand of the output's shape cannot be read past its end."""
        return self.p.post_ops.reads_every_output and not is_multiple(size, self.lanes)


@dataclass(frozen=True)
class Columns(Tiled):
    template: ClassVar[str] = "conv/cpu.mako:columns"

    @cached_property
    def height(self) -> int:
        most = self.budget(1)[0]
        return capped(even_share(self.down.windows, most), most)

    @cached_property
    def tile(self) -> Tile:
        p, row = self.p, Tile.of_a_row(self.p, self.lanes)
        most = row.most_rows(self.budget(1)[1], LARGEST // maximum(p.slices, 1)) // self.height
        columns = even_share(
            ceil_div(self.down.windows, self.height), named("most_columns", maximum(most, 1))
        )
        return replace(row, rows=named("tile_rows", columns * self.height))

    @property
    def fits(self) -> Value:
        return self.p.slices * self.tile.slice_size <= LARGEST

    @property
    def tile_room(self) -> int:
        return capped(self.p.slices * self.tile.slice_size, LARGEST)

    @property
    def sum_room(self) -> int:
        return capped(self.tile.vectors * self.lanes, LARGEST)

    @property
    def task_elements(self) -> Value:
        return self.cost(self.p.filters)

    @property
    def next_lines(self) -> Value:
        """In `x`, after this tile's."""
        z, y, x = self.p.g.axes
        plane = self.at.before("window_z") * z.size + minimum(
            self.at["window_z"] * z.stride, z.size - 1
        )
        return (plane * y.size + minimum(self.rows.end * y.stride, y.size)) * x.size

    @property
    def lines_to_fetch(self) -> Value:
        """Cache lines, for each column of sums."""
        return ceil_div(self.height * self.down.stride * self.settings.profile.vector_bytes, 64)

    @property
    def summation(self) -> Summation:
        """A filter reads one channel, so the slices are the taps of z."""
        loops = Loop("slice", self.p.slices), Loop("tx", self.across.taps, 1)
        z, y, x = self.p.most_taps
        return Summation.of(loops, [z, x], baked(y))

    def origin(self, slice_number: Value, row: Value, vector: Value, tap: Value) -> Value:
        tile = self.tile
        line = slice_number * tile.slice_size + row * self.down.stride * tile.line_size
        return let("origin", line + vector * self.lanes + tile.shift_of(tap))

    def weight(self, number: Value, slice_number: Value, line: Value, m: Value, tap: Value) -> Read:
        """By which a line counts in row `m` of the column, if it does."""
        y = self.down
        down = let("down", line - m * y.stride)
        within = row_major([slice_number, down // y.dilation, tap], [0, y.taps, self.across.taps])
        counts = all_of(down >= 0, down < y.extent, equal(down % y.dilation, 0))
        return Read(counts, let("channel", self.channel(number)) * self.p.filter_size + within)
