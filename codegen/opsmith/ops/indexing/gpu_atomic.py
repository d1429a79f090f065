"""The `gpu` scatters that apply updates atomically, and the contexts of gpu_atomic.mako."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import FLOAT32
from opsmith.ops.family import Settings
from opsmith.ops.indexing.gpu_scatter import Copy, Scattering
from opsmith.ops.indexing.gpu_slab import SlabScatter
from opsmith.ops.indexing.problem import Problem
from opsmith.ops.indexing.scatter import Scatter
from opsmith.plan.expr import Value, all_of, capped, clamp, maximum, named
from opsmith.plan.model import Buffer, Scratch, Variant

COUNTABLE = 2**24  # by adding ones to a float32


@dataclass(frozen=True)
class Atomic(Scattering):
    template: ClassVar[str] = "indexing/gpu_atomic.mako:apply"
    holds_offsets: ClassVar[bool] = True
    # A total and its count, as a float, lie side by side, so that one request reaches both.
    is_paired: bool = False

    @property
    def tables(self) -> tuple[Scratch, ...]:
        """Narrow types get 32-bit ones: an atomic on them could touch bytes past the end."""
        s = self.scatter
        if self.is_paired:
            return (Scratch("totals", s.accumulator, self.p.cells * 2),)
        return () if not s.counts and s.accumulator.size == s.dtype.size else s.tables(self.p.cells)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        targets = [x.write for x in self.tables] or [Buffer("out", self.scatter.accumulator, True)]
        return self.scatter.updates, *targets, *self.p.index_buffers

    @property
    def merges_neighbours(self) -> bool:
        """Whether neighbouring threads can hit one cell, and it costs much if they do."""
        return self.p.inner.size == 1


@dataclass(frozen=True)
class Paired(Atomic):
    template: ClassVar[str] = "indexing/gpu_atomic.mako:paired"
    is_paired: bool = True

    @property
    def count(self) -> Value:
        return named("thread_count", self.p.count * 2)


@dataclass(frozen=True)
class Seed(Atomic):
    template: ClassVar[str] = "indexing/gpu_atomic.mako:seed"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(table.write for table in self.tables)

    @property
    def work(self) -> int:
        return min(super().work * 2, 64)

    @property
    def count(self) -> Value:
        return named("table_size", self.tables[0].count)


@dataclass(frozen=True)
class Finish(Seed):
    template: ClassVar[str] = "indexing/gpu_atomic.mako:finish"

    @property
    def count(self) -> Value:
        return self.p.cells

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *(table.read for table in self.tables), *self.scatter.ends


@dataclass(frozen=True)
class Privatized(Atomic):
    template: ClassVar[str] = "indexing/gpu_atomic.mako:privatized"

    @property
    def merges_neighbours(self) -> bool:
        return super().merges_neighbours and self.scatter.retries

    @cached_property
    def most_cells(self) -> int:
        cell_bytes = self.scatter.accumulator.size + 8 * self.scatter.counts
        return self.settings.profile.local_bytes // 2 // cell_bytes

    @property
    def capacity(self) -> int:
        return capped(self.p.cells, self.most_cells)

    @property
    def groups(self) -> Value:
        """Each must apply many more updates than the cells that it flushes."""
        least = named("group_updates", maximum(self.p.cells * 16, self.group * self.work))
        return named("groups", clamp(self.count // least, 1, self.units * 8))

    @property
    def reach(self) -> Value:
        return self.count + self.groups * self.group * self.work


def with_atomics(settings: Settings, p: Problem, scatter: Scatter) -> Iterator[Variant]:
    given = settings, p, scatter

    def variant(
        name: str, k: Atomic, why: str, serves: Value = True, pays: Value = True
    ) -> Variant:
        steps, prefix = [k.launch(p.label(name))], "paired_" * k.is_paired
        if k.tables:
            steps.insert(0, Seed(*given, k.is_paired).launch(p.label(f"{prefix}seed")))
            steps.append(Finish(*given, k.is_paired).launch(p.label(f"{prefix}finish")))
        copy = Copy(*given).start(p.covered if k.tables else False)
        return p.variant(name, serves, why, copy, *steps, scratch=k.tables, preferred=pays)

    if not p.general:
        slab, why = (
            SlabScatter(settings, p, scatter.dtype, scatter),
            "a group can hold the whole axis, so no global atomic is needed",
        )
        # Sparse updates are cheaper applied where they land, above all in place.
        is_dense = not scatter.has_data or p.length <= p.positions.size * 8
        steps = Copy(*given).start(p.covered), slab.launch(p.label("slab"))
        yield p.variant("slab", slab.fits, why, *steps, preferred=all_of(slab.pays, is_dense))
        own, why = Privatized(*given), "many updates contend for a table that a group can hold"
        fits = all_of(p.length > 0, p.cells <= own.most_cells)
        yield variant("privatized", own, why, fits, p.positions.size >= p.length * 32)
    if scatter.averages and scatter.accumulator == FLOAT32 and p.by_element and not p.general:
        why = "a float counts exactly this far, so a total and its count can share a sector"
        yield variant("paired", Paired(*given), why, p.positions.size <= COUNTABLE)
    yield variant("atomic", Atomic(*given), "updates may land in any order")
