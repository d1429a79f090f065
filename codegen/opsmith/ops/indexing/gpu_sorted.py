"""A scatter with no atomics and no table: a stable sort by destination fixes the order of sums."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from opsmith.ops.family import Settings
from opsmith.ops.indexing.gpu_scatter import Scattering
from opsmith.ops.indexing.gpu_sorting import Sort, Tally
from opsmith.ops.indexing.problem import Problem
from opsmith.ops.indexing.scatter import Scatter
from opsmith.ops.launching import PACK_BYTES
from opsmith.plan.code import ELEMENT
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    ceil_div,
    clamp,
    equal,
    maximum,
    named,
    power_of_two_above,
    select,
)
from opsmith.plan.model import Buffer, Launch, Scratch, Variant
from opsmith.plan.walk import Walk, walk

_ENOUGH_THREADS = 2**17
_SHORTEST_RUN, _LONGEST_RUN = 8, 128  # which is summed with no carry


@dataclass(frozen=True)
class Label(Scattering):
    """Slices are sorted whole, and each of their columns is then summed on its own."""

    template: ClassVar[str] = "indexing/gpu_sorted.mako:label"
    work = 1

    @property
    def sort(self) -> Sort:
        p = self.p
        # A batch's entries are counted through the outer dims, which differ from form to form.
        prefix = p.label("sort") if p.is_batched else "sort"
        return Sort(Tally(self.settings, p.entries), p.destinations, prefix)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.sort.tally.keys.write, self.sort.tally.order.write, *self.p.index_buffers

    @property
    def count(self) -> Value:
        return self.p.entries


@dataclass(frozen=True)
class Runs(Label):
    """A thread takes one column of a run of sorted entries, so no skew leaves one with more work.

    A destination that crosses the end of a run leaves a tail there, and a head where it ends.
    """

    template: ClassVar[str] = "indexing/gpu_sorted.mako:runs"
    needs_registers = True

    @property
    def run(self) -> Value:
        """As long as leaves enough threads. It ignores `pack`, or alignment would change sums."""
        elements = self.p.entries * self.p.slice_size * self.pack.size
        usual_pack = 1 if self.p.by_element else PACK_BYTES // self.scatter.dtype.size
        wanted = power_of_two_above(elements // (_ENOUGH_THREADS * usual_pack))
        is_short = always(self.p.entries <= _SHORTEST_RUN)
        return named("run_size", clamp(1 if is_short else wanted, _SHORTEST_RUN, _LONGEST_RUN))

    @property
    def runs(self) -> Value:
        return named("runs", ceil_div(self.p.entries, self.run))

    @property
    def count(self) -> Value:
        return named("run_count", self.runs * self.p.slice_size)

    @property
    def reach(self) -> Value:
        return maximum(super().reach, self.p.entries + _LONGEST_RUN * 2)

    @property
    def ends(self) -> tuple[Scratch, ...]:
        count = 0 if self.runs == 1 else self.count * self.pack.size
        return tuple(Scratch(name, self.scatter.accumulator, count) for name in ("heads", "tails"))

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        s, tally = self.scatter, self.sort.tally
        return s.updates, tally.keys.read, tally.order.read, *(x.write for x in self.ends), s.out

    @property
    def at(self) -> Walk:
        p, along = self.p, ("runs", self.runs)
        if p.by_element:
            return walk(ELEMENT, along)
        return walk(ELEMENT, *[p.outer] * (not p.is_batched), along, p.inner)


@dataclass(frozen=True)
class Join(Runs):
    template: ClassVar[str] = "indexing/gpu_sorted.mako:join"
    bundle: ClassVar[int] = 32  # runs

    @property
    def bundles(self) -> Value:
        """Whether one destination could have too many runs for a thread to join alone."""
        hits, runs = self.p.most_hits, self.bundle * 16
        if self.scatter.replaces or always(hits <= _SHORTEST_RUN * runs):
            return False
        return all_of(self.p.length > 0, hits > self.run * runs)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.sort.tally.keys.read, *(x.read for x in self.ends), self.scatter.out

    @property
    def carries(self) -> bool:
        """Whether a sum of many runs could drift."""
        return self.scatter.fold.needs_carry and not always(self.runs <= _LONGEST_RUN)


@dataclass(frozen=True)
class Bundle(Join):
    template: ClassVar[str] = "indexing/gpu_sorted.mako:bundle"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        heads, tails = self.ends
        return self.sort.tally.keys.read, heads.write, tails.read

    @property
    def groups(self) -> Value:
        return select(self.bundles, super().groups, 0)


def in_sorted_order(settings: Settings, p: Problem, scatter: Scatter, copy: Launch) -> Variant:
    runs = Runs(settings, p, scatter)
    return p.variant(
        "sorted",
        True,
        "a stable sort by destination fixes the order of the arithmetic",
        copy,
        Label(settings, p, scatter).launch(p.label("label")),
        *runs.sort.steps,
        runs.launch(p.label("runs")),
        Bundle(settings, p, scatter).launch(p.label("bundle")),
        Join(settings, p, scatter).launch(p.label("join"), skip=equal(runs.runs, 1)),
        scratch=(*runs.sort.scratch, *runs.ends),
    )
