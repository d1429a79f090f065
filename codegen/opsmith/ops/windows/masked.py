"""Baked windows on a GPU: every tap is written out, and masked where it is not there.

A warp then runs one path at the borders too, with all of its loads in flight together. A thread
takes a column of outputs down the last axis but one, which share the lines that they read:
templates/kernels/masked.mako.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

from opsmith.ops.launching import FlatKernel
from opsmith.ops.windows.geometry import Axis, Geometry
from opsmith.ops.windows.ranges import phase_of
from opsmith.plan.code import let
from opsmith.plan.expr import (
    Value,
    all_of,
    baked,
    ceil_div,
    even_share,
    is_baked,
    named,
)
from opsmith.plan.walk import Walk

MOST_TAPS = 64  # of a whole window, which also need no carry
_MOST_LOADS = 48  # of one thread
_LONGEST_STEP = 64


class Hit(NamedTuple):
    """Along one axis: a window that may hold a point, and its tap that lands there."""

    window: Value
    tap: Value
    exists: Value


def is_small(axes: Sequence[Axis], backward: bool) -> bool:
    """Whether the window is baked, and what one output reads is short enough to write out."""
    if any(x.adaptive or not is_baked(x.taps, x.stride, x.dilation, x.before) for x in axes):
        return False
    return _reads(axes, backward) <= MOST_TAPS


def _reads(axes: Sequence[Axis], backward: bool) -> int:
    return math.prod(most_hits(x) if backward else baked(x.taps) for x in axes)


def suits_columns(axes: Sequence[Axis], backward: bool) -> bool:
    if not is_small(axes, backward):
        return False
    steps = (baked(n) for down in axes[-2:-1] for n in (down.extent, down.stride * 8, down.before))
    return max(steps, default=0) <= _LONGEST_STEP


def most_hits(axis: Axis) -> int:
    return baked(axis.most_hits)


def hit(axis: Axis, point: Value, n: Value) -> Hit:
    """The `n`th of `most_hits`."""
    hits = phase_of(axis, point)
    tap = let(f"tap_{axis.name}", hits.tap_at(n))
    window = let(f"window_{axis.name}", hits.at(n))
    has_tap = hits.most is not None or tap < axis.taps
    return Hit(window, tap, all_of(has_tap, window >= 0, window < axis.windows))


@dataclass(frozen=True)
class Columnar(FlatKernel):
    """An element is a column of `height` outputs. Forward they are windows, and backward points."""

    backward: ClassVar[bool] = False
    hit = staticmethod(hit)

    @property
    @abstractmethod
    def geometry(self) -> Geometry: ...

    @property
    @abstractmethod
    def at(self) -> Walk:
        """Over `column_dims`, and whatever lies around them."""

    @property
    def width(self) -> int:
        """The values in one output."""
        return 1

    @property
    def work(self) -> int:
        return 1 if len(self.geometry.axes) > 1 else super().work

    @property
    def needs_registers(self) -> bool:
        """Single halves are held as they were read, and then again widened."""
        return super().needs_registers or (self.width == 1 and self.buffers[0].dtype.is_half)

    def extent_of(self, axis: Axis) -> Value:
        """In outputs."""
        return axis.size if self.backward else axis.windows

    @cached_property
    def height(self) -> int:
        """Backward, it is a whole number of strides, so that every phase is a constant."""
        z, y, x = self.geometry.zyx
        most = min(self.settings["thread_work"] * 4, 16 // self.width)
        unit = baked(y.stride) if self.backward else 1
        units = max(most // unit, 1)
        per_line = _reads((z, x), self.backward)
        while units > 1 and self.line_loads(units * unit) * per_line > _MOST_LOADS:
            units -= 1
        extent = self.extent_of(y)
        if isinstance(extent, int):
            return baked(even_share(max(ceil_div(extent, unit), 1), units)) * unit
        return units * unit

    def line_loads(self, height: int) -> int:
        """For one tap of the other axes."""
        return len(self.lines(height))

    def lines(self, height: int) -> range:
        """That a column reads, counted from its own first."""
        y = self.geometry.zyx[1]
        stride, before, extent = baked(y.stride), baked(y.before), baked(y.extent)
        if self.backward:
            return range(-((extent - 1 - before) // stride), (height - 1 + before) // stride + 1)
        return range(-before, (height - 1) * stride + extent - before)

    @property
    def column_dims(self) -> list[tuple[str, Value]]:
        deep, down, across = map(self.extent_of, self.geometry.zyx)
        prefix, bands = "" if self.backward else "window_", ceil_div(down, self.height)
        return [(f"{prefix}z", deep), ("bands", named("bands", bands)), (f"{prefix}x", across)]

    @property
    def top(self) -> Value:
        return let("top", self.at["bands"] * self.height)
