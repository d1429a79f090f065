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
from opsmith.ops.quantised.keys import BYTE
from opsmith.plan.code import Pack
from opsmith.plan.dims import Span
from opsmith.plan.expr import Value, all_of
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
        return self.p.gather_buffers(BYTE if self.p.quantised else self.pack.dtype)

    @property
    def converts(self) -> bool:
        return self.p.out_dtype not in (None, self.pack.dtype)

    @property
    def width(self) -> Value:
        """Of a slice, in the tensor's own elements."""
        return self.p.inner.size * self.pack.size


def gathers(settings: Settings, p: Problem, bits: DType) -> Iterator[Variant]:
    if p.by_element and p.inner.size != 1 and not p.general:
        slab, why = (
            SlabGather(settings, p, bits),
            "the rows are read often, and fit a group's memory",
        )
        pays = all_of(slab.pays, p.length <= p.positions.size * 2)
        yield p.variant("slab", slab.fits, why, slab.launch(p.label("slab")), preferred=pays)
    # A pack fills 16 bytes on its wider side, so that neighbouring threads leave no gaps.
    widest = max(bits, p.out_dtype or bits, key=lambda dtype: dtype.size)
    held = widest if p.quantised else bits
    packed, packs_fit = p.in_packs(widest, ["out"] if p.quantised else ["data", "out"])
    if p.quantised:
        rows, is_aligned = p.quantised.aligned(packed.pack_size, p.row_steps("data"))
        packed, packs_fit = replace(packed, quantised=rows), all_of(packs_fit, is_aligned)
    pack = Pack(held, packed.pack_size, is_opaque=p.out_dtype is None)
    why = f"a slice is a whole number of {pack.size * widest.size}-byte packs"
    yield p.variant("packs", packs_fit, why, Elements(settings, packed, pack).launch(packed.form))
    launch = Elements(settings, _in_order(p), Pack(held, 1)).launch(p.label("elements"))
    yield p.variant("elements", True, "one output for each index read", launch)


def _in_order(p: Problem) -> Problem:
    """A thread needs only its elements' offsets, so it need not tell positions from the rest."""
    if p.in_order is None:
        return p
    return replace(p, outer=Span.of("outer", []), positions=p.in_order, inner=Span.of("inner", []))
