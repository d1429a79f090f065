"""The `gpu` gathers: neighbouring threads write neighbouring outputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from opsmith.dtypes import DType
from opsmith.ops.family import Settings
from opsmith.ops.indexing.gpu_kernel import IndexingElements
from opsmith.ops.indexing.gpu_slab import SlabGather
from opsmith.ops.indexing.problem import Problem
from opsmith.plan.code import Pack
from opsmith.plan.dims import Span
from opsmith.plan.expr import all_of
from opsmith.plan.model import Buffer, Variant


@dataclass(frozen=True)
class Elements(IndexingElements):
    """An element is a pack of neighbours in a slice, or else one of the tensor's own."""

    template: ClassVar[str] = "indexing/gpu_gather.mako:elements"
    holds_offsets: ClassVar[bool] = True
    pack: Pack

    @property
    def work(self) -> int:
        """Twice as many where each is only a few bytes, and its offsets are cheap."""
        return min(
            super().work * (2 if self.pack.bytes <= 4 and not self.p.has_costly_offsets else 1), 64
        )

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.p.gather_buffers(self.pack.dtype)


def gathers(settings: Settings, p: Problem, bits: DType) -> Iterator[Variant]:
    if p.by_element and p.inner.size != 1 and not p.general:
        slab, why = (
            SlabGather(settings, p, bits),
            "the rows are read often, and fit a group's memory",
        )
        pays = all_of(slab.pays, p.length <= p.positions.size * 2)
        yield p.variant("slab", slab.fits, why, slab.launch(p.label("slab")), preferred=pays)
    packed, packs_fit = p.in_packs(bits, ["data", "out"])
    pack = Pack(bits, packed.pack_size, is_opaque=True)
    why = f"a slice is a whole number of {pack.bytes}-byte packs"
    yield p.variant("packs", packs_fit, why, Elements(settings, packed, pack).launch(packed.form))
    launch = Elements(settings, _in_order(p), Pack(bits, 1)).launch(p.label("elements"))
    yield p.variant("elements", True, "one output for each index read", launch)


def _in_order(p: Problem) -> Problem:
    """A thread needs only its elements' offsets, so it need not tell positions from the rest."""
    if p.in_order is None:
        return p
    return replace(p, outer=Span.of("outer", []), positions=p.in_order, inner=Span.of("inner", []))
