"""The `cpu` schedules of im2col and col2im: a row at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from opsmith.ops.columns.cpu_patches import Runs, Squares
from opsmith.ops.columns.kernels import ColumnKernel, Columns
from opsmith.ops.columns.problem import ColumnKeys
from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.launching import ITEMS_PER_CORE, STAGE, STREAM_KIB, TaskKernel
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.phases import ByPhase
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import TASK, Type, let
from opsmith.plan.expr import (
    Value,
    always,
    baked,
    ceil_div,
    equal,
    minimum,
    named,
    negate,
)
from opsmith.plan.model import Signature, Variant, empty_variant


@dataclass(frozen=True)
class _Tasks(ColumnKernel, TaskKernel):
    counter: ClassVar[Value] = TASK

    @property
    def task_count(self) -> Value:
        return self.size

    @property
    def column_count(self) -> Value:
        return named("column_count", self.p.planes.size * self.p.g.taps * self.p.g.windows)

    @property
    def streaming(self) -> Value:
        outputs = self.p.planes.size * self.p.g.points if self.p.folds else self.column_count
        return self.streams(outputs * self.p.out_dtype.size)


@dataclass(frozen=True)
class FoldPoints(_Tasks):
    template: ClassVar[str] = "columns/cpu.mako:fold_points"

    @property
    def task_elements(self) -> Value:
        return 4


@dataclass(frozen=True)
class FoldRows(_Tasks, ByPhase):
    template: ClassVar[str] = "columns/cpu.mako:fold_rows"

    @property
    def axis(self) -> Axis:
        return self.p.g.axes[-1]

    @property
    def vector(self) -> Type:
        return self.vector_of(self.wide)

    @property
    def dims(self) -> list[tuple[str, Value]]:
        return [*super().dims[:2], ("chunks", self.chunks)]

    @property
    def task_elements(self) -> Value:
        return minimum(self.axis.size, self.chunk) * ceil_div(self.p.g.taps, self.axis.stride)

    @property
    def longest_loop(self) -> Value:
        if self.p.has_patches:  # a vector's windows may lie off either end of the row
            return self.column_count + (self.axis.extent + self.lanes * 2) * self.p.patch_size
        return self.column_count + self.axis.reach

    @property
    def summation(self) -> Summation:
        loops, most = self.hits.loops, self.p.overlaps[:2]
        if self.sums:
            return self.p.summation(loops, most, baked(self.axis.most_hits))
        return self.p.summation([*loops, *self.tap_loops], [*most, self.axis.most_hits])

    @property
    def line(self) -> Value:
        return let("line", self.in_columns(*self.hits.taps, 0, *self.hits.places, 0))

    @property
    def ahead(self) -> Value:
        """How far it prefetches, where it reads too many streams for the hardware to."""
        if self.p.has_patches:
            return 0
        if always(self.axis.stride > 2):
            return self.p.g.windows * 2  # the phases to come
        return 64 if always(self.p.g.taps > 16) else 0


@dataclass(frozen=True)
class Unfold(_Tasks):
    """A task is one tap of every window of a plane."""

    template: ClassVar[str] = "columns/cpu.mako:unfold"
    knobs: ClassVar[tuple[str, ...]] = (*TaskKernel.knobs, "stage")

    @property
    def stage(self) -> int:
        return self.settings["stage"]

    @property
    def dims(self) -> list[tuple[str, Value]]:
        return [(f"tap_{axis.name}", axis.taps) for axis in self.p.g.zyx]

    @property
    def task_elements(self) -> Value:
        return self.p.g.windows

    @property
    def longest_loop(self) -> Value:
        return self.p.g.windows


def _variants(keys: ColumnKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Columns.of(keys)
    yield empty_variant(equal(p.planes.size, 0))
    if not p.folds and p.has_patches:
        squares, runs = Squares(settings, p), Runs(settings, p)
        why = "a window's lines are short, so vectors run along the windows and are transposed"
        yield squares.variant("squares", why, squares.fits, negate(runs.pays))
        yield runs.variant("runs", "a window's lines are long enough to copy as they lie")
        return
    if not p.folds:
        yield Unfold(settings, p).variant(
            "rows", "a row of the columns is a strided run of the image"
        )
        return
    rows = FoldRows(settings, p)
    yield rows.variant(
        "rows", "points a stride apart take the same taps, from adjacent windows", rows.has_room
    )
    yield FoldPoints(settings, p).variant("points", "the stride is too long for a private row")


SCHEDULER = Scheduler(_variants, (ITEMS_PER_CORE, STAGE, STREAM_KIB), thread_work=1)
