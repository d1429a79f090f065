"""The `gpu` schedules of im2col and col2im."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from opsmith.ops.columns.gpu_patches import Runs, Tiles
from opsmith.ops.columns.kernels import ColumnKernel, Columns
from opsmith.ops.columns.problem import ColumnKeys
from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.launching import (
    GROUP_SIZE,
    LONGEST_PLAIN_SUM,
    PACK_BYTES,
    WARP,
    FlatKernel,
    GroupKernel,
)
from opsmith.ops.windows.geometry import Geometry
from opsmith.ops.windows.masked import Columnar, hit, is_small, most_hits, suits_columns
from opsmith.ops.windows.ranges import Nest, loops_over, windows_of
from opsmith.ops.windows.stacks import MOST_LAYERS, Stacks
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import TASK, Loop
from opsmith.plan.expr import (
    Local,
    Value,
    all_of,
    always,
    at_most,
    ceil_div,
    equal,
    is_baked,
    is_multiple,
    named,
    never,
    product,
)
from opsmith.plan.model import Signature, Variant, empty_variant
from opsmith.plan.walk import walk

_SAME_WINDOWS = "planes have their windows in common"


@dataclass(frozen=True)
class _Elements(ColumnKernel, FlatKernel):
    @property
    def count(self) -> Value:
        return named("count", self.size)


@dataclass(frozen=True)
class _Stacked(_Elements):
    """An element is one place in each plane of a stack."""

    @property
    def stacks(self) -> Stacks:
        return Stacks(self.p.planes.size, MOST_LAYERS * 4 // max(self.p.dtype.size, 4))

    @property
    def work(self) -> int:
        return 1 if self.stacks.layers > 1 else super().work

    @property
    def outer(self) -> tuple[str, Value]:
        return self.stacks.dim

    @property
    def plane(self) -> Value:
        return self.stacks.plane(self.at["stacks"])


@dataclass(frozen=True)
class FoldStacks(_Stacked):
    """For sums that are short enough to add plainly."""

    template: ClassVar[str] = "columns/gpu.mako:fold_points"

    @property
    def needs_registers(self) -> bool:
        return True

    @property
    def summation(self) -> Summation:
        return Summation.plain(self.stacks.loops(self.hits.loops))


@dataclass(frozen=True)
class FoldPoints(_Stacked):
    template: ClassVar[str] = FoldStacks.template

    @property
    def stacks(self) -> Stacks:
        return Stacks(self.p.planes.size, 1)

    @property
    def summation(self) -> Summation:
        return self.p.summation(self.hits.loops)


@dataclass(frozen=True)
class FoldColumns(_Elements, Columnar):
    template: ClassVar[str] = "columns/gpu.mako:fold_columns"
    backward: ClassVar[bool] = True

    @property
    def geometry(self) -> Geometry:
        return self.p.g

    @property
    def dims(self) -> list[tuple[str, Value]]:
        return self.column_dims

    def line_loads(self, height: int) -> int:
        """Points share no loads, since each tap has a row of the columns to itself."""
        return height * most_hits(self.p.g.zyx[1])


@dataclass(frozen=True)
class FoldPhases(ColumnKernel, GroupKernel):
    """A group takes a square of one row's points: `side` strides by `side` phases.

    It reads along the strides, which are adjacent windows, and writes along the phases.
    """

    template: ClassVar[str] = "columns/gpu.mako:fold_phases"
    counter: ClassVar[Value] = TASK
    side: ClassVar[int] = WARP

    @property
    def needs_registers(self) -> bool:
        return super().needs_registers or not is_small(self.p.g.axes, backward=True)

    @property
    def dims(self) -> list[tuple[str, Value]]:
        x = self.p.g.axes[-1]
        spans = named("spans", ceil_div(x.size, x.stride * self.side))
        runs = named("phase_runs", ceil_div(x.stride, self.side))
        return [*super().dims[:2], ("spans", spans), ("phase_runs", runs)]

    @property
    def groups(self) -> Value:
        return self.size

    @property
    def reach(self) -> Value:
        x = self.p.g.axes[-1]
        return x.size + (x.stride + 1) * self.side

    def hits_of(self, variable: str) -> tuple[list[Loop], Value, Value]:
        """For a point of the row: loops over its taps, whether each exists, and its offset."""
        axes, point = self.p.g.zyx, (self.at["z"], self.at["y"], Local(variable))
        if not is_small(axes, backward=True):
            nest = Nest.of(windows_of, axes, point)
            return nest.loops, True, self.in_columns(*nest.taps, *nest.places)
        loops = loops_over(axes, [axis.most_hits for axis in axes])
        windows, taps, tests = zip(*map(hit, axes, point, (x.counter for x in loops)), strict=True)
        return loops, all_of(*tests), self.in_columns(*taps, *windows)


class Tap(NamedTuple):
    z: Value
    y: Value
    x: Value
    exists: Value = True


@dataclass(frozen=True)
class Unfold(_Elements):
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
    def dims(self) -> list[tuple[str, Value]]:
        taps = [] if self.is_whole else [(f"tap_{x.name}", x.taps) for x in self.p.g.zyx[:2]]
        windows = ((f"window_{axis.name}", axis.windows) for axis in self.p.g.zyx)
        return [*taps, ("runs", self.runs), *windows]

    def tap(self, step: Value) -> Tap:
        if self.is_whole:
            at = walk(step, *((f"tap_{axis.name}", axis.taps) for axis in self.p.g.zyx))
            return Tap(at["tap_z"], at["tap_y"], at["tap_x"])
        x, taps = self.at["runs"] * self.run + step, self.p.g.axes[-1].taps
        exists = self.runs == 1 or is_multiple(taps, self.run) or x < taps
        return Tap(self.at["tap_z"], self.at["tap_y"], x, exists)


@dataclass(frozen=True)
class UnfoldStacks(_Stacked):
    """The place is one tap of one window."""

    template: ClassVar[str] = "columns/gpu.mako:unfold_stacks"

    @property
    def dims(self) -> list[tuple[str, Value]]:
        taps = ((f"tap_{axis.name}", axis.taps) for axis in self.p.g.zyx)
        return [*taps, *((f"window_{axis.name}", axis.windows) for axis in self.p.g.zyx)]


def _into_taps(p: Columns, settings: Settings) -> Iterator[Variant]:
    runs, stacked, x = Unfold(settings, p), UnfoldStacks(settings, p), p.g.axes[-1]
    if not is_baked(x.taps):  # so a short line would leave most of a run idle
        entries = p.planes.size * p.g.taps * p.g.windows
        pays = all_of(x.taps <= runs.run // 2, stacked.stacks.pay(entries))
        yield stacked.variant("stacks", _SAME_WINDOWS, stacked.stacks.fit, pays)
    yield runs.variant("taps", "neighbouring threads write neighbouring windows")


def _into_patches(p: Columns, settings: Settings) -> Iterator[Variant]:
    runs, why = Runs(settings, p), "a window's lines are long enough to copy as they lie"
    if not never(runs.pays):
        yield runs.variant("runs", why, runs.fits, runs.pays)
    packed, why = Tiles(settings, p, PACK_BYTES), "a group reads along the windows"
    yield packed.variant("packs", f"{why}, and writes packs of the patches", packed.has_packs)
    yield Tiles(settings, p, 1).variant("tiles", f"{why}, and writes along the patches")


def _in_stacks(p: Columns, settings: Settings) -> Variant:
    g, is_undilated = p.g.undilated()
    k = FoldStacks(settings, replace(p, g=g))
    is_short = at_most(product(k.p.overlaps), LONGEST_PLAIN_SUM)
    serves = all_of(is_undilated, is_short, k.stacks.fit)
    pays = k.stacks.pay(p.planes.size * g.points)
    return k.variant("stacks", _SAME_WINDOWS, serves, pays)


def _variants(keys: ColumnKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Columns.of(keys)
    yield empty_variant(equal(p.planes.size, 0))
    if not p.folds:
        yield from (_into_patches if p.has_patches else _into_taps)(p, settings)
        return
    last, why = p.g.axes[-1], "points a long stride apart read adjacent windows"
    is_far = all_of(last.stride >= 8, last.windows >= WARP)
    if not p.has_patches:
        yield FoldPhases(settings, p).variant("phases", why, preferred=is_far)
    if suits_columns(p.g.axes, backward=True):
        yield FoldColumns(settings, p).variant("columns", "the taps are few enough to write out")
    yield _in_stacks(p, settings)
    yield FoldPoints(settings, p).variant("points", "each thread gathers whole sums")


SCHEDULER = Scheduler(_variants, (GROUP_SIZE,), thread_work=2)
