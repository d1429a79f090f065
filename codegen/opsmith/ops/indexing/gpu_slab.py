"""The contexts of templates/kernels/indexing/gpu_slab.mako.

A group holds a slab in its own memory: the whole axis of a few columns or, where the axis is
innermost, a few whole rows. Every access to global memory is then in order.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import DType
from opsmith.ops.indexing.problem import Problem
from opsmith.ops.indexing.scatter import Scatter
from opsmith.ops.launching import SECTOR, GroupKernel
from opsmith.plan.code import ELEMENT, TASK, let
from opsmith.plan.expr import (
    Value,
    all_of,
    apply,
    capped,
    ceil_div,
    clamp,
    is_multiple,
    maximum,
    minimum,
    named,
)
from opsmith.plan.model import Buffer
from opsmith.plan.walk import Walk, walk

_ENOUGH_GROUPS = 128


@dataclass(frozen=True)
class Place:
    """One of a slab's cells, or one of the elements that its indices pick."""

    exists: Value
    outer: Walk
    along: Value  # a row, or a position
    column: Value
    cell: Value  # in the slab, at row 0


@dataclass(frozen=True)
class _Slab(GroupKernel):
    p: Problem

    @property
    def dtype(self) -> DType:
        raise NotImplementedError

    @property
    def cell_bytes(self) -> int:
        return self.dtype.size

    @property
    def work(self) -> int:
        return min(super().work * 2, 16)

    @property
    def _room(self) -> int:
        return self.settings.profile.local_bytes // self.cell_bytes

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
    def _tiles(self) -> tuple[tuple[str, Value], ...]:
        stacks = named("stacks", ceil_div(self.p.outer.size, self.blocks))
        return ("stacks", stacks), (
            "tiles",
            named("tiles", ceil_div(self.p.inner.size, self.columns)),
        )

    @property
    def groups(self) -> Value:
        return named("groups", self._tiles[0][1] * self._tiles[1][1])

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

    def _place(self, extent: Value, count: Value) -> Place:
        p, task = self.p, walk(TASK, *self._tiles)
        at = walk(ELEMENT, ("blocks", self.blocks), ("steps", extent), ("inner", self.columns))
        outer = let("own_outer", task["stacks"] * self.blocks + at["blocks"])
        column = let("own_column", task["tiles"] * self.columns + at["inner"])
        exists = all_of(
            apply("lt", ELEMENT, count),
            is_multiple(p.outer.size, self.blocks) or outer < p.outer.size,
            is_multiple(p.inner.size, self.columns) or column < p.inner.size,
        )
        cell = at["blocks"] * p.length * self.columns + at["inner"]
        return Place(let("exists", exists), walk(outer, p.outer), at["steps"], column, cell)

    @cached_property
    def cell(self) -> Place:
        return self._place(self.p.length, self.cells)

    @cached_property
    def pick(self) -> Place:
        return self._place(self.p.positions.size, self.picks)

    def offset(self, tensor: str) -> Value:
        """Of cell `i` in a tensor that is indexed, and of pick `i` in any other."""
        p = self.p
        if tensor in p.axis_stride:
            place, along = self.cell, self.cell.along * p.axis_stride[tensor]
        else:
            place, along = self.pick, walk(self.pick.along, p.positions).offset(tensor)
        return place.outer.offset(tensor) + along + place.column * p.inner.stride(tensor)


@dataclass(frozen=True)
class SlabGather(_Slab):
    template: ClassVar[str] = "indexing/gpu_slab.mako:gather"
    bits: DType

    @property
    def dtype(self) -> DType:
        return self.bits

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return Buffer("data", self.bits), Buffer("out", self.bits, True), *self.p.index_buffers


@dataclass(frozen=True)
class SlabScatter(_Slab):
    template: ClassVar[str] = "indexing/gpu_slab.mako:scatter"
    scatter: Scatter

    @property
    def dtype(self) -> DType:
        return self.scatter.dtype

    @property
    def cell_bytes(self) -> int:
        return self.scatter.wide.size + 8 * self.scatter.counts

    @property
    def work(self) -> int:
        """Whole rows make small slabs, and more groups hide their barriers best."""
        return max(super().work // 4, 1) if self.columns == 1 else super().work

    @property
    def merges_neighbours(self) -> bool:
        return self.columns == 1 and self.scatter.retries

    @property
    def tables(self) -> tuple[Buffer, ...]:
        return tuple(Buffer(x.name, x.dtype, True, space="local") for x in self.scatter.tables(0))

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.updates, *self.scatter.ends, *self.p.index_buffers
