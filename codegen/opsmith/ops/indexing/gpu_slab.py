"""The contexts of templates/kernels/indexing/gpu_slab.mako.

A group holds a slab in its own memory: the whole axis of a few columns or, where the axis is
innermost, a few whole rows. Every access to global memory is then in order.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import DType
from opsmith.ops.indexing.gpu_encodings import PEAK, Encoding
from opsmith.ops.indexing.problem import Problem
from opsmith.ops.indexing.scatter import Scatter
from opsmith.ops.launching import SECTOR, GroupKernel
from opsmith.plan.code import TASK
from opsmith.plan.expr import (
    Value,
    all_of,
    capped,
    ceil_div,
    clamp,
    maximum,
    minimum,
    named,
)
from opsmith.plan.model import Buffer
from opsmith.plan.walk import Walk, walk

_ENOUGH_GROUPS = 128


@dataclass(frozen=True)
class _Slab(GroupKernel):
    p: Problem
    dtype: DType

    @property
    def work(self) -> int:
        return min(super().work * 2, 16)

    @property
    def _room(self) -> int:
        """How many cells fit a group's memory."""
        return self.settings.profile.local_bytes // self.settings.profile.held_bytes(self.dtype)

    @cached_property
    def columns(self) -> int:
        return max(capped(self.p.inner.size, SECTOR // self.dtype.size), 1)

    @property
    def fits(self) -> Value:
        return all_of(self.p.length > 0, self.p.length <= self._room // self.columns)

    @cached_property
    def blocks(self) -> Value:
        """Of the outer dims: as many as give each thread a full step."""
        p = self.p
        if p.inner.size != 1 or p.outer.size == 1:
            return 1
        longest = named("longest", maximum(p.positions.size, p.length // 2, 1))
        most = minimum(self._room // maximum(p.length, 1), p.outer.size)
        return named("slab_blocks", clamp(self.group * self.work // longest, 1, most))

    @property
    def cells(self) -> Value:
        return named("slab_cells", self.blocks * self.p.length * self.columns)

    @property
    def picks(self) -> Value:
        return named("slab_picks", self.blocks * self.p.positions.size * self.columns)

    @cached_property
    def capacity(self) -> int:
        return capped(self.cells, self._room)

    @property
    def _stacks(self) -> Value:
        return named("stacks", ceil_div(self.p.outer.size, self.blocks))

    @property
    def _tiles(self) -> Value:
        return named("tiles", ceil_div(self.p.inner.size, self.columns))

    @property
    def at(self) -> Walk:
        """Which slab a group has."""
        return walk(TASK, ("stacks", self._stacks), ("tiles", self._tiles))

    @property
    def groups(self) -> Value:
        return named("groups", self._stacks * self._tiles)

    @property
    def pays(self) -> Value:
        """The groups fill a GPU, and each has enough to do."""
        return all_of(self.groups >= _ENOUGH_GROUPS, self.picks >= self.group)

    @property
    def reach(self) -> Value:
        return (
            maximum(self.picks, self.p.outer.size, self.p.inner.size)
            + self._room
            + self.group * self.work
        )


@dataclass(frozen=True)
class SlabGather(_Slab):
    template: ClassVar[str] = "indexing/gpu_slab.mako:gather"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.p.gather_buffers(self.dtype)


@dataclass(frozen=True)
class SlabScatter(_Slab):
    template: ClassVar[str] = "indexing/gpu_slab.mako:scatter"
    peak: ClassVar[Encoding] = PEAK
    scatter: Scatter
    encoding: Encoding

    @property
    def _room(self) -> int:
        peak_bytes = PEAK.fold.dtype.size * (self.encoding.kind == "fixed")
        cell_bytes = self.encoding.fold.dtype.size + peak_bytes + 8 * self.scatter.counts
        return self.settings.profile.local_bytes // cell_bytes

    @property
    def work(self) -> int:
        """Whole rows make small slabs, and more groups hide their barriers best."""
        return max(super().work // 4, 1) if self.columns == 1 else super().work

    @property
    def merges_neighbours(self) -> bool:
        return self.columns == 1

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.updates, *self.scatter.ends, *self.p.index_buffers
