"""The contexts of templates/kernels/indexing/cpu_chains.mako: long slices."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import INDEX
from opsmith.ops.indexing.cpu_kernel import Spans
from opsmith.ops.indexing.cpu_totals import Totalling
from opsmith.plan.expr import Value, capped, ceil_div, maximum, minimum, named
from opsmith.plan.model import Buffer, Scratch


@dataclass(frozen=True)
class _Chains(Totalling):
    @property
    def lists(self) -> tuple[Scratch, ...]:
        heads, links = (
            Scratch("heads", INDEX, self.p.destinations),
            Scratch("links", INDEX, self.p.entries),
        )
        return (heads,) if self.scatter.replaces else (heads, links)


@dataclass(frozen=True)
class Link(_Chains):
    template: ClassVar[str] = "indexing/cpu_chains.mako:link"
    task_elements = 1  # of no account, with one task

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *(item.write for item in self.lists), *self.p.index_buffers


@dataclass(frozen=True)
class Slices(_Chains):
    template: ClassVar[str] = "indexing/cpu_chains.mako:slices"
    columns = 8192  # of one slice, that make a task

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.updates, *(item.read for item in self.lists), *self.scatter.ends

    @property
    def spans(self) -> Spans:
        return self.p.outer, ("length", self.p.length), ("tiles", self.tiles)

    @property
    def task_elements(self) -> Value:
        p = self.p
        chain = named("chain_length", ceil_div(p.positions.size, maximum(p.length, 1)))
        return minimum(p.inner.size, self.columns) * chain

    @cached_property
    def piece(self) -> int:
        """Columns that are combined at a time."""
        return capped(self.p.inner.size, 512 // self.scatter.dtype.size) or 1

    @property
    def fetches(self) -> bool:
        moves = any(dim.strides["updates"] != 0 for dim in self.p.positions.dims)
        return self.is_dense("updates") and self.p.length != 1 and moves
