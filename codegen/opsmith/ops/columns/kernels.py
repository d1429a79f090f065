"""What im2col's and col2im's kernels share. col2im gathers, so it needs no atomics or scratch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from opsmith.dtypes import DType, arithmetic_type
from opsmith.ops.columns.problem import ColumnKeys, geometry
from opsmith.ops.launching import LONGEST_PLAIN_SUM, Launchable
from opsmith.ops.windows.geometry import Geometry, planes_of
from opsmith.ops.windows.ranges import Nest, windows_of
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import Loop, let, row_major
from opsmith.plan.dims import Span
from opsmith.plan.expr import Value, always, maximum, minimum, named
from opsmith.plan.model import Buffer, Variant, size_of
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class Columns:
    g: Geometry
    planes: Span
    dtype: DType
    folds: bool  # it is col2im

    @classmethod
    def of(cls, keys: ColumnKeys) -> Columns:
        planes, folds = planes_of(keys, [*map(size_of, keys.extents[:2])]), keys.op == "col2im"
        return cls(geometry(keys), planes, keys.dtype if folds else keys.dtype.size_class, folds)

    @property
    def image(self) -> Buffer:
        return Buffer("image", self.dtype, written=self.folds)

    @property
    def columns(self) -> Buffer:
        return Buffer("columns", self.dtype, written=not self.folds)

    @property
    def wide(self) -> DType:
        return arithmetic_type(self.dtype)

    @property
    def overlaps(self) -> list[Value]:
        """The most windows that hold one point, along each axis."""
        return [named(f"overlaps_{x.name}", minimum(x.most_hits, x.windows)) for x in self.g.axes]

    def summation(self, loops: Sequence[Loop], most: Sequence[Value], terms: int = 1) -> Summation:
        """Integers add exactly, and need no blocks."""
        return Summation.of(loops, most, terms) if self.dtype.is_float else Summation.plain(loops)

    def in_columns(self, plane: Value, taps: Sequence[Value], windows: Sequence[Value]) -> Value:
        g = self.g
        tap = row_major(taps, [axis.taps for axis in g.axes])
        return (plane * g.taps + tap) * g.windows + row_major(windows, [x.windows for x in g.axes])

    def in_image(self, plane: Value, point: Sequence[Value]) -> Value:
        return plane * self.g.points + row_major(point, [axis.size for axis in self.g.axes])


@dataclass(frozen=True)
class ColumnKernel(Launchable):
    p: Columns

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return (self.p.columns, self.p.image) if self.p.folds else (self.p.image, self.p.columns)

    @property
    def at(self) -> Walk:
        raise NotImplementedError

    @property
    def plane(self) -> Value:
        return let("plane_number", self.at.offset("plane"))

    def variant(
        self, name: str, why: str, serves: Value = True, preferred: Value = True
    ) -> Variant:
        dims = f"{self.p.planes.describe()} x {self.p.g.describe()}"
        launch, taps = self.launch(name), self.p.g.taps
        if self.p.folds and not always(taps <= LONGEST_PLAIN_SUM):  # the last block may overshoot
            launch = replace(launch, reach=maximum(launch.reach, taps + LONGEST_PLAIN_SUM))
        return self.p.g.variant(launch, why, dims, serves, preferred)


@dataclass(frozen=True)
class FoldsPoints(ColumnKernel):
    """Sums one point of the image at a time."""

    @property
    def point(self) -> Value:
        raise NotImplementedError

    @cached_property
    def at(self) -> Walk:
        return walk(self.point, self.p.planes, *((axis.name, axis.size) for axis in self.p.g.axes))

    @cached_property
    def hits(self) -> Nest:
        axes = self.p.g.axes
        return Nest.of(windows_of, axes, (self.at[axis.name] for axis in axes))

    @property
    def source(self) -> Value:
        return self.p.in_columns(self.plane, self.hits.taps, self.hits.places)
