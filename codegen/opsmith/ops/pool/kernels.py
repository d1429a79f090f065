"""What the kernels of both schedules know of a pool: templates/kernels/pool/common.mako."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import ClassVar

from opsmith.dtypes import DType
from opsmith.ops.combining import Combiner
from opsmith.ops.launching import FlatKernel, Launchable
from opsmith.ops.pool.problem import Pool
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.ranges import Nest, points_of, windows_of
from opsmith.plan.code import ELEMENT, Pack, let, row_major
from opsmith.plan.dims import Span
from opsmith.plan.expr import Value, always, maximum, named, product
from opsmith.plan.model import Buffer, Variant, buffers_of
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class Pooling(Launchable):
    p: Pool

    counter: ClassVar[Value] = ELEMENT
    points_of = staticmethod(points_of)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return buffers_of(*self.p.tensors)

    @cached_property
    def combiner(self) -> Combiner:
        return self.p.combiner

    @property
    def wide(self) -> DType:
        return self.combiner.accumulator

    @property
    def outer(self) -> Span | tuple[str, Value]:
        """What `counter` counts around `dims`."""
        return self.p.planes

    @property
    @abstractmethod
    def dims(self) -> list[tuple[str, Value]]:
        """What `counter` counts within a plane."""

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
    def here(self) -> list[Value]:
        """The output's coordinates from z on, as far as `dims` has them."""
        own = (name for name, _ in self.p.output_dims)
        return [self.at[name] for name in takewhile(dict(self.dims).__contains__, own)]

    @cached_property
    def nest(self) -> Nest:
        """What the output takes in along those axes: a window's points, or a point's windows."""
        find = windows_of if self.p.is_gradient else self.points_of
        return Nest.of(find, self.p.g.zyx[: len(self.here)], self.here)

    @property
    def place(self) -> Value:
        extents = [x.windows if self.p.is_gradient else x.size for x in self.nest.axes]
        return row_major(self.nest.places, extents)

    def divisor(self, *last: Value) -> Value:
        """Of the window in hand, over the axes of `nest` or else of its `last` coordinates."""
        known = self.nest.places if self.p.is_gradient else self.here
        window = [*known[: 3 - len(last)], *last]
        return self.p.divisor_or(product(map(self._counted_taps, self.p.g.zyx, window)))

    def _counted_taps(self, axis: Axis, window: Value) -> Value:
        return self.p.count_along(axis, window)

    def variant(
        self, name: str, why: str, serves: Value = True, preferred: Value = True
    ) -> Variant:
        p, launch = self.p, self.launch(name)
        channels = p.channels if isinstance(p.channels, int) else "channels"
        dims = f"{p.planes.describe()} x {p.g.describe()} x channels [{channels}]"
        if p.fixed_divisor is not None:
            launch = replace(launch, reach=maximum(launch.reach, p.fixed_divisor))
        return p.g.variant(launch, why, dims, serves, preferred)


@dataclass(frozen=True)
class Gathering(Pooling):
    """Loops over all that one output takes in."""

    @property
    def carries(self) -> bool:
        return not always(self.p.is_short(self.p.g.axes))


@dataclass(frozen=True)
class InPacks(Pooling, FlatKernel):
    """On a GPU. An element has a pack of neighbouring channels, which may be of one."""

    pack: Pack

    @property
    def packs(self) -> tuple[str, Value]:
        """The last of `dims`."""
        channels, size = self.p.channels, self.pack.size
        return "channels", channels if size == 1 else named("packs", channels // size)

    @property
    def count(self) -> Value:
        return named("count", self.size)
