"""Turning a kernel's flat counter into coordinates and tensor offsets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opsmith.plan.code import divide, let
from opsmith.plan.dims import Dim, Span
from opsmith.plan.expr import Value, same, total


def walk(flat: Value, *spans: Span | tuple[str, Value], prefix: str = "") -> Walk:
    """A plain (name, extent) counts as a span that moves no tensor."""
    parts = [
        span
        if isinstance(span, Span)
        else Span(span[0], () if span[1] == 1 else (Dim(span[1], {}),), span[1])
        for span in spans
    ]
    return Walk(flat, parts, prefix)


class Walk:
    """The coordinates of `flat` over some spans, in row-major order.

    `walk[name]` is the count within one span, and `walk.offset(tensor)` is the element's offset.
    """

    def __init__(self, flat: Value, spans: Sequence[Span], prefix: str) -> None:
        self._order = {span.name: n for n, span in enumerate(spans)}
        self._fused = all(span.fused for span in spans)
        self._dims: list[tuple[Span, Dim, str]] = [
            (span, dim, prefix + _singular(span.name) + (str(n) if len(span.dims) > 1 else ""))
            for span in spans
            for n, dim in enumerate(span.dims)
        ]
        self._coordinates: list[Value] = []
        self._prefixes: list[Value] = []  # the count over each dim and all those before it
        for n in reversed(range(len(self._dims))):
            _, dim, label = self._dims[n]
            self._prefixes.insert(0, flat)
            if n == 0:
                self._coordinates.insert(0, flat)
            elif dim.extent in (0, 1) or flat == 0:
                self._coordinates.insert(0, 0)
            else:
                name = self._dims[n - 1][2] + ("" if n == 1 else "_flat")
                quotient = let(name, divide(flat, dim.extent))
                rest = (
                    flat % dim.extent
                    if isinstance(dim.extent, int)
                    else flat - quotient * dim.extent
                )
                self._coordinates.insert(0, let(label, rest))
                flat = quotient

    def __getitem__(self, name: str) -> Value:
        count: Value = 0
        for n, (span, dim, _) in enumerate(self._dims):
            if span.name == name:
                leads = self._dims[0][0] is span
                count = self._prefixes[n] if leads else count * dim.extent + self._coordinates[n]
        return count

    def before(self, name: str) -> Value:
        """The count over all of the spans that come before this one."""
        earlier = [
            n
            for n, (span, _, _) in enumerate(self._dims)
            if self._order[span.name] < self._order[name]
        ]
        return self._prefixes[earlier[-1]] if earlier else 0

    def offset(self, tensor: str) -> Value:
        extents = [dim.extent for _, dim, _ in self._dims]
        strides = [dim.strides.get(tensor, 0) for _, dim, _ in self._dims]
        if not strides:
            return 0
        last = 0  # the leading dims that are contiguous in this tensor need no coordinates
        while (
            self._fused
            and last + 1 < len(strides)
            and same(strides[last], strides[last + 1] * extents[last + 1])
        ):
            last += 1
        rest = zip(self._coordinates[last + 1 :], strides[last + 1 :], strict=True)
        return total([self._prefixes[last] * strides[last], *(n * stride for n, stride in rest)])


@dataclass(frozen=True)
class Offsets:
    """One place, or one step, in each of some tensors."""

    by_tensor: Mapping[str, Value]

    def __getitem__(self, tensor: str) -> Value:
        return self.by_tensor[tensor]

    def __add__(self, other: Offsets | Value) -> Offsets:
        """A plain value moves every tensor alike."""
        moves = (
            other.by_tensor if isinstance(other, Offsets) else dict.fromkeys(self.by_tensor, other)
        )
        return Offsets({name: own + moves[name] for name, own in self.by_tensor.items()})

    def __mul__(self, count: Value) -> Offsets:
        return Offsets({name: count * own for name, own in self.by_tensor.items()})

    def let(self, name: str) -> Offsets:
        """As constants. All but the first have their tensor's name too."""
        pairs = enumerate(self.by_tensor.items())
        return Offsets({x: let(f"{x}_{name}" if n else name, own) for n, (x, own) in pairs})


def _singular(name: str) -> str:
    """A coordinate's name, given the name of its extent."""
    if name in ("x", "y", "z") or name.startswith(("tap_", "window_")):
        return name  # which is already a coordinate's
    special = {"entries": "first_entry", "inner": "column", "length": "row", "rows": "line"}
    return special.get(name, name[:-1] if name.endswith("s") else f"{name}_at")
