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
from opsmith.plan.dims import Dim, Span, coalesce
from opsmith.plan.expr import Value, at_most, ceil_div, equal, maximum, named, product
from opsmith.plan.model import (
    Buffer,
    Launch,
    Requirement,
    Signature,
    Tensor,
    Variant,
    buffers_of,
    size_of,
)

_LONGEST_PLAIN_SUM = 64


@dataclass(frozen=True)
class Pool:
    keys: PoolKeys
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
        return cls(keys, g, planes_of(keys, shape[: dims.start]), channels, groups, post_ops)

    @property
    def averages(self) -> bool:
        return isinstance(self.keys, AveragingKeys)

    @property
    def fixed_divisor(self) -> Value | None:
        """Of every window, in place of its own count."""
        given = getattr(self.keys, "divisor", None)
        return None if given is None else named("divisor", size_of(given))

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

    @property
    def _global_combiner(self) -> Combiner:
        """A whole plane is too much for one thread to work out again."""
        if not self.mends:
            return self.combiner
        if self.power == 2:
            return REDUCTIONS["l2"].of(self.dtype)
        return Powers(self.dtype, "add", finish="root_times_peak", power=self.combiner.power)

    def is_short(
        self, axes: Sequence[Axis], times: int = 1, most: int = _LONGEST_PLAIN_SUM
    ) -> Value:
        """Whether one output's terms along these axes are few enough to need no carry."""
        terms = product(self._terms_along(axis) for axis in axes) * times
        return not self.combiner.fold.needs_carry or at_most(terms, most)

    def _terms_along(self, axis: Axis) -> Value:
        if axis.adaptive:
            many, few = (axis.windows, axis.size) if self.is_gradient else (axis.size, axis.windows)
            return ceil_div(many, few) + 1
        overlaps = self.is_gradient and axis.dilation == 1
        return ceil_div(axis.taps, axis.stride) if overlaps else axis.taps

    @property
    def dtype(self) -> DType:
        return self.keys.dtype

    @property
    def wide(self) -> DType:
        return self.combiner.accumulator

    @property
    def tensors(self) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        """The inputs and the outputs."""
        full, pooled = tuple(map(size_of, self.keys.extents)), self.post_ops.shape
        x, indices = Tensor("x", self.dtype, full), [Tensor("indices", INT64, pooled)] * self.tracks
        if not self.is_gradient:
            return (x, *self.post_ops.tensors), (Tensor("out", self.dtype, pooled), *indices)
        forward = (
            [replace(x, name="input"), Tensor("pooled", self.dtype, pooled)]
            if self.power
            else indices
        )
        return (Tensor("grad", self.dtype, pooled), *forward), (Tensor("out", self.dtype, full),)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return buffers_of(*self.tensors)

    @property
    def outputs(self) -> Value:
        places = self.g.points if self.is_gradient else self.g.windows
        return named("output_count", self.planes.size * places * self.channels)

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
        return reduce.Problem.of(
            Recipe.plain(self._global_combiner),
            kept,
            reduced,
            self.planes.fused,
            post_ops=self.post_ops,
            needs_inputs=True,
        )

    def variant(self, launch: Launch, why: str, serves: Value, preferred: Value) -> Variant:
        channels = self.channels if isinstance(self.channels, int) else "channels"
        dims = f"{self.planes.describe()} x {self.g.describe()} x channels [{channels}]"
        if self.fixed_divisor is not None:
            launch = replace(launch, reach=maximum(launch.reach, self.fixed_divisor))
        return self.g.variant(launch, why, dims, serves, preferred)


def signature(keys: PoolKeys) -> Signature:
    pool, shape = Pool.of(keys), tuple(map(size_of, keys.extents))
    requirements = pool.g.requirements
    if keys.block:
        message = f"in layout {keys.layout} the last extent must be {keys.block}, not {{}}"
        requirements += (Requirement(equal(shape[-1], keys.block), "shape", message, (shape[-1],)),)
    divisor = parameters_in(divisor=(getattr(keys, "divisor", None) or 1,))
    return Signature(*pool.tensors, (*pool.g.parameters, *divisor), requirements)
