"""The context of templates/kernels/pool/gpu_separable.mako: large windows, a step apart."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.launching import WARP, GroupKernel
from opsmith.ops.pool.kernels import Pooling
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.masked import MOST_TAPS
from opsmith.plan.code import TASK, Loop
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    any_of,
    at_most,
    capped,
    ceil_div,
    even_share,
    maximum,
    minimum,
    named,
    product,
    round_up,
)
from opsmith.plan.walk import Walk, walk

_LONG_LINE = 12  # taps
_MOST_DEPTH = 4
_BATCH_BYTES = 32  # that a thread reads of one plane at once


@dataclass(frozen=True)
class Separable(Pooling, GroupKernel):
    """A group stages a tile with its padding, pools along its lines, and then down.

    With one spatial axis, the planes are the lines. With three, a thread first pools its points of
    the tile along z, for `depth` windows, and the group then takes those one after another.
    """

    template: ClassVar[str] = "pool/gpu_separable.mako:separable"
    # Windows that a thread pools at once. It is odd, so that a warp reads from different banks.
    slide: ClassVar[int] = 5

    @property
    def is_flat(self) -> bool:
        return len(self.p.g.axes) == 1

    @property
    def down(self) -> Axis:
        planes = self.p.planes.size
        return Axis("y", planes, planes) if self.is_flat else self.p.g.axes[-2]

    @property
    def needs_registers(self) -> bool:
        return super().needs_registers or self.depth > 1

    @property
    def _room(self) -> int:
        """In each of the two arrays."""
        return self.settings.profile.local_bytes // 2 // self.wide.size

    @cached_property
    def depth(self) -> int:
        """Windows along z, which share their planes."""
        z, y, x = self.p.g.zyx
        least_tile = y.span_of(self.slide * 4) * x.span_of(self.slide * 2)
        is_too_wide = least_tile > self.group * self._most_batch
        if z.taps == 1 or always(z.stride >= z.extent) or always(is_too_wide):
            return 1
        return capped(even_share(z.windows, _MOST_DEPTH), _MOST_DEPTH)

    @property
    def _most_batch(self) -> int:
        return _BATCH_BYTES // self.wide.size

    @property
    def _most_points(self) -> int:
        """A tile for several windows along z waits in registers."""
        return self._room if self.depth == 1 else min(self.group * self._most_batch, self._room)

    @property
    def _most_columns(self) -> Value:
        """That leave room for a few slides down."""
        lines = self.down.taps - 1 + self.slide * (2 if self.down.taps == 1 else 4)
        overlap = self.p.g.axes[-1].taps - 1
        most = minimum(self._room // lines - self._halo, self._most_points // lines - overlap)
        return named("most_columns", maximum(most, 0) // self.slide * self.slide)

    @property
    def _halo(self) -> Value:
        """A multiple of the banks, so that a warp that spans lines meets no conflict."""
        return named("halo", round_up(self.p.g.axes[-1].taps - 1, WARP))

    @property
    def batch(self) -> int:
        """Points that a thread has in flight."""
        return capped(ceil_div(self.points, self.group), self._most_batch)

    @property
    def planes(self) -> Loop:
        """Over those under the tile's windows along z."""
        return Loop("plane", named("tile_planes", self.p.g.zyx[0].span_of(self.depth)), unroll=2)

    @property
    def fits(self) -> Value:
        """Given plain steps along y and x. No axis sums enough terms to need a carry."""
        z, y, x = self.p.g.zyx
        are_long = (axis.taps >= self.slide for axis in (y, x) if axis is x or axis.taps != 1)
        are_short = (at_most(size, MOST_TAPS) for size in (z.span_of(self.depth), y.taps, x.taps))
        return all_of(*are_long, *are_short, self._most_columns >= self.slide)

    @property
    def pays(self) -> Value:
        """Planes between the windows along z would be read too."""
        z, _, x = self.p.g.zyx
        is_large = any_of(x.taps >= _LONG_LINE, self.p.g.taps > MOST_TAPS // 2)
        return all_of(is_large, self.depth == 1 or z.stride <= z.extent)

    @cached_property
    def columns(self) -> Value:
        share = even_share(self.p.g.axes[-1].windows, self._most_columns)
        return named("tile_columns", round_up(share, self.slide))

    @property
    def pitch(self) -> Value:
        return named("pitch", self.columns + self._halo)

    @property
    def span(self) -> Value:
        return named("tile_span", self.p.g.axes[-1].span_of(self.columns))

    @cached_property
    def rows(self) -> Value:
        lines = minimum(self._room // self.pitch, self._most_points // self.span)
        most = named("most_rows", (lines - self.down.taps + 1) // self.slide * self.slide)
        return named("tile_rows", round_up(even_share(self.down.windows, most), self.slide))

    @property
    def lines(self) -> Value:
        return named("tile_lines", self.down.span_of(self.rows))

    @property
    def points(self) -> Value:
        return named("tile_points", self.lines * self.span)

    def room_for(self, size: Value) -> int:
        return capped(size, self._room)

    @property
    def dims(self) -> list[tuple[str, Value]]:
        """With the planes, too."""
        return [
            ("sheets", 1 if self.is_flat else self.p.planes.size),
            ("slabs", named("slabs", ceil_div(self.p.g.zyx[0].windows, self.depth))),
            ("bands", named("bands", ceil_div(self.down.windows, self.rows))),
            ("spans", named("spans", ceil_div(self.p.g.axes[-1].windows, self.columns))),
        ]

    @property
    def groups(self) -> Value:
        return product(extent for _, extent in self.dims)

    @property
    def reach(self) -> Value:
        longest = maximum(self.down.size, self.p.g.axes[-1].size)
        return longest + self._room + self.group * self.batch

    @cached_property
    def at(self) -> Walk:
        return walk(TASK, *self.dims)

    @property
    def slides(self) -> Value:
        """In a line."""
        return named("slides", self.columns // self.slide)
