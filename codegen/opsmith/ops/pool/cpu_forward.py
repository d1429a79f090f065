"""The contexts of templates/kernels/pool/cpu_forward.mako: windows are pooled down, then along."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import INDEX
from opsmith.ops.launching import TaskKernel
from opsmith.ops.pool.kernels import Pooling
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.ranges import Nest, Steps, points_of
from opsmith.plan.code import Piece, Type, let, row_major
from opsmith.plan.expr import (
    Value,
    at_most,
    capped,
    ceil_div,
    clamp,
    maximum,
    minimum,
    named,
    product,
)
from opsmith.plan.model import Buffer, private
from opsmith.plan.walk import Walk, walk

ROW = 4096  # elements of a private row that stay in the first cache
LONGEST_ROW = 32768


@dataclass(frozen=True)
class PoolTasks(Pooling, TaskKernel):
    knobs: ClassVar[tuple[str, ...]] = (*TaskKernel.knobs, "lookahead", "stage")

    @property
    def vector(self) -> Type:
        return self.vector_of(self.p.wide)

    @property
    def streaming(self) -> Value:
        return self.streams(self.p.outputs * self.p.dtype.size)

    @property
    def leading(self) -> tuple[Axis, ...]:
        return self.p.g.axes[:-1]

    @property
    def axis(self) -> Axis:
        return self.p.g.axes[-1]

    @property
    def row_count(self) -> Value:
        """Of the output."""
        return self.p.planes.size * product(extent for _, extent in self.spans[:-1])

    @cached_property
    def lines(self) -> Nest:
        """The source's rows that one of the output's takes in."""
        return self.nest_of(self.leading)

    @property
    def row(self) -> Buffer:
        return private("row", self.p.wide)


@dataclass(frozen=True)
class _Separable(PoolTasks):
    carries: bool

    row_at: ClassVar[Buffer] = private("row_at", INDEX)  # the line of each maximum in `row`

    @property
    def row_size(self) -> Value:
        raise NotImplementedError

    @property
    def fits(self) -> Value:
        return at_most(self.row_size, LONGEST_ROW)

    @cached_property
    def capacity(self) -> int:
        return capped(self.row_size, LONGEST_ROW)

    @property
    def line(self) -> Value:
        """Where the loops over `lines` are in the plane."""
        return row_major(self.lines.places, [axis.size for axis in self.leading]) * self.axis.size

    @property
    def lines_divisor(self) -> Value:
        return self.divisor(self.leading, [self.at[name] for name, _ in self.spans[:-1]])


@dataclass(frozen=True)
class Rows(_Separable):
    template: ClassVar[str] = "pool/cpu_forward.mako:rows"
    doubles: bool = False

    @cached_property
    def chunk(self) -> Value:
        x = self.axis
        room = named("row_room", maximum(ROW // self.p.channels, x.extent * 2))
        return named("chunk_size", minimum(x.windows, (room - x.extent) // x.stride + 1))

    @property
    def chunks(self) -> Value:
        return named("chunks", ceil_div(self.axis.windows, self.chunk))

    @property
    def row_size(self) -> Value:
        """A vector of windows may read past the last one."""
        slack = self.lanes * (self.axis.stride + 1) if self.p.channels == 1 else self.lanes
        return named(
            "row_size", named("chunk_span", self.axis.span_of(self.chunk)) * self.p.channels + slack
        )

    @cached_property
    def results(self) -> int:
        return capped(self.chunk * self.p.channels, LONGEST_ROW) + self.lanes

    @property
    def stage(self) -> int:
        return max(self.results, self.settings["stage"])

    @property
    def task_count(self) -> Value:
        return self.row_count * self.chunks

    @property
    def task_elements(self) -> Value:
        lines = product(axis.taps for axis in self.leading)
        return self.chunk * self.p.channels * lines * self.axis.stride

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, self.p.planes, *self.spans[:-1], ("chunks", self.chunks))

    @property
    def run(self) -> Piece:
        return Piece.of(("left", "size"), self.at["chunks"], self.chunk, self.axis.windows)

    @property
    def start(self) -> Value:
        """The point at which `row` starts."""
        return let("start", self.run.start * self.axis.stride - self.axis.before)

    @property
    def span(self) -> Value:
        return let("span", self.axis.span_of(self.run.size))

    @property
    def low(self) -> Value:
        """Where the padding ends in `row`, in points."""
        return let("low", 0 if self.axis.before == 0 else clamp(0 - self.start, 0, self.span))

    @property
    def high(self) -> Value:
        end = clamp(self.axis.size - self.start, self.low, self.span)
        return let("high", end) if self.axis.is_padded else self.span

    @property
    def elements(self) -> Value:
        return let("elements", (self.high - self.low) * self.p.channels)

    @property
    def first_input(self) -> Value:
        return let(
            "source", (self.plane * self.p.g.points + self.start + self.low) * self.p.channels
        )

    @property
    def output(self) -> Value:
        first = self.at.before("chunks") * self.axis.windows + self.run.start
        return let("output", first * self.p.channels)

    @property
    def lane_step(self) -> Value:
        """In `row`, between a vector's lanes: which are windows, or one window's channels."""
        return self.axis.stride if self.p.channels == 1 else 1

    def point_of(self, window: Value, tap: Value) -> Value:
        return window * self.axis.stride + tap * self.axis.dilation

    @property
    def has_exact_pass(self) -> bool:
        """What is loaded or stored for each output cannot overrun, as a vector would."""
        return bool(self.p.post_ops or self.p.tracks)

    @property
    def divisor_varies(self) -> bool:
        """Along the row."""
        x = self.axis
        counts = self.p.averages and self.p.fixed_divisor is None
        return counts and (x.overhangs if self.p.counts_padding else x.is_padded)

    @property
    def row_divisor(self) -> Value:
        if self.p.fixed_divisor is not None:
            return self.p.fixed_divisor
        return self.lines_divisor * (1 if self.divisor_varies else self.axis.taps)


@dataclass(frozen=True)
class AdaptiveRows(_Separable):
    template: ClassVar[str] = "pool/cpu_forward.mako:adaptive_rows"

    @property
    def row_size(self) -> Value:
        return self.axis.size

    @property
    def task_count(self) -> Value:
        return self.row_count

    @property
    def task_elements(self) -> Value:
        return self.axis.size * 4

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, self.p.planes, *self.spans[:-1])

    def along(self, window: Value) -> Steps:
        return points_of(self.axis, window)
