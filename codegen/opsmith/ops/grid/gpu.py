"""The `gpu` schedules: a thread finds one point's corners, and takes some of its channels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.grid.gpu_sorted import in_sorted_order
from opsmith.ops.grid.keys import GridKeys
from opsmith.ops.grid.problem import Grid, GridKernel
from opsmith.ops.launching import GROUP_SIZE, FlatKernel
from opsmith.plan.code import ELEMENT, Pack
from opsmith.plan.expr import Value, all_of, ceil_div, equal, maximum, named
from opsmith.plan.model import (
    Buffer,
    Launch,
    Scratch,
    Signature,
    Variant,
    buffers_of,
    empty_variant,
)
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True, kw_only=True)
class Sample(GridKernel, FlatKernel):
    """A point's packs of channels are dealt out in turn to so many threads: its `parts`."""

    template: ClassVar[str] = "grid/gpu.mako:sample"
    work: ClassVar[int] = 1
    pack: Pack

    @property
    def needs_registers(self) -> bool:
        return super().needs_registers or self.p.corners > 4

    @property
    def packs(self) -> Value:
        return named("packs", self.p.channels // self.pack.size)

    @property
    def parts(self) -> Value:
        each = self.settings["thread_work"] * (1 if self.p.is_channels_last else 2)
        return named("parts", ceil_div(self.packs, each))

    @property
    def count(self) -> Value:
        return named("count", self.p.samples * self.p.points * self.parts)

    @property
    def at(self) -> Walk:
        inner = [("points", self.p.points), ("parts", self.parts)]
        order = inner if self.p.is_channels_last else inner[::-1]
        return walk(ELEMENT, ("samples", self.p.samples), *order)

    @property
    def reach(self) -> Value:
        return maximum(super().reach, self.taps_reach, self.p.channels * 2)


@dataclass(frozen=True, kw_only=True)
class Slopes(Sample):
    """The gradient by the grid. A thread sums over all of a point's channels."""

    template: ClassVar[str] = "grid/gpu.mako:slopes"
    has_slopes: bool = True
    parts: ClassVar[int] = 1
    needs_registers: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class Spread(Sample):
    """The gradient by x, with atomics. Halves are summed in a table of floats."""

    template: ClassVar[str] = "grid/gpu.mako:spread"

    @property
    def tables(self) -> tuple[Scratch, ...]:
        return (Scratch("totals", self.wide, self.p.x.count),) * self.p.keys.dtype.is_half

    @property
    def sums(self) -> Buffer:
        return self.tables[0].write if self.tables else Buffer("out", self.wide, written=True)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *buffers_of((self.p.sampled, self.p.grid), ()), self.sums


@dataclass(frozen=True, kw_only=True)
class Clear(Spread):
    template: ClassVar[str] = "grid/gpu.mako:clear"
    work: ClassVar[int] = 8

    @property
    def count(self) -> Value:
        return named("count", self.p.x.count)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return (self.sums,)


@dataclass(frozen=True, kw_only=True)
class Finish(Clear):
    template: ClassVar[str] = "grid/gpu.mako:finish"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.tables[0].read, *buffers_of((), (self.p.by_x,))


def _with_atomics(settings: Settings, p: Grid) -> tuple[list[Launch], tuple[Scratch, ...]]:
    single = Pack(p.keys.dtype, 1)
    clear, spread, finish = (kind(settings, p, pack=single) for kind in (Clear, Spread, Finish))
    finishing = [finish.launch("finish") for _ in spread.tables]
    return [clear.launch("clear"), spread.launch("spread"), *finishing], spread.tables


def _variants(keys: GridKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Grid(keys)
    yield empty_variant(all_of(*(equal(out.count, 0) for out in signature.outputs)))
    widest, fits = p.widest_pack
    in_packs = "packs", widest, fits, f"a point's channels are packs of {widest.size}"
    singly = "points", Pack(keys.dtype, 1), True, "a thread takes a few channels of one point"
    for name, pack, serves, why in (in_packs, singly):
        if not p.is_gradient:
            yield Variant(name, serves, why, (Sample(settings, p, pack=pack).launch(name),))
            continue
        steps, scratch = (
            in_sorted_order(settings, p, pack, name)
            if keys.deterministic
            else _with_atomics(settings, p)
        )
        slopes = Slopes(settings, p, pack=pack).launch(f"slopes_{name}")
        yield Variant(name, serves, why, (slopes, *steps), scratch)


SCHEDULER = Scheduler(_variants, (GROUP_SIZE,), thread_work=4)
