"""The context of a transposed convolution, for templates/kernels/conv/gpu_teams.mako."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from opsmith.ops.conv.gpu_kernels import Tiles
from opsmith.ops.conv.gpu_tile import MOST_SUMS, Teams
from opsmith.ops.windows.ranges import Steps
from opsmith.plan.expr import Value, is_baked


@dataclass(frozen=True)
class Phases(Tiles):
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
        z = self.p.axes[0]
        most_sums = MOST_SUMS if is_baked(z.stride, z.dilation) else MOST_SUMS // 2
        return Teams.of(
            self.p, self.p.lines.windows * self.p.g.axes[2].windows, self.settings, most_sums
        )

    @property
    def tiles(self) -> Value:
        _, y, x = self.p.axes
        return super().tiles * y.stride * x.stride

    def _phases(self) -> list[tuple[str, Value]]:
        _, y, x = self.p.axes
        return [("line_phases", y.stride), ("column_phases", x.stride)]

    @cached_property
    def hits(self) -> list[Steps]:
        return self._hits(self.at["line_phases"], self.at["column_phases"])

    def _tap_counts(self) -> list[Value]:
        return [steps.count for steps in self.hits]
