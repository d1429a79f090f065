"""Windows for the oracles: lists of the points in each, found by trying every position."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith.ops.oracle import Array, Chance, Sizes, resolved
from opsmith.ops.windows.keys import Entries, WindowKeys


@dataclass(frozen=True)
class Line:
    """The windows along one axis."""

    size: int
    points: Array  # [windows, taps]; outside 0..size is padding
    pads: tuple[int, int] = (0, 0)

    @property
    def inside(self) -> Array:
        return (self.points >= 0) & (self.points < self.size)

    @property
    def inside_pads(self) -> Array:
        return self.points < self.size + self.pads[1]


def spatial_shape(keys: WindowKeys, sizes: Sizes) -> tuple[int, ...]:
    return resolved([keys.extents[dim] for dim in keys.spatial_dims], sizes)


def sliding_lines(
    keys: WindowKeys, kernel_shape: Entries, sizes: Sizes, ceil_mode: bool = False
) -> list[Line]:
    lists = (
        resolved(keys.per_axis(entries), sizes)
        for entries in (kernel_shape, keys.strides, keys.dilations)
    )
    lines = []
    for size, taps, stride, dilation, pads in zip(
        spatial_shape(keys, sizes), *lists, keys.pad_pairs, strict=True
    ):
        offsets = np.arange(taps) * dilation
        before, after = resolved(pads, sizes)
        if keys.auto_pad.startswith("same"):
            missing = max(int(range(0, size, stride)[-1] + offsets[-1]) + 1 - size, 0)
            before = (missing + (keys.auto_pad == "same_lower")) // 2
            after = missing - before
        rounds_up = ceil_mode and keys.auto_pad == "notset"
        starts = np.arange(-before, size + after - offsets[-1] + (stride - 1) * rounds_up, stride)
        if rounds_up and starts.size and starts[-1] >= size:
            starts = starts[:-1]
        lines.append(Line(size, starts[:, None] + offsets, (before, after)))
    return lines


def adaptive_lines(keys: WindowKeys, output_shape: Entries, sizes: Sizes) -> list[Line]:
    lines = []
    for size, count in zip(
        spatial_shape(keys, sizes), resolved(keys.per_axis(output_shape), sizes), strict=True
    ):
        starts, ends = np.arange(count) * size // count, -(-np.arange(1, count + 1) * size // count)
        points = starts[:, None] + np.arange((ends - starts).max())
        lines.append(Line(size, np.where(points < ends[:, None], points, size)))
    return lines


def flat_points(lines: list[Line]) -> Array:
    """[windows, taps] over all axes, both row-major: each tap's point, or -1 in the padding."""
    flat: Array = np.zeros((1, 1), np.int64)
    for line in lines:
        earlier, here = flat[:, None, :, None], line.points[None, :, None, :]
        inside = (earlier >= 0) & line.inside[None, :, None, :]
        flat = np.where(inside, earlier * line.size + here, -1)
        flat = flat.reshape(flat.shape[0] * flat.shape[1], -1)
    return flat


def propose_window(
    keys: WindowKeys,
    sizes: dict[str, Any],
    fixed: Collection[str],
    chance: Chance | None,
    taps: Entries = (),
) -> None:
    """Keeps run-time windows small enough to fit most inputs. `taps` stands for kernel_shape."""
    choices = {
        "kernel_shape": (3, 1, 2, 2, 3, 4, 5, 9, 20),
        "output_shape": (7, 1, 1, 2, 3, 10),
        "strides": (1, 1, 1, 2, 2, 2, 3, 5, 8, 4100),
        "dilations": (1, 1, 1, 2, 3, 4),
        "pads": (1, 0, 0, 1, 2, 5),
    }
    for key, values in choices.items():
        for name in getattr(keys, key, taps if key == "kernel_shape" else None) or ():
            if isinstance(name, str) and name not in (*fixed, *keys.extents):
                sizes[name] = chance.pick(*values) if chance else values[0]
    if chance:  # the spatial dims are where the sizes matter
        for dim, name in enumerate(keys.extents):
            if isinstance(name, str) and name not in fixed and dim in keys.spatial_dims:
                sizes[name] += chance.pick(0, 0, 4, 8)


def window_attributes(
    keys: WindowKeys, kernel_shape: Entries, sizes: Sizes
) -> dict[str, list[int]]:
    """The window as ONNX spells it, with any `auto_pad` worked out."""
    lists = {"kernel_shape": kernel_shape, "strides": keys.strides, "dilations": keys.dilations}
    pads = [line.pads for line in sliding_lines(keys, kernel_shape, sizes)]
    attributes = {
        key: list(resolved(keys.per_axis(entries), sizes)) for key, entries in lists.items()
    }
    return attributes | {"pads": [pair[side] for side in (0, 1) for pair in pads]}
