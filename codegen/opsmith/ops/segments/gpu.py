"""The `gpu` schedules: a group takes a tile of the work, and a thread a pack of columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from opsmith.dtypes import FLOAT32
from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.launching import GROUP_SIZE, MOST_LANES, PACK_BYTES, widest_pack
from opsmith.ops.quantised.keys import BYTE
from opsmith.ops.segments.gpu_kernels import Dots, Join, Label, Lengths, Spread, Starts, Tiles
from opsmith.ops.segments.keys import SegmentKeys
from opsmith.ops.segments.problem import Segments
from opsmith.plan.code import Pack
from opsmith.plan.expr import Value, all_of, divides, equal, is_baked, named, never, select
from opsmith.plan.model import Launch, Repeat, Scratch, Signature, Variant, empty_variant


class Packing(NamedTuple):
    """How a variant's threads read a row."""

    name: str
    p: Segments
    pack: Pack
    fits: Value
    why: str


def _variants(keys: SegmentKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Segments.of(keys)
    yield empty_variant(equal(signature.outputs[0].count, 0))
    kind = _in_tiles if p.has_offsets else _spreads if p.is_by_data else _dots
    yield from map(Lengths(settings, p).ahead_of, kind(p, settings))


def _in_tiles(p: Segments, settings: Settings) -> Iterator[Variant]:
    sorting: list[Launch | Repeat] = []
    scratch: list[Scratch] = []
    if p.is_sorted:
        label = Label(settings, p)
        sorting = [label.launch("label"), *label.sort.steps, Starts(settings, p).launch("starts")]
        scratch = [p.owners, *label.sort.scratch, p.starts]
    packings = packings_of(p)
    for name, own, pack, fits, why in packings:
        tiles = Tiles(settings, own, pack, widest_packs(p, packings))
        join = Join(settings, p, packings[-1].pack, tiles)
        steps = *sorting, tiles.launch(name), join.launch("join", skip=equal(tiles.tiles, 1))
        yield Variant(name, fits, why, steps, (*scratch, *tiles.summaries), p.describe())


def _spreads(p: Segments, settings: Settings) -> Iterator[Variant]:
    for name, own, pack, fits, why in packings_of(p):
        yield Variant(
            name, fits, why, (Spread(settings, own, pack).launch(name),), (), p.describe()
        )


def _dots(p: Segments, settings: Settings) -> Iterator[Variant]:
    dtype, why = p.keys.dtype, "a few threads share each entry's dot product"
    pack = Pack(dtype, PACK_BYTES // dtype.size)
    widest, fits = widest_pack(dtype, *_row_extents(p, "data", "grad"))
    fits = all_of(widest == pack, p.has_dense_rows, fits)
    in_packs, singly = (Dots(settings, p, pack, loads_packs) for loads_packs in (True, False))
    yield Variant("dot_packs", fits, f"{why}, in packs", (in_packs.launch("dot_packs"),))
    yield Variant("dots", True, why, (singly.launch("dots"),))


def packings_of(p: Segments) -> list[Packing]:
    """The widest first."""
    single = Pack(FLOAT32 if p.quantised else p.keys.dtype, 1)
    packs = _quantised_packs(p) if p.quantised else _plain_packs(p)
    return [*packs, Packing("columns", p, single, True, "a thread takes one column")]


def _row_extents(p: Segments, *tensors: str) -> tuple[Value, ...]:
    """What a pack must divide."""
    return p.width, *(p.step(name) for name in tensors if not divides(p.width, p.step(name)))


def widest_packs(p: Segments, packings: Sequence[Packing]) -> Value:
    """How many make up a row, of the widest packs that can."""
    count = p.width
    for size in sorted({each.pack.size for each in packings if not never(each.fits)} - {1}):
        count = select(equal(p.width % size, 0), p.width // size, count)
    return named("widest_packs", count)


def _plain_packs(p: Segments) -> Iterator[Packing]:
    extents, dtype = _row_extents(p, *p.packed), p.keys.dtype
    for name, most in (("packs", MOST_LANES), ("half_packs", MOST_LANES // 2)):
        pack, fits = widest_pack(dtype, *extents, most=most)
        if name == "packs" or (dtype.size < 4 and not is_baked(*extents)):
            why = f"a row is a whole number of {pack.bytes}-byte packs"
            yield Packing(name, p, pack, all_of(p.has_dense_rows, fits), why)


def _quantised_packs(p: Segments) -> Iterator[Packing]:
    """As wide as registers allow, since each pack loads its row's scale again."""
    assert p.quantised
    *lines, row = p.columns.dims
    codes, fits = widest_pack(BYTE, row.extent, most=MOST_LANES)
    steps = p.step("data"), *(dim.strides["data"] for dim in lines)
    rows, is_aligned = p.quantised.aligned(codes.size, steps)
    own, pack = replace(p, quantised=rows), Pack(FLOAT32, codes.size)
    why = f"a row is a whole number of packs of {pack.size}"
    yield Packing("packs", own, pack, all_of(fits, is_aligned), why)


SCHEDULER = Scheduler(_variants, (replace(GROUP_SIZE, default=128),), thread_work=8)
