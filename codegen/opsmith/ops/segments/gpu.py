"""The `gpu` schedules: a thread takes one pack of columns of one run, several entries at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import FLOAT32
from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.indexing.gpu_sorting import Sort, Tally
from opsmith.ops.launching import GROUP_SIZE, MOST_LANES, WARP, FlatKernel, widest_pack
from opsmith.ops.quantised.keys import BYTE
from opsmith.ops.segments.kernels import Counting, Dotting, Reducing, SegmentKernel
from opsmith.ops.segments.keys import SegmentKeys
from opsmith.ops.segments.problem import Segments
from opsmith.plan.code import Pack
from opsmith.plan.expr import (
    Value,
    all_of,
    capped,
    divides,
    equal,
    is_baked,
    maximum,
    named,
    power_of_two_above,
)
from opsmith.plan.model import (
    BAD_INDEX,
    Buffer,
    Launch,
    Repeat,
    Scratch,
    Signature,
    Variant,
    empty_variant,
)


@dataclass(frozen=True)
class _Threads(SegmentKernel, FlatKernel):
    work: ClassVar[int] = 1

    @property
    def sort(self) -> Sort:
        return Sort(Tally(self.settings, self.p.entries), self.p.rows)

    @property
    def order_start(self) -> Value:
        """Of the half of `order` that the sort ends in."""
        return self.sort.start


@dataclass(frozen=True)
class _Packs(Reducing, _Threads):
    """Pieces are summarised in bundles too, so that no thread takes a long run's pieces alone."""

    piece: ClassVar[int] = 32
    bundle: ClassVar[int] = 32
    # A carry is under half a rounding, which is not worth the traffic of so many pieces.
    keeps_carry: ClassVar[bool] = False
    needs_registers: ClassVar[bool] = True
    pack: Pack

    @property
    def depth(self) -> int:
        """Entries whose loads are in flight together."""
        most = min(self.settings["thread_work"], 16) if self.p.has_offsets else 1
        # Most runs are short, and more threads hide a wait better than more loads do.
        return most if self.summarises else max(most // 2, 1)

    @property
    def packs(self) -> Value:
        return named("packs", self.p.width // self.pack.size)

    @property
    def reach(self) -> Value:
        return maximum(super().reach, self.p.entries + self.piece * self.bundle)


@dataclass(frozen=True)
class Pieces(_Packs):
    template: ClassVar[str] = "segments/gpu.mako:pieces"
    summarises: ClassVar[bool] = True

    @property
    def count(self) -> Value:
        return named("count", self.pieces * self.packs)


@dataclass(frozen=True)
class Bundles(_Packs):
    template: ClassVar[str] = "segments/gpu.mako:bundles"

    @property
    def count(self) -> Value:
        return named("count", self.bundles * self.packs)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        holders, *members = self.summaries
        return holders.read, *(array.write for array in members)


@dataclass(frozen=True)
class Runs(_Packs):
    template: ClassVar[str] = "segments/gpu.mako:runs"

    @property
    def count(self) -> Value:
        return named("count", self.p.runs * self.packs)


@dataclass(frozen=True)
class Lengths(Counting, _Threads):
    template: ClassVar[str] = "segments/gpu_lengths.mako:count"

    @property
    def count(self) -> Value:
        return self.items

    @property
    def reach(self) -> Value:
        return maximum(super().reach, self.p.entries + self.piece)


@dataclass(frozen=True)
class Label(_Threads):
    template: ClassVar[str] = "segments/gpu_gradient.mako:label"

    @property
    def count(self) -> Value:
        return named("count", maximum(self.p.entries, self.p.segments))

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        p, tally = self.p, self.sort.tally
        sorting = (p.array("indices"), tally.keys.write, tally.order.write) if p.is_sorted else ()
        return p.array("offsets"), p.owners.write, *sorting, BAD_INDEX


@dataclass(frozen=True)
class Starts(_Threads):
    template: ClassVar[str] = "segments/gpu_gradient.mako:find_starts"

    @property
    def count(self) -> Value:
        return self.p.rows + 1

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.sort.tally.keys.read, self.p.starts.write


@dataclass(frozen=True)
class Dots(Dotting, _Threads):
    template: ClassVar[str] = "segments/gpu_gradient.mako:dots"

    @cached_property
    def team_size(self) -> int:
        """The threads that share an entry."""
        width = self.p.width
        return capped(power_of_two_above(width // 4), WARP) if isinstance(width, int) else 8

    @property
    def count(self) -> Value:
        return named("count", self.p.entries * self.team_size)

    @property
    def reach(self) -> Value:
        return maximum(super().reach, self.p.width + WARP)


def _variants(keys: SegmentKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Segments.of(keys)
    yield empty_variant(equal(signature.outputs[0].count, 0))
    yield from map(Lengths(settings, p).ahead_of, _reductions(p, settings))


def _reductions(p: Segments, settings: Settings) -> Iterator[Variant]:
    label = Label(settings, p)
    steps: list[Launch | Repeat] = [] if p.is_forward else [label.launch("label")]
    scratch: list[Scratch] = [] if p.is_forward else [p.owners]
    if not (p.is_forward or p.is_by_data):
        why = "a few threads share each entry's dot product"
        yield Variant("dots", True, why, (*steps, Dots(settings, p).launch("dots")), (p.owners,))
        return
    if p.is_sorted:
        steps += [*label.sort.steps, Starts(settings, p).launch("starts")]
        scratch += [*label.sort.scratch, p.starts]

    def variant(name: str, own: Segments, pack: Pack, why: str, serves: Value = True) -> Variant:
        runs, parts = Runs(settings, own, pack), []
        if runs.summaries:
            parts.append(Pieces(settings, own, pack).launch(f"{name}_pieces"))
            parts.append(Bundles(settings, p, single).launch("bundles"))
        launches = (*steps, *parts, runs.launch(name))
        return Variant(name, serves, why, launches, (*scratch, *runs.summaries), p.describe())

    single = Pack(FLOAT32 if p.quantised else p.keys.dtype, 1)
    for name, own, pack, fits in _quantised_packs(p) if p.quantised else _plain_packs(p):
        unit = f"packs of {pack.size}" if p.quantised else f"{pack.bytes}-byte packs"
        yield variant(name, own, pack, f"a row is a whole number of {unit}", fits)
    yield variant("columns", p, single, "a thread takes one column")


def _plain_packs(p: Segments) -> Iterator[tuple[str, Segments, Pack, Value]]:
    step, dtype = p.step("data" if p.is_forward else "grad"), p.keys.dtype
    extents = p.width, *[step] * (not divides(p.width, step))
    for name, most in (("packs", MOST_LANES), ("half_packs", MOST_LANES // 2)):
        pack, fits = widest_pack(dtype, *extents, most=most)
        if name == "packs" or (dtype.size < 4 and not is_baked(*extents)):
            yield name, p, pack, all_of(p.has_dense_rows, fits)


def _quantised_packs(p: Segments) -> Iterator[tuple[str, Segments, Pack, Value]]:
    """As wide as registers allow, since each pack loads its row's scale again."""
    assert p.quantised
    *lines, row = p.columns.dims
    codes, fits = widest_pack(BYTE, row.extent, most=MOST_LANES)
    steps = p.step("data"), *(dim.strides["data"] for dim in lines)
    rows, is_aligned = p.quantised.aligned(codes.size, steps)
    yield "packs", replace(p, quantised=rows), Pack(FLOAT32, codes.size), all_of(fits, is_aligned)


# A group stays until its longest run has ended, so small ones waste less.
SCHEDULER = Scheduler(_variants, (replace(GROUP_SIZE, default=128),), thread_work=8)
