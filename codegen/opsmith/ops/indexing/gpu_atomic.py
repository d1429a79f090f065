"""The `gpu` scatters that apply updates atomically, and the contexts of gpu_atomic.mako."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import INDEX
from opsmith.ops.family import Settings
from opsmith.ops.indexing.gpu_buckets import in_buckets
from opsmith.ops.indexing.gpu_encodings import MOST_UPDATES, PEAK, Encoding
from opsmith.ops.indexing.gpu_scatter import Copy, Scattering
from opsmith.ops.indexing.gpu_slab import SlabScatter
from opsmith.ops.indexing.problem import Problem
from opsmith.ops.indexing.scatter import Scatter
from opsmith.plan.expr import Value, all_of, any_of, capped, clamp, maximum, named, never
from opsmith.plan.model import Buffer, Scratch, Variant

COUNTABLE = 2**24  # by adding ones to a float32
_LAUNCH_UPDATES = 2**19  # that could be applied in the time that a launch takes
_SHORT_SLICE = 8  # elements


@dataclass(frozen=True)
class Atomic(Scattering):
    template: ClassVar[str] = "indexing/gpu_atomic.mako:apply"
    holds_offsets: ClassVar[bool] = True
    encoding: Encoding
    # A total and its count, as a float, lie side by side, so that one request reaches both.
    is_paired: bool = False

    @property
    def purpose(self) -> str:
        purposes = {"peak": "Finds each cell's greatest update", "fixed": "Sums in fixed point"}
        return purposes.get(self.encoding.kind, "Applies each update")

    @property
    def slots(self) -> Value:
        return self.p.cells * (2 if self.is_paired else self.encoding.tiers)

    @property
    def tables(self) -> tuple[Scratch, ...]:
        totals = Scratch("totals", self.encoding.fold.dtype, self.slots)
        peaks = Scratch("peaks", PEAK.fold.dtype, self.p.cells)
        hits = [Scratch("hits", INDEX, self.p.cells)] * (self.scatter.counts and not self.is_paired)
        match self.encoding.kind:
            case "peak":
                return peaks, *hits
            case "fixed":
                return totals, peaks, *hits
            case "plain" if not self.scatter.needs_tables:
                return ()
        return totals, *hits

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        targets = [x.write for x in self.tables] or [Buffer("out", self.scatter.accumulator, True)]
        if self.encoding.kind == "fixed":
            totals, peaks, *_ = self.tables
            targets = [peaks.read, totals.write]
        return self.scatter.updates, *targets, *self.p.index_buffers

    @property
    def merges_neighbours(self) -> bool:
        """Whether neighbouring threads can hit one cell, and it costs much if they do."""
        return self.p.inner.size == 1

    @property
    def merges_own(self) -> bool:
        """Whether a thread's updates may all be of one column."""
        width = self.p.inner.size
        is_aligned = not isinstance(width, int) or self.group % max(width, 1) == 0
        return self.work > 1 and is_aligned and not self.merges_neighbours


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
        return named("table_size", self.slots)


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

    @cached_property
    def most_slots(self) -> int:
        slot_bytes = self.encoding.fold.dtype.size + 8 * self.scatter.counts
        return self.settings.profile.local_bytes // 2 // slot_bytes

    @property
    def capacity(self) -> int:
        return capped(self.slots, self.most_slots)

    @property
    def groups(self) -> Value:
        """Each must apply many more updates than the cells that it flushes."""
        least = named("group_updates", maximum(self.p.cells * 16, self.group * self.work))
        return named("groups", clamp(self.count // least, 1, self.units * 8))

    @property
    def reach(self) -> Value:
        return self.count + self.groups * self.group * self.work


def with_atomics(settings: Settings, p: Problem, scatter: Scatter) -> Iterator[Variant]:
    """In any order."""
    given, in_table = (settings, p, scatter), Encoding.in_table(scatter)
    usual = in_table if scatter.needs_tables else Encoding.plain(scatter)
    if not p.general:
        yield _in_slabs(SlabScatter(settings, p, scatter.dtype, scatter, in_table))
        yield _privatized(Privatized(*given, usual))
    if scatter.averages and scatter.sums_floats and p.by_element and not p.general:
        why = "a float counts exactly this far, so a total and its count can share a sector"
        yield _variant("paired", why, Paired(*given, usual), p.positions.size <= COUNTABLE)
    if in_table != usual and not p.general:
        why = "in a table of ordered integers, updates of either sign take the same atomic"
        pays = p.count // 4 >= p.cells + _LAUNCH_UPDATES
        yield _variant("ordered", why, Atomic(*given, in_table), pays=pays)
    anywhere = Atomic(*given, usual)
    packed, fits = p.in_packs(scatter.widest, ["updates", *p.axis_stride])
    # A bucket's order could change which zero or NaN is an extreme.
    if not (never(fits) or anywhere.tables or p.is_batched or scatter.takes_float_extremes):
        packed = replace(packed, guard=all_of(p.guard, fits))
        yield in_buckets(settings, p, packed, scatter, anywhere.launch(p.label("atomic")))
    yield _variant("atomic", "updates may land in any order", anywhere)


def in_fixed_point(settings: Settings, p: Problem, scatter: Scatter) -> Iterator[Variant]:
    """Reproducible sums, where slices are too short or too few to repay a sort."""
    hits = p.most_hits
    if p.by_element and not p.general:
        slab = SlabScatter(settings, p, scatter.dtype, scatter, Encoding.fixed(MOST_UPDATES[1]))
        yield _in_slabs(slab, hits <= MOST_UPDATES[1])
    given = settings, p, scatter, Encoding.fixed(hits)
    serves = hits <= MOST_UPDATES[2]
    is_cheap = p.by_element or any_of(
        p.count // _SHORT_SLICE <= p.entries, p.count + p.cells <= _LAUNCH_UPDATES * 4
    )
    if not p.general:
        yield _privatized(Privatized(*given), serves, is_cheap)
    why = "sums in fixed point are the same in any order"
    pays = all_of(is_cheap, p.cells // 4 <= p.count)
    yield _variant("fixed_point", why, Atomic(*given), serves, pays)


def _in_slabs(slab: SlabScatter, serves: Value = True) -> Variant:
    p, why = slab.p, "a group can hold the whole axis, so no global atomic is needed"
    # Sparse updates are cheaper applied where they land, above all in place.
    is_dense = not slab.scatter.has_data or p.length <= p.positions.size * 8
    steps = Copy(slab.settings, p, slab.scatter).start(p.covered), slab.launch(p.label("slab"))
    serves, pays = all_of(slab.fits, serves), all_of(slab.pays, is_dense)
    return p.variant("slab", serves, why, *steps, preferred=pays)


def _privatized(k: Privatized, serves: Value = True, pays: Value = True) -> Variant:
    p, why = k.p, "many updates contend for a table that a group can hold"
    fits = all_of(p.length > 0, k.slots <= k.most_slots, serves)
    return _variant("privatized", why, k, fits, all_of(p.positions.size >= p.length * 32, pays))


def _variant(name: str, why: str, k: Atomic, serves: Value = True, pays: Value = True) -> Variant:
    p, given = k.p, (k.settings, k.p, k.scatter)
    steps = [k.launch(p.label(name))]
    if k.encoding.kind == "fixed":
        steps.insert(0, replace(k, encoding=PEAK).launch(p.label(f"{name}_peaks")))
    if k.tables:
        prefix, held = "paired_" * k.is_paired, (k.encoding, k.is_paired)
        steps.insert(0, Seed(*given, *held).launch(p.label(f"{prefix}seed")))
        steps.append(Finish(*given, *held).launch(p.label(f"{prefix}finish")))
    copy = Copy(*given).start(p.covered if k.tables else False)
    return p.variant(name, serves, why, copy, *steps, scratch=k.tables, preferred=pays)
