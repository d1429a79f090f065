"""What a stub's `plan` function works with: a call's shapes in, its launches out."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Shape = tuple[int, ...]

# A launch names each buffer by its slot: the inputs, the outputs, and then these two.
WORKSPACE, BAD_INDEX = -2, -1
SCRATCH_ALIGNMENT = 128
NARROW_LIMIT = 2**31 - 1


class Tensor(NamedTuple):
    name: str
    dtype: str  # a NumPy name, or a size class such as "b4"
    size: int


@dataclass(frozen=True)
class Signature:
    name: str
    summary: str
    schedules: tuple[str, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    values: tuple[str, ...] = ()
    extents: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # the slot and dim of each
    replaces_input: bool = False
    checks_indices: bool = False
    extension: str | None = None

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.inputs + self.outputs


class Place(NamedTuple):
    slot: int
    offset: int  # in bytes
    size: int  # of an element


class Function(NamedTuple):
    symbol: str
    group_size: int
    width: int
    extension: str | None = None


class Launch(NamedTuple):
    function: Function
    groups: int
    buffers: tuple[Place, ...]
    sizes: tuple[int, ...]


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

    # Filled in by the stub.
    variant: str = ""
    views: dict[int, Shape] = field(default_factory=dict)
    output_shapes: list[Shape] = field(default_factory=list)
    workspace_bytes: int = 0
    launches: list[Launch] = field(default_factory=list)

    def extents(self, slot: int, rank: int) -> Shape:
        shape = self.shapes[slot]
        if len(shape) != rank:
            name = self.signature.inputs[slot].name
            raise ValueError(f"{name} must have rank {rank}, but its shape is {list(shape)}")
        return shape

    def expect(self, slot: int, shape: Shape, view: Shape | None = None) -> None:
        if self.shapes[slot] != shape:
            name, found = self.signature.inputs[slot].name, list(self.shapes[slot])
            raise ValueError(f"{name} must have shape {list(shape)}, not {found}")
        if view is not None:
            self.views[slot] = view

    def output(self, shape: Shape) -> None:
        if math.prod(shape) >= 2**63:
            raise ValueError(f"an output of shape {list(shape)} is over the limit of 2^63 elements")
        self.output_shapes.append(shape)

    def scratch(self, count: int, size: int) -> Place:
        place = Place(WORKSPACE, self.workspace_bytes, size)
        self.workspace_bytes += ceil_div(count * size, SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT
        return place

    def launch(
        self, function: Function, groups: int, buffers: Sequence[int | Place], sizes: Shape = ()
    ) -> None:
        if groups > 0:
            places = tuple(self._place(buffer) for buffer in buffers)
            self.launches.append(Launch(function, groups, places, tuple(map(int, sizes))))

    def _place(self, buffer: int | Place) -> Place:
        if isinstance(buffer, Place):
            return buffer
        return Place(buffer, 0, 4 if buffer == BAD_INDEX else self.signature.tensors[buffer].size)


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


def ceil_div(a: int, b: int) -> int:
    return -(-a // b) if b else 0


def ceil_log2(n: int) -> int:
    return max(n - 1, 0).bit_length()


def power_of_two(exponent: int) -> int:
    return 1 << exponent


def reciprocal(divisor: int) -> int:
    """The multiplier that divides 31-bit numbers by `divisor`, as a signed 32-bit argument."""
    if not 0 < divisor < 2**31:
        return 0
    bits = (((1 << ceil_log2(divisor)) - divisor) << 32) // divisor + 1
    return bits - (bits >> 31 << 32)
