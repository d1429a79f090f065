"""Depthwise filters over channels-last tensors: what the kernels of both schedules share."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith.ops.conv.kernels import Convolving
from opsmith.ops.launching import LONGEST_PLAIN_SUM
from opsmith.plan.expr import Value, all_of, always, equal, is_baked, named, product

_MOST_TAPS = 9  # of a line, whose weights stay in registers
_LONGEST_STEP = 4  # of a stride or a dilation, under which a run's inputs are written out


@dataclass(frozen=True)
class AlongChannels(Convolving):
    """Neighbouring channels are summed together, for `width` outputs in a row."""

    @property
    def taps(self) -> Value:
        """Of a filter."""
        return named("all_taps", product(axis.taps for axis in self.p.axes))

    @property
    def is_depthwise(self) -> Value:
        """With sums that are short enough to add plainly."""
        return all_of(equal(self.p.inputs, 1), self.taps <= LONGEST_PLAIN_SUM)

    @property
    def channel_counts(self) -> list[Value]:
        """These are equal if each channel has one filter, but only some of them may be baked."""
        return [self.p.input_step, self.p.groups, self.p.output_step]

    @property
    def channel_count(self) -> Value:
        return next((n for n in self.channel_counts if is_baked(n)), self.p.input_step)

    @property
    def has_one_filter(self) -> Value:
        """For each channel."""
        could_have = len({n for n in self.channel_counts if is_baked(n)}) <= 1
        return all_of(could_have, equal(self.p.filters, 1))

    @property
    def can_share(self) -> bool:
        """Whether it is baked which outputs of a run take each input, so that it is loaded once."""
        x = self.p.axes[2]
        if self.p.is_transposed or not is_baked(x.taps, x.stride, x.dilation):
            return False
        are_near = x.stride <= _LONGEST_STEP, x.dilation <= _LONGEST_STEP
        return always(all_of(x.taps <= _MOST_TAPS, *are_near))

    @property
    def row_outputs(self) -> Value:
        return self.p.outputs_along(self.p.axes[2])

    @property
    def padded_count(self) -> Value:
        """How far the offsets of points in a line's padding can go."""
        x = self.p.g.axes[2]
        overrun = x.before + x.after + x.stride * 8 if self.can_share else 0
        return self.p.x.count + overrun * self.p.input_step
