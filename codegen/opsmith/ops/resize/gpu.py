"""The `gpu` schedules: a group blends lines into shared memory, or a thread takes a pack."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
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

_GROUP_ELEMENTS = 8192  # that a group reads or writes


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

    @property
    def _most_held(self) -> int:
        return self.settings.profile.local_bytes // 2 // self.wide.size

    @property
    def tile(self) -> Value:
        x, points = self.p.x, maximum(self._most_held // self.work // self.p.channels, 1)
        most = minimum(
            x.runs_within(points), maximum(_GROUP_ELEMENTS // self.work // self.p.channels, 1)
        )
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
        """Of a line that is read. Each is a thread's `work` columns, which lie so far apart."""
        return named("pieces", ceil_div(self.p.x.span_of(self.tile) * self.p.channels, self.work))

    @property
    def _stack_size(self) -> Value:
        return self.pieces * self.work**2

    @property
    def fits(self) -> Value:
        return all_of(self.p.is_short, self._stack_size <= self._most_held)

    @property
    def stacks(self) -> Value:
        """In a band. Each is a thread's `work` lines."""
        p = self.p
        read = self.pieces * self.work * ceil_div(p.z.taps * p.y.taps, 2)
        wanted = _GROUP_ELEMENTS // (maximum(self.columns, read) * self.work)
        return named("stacks", clamp(wanted, 1, self._most_held // self._stack_size))

    @property
    def capacity(self) -> int:
        return capped(self.stacks * self._stack_size, self._most_held)

    @property
    def groups(self) -> Value:
        return ceil_div(self.p.lines, self.stacks * self.work) * self.tiles

    @property
    def reach(self) -> Value:
        return maximum(self.p.lines, self.p.x.written * self.p.channels) + _GROUP_ELEMENTS * 2


@dataclass(frozen=True)
class Points(ResizeKernel, FlatKernel):
    template: ClassVar[str] = "resize/gpu.mako:points"
    pack: Pack

    @property
    def carries(self) -> bool:
        return self.pack.size == 1 and not always(self.p.is_short)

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
    pack, fits = widest_pack(p.keys.dtype, p.channels, most=MOST_LANES)
    packs, why = Points(settings, p, pack), f"a point's channels are packs of {pack.size}"
    yield Variant("packs", all_of(p.is_short, fits), why, (packs.launch("packs"),))
    tiles, why = Tiles(settings, p), "lines are blended into shared memory, and then resized"
    yield Variant("tiles", tiles.fits, why, (tiles.launch("tiles"),))
    points = replace(packs, pack=Pack(p.keys.dtype, 1))
    yield Variant("points", True, "any number of taps", (points.launch("points"),))


SCHEDULER = Scheduler(_variants, (GROUP_SIZE,), thread_work=4, work_choices=(1, 2, 4, 8))
