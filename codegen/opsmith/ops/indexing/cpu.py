"""The `cpu` schedules of gather and scatter."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opsmith.ops.family import Knob, Scheduler, Settings
from opsmith.ops.indexing.cpu_chains import Link, Slices
from opsmith.ops.indexing.cpu_gather import gathers
from opsmith.ops.indexing.cpu_scatter import Copy, Ranges, Tiles
from opsmith.ops.indexing.cpu_sparse import Apply, Hash
from opsmith.ops.indexing.cpu_split import Merge, Partial
from opsmith.ops.indexing.keys import GatherKeys, IndexingKeys
from opsmith.ops.indexing.problem import Problem, picked_count, without_updates
from opsmith.ops.indexing.scatter import Scatter
from opsmith.ops.indexing.signature import problems
from opsmith.ops.launching import ITEMS_PER_CORE, LINE, STREAM_KIB
from opsmith.plan.expr import Value, all_of, any_of, equal, maximum, named, negate
from opsmith.plan.model import IN_PLACE, Launch, Signature, Variant, empty_variant

TILE_KIB = Knob("tile_kib", 256, (16, 32, 64, 128, 256, 512), "size of a work-item's private tile")


def _variants(keys: IndexingKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    is_large = signature.outputs[0].count * keys.dtype.size >= settings["stream_kib"] * 1024

    def streaming(p: Problem) -> Value:
        """A short run is mostly partial cache lines, which cannot be streamed."""
        row = p.positions.size if isinstance(keys, GatherKeys) else p.length
        run = (row if p.inner.size == 1 else p.inner.size) * keys.dtype.size
        return named("streaming", all_of(named("is_large", is_large), run >= 8 * LINE))

    forms = list(problems(keys, signature))
    if isinstance(keys, GatherKeys):
        yield empty_variant(equal(picked_count(signature, keys), 0))
        for p in forms:
            yield from gathers(settings, p, streaming(p), keys.dtype.size_class)
        return
    scatter = Scatter.of(keys)
    yield without_updates(signature, keys, _copy(settings, forms[0], scatter, covered=False))
    for p in forms:
        yield from _scatters(settings, p, streaming(p), scatter)


def _copy(settings: Settings, p: Problem, scatter: Scatter, covered: Value) -> Launch:
    name, skip = (
        "copy" if scatter.has_data else "clear",
        any_of(covered, scatter.has_data and IN_PLACE),
    )
    return Copy(settings, p, False, scatter).launch(name, skip)


def _scatters(
    settings: Settings, p: Problem, streaming: Value, scatter: Scatter
) -> Iterator[Variant]:
    given, copy = (settings, p, streaming), _copy(settings, p, scatter, p.covered)
    positions, inner = p.positions.size, p.inner.size
    if scatter.has_data and not scatter.stepwise:
        chains, why = Hash(*given, scatter), "updates are sparse, so a hash table finds duplicates"
        steps = chains.launch(p.label("hash")), Apply(*given, scatter).launch(p.label("apply"))
        whole = _copy(settings, p, scatter, covered=False)
        yield p.variant(
            "hashed", True, why, whole, *steps, scratch=chains.lists, preferred=p.is_sparse
        )
    if not p.general:
        # A part's last update counts only if there was one.
        counted = replace(scatter, include_self=False) if scatter.replaces else scatter
        partial = Partial(*given, counted)
        few_owners = inner <= 256 if p.by_element else p.length * inner <= 2**18
        yield p.variant(
            "split",
            p.length > 0,
            "many updates share few destinations, so each core fills its own table",
            copy,
            partial.launch(p.label("partial")),
            Merge(*given, counted).launch(p.label("merge")),
            scratch=partial.tables,
            preferred=all_of(
                positions >= maximum(p.length * 8, 512), p.outer.size < 16, few_owners
            ),
        )
    if not p.general and not p.by_element and inner != 1:
        link = Link(*given, scatter)
        # Chains are read out of order, which pays only for long slices, or to save a table.
        least = (8 if scatter.stepwise else 2) * LINE
        is_dense = not scatter.has_data or negate(p.is_sparse)
        yield p.variant(
            "linked",
            True,
            "slices are long, so ordering them costs little and each output is written once",
            link.launch(p.label("link")),
            Slices(*given, scatter).launch(p.label("slices")),
            scratch=link.lists,
            preferred=all_of(inner * scatter.dtype.size >= least, is_dense),
        )
    elif not p.general:
        tiles, why = Tiles(*given, scatter), "the axis fits a private tile"
        # Sparse updates are cheaper applied where they land, above all in place.
        pays = not tiles.starts_from_data or p.length <= positions * 16
        yield p.variant(
            "tiles", tiles.fits, why, copy, tiles.launch(p.label("tiles")), preferred=pays
        )
    ranges, why = Ranges(*given, scatter), "any size: each work-item owns a range of destinations"
    yield p.variant(
        "ranges", True, why, copy, ranges.launch(p.label("ranges")), scratch=ranges.tables
    )


SCHEDULER = Scheduler(_variants, (ITEMS_PER_CORE, STREAM_KIB, TILE_KIB), thread_work=4)
