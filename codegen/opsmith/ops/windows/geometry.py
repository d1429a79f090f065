"""Where the windows lie along each spatial axis."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from opsmith.errors import BadKeyError
from opsmith.ops.windows.keys import MAX_STEP, Entries, WindowKeys
from opsmith.plan.dims import Dim, Span, check_groups, coalesce
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    apply,
    ceil_div,
    equal,
    is_baked,
    maximum,
    minimum,
    named,
    product,
)
from opsmith.plan.model import Launch, Parameter, Requirement, Variant, run_time, size_of

SIZE_NAMES = {"z": "depth", "y": "height", "x": "width"}


@dataclass(frozen=True)
class Axis:
    """Tap `t` of window `w` is at `w * stride + t * dilation - before`."""

    name: str  # x for the last axis, then y and z
    size: Value
    windows: Value
    taps: Value = 1
    stride: Value = 1
    dilation: Value = 1
    before: Value = 0
    after: Value = 0
    overhangs: bool = False  # `ceil_mode` may add a window that runs past the padding
    adaptive: bool = False  # windows share out the axis, and only `size` and `windows` count

    @property
    def extent(self) -> Value:
        """From a window's first tap to its last."""
        return named(f"extent_{self.name}", (self.taps - 1) * self.dilation + 1)

    def span_of(self, windows: Value) -> Value:
        """The points under so many neighbouring windows."""
        return (windows - 1) * self.stride + self.extent

    @property
    def reach(self) -> Value:
        """The largest coordinate that a kernel computes."""
        if self.adaptive:
            return (self.size + 1) * (self.windows + 1)
        return self.size + self.before + self.after + (self.stride + self.dilation) * 16

    @property
    def steps(self) -> tuple[Value, Value]:
        """From one tap that hits a point to the next: how many taps on, and windows back."""
        if 1 in (self.stride, self.dilation):
            return self.stride, self.dilation
        common = apply("gcd", self.stride, self.dilation)
        return (
            named(f"tap_step_{self.name}", self.stride // common),
            named(f"window_step_{self.name}", self.dilation // common),
        )

    @property
    def most_hits(self) -> Value:
        """The most taps that land on one point."""
        return named(f"most_hits_{self.name}", ceil_div(self.taps, self.steps[0]))

    @property
    def is_plain(self) -> Value:
        """Whether each window is the one point at its own place."""
        pads = self.before + self.after
        return all_of(equal(self.taps, 1), equal(self.stride, 1), equal(pads, 0))

    @property
    def pads_start(self) -> bool:
        """Whether any tap can fall before the input."""
        return self.before != 0

    @property
    def is_padded(self) -> bool:
        """Whether any tap can fall outside the input."""
        inside = self.span_of(self.windows) <= self.size
        return not (
            self.before == 0 and (always(inside) or (self.after == 0 and not self.overhangs))
        )


@dataclass(frozen=True)
class Geometry:
    axes: tuple[Axis, ...]
    parameters: tuple[Parameter, ...]
    requirements: tuple[Requirement, ...]

    @property
    def zyx(self) -> tuple[Axis, ...]:
        """Three axes, of which any that are lacking have one point."""
        return (*(Axis(name, 1, 1) for name in "zyx"[: -len(self.axes)]), *self.axes)

    @property
    def points(self) -> Value:
        return named("points", product(axis.size for axis in self.axes))

    @property
    def windows(self) -> Value:
        return named("windows", product(axis.windows for axis in self.axes))

    @property
    def taps(self) -> Value:
        return named("taps", product(axis.taps for axis in self.axes))

    @property
    def reach(self) -> Value:
        return named("window_reach", maximum(*(axis.reach for axis in self.axes)))

    def assuming(self, *, axes: str = "zyx", **sizes: int) -> tuple[Geometry, Value]:
        """With these sizes baked into some axes, and the condition under which it is the same."""
        chosen = [axis for axis in self.axes if axis.name in axes]
        tests = (equal(getattr(axis, key), size) for axis in chosen for key, size in sizes.items())
        changes: dict[str, Any] = sizes
        baked = tuple(replace(axis, **changes) if axis in chosen else axis for axis in self.axes)
        return replace(self, axes=baked), all_of(*tests)

    def undilated(self) -> tuple[Geometry, Value]:
        """Under a run-time dilation, finding the taps that land on a point takes long."""
        unknown = "".join(axis.name for axis in self.axes if not is_baked(axis.dilation))
        return self.assuming(axes=unknown, dilation=1)

    def describe(self) -> str:
        names = [
            f"{axis.name} {axis.size if isinstance(axis.size, int) else SIZE_NAMES[axis.name]}"
            for axis in self.axes
        ]
        return f"spatial [{', '.join(names)}]"

    def variant(
        self, launch: Launch, why: str, dims: str, serves: Value, preferred: Value
    ) -> Variant:
        """Of one launch, whose counters must reach every padded coordinate."""
        launch = replace(launch, reach=maximum(launch.reach, self.reach))
        return Variant(launch.kernel.name, serves, why, (launch,), dims=dims, preferred=preferred)


def merged(axes: Sequence[Axis], name: str) -> Axis:
    """Plain axes as one, whose size has that name."""
    size = named(name, product(axis.size for axis in axes))
    return Axis(axes[-1].name, size, size)


def named_sizes(keys: WindowKeys) -> list[tuple[str, Value]]:
    sizes = [size_of(keys.extents[dim]) for dim in keys.spatial_dims]
    names = "zyx"[-len(sizes) :]
    return [(name, named(SIZE_NAMES[name], size)) for name, size in zip(names, sizes, strict=True)]


def parameters_in(**entries: Entries) -> Iterator[Parameter]:
    for key, values in entries.items():
        for value in values:
            if isinstance(value, str):
                least = 0 if key in ("pads", "output_padding") else 1
                yield Parameter(run_time(value), f"in {key}", least, most=MAX_STEP)


def has_input(name: str, size: Value) -> Requirement:
    return Requirement(
        size > 0, "shape", f"the {SIZE_NAMES[name]} is 0, but a window needs some input"
    )


def sliding(
    keys: WindowKeys, kernel_shape: Entries, ceil_mode: bool = False, key: str = "kernel_shape"
) -> Geometry:
    """`key` is the one in the spec that gives the taps."""
    axes, requirements = [], []
    settings = zip(
        named_sizes(keys),
        *map(keys.per_axis, (kernel_shape, keys.strides, keys.dilations)),
        keys.pad_pairs,
        strict=True,
    )
    for (name, size), *entries, pads in settings:
        taps, stride, dilation = (
            named(f"{role}_{name}", size_of(entry))
            for role, entry in zip(("taps", "stride", "dilation"), entries, strict=True)
        )
        before, after = map(size_of, pads)
        extent = (taps - 1) * dilation + 1
        if always(extent > MAX_STEP):
            raise BadKeyError(key, f"a window spans {extent}, which is over the limit of 2^48")
        overhangs = ceil_mode and keys.auto_pad == "notset" and stride != 1
        if keys.auto_pad.startswith("same"):
            needed = named(
                f"padding_{name}", maximum((ceil_div(size, stride) - 1) * stride + extent - size, 0)
            )
            before = needed // 2 if keys.auto_pad == "same_upper" else needed - needed // 2
            after = needed - before
        before, after = named(f"pad_{name}", before), named(f"end_pad_{name}", after)
        room = size + before + after - extent
        windows = (ceil_div(room, stride) if overhangs else room // stride) + 1
        if ceil_mode and keys.auto_pad == "notset":  # the last may not start in the end padding
            windows = minimum(windows, maximum(ceil_div(size + before, stride), windows - 1))
        windows = named(f"windows_{name}", windows)
        message = (
            f"a window spans {{}}, which is larger than the padded {SIZE_NAMES[name]} of {{}}: "
            "the input's shape must be at least that of one window"
        )
        shown = (extent, size + before + after)
        requirements += [
            has_input(name, size),
            Requirement(windows > 0, key, message, shown),
        ]
        axes.append(
            Axis(name, size, windows, taps, stride, dilation, before, after, overhangs=overhangs)
        )
    parameters = parameters_in(
        **{key: kernel_shape}, strides=keys.strides, dilations=keys.dilations, pads=keys.pads
    )
    return Geometry(tuple(axes), tuple(parameters), tuple(requirements))


def adaptive(keys: WindowKeys, output_shape: Entries) -> Geometry:
    axes = []
    for (name, size), entry in zip(named_sizes(keys), keys.per_axis(output_shape), strict=True):
        windows = named(f"windows_{name}", size_of(entry))
        if isinstance(size, int) and isinstance(windows, int) and size % windows == 0:
            axes.append(Axis(name, size, windows, size // windows, size // windows))
        else:
            axes.append(Axis(name, size, windows, adaptive=True))
    requirements = tuple(has_input(axis.name, axis.size) for axis in axes)
    return Geometry(tuple(axes), tuple(parameters_in(output_shape=output_shape)), requirements)


def planes_of(keys: WindowKeys, extents: Sequence[Value]) -> Span:
    """The leading dims, which no window crosses. The stride "plane" numbers them."""
    roles = [
        f"spatial dim {dim}" if dim in keys.spatial_dims else "the batch or the channels"
        for dim in range(len(keys.extents))
    ]
    check_groups(keys.coalesce, roles)
    dims = [
        Dim(extent, {"plane": product(extents[n + 1 :])}, n) for n, extent in enumerate(extents)
    ]
    return Span.of("planes", coalesce(dims, keys.coalesce, hopeful=False)[0], keys.coalesce is True)


def window_summary(keys: WindowKeys, kernel_shape: Entries) -> str:
    def spelled(entries: Entries) -> str:
        return "x".join(map(str, keys.per_axis(entries)))

    parts = [f"{spelled(kernel_shape)} window"]
    parts += [
        f"{key} {spelled(getattr(keys, key))}"
        for key in ("strides", "dilations")
        if set(getattr(keys, key)) != {1}
    ]
    if keys.auto_pad != "notset":
        parts.append(f"{keys.auto_pad} padding")
    elif set(keys.pads) != {0}:
        parts.append(f"pads {' '.join(map(str, keys.pads))}")
    return ", ".join(parts)
