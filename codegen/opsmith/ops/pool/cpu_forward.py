"""The contexts of templates/kernels/pool/cpu_forward.mako: windows are pooled down, then along."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from opsmith.ops.launching import TaskKernel, VectorKernel
from opsmith.ops.pool.kernels import Pooling
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.ranges import Steps, points_of
from opsmith.plan.code import TASK, Piece, divide, divide_up, let
from opsmith.plan.expr import (
    Value,
    always,
    at_most,
    capped,
    ceil_div,
    equal,
    maximum,
    minimum,
    named,
    never,
    product,
    select,
)

ROW = 4096  # elements of a private row that stay in the first cache
LONGEST_ROW = 32768


@dataclass(frozen=True)
class PoolTasks(Pooling, VectorKernel):
    knobs: ClassVar[tuple[str, ...]] = (*TaskKernel.knobs, "lookahead", "stage")
    counter: ClassVar[Value] = TASK

    @property
    def task_count(self) -> Value:
        return self.size

    @property
    def streaming(self) -> Value:
        return self.streams(self.p.outputs * self.out.dtype.size)

    @property
    def axis(self) -> Axis:
        return self.p.g.axes[-1]

    @staticmethod
    def points_of(axis: Axis, window: Value) -> Steps:
        """Adaptive windows that share an axis evenly are found with no division."""
        steps = points_of(axis, window)
        is_even = equal(axis.size % axis.windows, 0)
        if not axis.adaptive or never(is_even):
            return steps
        each = named(f"even_share_{axis.name}", select(is_even, axis.size // axis.windows, 0))
        first = select(each > 0, window * each, divide(window * axis.size, axis.windows))
        first = let(f"first_{axis.name}", first)
        count = select(each > 0, each, divide_up((window + 1) * axis.size, axis.windows) - first)
        return replace(steps, first=first, count=let(f"count_{axis.name}", count))

    def _counted_taps(self, axis: Axis, window: Value) -> Value:
        if axis.adaptive and not self.p.is_gradient:
            return self.points_of(axis, window).count
        return super()._counted_taps(axis, window)


@dataclass(frozen=True)
class InRows(PoolTasks):
    """A task holds `row_size` elements in a private array."""

    @property
    @abstractmethod
    def row_size(self) -> Value: ...

    @property
    def fits(self) -> Value:
        return at_most(self.row_size, LONGEST_ROW)

    @property
    def capacity(self) -> int:
        return capped(self.row_size, LONGEST_ROW)


@dataclass(frozen=True)
class WindowRuns(InRows):
    """A task is a run of one row's windows."""

    @property
    @abstractmethod
    def chunk(self) -> Value:
        """The most windows in a run."""

    @property
    def dims(self) -> list[tuple[str, Value]]:
        chunks = named("chunks", ceil_div(self.axis.windows, self.chunk))
        return [*self.p.window_dims[:2], ("chunks", chunks)]

    @property
    def run(self) -> Piece:
        return Piece.of(("left", "size"), self.at["chunks"], self.chunk, self.axis.windows)


@dataclass(frozen=True)
class Rows(WindowRuns):
    template: ClassVar[str] = "pool/cpu_forward.mako:rows"
    carries: bool
    doubles: bool = False

    @property
    def _row(self) -> int:
        """One line is read in short pieces, so that the prefetch covers the time between them."""
        return ROW // 8 if len(self.p.g.axes) == 1 and always(self.axis.extent <= 8) else ROW

    @cached_property
    def chunk(self) -> Value:
        x = self.axis
        room = named("row_room", maximum(self._row // self.p.channels, x.extent * 2))
        return named("chunk_size", minimum(x.windows, (room - x.extent) // x.stride + 1))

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
    def task_elements(self) -> Value:
        lines = product(axis.taps for axis in self.p.g.axes[:-1])
        return self.chunk * self.p.channels * lines * self.axis.stride


@dataclass(frozen=True)
class AdaptiveRows(InRows):
    template: ClassVar[str] = "pool/cpu_forward.mako:adaptive_rows"
    carries: bool

    @property
    def row_size(self) -> Value:
        return self.axis.size

    @property
    def task_elements(self) -> Value:
        return self.axis.size * (self.p.terms(self.p.g.axes[:-1]) + 3)

    @property
    def dims(self) -> list[tuple[str, Value]]:
        return self.p.window_dims[:2]
