"""Which taps a kernel visits, worked out ahead so that its loops check nothing."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from opsmith.ops.windows.geometry import Axis
from opsmith.plan.code import Call, Loop, Piece, divide, divide_up, let
from opsmith.plan.expr import (
    Value,
    all_of,
    apply,
    ceil_div,
    equal,
    maximum,
    minimum,
    named,
    never,
    product,
)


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

    def tap_at(self, n: Value) -> Value:
        return self.tap + n * self.tap_step


def points_of(axis: Axis, window: Value) -> Steps:
    """The points of one window that lie inside the input."""
    name = axis.name
    if axis.adaptive:
        first = let(f"first_{name}", divide(window * axis.size, axis.windows))
        end = divide_up((window + 1) * axis.size, axis.windows)
        return Steps(let(f"count_{name}", end - first), first, 1, None)
    start = let(f"start_{name}", window * axis.stride - axis.before)
    if not axis.is_padded:
        return Steps(axis.taps, start, axis.dilation, axis.taps)
    early = (
        0
        if axis.before == 0
        else divide_up(maximum(axis.before - window * axis.stride, 0), axis.dilation)
    )
    skipped = let(f"skipped_{name}", early)
    end = minimum(divide_up(maximum(axis.size - start, 0), axis.dilation), axis.taps)
    first = let(f"first_{name}", start + skipped * axis.dilation)
    return Steps(
        let(f"count_{name}", maximum(end - skipped, 0)), first, axis.dilation, axis.taps, skipped
    )


def padded_count(axis: Axis, window: Value) -> Value:
    """How many of a window's taps lie inside the input or its padding."""
    if not axis.overhangs:
        return axis.taps
    room = axis.size + axis.before + axis.after - window * axis.stride
    return minimum(divide_up(room, axis.dilation), axis.taps)


def phase_of(axis: Axis, point: Value) -> Steps:
    """The taps that land on a point, from windows that may lie off either end."""
    name, (tap_step, window_step) = axis.name, axis.steps
    padded = let(f"padded_{name}", point + axis.before)
    tap: Value
    if axis.stride == 1:
        tap, window = 0, padded
    elif axis.dilation == 1:
        window = let(f"last_{name}", divide(padded, axis.stride))
        tap = let(f"phase_{name}", padded - window * axis.stride)
    else:
        common = named(f"common_{name}", apply("gcd", axis.stride, axis.dilation))
        inverse = named(f"inverse_{name}", apply("inverse", window_step, tap_step))
        arguments = (padded, common, tap_step, inverse, axis.taps)
        tap = let(f"phase_{name}", Call("first_tap", arguments))
        window = let(f"last_{name}", (padded - tap * axis.dilation) // axis.stride)
    regular = (
        1 in (axis.stride, axis.dilation)
        and isinstance(axis.taps, int)
        and isinstance(tap_step, int)
    )
    if regular and axis.taps % tap_step == 0:
        return Steps(
            axis.taps // tap_step, window, window_step, axis.taps // tap_step, tap, tap_step, True
        )
    count = let(f"hits_{name}", divide_up(axis.taps - tap, tap_step))
    return Steps(count, window, window_step, None, tap, tap_step, True)


def windows_of(axis: Axis, point: Value) -> Steps:
    """The windows that hold a point, each with the tap at which it does."""
    name = axis.name
    if axis.adaptive:
        first = let(f"first_{name}", divide(point * axis.windows, axis.size))
        end = divide_up((point + 1) * axis.windows, axis.size)
        return Steps(let(f"count_{name}", end - first), first, 1, None)
    hits, back = phase_of(axis, point), axis.steps[1]
    late = divide_up(maximum(hits.first - (axis.windows - 1), 0), back)
    skipped = let(f"skipped_{name}", late)
    # Only where stride and dilation both exceed 1 can the latest window be before the first.
    room = hits.first + back if 1 in (axis.stride, axis.dilation) else maximum(hits.first + back, 0)
    end = minimum(hits.count, divide(room, back))
    first = let(f"first_{name}", hits.first - skipped * back)
    tap = let(f"tap_{name}", hits.tap + skipped * hits.tap_step)
    return Steps(
        let(f"count_{name}", end - skipped), first, hits.step, hits.most, tap, hits.tap_step, True
    )


def windows_over(axis: Axis, points: Piece, is_tight: bool = False) -> tuple[Value, Value]:
    """The first that can reach a run of points, and the one past the last.

    Unless it `is_tight`, a whole axis simply gets every window.
    """
    if points.start == 0 and not (is_tight and axis.is_padded):
        return 0, axis.windows
    if axis.adaptive:
        low = points.start * axis.windows // axis.size
        return low, ceil_div(points.end * axis.windows, axis.size)
    low = ceil_div(maximum(points.start + axis.before - axis.extent + 1, 0), axis.stride)
    return low, minimum((points.end - 1 + axis.before) // axis.stride + 1, axis.windows)


def loops_over(
    axes: Sequence[Axis], counts: Sequence[Value], most_unrolled: int = 64
) -> list[Loop]:
    """With `most_unrolled` at 0, the compiler may not unroll them either."""
    total = product(counts)
    is_small = isinstance(total, int) and total <= most_unrolled
    rolled = None if most_unrolled else 1
    return [
        Loop(f"n{axis.name}", count, count if is_small and isinstance(count, int) else rolled)
        for axis, count in zip(axes, counts, strict=True)
    ]


def is_inside(axis: Axis, point: Value, exists: bool = True) -> Value:
    """Whether a coordinate is in the input. `exists` says that its window does."""
    is_safe = exists and not axis.is_padded
    return all_of(axis.before == 0 or point >= 0, is_safe or point < axis.size)


@dataclass(frozen=True)
class Nest:
    """Loops over the points of a window, or over the windows of a point."""

    axes: Sequence[Axis]
    ranges: Sequence[Steps]

    @classmethod
    def of(
        cls, find: Callable[[Axis, Value], Steps], axes: Sequence[Axis], here: Iterable[Value]
    ) -> Nest:
        return cls(axes, [find(axis, place) for axis, place in zip(axes, here, strict=True)])

    @property
    def loops(self) -> list[Loop]:
        return loops_over(self.axes, [steps.count for steps in self.ranges])

    @property
    def places(self) -> list[Value]:
        return [steps.at(loop.counter) for steps, loop in zip(self.ranges, self.loops, strict=True)]

    @property
    def taps(self) -> list[Value]:
        pairs = zip(self.ranges, self.loops, strict=True)
        return [steps.tap_at(loop.counter) for steps, loop in pairs]

    @property
    def _usual(self) -> list[int]:
        return [steps.most for steps in self.ranges if isinstance(steps.most, int)]

    @property
    def is_interior(self) -> Value:
        """Whether every count is the usual one, if a second copy of the loops pays for that."""
        if len(self._usual) < len(self.ranges) or math.prod(self._usual) > 32:
            return False
        return all_of(*(equal(x.count, n) for x, n in zip(self.ranges, self._usual, strict=True)))

    @property
    def interior_loops(self) -> list[Loop]:
        if never(self.is_interior):
            return self.loops
        pairs = zip(self.loops, self._usual, strict=True)
        return [Loop(loop.name, count, count) for loop, count in pairs]
