"""The contexts of templates/kernels/indexing/gpu_scatter.mako and gpu_atomic.mako."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import DTYPES, INDEX, DType
from opsmith.ops.indexing.gpu_kernel import IndexingElements
from opsmith.ops.indexing.problem import Place
from opsmith.ops.indexing.scatter import Scatter
from opsmith.plan.code import ELEMENT, Pack
from opsmith.plan.expr import Value, capped, clamp, maximum, named
from opsmith.plan.model import Buffer, Scratch
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class Scattering(IndexingElements):
    scatter: Scatter

    @property
    def pack(self) -> Pack:
        s = self.scatter
        return Pack(s.dtype, self.p.pack_size, is_opaque=s.replaces and not s.converted)


@dataclass(frozen=True)
class Copy(Scattering):
    template: ClassVar[str] = "indexing/gpu_scatter.mako:copy"

    @property
    def work(self) -> int:
        return min(super().work * (2 if self.pack.bytes <= 8 else 1), 64)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.ends

    @property
    def count(self) -> Value:
        return self.p.whole.size


@dataclass(frozen=True)
class Few(Scattering):
    template: ClassVar[str] = "indexing/gpu_scatter.mako:few"
    work = 1

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.updates, self.scatter.out, *self.p.index_buffers


@dataclass(frozen=True)
class Store(Scattering):
    template: ClassVar[str] = "indexing/gpu_scatter.mako:store_updates"
    holds_offsets: ClassVar[bool] = True
    is_claimed: bool = False

    @property
    def winners(self) -> Scratch:
        """For each destination, the last position that holds its index."""
        return Scratch("winners", INDEX, self.p.destinations)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        out, claims = Buffer("out", self.scatter.dtype, written=True), [self.winners.read]
        return self.scatter.updates, *claims * self.is_claimed, out, *self.p.index_buffers


@dataclass(frozen=True)
class Unique(Store):
    template: ClassVar[str] = "indexing/gpu_scatter.mako:unique"


@dataclass(frozen=True)
class Quantise(Store):
    """An element is a block."""

    template: ClassVar[str] = "indexing/gpu_quantising.mako:quantise_updates"
    work = 1
    needs_registers = True
    loaded: int = 1  # updates in a pack

    @property
    def pack(self) -> Pack:
        return Pack(self.scatter.update_dtype, self.loaded)

    @property
    def word(self) -> DType:
        assert self.p.quantised
        return DTYPES[f"uint{8 * self.p.quantised.alignment}"]

    @property
    def group(self) -> int:
        """Its blocks must fit its memory."""
        return min(super().group, 256)

    @property
    def _blocks(self) -> Value:
        assert self.p.quantised
        return named("blocks", self.p.inner.size // self.p.quantised.format.values)

    @property
    def count(self) -> Value:
        return named("count", self.p.outer.size * self.p.positions.size * self._blocks)

    @property
    def at(self) -> Walk:
        return walk(ELEMENT, self.p.outer, self.p.positions, ("blocks", self._blocks))

    @property
    def row(self) -> Place:
        return self.p.place_of(self.at)


@dataclass(frozen=True)
class Reset(Store):
    """An element is one index."""

    template: ClassVar[str] = "indexing/gpu_scatter.mako:reset"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.winners.write, *self.p.index_buffers

    @property
    def work(self) -> int:
        return super().work if self.p.by_element else 1

    @property
    def count(self) -> Value:
        return self.p.entries


@dataclass(frozen=True)
class Claim(Reset):
    template: ClassVar[str] = "indexing/gpu_scatter.mako:claim"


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
