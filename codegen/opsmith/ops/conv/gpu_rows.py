"""The context of templates/kernels/conv/gpu_rows.mako: depthwise filters along whole packs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from opsmith.ops.conv.gpu_kernels import PerChannel
from opsmith.ops.launching import widest_pack
from opsmith.ops.windows.ranges import loops_over
from opsmith.plan.code import Loop, Pack
from opsmith.plan.expr import Value, all_of, baked, equal, is_baked, named, round_up

_MOST_BYTES = 256  # of the inputs and the sums that a thread holds
_MOST_TAPS = 16  # along x


@dataclass(frozen=True)
class Rows(PerChannel):
    """An element is some neighbouring outputs in a row, which share their inputs in registers.

    In a transposed convolution, they are every phase of one pack of inputs.
    """

    template: ClassVar[str] = "conv/gpu_rows.mako:rows"

    def _packs(self) -> tuple[Pack, Value]:
        x = self.p.axes[2]
        return widest_pack(self.p.dtype, self.p.g.axes[2].size, self.p.outputs_along(x))

    @property
    def pack(self) -> Pack:
        return self._packs()[0]

    @property
    def fits(self) -> Value:
        x = self.p.axes[2]
        if self.p.has_long_sums or not is_baked(x.taps, x.stride, x.dilation, x.before):
            return False
        held = (self.outputs + self.loads * self.pack.size) * self.p.wide.size
        is_whole = equal(self.p.outputs_along(x) % self.outputs, 0)
        return all_of(x.taps <= _MOST_TAPS, held <= _MOST_BYTES, self._packs()[1], is_whole)

    @property
    def outputs(self) -> int:
        """Of one thread."""
        return self.pack.size * baked(self.p.phases_along(self.p.axes[2]))

    @property
    def _span(self) -> tuple[int, int]:
        """The first and the last input that a thread reads, counted from its own."""
        x = self.p.axes[2]
        if not self.p.is_transposed:
            return -baked(x.before), baked(x.span_of(self.outputs) - 1 - x.before)
        first, last = x.before - (x.extent - 1), x.before + self.outputs - 1
        return baked(first // x.stride), baked(last // x.stride)

    @property
    def lead(self) -> int:
        """The inputs that are loaded before the thread's own."""
        return baked(round_up(max(-self._span[0], 0), self.pack.size))

    @property
    def loads(self) -> int:
        """Of packs, in each line."""
        return (self.lead + max(self._span[1], 0)) // self.pack.size + 1

    @property
    def dims(self) -> list[tuple[str, Value]]:
        z, y, (_, width) = self._places()
        return [z, y, ("runs", named("runs", width // self.outputs))]

    @property
    def reach(self) -> Value:
        return super().reach + _MOST_BYTES

    @property
    def lines(self) -> list[Loop]:
        """Over the taps of z and y."""
        return loops_over(self.p.axes[:2], [self.along(name).count for name in "zy"], 3)
