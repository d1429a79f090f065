"""The `gpu` schedules: each work-item keeps a block of windows x filters in registers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from opsmith.ops.conv.gpu_tile import MOST_SUMS, Teams, Tile, block_size
from opsmith.ops.conv.keys import ConvKeys
from opsmith.ops.conv.problem import Conv
from opsmith.ops.family import Knob, Limits, Scheduler
from opsmith.ops.launching import GROUP_SIZE, LOCAL_BYTES, flat_launch
from opsmith.plan.expr import (
    Value,
    all_of,
    capped,
    ceil_div,
    even_share,
    maximum,
    minimum,
    named,
    upper_bound,
)
from opsmith.plan.model import Kernel, Launch, Signature, Variant, empty_variant

TEAM_SIZE = Knob("team_size", 64, (16, 32, 64, 128, 256), "work-items that share their filters")
TILE_WIDTH = Knob("tile_width", 64, (8, 16, 32, 64, 128), "the most windows across a group's tile")
THREAD_FILTERS = Knob("thread_filters", 8, (1, 2, 4, 8, 16), "output channels of one work-item")
CHANNEL_STEP = Knob("channel_step", 8, (1, 2, 4, 8, 16, 32), "input channels staged in one step")

_GROUP_REGISTERS = 65536  # which at least 512 work-items share
_ADDRESS_REGISTERS = 32
_LONGEST_COLUMN = 32
_POINTWISE_STEPS = 4  # a slice has one tap, so this many times more are staged


def _wanted(p: Conv, settings: Mapping[str, int]) -> tuple[Teams, Value, Value]:
    """A group's teams, and the inputs and the weights that it would stage for one slice."""
    teams = Teams.of(p, p.lines.windows * p.g.axes[2].windows, settings)
    weights, local = teams.count * teams.block * p.slice_taps, LOCAL_BYTES // p.wide.size
    room = max(local - weights, 0) if isinstance(weights, int) else local // 2
    return teams, Tile.of(p, teams.size * teams.work, room, settings["tile_width"]).size, weights


