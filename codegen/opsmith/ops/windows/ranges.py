"""For kernel templates: which taps to visit, worked out ahead so that the loops check nothing.

`c` is the kernel's writer. Each result is made of variables that `c.declare` defines on demand.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from opsmith.ops.windows.geometry import Axis
from opsmith.plan.expr import Value, ceil_div, maximum, minimum


@dataclass(frozen=True)
class Steps:
    """Step `n` of `count` is at tap `tap + n * tap_step`, and at `self.at(n)`."""

    count: Value  # may be below zero
    first: Value  # a point of a window, or a window of a point
    step: Value
    most: Value | None  # the count away from the borders, where that is one number
    tap: Value = 0
    tap_step: Value = 1
    backwards: bool = False

    def at(self, n: Value) -> Value:
        return self.first - n * self.step if self.backwards else self.first + n * self.step

    @property
    def values(self) -> tuple[Value, ...]:
        return self.count, self.first


def row_major(coordinates: Iterable[Value], extents: Iterable[Value]) -> Value:
    flat: Value = 0
    for coordinate, extent in zip(coordinates, extents, strict=True):
        flat = flat * extent + coordinate
    return flat


def _ceil_div(c: Any, a: Value, b: Value) -> Value:
    quotient: Value = ceil_div(a, b) if isinstance(b, int) else c.divide(a + (b - 1), b)
    return quotient


def points_of(c: Any, axis: Axis, window: Value, tag: str = "") -> Steps:
    """The points of one window that lie inside the input. `tag` keeps its variables apart."""
    name = tag + axis.name
    if axis.adaptive:
        first = c.let(f"first_{name}", c.divide(window * axis.size, axis.windows))
        end = _ceil_div(c, (window + 1) * axis.size, axis.windows)
        return Steps(c.let(f"count_{name}", end - first), first, 1, None)
    start = c.let(f"start_{name}", window * axis.stride - axis.before)
    if not axis.is_padded:
        return Steps(axis.taps, start, axis.dilation, axis.taps)
    early = (
        0
        if axis.before == 0
        else _ceil_div(c, maximum(axis.before - window * axis.stride, 0), axis.dilation)
    )
    skipped = c.let(f"skipped_{name}", early)
    end = minimum(_ceil_div(c, maximum(axis.size - start, 0), axis.dilation), axis.taps)
    first = c.let(f"first_{name}", start + skipped * axis.dilation)
    return Steps(
        c.let(f"count_{name}", maximum(end - skipped, 0)), first, axis.dilation, axis.taps, skipped
    )


def padded_count(c: Any, axis: Axis, window: Value) -> Value:
    """How many of a window's taps lie inside the input or its padding."""
    if not axis.overhangs:
        return axis.taps
    room = axis.size + axis.before + axis.after - window * axis.stride
    return minimum(_ceil_div(c, room, axis.dilation), axis.taps)


def phase_of(c: Any, axis: Axis, point: Value) -> Steps:
    """The taps that land on a point, from windows that may lie off either end."""
    name, (tap_step, window_step) = axis.name, axis.steps
    padded = c.let(f"padded_{name}", point + axis.before)
    tap: Value
    if axis.stride == 1:
        tap, window = 0, padded
    elif axis.dilation == 1:
        window = c.let(f"last_{name}", c.divide(padded, axis.stride))
        tap = c.let(f"phase_{name}", padded - window * axis.stride)
    else:
        arguments = (padded, axis.stride, axis.dilation, axis.taps)
        tap = c.let(f"phase_{name}", c.applied("windows:first_tap", *arguments, of=c.index_dtype))
        window = c.let(f"last_{name}", (padded - tap * axis.dilation) // axis.stride)
    regular = (
        1 in (axis.stride, axis.dilation)
        and isinstance(axis.taps, int)
        and isinstance(tap_step, int)
    )
    if regular and axis.taps % tap_step == 0:
        return Steps(
            axis.taps // tap_step, window, window_step, axis.taps // tap_step, tap, tap_step, True
        )
    count = c.let(f"hits_{name}", _ceil_div(c, axis.taps - tap, tap_step))
    return Steps(count, window, window_step, None, tap, tap_step, True)


def windows_of(c: Any, axis: Axis, point: Value) -> Steps:
    """The windows that hold a point, each with the tap at which it does."""
    name = axis.name
    if axis.adaptive:
        first = c.let(f"first_{name}", c.divide(point * axis.windows, axis.size))
        end = _ceil_div(c, (point + 1) * axis.windows, axis.size)
        return Steps(c.let(f"count_{name}", end - first), first, 1, None)
    hits, back = phase_of(c, axis, point), axis.steps[1]
    late = _ceil_div(c, maximum(hits.first - (axis.windows - 1), 0), back)
    skipped = c.let(f"skipped_{name}", late)
    # Only where stride and dilation both exceed 1 can the latest window be before the first.
    room = hits.first + back if 1 in (axis.stride, axis.dilation) else maximum(hits.first + back, 0)
    end = minimum(hits.count, c.divide(room, back))
    first = c.let(f"first_{name}", hits.first - skipped * back)
    tap = c.let(f"tap_{name}", hits.tap + skipped * hits.tap_step)
    return Steps(
        c.let(f"count_{name}", end - skipped), first, hits.step, hits.most, tap, hits.tap_step, True
    )
