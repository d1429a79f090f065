"""What the kernels of both schedules know of a convolution."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from opsmith.ops.conv.problem import Conv
from opsmith.ops.launching import Launchable
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.ranges import is_inside, loops_over
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import Loop, Type, let, row_major
from opsmith.plan.expr import Value, all_of, ceil_div, is_multiple, minimum, named
from opsmith.plan.model import Buffer, Variant
from opsmith.plan.walk import Walk, walk


class Read(NamedTuple):
    """A place in `x`, which may be in the padding."""

    is_inside: Value
    offset: Value


def point_of(axis: Axis, window: Value, tap: Value) -> Value:
    return let(f"point_{axis.name}", window * axis.stride + tap * axis.dilation - axis.before)


@dataclass(frozen=True)
class Convolving(Launchable):
    p: Conv

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.p.buffers

    @property
    def needs_registers(self) -> bool:
        return True

    @property
    def x(self) -> Buffer:
        return Buffer("x", self.p.dtype)

    @property
    def weights(self) -> Buffer:
        return Buffer("weights", self.p.dtype)

    @property
    def bias(self) -> Buffer | None:
        return Buffer("bias", self.p.dtype) if self.p.keys.bias else None

    @property
    def out(self) -> Buffer:
        return self.buffers[-1]

    @property
    def wide(self) -> Type:
        return Type(self.p.wide)

    @property
    def across(self) -> Axis:
        return self.p.g.axes[2]

    @property
    def down(self) -> Axis:
        """The y axis as it is within a slice."""
        return self.p.lines

    @property
    def at(self) -> Walk:
        """The coordinates of a task, a group or a thread."""
        raise NotImplementedError

    def existing(self, number: Value, block: Value) -> Value:
        """The group's filter `number`, or its last where a block runs past that."""
        filters = self.p.filters
        return number if is_multiple(filters, block) else minimum(number, filters - 1)

    def channel(self, number: Value, block: Value = 1) -> Value:
        return self.at["groups"] * self.p.filters + self.existing(number, block)

    def line_of(self, top: Value, slice_number: Value, line: Value, exists: bool) -> Read:
        """Where a line of a tile's slice starts. `exists` says that the tile's windows all do."""
        p, (z, y, x) = self.p, self.p.g.axes
        taps = ((f"tap_{axis.name}", axis.taps) for axis in p.sliced_axes)
        at = walk(let("input_slice", slice_number), ("channels", p.inputs), *taps)
        point_z = point_of(z, self.at["window_z"], at["tap_z"])
        point_y = (
            point_of(y, top + line, at["tap_y"])
            if p.slices_y
            else let("point_y", top * y.stride + line - y.before)
        )
        plane = self.at.before("window_z") * p.inputs + at["channels"]
        start = row_major([plane, point_z, point_y, 0], [0, z.size, y.size, x.size])
        return Read(all_of(is_inside(z, point_z), is_inside(y, point_y, exists)), start)

    def variant(
        self, name: str, why: str, serves: Value = True, preferred: Value = True
    ) -> Variant:
        return self.p.variant(self.launch(name), why, serves, preferred)


@dataclass(frozen=True)
class OneWindow(Convolving):
    """Sums a window for a block of filters, straight from global memory."""

    block: int

    @property
    def number(self) -> Value:
        """Of the window, counted over all blocks."""
        raise NotImplementedError

    @property
    def blocks(self) -> Value:
        return (
            self.p.filters
            if self.block == 1
            else named("blocks", ceil_div(self.p.filters, self.block))
        )

    @cached_property
    def at(self) -> Walk:
        p, windows = self.p, ((f"window_{axis.name}", axis.windows) for axis in self.p.g.axes)
        return walk(
            self.number,
            ("samples", p.batch),
            ("groups", p.groups),
            ("blocks", self.blocks),
            *windows,
        )

    @property
    def first_filter(self) -> Value:
        return let("first_filter", self.at["blocks"] * self.block)

    @property
    def loops(self) -> list[Loop]:
        """With a block, unrolled taps would hold more addresses than there are registers."""
        axes = self.p.g.axes
        taps = loops_over(axes, [axis.taps for axis in axes], 32 * (self.block == 1))
        return [Loop("channel", self.p.inputs, unroll=1), *taps]

    @property
    def summation(self) -> Summation:
        return Summation.of(self.loops, [self.p.inputs, *self.p.most_taps])

    @property
    def _window(self) -> list[Value]:
        return [self.at[f"window_{axis.name}"] for axis in self.p.g.axes]

    @property
    def read(self) -> Read:
        axes, (channel, *taps) = self.p.g.axes, (loop.counter for loop in self.loops)
        point = [*map(point_of, axes, self._window, taps)]
        plane = self.at.before("blocks") * self.p.inputs + channel
        offset = row_major([plane, *point], [0, *(axis.size for axis in axes)])
        return Read(all_of(*map(is_inside, axes, point)), offset)

    def weight_at(self, m: Value) -> Value:
        tap = row_major((loop.counter for loop in self.loops), (loop.end for loop in self.loops))
        return self.channel(self.first_filter + m, self.block) * self.p.filter_size + tap

    def has_filter(self, m: Value) -> Value:
        return is_multiple(self.p.filters, self.block) or self.first_filter + m < self.p.filters

    def output(self, m: Value) -> Value:
        plane = self.at.before("blocks") * self.p.filters + self.first_filter + m
        offset = row_major([plane, *self._window], [0, *(axis.windows for axis in self.p.g.axes)])
        return self.number if self.block == 1 else let("output", offset)