def _weight_room(local: int, inputs: Value, weights: Value, most_slices: int) -> int:
    """The arrays' sizes are fixed, so the weights get half unless both needs are baked."""
    if not isinstance(weights, int):
        return local // 2
    if isinstance(inputs, int):
        return max(local // (weights + inputs), 1) * weights
    return max(min(local // 2 // weights, most_slices), 1) * weights


def _team_launch(
    p: Conv, name: str, about: str, tiles: Value, reach: Value, group: int, **context: Any
) -> Launch:
    teams = context["teams"]
    context["step_taps"] = named("step_taps", context["step"] * p.slice_taps)
    kernel = Kernel(
        name, f"conv/gpu.mako:{name}", about, p.buffers, group, {"p": p, "tiles": tiles, **context}
    )
    reach = maximum(reach, p.post_ops.channels + group * teams.block)
    return Launch(kernel, tiles * p.groups * teams.chunks, reach)


def _tiles(p: Conv, settings: Mapping[str, int]) -> Variant:
    (z, y, x), local = p.g.axes, LOCAL_BYTES // p.wide.size
    teams, inputs, weights = _wanted(p, settings)
    weight_room = _weight_room(local, inputs, weights, settings["channel_step"])
    tile_room = local - weight_room
    tile = Tile.of(p, teams.size * teams.work, tile_room, settings["tile_width"])
    most = minimum(weight_room // weights, tile_room // tile.size, settings["channel_step"])
    step = named("slice_step", even_share(p.slices, maximum(most, 1)))
    bands = named("bands", ceil_div(y.windows, tile.rows))
    spans = named("spans", ceil_div(x.windows, tile.columns))
    launch = _team_launch(
        p,
        "tiles",
        "Stages a tile of the input and its weights in local memory, a few channels at a time.",
        p.batch * z.windows * bands * spans,
        p.reach + tile.rows * y.stride + local,
        settings["group_size"],
        teams=teams,
        tile=tile,
        step=step,
        bands=bands,
        spans=spans,
        tile_room=capped(step * tile.size, tile_room),
        weight_room=capped(step * weights, weight_room),
    )
    room = min(weight_room, local)
    fits = all_of(p.inputs > 0, upper_bound(weights) <= room or weights <= room, tile.fits)
    return p.variant(fits, "neighbouring windows and filters share their inputs", launch)


def _pointwise(p: Conv, settings: Mapping[str, int]) -> Variant:
    count = named("count", p.batch * p.g.windows)
    teams, local = Teams.of(p, count, settings), LOCAL_BYTES // p.wide.size
    weights = teams.count * teams.block
    most = minimum(settings["channel_step"] * _POINTWISE_STEPS, local // weights)
    step = named("slice_step", even_share(p.inputs, maximum(most, 1)))
    tiles = named("tiles", ceil_div(count, teams.size * teams.work))
    launch = _team_launch(
        p,
        "pointwise",
        "A matrix product: weights go through local memory, and inputs straight to registers.",
        tiles,
        count + settings["group_size"] * teams.work,
        settings["group_size"],
        teams=teams,
        count=count,
        step=step,
        weight_room=capped(step * weights, local),
    )
    guard = all_of(p.inputs > 0, p.reads_points)
    return p.variant(guard, "a window is one point, so no two share an input", launch)


def _depthwise(p: Conv, settings: Mapping[str, int]) -> Variant:
    (z, y, x), rows = p.g.axes, settings["thread_work"]
    if not p.shares_lines or y.extent > _LONGEST_COLUMN:
        return _points(p, "depthwise", p.is_depthwise, 1, settings)
    rows = capped(minimum(y.windows, (_LONGEST_COLUMN - y.extent) // y.stride + 1), rows)
    bands = named("bands", ceil_div(y.windows, rows))
    launch = flat_launch(
        "depthwise",
        "conv/gpu.mako:depthwise",
        f"Sums a column of {rows} windows, reading each point that they share once.",
        p.buffers,
        count=named("count", p.batch * p.post_ops.channels * z.windows * bands * x.windows),
        work=1,
        settings=settings,
        p=p,
        rows=rows,
        bands=bands,
    )
    why = "a filter reads one channel, so there is little to stage"
    return p.variant(p.is_depthwise, why, launch)


def _points(p: Conv, name: str, guard: Value, block: int, settings: Mapping[str, int]) -> Variant:
    blocks = named("blocks", ceil_div(p.filters, block))
    launch = flat_launch(
        name,
        "conv/gpu.mako:points",
        f"Sums one window for {block} filter{'s' * (block > 1)}.",
        p.buffers,
        count=named("count", p.batch * p.groups * blocks * p.g.windows),
        work=settings["thread_work"] if block == 1 else 1,
        settings=settings,
        p=p,
        block=block,
        blocks=blocks,
    )
    return p.variant(guard, "inputs are read through the cache, with nothing staged", launch)


def _variants(
    keys: ConvKeys, signature: Signature, settings: Mapping[str, int]
) -> Iterator[Variant]:
    p = Conv.of(keys)
    yield empty_variant(p.is_empty)
    if p.may_be_depthwise:
        yield _depthwise(p, settings)
    yield _pointwise(p, settings)
    if p.reads_points is not True:
        yield _tiles(p, settings)
    yield _points(p, "points", True, block_size(p, 1, settings), settings)


def _is_valid(keys: ConvKeys, settings: Mapping[str, int], limits: Limits) -> bool:
    p, group, work = Conv.of(keys), settings["group_size"], settings["thread_work"]
    if not settings["team_size"] <= group <= limits.group_size:
        return False
    block = settings["thread_filters"]
    registers = work * block + 2 * work + block + _ADDRESS_REGISTERS
    if work * block > MOST_SUMS or registers > _GROUP_REGISTERS // max(group, 512):
        return False
    if p.is_depthwise is True or p.reads_points is True:
        return True
    _, inputs, weights = _wanted(p, settings)
    staged = (inputs + weights) * minimum(p.slices, settings["channel_step"]) * p.wide.size
    return (staged <= min(limits.local_bytes, LOCAL_BYTES)) is not False


SCHEDULER = Scheduler(
    _variants,
    (GROUP_SIZE, TEAM_SIZE, TILE_WIDTH, THREAD_FILTERS, CHANNEL_STEP),
    thread_work=4,
    is_valid=_is_valid,
)
