"""The `gpu` schedules of gather and scatter: neighbouring threads take neighbouring elements."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opsmith.dtypes import FLOAT32
from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.indexing.gpu_gather import gathers
from opsmith.ops.indexing.gpu_scatter import (
    Atomic,
    Claim,
    Copy,
    Few,
    Finish,
    Privatized,
    Reset,
    Seed,
    Store,
)
from opsmith.ops.indexing.gpu_slab import SlabScatter
from opsmith.ops.indexing.gpu_sorted import in_sorted_order
from opsmith.ops.indexing.keys import GatherKeys, IndexingKeys
from opsmith.ops.indexing.problem import Problem, picked_count, without_updates
from opsmith.ops.indexing.scatter import Scatter
from opsmith.ops.indexing.signature import problems
from opsmith.ops.launching import GROUP_SIZE
from opsmith.plan.expr import Value, all_of, any_of, equal
from opsmith.plan.model import IN_PLACE, Launch, Signature, Variant, empty_variant

_FEW = 64  # positions
_COUNTABLE = 2**24  # by adding ones to a float32


def _variants(keys: IndexingKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    forms = list(problems(keys, signature))
    if isinstance(keys, GatherKeys):
        yield empty_variant(equal(picked_count(signature, keys), 0))
        for p in forms:
            yield from gathers(settings, p, keys.dtype.size_class)
        return
    scatter = Scatter.of(keys)
    yield without_updates(signature, keys, _copy(settings, forms[0], scatter))
    for p in forms:
        is_ordered = keys.deterministic and keys.dtype.is_float  # integers commute exactly
        if scatter.replaces and keys.by_element and not keys.deterministic:
            yield _any_wins(settings, p, scatter)
            continue
        if scatter.has_data and (
            is_ordered or scatter.replaces or Atomic(settings, p, scatter).tables
        ):
            yield from _sparse(settings, p, scatter, sorts=scatter.replaces or not is_ordered)
        if scatter.replaces:
            yield _last_wins(settings, p, scatter)
        elif is_ordered:
            yield in_sorted_order(settings, p, scatter, _copy(settings, p, scatter))
        else:
            yield from _atomics(settings, p, scatter)


def _sparse(settings: Settings, p: Problem, scatter: Scatter, sorts: bool) -> Iterator[Variant]:
    """In place of a table of every destination: time and scratch follow the updates."""
    copy, why = _copy(settings, p, scatter), "there are few updates, so each looks at all others"
    few = Few(settings, p, scatter).launch(p.label("few"))
    yield p.variant(
        "few", True, why, copy, few, preferred=all_of(p.positions.size <= _FEW, p.is_sparse)
    )
    if sorts:
        # The last of some slices is found with only a word for each row.
        weight = p.outer.size * p.inner.size if scatter.replaces and not p.by_element else 1
        pays = p.length // 16 > p.positions.size * weight
        # Atomics add one update at a time, so a mean of more would lose count.
        stalls = scatter.combiner.averages and scatter.wide == FLOAT32
        pays = any_of(pays, all_of(stalls, p.positions.size >= _COUNTABLE))
        yield replace(in_sorted_order(settings, p, scatter, copy), preferred=pays)


def _copy(settings: Settings, p: Problem, scatter: Scatter, covered: Value = False) -> Launch:
    skip = any_of(covered, scatter.has_data and IN_PLACE)
    return Copy(settings, p, scatter).launch("copy" if scatter.has_data else "clear", skip)


def _any_wins(settings: Settings, p: Problem, scatter: Scatter) -> Variant:
    steps = _copy(settings, p, scatter), Store(settings, p, scatter).launch(p.label("store"))
    return p.variant("store", True, "any one of duplicate updates may win", *steps)


def _last_wins(settings: Settings, p: Problem, scatter: Scatter) -> Variant:
    store = Store(settings, p, scatter, is_claimed=True)
    return p.variant(
        "last_wins",
        True,
        "of duplicate updates the last wins, whole",
        _copy(settings, p, scatter),
        Reset(settings, p, scatter).launch(p.label("reset")),
        Claim(settings, p, scatter).launch(p.label("claim")),
        store.launch(p.label("store")),
        scratch=(store.winners,),
    )


def _atomics(settings: Settings, p: Problem, scatter: Scatter) -> Iterator[Variant]:
    given = settings, p, scatter

    def variant(
        name: str, k: Atomic, why: str, serves: Value = True, pays: Value = True
    ) -> Variant:
        steps, prefix = [k.launch(p.label(name))], "paired_" * k.is_paired
        if k.tables:
            steps.insert(0, Seed(*given, k.is_paired).launch(p.label(f"{prefix}seed")))
            steps.append(Finish(*given, k.is_paired).launch(p.label(f"{prefix}finish")))
        copy = _copy(*given, p.covered if k.tables else False)
        return p.variant(name, serves, why, copy, *steps, scratch=k.tables, preferred=pays)

    if not p.general:
        slab, why = (
            SlabScatter(*given),
            "a group can hold the whole axis, so no global atomic is needed",
        )
        # Sparse updates are cheaper applied where they land, above all in place.
        is_dense = not scatter.has_data or p.length <= p.positions.size * 8
        steps = _copy(*given, p.covered), slab.launch(p.label("slab"))
        yield p.variant("slab", slab.fits, why, *steps, preferred=all_of(slab.pays, is_dense))
        own, why = Privatized(*given), "many updates contend for a table that a group can hold"
        fits = all_of(p.length > 0, p.cells <= own.most_cells)
        yield variant("privatized", own, why, fits, p.positions.size >= p.length * 32)
    if scatter.combiner.averages and scatter.wide == FLOAT32 and p.by_element and not p.general:
        why = "a float counts exactly this far, so a total and its count can share a sector"
        yield variant("paired", Atomic(*given, is_paired=True), why, p.positions.size <= _COUNTABLE)
    yield variant("atomic", Atomic(*given), "updates may land in any order")


SCHEDULER = Scheduler(_variants, (GROUP_SIZE,), thread_work=4)
