"""The `gpu` schedules: neighbouring work-items take neighbouring elements."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from opsmith.dtypes import INDEX
from opsmith.ops.family import Scheduler
from opsmith.ops.indexing.combiner import Combiner
from opsmith.ops.indexing.keys import GatherKeys, IndexingKeys
from opsmith.ops.indexing.problem import Problem, picked_count
from opsmith.ops.indexing.signature import problems
from opsmith.ops.indexing.sorting import radix_sort
from opsmith.ops.launching import GROUP_SIZE, LOCAL_BYTES, PACK_BYTES, flat_launch
from opsmith.plan.expr import Value, all_of, any_of, clamp, equal, maximum, named
from opsmith.plan.model import (
    IN_PLACE,
    UNITS,
    Buffer,
    Kernel,
    Launch,
    Scratch,
    Signature,
    Variant,
    empty_variant,
)

_RUN = 128  # sorted updates that one work-item sums when they all share a destination


@dataclass(frozen=True)
class _Builder:
    problem: Problem
    settings: Mapping[str, int]

    def launch(
        self, name: str, about: str, buffers: tuple[Buffer, ...], count: Value, **more: Any
    ) -> Launch:
        """`name` is the template's file and def, as in "scatter:store"."""
        file, _, role = name.partition(":")
        return flat_launch(
            more.pop("label", self.problem.label(role)),
            f"indexing/gpu_{file}.mako:{role}",
            about,
            buffers,
            count=count,
            work=more.pop("work", self.settings["thread_work"]),
            settings=self.settings,
            p=self.problem,
            **more,
        )


def _variants(
    keys: IndexingKeys, signature: Signature, settings: Mapping[str, int]
) -> Iterator[Variant]:
    builders = [_Builder(problem, settings) for problem in problems(keys, signature)]
    nothing_picked = equal(picked_count(signature, keys), 0)
    if isinstance(keys, GatherKeys):
        yield empty_variant(nothing_picked)
        for builder in builders:
            yield from _gathers(builder, keys)
        return
    u = Combiner.of(keys)
    copy = _copy(builders[0], u)
    yield Variant("no_updates", nothing_picked, "the output is the data", (copy,), degenerate=True)
    for builder in builders:
        if u.how == "none":
            in_order = keys.deterministic or not keys.by_element
            yield _last_wins(builder, u) if in_order else _any_wins(builder, u)
        elif keys.deterministic and keys.dtype.is_float:  # integers commute exactly
            yield _sorted(builder, u)
        else:
            yield from _atomics(builder, u)


