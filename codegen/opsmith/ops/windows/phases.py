"""Taking the points of a row by phase, on the `cpu` schedule.

Points a stride apart take the same taps from adjacent windows, so a vector holds those. The loops
are in templates/kernels/phases.mako.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

from opsmith.ops.launching import TaskKernel
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.ranges import Steps, loops_over, phase_of
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import Loop, Piece, let
from opsmith.plan.expr import (
    Local,
    Value,
    all_of,
    baked,
    capped,
    ceil_div,
    is_baked,
    maximum,
    minimum,
    named,
)
from opsmith.plan.walk import Walk

_MOST = 32768  # elements in a chunk
_VECTOR = Local("j")  # where a vector starts, in steps of the stride


class Term(NamedTuple):
    phase: int  # which of the sums takes it
    tap: Value
    window: Value  # of the first lane


@dataclass(frozen=True)
class ByPhase(TaskKernel):
    """A task is a chunk of one row: a whole number of vectors of each phase."""

    knobs: ClassVar[tuple[str, ...]] = (*TaskKernel.knobs, "stage")

    @property
    def axis(self) -> Axis:
        raise NotImplementedError

    @property
    def at(self) -> Walk:
        raise NotImplementedError

    @property
    def summation(self) -> Summation:
        """Over `tap_loops`, and any loops around them."""
        raise NotImplementedError

    @property
    def has_room(self) -> Value:
        return self.axis.stride * self.lanes <= _MOST

    @cached_property
    def chunk(self) -> Value:
        """With a long stride it still has several vectors."""
        stride, lanes = self.axis.stride, self.lanes
        least = max(min(_MOST // lanes // stride, 8), 1) if isinstance(stride, int) else 1
        vectors = named("chunk_vectors", maximum(2048 // lanes // stride, least))
        return named("chunk_size", vectors * lanes * stride)

    @property
    def chunks(self) -> Value:
        return named("chunks", ceil_div(self.axis.size, self.chunk))

    @cached_property
    def stage(self) -> int:
        run, slack = minimum(self.chunk, self.axis.size), self.axis.stride * self.lanes
        return max(capped(run, _MOST) + capped(slack, _MOST), self.settings["stage"])

    @property
    def run(self) -> Piece:
        return Piece.of(("left", "size"), self.at["chunks"], self.chunk, self.axis.size)

    @property
    def sums(self) -> int:
        """How many phases one pass takes, with every tap written out; 0 if a loop finds them."""
        x = self.axis
        is_small = (
            is_baked(x.stride, x.taps, x.dilation, x.before) and x.stride <= 2 and x.taps <= 12
        )
        return baked(x.stride) if is_small else 0

    @property
    def passes(self) -> Loop:
        return Loop("phase", 1 if self.sums else self.axis.stride)

    @property
    def _hits(self) -> Steps:
        return phase_of(self.axis, self.run.start + self.passes.counter)

    @property
    def tap_loops(self) -> list[Loop]:
        return [] if self.sums else loops_over([self.axis], [self._hits.count])

    @property
    def _shifts(self) -> list[tuple[int, int, int]]:
        """A phase, a tap that hits it, and its window, counted from the point's own."""
        x, taps = self.axis, baked(self.axis.taps)
        before, dilation = baked(x.before), baked(x.dilation)
        every = (
            (phase, tap, phase + before - tap * dilation)
            for phase in range(self.sums)
            for tap in range(taps)
        )
        return [
            (phase, tap, shift // self.sums)
            for phase, tap, shift in every
            if shift % self.sums == 0
        ]

    @property
    def _first_window(self) -> Value:
        return let("origin", self.run.start // self.axis.stride) + _VECTOR

    @property
    def terms(self) -> list[Term]:
        if self.sums:
            return [
                Term(phase, tap, self._first_window + shift) for phase, tap, shift in self._shifts
            ]
        hits, n = self._hits, self.tap_loops[0].counter
        return [Term(0, hits.tap_at(n), hits.at(n) + _VECTOR)]

    @property
    def windows_exist(self) -> Value:
        """For every lane of every term."""
        if self.sums:
            shifts = [shift for _, _, shift in self._shifts]
            lowest, highest = self._first_window + min(shifts), self._first_window + max(shifts)
        else:
            lowest, highest = (
                self._hits.at(self._hits.count - 1) + _VECTOR,
                self._hits.first + _VECTOR,
            )
        return all_of(lowest >= 0, highest + self.lanes <= self.axis.windows)
