"""The `cpu` schedules: a block of sums stays in vector registers, over a copy of the input."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from opsmith.ops.conv.cpu_blocks import Blocks
from opsmith.ops.conv.cpu_channels import Channels
from opsmith.ops.conv.cpu_dots import Dots
from opsmith.ops.conv.cpu_kernels import MOST_VECTORS, Columns, Points
from opsmith.ops.conv.cpu_stamps import Stamps
from opsmith.ops.conv.cpu_transposed import Phases
from opsmith.ops.conv.keys import ConvKeys, TransposedKeys
from opsmith.ops.conv.problem import Conv
from opsmith.ops.conv.transposed import Transposed
from opsmith.ops.family import Knob, Profile, Scheduler, Settings
from opsmith.ops.launching import ITEMS_PER_CORE, STREAM_KIB
from opsmith.plan.expr import all_of, any_of, is_baked, negate, select
from opsmith.plan.model import Signature, Variant, empty_variant

FILTER_BLOCK = Knob("filter_block", 4, (1, 2, 4, 6, 8, 12, 16), "output channels in registers")
TILE = Knob("tile", 512, (128, 256, 512, 1024), "windows that a work-item takes at a time")
STAGE_KIB = Knob("stage_kib", 64, (8, 16, 32, 64, 128), "how much input is copied in one step")

_REGISTERS = 32  # vector registers of the CPUs that have the most
_COLUMN_TAPS = 8  # of y, whose weights fit in registers beside a column of sums


def _variants(keys: ConvKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    return (_transposed if isinstance(keys, TransposedKeys) else _forward)(keys, settings)


def _along_channels(p: Conv, settings: Settings) -> Iterator[Variant]:
    if not (p.is_channels_last and p.may_be_depthwise):
        return
    why = "a filter reads one channel, so vectors run along the channels"
    if (shared := Channels(settings, p, shares=True)).can_share:
        yield shared.variant(
            "channel_runs", f"{why}, and neighbours share their loads", shared.fits
        )
    single = Channels(settings, p, shares=False)
    yield single.variant("channels", why, single.fits)


def _transposed(keys: ConvKeys, settings: Settings) -> Iterator[Variant]:
    p, block = Transposed.of(keys), settings["filter_block"]
    yield empty_variant(p.is_empty)
    yield from _along_channels(p, settings)
    phases, stamps, x = Phases(settings, p, block), Stamps(settings, p), p.axes[2]
    # A phase multiplies the padding around a row too, and fills at least a vector.
    is_short = any_of(x.windows * 6 <= x.most_hits, x.windows * 4 <= stamps.lanes)
    why = "filters are longer than rows, so vectors run along their taps"
    yield stamps.variant("stamps", why, stamps.fits, any_of(is_short, negate(phases.fits)))
    if p.may_be_depthwise and not is_baked(p.filters):
        single, why = (
            Phases(settings, p, 1),
            "a group has few filters, so registers hold only windows",
        )
        yield single.variant("depthwise", why, single.fits, preferred=p.filters <= 2)
    yield phases.variant("phases", "each phase of the stride is a plain convolution", phases.fits)
    yield Points(settings, p, 1).variant("points", "no tile can hold a window")


def _forward(keys: ConvKeys, settings: Settings) -> Iterator[Variant]:
    p, block = Conv.of(keys), settings["filter_block"]
    yield empty_variant(p.is_empty)
    yield from _along_channels(p, settings)
    has_columns = not p.is_channels_last and p.shares_lines and p.lines.taps <= _COLUMN_TAPS
    if p.may_be_depthwise and has_columns:
        columns, why = (
            Columns(settings, p),
            "a filter reads one channel, so only rows can share a load",
        )
        yield columns.variant("depthwise", why, all_of(p.is_depthwise, columns.fits))
    elif p.may_be_depthwise and not is_baked(p.filters):
        single, why = (
            Blocks(settings, p, 1),
            "a group has few filters, so registers hold only windows",
        )
        yield single.variant("depthwise", why, single.fits, preferred=p.filters <= 2)
    flat, is_pointwise = p.flattened()
    dots, row = Dots(settings, p), select(is_pointwise, p.g.windows, p.g.axes[2].windows)
    pays = all_of(row * 2 <= dots.lanes, p.filter_size >= dots.lanes * 4)
    yield dots.variant(
        "dots", "rows are too short for vectors, but filters are long", dots.fits, pays
    )
    product, why = Blocks(settings, flat, block), "windows of one point make a matrix product"
    yield product.variant("pointwise", why, all_of(is_pointwise, product.fits))
    tiles = Blocks(settings, p, block)
    yield tiles.variant("tiles", "each input serves a block of filters", tiles.fits)
    yield Points(settings, p, 1).variant("points", "no tile can hold a window")


def _is_valid(keys: ConvKeys, settings: Mapping[str, int], limits: Profile) -> bool:
    """The sums, the inputs and a weight must all fit in registers."""
    vectors = min(settings["thread_work"], MOST_VECTORS)
    return (settings["filter_block"] + 1) * vectors < _REGISTERS


SCHEDULER = Scheduler(
    _variants,
    (FILTER_BLOCK, TILE, STAGE_KIB, ITEMS_PER_CORE, STREAM_KIB),
    thread_work=3,
    is_valid=_is_valid,
    work_choices=(1, 2, 3, 4, 6, 8),
    roomy_defaults={"filter_block": 6, "thread_work": 4},
)
