"""A transposed convolution as plain ones, one for each phase of the stride.

Output `w * stride + phase` takes the same taps for every `w`, from the inputs around `w`. So a
phase is a convolution of stride 1 with some of the taps, and all phases can share one tile.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from opsmith.errors import BadKeyError
from opsmith.ops.conv.keys import ConvKeys, TransposedKeys
from opsmith.ops.conv.problem import Conv, as_zyx
from opsmith.ops.post_ops import PostOps
from opsmith.ops.windows.geometry import (
    SIZE_NAMES,
    Axis,
    Geometry,
    has_input,
    named_sizes,
    parameters_in,
)
from opsmith.ops.windows.keys import MAX_STEP
from opsmith.ops.windows.ranges import Steps, phase_of
from opsmith.plan.dims import check_groups
from opsmith.plan.expr import (
    Value,
    always,
    ceil_div,
    equal,
    maximum,
    named,
    product,
    round_up,
    same,
)
from opsmith.plan.model import Requirement, size_of


def _forward(keys: TransposedKeys) -> Geometry:
    """Of the convolution whose gradient this is: its points are our outputs."""
    axes, requirements = [], []
    lists = keys.taps, keys.strides, keys.dilations, keys.output_padding, keys.output_shape or (0,)
    for (name, size), *entries, pads in zip(
        named_sizes(keys), *map(keys.per_axis, lists), keys.pad_pairs, strict=True
    ):
        roles = "taps", "stride", "dilation", "extra", "wanted"
        taps, stride, dilation, extra, wanted = (
            named(f"{role}_{name}", size_of(entry))
            for role, entry in zip(roles, entries, strict=True)
        )
        if always((extent := (taps - 1) * dilation + 1) > MAX_STEP):
            raise BadKeyError("weights_shape", f"a window spans {extent}, over the limit of 2^48")
        what, step = SIZE_NAMES[name], maximum(stride, dilation)
        full = named(f"full_{name}", (size - 1) * stride + extent)
        message = "output_padding is {}, but must be below the stride or the dilation: at most {}"
        requirements += [
            has_input(name, size),
            Requirement(extra == 0 or extra < step, "output_padding", message, (extra, step - 1)),
        ]
        before, after = map(size_of, pads)
        if keys.output_shape is None and not keys.auto_pad.startswith("same"):
            outputs = full + extra - before - after
            message = f"pads of {{}} and {{}} leave nothing of the output's {what} of {{}}"
            requirements.append(
                Requirement(outputs > 0, "pads", message, (before, after, full + extra))
            )
        else:
            outputs = size * stride if keys.output_shape is None else wanted
            cut = named(f"padding_{name}", maximum(full + extra - outputs, 0))
            before = cut // 2 if keys.auto_pad == "same_upper" else cut - cut // 2
            after = cut - before
        if keys.output_shape is not None:
            message = (
                f"output_shape has a {what} of {{}}, but an input of {{}} gives from 1 to {{}}"
            )
            shown = wanted, size, full + step - 1
            requirements.append(Requirement(wanted < full + step, "output_shape", message, shown))
        outputs = named(f"outputs_{name}", outputs)
        before, after = named(f"pad_{name}", before), named(f"end_pad_{name}", after)
        axes.append(Axis(name, outputs, size, taps, stride, dilation, before, after))
    parameters = parameters_in(
        weights_shape=keys.taps,
        strides=keys.strides,
        dilations=keys.dilations,
        pads=keys.pads,
        output_padding=keys.output_padding,
        output_shape=keys.output_shape or (),
    )
    return Geometry(tuple(axes), tuple(parameters), tuple(requirements))


def _of_a_phase(axis: Axis) -> Axis:
    """Its window covers every input that some phase reads. Its padding may be below zero."""
    name, ahead = axis.name, ceil_div(axis.before, axis.stride)
    reach = axis.extent - 1 + round_up(axis.before, axis.stride) - axis.before
    taps = named(f"neighbours_{name}", reach // axis.stride + 1)
    before = named(f"behind_{name}", taps - 1 - ahead)
    windows = named(f"windows_{name}", ceil_div(axis.size, axis.stride))
    return Axis(name, axis.windows, windows, taps, before=before, after=windows + ahead * 2)


@dataclass(frozen=True)
class Transposed(Conv):
    """`g` is the convolution of one phase of y and x. Along z, each output has its own window."""

    is_transposed: ClassVar[bool] = True
    forward: Geometry

    @classmethod
    def of(cls, keys: ConvKeys) -> Transposed:
        assert isinstance(keys, TransposedKeys)
        spatial = (f"spatial dim {dim}" for dim in keys.spatial_dims)
        check_groups(keys.coalesce, keys.in_memory_order("the batch", "the channels", spatial))
        forward = _forward(keys)
        batch, groups, channels, filters = map(
            size_of, (keys.extents[0], keys.group, *keys.weights_shape[:2])
        )
        shape = keys.in_memory_order(batch, filters * groups, (axis.size for axis in forward.axes))
        z, *plane = axes = as_zyx(forward.axes)
        inner = [x if x == Axis(x.name, 1, 1) else _of_a_phase(x) for x in plane]
        return cls(
            keys,
            replace(forward, axes=(Axis("z", z.windows, z.size, z.most_hits), *inner)),
            named("samples", batch),
            named("channel_groups", groups),
            1 if same(channels, groups) else named("input_channels", channels // groups),
            named("filters", filters),
            PostOps(keys.post_ops, keys.dtype, filters * groups, shape),
            replace(forward, axes=axes),
        )

    def undilated(self) -> tuple[Transposed, Value]:
        """With any run-time dilation baked as 1, and the condition under which it is the same."""
        forward, is_same = self.forward.undilated()
        return replace(self, forward=forward), is_same

    def assuming(self, **sizes: int) -> tuple[Transposed, Value]:
        """With these baked into y and x, and the condition under which it is the same."""
        forward, is_same = self.forward.assuming(axes="yx", **sizes)
        return replace(self, forward=forward), is_same

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.forward.axes

    def taps_on(self, axis: Axis, output: Value) -> Steps:
        return Steps(1, 0, 1, 1) if axis == Axis(axis.name, 1, 1) else phase_of(axis, output)

    @property
    def most_taps(self) -> list[Value]:
        return [axis.most_hits for axis in self.forward.axes]

    @property
    def slices_y(self) -> bool:
        return False

    @property
    def slice_taps(self) -> Value:
        """The most in one phase."""
        return named("slice_taps", product(x.most_hits for x in self.forward.axes[1:]))

    @property
    def filter_size(self) -> Value:
        """The most products in one output."""
        return named("filter_size", self.slices * self.slice_taps)

    @property
    def plane_outputs(self) -> Value:
        return named("plane_outputs", product(axis.size for axis in self.forward.axes))

    @property
    def reach(self) -> Value:
        each = (axis.reach + axis.extent for axis in self.forward.axes)
        return named("padded_reach", maximum(super().reach, *each))

    def _channel_rules(self) -> Iterator[Requirement]:
        weights, channels = self.operands[1].dims, size_of(self.keys.channels)
        yield self._shared_by_groups(channels, "channels of x")
        message = "the first extent of weights must be {}, the channels of x"
        yield self._rule(equal(weights[0], channels), "weights_shape", message, (channels,))
