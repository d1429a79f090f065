"""The contexts of a transposed convolution, for templates/kernels/conv/gpu.mako."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from opsmith.ops.conv.gpu_kernels import Points, Tiles
from opsmith.ops.conv.gpu_tile import MOST_SUMS, Teams
from opsmith.ops.conv.transposed_kernels import OnePoint, Phased
from opsmith.ops.windows.ranges import Steps
from opsmith.plan.code import let, row_major
from opsmith.plan.expr import Value, all_of, is_baked, is_multiple, minimum
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class TransposedPoints(OnePoint, Points):
    pass


@dataclass(frozen=True)
class Phases(Phased, Tiles):
    """A group has one phase. Those of a tile are neighbours, so their writes meet in the cache."""

    @property
    def _most_staged(self) -> int:
        """Its addresses take more registers."""
        return 1 if self.p.has_long_sums else super()._most_staged

    @property
    def _wanted_step(self) -> int:
        """A phase has only some of the taps."""
        return super()._wanted_step * 2

    @cached_property
    def teams(self) -> Teams:
        """Finding the taps of z under run-time steps leaves too few registers for a full block."""
        z = self.p.forward.axes[0]
        most_sums = MOST_SUMS if is_baked(z.stride, z.dilation) else MOST_SUMS // 2
        return Teams.of(self.p, self.down.windows * self.across.windows, self.settings, most_sums)

    @property
    def tiles(self) -> Value:
        _, y, x = self.p.forward.axes
        return super().tiles * y.stride * x.stride

    @cached_property
    def at(self) -> Walk:
        p, (_, y, x) = self.p, self.p.forward.axes
        planes = ("samples", p.batch), ("groups", p.groups), ("window_z", p.g.axes[0].windows)
        pieces = ("bands", self.bands), ("spans", self.spans), ("chunks", self.teams.chunks)
        phases = ("line_phases", y.stride), ("column_phases", x.stride)
        return walk(self.task, *planes, *pieces, *phases)

    @property
    def _hits(self) -> tuple[Steps, Steps]:
        return self.hits("y", self.at["line_phases"]), self.hits("x", self.at["column_phases"])

    @property
    def tap_counts(self) -> tuple[Value, Value]:
        down, across = self._hits
        return down.count, across.count

    def weight_at(self, first: Value) -> Value:
        """A phase with fewer taps than the most stages a last one again, and never reads it."""
        at, teams, (_, *plane) = self.staged, self.teams, self.p.forward.axes
        hits = [(f"tap_{axis.name}", axis.most_hits) for axis in plane]
        own = walk(at["staged_taps"], ("slices", self.step), *hits, prefix="weight_")
        taps = [
            minimum(steps.tap_at(own[f"tap_{axis.name}"]), axis.taps - 1)
            for axis, steps in zip(plane, self._hits, strict=True)
        ]
        number = self._group_filter + at["staged_teams"] * teams.block + at["places"]
        return self.slice_weight(first + own["slices"], number, teams.count * teams.block, *taps)

    def offset(self, slice_number: Value, ty: Value, tx: Value) -> Value:
        down, across = self._hits
        return super().offset(slice_number, down.at(ty), across.at(tx))

    def _point(self, n: Value) -> tuple[Value, Value]:
        (_, y, x), (row, column) = self.p.forward.axes, self._in_tile(self._number(n))
        return (
            let("output_y", (self.top + row) * y.stride + self.at["line_phases"]),
            let("output_x", (self.left + column) * x.stride + self.at["column_phases"]),
        )

    def place(self, n: Value) -> Value:
        sizes = (axis.size for axis in self.p.forward.axes)
        return let("place", row_major([self.at["window_z"], *self._point(n)], sizes))

    def has_window(self, n: Value) -> Value:
        pairs = zip(self.p.forward.axes[1:], self._point(n), strict=True)
        inside = (is_multiple(axis.size, axis.stride) or point < axis.size for axis, point in pairs)
        return all_of(super().has_window(n), *inside)
