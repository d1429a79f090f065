"""The contexts of templates/kernels/pool/cpu_gradient.mako."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.pool.cpu_forward import LONGEST_ROW, ROW, InRows, PoolTasks, WindowRuns
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.phases import ByPhase
from opsmith.ops.windows.ranges import loops_over, windows_over
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import Loop, Piece, let, row_major
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    at_most,
    capped,
    ceil_div,
    equal,
    even_share,
    maximum,
    minimum,
    named,
    product,
    round_up,
    select,
)

_BAND = 65536  # points of a gradient that one work-item holds
_BAND_CHANNELS = 16  # the least that a task takes


@dataclass(frozen=True)
class Bands(PoolTasks):
    """A task owns a few channels of some whole slabs: all points that share a coordinate."""

    template: ClassVar[str] = "pool/cpu_gradient.mako:bands"
    carries: bool
    depth: int = 0  # the axis of that coordinate; a task has one place on each before it

    @property
    def cut(self) -> Axis:
        return self.p.g.axes[self.depth]

    @property
    def slab(self) -> Value:
        return named("slab", product(axis.size for axis in self.p.g.axes[self.depth + 1 :]))

    @property
    def _least_band(self) -> Value:
        """Windows that reach two bands are read twice, so those that overlap get tall bands."""
        overlap = maximum(self.cut.extent - self.cut.stride, 0)
        return named("least_band", minimum(self.cut.stride + overlap * 4, self.cut.size))

    @property
    def pitch(self) -> Value:
        """The channels in a task: all if they fit, since a part of each point is slow to write."""
        if always(self.p.channels <= _BAND_CHANNELS):
            return self.p.channels
        room = _BAND // _BAND_CHANNELS // self.slab // self._least_band
        most = named("most_channels", maximum(room, 1) * _BAND_CHANNELS)
        share = round_up(even_share(self.p.channels, most), _BAND_CHANNELS)
        return named("chunk_size", minimum(self.p.channels, share))

    @property
    def fits(self) -> Value:
        return self.slab * self.pitch <= _BAND

    @property
    def band(self) -> Value:
        """A whole number of strides, where that fits."""
        slab, cut = self.slab * self.pitch, self.cut
        overlap = maximum(cut.extent - cut.stride, 1 * cut.adaptive)
        wanted = maximum(_BAND // 4 // slab, overlap * 16, cut.stride)
        most = named("most_slabs", maximum(minimum(wanted, _BAND // slab), 1))
        whole = select(most >= cut.stride, most // cut.stride * cut.stride, most)
        return named("band_size", minimum(whole, cut.size))

    @property
    def chunks(self) -> Value:
        return named("chunks", ceil_div(self.p.channels, self.pitch))

    @cached_property
    def capacity(self) -> int:
        spare = capped(self.spare * self.pitch, _BAND // 4)
        return capped(self.band * self.slab * self.pitch, _BAND) + spare + self.lanes

    @property
    def spare(self) -> int:
        """Points past the band for the maxima outside it, where a branch would often mispredict."""
        return 1 if self.p.channels != 1 else 16 if self.depth else 0

    @property
    def task_elements(self) -> Value:
        """Each is added on its own, which takes several times as long as in a vector."""
        return self.band * self.slab * self.pitch * 4

    @property
    def dims(self) -> list[tuple[str, Value]]:
        before = self.p.output_dims[: "zyx".index(self.cut.name)]
        bands = named("bands", ceil_div(self.cut.size, self.band))
        return [*before, ("bands", bands), ("chunks", self.chunks)]

    @property
    def run(self) -> Piece:
        """Of channels."""
        return Piece.of(("left", "width"), self.at["chunks"], self.pitch, self.p.channels)

    @property
    def slabs(self) -> Piece:
        return Piece.of(("top", "rows"), self.at["bands"], self.band, self.cut.size)

    @property
    def first_slab(self) -> Value:
        """In the plane."""
        sizes = [axis.size for axis in (*self.nest.axes, self.cut)]
        return row_major([*self.here, self.slabs.start], sizes)

    @property
    def windows(self) -> tuple[Value, Value]:
        """Between which lie all that can reach the band, counted over the whole tensor."""
        counts = [0, *(axis.windows for axis in self.nest.axes), self.cut.windows]
        in_slab = product(axis.windows for axis in self.p.g.axes[self.depth + 1 :])
        begin, end = (
            row_major([self.plane, *self.nest.places, edge], counts) * in_slab
            for edge in windows_over(self.cut, self.slabs)
        )
        return let("begin", begin), let("end", end)


@dataclass(frozen=True)
class Spread(InRows, ByPhase):
    template: ClassVar[str] = "pool/cpu_gradient.mako:spread"

    @property
    def row_size(self) -> Value:
        x = self.axis
        windows = (minimum(self.chunk, x.size) + x.extent) // x.stride
        return named("row_size", windows + 2 * self.lanes)

    @property
    def fits(self) -> Value:
        return all_of(self.has_room, super().fits)

    @property
    def dims(self) -> list[tuple[str, Value]]:
        return [*self.p.output_dims[:2], ("chunks", self.chunks)]

    @property
    def task_elements(self) -> Value:
        return minimum(self.chunk, self.axis.size) * 2

    @property
    def summation(self) -> Summation:
        """It serves only where few windows overlap."""
        return Summation.plain(self.tap_loops)


@dataclass(frozen=True)
class Repeats(WindowRuns):
    """Its windows abut."""

    template: ClassVar[str] = "pool/cpu_gradient.mako:repeats"

    @property
    def _window_run(self) -> Value:
        return named("window_run", self.axis.taps * self.p.channels)

    @property
    def fits(self) -> Value:
        tests = (
            test
            for x in self.p.g.axes
            for test in (
                equal(x.taps, x.stride),
                equal(x.dilation, 1),
                equal(x.before, 0),
                equal(x.windows * x.taps, x.size),
            )
        )
        return all_of(*tests, at_most(self._window_run, LONGEST_ROW))

    @property
    def chunk(self) -> Value:
        most = named("most_windows", maximum(ROW // 4 // self._window_run, 1))
        return named("chunk_size", even_share(self.axis.windows, most))

    @property
    def row_size(self) -> Value:
        return self.chunk * self._window_run

    @property
    def task_elements(self) -> Value:
        return self.chunk * self.p.channels * self.p.g.taps

    @property
    def tap_loops(self) -> list[Loop]:
        leading = self.p.g.zyx[:2]
        return loops_over(leading, [axis.taps for axis in leading])
