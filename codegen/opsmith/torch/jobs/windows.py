"""Pools, fold and unfold.

A `window` lists the taps of each axis, and then the strides, the pads and the dilations. A pool's
`mode` is "floor", "ceil" or "adaptive", for which the window is the output's size.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opsmith.torch.running import (
    Reading,
    Result,
    Run,
    dense_strides,
    dtype_name,
    job,
    read_whole,
    size_class,
)

_WINDOW_KEYS = ("kernel_shape", "strides", "pads", "dilations")
_SMALL, _MEDIUM, _LARGE = 4, 8, 16  # the most of a window's taps, strides and dilations
_MANY = 4  # windows along an axis


def axes_of(window: Sequence[int], mode: str) -> int:
    return len(window) if mode == "adaptive" else len(window) // 4


def split(window: Sequence[int]) -> list[Sequence[int]]:
    count = len(window) // 4
    return [window[n * count : (n + 1) * count] for n in range(4)]


def window_counts(sizes: Sequence[int], window: Sequence[int], mode: str) -> list[int]:
    if mode == "adaptive":
        return list(window)
    counts = []
    for size, taps, stride, pad, dilation in zip(sizes, *split(window), strict=True):
        room = size + 2 * pad - (taps - 1) * dilation - 1
        count = room // stride + 1
        if mode == "ceil":  # the last window may not start in the end padding
            least = min if type(room) is int else torch.sym_min  # older Dynamos refuse it ints
            count = least(room + stride - 1, size + pad - 1) // stride + 1
        counts.append(count)
    return counts


def image(like: Tensor, sizes: Sequence[int], channels_last: bool) -> Result:
    """With the leading dims of `like`."""
    *leading, channels = like.shape[: -len(sizes)]
    shape = (*leading, channels, *sizes)
    if not channels_last:
        return Result.dense(shape, like.dtype)
    *outer, step = dense_strides((*leading, *sizes, channels))
    return Result(shape, (*outer[: len(leading)], step, *outer[len(leading) :]), like.dtype)


def pooled(x: Tensor, window: Sequence[int], mode: str, channels_last: bool) -> Result:
    sizes = x.shape[-axes_of(window, mode) :]
    return image(x, window_counts(sizes, window, mode), channels_last)


def unfolded(x: Tensor, window: Sequence[int]) -> Result:
    *leading, channels = x.shape[: -(len(window) // 4)]
    counts = window_counts(x.shape[len(leading) + 1 :], window, "floor")
    shape = (*leading, channels * math.prod(split(window)[0]), math.prod(counts))
    return Result.dense(shape, x.dtype)


def folded(columns: Tensor, size: Sequence[int], window: Sequence[int]) -> Result:
    channels = columns.shape[-2] // math.prod(split(window)[0])
    return Result.dense((*columns.shape[:-2], channels, *size), columns.dtype)


def _is_baked(parts: Sequence[Sequence[int]], counts: Sequence[int]) -> bool:
    """Not if the window may follow the input's size, since each size would then compile.

    Earlier calls have no say, because two kernels may sum in different orders.
    """
    taps, strides, _, dilations = parts
    longest = max(*taps, *strides, *dilations)
    if longest <= _SMALL:
        return True
    axes = [n for n in range(len(taps)) if taps[n] > 1 or strides[n] > 1]
    is_square = all(len({part[n] for n in axes}) == 1 for part in parts)
    if not is_square and max(strides) > 2:
        return False
    return longest <= (_LARGE if all(counts[n] >= _MANY for n in axes) else _MEDIUM)


def _window_keys(
    window: Sequence[int], counts: Sequence[int]
) -> tuple[dict[str, Any], dict[str, int]]:
    """The keys, and their run-time values."""
    parts = split(window)
    if _is_baked(parts, counts):
        return dict(zip(_WINDOW_KEYS, map(list, parts), strict=True)), {}
    keys: dict[str, list[str]] = {}
    values: dict[str, int] = {}
    for key, part in zip(_WINDOW_KEYS, parts, strict=True):
        if key != "dilations" or set(part) != {1}:
            keys[key] = [f"{key}{axis}" for axis in range(len(part))]
            values.update(zip(keys[key], part, strict=True))
    return keys, values


class _Pool:
    """A pool in its simplest form, forward or back."""

    def __init__(
        self, op: str, sizes: Sequence[int], window: Sequence[int], mode: str, channels_last: bool
    ) -> None:
        self.op, self.channels_last, self.count = op, channels_last, len(sizes)
        counts = window_counts(sizes, window, mode)
        if mode == "adaptive" and not any(map(int.__mod__, sizes, counts)):
            taps = list(map(int.__floordiv__, sizes, counts))
            window, mode = [*taps, *taps, *[0] * len(taps), *[1] * len(taps)], "floor"
        self.sizes, self.counts, self.window, self.mode = list(sizes), counts, window, mode

    def _is_global(self) -> bool:
        if self.mode == "adaptive":
            return False
        taps, _, pads, _ = split(self.window)
        return list(taps) == self.sizes and not any(pads)

    def _drop_flat_axis(self) -> None:
        """PyTorch's 1-D pools are 2-D ones over a height of 1."""
        parts = [self.window] if self.mode == "adaptive" else split(self.window)
        if len(self.sizes) > 1 and self.sizes[0] == 1 and parts[0][0] == 1:
            self.window = [value for part in parts for value in part[1:]]
            self.sizes, self.counts = self.sizes[1:], self.counts[1:]

    def job(self, tensors: Sequence[Tensor], results: Sequence[Result], **keys: Any) -> Run:
        self._drop_flat_axis()
        values = {"divisor": keys.pop("divisor")} if keys.get("divisor") else {}
        if not values and self._is_global():
            self.sizes, self.counts, keys["output_shape"] = [math.prod(self.sizes)], [1], [1]
        elif self.mode == "adaptive":
            keys["output_shape"] = [f"windows{axis}" for axis in range(len(self.sizes))]
            values.update(zip(keys["output_shape"], self.counts, strict=True))
        else:
            placing, steps = _window_keys(self.window, self.counts)
            keys |= placing | {"ceil_mode": self.mode == "ceil"}
            values |= steps
        keys = {key: value for key, value in keys.items() if value}
        if "divisor" in values:
            keys["divisor"] = "divisor"
        is_gradient, first = self.op.endswith("grad"), tensors[0]
        spatial = [f"size{axis}" for axis in range(len(self.sizes))]
        if is_gradient:
            values.update(zip(spatial, self.sizes, strict=True))
        shape = ["batch", *spatial, "channels"] if self.channels_last else ["planes", 1, *spatial]
        layout = "nhwc" if self.channels_last else "nchw"
        keys |= {"op": self.op, "shape": shape, "layout": layout, "dtype": dtype_name(first.dtype)}
        sizes = self.counts if is_gradient else self.sizes
        readings = [read_image(x, self.count, sizes, self.channels_last) for x in tensors]
        return job(keys, values, first.device, readings, results)


