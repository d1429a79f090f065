"""The contexts of templates/kernels/pool/cpu_sharing.mako: long windows' average gradients."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.pool.cpu_forward import PoolTasks
from opsmith.ops.windows.ranges import Steps, points_of, windows_over
from opsmith.plan.code import Piece, let, row_major
from opsmith.plan.expr import Value, all_of, capped, ceil_div, equal, maximum, minimum, named
from opsmith.plan.walk import Walk, walk

_CHUNK = 2048  # points in a task


@dataclass(frozen=True)
class _Chunked(PoolTasks):
    """A task is a chunk of a run of outputs that lie together."""

    @property
    def length(self) -> Value:
        raise NotImplementedError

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

    @property
    def output(self) -> Value:
        return self.at.before("chunks") * self.length + self.run.start


@dataclass(frozen=True)
class Whole(_Chunked):
    template: ClassVar[str] = "pool/cpu_sharing.mako:whole"

    @property
    def fits(self) -> Value:
        tests = (
            x.adaptive or all_of(equal(x.taps, x.size), equal(x.dilation + x.before + x.after, 1))
            for x in self.p.g.axes
        )
        return all_of(equal(self.p.g.windows, 1), *tests)

    @property
    def length(self) -> Value:
        return self.p.g.points

    @property
    def window_size(self) -> Value:
        return self.length if self.p.fixed_divisor is None else self.p.fixed_divisor

    @property
    def task_count(self) -> Value:
        return self.p.planes.size * self.chunks

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, self.p.planes, ("chunks", self.chunks))


@dataclass(frozen=True)
class Lookups(_Chunked):
    """Along a row, no point is in more than two windows."""

    template: ClassVar[str] = "pool/cpu_sharing.mako:lookups"

    @property
    def fits(self) -> Value:
        x = self.axis
        return x.windows <= x.size if x.adaptive else x.extent <= x.stride * 2

    @property
    def length(self) -> Value:
        return self.axis.size

    @property
    def task_count(self) -> Value:
        return self.row_count * self.chunks

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, self.p.planes, *self.spans[:-1], ("chunks", self.chunks))

    @property
    def windows(self) -> tuple[Value, Value]:
        """Those that lie wholly in the padding are left out, so that `row` has room."""
        begin, end = windows_over(self.axis, self.run, is_tight=True)
        return let("begin", begin), let("end", end)

    @property
    def is_listed(self) -> Value:
        """Whether each point looks its windows up. Long windows are quicker to add as runs."""
        return all_of(equal(self.chunks, 1), self.axis.size // self.lanes <= self.axis.windows)

    def points_in(self, window: Value) -> Steps:
        return points_of(self.axis, window)

    def first_step(self, along: Steps) -> Value:
        """Of a window's points, the first that is in the chunk."""
        early = ceil_div(maximum(self.run.start - along.first, 0), along.step)
        return 0 if self.chunks == 1 else early

    def end_step(self, along: Steps) -> Value:
        room = ceil_div(maximum(self.run.end - along.first, 0), along.step)
        return along.count if self.chunks == 1 else minimum(along.count, room)

    @property
    def line(self) -> Value:
        line = row_major([*self.lines.places, 0], [axis.windows for axis in self.p.g.axes])
        return let("line", self.plane * self.p.g.windows + line)

    def window_size(self, window: Value) -> Value:
        return self.divisor(self.p.g.axes, [*self.lines.places, window])

    @property
    def sources(self) -> dict[str, Value]:
        """All that a row's values depend on. The rows of one window share them."""
        found = {"plane": self.plane, "left": self.run.start}
        for axis, steps in zip(self.leading, self.lines.ranges, strict=True):
            found |= {f"first_{axis.name}": steps.first, f"count_{axis.name}": steps.count}
        varying: dict[str, Value] = {
            name: value for name, value in found.items() if not isinstance(value, int)
        }
        return {f"held_{name}": value for name, value in (varying or {"left": 0}).items()}
