"""Every convolution as samples x groups of a 2-D one, over slices of the input.

A slice is one input channel under one tap of z. The weights lie in that order, so a third axis
only makes more slices. The taps of y make slices too where windows share few of their lines.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from opsmith.dtypes import DType, arithmetic_type
from opsmith.ops.conv.keys import ConvKeys, both_shapes
from opsmith.ops.launching import LONGEST_PLAIN_SUM
from opsmith.ops.post_ops import PostOps
from opsmith.ops.windows.geometry import Axis, Geometry, merged, sliding
from opsmith.ops.windows.ranges import Steps
from opsmith.plan.dims import check_groups
from opsmith.plan.expr import Value, all_of, always, equal, is_baked, maximum, named, product, same
from opsmith.plan.model import (
    Launch,
    Parameter,
    Requirement,
    Signature,
    Tensor,
    Variant,
    run_time,
    size_of,
)

_FAR_DILATION = 8


def _coalesced(keys: ConvKeys, axes: Sequence[Axis]) -> list[Axis]:
    """Without axes of one point, and with neighbours that no window spans merged."""
    plain = [always(axis.is_plain) for axis in axes]
    first = keys.spatial_dims.start
    roles = ["pointwise dims" if plain[n] else f"spatial dim {n + first}" for n in range(len(axes))]
    check_groups(keys.coalesce, keys.in_memory_order("the batch", "the channels", roles))
    if keys.coalesce is False:
        return list(axes)
    starts = [] if keys.coalesce is True else [group[0] - first for group in keys.coalesce]
    runs: list[list[Axis]] = []
    for n, axis in enumerate(axes):
        if n and plain[n] and plain[n - 1] and n not in starts:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    joined = [merged(run, "merged_points") if len(run) > 1 else run[0] for run in runs]
    return [axis for axis in joined if not (axis.size == 1 and always(axis.is_plain))]


def _is_one_matrix(keys: ConvKeys, batch: Value, g: Geometry) -> bool:
    """Whether the samples merge with the points. That is not worth losing a baked plane for."""
    can_merge = keys.is_channels_last and keys.coalesce is True and batch not in (0, 1)
    is_pointwise = all(always(axis.is_plain) for axis in g.axes)
    return can_merge and is_pointwise and (is_baked(batch) or not is_baked(g.points))


def as_zyx(axes: Sequence[Axis]) -> tuple[Axis, ...]:
    padded = [*[Axis("", 1, 1)] * (3 - len(axes)), *axes]
    return tuple(replace(axis, name=name) for axis, name in zip(padded, "zyx", strict=True))


@dataclass(frozen=True)
class Conv:
    is_transposed: ClassVar[bool] = False
    is_subpixel: ClassVar[bool] = False
    keys: ConvKeys
    g: Geometry  # always of z, y and x
    batch: Value
    groups: Value
    inputs: Value  # channels in a group
    filters: Value  # output channels in a group
    post_ops: PostOps

    @classmethod
    def of(cls, keys: ConvKeys) -> Conv:
        g = sliding(keys, keys.taps, key="weights_shape")
        batch, groups, outputs, inputs = map(
            size_of, (keys.extents[0], keys.group, *keys.weights_shape[:2])
        )
        shape = keys.in_memory_order(batch, outputs, (axis.windows for axis in g.axes))
        axes = _coalesced(keys, g.axes)
        if _is_one_matrix(keys, batch, g):
            axes, batch = [merged([Axis("", batch, batch), *g.axes], "batch_points")], 1
        return cls(
            keys,
            replace(g, axes=as_zyx(axes)),
            named("samples", batch),
            named("channel_groups", groups),
            named("input_channels", inputs),
            1 if same(outputs, groups) else named("filters", outputs // groups),
            PostOps(keys.post_ops, keys.dtype, outputs, shape),
        )

    def flattened(self) -> tuple[Conv, Value]:
        """With one spatial axis, and the condition under which that is the same convolution."""
        if self.keys.coalesce is not True or len(self._used.axes) == 1:
            return self, False
        axes = as_zyx([merged(self.g.axes, "all_points")])
        is_same = all_of(*(axis.is_plain for axis in self.g.axes))
        return replace(self, g=replace(self.g, axes=axes)), is_same

    @property
    def dtype(self) -> DType:
        return self.keys.dtype

    @property
    def wide(self) -> DType:
        return arithmetic_type(self.dtype)

    @property
    def is_channels_last(self) -> bool:
        return self.keys.is_channels_last

    @property
    def input_step(self) -> Value:
        """From one point of x to the next."""
        return named("x_channels", size_of(self.keys.channels)) if self.is_channels_last else 1

    @property
    def output_step(self) -> Value:
        return self.post_ops.channel_count if self.is_channels_last else 1

    @property
    def axes(self) -> tuple[Axis, ...]:
        """With the spec's own taps and strides."""
        return self.g.axes

    def outputs_along(self, axis: Axis) -> Value:
        return axis.size if self.is_transposed else axis.windows

    def phases_along(self, axis: Axis) -> Value:
        """Into which the outputs fall, each with taps of its own."""
        return axis.stride if self.is_transposed else 1

    def taps_on(self, axis: Axis, output: Value) -> Steps:
        """Those that an output sums, with the point that each reads. It may be in the padding."""
        return Steps(axis.taps, output * axis.stride - axis.before, axis.dilation, axis.taps)

    @property
    def slices_y(self) -> bool:
        """Whether each tap of y has a slice of its own."""
        y = self.g.axes[1]
        return any(
            map(always, (equal(y.taps, 1), y.stride >= y.extent, y.dilation >= _FAR_DILATION))
        )

    @property
    def shares_lines(self) -> bool:
        """Whether windows above each other overlap, in a way that is baked."""
        y = self.g.axes[1]
        return not self.slices_y and is_baked(y.taps, y.stride, y.dilation)

    @property
    def lines(self) -> Axis:
        """The y axis as it is within a slice."""
        y = self.g.axes[1]
        return Axis("y", y.windows, y.windows) if self.slices_y else y

    @property
    def sliced_axes(self) -> tuple[Axis, ...]:
        return self.g.axes[: 1 + self.slices_y]

    @property
    def slices(self) -> Value:
        return named("slices", self.inputs * product(axis.taps for axis in self.sliced_axes))

    @property
    def slices_are_channels(self) -> bool:
        return all(axis.taps == 1 for axis in self.sliced_axes)

    @property
    def slice_taps(self) -> Value:
        return named("slice_taps", self.lines.taps * self.g.axes[2].taps)

    @property
    def filter_size(self) -> Value:
        return named("filter_size", self.inputs * self.g.taps)

    @property
    def most_taps(self) -> list[Value]:
        """That reach one output, along each axis."""
        return [axis.taps for axis in self.g.axes]

    @property
    def has_long_sums(self) -> bool:
        """In some call."""
        return not always(self.filter_size <= LONGEST_PLAIN_SUM)

    @property
    def plane_outputs(self) -> Value:
        return self.g.windows

    @property
    def x(self) -> Tensor:
        return Tensor("x", self.dtype, tuple(map(size_of, self.keys.extents)))

    @property
    def out(self) -> Tensor:
        return Tensor("out", self.dtype, self.post_ops.shape)

    @property
    def operands(self) -> tuple[Tensor, ...]:
        weights = Tensor("weights", self.dtype, tuple(map(size_of, self.keys.weights_shape)))
        bias = [Tensor("bias", self.dtype, (self.post_ops.channels,))] * self.keys.bias
        return self.x, weights, *bias, *self.post_ops.tensors

    @property
    def _samples(self) -> Value:
        """Even if they are merged with the points."""
        return named("samples", self.post_ops.shape[0])

    @property
    def is_empty(self) -> Value:
        return equal(self._samples * self.post_ops.channels, 0)

    @property
    def is_depthwise(self) -> Value:
        return all_of(equal(self.inputs, 1), self.filters <= 2)

    @property
    def may_be_depthwise(self) -> bool:
        """One group of run-time channels seldom has only one, and gets no kernels for that."""
        return self.groups != 1 or self.inputs == 1

    @property
    def reads_points(self) -> Value:
        """Whether each window is one point of the input."""
        unpadded = (equal(axis.before + axis.after, 0) for axis in self.g.axes)
        return all_of(equal(self.g.taps, 1), *unpadded)

    @property
    def _used(self) -> Geometry:
        """Without the axes that only fill it up to three."""
        z, y, x = self.g.axes
        return replace(
            self.g, axes=(*(axis for axis in (z, y) if axis != Axis(axis.name, 1, 1)), x)
        )

    @property
    def reach(self) -> Value:
        return self._used.reach

    def variant(self, launch: Launch, why: str, serves: Value, preferred: Value) -> Variant:
        dims = f"samples x groups x {self._used.describe()}"
        past_terms = [self.filter_size + LONGEST_PLAIN_SUM] * self.has_long_sums
        launch = replace(launch, reach=maximum(launch.reach, self.reach, *past_terms))
        return self._used.variant(launch, why, dims, serves, preferred)

    @property
    def signature(self) -> Signature:
        parameters = self.g.parameters
        if isinstance(self.keys.group, str):
            parameters += (Parameter(run_time(self.keys.group), "the number of groups", 1),)
        requirements = *self._channel_rules(), *self.g.requirements
        return Signature(self.operands, (self.out,), parameters, requirements)

    def _channel_rules(self) -> Iterator[Requirement]:
        weights = self.operands[1].dims
        channels, group = size_of(self.keys.channels), size_of(self.keys.group)
        yield self._shared_by_groups(channels, "channels of x")
        yield self._shared_by_groups(weights[0], "output channels")
        message = "with group = {} the second extent of weights must be {}"
        shown = group, channels // group
        yield self._rule(equal(weights[1] * group, channels), "weights_shape", message, shown)

    def _shared_by_groups(self, count: Value, what: str) -> Requirement:
        group = size_of(self.keys.group)
        divides = same(count, group) or equal(count % group, 0)
        return self._rule(
            divides, "group", f"group = {{}} must divide the {{}} {what}", (group, count)
        )

    def _rule(self, holds: Value, key: str, message: str, shown: Sequence[Value]) -> Requirement:
        x, weights = (item.dims for item in self.operands[:2])
        return Requirement(
            holds, key, f"{both_shapes(self.keys)}, but {message}", (*x, *weights, *shown)
        )
