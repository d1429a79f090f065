"""The `gpu` schedule: the segments' tiles reduce, and then a thread scales a few packs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from opsmith.ops.family import Settings
from opsmith.ops.segments import gpu as segments
from opsmith.ops.segments import gpu_kernels as kernels
from opsmith.ops.softmax.problem import Softmax, SoftmaxKeys
from opsmith.plan.code import Pack
from opsmith.plan.expr import any_of, equal
from opsmith.plan.model import BAD_INDEX, Buffer, Signature, Variant, buffers_of, empty_variant


@dataclass(frozen=True)
class Tiles(kernels.Tiles):
    template: ClassVar[str] = "softmax/gpu_tiles.mako:reduce_tile"


@dataclass(frozen=True)
class Join(kernels.Join):
    template: ClassVar[str] = "softmax/gpu_join.mako:join"


@dataclass(frozen=True)
class Scale(kernels.Spread):
    template: ClassVar[str] = "softmax/gpu.mako:scale"
    p: Softmax

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        statistics = (array.read for array in self.p.statistics)
        return *self.inputs, *statistics, *buffers_of((), (self.p.out,)), BAD_INDEX


def _variants(keys: SoftmaxKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Softmax.from_keys(keys)
    yield empty_variant(equal(p.out.count, 0))
    packings, has_none = segments.packings_of(p), equal(p.segments, 0)
    for name, _, pack, fits, why in packings:
        # The gradient's terms are products, which are not rounded to a half.
        terms = Pack(p.combiner.accumulator, pack.size) if p.is_gradient else pack
        tiles = Tiles(settings, p, terms, segments.widest_packs(p, packings))
        join = Join(settings, p, replace(terms, size=1), tiles)
        steps = (
            tiles.launch(name, skip=has_none),
            join.launch("join", skip=any_of(has_none, equal(tiles.tiles, 1))),
            Scale(settings, p, pack).launch(f"scale_{name}"),
        )
        yield Variant(name, fits, why, steps, (*tiles.summaries, *p.statistics), p.describe())


SCHEDULER = replace(segments.SCHEDULER, variants=_variants)
