"""Windows for the oracles: the points in each, found by trying every position."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith.ops.oracle import Array, Chance, Sizes, resolved
from opsmith.ops.windows.keys import Entries, WindowKeys

_BLOCK = 2**21  # elements that an oracle gathers at a time
# Allowed to a sum of any length. One made in blocks loses less, even of the oracles' equal terms,
# whose errors do not cancel; a plain sum of 2,000 of those loses twice as much.
MOST_ROUNDINGS = 64


@dataclass(frozen=True)
class Line:
    """The windows along one axis. A tap is at its window's start plus its offset."""

    size: int
    starts: Array
    offsets: Array
    pads: tuple[int, int] = (0, 0)
    lengths: Array | None = None  # of each window, where they differ

    @property
    def ends(self) -> Array:
        """Where each window's points in the input stop."""
        return (
            np.full(len(self.starts), self.size)
            if self.lengths is None
            else self.starts + self.lengths
        )

    def taps_within(self, with_pads: bool) -> Array:
        low, high = (-self.pads[0], self.ends + self.pads[1]) if with_pads else (0, self.ends)
        first, end = (np.searchsorted(self.offsets, edge - self.starts) for edge in (low, high))
        return np.asarray(end - first)


class Taps:
    """Every tap of every window over all axes, both row-major. There may be too many to hold."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines = [(line, line.ends) for line in lines]
        self.spatial = [line.size for line in lines]
        self.pooled = [len(line.starts) for line in lines]
        self._window = [len(line.offsets) for line in lines]
        self.windows, self.count = math.prod(self.pooled), math.prod(self._window)

    def points(self, windows: Array, taps: Array) -> Array:
        """For window and tap numbers that broadcast: each one's point, or -1 in the padding."""
        numbers = coordinates(windows, self.pooled), coordinates(taps, self._window)
        flat: Any = 0
        inside: Any = True
        for (line, ends), window, tap in zip(self._lines, *numbers, strict=True):
            point = line.starts[window] + line.offsets[tap]
            flat, inside = flat * line.size + point, inside & (point >= 0) & (point < ends[window])
        return np.where(inside, flat, -1)

    def blocks(self, planes: int) -> Iterator[tuple[slice, slice, Array]]:
        """Some windows, some of their taps, and those points. A window's taps come in order."""
        room = max(_BLOCK // max(planes, 1), 1)
        tap_step = min(self.count, room)
        for first in range(0, self.windows, room // tap_step):
            windows = slice(first, min(first + room // tap_step, self.windows))
            for start in range(0, self.count, tap_step):
                taps = slice(start, min(start + tap_step, self.count))
                yield windows, taps, self.points(np.r_[windows][:, None], np.r_[taps])


def coordinates(numbers: Array, shape: Sequence[int]) -> list[Array]:
    """NumPy 2.4's `unravel_index` is wrong for a column of over 8,192, so it gets a flat list."""
    return [axis.reshape(numbers.shape) for axis in np.unravel_index(numbers.ravel(), shape)]


def with_zero_last(planes: Array, dtype: Any) -> Array:
    """The planes with one more point, which is what -1 reads."""
    padded = np.zeros((*planes.shape[:-1], planes.shape[-1] + 1), dtype)
    padded[..., :-1] = planes
    return padded


def add_at(planes: Array, points: Array, terms: Array) -> None:
    """Adds each plane's terms at the points. Those at -1 go to its last, spare point."""
    count, size = planes.shape
    places = np.arange(count).reshape(-1, *[1] * (terms.ndim - 1)) * size + points % size
    np.add.at(
        planes.reshape(-1), places.reshape(-1), np.broadcast_to(terms, places.shape).reshape(-1)
    )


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
        lines.append(Line(size, starts, offsets, (before, after)))
    return lines


def adaptive_lines(keys: WindowKeys, output_shape: Entries, sizes: Sizes) -> list[Line]:
    lines = []
    for size, count in zip(
        spatial_shape(keys, sizes), resolved(keys.per_axis(output_shape), sizes), strict=True
    ):
        starts, ends = np.arange(count) * size // count, -(-np.arange(1, count + 1) * size // count)
        lines.append(Line(size, starts, np.arange((ends - starts).max()), lengths=ends - starts))
    return lines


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
    taps, kind = getattr(keys, "kernel_shape", None) or taps, chance.rng.random() if chance else 1
    if kind < 0.2:
        _make_windows_abut(keys, sizes, fixed, taps)
    elif chance and kind < 0.4:
        _make_windows_square(keys, sizes, fixed, taps, chance)
    elif chance:  # the spatial dims are where the sizes matter
        for dim, name in enumerate(keys.extents):
            if isinstance(name, str) and name not in fixed and dim in keys.spatial_dims:
                sizes[name] += chance.pick(0, 0, 4, 8)


def _make_windows_square(
    keys: WindowKeys, sizes: dict[str, Any], fixed: Collection[str], taps: Entries, chance: Chance
) -> None:
    """As the most common ones are: odd and a step apart, or even and two apart."""
    side = chance.pick(2, 3, 4, 5, 7)
    free, spatial = sizes.keys() - {*fixed}, {keys.extents[dim] for dim in keys.spatial_dims}
    for names, value in ((taps, side), (keys.strides, 2 - side % 2), (keys.dilations, 1)):
        sizes |= dict.fromkeys(free & {*names} - {*keys.extents}, value)
    sizes |= {name: sizes[name] + side for name in free & spatial}


def _make_windows_abut(
    keys: WindowKeys, sizes: dict[str, Any], fixed: Collection[str], taps: Entries
) -> None:
    """As far as the run-time values can. Chance alone would almost never do it."""
    free = sizes.keys() - {*fixed}
    for names, value in ((keys.pads, 0), (keys.dilations, 1)):
        sizes |= dict.fromkeys(free & {*names} - {*keys.extents}, value)
    along = zip(keys.spatial_dims, keys.per_axis(taps), keys.per_axis(keys.strides), strict=False)
    for dim, count, stride in along:
        (step,) = resolved([stride if count in free else count], sizes)
        sizes |= dict.fromkeys(free & {count, stride}, step)
        if isinstance(extent := keys.extents[dim], str) and extent in free:
            sizes[extent] = max(sizes[extent] // max(step, 1), 1) * step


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
