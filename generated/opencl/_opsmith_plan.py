# SPDX-License-Identifier: MIT
"""What a stub's `plan` function works with: a call's shapes in, its launches out."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ._opsmith_sizes import Shape, ceil_div, dense_strides

# A launch names each buffer by its slot: the inputs, the outputs, and then these two.
WORKSPACE, BAD_INDEX = -2, -1
SCRATCH_ALIGNMENT = 128
PACK_BYTES = 16
NARROW_LIMIT = 2**31 - 1


class Tensor(NamedTuple):
    name: str
    dtype: str  # a NumPy name, or a size class such as "b4"
    size: int
    view: tuple[int | None, ...] = ()  # if only some of its strides are baked: those


@dataclass(frozen=True)
class Signature:
    name: str
    summary: str
    schedules: tuple[str, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    values: tuple[str, ...] = ()
    # The slot and dim at which an array shows each name; no dim for a whole shape.
    extents: Mapping[str, tuple[int, int | None]] = field(default_factory=dict)
    replaces_input: bool = False
    checks_indices: bool = False
    extension: str | None = None
    group_size: int = 1  # the largest of the gpu schedule, on OpenCL
    # The slot and dim at which an output shows each value that is its stride.
    strides: Mapping[str, tuple[int, int]] = field(default_factory=dict)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.inputs + self.outputs

    def describe(self) -> str:
        arguments = [f"{tensor.name}: {tensor.dtype}" for tensor in self.inputs]
        arguments += ["*", *self.values, "out=None", *["check=True"] * self.checks_indices]
        results = ", ".join(f"{tensor.name}: {tensor.dtype}" for tensor in self.outputs)
        return f"{self.name}({', '.join(arguments)}) -> {results}\n\n{self.summary}."


class Place(NamedTuple):
    slot: int
    offset: int  # in bytes
    size: int  # of an element


class Function(NamedTuple):
    symbol: str
    group_size: int
    width: int
    extension: str | None = None
    # In WGSL: each buffer's binding, or 0 if it is not used; and whether scratch arrays share one.
    bindings: tuple[int, ...] = ()
    pools_scratch: bool = False


def twins(stem: str, group_size: int) -> dict[int, Function]:
    """A kernel's functions, by the width of their offsets."""
    return {width: Function(f"{stem}_i{width}", group_size, width) for width in (32, 64)}


class Launch(NamedTuple):
    function: Function
    groups: int
    buffers: tuple[Place, ...]
    sizes: tuple[int, ...]


class Limit(NamedTuple):
    """For an error's message: what an input's values must be below."""

    slot: int
    lengths: Shape
    are_offsets: bool
    ignored: int | None


@dataclass
class Call:
    signature: Signature
    shapes: Sequence[Shape]
    strides: Sequence[Shape]
    values: Mapping[str, Any]
    schedule: str
    units: int
    in_place: bool = False
    narrow_limit: int = NARROW_LIMIT
    aligned: bool = True  # every tensor starts at a multiple of PACK_BYTES

    # Filled in by the stub.
    variant: str = ""
    width: int = 0  # of the variant's offsets, in bits
    views: dict[int, Shape] = field(default_factory=dict)
    output_shapes: list[Shape] = field(default_factory=list)
    workspace_bytes: int = 0
    launches: list[Launch] = field(default_factory=list)
    index_limits: list[Limit] = field(default_factory=list)

    def strides_of(self, slot: int) -> Shape:
        """At which the kernels read or write a tensor."""
        return self.views.get(slot) or dense_strides([*self.shapes, *self.output_shapes][slot])

    def extents(self, slot: int, rank: int) -> Shape:
        shape = self.shapes[slot]
        if len(shape) != rank:
            name = self.signature.inputs[slot].name
            raise ValueError(f"{name} must have rank {rank}, but its shape is {list(shape)}")
        return shape

    def integer(self, name: str) -> int:
        value = self.values[name]
        if not isinstance(value, int):
            raise TypeError(f"{name} must be a whole number, not {value!r}")
        return value

    def shape(self, name: str) -> Shape:
        value = self.values[name]
        return (value,) if isinstance(value, int) else tuple(value)

    def axes(self, name: str) -> int:
        """A list of the first input's axes, as a bit mask."""
        rank, axes = len(self.shapes[0]), self.shape(name)
        for axis in axes:
            if not -rank <= axis < rank:
                raise ValueError(f"axis {axis} is out of range for rank {rank}")
        if len({axis % rank for axis in axes}) < len(axes):
            raise ValueError(f"{name} {list(axes)} repeats an axis")
        return sum(1 << axis % rank for axis in axes)

    def expect(self, slot: int, shape: Shape) -> None:
        if self.shapes[slot] != shape:
            name, found = self.signature.inputs[slot].name, list(self.shapes[slot])
            beside = f", where {self.signature.inputs[0].name} has shape {list(self.shapes[0])}"
            raise ValueError(
                f"{name} must have shape {list(shape)}, not {found}{beside * (slot > 0)}"
            )

    def output(self, shape: Shape) -> None:
        if math.prod(shape) >= 2**63:
            raise ValueError(f"an output of shape {list(shape)} is over the limit of 2^63 elements")
        self.output_shapes.append(shape)

    def limit(
        self, slot: int, lengths: Shape, are_offsets: bool = False, ignored: int | None = None
    ) -> None:
        self.index_limits.append(Limit(slot, lengths, are_offsets, ignored))

    def choose(self, variant: str, reach: int) -> None:
        """At 32 bits if `reach`, the variant's largest offset or counter, fits them."""
        self.choose_at(variant, 32 if reach <= self.narrow_limit else 64)

    def choose_at(self, variant: str, width: int) -> None:
        self.variant, self.width = variant + ("_i32" if width == 32 else "_i64"), width

    def scratch_offsets(self, count: int) -> Place:
        return self.scratch(count, self.width // 8)

    def scratch(self, count: int, size: int) -> Place:
        place = Place(WORKSPACE, self.workspace_bytes, size)
        self.workspace_bytes += ceil_div(count * size, SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT
        return place

    def launch(
        self,
        kernel: Mapping[int, Function],
        groups: int,
        buffers: Sequence[int | Place],
        sizes: Shape = (),
    ) -> None:
        if max((groups, *sizes)) >= 2**63:
            raise ValueError("a size is over the limit of 2^63")
        if groups > 0:
            places = tuple(map(self._place, buffers))
            self.launches.append(Launch(kernel[self.width], groups, places, tuple(map(int, sizes))))

    def _place(self, buffer: int | Place) -> Place:
        if isinstance(buffer, Place):
            return buffer
        return Place(buffer, 0, 4 if buffer == BAD_INDEX else self.signature.tensors[buffer].size)
