"""The context of templates/kernels/conv/cpu_stamps.mako."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.cpu_kernels import Vectorised
from opsmith.ops.launching import LONGEST_PLAIN_SUM
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.ranges import windows_over
from opsmith.plan.code import Piece, let
from opsmith.plan.expr import Value, all_of, capped, ceil_div, equal, minimum, named, product
from opsmith.plan.walk import Walk, walk

_SPAN = 2048  # outputs in a task, which stay in the first cache beside a row of weights


@dataclass(frozen=True)
class Stamps(Vectorised):
    template: ClassVar[str] = "conv/cpu_stamps.mako:stamps"
    block_terms: ClassVar[int] = LONGEST_PLAIN_SUM

    @property
    def axis(self) -> Axis:
        """Its `size` is the output's, and its `windows` are the inputs."""
        return self.p.axes[2]

    @property
    def fits(self) -> Value:
        return all_of(equal(self.axis.dilation, 1), self.axis.taps >= self.lanes * 2)

    @property
    def _dims(self) -> list[tuple[str, Value]]:
        p, spans = self.p, named("spans", ceil_div(self.axis.size, _SPAN))
        planes = ("samples", p.batch), ("groups", p.groups), ("filters", p.filters)
        return [*planes, *self._places()[:2], ("spans", spans)]

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, *self._dims)

    @property
    def task_count(self) -> Value:
        return product(extent for _, extent in self._dims)

    @property
    def task_elements(self) -> Value:
        """Outputs, and the products of one row of weights after another."""
        p, x = self.p, self.axis
        terms = p.inputs * product(p.most_taps[:2]) * minimum(x.windows, x.most_hits)
        return minimum(x.size, _SPAN) * (terms // 2 + 1)

    @property
    def longest_loop(self) -> Value:
        return self.axis.span_of(self.axis.windows)

    @property
    def capacity(self) -> int:
        return capped(self.axis.size, _SPAN)

    @property
    def run(self) -> Piece:
        return Piece.of(("left", "size"), self.at["spans"], _SPAN, self.axis.size)

    @property
    def inputs(self) -> tuple[Value, Value]:
        first, end = windows_over(self.axis, self.run)
        return let("first_input", first), let("end_input", end)
