"""The `cpu` schedules of gather and scatter."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opsmith.ops.family import Knob, Scheduler, Settings
from opsmith.ops.indexing.cpu_bins import Bins, List
from opsmith.ops.indexing.cpu_chains import Link, Slices
from opsmith.ops.indexing.cpu_direct import Claim, Store
from opsmith.ops.indexing.cpu_gather import gathers
from opsmith.ops.indexing.cpu_scatter import Copy, Ranges, Tiles
from opsmith.ops.indexing.cpu_sparse import Apply, Hash
from opsmith.ops.indexing.cpu_split import Merge, Partial
from opsmith.ops.indexing.keys import GatherKeys, IndexingKeys, UpdatingKeys
from opsmith.ops.indexing.problem import Problem, picked_count, without_updates
from opsmith.ops.indexing.scatter import Scatter
from opsmith.ops.indexing.signature import problems
from opsmith.ops.launching import CORES, ITEMS_PER_CORE, LINE, STREAM_KIB
from opsmith.plan.expr import Value, all_of, any_of, equal, named, negate, never
from opsmith.plan.model import IN_PLACE, Launch, Signature, Variant, empty_variant

TILE_KIB = Knob("tile_kib", 256, (16, 32, 64, 128, 256, 512), "size of a work-item's private tile")
_WORTH_LINKING = 4 << 20  # bytes of output, which a core's cache could not hold between two passes


def _variants(keys: IndexingKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    out = signature.outputs[0]
    # Where little is read for each byte written, the cache has room for a larger output.
    widens = isinstance(keys, GatherKeys) and keys.read_dtype.size < out.dtype.size
    is_large = out.count * out.dtype.size >= settings["stream_kib"] * (4096 if widens else 1024)

    def streaming(p: Problem) -> Value:
        """A short run is mostly partial cache lines, which cannot be streamed."""
        row = p.positions.size if isinstance(keys, GatherKeys) else p.length
        run = (row if p.inner.size == 1 else p.inner.size) * out.dtype.size
        # In place, the output's lines have just been read.
        is_apart = not signature.replaces_input or negate(IN_PLACE)
        is_long = run >= 8 * LINE
        if p.out_dtype and out.view is None:  # converted runs leave in parts, which join up
            is_long = any_of(is_long, equal(run % (2 * LINE), 0))
        return named("streaming", all_of(named("is_large", is_large), is_long, is_apart))

    forms = list(problems(keys, signature))
    if isinstance(keys, GatherKeys):
        yield empty_variant(equal(picked_count(signature, keys), 0))
        for p in forms:
            yield from gathers(settings, p, streaming(p), keys.read_dtype)
        return
    scatter = Scatter.of(keys)
    yield without_updates(signature, keys, _copy(settings, forms[-1], scatter, covered=False))
    for p in forms:
        if scatter.replaces and scatter.converted and not p.by_element:
            usual = [_last_wins(settings, p, scatter)]
        else:
            usual = list(_scatters(settings, p, streaming(p), scatter))
        is_unique = isinstance(keys, UpdatingKeys) and keys.unique_indices
        yield from _unique(settings, p, scatter, usual) if is_unique else usual


def _copy(settings: Settings, p: Problem, scatter: Scatter, covered: Value) -> Launch:
    skip = any_of(covered, scatter.has_data and IN_PLACE)
    return Copy(settings, p, False, scatter).launch(p.copy_name(scatter.has_data), skip)


def _replaces_much(settings: Settings, p: Problem, scatter: Scatter) -> Value:
    """Whether slices that are only written should bypass the cache, in place too."""
    size = scatter.dtype.size
    is_large = p.count * size >= settings["stream_kib"] * 1024
    return named("streaming", all_of(is_large, p.inner.size * size >= 8 * LINE))


def _unique(
    settings: Settings, p: Problem, scatter: Scatter, usual: list[Variant]
) -> Iterator[Variant]:
    """The usual variants serve too. Those that write each output once can beat a copy and this."""
    is_apart = not scatter.has_data or negate(IN_PLACE)
    may_pay = {
        p.label("tiles"): p.inner.size != 1,
        p.label("linked"): all_of(is_apart, p.cells * scatter.dtype.size >= _WORTH_LINKING),
    }
    for variant in usual:
        pays = all_of(may_pay.get(variant.name, False), variant.preferred)
        yield replace(variant, preferred=pays)
    store = Store(settings, p, _replaces_much(settings, p, scatter), scatter).launch(
        p.label("unique")
    )
    whole = _copy(settings, p, scatter, covered=False)
    yield p.variant("unique", True, "no two updates land in one place", whole, store)


def _last_wins(settings: Settings, p: Problem, scatter: Scatter) -> Variant:
    store = Store(settings, p, _replaces_much(settings, p, scatter), scatter, is_claimed=True)
    return p.variant(
        "last_wins",
        True,
        "of duplicate updates only the last is converted",
        _copy(settings, p, scatter, covered=False),
        Claim(settings, p, False, scatter).launch(p.label("claim")),
        store.launch(p.label("store")),
        scratch=(store.winners,),
    )


def _tiles(settings: Settings, p: Problem, streaming: Value, scatter: Scatter) -> Variant:
    tiles, positions = Tiles(settings, p, streaming, scatter), p.positions.size
    # Sparse updates are cheaper applied where they land, above all in place.
    pays = not (scatter.stepwise and scatter.has_data) or p.length <= positions * 16
    # So are those of a short row, whose copy to a tile would cost as much as they do.
    is_short_row = all_of(scatter.stepwise, p.inner.size == 1, p.length <= 16, positions <= 16)
    steps = _copy(settings, p, scatter, p.covered), tiles.launch(p.label("tiles"))
    why, pays = "the axis fits a private tile", all_of(pays, negate(is_short_row))
    return p.variant("tiles", tiles.fits, why, *steps, preferred=pays)


def _scatters(
    settings: Settings, p: Problem, streaming: Value, scatter: Scatter
) -> Iterator[Variant]:
    given, copy = (settings, p, streaming), _copy(settings, p, scatter, p.covered)
    positions, inner = p.positions.size, p.inner.size
    ranges, bins = Ranges(*given, scatter), Bins(*given, scatter)
    needs_table = any_of(not scatter.stepwise, ranges.may_be_long)
    has_long_slices = not p.by_element and inner * scatter.dtype.size >= 8 * LINE
    # Cores that share out the columns of a few long rows would each fetch the others' too.
    shares_rows = all_of(has_long_slices, not scatter.replaces, ranges.tiles > 1)
    if scatter.has_data and not never(any_of(needs_table, shares_rows)):
        chains, why = Hash(*given, scatter), "updates are sparse, so a hash table finds duplicates"
        steps = chains.launch(p.label("hash")), Apply(*given, scatter).launch(p.label("apply"))
        whole = _copy(settings, p, scatter, covered=False)
        # Bins are quicker than hashing, if they can work in place and few would be empty.
        bins_lose = any_of(p.general, not scatter.stepwise, has_long_slices, bins.bins > positions)
        pays = all_of(p.is_sparse, any_of(all_of(needs_table, bins_lose), shares_rows))
        yield p.variant("hashed", True, why, whole, *steps, scratch=chains.lists, preferred=pays)
    if not p.general:
        yield _split(settings, p, scatter, copy)
    if not p.by_element and inner != 1 and (not p.general or ranges.is_dense("updates")):
        link = Link(*given, scatter)
        is_dense = not scatter.has_data or negate(p.is_sparse)
        yield p.variant(
            "linked",
            True,
            "slices are long, so ordering them costs little and each output is written once",
            link.launch(p.label("link")),
            Slices(*given, scatter).launch(p.label("slices")),
            scratch=link.lists,
            preferred=all_of(has_long_slices, is_dense),
        )
    elif not p.general:
        yield _tiles(*given, scatter)
    if not p.general:
        are_few = all_of(ranges.tasks < CORES // 2, p.count >= settings.profile.item_elements * 4)
        yield p.variant(
            "binned",
            True,
            "the columns make few tasks, so the updates are sorted into bins of rows",
            copy,
            List(*given, scatter).launch(p.label("list")),
            bins.launch(p.label("bins")),
            scratch=bins.lists,
            preferred=any_of(are_few, all_of(needs_table, p.is_sparse)),
        )
    why = "any size: each work-item owns a range of columns"
    yield p.variant(
        "ranges", True, why, copy, ranges.launch(p.label("ranges")), scratch=ranges.tables
    )


def _split(settings: Settings, p: Problem, scatter: Scatter, copy: Launch) -> Variant:
    # A part's last update counts only if there was one.
    counted = replace(scatter, include_self=False) if scatter.replaces else scatter
    partial = Partial(settings, p, False, counted)
    return p.variant(
        "split",
        p.length > 0,
        "many updates share few destinations, so each part of them fills its own table",
        copy,
        replace(partial, in_blocks=True).launch(p.label("blocks"), negate(partial.suits_blocks)),
        partial.launch(p.label("partial"), partial.suits_blocks),
        Merge(settings, p, False, counted).launch(p.label("merge")),
        scratch=partial.own_tables,
        preferred=partial.pays,
    )


SCHEDULER = Scheduler(_variants, (ITEMS_PER_CORE, STREAM_KIB, TILE_KIB), thread_work=4)
