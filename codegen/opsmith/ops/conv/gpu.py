"""The `gpu` schedules: each thread keeps a block of windows x filters in registers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from opsmith.ops.conv.gpu_channels import Channels
from opsmith.ops.conv.gpu_kernels import (
    LONGEST_COLUMN,
    Depthwise,
    FilterBlocks,
    Points,
    Tiles,
)
from opsmith.ops.conv.gpu_pointwise import MOST_TAPS, Pointwise
from opsmith.ops.conv.gpu_rows import Rows
from opsmith.ops.conv.gpu_slides import Slides
from opsmith.ops.conv.gpu_stacks import Stacked
from opsmith.ops.conv.gpu_thin import Thin
from opsmith.ops.conv.gpu_tile import MOST_SUMS, block_size, copies_of_a_sum
from opsmith.ops.conv.gpu_transposed import Phases
from opsmith.ops.conv.keys import ConvKeys, TransposedKeys
from opsmith.ops.conv.problem import Conv
from opsmith.ops.conv.subpixel import Subpixel
from opsmith.ops.conv.transposed import Transposed
from opsmith.ops.family import Knob, Profile, Scheduler, Settings
from opsmith.ops.launching import GROUP_SIZE, PACK_BYTES
from opsmith.plan.expr import Value, all_of, always, any_of, is_baked, minimum, never
from opsmith.plan.model import Signature, Variant, empty_variant

TEAM_SIZE = Knob("team_size", 64, (16, 32, 64, 128, 256), "threads that share their filters")
TILE_WIDTH = Knob("tile_width", 64, (8, 16, 32, 64, 128), "the most windows across a group's tile")
THREAD_FILTERS = Knob("thread_filters", 8, (1, 2, 4, 8, 16), "output channels of one thread")
CHANNEL_STEP = Knob("channel_step", 8, (1, 2, 4, 8, 16, 32), "input channels staged in one step")

_GROUP_REGISTERS = 65536  # which at least 512 threads share
_ADDRESS_REGISTERS = 32
_TALLEST_ROWS = 5  # taps
_COMMON_TAPS = (3, 5, 7)  # along each side of a square window
_DOUBLING_TAPS = (2, 4)  # the same, for a transposed convolution of stride 2
_MANY_FILTERS = 32
_UNSTAGED = "inputs are read through the cache, with nothing staged"


def _variants(keys: ConvKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    return (_transposed if isinstance(keys, TransposedKeys) else _forward)(keys, settings)


def _in_rows(k: Rows, pays: bool) -> Iterator[Variant]:
    if not never(k.fits):
        why = f"a filter reads one channel, whose rows are whole {k.pack.bytes}-byte packs"
        yield k.variant("rows", why, all_of(k.p.is_depthwise, k.fits), pays)


def _unstaged(p: Conv, settings: Settings) -> Iterator[Variant]:
    """For depthwise filters under any window."""
    plain, is_undilated = p.undilated() if isinstance(p, Transposed) else (p, True)
    k, why = Stacked(settings, plain), "a filter reads one channel, and all have the same windows"
    pays = all_of(p.is_depthwise, k.stacks.pay(p.out.count))
    yield k.variant("stacks", why, all_of(k.fits, is_undilated), pays)
    yield Points(settings, p, 1).variant("depthwise", _UNSTAGED, preferred=p.is_depthwise)


def _along_channels(p: Conv, settings: Settings) -> Iterator[Variant]:
    packed, single = Channels(settings, p, PACK_BYTES), Channels(settings, p, 1)
    why = "a filter reads one channel, so threads run along the channels"
    yield packed.variant("channel_packs", f"{why}, in {packed.pack.bytes}-byte packs", packed.fits)
    yield single.variant("channels", why, single.fits, p.is_depthwise)


def _in_blocks(
    k: FilterBlocks, name: str, why: str, serves: Value = True, preferred: Value = True
) -> Iterator[Variant]:
    """A thread's filters can be written as packs, if they are last or are phases of a row."""
    if k.p.is_channels_last or k.p.is_subpixel:
        packed = replace(k, moves_packs=True)
        can_pack = all_of(serves, packed.has_packs)
        yield packed.variant(f"packed_{name}", f"{why}; it moves packs", can_pack, preferred)
    yield k.variant(name, why, serves, preferred)


def _as_subpixels(transposed: Transposed, settings: Settings) -> tuple[Pointwise, Value, Value]:
    """The kernel, when it serves, and when it pays."""
    p, is_same = Subpixel.in_place_of(transposed)
    serves = all_of(is_same, p.inputs > 0, p.g.taps <= MOST_TAPS)
    # A small plane has many cells that are partly cut off. Many filters share inputs anyway.
    are_whole = p.g.windows * p.filters * 7 <= transposed.plane_outputs * p.own_filters * 8
    return Pointwise(settings, p), serves, any_of(are_whole, p.own_filters < _MANY_FILTERS)


