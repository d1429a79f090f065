"""Baked windows on a GPU: every tap is written out, and masked where it is not there.

A warp then runs one path at the borders too, with all of its loads in flight together. A thread
takes a column of outputs down the last axis but one, which share the lines that they read.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from opsmith.ops.launching import FlatKernel
from opsmith.ops.windows.geometry import Axis
from opsmith.ops.windows.ranges import is_inside, phase_of
from opsmith.plan.code import Loop, let
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    baked,
    ceil_div,
    equal,
    even_share,
    is_baked,
    is_multiple,
    named,
)
from opsmith.plan.walk import Walk

MOST_TAPS = 64  # of a whole window, which also need no carry
_MOST_LOADS = 48  # of one thread
_LONGEST_STEP = 64


class Step(NamedTuple):
    """Along one axis: an unrolled loop, and where its counter leads."""

    loop: Loop
    place: Value  # a point of a window, or a window of a point
    tap: Value
    exists: Value


def _unrolled(axis: Axis, count: int) -> Loop:
    return Loop(f"n{axis.name}", count, count)


def is_small(axes: Sequence[Axis], backward: bool) -> bool:
    """Whether the window is baked, and what one output reads is short enough to write out."""
    if any(x.adaptive or not is_baked(x.taps, x.stride, x.dilation, x.before) for x in axes):
        return False
    return math.prod(most_hits(x) if backward else baked(x.taps) for x in axes) <= MOST_TAPS


def suits_columns(axes: Sequence[Axis], backward: bool) -> bool:
    if not is_small(axes, backward):
        return False
    steps = (baked(n) for down in axes[-2:-1] for n in (down.extent, down.stride * 8, down.before))
    return max(steps, default=0) <= _LONGEST_STEP


def most_hits(axis: Axis) -> int:
    return baked(axis.most_hits)


def tap_of_window(axis: Axis, window: Value) -> Step:
    loop = _unrolled(axis, baked(axis.taps))
    start = let(f"start_{axis.name}", window * axis.stride - axis.before)
    point = let(f"point_{axis.name}", start + loop.counter * axis.dilation)
    return Step(loop, point, loop.counter, is_inside(axis, point))


def window_of_point(axis: Axis, point: Value) -> Step:
    hits, loop = phase_of(axis, point), _unrolled(axis, most_hits(axis))
    tap = let(f"tap_{axis.name}", hits.tap + loop.counter * hits.tap_step)
    window = let(f"window_{axis.name}", hits.at(loop.counter))
    has_tap = hits.most is not None or tap < axis.taps
    return Step(loop, window, tap, all_of(has_tap, window >= 0, window < axis.windows))


@dataclass(frozen=True)
class Columnar(FlatKernel):
    """An element is a column of `height` outputs. Forward they are windows, and backward points."""

    @property
    def axes(self) -> Sequence[Axis]:
        raise NotImplementedError

    @property
    def backward(self) -> bool:
        raise NotImplementedError

    @property
    def at(self) -> Walk:
        """Over `dims`, and whatever lies around them."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        """The values in one output."""
        return 1

    @property
    def down(self) -> Axis:
        return self.axes[-2] if len(self.axes) > 1 else Axis("y", 1, 1)

    def _extent(self, axis: Axis) -> Value:
        return axis.size if self.backward else axis.windows

    @property
    def work(self) -> int:
        return 1 if len(self.axes) > 1 else super().work

    @property
    def needs_registers(self) -> bool:
        """Single halves are held as they were read, and then again widened."""
        return super().needs_registers or (self.width == 1 and self.buffers[0].dtype.is_half)

    @cached_property
    def height(self) -> int:
        """Backward, it is a whole number of strides, so that every phase is a constant."""
        y, most = self.down, min(self.settings["thread_work"] * 4, 16 // self.width)
        unit = baked(y.stride) if self.backward else 1
        units = max(most // unit, 1)
        per_line = math.prod(baked(step.loop.end) for step in self._others([0] * 3))
        while units > 1 and self.line_loads(units * unit) * per_line > _MOST_LOADS:
            units -= 1
        extent = self._extent(y)
        if isinstance(extent, int):
            return baked(even_share(max(ceil_div(extent, unit), 1), units)) * unit
        return units * unit

    def line_loads(self, height: int) -> int:
        """For one tap of the other axes."""
        return len(self._lines(height))

    def _lines(self, height: int) -> range:
        """That a column reads, counted from its own first."""
        y, stride = self.down, baked(self.down.stride)
        before, extent = baked(y.before), baked(y.extent)
        if self.backward:
            return range(-((extent - 1 - before) // stride), (height - 1 + before) // stride + 1)
        return range(-before, (height - 1) * stride + extent - before)

    @property
    def lines(self) -> range:
        return self._lines(self.height)

    @property
    def bands(self) -> Value:
        return named("bands", ceil_div(self._extent(self.down), self.height))

    @property
    def dims(self) -> list[tuple[str, Value]]:
        prefix = "" if self.backward else "window_"
        return [
            ("bands", self.bands) if x is self.down else (prefix + x.name, self._extent(x))
            for x in self.axes
        ]

    @property
    def top(self) -> Value:
        return let("top", self.at["bands"] * self.height)

    def own(self, row: Value) -> list[Value]:
        """The coordinates of one output."""
        return [self.top + row if name == "bands" else self.at[name] for name, _ in self.dims]

    def has_row(self, row: Value) -> Value:
        extent = self._extent(self.down)
        return is_multiple(extent, self.height) or self.top + row < extent

    def _others(self, here: Sequence[Value]) -> list[Step]:
        find = window_of_point if self.backward else tap_of_window
        return [
            find(x, place) for x, place in zip(self.axes, here, strict=False) if x is not self.down
        ]

    @cached_property
    def _line(self) -> Step:
        y, lines = self.down, self.lines
        loop, step = Loop("line", len(lines), len(lines)), baked(y.stride)
        first = self.at["bands"] * (self.height // step if self.backward else self.height * step)
        place = let("line_y", let("first_line", first + lines.start) + loop.counter)
        is_safe = not (self.backward or y.is_padded) and always(self.has_row(0))
        end = y.windows if self.backward else y.size
        return Step(loop, place, 0, all_of(lines.start >= 0 or place >= 0, is_safe or place < end))

    @cached_property
    def steps(self) -> list[Step]:
        """For each axis."""
        *outer, last = self._others(self.own(0))
        return [*outer, *[self._line] * (len(self.axes) > 1), last]

    @property
    def line_loops(self) -> list[Loop]:
        return [step.loop for step in self.steps[:-1]]

    @property
    def places(self) -> list[Value]:
        return [step.place for step in self.steps]

    @property
    def exists(self) -> Value:
        return let("exists", all_of(*(step.exists for step in self.steps)))

    def _reach(self, row: Value) -> Value:
        """From a window's first point to the point in hand, down the column."""
        y, line = self.down, self._line.loop.counter + self.lines.start
        return let(
            "reach", (row - line * y.stride if self.backward else line - row * y.stride) + y.before
        )

    def takes_line(self, row: Value) -> Value:
        """Whether an output takes in the line. The compiler settles it, as it unrolls."""
        y, reach = self.down, self._reach(row)
        return all_of(reach >= 0, reach < y.extent, equal(reach % y.dilation, 0))

    def taps(self, row: Value) -> list[Value]:
        tap_y = self._reach(row) // self.down.dilation
        return [tap_y if step is self._line else step.tap for step in self.steps]
