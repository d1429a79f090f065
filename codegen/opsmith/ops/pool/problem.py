"""Every layout as planes x points x channels, where `nchw` has one channel to a plane."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from opsmith.dtypes import INT64, DType
from opsmith.ops.combining import Combiner, Powers, can_leave_range
from opsmith.ops.pool.keys import AveragingKeys, ForwardKeys, LpKeys, PoolKeys
from opsmith.ops.post_ops import PostOps
from opsmith.ops.reduce import problem as reduce
from opsmith.ops.reduce.recipe import Recipe
from opsmith.ops.reduce.reductions import REDUCTIONS
from opsmith.ops.windows.geometry import Axis, Geometry, adaptive, parameters_in, planes_of, sliding
from opsmith.ops.windows.ranges import Nest, loops_over, padded_count, points_of
from opsmith.plan.code import Loop, let, row_major
from opsmith.plan.dims import Dim, Span, coalesce
from opsmith.plan.expr import (
    Local,
    Value,
    at_most,
    ceil_div,
    equal,
    maximum,
    minimum,
    named,
    product,
)
from opsmith.plan.model import (
    Requirement,
    Signature,
    Tensor,
    size_of,
)
from opsmith.plan.walk import walk

_LONGEST_PLAIN_SUM = 64


@dataclass(frozen=True)
class Pool:
    keys: PoolKeys
    dtype: DType
    g: Geometry
    planes: Span
    channels: Value  # that lie together at each point
    groups: Value  # planes in one sample
    post_ops: PostOps

    @classmethod
    def of(cls, keys: PoolKeys) -> Pool:
        shape, dims = [size_of(extent) for extent in keys.extents], keys.spatial_dims
        if keys.kernel_shape is None:
            g = adaptive(keys, keys.output_shape or ())
        else:
            g = sliding(keys, keys.kernel_shape, keys.ceil_mode)
        channels = keys.block or (named("channels", shape[-1]) if keys.layout == "nhwc" else 1)
        groups = 1 if keys.layout == "nhwc" else named("channel_planes", shape[1])
        # As the spec names them, so that a tensor of this shape shows any run-time values.
        counts = [*map(size_of, keys.per_axis(keys.output_shape or ()))] or [
            axis.windows for axis in g.axes
        ]
        pooled = (*shape[: dims.start], *counts, *shape[dims.stop :])
        steps = keys.post_ops if isinstance(keys, ForwardKeys) else ()
        post_ops = PostOps(steps, keys.dtype, groups * channels, pooled)
        planes = planes_of(keys, shape[: dims.start])
        return cls(keys, keys.dtype, g, planes, channels, groups, post_ops)

    @property
    def averages(self) -> bool:
        return isinstance(self.keys, AveragingKeys)

    @property
    def fixed_divisor(self) -> Value | None:
        """Of every window, in place of its own count."""
        given = getattr(self.keys, "divisor", None)
        return None if given is None else named("divisor", size_of(given))

    def divisor_or(self, count: Value) -> Value:
        return count if self.fixed_divisor is None else self.fixed_divisor

    def count_along(self, axis: Axis, window: Value) -> Value:
        """How many of a window's taps an average counts."""
        if self.counts_padding and not axis.adaptive:
            return padded_count(axis, window)
        count = points_of(axis, window).count
        return maximum(count, 1) if axis.is_padded and not axis.adaptive else count

    @property
    def counts_padding(self) -> bool:
        return getattr(self.keys, "count_include_pad", False)

    @property
    def power(self) -> float | None:
        """Of an Lp pool."""
        return getattr(self.keys, "p", None)

    @property
    def is_gradient(self) -> bool:
        return not isinstance(self.keys, ForwardKeys)

    @property
    def tracks(self) -> bool:
        """Whether it reads or writes the place of each maximum."""
        return getattr(self.keys, "indices", "none") != "none"

    def as_stored(self, point: Value) -> Value:
        """A point's number in its plane, as flat indices count it."""
        if not getattr(self.keys, "storage_order", 0):
            return point
        sizes = [axis.size for axis in self.g.axes]
        first, *above = (point // product(sizes[n + 1 :]) for n in range(len(sizes)))
        coordinates = [first, *(x % size for x, size in zip(above, sizes[1:], strict=True))]
        return row_major(reversed(coordinates), reversed(sizes))

    @property
    def combiner(self) -> Combiner:
        """What is done to the terms of one output."""
        if self.is_gradient:
            return Combiner(self.dtype, "add")
        if not isinstance(self.keys, LpKeys):
            return REDUCTIONS["mean" if self.averages else "max"].of(self.dtype)
        power = self.keys.p
        if power == 1:
            return REDUCTIONS["l1"].of(self.dtype)
        term, root = ("square", "square_root") if power == 2 else ("to_the_power", "root_of_power")
        return Combiner(
            self.dtype, "add", "power_or_trace" if self.mends else term, root, power=power
        )

    @property
    def mends(self) -> bool:
        """Whether a window whose sum leaves the range is worked out again, from its peak."""
        return isinstance(self.keys, LpKeys) and can_leave_range(self.dtype, self.keys.p)

    def is_short(
        self, axes: Sequence[Axis], times: Value = 1, most: int = _LONGEST_PLAIN_SUM
    ) -> Value:
        """Whether one output's terms along these axes are few enough to need no carry."""
        return not self.combiner.fold.needs_carry or at_most(self.terms(axes) * times, most)

    def terms(self, axes: Sequence[Axis]) -> Value:
        """The most that one output takes in along these axes."""
        return product(self._terms_along(axis) for axis in axes)

    def _terms_along(self, axis: Axis) -> Value:
        if axis.adaptive:
            many, few = (axis.windows, axis.size) if self.is_gradient else (axis.size, axis.windows)
            return ceil_div(many, few) + 1
        overlaps = self.is_gradient and axis.dilation == 1
        return ceil_div(axis.taps, axis.stride) if overlaps else axis.taps

    @property
    def tensors(self) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        """The inputs and the outputs."""
        full, pooled = tuple(map(size_of, self.keys.extents)), self.post_ops.shape
        x, indices = (
            Tensor("x", self.dtype, full),
            [Tensor("indices", INT64, pooled)] * self.tracks,
        )
        if not self.is_gradient:
            return (x, *self.post_ops.tensors), (Tensor("out", self.dtype, pooled), *indices)
        forward = (
            [replace(x, name="input"), Tensor("pooled", self.dtype, pooled)]
            if self.power
            else indices
        )
        return (Tensor("grad", self.dtype, pooled), *forward), (Tensor("out", self.dtype, full),)

    @property
    def outputs(self) -> Value:
        places = self.g.points if self.is_gradient else self.g.windows
        return named("output_count", self.planes.size * places * self.channels)

    @property
    def window_dims(self) -> list[tuple[str, Value]]:
        return [(f"window_{axis.name}", axis.windows) for axis in self.g.zyx]

    @property
    def output_dims(self) -> list[tuple[str, Value]]:
        """The spatial ones."""
        return [(x.name, x.size) for x in self.g.zyx] if self.is_gradient else self.window_dims

    def window_of(self, variable: str) -> tuple[list[Loop], Value]:
        """Rolled loops over the points of any output's window, and where they are in the input."""
        axes, output = self.g.zyx, let("mended", minimum(Local(variable), self.outputs - 1))
        dims = ("planes", self.planes.size), *self.window_dims, ("channels", self.channels)
        at = walk(output, *dims)
        nest = Nest.of(points_of, axes, [at[name] for name, _ in self.window_dims])
        point = row_major([at["planes"], *nest.places], [0, *(axis.size for axis in axes)])
        loops = loops_over(axes, [steps.count for steps in nest.ranges], 0)
        return loops, point * self.channels + at["channels"]

    def as_reduction(self) -> reduce.Problem | None:
        """Global pooling is a reduction over the points."""
        whole = all(
            axis.windows == 1 and (axis.adaptive or (axis.taps == axis.size and not axis.is_padded))
            for axis in self.g.axes
        )
        if not whole or self.tracks or self.is_gradient or self.fixed_divisor is not None:
            return None
        step = self.g.points * self.channels
        dims = [Dim(dim.extent, {"x": dim.strides["plane"] * step}) for dim in self.planes.dims]
        kept, _ = coalesce([*dims, Dim(self.channels, {"x": 1})], True, hopeful=False)
        kept = (
            kept
            if self.planes.fused
            else [*dims, *([Dim(self.channels, {"x": 1})] * (self.channels != 1))]
        )
        reduced = [Dim(self.g.points, {"x": self.channels})] * (self.g.points != 1)
        combiner = self.combiner
        # A whole plane is too much for one thread to work out again.
        if self.mends and self.power == 2:
            combiner = REDUCTIONS["l2"].of(self.dtype)
        elif self.mends:
            combiner = Powers(self.dtype, "add", finish="root_times_peak", power=combiner.power)
        return reduce.Problem.of(
            Recipe.plain(combiner),
            kept,
            reduced,
            self.planes.fused,
            post_ops=self.post_ops,
            needs_inputs=True,
        )


def signature(keys: PoolKeys) -> Signature:
    pool, shape = Pool.of(keys), tuple(map(size_of, keys.extents))
    requirements = pool.g.requirements
    if keys.block:
        message = f"in layout {keys.layout} the last extent must be {keys.block}, not {{}}"
        requirements += (Requirement(equal(shape[-1], keys.block), "shape", message, (shape[-1],)),)
    divisor = parameters_in(divisor=(getattr(keys, "divisor", None) or 1,))
    return Signature(*pool.tensors, (*pool.g.parameters, *divisor), requirements)
