"""The `gpu` schedules of im2col and col2im."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.columns.kernels import ColumnKernel, Columns, FoldsPoints
from opsmith.ops.columns.problem import ColumnKeys
from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.launching import GROUP_SIZE, WARP, FlatKernel
from opsmith.ops.windows.ranges import is_inside
from opsmith.plan.code import ELEMENT, let
from opsmith.plan.expr import Value, all_of, ceil_div, equal, is_multiple, named, product
from opsmith.plan.model import Signature, Variant, empty_variant
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class FoldPoints(FoldsPoints, FlatKernel):
    template: ClassVar[str] = "columns/gpu.mako:fold"

    @property
    def count(self) -> Value:
        return named("count", self.p.planes.size * self.p.g.points)

    @property
    def point(self) -> Value:
        return ELEMENT

    @property
    def exists(self) -> Value:
        return True


@dataclass(frozen=True)
class FoldPhases(FoldPoints):
    """A warp takes points a stride apart."""

    @property
    def _spans(self) -> Value:
        last = self.p.g.axes[-1]
        return named("spans", ceil_div(last.size, last.stride * WARP))

    @property
    def _rows(self) -> Value:
        return named("rows", self.p.planes.size * product(x.size for x in self.p.g.axes[:-1]))

    @property
    def count(self) -> Value:
        return named("phase_count", self._rows * self._spans * self.p.g.axes[-1].stride * WARP)

    @cached_property
    def _place(self) -> tuple[Value, Value]:
        stride = self.p.g.axes[-1].stride
        at = walk(
            ELEMENT,
            ("rows", self._rows),
            ("spans", self._spans),
            ("offsets", stride),
            ("steps", WARP),
        )
        return at["rows"], let(
            "across", (at["spans"] * WARP + at["steps"]) * stride + at["offsets"]
        )

    @property
    def point(self) -> Value:
        return let("point", self._place[0] * self.p.g.axes[-1].size + self._place[1])

    @property
    def exists(self) -> Value:
        return self._place[1] < self.p.g.axes[-1].size


@dataclass(frozen=True)
class Unfold(ColumnKernel, FlatKernel):
    template: ClassVar[str] = "columns/gpu.mako:unfold"
    run: ClassVar[int] = 8  # neighbouring taps for one thread

    @property
    def runs(self) -> Value:
        return named("runs", ceil_div(self.p.g.axes[-1].taps, self.run))

    @property
    def steps(self) -> Value:
        return self.p.g.axes[-1].taps if self.runs == 1 else self.run

    @property
    def count(self) -> Value:
        g = self.p.g
        return named(
            "count",
            self.p.planes.size * product(x.taps for x in g.axes[:-1]) * self.runs * g.windows,
        )

    @cached_property
    def at(self) -> Walk:
        axes = self.p.g.axes
        taps = ((f"tap_{axis.name}", axis.taps) for axis in axes[:-1])
        windows = ((f"window_{axis.name}", axis.windows) for axis in axes)
        return walk(ELEMENT, self.p.planes, *taps, ("runs", self.runs), *windows)

    def _taps(self, step: Value) -> list[Value]:
        leading = (self.at[f"tap_{axis.name}"] for axis in self.p.g.axes[:-1])
        return [*leading, self.at["runs"] * self.run + step]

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
    yield FoldPhases(settings, p).variant(
        "phases", why, preferred=all_of(last.stride >= 8, last.windows >= WARP)
    )
    yield FoldPoints(settings, p).variant("points", "each thread gathers whole sums")


SCHEDULER = Scheduler(_variants, (GROUP_SIZE,), thread_work=2)
