"""The `gpu` gathers: neighbouring threads write neighbouring outputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from opsmith.dtypes import DType
from opsmith.ops.family import Settings
from opsmith.ops.indexing.gpu_slab import SlabGather
from opsmith.ops.indexing.problem import Problem
from opsmith.ops.launching import FlatKernel, widest_pack
from opsmith.plan.code import ELEMENT, Pack
from opsmith.plan.dims import Dim, Span
from opsmith.plan.expr import Value, all_of, divides, named
from opsmith.plan.model import Buffer, Variant
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class Elements(FlatKernel):
    """An element is a pack of neighbours in a slice, or else one of the tensor's own."""

    template: ClassVar[str] = "indexing/gpu_gather.mako:elements"
    p: Problem
    pack: Pack

    @property
    def work(self) -> int:
        """Twice as many where each is only a few bytes, and its offsets are cheap."""
        return min(
            super().work * (2 if self.pack.bytes <= 4 and not self.p.has_costly_offsets else 1), 64
        )

    @property
    def needs_registers(self) -> bool:
        return super().needs_registers or self.p.has_costly_offsets

    @property
    def data(self) -> Buffer:
        return Buffer("data", self.pack.dtype)

    @property
    def out(self) -> Buffer:
        return Buffer("out", self.pack.dtype, written=True)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.data, self.out, *self.p.index_buffers

    @property
    def _inner(self) -> Span:
        if (size := self.pack.size) == 1:
            return self.p.inner
        packs = named("packs", self.p.inner.size // size)
        return Span("packs", (Dim(packs, {"data": size, "out": size, "indices": 0}),), packs)

    @property
    def count(self) -> Value:
        return named("count", self.p.outer.size * self.p.positions.size * self._inner.size)

    @property
    def at(self) -> Walk:
        return walk(ELEMENT, self.p.outer, self.p.positions, self._inner)


def gathers(settings: Settings, p: Problem, bits: DType) -> Iterator[Variant]:
    if p.by_element and p.inner.size != 1 and not p.general:
        slab, why = (
            SlabGather(settings, p, bits),
            "the rows are read often, and fit a group's memory",
        )
        pays = all_of(slab.pays, p.length <= p.positions.size * 2)
        yield p.variant("slab", slab.fits, why, slab.launch(p.label("slab")), preferred=pays)
    if not p.by_element and p.inner.stride("data") == 1 and p.inner.stride("out") == 1:
        steps = (p.axis_stride["data"], *(dim.strides["data"] for dim in p.outer.dims))
        pack, packs_fit = widest_pack(
            bits, p.inner.size, *(x for x in steps if not divides(p.inner.size, x))
        )
        launch = Elements(settings, p, replace(pack, is_opaque=True)).launch(p.label("packs"))
        why = f"a slice is a whole number of {pack.bytes}-byte packs"
        yield p.variant("packs", packs_fit, why, launch)
    launch = Elements(settings, p, Pack(bits, 1)).launch(p.label("elements"))
    yield p.variant("elements", True, "one output for each index read", launch)
