"""The `cpu` schedules of gather and scatter."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from opsmith.ops.family import Knob, Scheduler
from opsmith.ops.indexing.combiner import Combiner
from opsmith.ops.indexing.cpu_builder import LINE, Builder
from opsmith.ops.indexing.cpu_gather import gathers
from opsmith.ops.indexing.cpu_scatter import copy_launch, scatters
from opsmith.ops.indexing.keys import GatherKeys, IndexingKeys
from opsmith.ops.indexing.problem import Problem, picked_count
from opsmith.ops.indexing.signature import problems
from opsmith.ops.launching import (
    ITEMS_PER_CORE,
    STREAM_KIB,
    streams,
)
from opsmith.plan.expr import (
    Value,
    all_of,
    equal,
    named,
)
from opsmith.plan.model import (
    Signature,
    Variant,
    empty_variant,
)

TILE_KIB = Knob("tile_kib", 256, (16, 32, 64, 128, 256, 512), "size of a work-item's private tile")


def _variants(
    keys: IndexingKeys, signature: Signature, settings: Mapping[str, int]
) -> Iterator[Variant]:
    large = streams(signature.outputs[0].count * keys.dtype.size, settings)

    def streaming(p: Problem) -> Value:
        """A short run is mostly partial cache lines, which cannot be streamed."""
        row = p.positions.size if isinstance(keys, GatherKeys) else p.length
        run = (row if p.inner.size == 1 else p.inner.size) * keys.dtype.size
        return named("streams_runs", all_of(large, run >= 8 * LINE))

    builders = [Builder(p, settings, streaming(p)) for p in problems(keys, signature)]
    nothing_picked = equal(picked_count(signature, keys), 0)
    if isinstance(keys, GatherKeys):
        yield empty_variant(nothing_picked)
        for builder in builders:
            yield from gathers(builder, keys)
    else:
        combiner = Combiner.of(keys)
        copy = copy_launch(builders[0], combiner, covered=False)
        yield Variant(
            "no_updates", nothing_picked, "the output is the data", (copy,), degenerate=True
        )
        for builder in builders:
            yield from scatters(builder, combiner)


SCHEDULER = Scheduler(_variants, (ITEMS_PER_CORE, STREAM_KIB, TILE_KIB), thread_work=4)
