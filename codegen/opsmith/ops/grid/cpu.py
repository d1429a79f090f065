"""The `cpu` schedules: vectors find the corners of a block of points, for all channels at once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from opsmith.dtypes import INDEX
from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.grid.keys import GridKeys
from opsmith.ops.grid.problem import Grid, GridKernel
from opsmith.ops.launching import ITEMS_PER_CORE, LINE, VectorKernel
from opsmith.plan.code import Fold
from opsmith.plan.expr import (
    Value,
    all_of,
    capped,
    ceil_div,
    equal,
    maximum,
    minimum,
    named,
    never,
    power_of_two_above,
    round_up,
)
from opsmith.plan.model import Buffer, Scratch, Signature, Variant, buffers_of, empty_variant

_BLOCK_CORNERS = 1024
_NARROW = 4  # channels


@dataclass(frozen=True)
class _Blocks(GridKernel, VectorKernel):
    knobs: ClassVar[tuple[str, ...]] = ("items_per_core",)

    @property
    def block(self) -> int:
        """Points."""
        return _BLOCK_CORNERS // max(self.p.corners, 4)

    @property
    def longest_loop(self) -> Value:
        return maximum(self.taps_reach, self.p.grid.count, self.p.cells, self.p.channels)


@dataclass(frozen=True)
class Across(_Blocks):
    """A task has a block of points, and a vector one channel of several."""

    template: ClassVar[str] = "grid/cpu.mako:across_points"

    @property
    def blocks(self) -> Value:
        return named("blocks", ceil_div(self.p.points, self.block))

    @property
    def task_count(self) -> Value:
        return self.p.samples * self.blocks

    @property
    def task_elements(self) -> Value:
        return minimum(self.p.points, self.block) * (self.p.channels + 2) * self.p.corners


@dataclass(frozen=True)
class Along(Across):
    """The same, where a vector has several channels of one point."""

    template: ClassVar[str] = "grid/cpu.mako:along_channels"

    @property
    def sum(self) -> Fold:
        return Fold("add", self.wide)


@dataclass(frozen=True)
class Spread(_Blocks):
    """The gradient by x. A task owns a strip of one sample's channels, and adds to it in order."""

    template: ClassVar[str] = "grid/cpu_spread.mako:spread"
    is_narrow: bool = False

    @property
    def strip(self) -> int:
        """Channels. A cell's totals fill a cache line, if there are enough."""
        channels = maximum(self.p.channels, 1)
        if self.is_narrow:
            return capped(power_of_two_above(channels), _NARROW)
        return capped(round_up(channels, self.lanes), LINE // self.wide.size)

    @property
    def strips(self) -> Value:
        return named("strips", ceil_div(self.p.channels, self.strip))

    @property
    def task_count(self) -> Value:
        return self.p.samples * self.strips

    @property
    def task_elements(self) -> Value:
        return (self.p.points * self.p.corners + self.p.cells) * _NARROW

    @property
    def tables(self) -> tuple[Scratch, ...]:
        cells = self.groups * self.p.cells
        sums = (Scratch(name, self.wide, cells * self.strip) for name in ("totals", "settled"))
        return *sums, Scratch("hits", INDEX, cells)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        p = self.p
        return *buffers_of((p.sampled, p.grid), (p.by_x,)), *(table.write for table in self.tables)


def _variants(keys: GridKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Grid(keys)
    yield empty_variant(all_of(*(equal(out.count, 0) for out in signature.outputs)))
    along, across = (kind(settings, p, has_slopes=p.is_gradient) for kind in (Along, Across))
    fills = all_of(p.is_channels_last, p.channels >= along.lanes)
    ways = [("channels", along, fills, False, "a point's channels fill vectors")]
    if p.is_gradient:
        ways.append(("narrow", across, p.channels <= _NARROW, True, "there are few channels"))
    ways.append(("points", across, True, False, "a vector takes one channel of several points"))
    for name, kernel, serves, is_narrow, why in ways:
        if never(serves):
            continue
        sampling = kernel.launch("channels" if kernel is along else "points")
        if p.is_gradient:
            spread = Spread(settings, p, is_narrow=is_narrow)
            steps = sampling, spread.launch("spread_narrow" if is_narrow else "spread")
            yield Variant(name, serves, why, steps, spread.tables)
        else:
            yield Variant(name, serves, why, (sampling,))


SCHEDULER = Scheduler(_variants, (ITEMS_PER_CORE,), thread_work=1, work_choices=(1,))
