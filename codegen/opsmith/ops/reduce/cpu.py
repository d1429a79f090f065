"""The `cpu` schedules: vectors along the inputs of one output, or across neighbouring outputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from opsmith.ops.family import Knob, Scheduler
from opsmith.ops.launching import ITEMS_PER_CORE, LANES, LOOKAHEAD, STREAM_KIB, streams, task_launch
from opsmith.ops.reduce.keys import ReduceKeys
from opsmith.ops.reduce.problem import Problem, problems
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
    round_up,
    select,
    upper_bound,
)
from opsmith.plan.model import UNITS, Buffer, Launch, Signature, Variant, empty_variant

BLOCK = Knob("block", 1024, (256, 512, 1024, 2048, 4096), "inputs of a run summarised at a time")
PASS_ROWS = Knob("pass_rows", 8, (2, 4, 8, 16), "rows that one pass over a tile of columns adds")
TILE_COLUMNS = Knob("tile_columns", 4096, (256, 1024, 2048, 4096), "the most outputs in a tile")
KNOBS = (ITEMS_PER_CORE, STREAM_KIB, LOOKAHEAD, BLOCK, PASS_ROWS, TILE_COLUMNS)

_SHORT = 16  # inputs that need no running state
_PART_ELEMENTS = 2**18  # the least that is worth a part of its own, and a second pass
_MANY_TASKS = 1024


def _launch(
    p: Problem,
    settings: Mapping[str, int],
    role: str,
    about: str,
    buffers: tuple[Buffer, ...],
    **more: Any,
) -> Launch:
    return task_launch(
        p.label(role) if role != "identity" else role,
        f"reduce/cpu.mako:{role}",
        about,
        (*buffers, *p.results),
        reach=maximum(p.inputs + more.get("part_size", 0), p.outputs),
        settings=settings,
        p=p,
        unroll=settings["thread_work"],
        **more,
    )


def _parts(tasks: Value, task_elements: Value, at_least: Value = 1) -> Value:
    """Splits each output's inputs when there are too few tasks to keep every core busy."""
    most = task_elements // _PART_ELEMENTS
    if upper_bound(most) <= 1 or (tasks >= _MANY_TASKS) is True:
        return at_least
    return named("parts", maximum(minimum(ceil_div(UNITS * 4, tasks), most), at_least))


def _split(
    p: Problem,
    settings: Mapping[str, int],
    role: str,
    guard: Value,
    why: str,
    parts: Value,
    **more: Any,
) -> Variant:
    partials = p.partials(parts)
    buffers = (Buffer("x", p.reducer.dtype), *(array.write for array in partials))
    part_size = named(
        "part_size", round_up(ceil_div(p.inputs, parts), 32) if parts != 1 else p.inputs
    )
    first = _launch(
        p, settings, role, more.pop("about"), buffers, parts=parts, part_size=part_size, **more
    )
    merge = _launch(
        p,
        settings,
        "merge",
        "Merges each output's parts, in order.",
        tuple(array.read for array in partials),
        tasks=p.outputs,
        task_elements=parts * 8,
        skip=equal(parts, 1),
        parts=parts,
    )
    merge = merge.renamed(p.label(f"{role}_merge"))
    return Variant(
        p.label(role), all_of(p.guard, guard), why, (first, merge), partials, p.describe()
    )


def _short(p: Problem, settings: Mapping[str, int]) -> Variant:
    chunk = 1024
    chunks = named("chunks", ceil_div(p.width.size, chunk))
    launch = _launch(
        p,
        settings,
        "few",
        f"Reduces {LANES} neighbouring outputs at a time, each of a few inputs.",
        (Buffer("x", p.reducer.dtype),),
        tasks=p.outer.size * chunks,
        task_elements=minimum(p.width.size, chunk) * p.inputs,
        chunk=chunk,
        chunks=chunks,
        streaming=streams(p.outputs * p.reducer.result_dtype.size, settings),
    )
    guard = all_of(p.guard, p.inputs <= _SHORT, p.width.size >= LANES)
    return Variant(p.label("few"), guard, "each output has few inputs", (launch,), (), p.describe())


