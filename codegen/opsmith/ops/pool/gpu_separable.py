"""The context of templates/kernels/pool/gpu_separable.mako: large windows, a step apart."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.launching import WARP, GroupKernel
from opsmith.ops.pool.kernels import Pooling
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.masked import is_small
from opsmith.plan.code import TASK
from opsmith.plan.expr import (
    Value,
    always,
    baked,
    capped,
    ceil_div,
    even_share,
    maximum,
    named,
    product,
    round_up,
)
from opsmith.plan.walk import Walk, walk

_DEEPEST = 32  # taps of z, which a thread reads at once


@dataclass(frozen=True)
class Separable(Pooling, GroupKernel):
    """A group stages a tile with its padding, pools along its lines, and then down.

    With one spatial axis, the planes are the lines. With three, each point of the tile is already
    pooled along z.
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
        return super().needs_registers or self.p.g.zyx[0].taps != 1

    @property
    def _room(self) -> int:
        """In each of the two arrays."""
        return self.settings.profile.local_bytes // 2 // self.wide.size

    @property
    def _most_columns(self) -> int:
        """That leave room for a few slides down."""
        lines = baked(self.down.taps) - 1 + self.slide * (2 if self.down.taps == 1 else 4)
        return (self._room // lines - self._halo) // self.slide * self.slide

    @property
    def _halo(self) -> int:
        """A multiple of the banks, so that a warp that spans lines meets no conflict."""
        return baked(round_up(self.p.g.axes[-1].taps - 1, WARP))

    @property
    def batch(self) -> int:
        """Points that a thread has in flight."""
        words = baked(self.p.g.zyx[0].taps) * self.wide.size // 4
        return capped(ceil_div(self.points, self.group), min(max(_DEEPEST // words, 1), 8))

    @property
    def can_serve(self) -> bool:
        p, (deep, *axes) = self.p, self.p.g.zyx
        if p.is_gradient or p.tracks or p.channels != 1:
            return False
        if not (is_small([deep], backward=False) and always(deep.taps <= _DEEPEST)):
            return False
        are_plain = all(is_small([x], backward=False) and x.stride == x.dilation == 1 for x in axes)
        is_long = are_plain and all(x.taps == 1 or x.taps >= self.slide for x in axes)
        return is_long and axes[-1].taps != 1 and self._most_columns >= self.slide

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
        most = named(
            "most_rows", (self._room // self.pitch - self.down.taps + 1) // self.slide * self.slide
        )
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
            ("window_z", self.p.g.zyx[0].windows),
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
