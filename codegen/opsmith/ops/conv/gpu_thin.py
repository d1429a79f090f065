"""The context of templates/kernels/conv/gpu_thin.mako: filters with few weights, as in a stem."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.gpu_kernels import FilterBlocks
from opsmith.ops.launching import PACK_BYTES, FlatKernel
from opsmith.plan.code import TASK, Pack
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    capped,
    ceil_div,
    even_share,
    is_baked,
    named,
    round_up,
)
from opsmith.plan.walk import Walk, walk

_MOST_BLOCKS = 16  # of filters, in one group
_MOST_BYTES = 128  # of one window's inputs
_RUN = 4  # taps that are taken or left out together, if their number is not baked


@dataclass(frozen=True)
class Thin(FilterBlocks, FlatKernel):
    """A thread holds the whole of its windows in registers, and every filter passes over them."""

    template: ClassVar[str] = "conv/gpu_thin.mako:thin"

    @property
    def work(self) -> int:
        return 2 if super().work > 2 else 1

    @property
    def block(self) -> int:
        return PACK_BYTES // self.p.wide.size

    @property
    def pack(self) -> Pack:
        return Pack(self.p.wide, self.block)

    @property
    def held(self) -> int:
        """The taps that a window has room for."""
        return capped(self.p.filter_size, _MOST_BYTES // self.p.wide.size)

    @property
    def fits(self) -> Value:
        p = self.p
        return all_of(not always(p.g.taps > self.held), p.inputs > 0, p.filter_size <= self.held)

    @property
    def run(self) -> int:
        return 1 if is_baked(self.p.filter_size) else _RUN

    @property
    def taps(self) -> Value:
        """As a whole number of runs. Those that fill it up have zeros for inputs and weights."""
        return named("padded_taps", round_up(self.p.filter_size, self.run))

    @property
    def _all_blocks(self) -> Value:
        return named("all_blocks", ceil_div(self.p.filters, self.block))

    @property
    def blocks(self) -> Value:
        """Of one group."""
        return named("blocks", even_share(self._all_blocks, _MOST_BLOCKS))

    @property
    def chunks(self) -> Value:
        return named("chunks", ceil_div(self._all_blocks, _MOST_BLOCKS))

    @property
    def capacity(self) -> int:
        return capped(self.blocks, _MOST_BLOCKS) * self.held

    @property
    def count(self) -> Value:
        """Of windows, across the batch."""
        return named("count", self.p.batch * self.p.g.windows)

    @property
    def _tiles(self) -> Value:
        return named("tiles", super().groups)

    @property
    def groups(self) -> Value:
        return self._tiles * self.p.groups * self.chunks

    @cached_property
    def at(self) -> Walk:
        return walk(
            TASK, ("tiles", self._tiles), ("groups", self.p.groups), ("chunks", self.chunks)
        )
