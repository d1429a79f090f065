"""The context of templates/kernels/pool/gpu_columns.mako: small baked windows, forward or back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.pool.kernels import Pooling
from opsmith.ops.pool.masked import Columnar
from opsmith.ops.windows.geometry import Axis
from opsmith.plan.code import ELEMENT, Pack, let, row_major
from opsmith.plan.expr import Value, maximum, named, product
from opsmith.plan.model import Buffer
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class Forward(Pooling, Columnar):
    """An output is a pack of neighbouring channels."""

    template: ClassVar[str] = "pool/gpu_columns.mako:forward"
    pack: Pack

    @property
    def axes(self) -> Sequence[Axis]:
        return self.p.g.axes

    @property
    def backward(self) -> bool:
        return self.p.is_gradient

    @property
    def width(self) -> int:
        return self.pack.size

    @property
    def needs_registers(self) -> bool:
        return super().needs_registers or bool(self.pack.in_words)

    def pack_of(self, array: Buffer) -> Pack:
        return Pack(array.dtype, self.pack.size)

    @property
    def _packs(self) -> Value:
        return named("packs", self.p.channels // self.pack.size)

    @property
    def count(self) -> Value:
        return named("count", self.p.planes.size * product(n for _, n in self.dims) * self._packs)

    @cached_property
    def at(self) -> Walk:
        return walk(ELEMENT, self.p.planes, *self.dims, ("channels", self._packs))

    @property
    def channel(self) -> Value:
        return self.at["channels"] * self.pack.size

    @property
    def place(self) -> Value:
        """Of the loops, in the source's plane."""
        return row_major(self.places, [x.windows if self.backward else x.size for x in self.axes])

    @property
    def offset(self) -> Value:
        size = self.p.g.windows if self.backward else self.p.g.points
        return (self.plane * size + self.place) * self.p.channels + self.channel

    def own_place(self, row: Value) -> Value:
        return row_major(self.own(row), [extent for _, extent in self.spans])

    def output(self, row: Value) -> Value:
        size = self.p.g.points if self.backward else self.p.g.windows
        return let(
            "output", (self.plane * size + self.own_place(row)) * self.p.channels + self.channel
        )

    def counts(self, windows: Sequence[Value]) -> list[tuple[Value, Value]]:
        """Along each axis: what an average divides by, and the most that that can be."""
        pairs = zip(self.axes, windows, strict=True)
        found = ((self.divisor([x], [window]), x.taps) for x, window in pairs if x.taps != 1)
        # A window that does not exist may count nothing.
        return [(maximum(count, 1), most) for count, most in found]


@dataclass(frozen=True)
class Backward(Forward):
    template: ClassVar[str] = "pool/gpu_columns.mako:backward"

    @property
    def needs_registers(self) -> bool:
        """For its indices to be in flight together."""
        return super().needs_registers or self.p.tracks
