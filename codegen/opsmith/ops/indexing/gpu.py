"""The `gpu` schedules of gather and scatter: neighbouring threads take neighbouring elements."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.indexing.gpu_atomic import COUNTABLE, in_fixed_point, with_atomics
from opsmith.ops.indexing.gpu_gather import gathers
from opsmith.ops.indexing.gpu_scatter import (
    Claim,
    Copy,
    Few,
    Latest,
    Quantise,
    Reset,
    Store,
    Unique,
)
from opsmith.ops.indexing.gpu_sorted import in_sorted_order
from opsmith.ops.indexing.keys import GatherKeys, IndexingKeys, UpdatingKeys
from opsmith.ops.indexing.problem import Problem, picked_count, without_updates
from opsmith.ops.indexing.scatter import Scatter
from opsmith.ops.indexing.signature import problems
from opsmith.ops.launching import GROUP_SIZE, MOST_LANES, PACK_BYTES
from opsmith.plan.expr import all_of, any_of, equal, maximum, never
from opsmith.plan.model import Signature, Variant, empty_variant

_FEW = 64  # positions
_FEW_SLICES, _MOST_SLICES = 256, 1024  # that take a group each: on any device, and on a large one
_SORT_SETUP = 2**18  # positions that could be sorted in the time that its launches take


def _variants(keys: IndexingKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    forms = list(problems(keys, signature))
    if isinstance(keys, GatherKeys):
        yield empty_variant(equal(picked_count(signature, keys), 0))
        for p in forms:
            yield from gathers(settings, p, keys.read_dtype)
        return
    scatter = Scatter.of(keys)
    yield without_updates(signature, keys, Copy(settings, forms[-1], scatter).start())
    for p in forms:
        is_unique = isinstance(keys, UpdatingKeys) and keys.unique_indices
        if p.quantised:
            yield from _quantising(settings, p, scatter, is_unique)
            continue
        if is_unique:
            yield from _in_packs_first(_unique, settings, p, scatter)
            continue
        commutes = not keys.dtype.is_float or scatter.takes_float_extremes
        may_tear = settings.profile.has_only_words and scatter.dtype.size == 8
        if scatter.replaces and keys.by_element and not (keys.deterministic or may_tear):
            yield _any_wins(settings, p, scatter)
        elif scatter.replaces:
            if p.by_element:
                yield _few(settings, p, scatter)
            else:
                yield from _in_packs_first(_latest, settings, p, scatter)
            # The last of some slices is found with only a word for each row.
            words = p.length // maximum(p.slice_size, 1)
            yield replace(_sorted(settings, p, scatter), preferred=words // 16 > p.positions.size)
            yield from _in_packs_first(_last_wins, settings, p, scatter)
        elif keys.deterministic and not commutes:
            if scatter.has_data:
                yield _few(settings, p, scatter)
            if scatter.sums_floats and not settings.profile.has_only_words:
                yield from in_fixed_point(settings, p, scatter)
            yield from _in_packs_first(_sorted, settings, p, scatter)
        else:
            if scatter.needs_tables:
                yield from _without_tables(settings, p, scatter)
            yield from with_atomics(settings, p, scatter)


def _in_packs_first(
    make: Callable[[Settings, Problem, Scatter], Variant],
    settings: Settings,
    p: Problem,
    scatter: Scatter,
) -> Iterator[Variant]:
    most = PACK_BYTES if scatter.replaces else MOST_LANES
    packed, fits = p.in_packs(scatter.widest, ["updates", *p.axis_stride], most)
    if not never(fits):
        variant = make(settings, replace(packed, guard=all_of(p.guard, fits)), scatter)
        yield replace(variant, why=f"{variant.why}; slices move {packed.pack_size} at a time")
    yield make(settings, p, scatter)


def _without_tables(settings: Settings, p: Problem, scatter: Scatter) -> Iterator[Variant]:
    """In place of a table of every destination: time and scratch follow the updates."""
    # Atomics add one update at a time, so a mean of more would lose count.
    stalls = scatter.averages and scatter.sums_floats
    pays = any_of(
        scatter.has_data and p.is_sparse,
        not p.by_element and p.cells // 16 > p.positions.size + _SORT_SETUP,
        all_of(stalls, p.positions.size >= COUNTABLE),
    )
    if scatter.has_data:
        yield _few(settings, p, scatter)
    for variant in _in_packs_first(_sorted, settings, p, scatter):
        yield replace(variant, preferred=pays)


def _few(settings: Settings, p: Problem, scatter: Scatter) -> Variant:
    steps = Copy(settings, p, scatter).start(), Few(settings, p, scatter).launch(p.label("few"))
    why, pays = "there are few updates, so each looks at all others", p.positions.size <= _FEW
    return p.variant("few", True, why, *steps, preferred=all_of(pays, p.is_sparse))


def _latest(settings: Settings, p: Problem, scatter: Scatter) -> Variant:
    steps = Copy(settings, p, scatter).start(), Latest(settings, p, scatter).launch(p.label("few"))
    are_resident = all_of(p.entries <= _MOST_SLICES, p.entries <= settings.profile.units * 8)
    why = "there are few slices, so each looks at the later ones"
    pays = any_of(p.entries <= _FEW_SLICES, are_resident)
    return p.variant("few", True, why, *steps, preferred=pays)


def _sorted(settings: Settings, p: Problem, scatter: Scatter) -> Variant:
    return in_sorted_order(settings, p, scatter, Copy(settings, p, scatter).start())


def _unique(settings: Settings, p: Problem, scatter: Scatter) -> Variant:
    kind = Unique if scatter.reads_data else Store
    steps = Copy(settings, p, scatter).start(), kind(settings, p, scatter).launch(p.label("unique"))
    return p.variant("unique", True, "no two updates land in one place", *steps)


def _any_wins(settings: Settings, p: Problem, scatter: Scatter) -> Variant:
    store = Store(settings, p, scatter, is_raced=True)
    steps = Copy(settings, p, scatter).start(), store.launch(p.label("store"))
    return p.variant("store", True, "any one of duplicate updates may win", *steps)


def _last_wins(settings: Settings, p: Problem, scatter: Scatter) -> Variant:
    return _claimed(Store(settings, p, scatter, is_claimed=True))


def _claimed(store: Store) -> Variant:
    given = _, p, _ = store.settings, store.p, store.scatter
    return p.variant(
        "last_wins",
        True,
        "of duplicate updates the last wins, whole",
        Copy(*given).start(),
        Reset(*given).launch(p.label("reset")),
        Claim(*given).launch(p.label("claim")),
        store.launch(p.label("store")),
        scratch=(store.winners,),
    )


def _quantising(
    settings: Settings, p: Problem, scatter: Scatter, is_unique: bool
) -> Iterator[Variant]:
    packed, fits = p.in_packs(scatter.update_dtype, ["updates"])
    assert p.quantised
    rows, is_aligned = p.quantised.aligned(packed.pack_size, p.row_steps("out"))
    aligned = replace(p, form=packed.form, guard=all_of(p.guard, fits, is_aligned), quantised=rows)
    for own, size in ((aligned, packed.pack_size), (p, 1)):
        store = Quantise(settings, own, scatter, not is_unique, loaded=size)
        if is_unique:
            launches = Copy(settings, own, scatter).start(), store.launch(own.label("unique"))
            yield own.variant("unique", True, "a thread packs one block of a row", *launches)
        else:
            yield _claimed(store)


SCHEDULER = Scheduler(_variants, (GROUP_SIZE,), thread_work=4)
