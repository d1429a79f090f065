"""The `cpu` schedules of im2col and col2im: a row at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.columns.kernels import ColumnKernel, Columns, FoldsPoints
from opsmith.ops.columns.problem import ColumnKeys
from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.launching import ITEMS_PER_CORE, STAGE, STREAM_KIB, TaskKernel
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.phases import ByPhase, Term
from opsmith.ops.windows.ranges import Nest, is_inside, windows_of
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import Loop, Type, let, row_major
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    baked,
    ceil_div,
    clamp,
    equal,
    maximum,
    minimum,
    named,
    product,
    select,
)
from opsmith.plan.model import Signature, Variant, empty_variant
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class FoldPoints(FoldsPoints, TaskKernel):
    template: ClassVar[str] = "columns/cpu.mako:fold_points"

    @property
    def point(self) -> Value:
        return self.task

    @property
    def task_count(self) -> Value:
        return self.p.planes.size * self.p.g.points

    @property
    def task_elements(self) -> Value:
        return 4


@dataclass(frozen=True)
class FoldRows(ColumnKernel, ByPhase):
    template: ClassVar[str] = "columns/cpu.mako:fold_rows"

    @property
    def axis(self) -> Axis:
        return self.p.g.axes[-1]

    @property
    def vector(self) -> Type:
        return self.vector_of(self.p.wide)

    @property
    def task_count(self) -> Value:
        return self.p.planes.size * product(axis.size for axis in self.p.g.axes[:-1]) * self.chunks

    @property
    def task_elements(self) -> Value:
        return minimum(self.axis.size, self.chunk) * ceil_div(self.p.g.taps, self.axis.stride)

    @property
    def column_count(self) -> Value:
        return named("column_count", self.p.planes.size * self.p.g.taps * self.p.g.windows)

    @property
    def longest_loop(self) -> Value:
        return self.column_count + self.axis.reach

    @property
    def streaming(self) -> Value:
        return self.streams(self.p.planes.size * self.p.g.points * self.p.dtype.size)

    @cached_property
    def at(self) -> Walk:
        rows = ((axis.name, axis.size) for axis in self.p.g.axes[:-1])
        return walk(self.task, self.p.planes, *rows, ("chunks", self.chunks))

    @cached_property
    def lines(self) -> Nest:
        """The rows of the columns that reach this row of the image."""
        leading = self.p.g.axes[:-1]
        return Nest.of(windows_of, leading, (self.at[axis.name] for axis in leading))

    @property
    def summation(self) -> Summation:
        loops, most = self.lines.loops, self.p.overlaps[:-1]
        if self.sums:
            return self.p.summation(loops, most, baked(self.axis.most_hits))
        return self.p.summation([*loops, *self.tap_loops], [*most, self.axis.most_hits])

    def source(self, term: Term) -> Value:
        line = self.p.in_columns(self.plane, [*self.lines.taps, 0], [*self.lines.places, 0])
        return let("line", line) + term.tap * self.p.g.windows + term.window

    @property
    def target(self) -> Value:
        return self.at.before("chunks") * self.axis.size + self.run.start

    @property
    def ahead(self) -> Value:
        """How far it prefetches, where it reads too many streams for the hardware to."""
        if always(self.axis.stride > 2):
            return self.p.g.windows * 2  # the phases to come
        return 64 if always(self.p.g.taps > 16) else 0


@dataclass(frozen=True)
class Unfold(ColumnKernel, TaskKernel):
    """A task is one tap of every window of a plane."""

    template: ClassVar[str] = "columns/cpu.mako:unfold"
    knobs: ClassVar[tuple[str, ...]] = (*TaskKernel.knobs, "stage")

    @property
    def axis(self) -> Axis:
        return self.p.g.axes[-1]

    @property
    def task_count(self) -> Value:
        return self.p.planes.size * self.p.g.taps

    @property
    def task_elements(self) -> Value:
        return self.p.g.windows

    @property
    def longest_loop(self) -> Value:
        return self.p.g.windows

    @cached_property
    def stage(self) -> int:
        return self.settings["stage"]

    @property
    def streaming(self) -> Value:
        return self.streams(self.tasks * self.p.g.windows * self.p.dtype.size)

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, self.p.planes, *((f"tap_{x.name}", x.taps) for x in self.p.g.axes))

    @property
    def rows(self) -> list[Loop]:
        return [Loop(f"window_{axis.name}", axis.windows) for axis in self.p.g.axes[:-1]]

    def _shift(self, axis: Axis) -> Value:
        return let(f"shift_{axis.name}", self.at[f"tap_{axis.name}"] * axis.dilation - axis.before)

    @property
    def _row(self) -> list[Value]:
        pairs = zip(self.p.g.axes, self.rows, strict=False)
        return [let(x.name, loop.counter * x.stride + self._shift(x)) for x, loop in pairs]

    def inside(self, left: Value, size: Value) -> tuple[Value, Value]:
        """Of `size` windows from `left`, where those whose tap is in the image begin and end."""
        x, end = self.axis, size
        begin: Value = 0
        if x.before != 0:
            early = maximum(x.before - self.at["tap_x"] * x.dilation, 0)
            begin = let("begin", clamp(let("low", ceil_div(early, x.stride)) - left, 0, size))
        if x.is_padded:
            high = minimum(ceil_div(maximum(x.size - self._shift(x), 0), x.stride), x.windows)
            end = clamp(let("high", high) - left, begin, size)
        row_exists = all_of(*map(is_inside, self.p.g.axes, self._row))
        return begin, let("end", select(row_exists, end, begin))

    def source(self, window: Value) -> Value:
        point = window * self.axis.stride + self._shift(self.axis)
        return self.p.in_image(self.plane, [*self._row, point])

    def target(self, left: Value) -> Value:
        windows = [*(loop.counter for loop in self.rows), left]
        return self.task * self.p.g.windows + row_major(windows, [x.windows for x in self.p.g.axes])


def _variants(keys: ColumnKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Columns.of(keys)
    yield empty_variant(equal(p.planes.size, 0))
    if not p.folds:
        yield Unfold(settings, p).variant(
            "rows", "a row of the columns is a strided run of the image"
        )
        return
    rows = FoldRows(settings, p)
    yield rows.variant(
        "rows", "points a stride apart take the same taps, from adjacent windows", rows.fits
    )
    yield FoldPoints(settings, p).variant("points", "the stride is too long for a private row")


SCHEDULER = Scheduler(_variants, (ITEMS_PER_CORE, STAGE, STREAM_KIB), thread_work=1)
