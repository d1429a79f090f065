"""The context of templates/kernels/pool/gpu_separable.mako: large windows, a step apart."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.launching import WARP, GroupKernel
from opsmith.ops.pool.kernels import Pooling
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.masked import MOST_TAPS, is_small
from opsmith.ops.windows.ranges import is_inside
from opsmith.plan.code import ELEMENT, TASK, let, row_major
from opsmith.plan.expr import (
    Value,
    all_of,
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
    def across(self) -> Axis:
        return self.p.g.axes[-1]

    @property
    def _is_flat(self) -> bool:
        return len(self.p.g.axes) == 1

    @property
    def down(self) -> Axis:
        planes = self.p.planes.size
        return Axis("y", planes, planes) if self._is_flat else self.p.g.axes[-2]

    @property
    def deep(self) -> Axis:
        return self.p.g.axes[0] if len(self.p.g.axes) == 3 else Axis("z", 1, 1)

    @property
    def needs_registers(self) -> bool:
        return super().needs_registers or self.deep.taps != 1

    @property
    def _room(self) -> int:
        """In each of the two arrays."""
        return self.settings.profile.local_bytes // 2 // self.p.wide.size

    @property
    def _most_columns(self) -> int:
        """That leave room for a few slides down."""
        lines = baked(self.down.taps) - 1 + self.slide * (2 if self.down.taps == 1 else 4)
        return (self._room // lines - self._halo) // self.slide * self.slide

    @property
    def _halo(self) -> int:
        """A multiple of the banks, so that a warp that spans lines meets no conflict."""
        return baked(round_up(self.across.taps - 1, WARP))

    @property
    def batch(self) -> int:
        """Points that a thread has in flight."""
        words = baked(self.deep.taps) * self.p.wide.size // 4
        return capped(ceil_div(self.points, self.group), min(max(_DEEPEST // words, 1), 8))

    @property
    def can_serve(self) -> bool:
        p, axes = self.p, self.p.g.axes[-2:]
        if p.is_gradient or p.tracks or p.channels != 1:
            return False
        if not (is_small([self.deep], backward=False) and always(self.deep.taps <= _DEEPEST)):
            return False
        are_plain = all(is_small([x], backward=False) and x.stride == x.dilation == 1 for x in axes)
        is_long = are_plain and all(x.taps == 1 or x.taps >= self.slide for x in axes)
        return is_long and self.across.taps != 1 and self._most_columns >= self.slide

    @property
    def pays(self) -> Value:
        return self.across.taps >= 12 or self.p.g.taps > MOST_TAPS // 2

    @cached_property
    def columns(self) -> Value:
        share = even_share(self.across.windows, self._most_columns)
        return named("tile_columns", round_up(share, self.slide))

    @property
    def pitch(self) -> Value:
        return named("pitch", self.columns + self._halo)

    @property
    def span(self) -> Value:
        return named("tile_span", self.across.span_of(self.columns))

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
    def _tiles(self) -> list[tuple[str, Value]]:
        return [
            ("sheets", 1 if self._is_flat else self.p.planes.size),
            ("window_z", self.deep.windows),
            ("bands", named("bands", ceil_div(self.down.windows, self.rows))),
            ("spans", named("spans", ceil_div(self.across.windows, self.columns))),
        ]

    @property
    def groups(self) -> Value:
        return product(extent for _, extent in self._tiles)

    @property
    def reach(self) -> Value:
        return maximum(self.down.size, self.across.size) + self._room + self.group * self.batch

    @cached_property
    def at(self) -> Walk:
        return walk(TASK, *self._tiles)

    @property
    def _corner(self) -> tuple[Value, Value]:
        return let("top", self.at["bands"] * self.rows), let(
            "left", self.at["spans"] * self.columns
        )

    @property
    def _point(self) -> Walk:
        return walk(ELEMENT, ("rows", self.lines), ("inner", self.span))

    @property
    def staged_at(self) -> Value:
        return self._point["rows"] * self.pitch + self._point["inner"]

    def read(self, tap_z: Value) -> tuple[Value, Value]:
        """Of the tile's point `i`: whether it is in the input, and where."""
        (top, left), z, y, x = self._corner, self.deep, self.down, self.across
        at = self._point
        depth = let("point_z", self.at["window_z"] * z.stride + tap_z * z.dilation - z.before)
        row, column = (
            let("point_y", top + at["rows"] - y.before),
            let("point_x", left + at["inner"] - x.before),
        )
        inside = all_of(
            self.points > ELEMENT,
            is_inside(z, depth),
            is_inside(y, row, False),
            is_inside(x, column, False),
        )
        return inside, row_major(
            [self.at["sheets"], depth, row, column], [0, z.size, y.size, x.size]
        )

    @property
    def slides(self) -> Value:
        """In a line."""
        return named("slides", self.columns // self.slide)

    @property
    def slide_start(self) -> Value:
        """Of slide `i` of the tile's lines."""
        at = walk(ELEMENT, ("rows", self.lines), ("slides", self.slides))
        return let("start", at["rows"] * self.pitch + at["slides"] * self.slide)

    @property
    def _drop(self) -> Walk:
        """Slide `i` down the columns."""
        return walk(ELEMENT, ("drops", self.rows // self.slide), ("inner", self.columns))

    @property
    def drop_start(self) -> Value:
        return let("start", self._drop["drops"] * self.slide * self.columns + self._drop["inner"])

    def window(self, m: Value) -> tuple[Value, Value]:
        top, left = self._corner
        return let("window_y", top + self._drop["drops"] * self.slide + m), let(
            "window_x", left + self._drop["inner"]
        )

    def has_window(self, m: Value) -> Value:
        return all_of(
            self.window(m)[0] < self.down.windows, self.window(m)[1] < self.across.windows
        )

    def output(self, m: Value) -> Value:
        row, column = self.window(m)
        return let(
            "output",
            (self.at.before("bands") * self.down.windows + row) * self.across.windows + column,
        )

    def window_size(self, m: Value) -> Value:
        return self.divisor(
            self.p.g.axes, (self.at["window_z"], *self.window(m))[-len(self.p.g.axes) :]
        )

    def channel_at(self, m: Value) -> Value:
        return (self.window(m)[0] if self._is_flat else self.at["sheets"]) % self.p.groups
