"""A scatter into a table that no cache holds, and the contexts of gpu_buckets.mako."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from opsmith.dtypes import UINT32
from opsmith.ops.family import Settings
from opsmith.ops.indexing.gpu_scatter import Scattering
from opsmith.ops.indexing.problem import Problem
from opsmith.ops.indexing.scatter import Scatter
from opsmith.plan.expr import Value, all_of, minimum, named, select
from opsmith.plan.model import IN_PLACE, Buffer, Launch, Scratch, Variant
from opsmith.plan.width import INT32_MAX

_CACHED_BYTES = 24 << 20  # of a table that stays in a GPU's cache between launches
_LEAST_BYTES = 16 << 20  # of updates, for which this saves more than three launches cost
_LEAST_SLICE = 128  # bytes, beside which a bucket is small


@dataclass(frozen=True)
class EmptyBuckets(Scattering):
    template: ClassVar[str] = "indexing/gpu_buckets.mako:empty_buckets"
    bucket: ClassVar[int] = 4  # positions

    @property
    def hits(self) -> Scratch:
        """Of each row, and then how many updates are left over."""
        return Scratch("hits", UINT32, self.p.length + 1)

    @property
    def buckets(self) -> Scratch:
        return Scratch("buckets", UINT32, self.p.length * self.bucket)

    @property
    def leftovers(self) -> Scratch:
        return Scratch("leftovers", UINT32, self.p.positions.size)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return (self.hits.write,)

    @property
    def count(self) -> Value:
        return named("counters", self.hits.count)


@dataclass(frozen=True)
class FileUpdates(EmptyBuckets):
    template: ClassVar[str] = "indexing/gpu_buckets.mako:file_updates"
    work = 1

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.hits.write, self.buckets.write, self.leftovers.write, *self.p.index_buffers

    @property
    def count(self) -> Value:
        return self.p.positions.size


@dataclass(frozen=True)
class Fill(EmptyBuckets):
    template: ClassVar[str] = "indexing/gpu_buckets.mako:fill"
    needs_registers = True

    @property
    def work(self) -> int:
        """Each element has a whole bucket's loads in flight."""
        return max(super().work // 2, 1)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.updates, self.hits.read, self.buckets.read, *self.scatter.ends

    @property
    def count(self) -> Value:
        return self.p.cells

    def row_of_cell(self, cell: Value) -> Value:
        return self.p.cell_at(cell)["length"]


@dataclass(frozen=True)
class ApplyLeftovers(EmptyBuckets):
    template: ClassVar[str] = "indexing/gpu_buckets.mako:apply_leftovers"
    holds_offsets: ClassVar[bool] = True

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        lists, (indices, _) = (self.hits.read, self.leftovers.read), self.p.index_buffers
        return self.scatter.updates, *lists, self.scatter.out, indices

    @property
    def count(self) -> Value:
        return self.p.count

    @property
    def groups(self) -> Value:
        """Only the device knows how many updates are left."""
        most = select(self.p.most_hits > self.bucket, self.units * 8, 0)
        return named("leftover_groups", minimum(super().groups, most))

    @property
    def reach(self) -> Value:
        return self.count + (self.groups + 1) * self.group * self.work


def in_buckets(
    settings: Settings, p: Problem, packed: Problem, scatter: Scatter, atomics: Launch
) -> Variant:
    """`packed` is `p` in packs. In place there is no output to write, so it is all `atomics`."""
    size, positions = scatter.dtype.size, p.positions.size
    fill, in_place = Fill(settings, packed, scatter), scatter.has_data and IN_PLACE
    kernels = {
        p.label("empty_buckets"): EmptyBuckets(settings, p, scatter),
        p.label("file_updates"): FileUpdates(settings, p, scatter),
        packed.label("fill"): fill,
        p.label("leftovers"): ApplyLeftovers(settings, p, scatter),
    }
    pays = all_of(
        p.cells >= _CACHED_BYTES // size,
        p.count >= _LEAST_BYTES // size,
        p.slice_size >= _LEAST_SLICE // size,
        positions // fill.bucket < p.length,
    )
    return packed.variant(
        "buckets",
        all_of(p.length > 0, positions <= INT32_MAX),
        "the output is too large to stay in the cache, so most updates join it as it is written",
        *(kernel.launch(name, in_place) for name, kernel in kernels.items()),
        replace(atomics, groups=select(in_place, atomics.groups, 0)),
        scratch=(fill.hits, fill.buckets, fill.leftovers),
        preferred=pays,
    )
