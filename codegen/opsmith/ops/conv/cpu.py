"""The `cpu` schedules: a block of sums stays in vector registers, over a copy of the input."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from opsmith.ops.conv.cpu_tile import LARGEST, Tile
from opsmith.ops.conv.keys import ConvKeys
from opsmith.ops.conv.problem import Conv
from opsmith.ops.family import Knob, Limits, Scheduler
from opsmith.ops.launching import ITEMS_PER_CORE, STREAM_KIB, streams, task_launch
from opsmith.plan.expr import (
    Value,
    all_of,
    capped,
    ceil_div,
    clamp,
    even_share,
    is_baked,
    maximum,
    minimum,
    named,
    same,
)
from opsmith.plan.model import UNITS, Launch, Signature, Variant, empty_variant

FILTER_BLOCK = Knob("filter_block", 4, (1, 2, 4, 6, 8, 12, 16), "output channels in registers")
TILE = Knob("tile", 512, (128, 256, 512, 1024), "windows that a work-item takes at a time")
STAGE_KIB = Knob("stage_kib", 64, (8, 16, 32, 64, 128), "how much input is copied in one step")

_REGISTERS = 32  # vector registers of the CPUs that have the most
_MOST_VECTORS = 8  # in a block: each needs an address register
_MOST_SUMS = 65536
_MOST_WEIGHTS = 2048  # of one filter in a step, where they are converted or placed by a table
_LEAST_BLOCKS = 4  # of filters, that repay copying a tile
_UNROLLED_TAPS = 16
_COLUMN_TAPS = 8  # of y, whose weights fit in registers beside a column of sums


def _launch(
    name: str, role: str, about: str, tile: Tile, settings: Mapping[str, int], **more: Any
) -> Launch:
    p, (_, y, x) = tile.p, tile.p.g.axes
    count = named("x_count", p.x.count)
    return task_launch(
        name,
        f"conv/cpu.mako:{role}",
        about,
        p.buffers,
        reach=count
        + LARGEST * 2
        + x.before
        + x.after
        + x.stride * tile.lanes * 4
        + y.stride * _MOST_VECTORS,
        settings=settings,
        p=p,
        tile=tile,
        x_count=count,
        streaming=streams(p.out.count * p.dtype.size, settings),
        **more,
    )


def _vectors(block: int, settings: Mapping[str, int]) -> tuple[int, int]:
    """In a block and in a tile. With fewer filters, there is room for more of both."""
    spare = max(settings["filter_block"] // block, 1)
    return min(settings["thread_work"] * spare, _MOST_VECTORS), settings["tile"] * spare // 8


def _columns(p: Conv, settings: Mapping[str, int]) -> Variant:
    y, row = p.lines, Tile.of_a_row(p)
    height, most_vectors = _vectors(1, settings)
    height = capped(even_share(y.windows, height), height)
    most_columns = row.most_rows(most_vectors, LARGEST // maximum(p.slices, 1)) // height
    columns = even_share(ceil_div(y.windows, height), maximum(most_columns, 1))
    tile = replace(row, rows=named("tile_rows", columns * height))
    size = p.slices * tile.slice_size
    launch = _launch(
        "depthwise",
        "columns",
        f"Sums columns of {height} vectors, loading each line that they share once.",
        tile,
        settings,
        tasks=tile.count,
        task_elements=tile.vectors * p.filter_size,
        height=height,
        room={"tile": capped(size, LARGEST), "sums": capped(tile.vectors * tile.lanes, LARGEST)},
    )
    guard = all_of(p.is_depthwise, size <= LARGEST)
    return p.variant(guard, "a filter reads one channel, so only rows can share a load", launch)


def _chunks(p: Conv, block: int, most: int, tiles: Value) -> tuple[Value, Value]:
    """The filters in a task, and the tasks for a tile: only enough to occupy every core."""
    blocks, least = ceil_div(p.filters, block), min(_LEAST_BLOCKS, most)
    if (blocks <= least) is True:
        return p.filters, 1
    fair_share = ceil_div(blocks, ceil_div(UNITS * 4, tiles))
    chunk = named("chunk_size", even_share(blocks, clamp(fair_share, least, most)) * block)
    return chunk, named("chunks", ceil_div(p.filters, chunk))


def _blocks(
    p: Conv, name: str, guard: Value, why: str, most_filters: int, settings: Mapping[str, int]
) -> Variant:
    x, block = p.g.axes[2], max(capped(p.filters, most_filters), 1)
    vectors, most_vectors = _vectors(block, settings)
    tile = Tile.within(p, most_vectors)
    vectors = capped(tile.vectors, vectors)
    sums = -(-capped(tile.vectors, most_vectors) // vectors) * vectors * tile.lanes
    most_blocks = max(min(_MOST_SUMS // sums, 256) // block, 1)
    chunk, chunks = _chunks(p, block, most_blocks, tile.count)

    stage = settings["stage_kib"] * 1024 // p.wide.size
    most_slices = stage // tile.slice_size
    if p.dtype.is_half:
        most_slices = minimum(most_slices, _MOST_WEIGHTS // p.slice_taps)
    step = named("slice_step", even_share(p.slices, maximum(most_slices, 1)))
    kept_blocks = 1 if same(step, p.slices) else capped(ceil_div(p.filters, block), most_blocks)
    unrolled = is_baked(x.taps, x.stride, x.dilation) and x.taps <= _UNROLLED_TAPS
    has_shifts = not unrolled and tile.phases != 1
    launch = _launch(
        name,
        "blocks",
        f"Convolves a padded copy of a tile, {block} x {vectors} vectors of outputs at a time.",
        tile,
        settings,
        tasks=tile.count * chunks,
        task_elements=tile.vectors * chunk * p.filter_size,
        block=block,
        vectors=vectors,
        step=step,
        chunk=chunk,
        chunks=chunks,
        unrolled=unrolled,
        room={
            "tile": capped(step * tile.slice_size, max(stage, LARGEST)),
            "sums": sums,
            "filters": kept_blocks * block,
            "weights": capped(step * p.slice_taps, _MOST_WEIGHTS),
            "shifts": capped(x.taps, _MOST_WEIGHTS) if has_shifts else 0,
        },
    )
    fits = p.slice_taps <= _MOST_WEIGHTS if p.dtype.is_half or has_shifts else True
    return p.variant(all_of(guard, p.inputs > 0, tile.widest > 0, fits), why, launch)


def _variants(
    keys: ConvKeys, signature: Signature, settings: Mapping[str, int]
) -> Iterator[Variant]:
    p, block = Conv.of(keys), settings["filter_block"]
    yield empty_variant(p.is_empty)
    if p.may_be_depthwise and p.shares_lines and p.lines.taps <= _COLUMN_TAPS:
        yield _columns(p, settings)
    elif p.may_be_depthwise and not is_baked(p.filters):
        why = "a group has few filters, so registers hold only windows"
        yield _blocks(p, "depthwise", p.filters <= 2, why, 1, settings)
    flat, is_pointwise = p.flattened()
    why = "windows of one point make a matrix product"
    yield _blocks(flat, "pointwise", is_pointwise, why, block, settings)
    yield _blocks(p, "tiles", True, "each input serves a block of filters", block, settings)
    launch = task_launch(
        "points",
        "conv/cpu.mako:points",
        "Sums one window for one filter.",
        p.buffers,
        tasks=p.out.count,
        task_elements=p.filter_size,
        reach=0,
        settings=settings,
        p=p,
    )
    yield p.variant(True, "no tile can hold a window", launch)


def _is_valid(keys: ConvKeys, settings: Mapping[str, int], limits: Limits) -> bool:
    """The sums, the inputs and a weight must all fit in registers."""
    vectors = min(settings["thread_work"], _MOST_VECTORS)
    return (settings["filter_block"] + 1) * vectors < _REGISTERS


SCHEDULER = Scheduler(
    _variants,
    (FILTER_BLOCK, TILE, STAGE_KIB, ITEMS_PER_CORE, STREAM_KIB),
    thread_work=3,
    is_valid=_is_valid,
    work_choices=(1, 2, 3, 4, 6, 8),
)
