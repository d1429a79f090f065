"""The context of templates/kernels/conv/gpu_slides.mako: long depthwise filters along a row."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.kernels import Convolving
from opsmith.ops.launching import PACK_BYTES, WARP, GroupKernel
from opsmith.plan.code import Pack
from opsmith.plan.expr import (
    Local,
    Value,
    all_of,
    always,
    capped,
    ceil_div,
    equal,
    maximum,
    named,
    product,
)
from opsmith.plan.walk import Walk, walk

_MOST_TAPS = 128
_TAPS_PER_BYTE = 3  # of an output, above which staging costs less than loading for each tap


@dataclass(frozen=True)
class Slides(Convolving, GroupKernel):
    """A team stages a piece of a row, and each member slides the filter along some outputs."""

    template: ClassVar[str] = "conv/gpu_slides.mako:slides"
    team: ClassVar[int] = WARP
    # The outputs of a member. It is odd, so that a warp reads from different banks.
    slide: ClassVar[int] = 7

    @property
    def pack(self) -> Pack:
        """Of neighbouring weights."""
        return Pack(self.p.wide, PACK_BYTES // self.p.wide.size)

    @property
    def teams(self) -> int:
        return self.group // self.team

    @property
    def piece(self) -> int:
        return self.team * self.slide

    @property
    def weight_turns(self) -> int:
        """That a team takes to stage a filter."""
        return capped(ceil_div(self.p.axes[2].taps, self.team), _MOST_TAPS // self.team)

    @property
    def fits(self) -> Value:
        """Given plain steps along x."""
        z, y, x = self.p.axes
        staged = self.group * (self.slide + 2 * self.weight_turns) * self.p.wide.size
        if staged > self.settings.profile.local_bytes or not always(all_of(z.is_plain, y.is_plain)):
            return False
        return all_of(equal(self.p.inputs, 1), x.taps <= _MOST_TAPS)

    @property
    def pays(self) -> Value:
        x = self.p.axes[2]
        is_long = x.taps > _TAPS_PER_BYTE * self.p.dtype.size
        return all_of(self.p.is_depthwise, is_long, x.windows >= self.piece // 2)

    @property
    def _dims(self) -> list[tuple[str, Value]]:
        p = self.p
        z, y, (_, width) = self._places()
        planes = ("samples", p.batch), ("groups", p.groups), ("own_filters", p.filters)
        return [*planes, z, y, ("spans", named("spans", ceil_div(width, self.piece)))]

    @property
    def pieces(self) -> Value:
        return named("pieces", product(extent for _, extent in self._dims))

    @cached_property
    def at(self) -> Walk:
        return walk(Local("piece"), *self._dims)

    @property
    def groups(self) -> Value:
        return ceil_div(self.pieces, self.teams)

    @property
    def reach(self) -> Value:
        return maximum(self.pieces + self.teams, self.p.reach + self.piece + _MOST_TAPS)
