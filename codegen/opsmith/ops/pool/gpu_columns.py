"""The context of templates/kernels/pool/gpu_columns.mako: small baked windows, forward or back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from opsmith.ops.pool.kernels import InPacks
from opsmith.ops.windows.geometry import Axis, Geometry
from opsmith.ops.windows.masked import Columnar
from opsmith.ops.windows.ranges import points_of
from opsmith.plan.code import row_major
from opsmith.plan.expr import Value, all_of, always, maximum, select


def _has_its_nearest_points(axis: Axis) -> bool:
    """Whether every window that runs into the padding has the point at that edge."""
    return axis.dilation == 1 and always(maximum(axis.before, axis.after) < axis.taps)


@dataclass(frozen=True)
class ForwardColumns(InPacks, Columnar):
    template: ClassVar[str] = "pool/gpu_columns.mako:forward"

    @property
    def geometry(self) -> Geometry:
        return self.p.g

    @property
    def width(self) -> int:
        return self.pack.size

    @property
    def needs_registers(self) -> bool:
        """A gradient does, for its indices to be in flight together."""
        reads_indices = self.backward and self.p.tracks
        splits_bytes = self.pack.dtype.size == 1 and bool(self.pack.in_words)
        return super().needs_registers or splits_bytes or reads_indices

    @property
    def dims(self) -> list[tuple[str, Value]]:
        return [*self.column_dims, self.packs]

    def count_along(self, axis: Axis, window: Value) -> Value:
        """A window that does not exist may count nothing."""
        return maximum(self.p.count_along(axis, window), 1)

    @property
    def clamps(self) -> bool:
        """Whether a tap in the padding may read the nearest point, which its window also has."""
        is_plain_maximum = self.combiner.fold.is_maximum and not self.p.tracks
        return is_plain_maximum and all(map(_has_its_nearest_points, self.p.g.axes))

    def first_point(self, *window: Value) -> Value:
        """Of those inside the input, or -1 if there is none."""
        firsts, tests = [], []
        for axis, number in zip(self.p.g.zyx, window, strict=True):
            if _has_its_nearest_points(axis):
                start = number * axis.stride - axis.before
                firsts.append(maximum(start, 0) if axis.pads_start else start)
            else:  # it may lie wholly in the padding
                firsts.append((inside := points_of(axis, number)).first)
                tests.append(inside.count > 0)
        return select(all_of(*tests), row_major(firsts, [x.size for x in self.p.g.zyx]), -1)


@dataclass(frozen=True)
class BackwardColumns(ForwardColumns):
    template: ClassVar[str] = "pool/gpu_columns.mako:backward"
    backward: ClassVar[bool] = True