def _columns(p: Problem, settings: Mapping[str, int]) -> Variant:
    width, most = p.width.size, settings["tile_columns"]
    # Whole rows stream best, so they are cut for idle cores only where parts would not pay.
    share = round_up(ceil_div(width, ceil_div(UNITS, p.outer.size)), 2 * LANES)
    tall = p.inputs * width >= 8 * _PART_ELEMENTS
    share = select(all_of(tall, p.inputs >= 256), most, share)
    whole = (width <= 256) is True or (p.outer.size >= 64) is True or share == most
    columns = named("columns", minimum(width, most) if whole else clamp(share, 256, most))
    tiles = named("tiles", ceil_div(width, columns))
    parts = _parts(p.outer.size * tiles, p.inputs * columns)
    return _split(
        p,
        settings,
        "across",
        all_of(width >= LANES, any_of(p.across, p.run.size < _SHORT)),
        "vectors run across neighbouring outputs",
        parts,
        about="Adds a few rows at a time to a tile of neighbouring outputs.",
        tasks=p.outer.size * tiles * parts,
        task_elements=p.inputs // parts * columns,
        columns=columns,
        tiles=tiles,
        capacity=ceil_div(columns if isinstance(columns, int) else most, LANES),
        pass_rows=settings["pass_rows"],
    )


def _streams(p: Problem, settings: Mapping[str, int]) -> Variant:
    ways = min(settings["thread_work"], 8)
    tasks = ceil_div(p.outputs, ways)
    launch = _launch(
        p,
        settings,
        "streams",
        f"Reduces {ways} far-apart outputs at once, each a stream that the hardware prefetches.",
        (Buffer("x", p.reducer.dtype),),
        tasks=tasks,
        task_elements=p.inputs * ways,
        ways=ways,
        block=settings["block"] // 2,
    )
    guard = all_of(p.guard, p.outputs >= 64 * ways, p.inputs >= LANES)
    return Variant(
        p.label("streams"), guard, "there are many contiguous runs", (launch,), (), p.describe()
    )


def _runs(p: Problem, settings: Mapping[str, int]) -> Variant:
    # Interleaved outputs read the same memory, so their parts are kept small enough to stay cached.
    interleaved = p.across and p.run.dims
    cached = named("cached_parts", ceil_div(p.inputs, 2**14)) if interleaved else 1
    parts = _parts(p.outputs, p.inputs, cached)
    return _split(
        p,
        settings,
        "along",
        True,
        "vectors run along each output's inputs",
        parts,
        about="Summarises a block of one output's inputs at a time.",
        tasks=p.outputs * parts,
        task_elements=p.inputs // parts,
        block=settings["block"],
    )


def reduce_variants(forms: Iterable[Problem], settings: Mapping[str, int]) -> Iterator[Variant]:
    forms = list(forms)
    last = forms[-1]
    yield empty_variant(equal(last.outputs, 0))
    if last.is_empty is not False:
        about = "Writes the result over no inputs."
        launch = _launch(last, settings, "identity", about, (), tasks=last.outputs, task_elements=1)
        yield Variant(
            "no_inputs", last.is_empty, "a reduced axis is empty", (launch,), degenerate=True
        )
    for p in forms:
        if p.width.dims and p.form != "general":
            yield _short(p, settings)
            if p.across or p.rows.dims:
                yield _columns(p, settings)
        if p.reducer.reduction.kind == "fold" and p.run.stride("x") == 1 and not p.rows.dims:
            yield _streams(p, settings)
        yield _runs(p, settings)


def _variants(
    keys: ReduceKeys, signature: Signature, settings: Mapping[str, int]
) -> Iterator[Variant]:
    return reduce_variants(problems(keys, signature), settings)


SCHEDULER = Scheduler(_variants, KNOBS, thread_work=4)
