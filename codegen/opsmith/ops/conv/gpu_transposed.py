"""The context of a transposed convolution, for templates/kernels/conv/gpu_tiles.mako."""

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

    @cached_property
    def teams(self) -> Teams:
        """Finding the taps of z under run-time steps leaves too few registers for a full block."""
        z = self.p.axes[0]
        most_sums = MOST_SUMS if is_baked(z.stride, z.dilation) else MOST_SUMS // 2
        return Teams.of(
            self.p, self.p.lines.windows * self.p.g.axes[2].windows, self.settings, most_sums
        )

    @cached_property
    def hits(self) -> list[Steps]:
        return self._hits(self.at["line_phases"], self.at["column_phases"])

    def _tap_counts(self) -> list[Value]:
        return [steps.count for steps in self.hits]