def read_image(tensor: Tensor, count: int, sizes: Sequence[int], channels_last: bool) -> Reading:
    """With `sizes` for its `count` spatial dims, and each plane as a sample if it can be."""
    *leading, channels = tensor.shape[:-count]
    if not channels_last:
        return read_whole(tensor, (math.prod(leading) * channels, 1, *sizes))
    shape, dim = (math.prod(leading), *sizes, channels), len(leading)
    if tensor.movedim(dim, -1).is_contiguous():
        return Reading(shape)
    return Reading(shape, copy=lambda given: given.movedim(dim, -1).contiguous())


def max_pool(x: Tensor, window: Sequence[int], mode: str, channels_last: bool) -> Run:
    pool = _Pool("max_pool", x.shape[-axes_of(window, mode) :], window, mode, channels_last)
    return pool.job([x], [pooled(x, window, mode, channels_last)])


def max_pool_indices(x: Tensor, window: Sequence[int], mode: str, channels_last: bool) -> Run:
    pool = _Pool("max_pool", x.shape[-axes_of(window, mode) :], window, mode, channels_last)
    out = pooled(x, window, mode, channels_last)
    return pool.job([x], [out, out._replace(dtype=torch.int64)], indices="plane")


def max_pool_grad(
    grad: Tensor,
    indices: Tensor,
    size: Sequence[int],
    window: Sequence[int],
    mode: str,
    channels_last: bool,
) -> Run:
    pool = _Pool("max_pool_grad", size, window, mode, channels_last)
    return pool.job([grad, indices], [image(grad, size, channels_last)])


def avg_pool(
    x: Tensor,
    window: Sequence[int],
    mode: str,
    channels_last: bool,
    counts_pads: bool,
    divisor: int,
) -> Run:
    """A `divisor` of 0 stands for each window's own count."""
    pool = _Pool("avg_pool", x.shape[-axes_of(window, mode) :], window, mode, channels_last)
    results = [pooled(x, window, mode, channels_last)]
    return pool.job([x], results, count_include_pad=counts_pads, divisor=divisor)


def avg_pool_grad(
    grad: Tensor,
    size: Sequence[int],
    window: Sequence[int],
    mode: str,
    channels_last: bool,
    counts_pads: bool,
    divisor: int,
) -> Run:
    pool = _Pool("avg_pool_grad", size, window, mode, channels_last)
    results = [image(grad, size, channels_last)]
    return pool.job([grad], results, count_include_pad=counts_pads, divisor=divisor)


def _columns_keys(
    op: str, size: Sequence[int], window: Sequence[int]
) -> tuple[dict[str, Any], dict[str, int]]:
    keys, values = _window_keys(window, window_counts(size, window, "floor"))
    spatial = [f"size{axis}" for axis in range(len(window) // 4)]
    return keys | {"op": op, "shape": ["planes", 1, *spatial]}, values


def unfold(x: Tensor, window: Sequence[int]) -> Run:
    first = x.ndim - len(window) // 4
    keys, values = _columns_keys("im2col", x.shape[first:], window)
    reading = read_whole(x, (math.prod(x.shape[:first]), 1, *x.shape[first:]))
    keys["dtype"] = size_class(x.dtype)
    return job(keys, values, x.device, [reading], [unfolded(x, window)])


def fold(columns: Tensor, size: Sequence[int], window: Sequence[int]) -> Run:
    keys, values = _columns_keys("col2im", size, window)
    values.update(zip(keys["shape"][2:], size, strict=True))
    out, taps = folded(columns, size, window), math.prod(split(window)[0])
    reading = read_whole(columns, (math.prod(out.shape[: -len(size)]), taps, columns.shape[-1]))
    keys["dtype"] = dtype_name(columns.dtype)
    return job(keys, values, columns.device, [reading], [out])
