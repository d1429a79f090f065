"""A deterministic scatter of floats: a stable sort by destination fixes the order of the sums."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from opsmith.ops.family import Settings
from opsmith.ops.indexing.gpu_scatter import Scattering
from opsmith.ops.indexing.gpu_sorting import Sort, Tally
from opsmith.ops.indexing.problem import Problem
from opsmith.ops.indexing.scatter import Scatter
from opsmith.plan.code import ELEMENT, ROW, let
from opsmith.plan.expr import Value, always, named
from opsmith.plan.model import Buffer, Launch, Scratch, Variant
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class Label(Scattering):
    """Slices are sorted whole, and each of their columns is then summed on its own."""

    template: ClassVar[str] = "indexing/gpu_sorted.mako:label"
    run: ClassVar[int] = 128  # sorted updates that one thread sums when they share a destination

    @property
    def entries(self) -> Value:
        return self.p.count if self.p.by_element else self.p.positions.size

    @property
    def bad_key(self) -> Value:
        return self.p.cells if self.p.by_element else self.p.length

    @property
    def sort(self) -> Sort:
        return Sort(Tally(self.settings, self.entries), self.bad_key)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.sort.tally.keys.write, self.sort.tally.order.write, *self.p.index_buffers

    @property
    def count(self) -> Value:
        return self.entries

    @property
    def at(self) -> Walk:
        return super().at if self.p.by_element else walk(ELEMENT, self.p.positions)

    @property
    def key(self) -> Value:
        return self.p.cell_of(self.at, ROW) if self.p.by_element else ROW


@dataclass(frozen=True)
class Presum(Label):
    template: ClassVar[str] = "indexing/gpu_sorted.mako:presum"

    @property
    def work(self) -> int:
        return 1

    @property
    def runs(self) -> Value:
        return named("runs", self.entries // self.run)

    @property
    def run_totals(self) -> Scratch:
        p = self.p
        columns = 1 if p.by_element else p.outer.size * p.inner.size
        return Scratch("run_totals", self.scatter.wide, named("run_count", self.runs * columns))

    @property
    def _sorted(self) -> tuple[Buffer, ...]:
        return self.scatter.updates, self.sort.tally.keys.read, self.sort.tally.order.read

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *self._sorted, self.run_totals.write

    @property
    def count(self) -> Value:
        return self.run_totals.count

    def _walk(self, entries: Value) -> Walk:
        p, along = self.p, ("entries", entries)
        return walk(ELEMENT, along) if p.by_element else walk(ELEMENT, p.outer, along, p.inner)

    @property
    def at(self) -> Walk:
        return self._walk(self.runs)

    @property
    def begin(self) -> Value:
        return let("begin", self.at["entries"] * self.run)

    def update_at(self, entry: Value) -> Value:
        return self.at.offset("updates") + self.sort.tally.order.read[entry]


@dataclass(frozen=True)
class Combine(Presum):
    template: ClassVar[str] = "indexing/gpu_sorted.mako:combine"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *self._sorted, self.run_totals.read, self.scatter.out

    @property
    def count(self) -> Value:
        return self.p.count

    @property
    def at(self) -> Walk:
        return self._walk(self.entries)

    @property
    def begin(self) -> Value:
        return self.at["entries"]

    @property
    def carry(self) -> str | None:
        """The variable that keeps a sum of many runs from drifting, if there could be one."""
        is_long = self.scatter.fold.needs_carry and not always(self.runs <= self.run)
        return "carry" if is_long else None

    def run_at(self, entry: Value) -> Value:
        at, inner = self.at, 1 if self.p.by_element else self.p.inner.size
        return (at["outer"] * self.runs + entry // self.run) * inner + at["inner"]

    def target(self, key: Value) -> Value:
        cell = self.p.cell(key)
        at, row = (cell, cell["length"]) if self.p.by_element else (self.at, key)
        return let("target", self.p.in_row("out", at, row))


def in_sorted_order(settings: Settings, p: Problem, scatter: Scatter, copy: Launch) -> Variant:
    presum = Presum(settings, p, scatter)
    return p.variant(
        "sorted",
        True,
        "a stable sort by destination fixes the order of the arithmetic",
        copy,
        Label(settings, p, scatter).launch(p.label("label")),
        presum.sort.passes,
        presum.launch(p.label("presum")),
        Combine(settings, p, scatter).launch(p.label("combine")),
        scratch=(*presum.sort.scratch, presum.run_totals),
    )
