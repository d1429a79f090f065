"""One axis of a resize: where its outputs lie, and how large a table of their taps can be."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from opsmith.ops.resize.keys import ResizeKeys
from opsmith.plan.expr import Value, ceil_div, equal, maximum, minimum, named, select

_RADII = {"nearest": 1, "linear": 1, "cubic": 2}


@dataclass(frozen=True)
class Axis:
    """Resized point `n` lies at ((2 n + lead) * step / per + shift) / 2 among the original ones.

    Those are whole numbers, so a coordinate is exact at any size, and on any device.
    """

    keys: ResizeKeys
    name: str
    size: Value  # of the original image
    resized: Value
    scale: Fraction | None = None
    is_kept: bool = False  # it changes nothing, and has no table
    first_entry: Value = 0  # of its table, among all
    first_weight: Value = 0

    @property
    def _how(self) -> str:
        return self.keys.coordinate_transformation_mode

    def _named(self, name: str, value: Value) -> Value:
        return named(f"{name}_{self.name}", value)

    # Coordinates

    @property
    def _zoom(self) -> tuple[Value, Value]:
        """So many original points for so many resized ones."""
        if self.scale is None:
            return _reduced(self.size, self.resized)
        return self.scale.denominator, self.scale.numerator

    @property
    def _pace(self) -> tuple[Value, Value]:
        if self._how == "align_corners":
            return _reduced(self.size - 1, maximum(self.resized - 1, 1))
        return self._zoom

    @property
    def step(self) -> Value:
        return self._named("step", self._pace[0])

    @property
    def per(self) -> Value:
        return self._named("per", self._pace[1])

    @property
    def is_centred(self) -> bool:
        """Without scales, the symmetric mode is the usual one."""
        return self._how == "half_pixel_symmetric" and self.scale is not None

    @property
    def lead(self) -> Value:
        if self.is_centred:
            return self._named("lead", 1 - self.resized)
        if self._how == "pytorch_half_pixel":
            return self._named("lead", minimum(self.resized - 1, 1))
        return int("half_pixel" in self._how)

    @property
    def shift(self) -> Value:
        if self.is_centred:
            return self._named("shift", self.size - 1)
        return 0 if self._how == "tf_half_pixel_for_nn" else self._named("shift", 0 - self.lead)

    # The filter

    @property
    def stretches(self) -> bool:
        return self.keys.antialias and self.keys.mode != "nearest"

    @property
    def stretch(self) -> Value:
        """The filter is so many times as wide as usual, over `stretch_per`."""
        return self._named("stretch", maximum(*self._zoom))

    @property
    def stretch_per(self) -> Value:
        return self._named("stretch_per", self._zoom[1])

    @property
    def radius(self) -> Value:
        """Its taps are the points that are nearer than this."""
        usual = _RADII[self.keys.mode]
        if not self.stretches:
            return usual
        return self._named("radius", ceil_div(self.stretch * usual, self.stretch_per))

    # The table: for each point that is written, a run of those that are read

    @property
    def _is_gradient(self) -> bool:
        return self.keys.op == "resize_grad"

    @property
    def read(self) -> Value:
        return self.resized if self._is_gradient else self.size

    @property
    def written(self) -> Value:
        return self.size if self._is_gradient else self.resized

    @property
    def taps(self) -> Value:
        """The longest run."""
        is_nearest = self.keys.mode == "nearest"
        if self.is_kept or (is_nearest and not self._is_gradient):
            return 1
        if not self._is_gradient:
            return self._named("most_taps", minimum(self.size, self.radius * 2))
        width = 1 if is_nearest and self._has_even_shares else self.radius * 2
        most = self._resized_within(width) + self._beyond
        return self._named(
            "most_taps", select(equal(self.size, 1), self.resized, minimum(self.resized, most))
        )

    @property
    def _has_even_shares(self) -> bool:
        """Whether the first and the last point are nearest to no more outputs than the others."""
        if self._how in ("asymmetric", "tf_half_pixel_for_nn"):
            return self.keys.nearest_mode == "floor"
        return self._how == "align_corners" or self.keys.nearest_mode.startswith("round")

    @property
    def _beyond(self) -> Value:
        """Resized points that the scale puts past the image's end."""
        if self.scale is None or self._how == "align_corners":
            return 0
        return maximum(self.resized - self.size * self.per // self.step, 0)

    def _resized_within(self, points: Value) -> Value:
        return ceil_div(points * self.per, maximum(self.step, 1))

    def span_of(self, count: Value) -> Value:
        """The most points that so many neighbouring runs cover."""
        if self.is_kept:
            return count
        if self._is_gradient:
            return minimum(self.read, self._resized_within(count) + self.taps + 1)
        return minimum(self.read, ceil_div(count * self.step, self.per) + self.taps + 1)

    def runs_within(self, span: Value) -> Value:
        """How many neighbouring runs are sure to cover no more points. It is at least 1."""
        room, step = maximum(span - self.taps - 1, 0), maximum(self.step, 1)
        count = room * step // self.per if self._is_gradient else room * self.per // step
        return select(self.read <= span, self.written, maximum(count, 1))

    @property
    def reach(self) -> Value:
        """Of a coordinate's arithmetic, which doubles its numbers."""
        if self.scale is None:
            return (maximum(self.size, self.resized) + self.radius) * 4
        furthest = self.size + self.resized * self.step // self.per + self.radius
        return maximum(furthest, self.resized, *self._zoom) * 4


def _reduced(top: Value, bottom: Value) -> tuple[Value, Value]:
    if isinstance(top, int) and isinstance(bottom, int) and (common := math.gcd(top, bottom)):
        return top // common, bottom // common
    return top, bottom
