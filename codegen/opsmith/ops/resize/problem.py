"""A resize or its gradient, as planes x three axes x channels. `nchw` has one channel to a plane.

Both make each output from a box of inputs, with a weight along each axis.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from opsmith.dtypes import DTYPES, FLOAT32, INDEX, DType, arithmetic_type
from opsmith.ops.images import AXIS_NAMES, EXTENT_NAMES
from opsmith.ops.post_ops import PostOps
from opsmith.ops.resize.axes import Axis
from opsmith.ops.resize.keys import ResizeKeys
from opsmith.ops.windows.geometry import parameters_in
from opsmith.plan.expr import Value, all_of, at_most, named, product, same, total
from opsmith.plan.model import Buffer, Requirement, Scratch, Signature, Tensor, size_of

_LONGEST_PLAIN_SUM = 256


@dataclass(frozen=True)
class Resize:
    keys: ResizeKeys
    z: Axis
    y: Axis
    x: Axis

    @classmethod
    def of(cls, keys: ResizeKeys) -> Resize:
        axes: list[Axis] = []
        for axis in _axes(keys):
            before = [other for other in axes if not other.is_kept]
            entries, weights = _table_sizes(before)
            first_weight = named(f"first_weight_{axis.name}", weights)
            axes.append(replace(axis, first_entry=entries, first_weight=first_weight))
        return cls(keys, *axes)

    @property
    def is_gradient(self) -> bool:
        return self.keys.op == "resize_grad"

    @property
    def picks(self) -> bool:
        """Whether each output is just one input."""
        return self.keys.mode == "nearest" and not self.is_gradient

    @property
    def moves(self) -> bool:
        """Whether it only moves bits."""
        return self.picks and not self.post_ops

    @property
    def element(self) -> DType:
        """As kernels see the tensors."""
        return DTYPES[f"uint{self.keys.dtype.size * 8}"] if self.moves else self.keys.dtype

    @property
    def has_weights(self) -> bool:
        return self.keys.mode != "nearest"

    @property
    def normalises(self) -> bool:
        return self.has_weights and (self.keys.antialias or self.keys.exclude_outside)

    @property
    def wide(self) -> DType:
        return arithmetic_type(self.element) if self.moves or self.element.is_float else FLOAT32

    @property
    def shape(self) -> tuple[Value, ...]:
        return tuple(map(size_of, self.keys.extents))

    @property
    def resized_shape(self) -> tuple[Value, ...]:
        """As the spec names them, so that a tensor of this shape shows any run-time values."""
        axes = (self.z, self.y, self.x)[-len(self.keys.spatial_dims) :]
        pairs = zip(axes, self.keys.given_extents, strict=True)
        extents = [axis.resized if given is None else size_of(given) for axis, given in pairs]
        return self.keys.with_spatial(self.shape, extents)

    @property
    def planes(self) -> Value:
        return named("planes", product(self.shape[: self.keys.spatial_dims.start]))

    @property
    def channels(self) -> Value:
        """That lie together at each point."""
        return named("channels", self.shape[-1]) if self.keys.layout == "nhwc" else 1

    @property
    def lines(self) -> Value:
        """Of the output."""
        return named("lines", self.planes * self.z.written * self.y.written)

    @property
    def is_short(self) -> Value:
        """Whether the sums along a line, and across the lines, need no carry."""
        sums = self.x.taps, self.z.taps * self.y.taps
        return all_of(*(at_most(taps, _LONGEST_PLAIN_SUM) for taps in sums))

    # Tensors

    @property
    def post_ops(self) -> PostOps:
        steps, channels = getattr(self.keys, "post_ops", ()), self.shape[self.keys.channel_dim]
        return PostOps(steps, self.keys.dtype, channels, self.resized_shape)

    @property
    def source(self) -> Tensor:
        name, shape = ("grad", self.resized_shape) if self.is_gradient else ("x", self.shape)
        return Tensor(name, self.keys.dtype, shape)

    @property
    def out(self) -> Tensor:
        return Tensor(
            "out", self.keys.dtype, self.shape if self.is_gradient else self.resized_shape
        )

    @property
    def changed(self) -> list[Axis]:
        return [axis for axis in (self.z, self.y, self.x) if not axis.is_kept]

    @property
    def entries(self) -> Value:
        return named("entries", _table_sizes(self.changed)[0])

    @property
    def tables(self) -> tuple[Scratch, ...]:
        """Where each run starts and ends, and its weights."""
        weights = Scratch("weights", self.wide, _table_sizes(self.changed)[1])
        return Scratch("runs", INDEX, self.entries * 2), *[weights] * self.has_weights

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        """Of the kernel that applies the tables."""
        tables = (table.read for table in self.tables if self.changed)
        ends = Buffer(self.source.name, self.element), Buffer("out", self.element, written=True)
        return ends[0], *self.post_ops.buffers, ends[1], *tables


def _table_sizes(axes: list[Axis]) -> tuple[Value, Value]:
    return total(axis.written for axis in axes), total(axis.written * axis.taps for axis in axes)


def _axes(keys: ResizeKeys) -> Iterator[Axis]:
    missing = 3 - len(keys.spatial_dims)
    yield from (Axis(keys, name, 1, 1, is_kept=True) for name in AXIS_NAMES[:missing])
    given = keys.spatial(keys.extents), keys.given_extents, keys.ratios
    for name, extent, wanted, scale in zip(AXIS_NAMES[missing:], *given, strict=True):
        size = named(EXTENT_NAMES[name], size_of(extent))
        if wanted is None:
            assert scale
            resized = size * scale.numerator // scale.denominator
        else:
            resized = size_of(wanted)
        is_moved = scale not in (None, 1) or keys.coordinate_transformation_mode.startswith("tf")
        is_kept = same(size, resized) and not is_moved
        yield Axis(
            keys, name, size, named(f"resized_{EXTENT_NAMES[name]}", resized), scale, is_kept
        )


def _requirements(p: Resize) -> Iterator[Requirement]:
    for axis in (p.z, p.y, p.x):
        name = EXTENT_NAMES[axis.name]
        yield Requirement(axis.size > 0, "shape", f"the {name} is 0, so there is nothing to resize")
        if p.keys.output_shape is None:
            message = f"its scale shrinks a {name} of {{}} to 0"
            yield Requirement(axis.resized > 0, "scales", message, (axis.size,))


def signature(keys: ResizeKeys) -> Signature:
    p, parameters = Resize.of(keys), parameters_in(output_shape=keys.output_shape or ())
    inputs = p.source, *p.post_ops.tensors
    return Signature(inputs, (p.out,), tuple(parameters), tuple(_requirements(p)))
