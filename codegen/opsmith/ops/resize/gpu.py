"""The `gpu` schedules: a group blends lines into shared memory, or a thread takes a pack."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.launching import GROUP_SIZE, MOST_LANES, FlatKernel, GroupKernel, widest_pack
from opsmith.ops.resize.kernels import ResizeKernel, Tabulating
from opsmith.ops.resize.keys import ResizeKeys
from opsmith.ops.resize.problem import Resize
from opsmith.plan.code import ELEMENT, Pack
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    capped,
    ceil_div,
    clamp,
    equal,
    even_share,
    maximum,
    minimum,
    named,
)
from opsmith.plan.model import Signature, Variant, empty_variant
from opsmith.plan.walk import Walk, walk

_FEWEST_ELEMENTS, _MOST_ELEMENTS = 1024, 16384  # that a group reads or writes
_ENOUGH_GROUPS = 2048
_MOST_COLUMNS = 256  # that a tile writes in each line
_TAPS_IN_FLIGHT = 4


@dataclass(frozen=True)
class Tabulate(Tabulating, FlatKernel):
    template: ClassVar[str] = "resize/gpu.mako:tabulate"
    work: ClassVar[int] = 1

    @property
    def count(self) -> Value:
        return self.entries

    @property
    def reach(self) -> Value:
        return maximum(super().reach, self.coordinates_reach)


@dataclass(frozen=True)
class Tiles(ResizeKernel, GroupKernel):
    """A group has a band of lines, and a tile of their points."""

    template: ClassVar[str] = "resize/gpu_tiles.mako:tiles"
    taps_in_flight: ClassVar[int] = _TAPS_IN_FLIGHT
    pack: Pack

    @property
    def _most_held(self) -> int:
        return self.settings.profile.local_bytes // 2 // self.wide.size

    @property
    def loads(self) -> int:
        """That a thread makes in each line."""
        return max(self.work // self.pack.size, 1)

    @property
    def tile(self) -> Value:
        """Narrow, so that a band is tall: its lines then share most of what they read."""
        x, channels = self.p.x, self.p.channels
        read = self._most_held // self.work - MOST_LANES * 2
        most = minimum(x.runs_within(read // channels), maximum(_MOST_COLUMNS // channels, 1))
        return named("tile_points", even_share(x.written, most))

    @property
    def tiles(self) -> Value:
        return named("tiles", ceil_div(self.p.x.written, self.tile))

    @property
    def columns(self) -> Value:
        """That a tile writes in each line."""
        return named("columns", self.tile * self.p.channels)

    @property
    def pieces(self) -> Value:
        """Of a line that is read. Each is a thread's packs, which lie so many packs apart."""
        span = self.p.x.span_of(self.tile) * self.p.channels
        lead = 0 if self.tiles == 1 else self.pack.size - 1
        return named("pieces", ceil_div(span + lead, self.loads * self.pack.size))

    @property
    def pitch(self) -> Value:
        """Of a line in shared memory."""
        return self.pieces * self.loads * self.pack.size

    @property
    def _stack_size(self) -> Value:
        return self.pitch * self.work

    @property
    def fits(self) -> Value:
        return all_of(self.p.is_short, self._stack_size <= self._most_held)

    @property
    def stacks(self) -> Value:
        """In a band. Each is a thread's `work` lines."""
        p = self.p
        read = self.pitch * p.z.read // p.z.written * p.y.read // p.y.written
        share = maximum(p.source.count, p.out.count) // _ENOUGH_GROUPS
        elements = clamp(share, _FEWEST_ELEMENTS, _MOST_ELEMENTS)
        wanted = elements // (maximum(self.columns, read) * self.work)
        return named("stacks", clamp(wanted, 1, self._most_held // self._stack_size))

    @property
    def capacity(self) -> int:
        return capped(self.stacks * self._stack_size, self._most_held)

    @property
    def groups(self) -> Value:
        return ceil_div(self.p.lines, self.stacks * self.work) * self.tiles

    @property
    def reach(self) -> Value:
        return maximum(self.p.lines, self.p.x.written * self.p.channels) + _MOST_ELEMENTS * 2


@dataclass(frozen=True)
class Points(ResizeKernel, FlatKernel):
    template: ClassVar[str] = "resize/gpu.mako:points"
    taps_in_flight: ClassVar[int] = _TAPS_IN_FLIGHT
    pack: Pack
    carries: bool = False

    @property
    def packs(self) -> Value:
        return named("packs", self.p.channels // self.pack.size)

    @property
    def count(self) -> Value:
        return named("count", self.p.lines * self.p.x.written * self.packs)

    @property
    def at(self) -> Walk:
        p = self.p
        axes = ((axis.name, axis.written) for axis in (p.z, p.y, p.x))
        return walk(ELEMENT, ("planes", p.planes), *axes, ("packs", self.packs))


def _variants(keys: ResizeKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Resize.of(keys)
    yield empty_variant(equal(p.out.count, 0))
    yield from map(Tabulate(settings, p).ahead_of, _applications(p, settings))


def _applications(p: Resize, settings: Settings) -> Iterator[Variant]:
    pack, fits = widest_pack(p.element, p.channels, most=MOST_LANES)
    packs, why = Points(settings, p, pack), f"a point's channels are packs of {pack.size}"
    yield Variant("packs", all_of(p.is_short, fits), why, (packs.launch("packs"),))
    single = Pack(p.element, 1)
    if not p.picks:
        divides = all_of(p.is_short, pack.size > 1, equal(p.channels % pack.size, 0))
        why = "the tensors are not aligned, which must not change the order of a sum"
        yield Variant("channels", divides, why, (Points(settings, p, single).launch("channels"),))
    why = "lines are blended into shared memory, and then resized"
    in_packs = widest_pack(p.element, p.x.read * p.channels, most=MOST_LANES)
    for name, (pack, fits) in {"tile_packs": in_packs, "tiles": (single, True)}.items():
        tiles = Tiles(settings, p, pack)
        yield Variant(name, all_of(fits, tiles.fits), why, (tiles.launch(name),))
    points = Points(settings, p, single, carries=not always(p.is_short))
    yield Variant("points", True, "any number of taps", (points.launch("points"),))


SCHEDULER = Scheduler(_variants, (GROUP_SIZE,), thread_work=4, work_choices=(1, 2, 4, 8))
