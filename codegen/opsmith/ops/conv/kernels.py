"""What the kernels of both schedules know of a convolution."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from opsmith.dtypes import DType
from opsmith.ops.conv.problem import Conv
from opsmith.ops.launching import Launchable
from opsmith.ops.windows.ranges import Steps, loops_over, phase_of
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import Loop, let
from opsmith.plan.expr import Local, Value, always, ceil_div, is_multiple, maximum, named, same
from opsmith.plan.model import Buffer, Variant, buffers_of
from opsmith.plan.walk import Walk, walk


class Window(NamedTuple):
    sample: Value
    z: Value
    y: Value
    x: Value


class Slice(NamedTuple):
    channel: Value
    nz: Value  # among the taps of z that the tile sums
    ty: Value = 0  # if each tap of y has a slice of its own


@dataclass(frozen=True)
class Convolving(Launchable):
    p: Conv

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return buffers_of(self.p.operands, [self.p.out])

    @property
    def needs_registers(self) -> bool:
        return True

    @property
    def wide(self) -> DType:
        return self.p.wide

    @property
    def at(self) -> Walk:
        """The coordinates of a task, a group or a thread."""
        raise NotImplementedError

    def along(self, name: str) -> Steps:
        """The taps that the output sums along an axis."""
        return self.p.taps_on(self.p.axes["zyx".index(name)], self.at[f"window_{name}"])

    def image_before(self, name: str) -> Value:
        """What templates call an image, in a walk whose samples and groups come before `name`."""
        return self.at["samples"] if self.p.is_channels_last else self.at.before(name)

    def _places(self) -> list[tuple[str, Value]]:
        return [(f"window_{axis.name}", self.p.outputs_along(axis)) for axis in self.p.axes]

    def window_at(self, number: Value) -> Window:
        """Counted across the batch."""
        at = walk(number, ("samples", self.p.batch), *self._places())
        return Window(at["samples"], at["window_z"], at["window_y"], at["window_x"])

    def variant(
        self, name: str, why: str, serves: Value = True, preferred: Value = True
    ) -> Variant:
        return self.p.variant(self.launch(name), why, serves, preferred)


@dataclass(frozen=True)
class OneWindow(Convolving):
    """Sums a window for a block of filters, straight from global memory."""

    block: int

    @property
    def blocks(self) -> Value:
        filters = self.p.filters
        return filters if self.block == 1 else named("blocks", ceil_div(filters, self.block))

    def _walk(self, number: Value) -> Walk:
        """In the order of the output."""
        samples = "samples", self.p.batch
        channels = ("groups", self.p.groups), ("blocks", self.blocks)
        if self.p.is_channels_last:
            return walk(number, samples, *self._places(), *channels)
        return walk(number, samples, *channels, *self._places())

    @cached_property
    def summation(self) -> Summation:
        """With a block, unrolled taps would hold more addresses than there are registers."""
        p = self.p
        taps = loops_over(p.axes, [self.along(x).count for x in "zyx"], 32 * (self.block == 1))
        if p.is_transposed:
            return Summation.of([*taps, Loop("channel", p.inputs)], [*p.most_taps, p.inputs])
        return Summation.of([Loop("channel", p.inputs, unroll=1), *taps], [p.inputs, *p.most_taps])


@dataclass(frozen=True)
class Sliced(Convolving):
    """Over a tile, some slices at a time.

    In a transposed convolution, a slice is one channel of one of the inputs along z that reach the
    tile.
    """

    @cached_property
    def slices(self) -> Value:
        """At least one, which may then be left out, so that the sums are always written."""
        p, hits = self.p, maximum(self.along("z").count, 1)
        has_all = not p.is_transposed or same(hits, p.g.axes[0].taps)
        return p.slices if has_all else let("own_slices", hits * p.inputs)

    def slice_at(self, number: Value) -> Slice:
        p, number = self.p, let("input_slice", number)
        if p.is_transposed:
            at = walk(number, ("depths", p.g.axes[0].taps), ("channels", p.inputs), prefix="own_")
            return Slice(at["channels"], at["depths"])
        at = walk(
            number, ("channels", p.inputs), *((f"tap_{x.name}", x.taps) for x in p.sliced_axes)
        )
        return Slice(at["channels"], at["tap_z"], at["tap_y"])

    def _slices_in(self, step: Value) -> Value:
        """The template's `count`, or `step` if that is always the same."""
        has_taps = not self.p.is_transposed or always(self.along("z").count > 0)
        return step if has_taps and is_multiple(self.slices, step) else Local("count")

    def _hits(self, *phases: Value) -> list[Steps]:
        """The taps that land on a phase of y and of x. `at(n)` is a point of the window."""
        found = map(phase_of, self.p.axes[1:], phases)
        pairs = zip(found, self.p.g.axes[1:], strict=True)
        return [replace(hits, first=hits.first + axis.before) for hits, axis in pairs]
