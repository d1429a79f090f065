"""A transposed convolution as one plain one, with a filter for each phase of each of its own.

Before any padding is cut off, output `w * stride + phase` takes tap `phase + n * stride` of input
`w - n`. Where the taps are a multiple of the stride, every phase so reads the same inputs.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from opsmith.ops.conv.keys import TransposedKeys
from opsmith.ops.conv.problem import Conv
from opsmith.ops.conv.transposed import Transposed
from opsmith.ops.windows.geometry import Axis, Geometry
from opsmith.plan.code import row_major
from opsmith.plan.expr import Value, all_of, baked, ceil_div, equal, maximum, named, product
from opsmith.plan.walk import walk


class Cell(NamedTuple):
    """A window, and so the outputs that it has."""

    z: Value
    y: Value
    x: Value


class Phase(NamedTuple):
    filter: Value  # of the transposed convolution
    z: Value
    y: Value
    x: Value


def _of_all_phases(axis: Axis, ends_in_padding: bool) -> Axis:
    """Without the windows whose outputs are all cut off."""
    name, size, taps = axis.name, axis.windows, max(baked(axis.taps) // baked(axis.stride), 1)
    before = named(f"lead_{name}", taps - 1 - axis.before // axis.stride)
    if ends_in_padding:  # which may be baked where the sizes are not
        after = taps - 1 - axis.after // axis.stride
    else:
        cells = ceil_div(axis.size + axis.before % axis.stride, axis.stride)
        after = cells + taps - 1 - before - size
    windows = named(f"cells_{name}", size + before + after - (taps - 1))
    after = named(f"tail_{name}", maximum(after, 0))
    return Axis(name, size, windows, taps, before=before, after=after)


@dataclass(frozen=True)
class Subpixel(Conv):
    is_subpixel: ClassVar[bool] = True
    spread: Geometry  # with the spec's own taps and strides; its points are the outputs
    own_filters: Value

    @classmethod
    def in_place_of(cls, p: Transposed) -> tuple[Subpixel, Value]:
        """And the condition under which it is the same. The taps and the strides must be baked."""
        keys = p.keys
        assert isinstance(keys, TransposedKeys)
        is_trimmed = keys.output_shape is None and keys.auto_pad in ("notset", "valid")
        is_trimmed &= set(keys.output_padding) == {0}
        g = replace(p.forward, axes=tuple(_of_all_phases(axis, is_trimmed) for axis in p.axes))
        filters = named("phase_filters", p.filters * product(axis.stride for axis in p.axes))
        each = (
            all_of(equal(x.taps % x.stride, 0), equal(x.dilation, 1), x.before < x.taps)
            for x in p.axes
        )
        sizes = p.batch, p.groups, p.inputs, filters
        return cls(keys, g, *sizes, p.post_ops, p.forward, p.filters), all_of(*each)

    @property
    def cuts(self) -> list[Value]:
        """The outputs of the first window that lie before the start, along each axis."""
        return [named(f"cut_{x.name}", x.before % x.stride) for x in self.spread.axes]

    def cell_at(self, place: Value) -> Cell:
        at = walk(place, *((f"window_{axis.name}", axis.windows) for axis in self.g.axes))
        return Cell(at["window_z"], at["window_y"], at["window_x"])

    def phase_of(self, number: Value) -> Phase:
        """Of one of the filters."""
        phases = ((f"phase_{axis.name}s", axis.stride) for axis in self.spread.axes)
        at = walk(number, ("own_filters", self.own_filters), *phases)
        return Phase(at["own_filters"], at["phase_zs"], at["phase_ys"], at["phase_xs"])

    def weight_of(self, group: Value, number: Value, entry: Value) -> Value:
        """The offset of an entry of one of a group's filters. Its taps run backwards."""
        own_filter, *phases = self.phase_of(number)
        taps = ((f"tap_{axis.name}", axis.taps) for axis in self.g.axes)
        at = walk(entry, ("channels", self.inputs), *taps, prefix="own_")
        own_taps = (
            phase + (plain.taps - 1 - at[f"tap_{axis.name}"]) * axis.stride
            for phase, plain, axis in zip(phases, self.g.axes, self.spread.axes, strict=True)
        )
        extents = [0, self.inputs, self.own_filters, *(axis.taps for axis in self.spread.axes)]
        return row_major([group, at["channels"], own_filter, *own_taps], extents)

    @property
    def reach(self) -> Value:
        return maximum(super().reach, *(axis.reach for axis in self.spread.axes))
