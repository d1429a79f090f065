"""What the kernels of both schedules know of a pool, and of one of its outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from opsmith.dtypes import INT64
from opsmith.ops.combining import Combiner
from opsmith.ops.launching import Launchable
from opsmith.ops.pool.problem import Pool
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.ranges import Nest, loops_over, padded_count, points_of, windows_of
from opsmith.plan.code import Fold, Loop, Type, let, row_major
from opsmith.plan.expr import Value, always, maximum, minimum, product
from opsmith.plan.model import Buffer, Variant
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class Pooling(Launchable):
    p: Pool

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.p.buffers

    @property
    def combiner(self) -> Combiner:
        return self.p.combiner

    @property
    def fold(self) -> Fold:
        return self.combiner.fold

    @property
    def wide(self) -> Type:
        return Type(self.p.wide)

    @property
    def source(self) -> Buffer:
        """The input of a pool, or the gradient that comes in."""
        return self.buffers[0]

    @property
    def out(self) -> Buffer:
        return Buffer("out", self.p.dtype, written=True)

    @property
    def indices(self) -> Buffer:
        return Buffer("indices", INT64)

    def forward(self, name: str) -> Buffer:
        """A tensor of the forward pass."""
        return Buffer(name, self.p.dtype)

    @property
    def at(self) -> Walk:
        """The coordinates of a task or of a thread."""
        raise NotImplementedError

    @property
    def plane(self) -> Value:
        return let("plane_number", self.at.offset("plane"))

    @property
    def spans(self) -> list[tuple[str, Value]]:
        """The output's spatial dims."""
        if self.p.is_gradient:
            return [(axis.name, axis.size) for axis in self.p.g.axes]
        return [(f"window_{axis.name}", axis.windows) for axis in self.p.g.axes]

    def nest_of(self, axes: Sequence[Axis]) -> Nest:
        """What this output gathers along its first axes."""
        here = [self.at[name] for name, _ in self.spans[: len(axes)]]
        return Nest.of(windows_of if self.p.is_gradient else points_of, axes, here)

    def divisor(self, axes: Sequence[Axis], windows: Sequence[Value]) -> Value:
        """How many of a window's points an average divides by."""
        if self.p.fixed_divisor is not None:
            return self.p.fixed_divisor

        def along(axis: Axis, window: Value) -> Value:
            if self.p.counts_padding and not axis.adaptive:
                return padded_count(axis, window)
            count = points_of(axis, window).count
            return maximum(count, 1) if axis.is_padded and not axis.adaptive else count

        return product(map(along, axes, windows)) if self.p.averages else 1

    def window_at(self, output: Value) -> tuple[list[Loop], Value]:
        """Rolled loops over the points of any output's window, and where they are in the input."""
        p, axes = self.p, self.p.g.axes
        spans = ("planes", p.planes.size), *self.spans, ("channels", p.channels)
        at = walk(let("mended", minimum(output, p.outputs - 1)), *spans)
        nest = Nest.of(points_of, axes, [at[name] for name, _ in self.spans])
        point = row_major([at["planes"], *nest.places], [0, *(axis.size for axis in axes)])
        return loops_over(axes, [x.count for x in nest.ranges], 0), point * p.channels + at[
            "channels"
        ]

    def channel_of(self, channel: Value) -> Value:
        """Among all of a sample's, as post-ops count them."""
        return self.plane % self.p.groups * self.p.channels + channel

    @property
    def has_flat_indices(self) -> bool:
        return getattr(self.p.keys, "indices", None) == "flat"

    def flat_index(self, place: Value, channel: Value) -> Value:
        """Of a place in this plane."""
        if getattr(self.p.keys, "storage_order", 0):
            sizes = [axis.size for axis in self.p.g.axes]
            above = [place // product(sizes[n + 1 :]) for n in range(len(sizes))]
            coordinates = [
                above[0],
                *(x % size for x, size in zip(above[1:], sizes[1:], strict=True)),
            ]
            place = row_major(reversed(coordinates), reversed(sizes))
        return (self.plane * self.p.channels + channel) * self.p.g.points + place

    def variant(
        self, name: str, why: str, serves: Value = True, preferred: Value = True
    ) -> Variant:
        return self.p.variant(self.launch(name), why, serves, preferred)


@dataclass(frozen=True)
class Gathering(Pooling):
    """Loops over all that one output takes in: a window's points, or a point's windows."""

    @property
    def channel(self) -> Value:
        raise NotImplementedError

    @property
    def output(self) -> Value:
        raise NotImplementedError

    @cached_property
    def nest(self) -> Nest:
        return self.nest_of(self.p.g.axes)

    @property
    def carries(self) -> bool:
        return not always(self.p.is_short(self.p.g.axes))

    @property
    def _here(self) -> list[Value]:
        return [self.at[name] for name, _ in self.spans]

    @property
    def own_place(self) -> Value:
        """In the output's plane."""
        return let("point", row_major(self._here, [extent for _, extent in self.spans]))

    @property
    def place(self) -> Value:
        """Of the loops, in the source's plane."""
        extents = [x.windows if self.p.is_gradient else x.size for x in self.p.g.axes]
        return let("place", row_major(self.nest.places, extents))

    @property
    def offset(self) -> Value:
        size = self.p.g.windows if self.p.is_gradient else self.p.g.points
        return (self.plane * size + self.place) * self.p.channels + self.channel

    @property
    def window_size(self) -> Value:
        """The divisor of the window in hand."""
        return self.divisor(self.p.g.axes, self.nest.places if self.p.is_gradient else self._here)
