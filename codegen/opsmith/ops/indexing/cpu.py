"""The `cpu` schedules: each work-item owns its destinations, so nothing is atomic."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from opsmith.dtypes import INDEX
from opsmith.ops.family import Knob, Scheduler
from opsmith.ops.indexing.combiner import Combiner
from opsmith.ops.indexing.keys import GatherKeys, IndexingKeys
from opsmith.ops.indexing.problem import Problem, picked_count
from opsmith.ops.indexing.signature import problems
from opsmith.ops.launching import (
    ITEMS_PER_CORE,
    MIN_ITEM_ELEMENTS,
    STREAM_KIB,
    streams,
    task_launch,
)
from opsmith.plan.expr import (
    Value,
    all_of,
    any_of,
    ceil_div,
    clamp,
    equal,
    maximum,
    minimum,
    named,
    select,
)
from opsmith.plan.model import (
    IN_PLACE,
    UNITS,
    Buffer,
    Launch,
    Scratch,
    Signature,
    Variant,
    empty_variant,
)

TILE_KIB = Knob("tile_kib", 256, (16, 32, 64, 128, 256, 512), "size of a work-item's private tile")

_BLOCK = 256  # elements staged at a time, and the most columns in a tile
_CHUNK = 4096  # positions of one row that make a task
_SLICE_CHUNK = 1024  # columns of one slice that are summed at a time
_CACHE = 256 << 10  # bytes that any core's own cache holds
_LINE = 64  # bytes in a cache line


@dataclass(frozen=True)
class _Builder:
    problem: Problem
    settings: Mapping[str, int]
    streaming: Value

    def launch(self, name: str, about: str, buffers: tuple[Buffer, ...], **more: Any) -> Launch:
        """`name` is the template's file and def, as in "gather:rows"."""
        p = self.problem
        file, _, role = name.partition(":")
        return task_launch(
            p.label(role),
            f"indexing/cpu_{file}.mako:{role}",
            about,
            buffers,
            reach=more.pop("reach", maximum(p.positions.size, p.inner.size, p.length)),
            settings=self.settings,
            p=p,
            block=_BLOCK,
            unroll=self.settings["thread_work"],
            streaming=self.streaming,
            **more,
        )

    def variant(
        self, name: str, guard: Value, why: str, *steps: Launch, scratch: tuple[Scratch, ...] = ()
    ) -> Variant:
        p = self.problem
        return Variant(p.label(name), all_of(p.guard, guard), why, steps, scratch, p.describe())

    def tile(self, cell_bytes: int) -> tuple[Value, Value, int]:
        """Whether the whole axis fits a private tile, the tile's columns, and its capacity."""
        p = self.problem
        capacity = self.settings["tile_kib"] * 1024 // cell_bytes
        fits = p.length * minimum(p.inner.size, 16) <= capacity
        if p.inner.size == 1 or fits is False:
            columns: Value = 1
        else:
            room = maximum(capacity // maximum(p.length, 1) // 16 * 16, 16)
            columns = named("columns", minimum(p.inner.size, room, _BLOCK))
        cells = p.length * columns
        return fits, columns, max(cells, 1) if isinstance(cells, int) else capacity


def _variants(
    keys: IndexingKeys, signature: Signature, settings: Mapping[str, int]
) -> Iterator[Variant]:
    large = streams(signature.outputs[0].count * keys.dtype.size, settings)

    def streaming(p: Problem) -> Value:
        """A short run is mostly partial cache lines, which cannot be streamed."""
        row = p.positions.size if isinstance(keys, GatherKeys) else p.length
        run = (row if p.inner.size == 1 else p.inner.size) * keys.dtype.size
        return named("streams_runs", all_of(large, run >= 8 * _LINE))

    builders = [_Builder(p, settings, streaming(p)) for p in problems(keys, signature)]
    nothing_picked = equal(picked_count(signature, keys), 0)
    if isinstance(keys, GatherKeys):
        yield empty_variant(nothing_picked)
        for builder in builders:
            yield from _gathers(builder, keys)
    else:
        combiner = Combiner.of(keys)
        copy = _copy(builders[0], combiner, covered=False)
        yield Variant("no_updates", nothing_picked, "the output is the data", (copy,))
        for builder in builders:
            yield from _scatters(builder, combiner)


def _gathers(b: _Builder, keys: GatherKeys) -> Iterator[Variant]:
    p, bits = b.problem, keys.dtype.size_class
    outer, positions, inner = p.outer.size, p.positions.size, p.inner.size
    buffers = (Buffer("data", bits), Buffer("out", bits, written=True), *p.indices)

    if inner == 1:
        about = "Gathers along each row while the next row is fetched."
        chunks = named("chunks", ceil_div(positions, _CHUNK))
        # Fetching a whole row ahead pays only if most of its cache lines will be read.
        dense = all_of(p.length * bits.size <= positions * _LINE, positions <= _CHUNK)
        warm = named("fetch_rows", all_of(p.axis_stride["data"] == 1, outer != 1, dense))
        launch = b.launch(
            "gather:rows",
            about,
            buffers,
            tasks=outer * chunks,
            # A sparse read misses the cache, so it is worth several dense ones.
            task_elements=minimum(positions, _CHUNK) * select(dense, 1, 8),
            chunks=chunks,
            chunk=_CHUNK,
            warm=warm,
            dtype=bits,
        )
        yield b.variant("rows", True, "the axis is innermost", launch)
        return

    if not p.by_element:
        launch = b.launch(
            "gather:slices",
            "Copies one slice for each index, fetching the slices that come next.",
            buffers,
            tasks=outer * positions,
            task_elements=inner,
            dtype=bits,
        )
        yield b.variant("slices", True, "each index picks a run of elements", launch)
        return

    fits, columns, capacity = b.tile(bits.size)
    tiles = named("tiles", ceil_div(inner, columns))
    # A few long tasks would leave cores idle, and each chunk pays for packing the tile again.
    chunk = named("chunk_size", maximum(p.length * 4, _CHUNK))
    chunks = named("chunks", ceil_div(positions, chunk))
    launch = b.launch(
        "gather:tiles",
        "Packs some columns of every row into a tile that stays in cache, and gathers from that.",
        buffers,
        tasks=outer * tiles * chunks,
        task_elements=minimum(positions, chunk) * columns,
        columns=columns,
        tiles=tiles,
        capacity=capacity,
        chunk=chunk,
        chunks=chunks,
        dtype=bits,
    )
    worthwhile = all_of(not p.general, fits, p.length <= positions * 8, inner >= 16)
    yield b.variant("tiles", worthwhile, "the rows are read often and fit a tile", launch)
    launch = b.launch(
        "gather:columns",
        "Gathers each column straight from the data.",
        buffers,
        tasks=outer * positions,
        task_elements=inner,
        dtype=bits,
    )
    yield b.variant("columns", True, "a tile would not fit or not pay", launch)


def _copy(b: _Builder, combiner: Combiner, covered: Value) -> Launch:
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


def _scatters(b: _Builder, u: Combiner) -> Iterator[Variant]:
    p = b.problem
    copy = _copy(b, u, p.covered)
    if not p.general:
        yield _split(b, u, copy)
        if not p.by_element and p.inner.size != 1:
            yield _linked(b, u)
        if p.by_element or p.inner.size == 1:
            yield _tiled(b, u, copy)
    yield _ranged(b, u, copy)


def _split(b: _Builder, u: Combiner, copy: Launch) -> Variant:
    p = b.problem
    outer, positions, inner = p.outer.size, p.positions.size, p.inner.size
    if u.how == "none":  # a part's last update counts only if there was one
        u = replace(u, include_self=False)
    parts = named(
        "parts", clamp(ceil_div(UNITS, maximum(outer, 1)), 1, positions // maximum(p.length * 4, 1))
    )
    # Rounded up so that two cores never write one cache line.
    pitch = named("table_pitch", ceil_div(p.length * inner, _LINE) * _LINE)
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
    return b.variant(
        "split", all_of(guard, few_owners), why, copy, accumulate, merge, scratch=tables
    )


def _linked(b: _Builder, u: Combiner) -> Variant:
    p = b.problem
    positions, inner = p.positions.size, p.inner.size
    lists = (Scratch("heads", INDEX, p.length),)
    if u.how != "none":
        lists += (Scratch("links", INDEX, positions),)  # type: ignore[assignment]
    parts = named("parts", clamp(positions // 2**16, 1, UNITS))
    link = b.launch(
        "scatter:link",
        "Chains together the positions that share an index.",
        (*(item.write for item in lists), *p.indices),
        tasks=parts,
        task_elements=MIN_ITEM_ELEMENTS,
        part_rows=named("part_rows", ceil_div(p.length, parts)),
        u=u,
    )
    chunks = named("chunks", ceil_div(inner, _SLICE_CHUNK))
    apply = b.launch(
        "scatter:slices",
        "Combines each destination slice with its chain of updates, and writes it once.",
        (u.updates, *(item.read for item in lists), *u.ends),
        tasks=p.outer.size * p.length * chunks,
        task_elements=minimum(inner, _SLICE_CHUNK) * ceil_div(positions, maximum(p.length, 1)),
        chunk=_SLICE_CHUNK,
        chunks=chunks,
        u=u,
    )
    why = "slices are long, so ordering them costs little and each output is written once"
    return b.variant("linked", inner * u.dtype.size >= 2 * _LINE, why, link, apply, scratch=lists)


def _tiled(b: _Builder, u: Combiner, copy: Launch) -> Variant:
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
    return b.variant("tiles", all_of(fits, dense), "the axis fits a private tile", copy, launch)


def _ranged(b: _Builder, u: Combiner, copy: Launch) -> Variant:
    p = b.problem
    outer, inner = p.outer.size, p.inner.size
    columns = named("columns", clamp(inner, 1, _BLOCK))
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
    return b.variant("ranges", True, why, copy, launch, scratch=tables)


SCHEDULER = Scheduler(_variants, (ITEMS_PER_CORE, STREAM_KIB, TILE_KIB), thread_work=4)
