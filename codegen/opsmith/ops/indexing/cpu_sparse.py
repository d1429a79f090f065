"""The contexts of templates/kernels/indexing/cpu_sparse.mako: few updates to a large tensor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import INDEX
from opsmith.ops.indexing.cpu_kernel import Spans
from opsmith.ops.indexing.cpu_totals import Totalling
from opsmith.plan.code import Piece
from opsmith.plan.expr import Value, apply, capped, minimum, named
from opsmith.plan.model import Buffer, Scratch


@dataclass(frozen=True)
class _Hashed(Totalling):
    """An entry is one index. Those that share a destination form a chain."""

    @property
    def slot_bits(self) -> Value:
        return named("slot_bits", apply("ceil_log2", self.p.entries) + 1)

    @property
    def lists(self) -> tuple[Scratch, ...]:
        slots = Scratch("slots", INDEX, named("slot_count", apply("power_of_two", self.slot_bits)))
        return slots, *(Scratch(name, INDEX, self.p.entries) for name in ("keys", "links"))


@dataclass(frozen=True)
class Hash(_Hashed):
    template: ClassVar[str] = "indexing/cpu_sparse.mako:hash"
    task_elements = 1  # of no account, with one task

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *(item.write for item in self.lists), *self.p.index_buffers


@dataclass(frozen=True)
class Apply(_Hashed):
    """A task is some columns of one entry."""

    template: ClassVar[str] = "indexing/cpu_sparse.mako:apply"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.updates, *(item.read for item in self.lists[1:]), self.scatter.out

    @cached_property
    def columns(self) -> int:
        return 1 if self.p.by_element else capped(self.p.inner.size, self.block) or 1

    @property
    def spans(self) -> Spans:
        if self.p.by_element:
            return (("entries", self.p.entries),)
        return self.p.outer, ("entries", self.p.positions.size), ("tiles", self.tiles)

    @property
    def task_elements(self) -> Value:
        return minimum(self.p.inner.size, self.columns) + 4

    @cached_property
    def tile(self) -> Piece:
        return Piece(0, 1) if self.p.by_element else super().tile
