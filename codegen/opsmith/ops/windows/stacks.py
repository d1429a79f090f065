"""Windows that must be looped over, on a GPU: a thread takes one place in several planes.

Every plane has the same geometry, so the thread works out its ranges once, and has a load for each
plane in flight. The loop over the planes is in templates/kernels/stacks.mako.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from opsmith.plan.code import Loop, let
from opsmith.plan.expr import (
    Local,
    Value,
    capped,
    ceil_div,
    even_share,
    is_multiple,
    minimum,
    named,
)

MOST_LAYERS = 8
_LAYER = Local("layer")
_ENOUGH_OUTPUTS = 2**17  # to fill a device, even with several in each thread


@dataclass(frozen=True)
class Stacks:
    """Planes, cut into stacks of neighbours. The planes of a stack are its layers."""

    planes: Value
    most_layers: int

    @property
    def layers(self) -> int:
        return capped(even_share(self.planes, self.most_layers), self.most_layers)

    @property
    def dim(self) -> tuple[str, Value]:
        return "stacks", named("stacks", ceil_div(self.planes, self.layers))

    @property
    def fit(self) -> Value:
        return self.layers == 1 or self.planes >= self.layers

    def pay(self, outputs: Value) -> Value:
        return self.layers > 1 and outputs >= _ENOUGH_OUTPUTS

    def bottom(self, stack: Value) -> Value:
        """A stack's first plane. The last stack moves back, to end with the last plane."""
        wanted, last = stack * self.layers, self.planes - self.layers
        return let("bottom", wanted if self._are_whole else minimum(wanted, last))

    def plane(self, stack: Value) -> Value:
        return self.bottom(stack) + (_LAYER if self.layers > 1 else 0)

    def is_own(self, stack: Value) -> Value:
        """Whether the layer's plane is in no earlier stack."""
        return self._are_whole or self.plane(stack) >= stack * self.layers

    def loops(self, plain: Sequence[Loop]) -> Sequence[Loop]:
        """Over what an output takes in. Unrolled further, they would take too many registers."""
        if self.layers == 1:
            return plain
        *outer, last = (replace(loop, unroll=1) for loop in plain)
        return [*outer, replace(last, unroll=2)]

    @property
    def _are_whole(self) -> bool:
        return is_multiple(self.planes, self.layers)
