"""The contexts of templates/kernels/pool/cpu_sharing.mako: long windows' average gradients."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.pool.cpu_forward import PoolTasks
from opsmith.ops.windows.ranges import windows_over
from opsmith.plan.code import Piece, let
from opsmith.plan.expr import Value, all_of, capped, ceil_div, equal, minimum, named

_CHUNK = 2048  # points in a task


@dataclass(frozen=True)
class _Chunked(PoolTasks):
    """A task is a chunk of a run of outputs that lie together."""

    @property
    def length(self) -> Value:
        """Of that run, which is usually a row."""
        return self.axis.size

    @property
    def chunks(self) -> Value:
        return named("chunks", ceil_div(self.length, _CHUNK))

    @cached_property
    def capacity(self) -> int:
        return capped(self.length, _CHUNK)

    @property
    def stage(self) -> int:
        return max(self.capacity + self.lanes, self.settings["stage"])

    @property
    def task_elements(self) -> Value:
        return minimum(self.length, _CHUNK)

    @property
    def run(self) -> Piece:
        return Piece.of(("left", "size"), self.at["chunks"], _CHUNK, self.length)


@dataclass(frozen=True)
class Whole(_Chunked):
    """One window covers the plane."""

    template: ClassVar[str] = "pool/cpu_sharing.mako:whole"

    @property
    def length(self) -> Value:
        return self.p.g.points

    @property
    def dims(self) -> list[tuple[str, Value]]:
        return [("chunks", self.chunks)]


@dataclass(frozen=True)
class Lookups(_Chunked):
    """Along a row, no point is in more than two windows."""

    template: ClassVar[str] = "pool/cpu_sharing.mako:lookups"

    @property
    def dims(self) -> list[tuple[str, Value]]:
        return [*self.p.output_dims[:2], ("chunks", self.chunks)]

    @property
    def windows(self) -> tuple[Value, Value]:
        """Those that lie wholly in the padding are left out, so that `row` has room."""
        begin, end = windows_over(self.axis, self.run, is_tight=True)
        return let("begin", begin), let("end", end)

    @property
    def is_listed(self) -> Value:
        """Whether each point looks its windows up. Long windows are quicker to add as runs."""
        return all_of(equal(self.chunks, 1), self.axis.size // self.lanes <= self.axis.windows)
