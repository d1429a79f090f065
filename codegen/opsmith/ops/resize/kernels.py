"""What the kernels of both schedules know of a resize."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import ClassVar

from opsmith.dtypes import DType
from opsmith.ops.launching import Launchable
from opsmith.ops.resize.axes import Axis
from opsmith.ops.resize.problem import Resize
from opsmith.plan.expr import Value, maximum, named, select, total, upper_bound
from opsmith.plan.model import Buffer, Scratch, Variant


@dataclass(frozen=True)
class ResizeKernel(Launchable):
    p: Resize

    taps_in_flight: ClassVar[int] = 0  # by which a loop over taps is unrolled

    def fixed_taps(self, axis: Axis) -> int:
        """The turns of a loop that takes every run as if it were the longest, or 0."""
        most = upper_bound(axis.taps)
        return int(most) if most <= self.taps_in_flight else 0

    @property
    def wide(self) -> DType:
        return self.p.wide

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.p.buffers


@dataclass(frozen=True)
class Tabulating(ResizeKernel):
    """Fills every axis's table. A gradient that normalises first sums each output's filter."""

    sums_filters: bool = False

    def _length_of(self, axis: Axis) -> Value:
        return axis.resized if self.sums_filters else axis.written

    def _start(self, axis: Axis, length_of: Callable[[Axis], Value]) -> Value:
        return total(map(length_of, self.p.changed[: self.p.changed.index(axis)]))

    @property
    def entries(self) -> Value:
        return named("entries", total(map(self._length_of, self.p.changed)))

    def along(self, name: str) -> Callable[[Value], Value]:
        """A member of the axis that has an entry."""
        own = {
            "start": lambda axis: self._start(axis, self._length_of),
            "first_total": lambda axis: self._start(axis, attrgetter("resized")),
        }
        member: Callable[[Axis], Value] = own.get(name, attrgetter(name))

        def at(entry: Value) -> Value:
            *earlier, last = self.p.changed
            value = member(last)
            for axis in reversed(earlier):
                end = self._start(axis, self._length_of) + self._length_of(axis)
                value = select(entry < end, member(axis), value)
            return value

        return at

    @property
    def totals(self) -> tuple[Scratch, ...]:
        count = total(axis.resized for axis in self.p.changed)
        return (Scratch("totals", self.wide, count),) * (self.p.is_gradient and self.p.normalises)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        if self.sums_filters:
            return tuple(array.write for array in self.totals)
        return *(array.read for array in self.totals), *(array.write for array in self.p.tables)

    @property
    def coordinates_reach(self) -> Value:
        return named("coordinates_reach", maximum(*(axis.reach for axis in self.p.changed)))

    def ahead_of(self, variant: Variant) -> Variant:
        if not self.p.changed:
            return variant
        sums = [replace(self, sums_filters=True).launch("sum_filters") for _ in self.totals]
        steps = *sums, self.launch("tabulate"), *variant.steps
        return replace(variant, steps=steps, scratch=(*self.totals, *self.p.tables))
