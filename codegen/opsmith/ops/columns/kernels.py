"""What im2col's and col2im's kernels share. col2im gathers, so it needs no atomics or scratch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import DType, arithmetic_type
from opsmith.ops.columns.problem import ColumnKeys, geometry
from opsmith.ops.launching import LONGEST_PLAIN_SUM, Launchable
from opsmith.ops.windows.geometry import Geometry, merged, planes_of
from opsmith.ops.windows.ranges import Nest, windows_of
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import ELEMENT, Loop, let, row_major
from opsmith.plan.dims import Span
from opsmith.plan.expr import Value, always, maximum, minimum, named, product
from opsmith.plan.model import Buffer, Variant, size_of
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class Columns:
    g: Geometry
    planes: Span
    samples: Value
    channels: Value
    dtype: DType
    out_dtype: DType
    folds: bool  # it is col2im
    has_patches: bool

    @classmethod
    def of(cls, keys: ColumnKeys) -> Columns:
        g, (samples, channels) = geometry(keys), map(size_of, keys.extents[:2])
        folds, dtypes = keys.op == "col2im", (keys.dtype, keys.result_dtype)
        if not folds and keys.dtype == keys.result_dtype:
            dtypes = keys.dtype.size_class, keys.dtype.size_class
        if keys.has_patches and keys.coalesce is True and all(always(x.is_plain) for x in g.axes):
            g = replace(g, axes=(merged(g.axes, "all_points"),))
        counts = named("samples", samples), named("channels", channels)
        return cls(
            g, planes_of(keys, [samples, channels]), *counts, *dtypes, folds, keys.has_patches
        )

    @property
    def patch_size(self) -> Value:
        return named("patch_size", self.channels * self.g.taps)

    @property
    def overlaps(self) -> list[Value]:
        """The most windows that hold one point, along each axis."""
        return [named(f"overlaps_{x.name}", minimum(x.most_hits, x.windows)) for x in self.g.zyx]

    def summation(
        self, loops: Sequence[Loop], most: Sequence[Value] = (), terms: int = 1
    ) -> Summation:
        """Integers add exactly, and need no blocks."""
        if not self.dtype.is_float:
            return Summation.plain(loops)
        return Summation.of(loops, most or self.overlaps, terms)


@dataclass(frozen=True)
class ColumnKernel(Launchable):
    p: Columns

    counter: ClassVar[Value] = ELEMENT

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        source, target = ("columns", "image") if self.p.folds else ("image", "columns")
        return Buffer(source, self.p.dtype), Buffer(target, self.p.out_dtype, written=True)

    @property
    def wide(self) -> DType:
        return arithmetic_type(self.p.dtype)

    @property
    def outer(self) -> Span | tuple[str, Value]:
        """What `counter` counts around `dims`."""
        return self.p.planes

    @property
    def dims(self) -> list[tuple[str, Value]]:
        return [(axis.name, axis.size) for axis in self.p.g.zyx]

    @cached_property
    def at(self) -> Walk:
        return walk(self.counter, self.outer, *self.dims)

    @property
    def size(self) -> Value:
        """Where `counter` ends."""
        outer = self.outer.size if isinstance(self.outer, Span) else self.outer[1]
        return outer * product(extent for _, extent in self.dims)

    @property
    def plane(self) -> Value:
        return let("plane_number", self.at.offset("plane"))

    @cached_property
    def hits(self) -> Nest:
        """The windows that hold a point, along the axes that are among `dims`."""
        axes = [axis for axis in self.p.g.zyx if axis.name in dict(self.dims)]
        return Nest.of(windows_of, axes, (self.at[axis.name] for axis in axes))

    def in_columns(self, *tap_and_window: Value) -> Value:
        """The offset of a tap's z, y and x, of a window's z, y and x."""
        g = self.p.g
        tap = row_major(tap_and_window[:3], [axis.taps for axis in g.zyx])
        window = row_major(tap_and_window[3:], [axis.windows for axis in g.zyx])
        if self.p.has_patches:
            at = walk(self.plane, ("samples", self.p.samples), ("channels", self.p.channels))
            patch = at["samples"] * g.windows + window
            return patch * self.p.patch_size + at["channels"] * g.taps + tap
        return (self.plane * g.taps + tap) * g.windows + window

    def variant(
        self, name: str, why: str, serves: Value = True, preferred: Value = True
    ) -> Variant:
        dims = f"{self.p.planes.describe()} x {self.p.g.describe()}"
        launch, taps = self.launch(name), self.p.g.taps
        if self.p.folds and not always(taps <= LONGEST_PLAIN_SUM):  # the last block may overshoot
            launch = replace(launch, reach=maximum(launch.reach, taps + LONGEST_PLAIN_SUM))
        return self.p.g.variant(launch, why, dims, serves, preferred)
