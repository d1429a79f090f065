"""The context of templates/kernels/conv/gpu_stacks.mako: depthwise filters under any window."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.kernels import Convolving
from opsmith.ops.launching import FlatKernel
from opsmith.ops.windows.ranges import Steps, loops_over
from opsmith.ops.windows.stacks import MOST_LAYERS, Stacks
from opsmith.plan.code import ELEMENT, TASK, Loop, Pack
from opsmith.plan.expr import Value, all_of, at_most, capped, equal, named, product
from opsmith.plan.walk import Walk, walk

_MOST_TAPS = 256


@dataclass(frozen=True)
class Stacked(Convolving, FlatKernel):
    """A group has a stack of channels, with one filter of each.

    An element is a place in their planes, counted across the batch.
    """

    template: ClassVar[str] = "conv/gpu_stacks.mako:stacks"

    @property
    def stacks(self) -> Stacks:
        """There are no more groups than channels, on either side."""
        p = self.p
        channels = (n for n in (p.keys.extents[1], p.post_ops.channels) if isinstance(n, int))
        return Stacks(p.groups, max(min([MOST_LAYERS * 4 // p.wide.size, *channels]), 1))

    @property
    def pack(self) -> Pack:
        """Of one tap's weights."""
        return Pack(self.p.wide, 1 << (self.stacks.layers - 1).bit_length())

    @property
    def work(self) -> int:
        return max(super().work // 2, 1)

    @property
    def taps(self) -> Value:
        return named("all_taps", product(axis.taps for axis in self.p.axes))

    @property
    def capacity(self) -> int:
        return capped(self.taps, _MOST_TAPS)

    @property
    def fits(self) -> Value:
        return all_of(equal(self.p.inputs, 1), self.stacks.fit, at_most(self.taps, _MOST_TAPS))

    @property
    def count(self) -> Value:
        return named("count", self.p.batch * self.p.plane_outputs)

    @property
    def _tiles(self) -> Value:
        return named("tiles", super().groups)

    @property
    def groups(self) -> Value:
        return self.stacks.dim[1] * self._tiles * self.p.filters

    @cached_property
    def at(self) -> Walk:
        return walk(TASK, self.stacks.dim, ("tiles", self._tiles), ("own_filters", self.p.filters))

    def along(self, name: str) -> Steps:
        axis = self.p.axes["zyx".index(name)]
        return self.p.taps_on(axis, getattr(self.window_at(ELEMENT), name))

    @property
    def loops(self) -> list[Loop]:
        return loops_over(self.p.axes, [self.along(name).count for name in "zyx"], 9)
