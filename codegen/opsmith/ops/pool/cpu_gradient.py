"""The contexts of templates/kernels/pool/cpu_gradient.mako."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.pool.cpu_forward import LONGEST_ROW, ROW, PoolTasks
from opsmith.ops.windows.phases import ByPhase
from opsmith.ops.windows.ranges import loops_over
from opsmith.plan.code import Loop, Piece, let, row_major
from opsmith.plan.expr import (
    Value,
    all_of,
    at_most,
    capped,
    ceil_div,
    clamp,
    equal,
    even_share,
    maximum,
    minimum,
    named,
    product,
)
from opsmith.plan.model import Buffer, private
from opsmith.plan.walk import Walk, walk

_BAND = 65536  # points of a gradient that one work-item holds


@dataclass(frozen=True)
class Bands(PoolTasks):
    """A task owns some whole slabs: all points that share a first coordinate."""

    template: ClassVar[str] = "pool/cpu_gradient.mako:bands"
    carries: bool

    @property
    def slab(self) -> Value:
        return named("slab", product(axis.size for axis in self.p.g.axes[1:]))

    @property
    def fits(self) -> Value:
        return self.slab <= _BAND

    @property
    def band(self) -> Value:
        return named("band_size", clamp(_BAND // 4 // self.slab, 1, self.p.g.axes[0].size))

    @property
    def bands(self) -> Value:
        return named("bands", ceil_div(self.p.g.axes[0].size, self.band))

    @cached_property
    def capacity(self) -> int:
        return capped(self.band * self.slab, _BAND)

    @property
    def totals(self) -> Buffer:
        return private("totals", self.p.wide)

    @property
    def task_count(self) -> Value:
        return self.p.planes.size * self.bands

    @property
    def task_elements(self) -> Value:
        return self.band * self.slab

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, self.p.planes, ("bands", self.bands))

    @property
    def _slabs(self) -> Piece:
        return Piece.of(("top", "rows"), self.at["bands"], self.band, self.p.g.axes[0].size)

    @property
    def points(self) -> Piece:
        """In the plane."""
        return Piece(self._slabs.start * self.slab, let("size", self._slabs.size * self.slab))

    @property
    def windows(self) -> tuple[Value, Value]:
        """The offsets between which lie all windows that can reach the band."""
        (axis, *rest), top, end = self.p.g.axes, self._slabs.start, self._slabs.end
        low: Value
        if top == 0:
            low, high = 0, axis.windows
        elif axis.adaptive:
            low, high = top * axis.windows // axis.size, ceil_div(end * axis.windows, axis.size)
        else:
            low = ceil_div(maximum(top + axis.before - axis.extent + 1, 0), axis.stride)
            high = minimum((end - 1 + axis.before) // axis.stride + 1, axis.windows)
        first, across = self.plane * self.p.g.windows, product(axis.windows for axis in rest)
        return let("begin", first + low * across), let("end", first + high * across)


@dataclass(frozen=True)
class Spread(PoolTasks, ByPhase):
    """`row` holds the windows from `lowest` on, with zeros for those that do not exist."""

    template: ClassVar[str] = "pool/cpu_gradient.mako:spread"

    @property
    def _row_size(self) -> Value:
        x = self.axis
        return named(
            "row_size", (minimum(self.chunk, x.size) + x.extent) // x.stride + 2 * self.lanes
        )

    @property
    def fits(self) -> Value:
        return all_of(super().fits, at_most(self._row_size, LONGEST_ROW))

    @property
    def capacity(self) -> int:
        return capped(self._row_size, LONGEST_ROW)

    @property
    def task_count(self) -> Value:
        return self.row_count * self.chunks

    @property
    def task_elements(self) -> Value:
        return minimum(self.chunk, self.axis.size) * 2

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, self.p.planes, *self.spans[:-1], ("chunks", self.chunks))

    @property
    def lowest(self) -> Value:
        x = self.axis
        return let("lowest", (self.run.start + x.before) // x.stride - ceil_div(x.extent, x.stride))

    @property
    def held(self) -> Value:
        return let("held", (self.run.size + self.axis.extent) // self.axis.stride + self.lanes + 4)

    @property
    def windows(self) -> tuple[Value, Value]:
        end = minimum(self.lowest + self.held, self.axis.windows)
        return let("begin", maximum(self.lowest, 0)), let("end", end)

    @property
    def line(self) -> Value:
        line = row_major([*self.lines.places, 0], [axis.windows for axis in self.p.g.axes])
        return let("line", self.plane * self.p.g.windows + line)

    def window_size(self, window: Value) -> Value:
        return self.divisor(self.p.g.axes, [*self.lines.places, window])


@dataclass(frozen=True)
class Repeats(PoolTasks):
    """A task is a run of windows, which abut."""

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
        return all_of(*tests, self.p.channels >= self.lanes, at_most(self._window_run, LONGEST_ROW))

    @property
    def chunk(self) -> Value:
        most = named("most_windows", maximum(ROW // 4 // self._window_run, 1))
        return named("chunk_size", even_share(self.axis.windows, most))

    @property
    def chunks(self) -> Value:
        return named("chunks", ceil_div(self.axis.windows, self.chunk))

    @property
    def capacity(self) -> int:
        return capped(self.chunk * self._window_run, LONGEST_ROW)

    @property
    def task_count(self) -> Value:
        return self.p.planes.size * product(axis.windows for axis in self.leading) * self.chunks

    @property
    def task_elements(self) -> Value:
        return self.chunk * self.p.channels * self.p.g.taps

    @cached_property
    def at(self) -> Walk:
        rows = ((f"window_{axis.name}", axis.windows) for axis in self.leading)
        return walk(self.task, self.p.planes, *rows, ("chunks", self.chunks))

    @property
    def run(self) -> Piece:
        return Piece.of(("left", "size"), self.at["chunks"], self.chunk, self.axis.windows)

    @property
    def _first_window(self) -> list[Value]:
        return [*(self.at[f"window_{axis.name}"] for axis in self.leading), self.run.start]

    @property
    def first_input(self) -> Value:
        window = row_major(
            [self.plane, *self._first_window], [0, *(x.windows for x in self.p.g.axes)]
        )
        return let("source", window * self.p.channels)

    @property
    def tap_loops(self) -> list[Loop]:
        return loops_over(self.leading, [axis.taps for axis in self.leading])

    @property
    def target(self) -> Value:
        axes, taps = self.p.g.axes, [*(loop.counter for loop in self.tap_loops), 0]
        point = [n * x.taps + tap for n, x, tap in zip(self._first_window, axes, taps, strict=True)]
        return row_major([self.plane, *point], [0, *(axis.size for axis in axes)]) * self.p.channels
