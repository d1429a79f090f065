"""What the tiled `cpu` kernels share, and the contexts of `points` and `columns`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.cpu_tile import LARGEST, Tile
from opsmith.ops.conv.kernels import Convolving, OneWindow, Sliced
from opsmith.ops.launching import TaskKernel
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import Loop, Piece, Type
from opsmith.plan.expr import (
    Value,
    always,
    baked,
    capped,
    ceil_div,
    even_share,
    maximum,
    named,
)
from opsmith.plan.walk import Walk, walk

MOST_VECTORS = 8  # in a block: each needs an address register


@dataclass(frozen=True)
class Points(OneWindow, TaskKernel):
    template: ClassVar[str] = "conv/cpu.mako:points"

    @cached_property
    def at(self) -> Walk:
        return self._walk(self.task)

    @property
    def task_count(self) -> Value:
        return self.p.out.count

    @property
    def task_elements(self) -> Value:
        return self.p.filter_size


@dataclass(frozen=True)
class Vectorised(Convolving, TaskKernel):
    @property
    def lanes(self) -> int:
        return self.settings.profile.vector_bytes // self.p.wide.size

    @property
    def vector(self) -> Type:
        return self.vector_of(self.p.wide)

    @property
    def chunk(self) -> Value:
        """The filters in a task."""
        return self.p.filters

    @property
    def chunks(self) -> Value:
        chunk, filters = self.chunk, self.p.filters
        return 1 if chunk == filters else named("chunks", ceil_div(filters, chunk))

    @property
    def filters(self) -> Piece:
        names = "first_filter", "filter_count"
        return Piece.of(names, self.at["chunks"], self.chunk, self.p.filters)


@dataclass(frozen=True)
class Tiled(Sliced, Vectorised):
    fetches_slices: ClassVar[bool] = False
    knobs: ClassVar[tuple[str, ...]] = (*TaskKernel.knobs, "filter_block", "tile")

    @property
    def tile(self) -> Tile:
        raise NotImplementedError

    @property
    def height(self) -> int:
        """The tile's rows are copied in multiples of this."""
        return 1

    def budget(self, block: int) -> tuple[int, int]:
        """Vectors in a block and in a tile. With fewer filters, there is room for more of both."""
        spare = max(self.settings["filter_block"] // block, 1)
        in_tile = self.settings["tile"] * spare // self.settings.profile.lanes
        if self.p.is_channels_last and always(self.p.reads_points):
            in_tile = max(in_tile // 4, 1)  # so that a step takes more of each point's channels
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
        return self.tile.count * self.chunks * self.p.phases_along(self.p.axes[1])

    @property
    def task_elements(self) -> Value:
        """Elements that are moved, and vectors of products."""
        p = self.p
        filters = self.chunk * p.phases_along(p.axes[2])
        per_filter = self.tile.vectors * (p.filter_size + self.lanes)
        return p.slices * self.tile.slice_size + filters * per_filter

    @cached_property
    def at(self) -> Walk:
        p, tile = self.p, self.tile
        planes = ("samples", p.batch), ("groups", p.groups), ("window_z", p.g.axes[0].windows)
        pieces = ("bands", tile.bands), ("spans", tile.spans), ("chunks", self.chunks)
        return walk(self.task, *planes, *pieces, ("line_phases", p.phases_along(p.axes[1])))

    @property
    def rows(self) -> Piece:
        return Piece.of(("top", "rows"), self.at["bands"], self.tile.rows, self.p.g.axes[1].windows)

    @property
    def columns(self) -> Piece:
        width = self.tile.row_vectors * self.lanes
        return Piece.of(("left", "columns"), self.at["spans"], width, self.p.g.axes[2].windows)


@dataclass(frozen=True)
class Columns(Tiled):
    template: ClassVar[str] = "conv/cpu.mako:columns"

    @cached_property
    def height(self) -> int:
        most = self.budget(1)[0]
        return capped(even_share(self.p.lines.windows, most), most)

    @cached_property
    def tile(self) -> Tile:
        p, row = self.p, Tile.of_a_row(self.p, self.lanes)
        most = row.most_rows(self.budget(1)[1], LARGEST // maximum(p.slices, 1)) // self.height
        columns = even_share(
            ceil_div(self.p.lines.windows, self.height), named("most_columns", maximum(most, 1))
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
    def summation(self) -> Summation:
        loops = Loop("slice", self.p.slices), Loop("tx", self.p.g.axes[2].taps, 1)
        z, y, x = self.p.most_taps
        return Summation.of(loops, [z, x], baked(y))