def _gathers(b: _Builder, keys: GatherKeys) -> Iterator[Variant]:
    p, bits = b.problem, keys.dtype.size_class
    buffers = (Buffer("data", bits), Buffer("out", bits, written=True), *p.indices)
    if not p.by_element and p.inner.stride("data") == 1 and p.inner.stride("out") == 1:
        lanes = PACK_BYTES // bits.size
        packs = named("packs", p.inner.size // lanes)
        count = named("count", p.outer.size * p.positions.size * packs)
        about = f"Copies slices {PACK_BYTES} bytes at a time."
        launch = b.launch("gather:packs", about, buffers, count, dtype=bits, packs=packs)
        why = f"a slice is a whole number of {PACK_BYTES}-byte packs"
        yield p.variant("packs", equal(p.inner.size % lanes, 0), why, launch)
    about = "Reads all of a work-item's elements before it writes any, so that the loads overlap."
    launch = b.launch("gather:elements", about, buffers, p.count, dtype=bits)
    yield p.variant("elements", True, "one output for each index read", launch)


def _copy(b: _Builder, u: Combiner, covered: Value = False) -> Launch:
    return b.launch(
        "scatter:copy",
        f"Starts the output as {'a copy of the data' if u.has_data else 'zeros'}.",
        u.ends,
        b.problem.whole.size,
        label="copy" if u.has_data else "clear",
        skip=any_of(covered, u.has_data and IN_PLACE),
        u=u,
    )


def _any_wins(b: _Builder, u: Combiner) -> Variant:
    p = b.problem
    buffers = (u.updates, Buffer("out", u.dtype, written=True), *p.indices)
    store = b.launch("scatter:store", "Stores each update.", buffers, p.count, u=u, claimed=False)
    return p.variant("store", True, "any one of duplicate updates may win", _copy(b, u), store)


def _last_wins(b: _Builder, u: Combiner) -> Variant:
    p = b.problem
    winners = Scratch("winners", INDEX, p.cells if p.by_element else p.length)
    claims = p.count if p.by_element else p.positions.size
    both = (winners.write, *p.indices)
    reset = b.launch("scatter:reset", "Resets the winner of each index in use.", both, claims)
    claim = b.launch("scatter:claim", "Finds the last position to hold each index.", both, claims)
    buffers = (u.updates, winners.read, Buffer("out", u.dtype, written=True), *p.indices)
    about = "Stores the updates that won."
    store = b.launch("scatter:store", about, buffers, p.count, u=u, claimed=True)
    why = "of duplicate updates the last wins, whole"
    return p.variant("last_wins", True, why, _copy(b, u), reset, claim, store, scratch=(winners,))


def _atomics(b: _Builder, u: Combiner) -> Iterator[Variant]:
    p = b.problem
    # Narrower types get 32-bit accumulators: an atomic on them could touch bytes past the end.
    direct = not u.counts and u.accumulator.size == u.dtype.size
    tables = () if direct else u.tables(p.cells)
    targets = tuple(table.write for table in tables) or (Buffer("out", u.accumulator, True),)
    buffers = (u.updates, *targets, *p.indices)
    before, after = [_copy(b, u, False if direct else p.covered)], []
    if not direct:
        before.append(b.launch("scatter:seed", "Empties the accumulators.", targets, p.cells, u=u))
        about = "Combines the accumulators with the data, and rounds once."
        ends = (*(table.read for table in tables), *u.ends)
        after.append(b.launch("scatter:finish", about, ends, p.cells, u=u))

    capacity = LOCAL_BYTES // 2 // (u.accumulator.size + 8 * u.counts)
    group, work = b.settings["group_size"], b.settings["thread_work"]
    # Each group must apply many more updates than the cells that it flushes.
    groups = named("groups", clamp(p.count // maximum(p.cells * 16, group * work), 1, UNITS * 8))
    kernel = Kernel(
        p.label("privatized"),
        "indexing/gpu_scatter.mako:privatized",
        "Accumulates in local memory, so that few atomics reach global memory.",
        buffers,
        group,
        {"p": p, "u": u, "direct": direct, "groups": groups, "capacity": capacity},
    )
    launch = Launch(kernel, groups, reach=p.count + groups * group * work)
    crowded = all_of(
        not p.general, p.length > 0, p.cells <= capacity, p.positions.size >= p.length * 32
    )
    why = "many updates contend for a table that fits local memory"
    yield p.variant("privatized", crowded, why, *before, launch, *after, scratch=tables)

    about = "Applies each update atomically."
    launch = b.launch("scatter:atomic", about, buffers, p.count, u=u, direct=direct)
    yield p.variant(
        "atomic", True, "updates may land in any order", *before, launch, *after, scratch=tables
    )


def _sorted(b: _Builder, u: Combiner) -> Variant:
    p = b.problem
    # Slices are sorted whole, and each lane of them is then summed on its own.
    entries, limit = (p.count, p.cells) if p.by_element else (p.positions.size, p.length)
    lanes = 1 if p.by_element else named("lanes", p.outer.size * p.inner.size)
    sort = radix_sort(entries, limit, b.settings["group_size"])
    runs = named("runs", entries // _RUN)
    run_totals = Scratch("run_totals", u.accumulator, runs * lanes)
    shared = {"u": u, "entries": entries, "limit": limit, "run": _RUN, "runs": runs, "work": 1}
    shared["start"] = sort.start
    ordered = (u.updates, sort.keys.read, sort.order.read)
    label = b.launch(
        "sorted:label",
        "Gives each update its destination as a key; a bad index sorts last.",
        (sort.keys.write, sort.order.write, *p.indices),
        entries,
        limit=limit,
    )
    presum = b.launch(
        "sorted:presum",
        "Combines each aligned run of updates that all share a destination.",
        (*ordered, run_totals.write),
        named("run_lanes", runs * lanes),
        **shared,
    )
    combine = b.launch(
        "sorted:combine",
        "The first update of each destination combines them all, in order.",
        (*ordered, run_totals.read, u.ends[-1]),
        p.count,
        **shared,
    )
    steps = (_copy(b, u), label, sort.passes, presum, combine)
    why = "a stable sort by destination fixes the order of the arithmetic"
    return p.variant("sorted", True, why, *steps, scratch=(*sort.scratch, run_totals))


SCHEDULER = Scheduler(_variants, (GROUP_SIZE,), thread_work=4)
