"""What the kernels of both schedules know of a transposed convolution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from opsmith.ops.conv.kernels import Convolving, OneWindow, Read
from opsmith.ops.conv.transposed import Transposed
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.ranges import Nest, Steps, is_inside, loops_over, phase_of
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import Loop, let, row_major
from opsmith.plan.expr import Value, all_of, always, maximum, minimum, same
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class Transposing(Convolving):
    p: Transposed

    def weight_of(
        self, channel: Value, number: Value, block: Value, taps: Sequence[Value]
    ) -> Value:
        """From the group's input `channel` to its filter `number`, which is one of a block."""
        p = self.p
        place = [self.at["groups"], channel, self.existing(number, block), *taps]
        return row_major(place, [0, p.inputs, p.filters, *(x.taps for x in p.forward.axes)])

    def output_at(self, plane: Value, place: Sequence[Value]) -> Value:
        sizes = (axis.size for axis in self.p.forward.axes)
        return let("output", row_major([plane, *place], [0, *sizes]))


@dataclass(frozen=True)
class OnePoint(Transposing, OneWindow):
    """Sums an output for a block of filters, over the taps that land on it."""

    @cached_property
    def at(self) -> Walk:
        p, points = self.p, ((axis.name, axis.size) for axis in self.p.forward.axes)
        planes = ("samples", p.batch), ("groups", p.groups), ("blocks", self.blocks)
        return walk(self.number, *planes, *points)

    @cached_property
    def _nest(self) -> Nest:
        return Nest.of(inputs_of, self.p.forward.axes, map(self.at.__getitem__, "zyx"))

    @property
    def loops(self) -> list[Loop]:
        taps = loops_over(
            self._nest.axes, [steps.count for steps in self._nest.ranges], 32 * (self.block == 1)
        )
        return [*taps, Loop("channel", self.p.inputs)]

    @property
    def summation(self) -> Summation:
        return Summation.of(self.loops, [*self.p.most_taps, self.p.inputs])

    @property
    def read(self) -> Read:
        plane = self.at.before("blocks") * self.p.inputs + self.loops[-1].counter
        sizes = (axis.size for axis in self.p.g.axes)
        inside = all_of(*map(input_exists, self._nest.axes, self._nest.places))
        return Read(inside, row_major([plane, *self._nest.places], [0, *sizes]))

    def weight_at(self, m: Value) -> Value:
        number = self.first_filter + m
        return self.weight_of(self.loops[-1].counter, number, self.block, self._nest.taps)

    def output(self, m: Value) -> Value:
        plane = self.at.before("blocks") * self.p.filters + self.first_filter + m
        return (
            self.number if self.block == 1 else self.output_at(plane, [self.at[x] for x in "zyx"])
        )


def inputs_of(axis: Axis, output: Value) -> Steps:
    return Steps(1, 0, 1, 1) if axis == Axis(axis.name, 1, 1) else phase_of(axis, output)


def input_exists(axis: Axis, window: Value) -> Value:
    return axis == Axis(axis.name, 1, 1) or all_of(window >= 0, window < axis.windows)


@dataclass(frozen=True)
class Phased(Transposing):
    """Over a tile. A slice is one channel of one of the inputs along z that reach the output."""

    @cached_property
    def _along_z(self) -> Steps:
        return inputs_of(self.p.forward.axes[0], self.at["window_z"])

    @property
    def own_slices(self) -> Value:
        """At least one, which may then be left out, so that the sums are always written."""
        hits = maximum(self._along_z.count, 1)
        return (
            self.p.slices
            if same(hits, self.p.g.axes[0].taps)
            else let("own_slices", hits * self.p.inputs)
        )

    def kept(self, count: Value) -> Value:
        """Of a step's slices."""
        hits = self._along_z.count
        return count if always(hits > 0) else let("kept", minimum(hits, 1) * count)

    def _slice(self, number: Value) -> Walk:
        hits = "depths", self.p.g.axes[0].taps
        return walk(let("input_slice", number), hits, ("channels", self.p.inputs), prefix="own_")

    def line_of(self, top: Value, slice_number: Value, line: Value, exists: bool) -> Read:
        (z, y, x), at = self.p.g.axes, self._slice(slice_number)
        point_y = let("point_y", top + line - y.before)
        plane = self.at.before("window_z") * self.p.inputs + at["channels"]
        point_z = let("point_z", self._along_z.at(at["depths"]))
        place = [plane, point_z, point_y, 0]
        inside = all_of(
            input_exists(self.p.forward.axes[0], point_z), is_inside(y, point_y, exists)
        )
        return Read(inside, row_major(place, [0, z.size, y.size, x.size]))

    def hits(self, name: str, phase: Value) -> Steps:
        """The taps of y or x that land on a phase. `at(n)` is where each reads, in its window."""
        axis, inner = (g.axes["zyx".index(name)] for g in (self.p.forward, self.p.g))
        found = phase_of(axis, phase)
        first = found.first + inner.before
        return Steps(found.count, first, found.step, None, found.tap, found.tap_step, True)

    def slice_weight(self, slice_number: Value, number: Value, block: Value, *taps: Value) -> Value:
        at = self._slice(slice_number)
        along_z = self._along_z.tap_at(at["depths"])
        return self.weight_of(at["channels"], number, block, [along_z, *taps])
