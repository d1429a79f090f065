"""The `cpu` scatters: each work-item owns its destinations, so nothing is atomic."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opsmith.dtypes import INDEX
from opsmith.ops.indexing.combiner import Combiner
from opsmith.ops.indexing.cpu_builder import BLOCK, LINE, Builder
from opsmith.ops.launching import (
    MIN_ITEM_ELEMENTS,
    task_launch,
)
from opsmith.plan.expr import (
    Value,
    all_of,
    any_of,
    ceil_div,
    clamp,
    maximum,
    minimum,
    named,
)
from opsmith.plan.model import (
    IN_PLACE,
    UNITS,
    Launch,
    Scratch,
    Variant,
)

_SLICE_CHUNK = 8192  # columns of one slice that make a task
_PIECE_BYTES = 512  # of those, combined at a time
_CACHE = 256 << 10  # bytes that any core's own cache holds


def copy_launch(b: Builder, combiner: Combiner, covered: Value) -> Launch:
    whole = b.problem.whole
    chunk = MIN_ITEM_ELEMENTS
    return task_launch(
        "copy" if combiner.has_data else "clear",
        "indexing/cpu_scatter.mako:copy",
        "Sets what no update can reach.",
        combiner.ends,
        tasks=ceil_div(whole.size, chunk),
        task_elements=chunk,
        reach=0,
        settings=b.settings,
        skip=any_of(covered, combiner.has_data and IN_PLACE),
        whole=whole,
        chunk=chunk,
        u=combiner,
    )


def scatters(b: Builder, u: Combiner) -> Iterator[Variant]:
    p = b.problem
    copy = copy_launch(b, u, p.covered)
    if not p.general:
        yield _split(b, u, copy)
        if not p.by_element and p.inner.size != 1:
            yield _linked(b, u)
        if p.by_element or p.inner.size == 1:
            yield _tiled(b, u, copy)
    yield _ranged(b, u, copy)


def _split(b: Builder, u: Combiner, copy: Launch) -> Variant:
    p = b.problem
    outer, positions, inner = p.outer.size, p.positions.size, p.inner.size
    if u.how == "none":  # a part's last update counts only if there was one
        u = replace(u, include_self=False)
    parts = named(
        "parts", clamp(ceil_div(UNITS, maximum(outer, 1)), 1, positions // maximum(p.length * 4, 1))
    )
    # Rounded up so that two cores never write one cache line.
    pitch = named("table_pitch", ceil_div(p.length * inner, LINE) * LINE)
    tables = u.tables(outer * parts * pitch)
    shared = {"u": u, "parts": parts, "pitch": pitch}
    accumulate = b.launch(
        "scatter:partial",
        "Applies one part of the updates to a table of its own.",
        (u.updates, *(table.write for table in tables), *p.indices),
        tasks=outer * parts,
        task_elements=positions // parts * inner,
        uncached=named("uncached", all_of(p.by_element, pitch * u.accumulator.size > _CACHE)),
        lead=named("lead", ceil_div(32, inner)),
        part_size=named("part_size", ceil_div(positions, parts)),
        **shared,
    )
    merge = b.launch(
        "scatter:merge",
        "Merges the parts' tables, in order.",
        (*(table.read for table in tables), *u.ends),
        tasks=outer * p.length,
        task_elements=inner * parts,
        **shared,
    )
    guard = all_of(p.length > 0, positions >= maximum(p.length * 8, 512), outer < 16)
    few_owners = inner <= 256 if p.by_element else p.length * inner <= 2**18
    why = "many updates share few destinations, so each core fills its own table"
    return p.variant(
        "split", all_of(guard, few_owners), why, copy, accumulate, merge, scratch=tables
    )


def _linked(b: Builder, u: Combiner) -> Variant:
    p = b.problem
    positions, inner = p.positions.size, p.inner.size
    lists = (Scratch("heads", INDEX, p.length),)
    if u.how != "none":
        lists += (Scratch("links", INDEX, positions),)  # type: ignore[assignment]
    parts = named("parts", clamp(positions // 2**16, 1, UNITS))
    link = b.launch(
        "chains:link",
        "Chains together the positions that share an index.",
        (*(item.write for item in lists), *p.indices),
        tasks=parts,
        task_elements=MIN_ITEM_ELEMENTS,
        part_rows=named("part_rows", ceil_div(p.length, parts)),
        u=u,
    )
    chunks = named("chunks", ceil_div(inner, _SLICE_CHUNK))
    apply = b.launch(
        "chains:slices",
        "Combines each destination slice with its chain of updates, and writes it once.",
        (u.updates, *(item.read for item in lists), *u.ends),
        tasks=p.outer.size * p.length * chunks,
        task_elements=minimum(inner, _SLICE_CHUNK) * ceil_div(positions, maximum(p.length, 1)),
        chunk=_SLICE_CHUNK,
        piece=_PIECE_BYTES // u.dtype.size,
        chunks=chunks,
        u=u,
    )
    why = "slices are long, so ordering them costs little and each output is written once"
    return p.variant("linked", inner * u.dtype.size >= 2 * LINE, why, link, apply, scratch=lists)


def _tiled(b: Builder, u: Combiner, copy: Launch) -> Variant:
    p = b.problem
    cell = u.dtype if u.stepwise else u.accumulator
    fits, columns, capacity = b.tile(cell.size + 8 * u.counts)
    tiles = named("tiles", ceil_div(p.inner.size, columns))
    launch = b.launch(
        "scatter:tiles",
        "Applies every update of some columns to a private tile, then writes the tile once.",
        (u.updates, *u.ends, *p.indices),
        tasks=p.outer.size * tiles,
        task_elements=(p.positions.size + p.length) * columns,
        columns=columns,
        tiles=tiles,
        capacity=capacity,
        cell=cell,
        u=u,
    )
    # Sparse updates are cheaper applied where they land, above all in place.
    dense = p.length <= p.positions.size * 16 if u.stepwise and u.has_data else True
    return p.variant("tiles", all_of(fits, dense), "the axis fits a private tile", copy, launch)


def _ranged(b: Builder, u: Combiner, copy: Launch) -> Variant:
    p = b.problem
    outer, inner = p.outer.size, p.inner.size
    columns = named("columns", clamp(inner, 1, BLOCK))
    tiles = named("tiles", ceil_div(inner, columns))
    wanted = ceil_div(UNITS, maximum(outer * tiles, 1))
    parts = named("parts", clamp(wanted, 1, (p.positions.size + p.length) * columns // 2**15))
    tables = () if u.stepwise else u.tables(p.cells)
    launch = b.launch(
        "scatter:ranges",
        "Owns a range of rows, and applies the updates that land in it.",
        (u.updates, *(table.write for table in tables), *u.ends, *p.indices),
        tasks=outer * tiles * parts,
        task_elements=(p.positions.size + p.length // parts) * columns,
        reach=maximum(p.positions.size, inner, p.length + parts, outer * tiles * parts),
        columns=columns,
        tiles=tiles,
        parts=parts,
        part_rows=named("part_rows", ceil_div(p.length, parts)),
        u=u,
    )
    why = "any size: each work-item owns a range of destinations"
    return p.variant("ranges", True, why, copy, launch, scratch=tables)
