"""The `gpu` schedules of im2col and col2im."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.columns.kernels import ColumnKernel, Columns, FoldsPoints
from opsmith.ops.columns.problem import ColumnKeys
from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.launching import GROUP_SIZE, WARP, FlatKernel, GroupKernel
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.masked import Columnar, is_small, most_hits, suits_columns, window_of_point
from opsmith.ops.windows.ranges import Nest, is_inside, windows_of
from opsmith.plan.code import ELEMENT, TASK, Loop, let
from opsmith.plan.expr import Value, all_of, always, ceil_div, equal, is_multiple, named, product
from opsmith.plan.model import Signature, Variant, empty_variant
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class FoldPoints(FoldsPoints, FlatKernel):
    template: ClassVar[str] = "columns/gpu.mako:fold_points"

    @property
    def count(self) -> Value:
        return named("count", self.p.planes.size * self.p.g.points)

    @property
    def point(self) -> Value:
        return ELEMENT


@dataclass(frozen=True)
class FoldColumns(ColumnKernel, Columnar):
    template: ClassVar[str] = "columns/gpu.mako:fold_columns"

    @property
    def axes(self) -> Sequence[Axis]:
        return self.p.g.axes

    @property
    def backward(self) -> bool:
        return True

    def line_loads(self, height: int) -> int:
        """Points share no loads, since each tap has a row of the columns to itself."""
        return height * most_hits(self.down)

    @property
    def count(self) -> Value:
        return named("count", self.p.planes.size * product(extent for _, extent in self.dims))

    @cached_property
    def at(self) -> Walk:
        return walk(ELEMENT, self.p.planes, *self.dims)


@dataclass(frozen=True)
class FoldPhases(ColumnKernel, GroupKernel):
    """A group takes a square of one row's points: `side` strides by `side` phases.

    It reads along the strides, which are adjacent windows, and writes along the phases.
    """

    template: ClassVar[str] = "columns/gpu.mako:fold_phases"
    side: ClassVar[int] = WARP

    @property
    def axis(self) -> Axis:
        return self.p.g.axes[-1]

    @property
    def needs_registers(self) -> bool:
        return super().needs_registers or not is_small(self.p.g.axes, backward=True)

    @property
    def turns(self) -> int:
        return self.side * self.side // self.group

    @property
    def _squares(self) -> list[tuple[str, Value]]:
        x = self.axis
        spans = named("spans", ceil_div(x.size, x.stride * self.side))
        return [
            ("spans", spans),
            ("phase_runs", named("phase_runs", ceil_div(x.stride, self.side))),
        ]

    @property
    def groups(self) -> Value:
        rows = self.p.planes.size * product(axis.size for axis in self.p.g.axes[:-1])
        return rows * product(extent for _, extent in self._squares)

    @property
    def reach(self) -> Value:
        return self.axis.size + (self.axis.stride + 1) * self.side

    @cached_property
    def at(self) -> Walk:
        rows = ((axis.name, axis.size) for axis in self.p.g.axes[:-1])
        return walk(TASK, self.p.planes, *rows, *self._squares)

    def _phase(self, phase: Value) -> Value:
        return let("phase", self.at["phase_runs"] * self.side + phase)

    def point(self, stride: Value, phase: Value) -> list[Value]:
        across = let(
            "x", (self.at["spans"] * self.side + stride) * self.axis.stride + self._phase(phase)
        )
        return [*(self.at[axis.name] for axis in self.p.g.axes[:-1]), across]

    def has_point(self, stride: Value, phase: Value) -> Value:
        has_phase = (
            is_multiple(self.axis.stride, self.side) or self._phase(phase) < self.axis.stride
        )
        return all_of(has_phase, self.point(stride, phase)[-1] < self.axis.size)

    def hits(self, stride: Value, phase: Value) -> tuple[list[Loop], Value, Value]:
        """Loops over a point's taps, whether the one in hand exists, and its offset."""
        axes, point = self.p.g.axes, self.point(stride, phase)
        if not is_small(axes, backward=True):
            nest = Nest.of(windows_of, axes, point)
            return nest.loops, True, self.p.in_columns(self.plane, nest.taps, nest.places)
        loops, places, taps, tests = zip(*map(window_of_point, axes, point), strict=True)
        return [*loops], all_of(*tests), self.p.in_columns(self.plane, taps, places)


@dataclass(frozen=True)
class Unfold(ColumnKernel, FlatKernel):
    """An element is a whole small window, or else a run of a window's taps along the last axis."""

    template: ClassVar[str] = "columns/gpu.mako:unfold"
    run: ClassVar[int] = 8

    @property
    def is_whole(self) -> bool:
        return always(self.p.g.taps <= 2 * self.run)

    @property
    def runs(self) -> Value:
        return 1 if self.is_whole else named("runs", ceil_div(self.p.g.axes[-1].taps, self.run))

    @property
    def steps(self) -> Value:
        if self.is_whole:
            return self.p.g.taps
        return self.p.g.axes[-1].taps if self.runs == 1 else self.run

    @property
    def _tap_dims(self) -> list[tuple[str, Value]]:
        return [(f"tap_{axis.name}", axis.taps) for axis in self.p.g.axes]

    @property
    def _dims(self) -> list[tuple[str, Value]]:
        windows = ((f"window_{axis.name}", axis.windows) for axis in self.p.g.axes)
        return [*self._tap_dims[: 0 if self.is_whole else -1], ("runs", self.runs), *windows]

    @property
    def count(self) -> Value:
        return named("count", self.p.planes.size * product(extent for _, extent in self._dims))

    @cached_property
    def at(self) -> Walk:
        return walk(ELEMENT, self.p.planes, *self._dims)

    def _taps(self, step: Value) -> list[Value]:
        if self.is_whole:
            return [walk(step, *self._tap_dims)[name] for name, _ in self._tap_dims]
        return [
            *(self.at[name] for name, _ in self._tap_dims[:-1]),
            self.at["runs"] * self.run + step,
        ]

    @property
    def _windows(self) -> list[Value]:
        return [self.at[f"window_{axis.name}"] for axis in self.p.g.axes]

    def _point(self, step: Value) -> list[Value]:
        given = zip(self.p.g.axes, self._windows, self._taps(step), strict=True)
        return [
            let(x.name, window * x.stride + tap * x.dilation - x.before) for x, window, tap in given
        ]

    def has_tap(self, step: Value) -> Value:
        taps = self.p.g.axes[-1].taps
        return self.runs == 1 or is_multiple(taps, self.run) or self._taps(step)[-1] < taps

    def is_inside(self, step: Value) -> Value:
        return all_of(*map(is_inside, self.p.g.axes, self._point(step)))

    def source(self, step: Value) -> Value:
        return self.p.in_image(self.plane, self._point(step))

    def target(self, step: Value) -> Value:
        return self.p.in_columns(self.plane, self._taps(step), self._windows)


def _variants(keys: ColumnKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Columns.of(keys)
    yield empty_variant(equal(p.planes.size, 0))
    if not p.folds:
        yield Unfold(settings, p).variant("taps", "neighbouring threads write neighbouring windows")
        return
    last, why = p.g.axes[-1], "points a long stride apart read adjacent windows"
    is_far = all_of(last.stride >= 8, last.windows >= WARP)
    yield FoldPhases(settings, p).variant("phases", why, preferred=is_far)
    if suits_columns(p.g.axes, backward=True):
        yield FoldColumns(settings, p).variant("columns", "the taps are few enough to write out")
    yield FoldPoints(settings, p).variant("points", "each thread gathers whole sums")


SCHEDULER = Scheduler(_variants, (GROUP_SIZE,), thread_work=2)
