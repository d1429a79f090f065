"""The contexts of templates/kernels/pool/cpu_gradient.mako."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.pool.cpu_forward import LONGEST_ROW, ROW, PoolTasks
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.phases import ByPhase
from opsmith.ops.windows.ranges import Nest, loops_over, windows_over
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import Loop, Piece, let, row_major
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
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
    def pitch(self) -> Value:
        """The channels in a task: as many as leave room for a band much taller than a window."""
        if always(self.p.channels <= _BAND_CHANNELS):
            return self.p.channels
        room = _BAND // _BAND_CHANNELS // self.slab // self.cut.extent // 4
        most = named("most_channels", maximum(room, 1) * _BAND_CHANNELS)
        return named("chunk_size", minimum(self.p.channels, most))

    @property
    def fits(self) -> Value:
        return self.slab * self.pitch <= _BAND

    @property
    def band(self) -> Value:
        """Windows that reach two bands are read twice, so tall ones get tall bands."""
        room = _BAND // 4 if self.p.channels == 1 and always(self.cut.extent <= 3) else _BAND
        return named("band_size", clamp(room // (self.slab * self.pitch), 1, self.cut.size))

    @property
    def bands(self) -> Value:
        return named("bands", ceil_div(self.cut.size, self.band))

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
    def totals(self) -> Buffer:
        return private("totals", self.p.wide)

    @property
    def task_count(self) -> Value:
        places = product(axis.size for axis in self.p.g.axes[: self.depth])
        return self.p.planes.size * places * self.bands * self.chunks

    @property
    def task_elements(self) -> Value:
        """Each is added on its own, which takes several times as long as in a vector."""
        return self.band * self.slab * self.pitch * 4

    @cached_property
    def at(self) -> Walk:
        pieces = ("bands", self.bands), ("chunks", self.chunks)
        return walk(self.task, self.p.planes, *self.spans[: self.depth], *pieces)

    @property
    def run(self) -> Piece:
        """Of channels."""
        return Piece.of(("left", "width"), self.at["chunks"], self.pitch, self.p.channels)

    @cached_property
    def lines(self) -> Nest:
        return self.nest_of(self.p.g.axes[: self.depth])

    @property
    def _slabs(self) -> Piece:
        return Piece.of(("top", "rows"), self.at["bands"], self.band, self.cut.size)

    @property
    def points(self) -> Piece:
        """In the plane."""
        place = [*(self.at[name] for name, _ in self.spans[: self.depth]), self._slabs.start]
        first = row_major(place, [axis.size for axis in self.p.g.axes[: self.depth + 1]])
        return Piece(let("start", first * self.slab), let("size", self._slabs.size * self.slab))

    @property
    def windows(self) -> tuple[Value, Value]:
        """Between which lie all that can reach the band, counted over the whole tensor."""
        axes, across = self.p.g.axes, self.p.g.axes[self.depth + 1 :]
        counts = [0, *(axis.windows for axis in axes[: self.depth + 1])]
        begin, end = (
            row_major([self.plane, *self.lines.places, edge], counts)
            * product(axis.windows for axis in across)
            for edge in windows_over(self.cut, self._slabs)
        )
        return let("begin", begin), let("end", end)

    @property
    def is_one_run(self) -> Value:
        """Whether `totals` is a stretch of the output."""
        return equal(self.chunks, 1)

    def in_tensor(self, point: Value) -> Value:
        """Of the task's first channel, at a point of its band."""
        first = self.plane * self.p.g.points + self.points.start
        return let("output", first * self.p.channels + self.run.start) + point * self.p.channels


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
    def summation(self) -> Summation:
        """It serves only where few windows overlap."""
        return Summation.plain(self.tap_loops)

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
    def window_size(self) -> Value:
        return self.p.g.taps if self.p.fixed_divisor is None else self.p.fixed_divisor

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
    def has_vectors(self) -> Value:
        return self.p.channels >= self.lanes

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
