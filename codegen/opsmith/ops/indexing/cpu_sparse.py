"""The contexts of templates/kernels/indexing/cpu_sparse.mako: few updates to a large tensor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import INDEX
from opsmith.ops.indexing.cpu_totals import Chained
from opsmith.plan.code import ROW, Piece, let
from opsmith.plan.expr import Value, apply, capped, ceil_div, minimum, named
from opsmith.plan.model import Buffer, Scratch
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class _Hashed(Chained):
    """An entry is one index. Those that share a destination form a chain."""

    @property
    def entries(self) -> Value:
        return self.p.count if self.p.by_element else self.p.positions.size

    @property
    def slot_bits(self) -> Value:
        return named("slot_bits", apply("ceil_log2", self.entries) + 1)

    @property
    def lists(self) -> tuple[Scratch, ...]:
        slots = Scratch("slots", INDEX, named("slot_count", apply("power_of_two", self.slot_bits)))
        return slots, Scratch("keys", INDEX, self.entries), Scratch("links", INDEX, self.entries)

    def entry(self, number: Value) -> Walk:
        return self.p.element(number) if self.p.by_element else walk(number, self.p.positions)


@dataclass(frozen=True)
class Hash(_Hashed):
    template: ClassVar[str] = "indexing/cpu_sparse.mako:hash"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *(item.write for item in self.lists), *self.p.index_buffers

    @property
    def task_count(self) -> Value:
        return 1

    @property
    def task_elements(self) -> Value:
        return self.entries

    def key(self, number: Value) -> Value:
        return self.p.cell_of(self.entry(number), ROW) if self.p.by_element else ROW


@dataclass(frozen=True)
class Apply(_Hashed):
    """A task is some columns of one entry."""

    template: ClassVar[str] = "indexing/cpu_sparse.mako:apply"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.updates, *(item.read for item in self.lists[1:]), self.scatter.out

    @cached_property
    def piece(self) -> int:
        return 1 if self.p.by_element else capped(self.p.inner.size, self.block) or 1

    @property
    def pieces(self) -> Value:
        return named("pieces", ceil_div(self.p.inner.size, self.piece))

    @property
    def task_count(self) -> Value:
        return self.entries * (1 if self.p.by_element else self.p.outer.size * self.pieces)

    @property
    def task_elements(self) -> Value:
        return minimum(self.p.inner.size, self.piece) + 4

    @cached_property
    def at(self) -> Walk:
        entries = "entries", self.entries
        if self.p.by_element:
            return walk(self.task, entries)
        return walk(self.task, self.p.outer, entries, ("pieces", self.pieces))

    @property
    def tile(self) -> Piece:
        if self.p.by_element:
            return Piece(0, 1)
        return Piece.of(("left", "width"), self.at["pieces"], self.piece, self.p.inner.size)

    def target(self, key: Value, column: Value) -> Value:
        if not self.p.by_element:
            return let("target", self.offset("out", key, column))
        cell = self.p.cell(key)
        return let("target", self.p.in_row("out", cell, cell["length"]))