def _upsampling(p: Transposed, settings: Settings) -> Iterator[Variant]:
    """Where the window is not baked, the two that most often double an image are."""
    why = "every phase of the stride reads the same inputs"
    if all(is_baked(axis.taps, axis.stride) for axis in p.axes):
        plain, is_undilated = p.undilated()
        k, serves, pays = _as_subpixels(plain, settings)
        if any(axis.stride != 1 for axis in p.axes) and not never(serves):
            yield from _in_blocks(k, "subpixels", why, all_of(is_undilated, serves), pays)
    elif len(p.keys.taps) == 2:
        for taps in _DOUBLING_TAPS:
            common, is_common = p.assuming(taps=taps, stride=2, dilation=1)
            k, serves, pays = _as_subpixels(common, settings)
            if not never(serves := all_of(is_common, serves)):
                yield k.variant(f"subpixels_{taps}x{taps}", why, serves, pays)


def _transposed(keys: ConvKeys, settings: Settings) -> Iterator[Variant]:
    p = Transposed.of(keys)
    yield empty_variant(p.is_empty)
    if p.may_be_depthwise and p.is_channels_last:
        yield from _along_channels(p, settings)
    elif p.may_be_depthwise:
        yield from _in_rows(Rows(settings, p), True)
        yield from _unstaged(p, settings)
    if not (p.is_channels_last or always(p.is_depthwise)):
        yield from _upsampling(p, settings)
    phases, why = Phases(settings, p), "each phase of the stride is a plain convolution"
    yield from _in_blocks(phases, "phases", why, phases.fits)
    yield Points(settings, p, block_size(p, 1, settings)).variant("points", _UNSTAGED)


def _in_slides(p: Conv, settings: Settings) -> Iterator[Variant]:
    g, is_plain = p.g.assuming(axes="x", stride=1, dilation=1)
    k = Slides(settings, replace(p, g=g))
    if not never(serves := all_of(is_plain, k.fits)):
        yield k.variant("slides", "neighbouring outputs share most inputs", serves, k.pays)


def _under_common_windows(p: Conv, settings: Settings) -> Iterator[Variant]:
    """An image's depthwise filters are nearly always one of a few, which are worth baking."""
    for taps in _COMMON_TAPS if len(p.keys.taps) == 2 else ():
        g, is_common = p.g.assuming(axes="yx", taps=taps, stride=1, dilation=1)
        if not never(is_common):
            k, name = Depthwise(settings, replace(p, g=g)), f"depthwise_{taps}x{taps}"
            yield k.variant(name, "this common window is baked", all_of(p.is_depthwise, is_common))


def _along_planes(p: Conv, settings: Settings) -> Iterator[Variant]:
    has_columns = p.shares_lines and p.lines.extent <= LONGEST_COLUMN
    # A column shares a window's lines, and a row its taps and the cost of narrow loads.
    rows = Rows(settings, p)
    is_low = p.dtype.is_half and always(p.lines.taps <= min(rows.pack.size, _TALLEST_ROWS))
    yield from _in_rows(rows, is_low or not has_columns)
    if has_columns:
        why = "a filter reads one channel, so there is little to stage"
        yield Depthwise(settings, p).variant("depthwise", why, p.is_depthwise)
    else:
        yield from _in_slides(p, settings)
        yield from _under_common_windows(p, settings)
        yield from _unstaged(p, settings)


def _forward(keys: ConvKeys, settings: Settings) -> Iterator[Variant]:
    p = Conv.of(keys)
    yield empty_variant(p.is_empty)
    if p.may_be_depthwise:
        yield from (_along_channels if p.is_channels_last else _along_planes)(p, settings)
    why = "a window is one point, so no two share an input"
    is_pointwise = all_of(p.inputs > 0, p.reads_points)
    yield from _in_blocks(Pointwise(settings, p), "pointwise", why, is_pointwise)
    thin = Thin(settings, p)
    if not (never(thin.fits) or always(p.reads_points)):
        why = "a window fits in registers, and serves many filters from there"
        yield from _in_blocks(thin, "thin", why, thin.fits, p.filters >= 8)
    if not always(p.reads_points):
        tiles, why = Tiles(settings, p), "neighbouring windows and filters share their inputs"
        yield from _in_blocks(tiles, "tiles", why, tiles.fits)
    yield Points(settings, p, block_size(p, 1, settings)).variant("points", _UNSTAGED)


def _is_valid(keys: ConvKeys, settings: Mapping[str, int], limits: Profile) -> bool:
    p = (Transposed if isinstance(keys, TransposedKeys) else Conv).of(keys)
    group, work = settings["group_size"], settings["thread_work"]
    if not settings["team_size"] <= group <= limits.group_size:
        return False
    block = settings["thread_filters"]
    sums = work * block * copies_of_a_sum(p)
    registers = sums + 2 * work + block + _ADDRESS_REGISTERS
    if sums > MOST_SUMS or registers > _GROUP_REGISTERS // max(group, 512):
        return False
    if always(p.is_depthwise) or (keys.op == "conv" and always(p.reads_points)):
        return True
    k = Tiles(Settings(settings), p)
    staged = (k.slice_inputs + k.slice_weights) * minimum(p.slices, settings["channel_step"])
    return not never(staged <= min(limits.local_bytes // p.wide.size, k.room))


SCHEDULER = Scheduler(
    _variants,
    (GROUP_SIZE, TEAM_SIZE, TILE_WIDTH, THREAD_FILTERS, CHANNEL_STEP),
    thread_work=4,
    is_valid=_is_valid,
)
