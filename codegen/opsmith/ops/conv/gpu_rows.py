"""The contexts of templates/kernels/conv/gpu_rows.mako: depthwise filters along whole packs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.kernels import Convolving, Read, point_of
from opsmith.ops.conv.transposed_kernels import Transposing, input_exists, inputs_of
from opsmith.ops.launching import FlatKernel, widest_pack
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.ranges import Nest, is_inside, loops_over
from opsmith.plan.code import ELEMENT, Loop, Pack, let, row_major
from opsmith.plan.expr import Value, all_of, baked, equal, is_baked, named, round_up
from opsmith.plan.walk import Walk, walk

_MOST_BYTES = 256  # of the inputs and the sums that a thread holds
_MOST_TAPS = 16  # along x


@dataclass(frozen=True)
class Rows(Convolving, FlatKernel):
    """An element is some neighbouring outputs in a row, which share their inputs in registers."""

    template: ClassVar[str] = "conv/gpu_rows.mako:rows"

    @property
    def work(self) -> int:
        return 1

    @property
    def axes(self) -> Sequence[Axis]:
        return self.p.g.axes

    @property
    def input_sizes(self) -> list[Value]:
        return [axis.size for axis in self.axes]

    @property
    def output_sizes(self) -> list[Value]:
        return [axis.windows for axis in self.axes]

    @property
    def _packs(self) -> tuple[Pack, Value]:
        return widest_pack(self.p.dtype, self.input_sizes[2], self.output_sizes[2])

    @property
    def pack(self) -> Pack:
        return self._packs[0]

    @property
    def fits(self) -> Value:
        x = self.axes[2]
        if self.p.has_long_sums or not is_baked(x.taps, x.stride, x.dilation, x.before):
            return False
        held = (self.outputs + self.loads * self.pack.size) * self.p.wide.size
        is_whole = equal(self.output_sizes[2] % self.outputs, 0)
        return all_of(x.taps <= _MOST_TAPS, held <= _MOST_BYTES, self._packs[1], is_whole)

    @property
    def outputs(self) -> int:
        """Of one thread."""
        return self.pack.size

    @property
    def _inputs(self) -> int:
        """From one thread's to the next's."""
        return self.outputs * baked(self.axes[2].stride)

    @property
    def _span(self) -> tuple[int, int]:
        """The first and the last input that a thread reads, counted from its own."""
        x = self.axes[2]
        return -baked(x.before), baked(x.span_of(self.outputs) - 1 - x.before)

    @property
    def _lead(self) -> int:
        """The inputs that are loaded before the thread's own."""
        return baked(round_up(max(-self._span[0], 0), self.pack.size))

    @property
    def loads(self) -> int:
        """Of packs, in each line."""
        return (self._lead + max(self._span[1], 0)) // self.pack.size + 1

    def input_of(self, output: Value, tap: Value) -> Read:
        """Whether the tap reaches one of the thread's outputs, and from where among its inputs."""
        x = self.axes[2]
        return Read(True, output * x.stride + tap * x.dilation + (self._lead - x.before))

    @property
    def _runs(self) -> Value:
        return named("runs", self.output_sizes[2] // self.outputs)

    @property
    def count(self) -> Value:
        depth, height, _ = self.output_sizes
        return named("count", self.p.batch * self.p.post_ops.channels * depth * height * self._runs)

    @property
    def reach(self) -> Value:
        return super().reach + _MOST_BYTES

    @cached_property
    def at(self) -> Walk:
        p, (depth, height, _) = self.p, self.output_sizes
        planes = ("samples", p.batch), ("groups", p.groups), ("own_filters", p.filters)
        return walk(ELEMENT, *planes, ("z", depth), ("y", height), ("runs", self._runs))

    @property
    def own_channel(self) -> Value:
        return let("channel", self.channel(self.at["own_filters"]))

    @property
    def lines(self) -> list[Loop]:
        """Over the taps of z and y."""
        return loops_over(self.axes[:2], [axis.taps for axis in self.axes[:2]], 3)

    @property
    def _line(self) -> tuple[Value, list[Value], list[Value]]:
        """Of the line in hand: whether it exists, its place, and its taps."""
        taps = [loop.counter for loop in self.lines]
        place = [*map(point_of, self.axes, (self.at["z"], self.at["y"]), taps)]
        return all_of(*map(is_inside, self.axes, place)), place, taps

    def read(self, load: Value) -> Read:
        (exists, place, _), width = self._line, self.input_sizes[2]
        point = let("point_x", self.at["runs"] * self._inputs + load * self.pack.size - self._lead)
        offset = row_major([self.at.before("own_filters"), *place, point], [0, *self.input_sizes])
        return Read(all_of(exists, self._lead == 0 or point >= 0, point < width), offset)

    def weight_at(self, tap: Value) -> Value:
        """A group has one input channel, so a transposed filter's weights lie in the same order."""
        taps = [self.own_channel, *self._line[2], tap]
        return row_major(taps, [0, *(axis.taps for axis in self.axes)])


@dataclass(frozen=True)
class TransposedRows(Transposing, Rows):
    """A thread takes every phase of one pack of inputs."""

    @property
    def axes(self) -> Sequence[Axis]:
        return self.p.forward.axes

    @property
    def input_sizes(self) -> list[Value]:
        return super().output_sizes

    @property
    def output_sizes(self) -> list[Value]:
        return super().input_sizes

    @property
    def outputs(self) -> int:
        return self.pack.size * baked(self.axes[2].stride)

    @property
    def _inputs(self) -> int:
        return self.pack.size

    @property
    def _span(self) -> tuple[int, int]:
        x = self.axes[2]
        first, last = x.before - (x.extent - 1), x.before + self.outputs - 1
        return baked(first // x.stride), baked(last // x.stride)

    def input_of(self, output: Value, tap: Value) -> Read:
        x = self.axes[2]
        reach = let("reach", output - tap * x.dilation + (x.before + self._lead * x.stride))
        return Read(equal(reach % x.stride, 0), reach // x.stride)

    @cached_property
    def _nest(self) -> Nest:
        return Nest.of(inputs_of, self.axes[:2], (self.at["z"], self.at["y"]))

    @property
    def lines(self) -> list[Loop]:
        return loops_over(self.axes[:2], [steps.count for steps in self._nest.ranges], 3)

    @property
    def _line(self) -> tuple[Value, list[Value], list[Value]]:
        nest = self._nest
        return all_of(*map(input_exists, self.axes, nest.places)), nest.places, nest.taps
