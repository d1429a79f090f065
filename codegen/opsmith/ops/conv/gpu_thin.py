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
    baked,
    capped,
    ceil_div,
    even_share,
    named,
)
from opsmith.plan.walk import Walk, walk

_MOST_BLOCKS = 16  # of filters, in one group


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
        return capped(self.blocks, _MOST_BLOCKS) * baked(self.p.filter_size)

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
