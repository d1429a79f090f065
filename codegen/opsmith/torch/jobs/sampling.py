"""Resize and grid sample.

A resize's `scales` are empty, or PyTorch's for each axis. `mode` is as `interpolate` names it.
A grid sample's `mode` and `padding` are PyTorch's numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from opsmith.ops.grid.keys import PADDINGS, TORCH_MODES
from opsmith.ops.resize.in_torch import FORMS, Form, keys_of
from opsmith.torch.jobs.windows import image, read_image
from opsmith.torch.running import Result, Run, aten_op, dtype_name, job, read_whole

_FEW_CHANNELS = 4  # which are baked


class Resizing(NamedTuple):
    original: Sequence[int]
    resized: Sequence[int]
    scales: Sequence[float]
    mode: str
    align_corners: bool
    antialias: bool

    @property
    def form(self) -> Form | None:
        return form_of(self.mode, len(self.original), self.antialias)

    @property
    def own_scales(self) -> list[float]:
        """Empty where the coordinates follow the extents."""
        axes = zip(self.original, self.resized, self.scales, strict=False)
        are_needed = not self.align_corners and any(size * x != to for size, to, x in axes)
        return list(self.scales) if are_needed else []

    @property
    def follows_pytorch(self) -> bool:
        """PyTorch has a few ways of its own, which no keys describe."""
        if self.antialias and self.align_corners:
            return False
        scales = self.own_scales or [0.0] * len(self.original)
        for size, to, scale in zip(self.original, self.resized, scales, strict=True):
            if scale and (
                not 2**-20 <= scale <= 2**20 or (to in (size, size * 2) and to != size * scale)
            ):
                return False
            if self.mode.startswith("nearest") and not self._picks_exactly(size, to, scale):
                return False
        return True

    def _picks_exactly(self, size: int, to: int, scale: float) -> bool:
        """Its coordinates are rounded, so at some sizes it picks the nearest point's neighbour."""
        pace = 1 / Fraction(scale).limit_denominator(2**20) if scale else Fraction(size, to)
        halves = np.arange(to) * 2 + (self.mode == "nearest-exact")
        exact = halves * pace.numerator // (2 * pace.denominator)
        rounded = (np.multiply(halves / 2, float(pace), dtype=kind) for kind in ("f4", "f8"))
        return all((places.astype(np.int64) == exact).all() for places in rounded)

    def in_pytorch(self, suffix: str, *shapes: Sequence[int]) -> Run:
        assert self.form
        op = aten_op(self.form.name + suffix)
        options = *[self.align_corners] * self.form.interpolates, *self.scales
        return lambda tensor: op(tensor, *shapes, *options)

    def job(self, op: str, tensor: Tensor, channels_last: bool) -> Run:
        count, is_gradient = len(self.original), op == "resize_grad"
        sizes, extents = ([f"{name}{n}" for n in range(count)] for name in ("size", "resized"))
        keys = {"op": op, "output_shape": extents, **_image_keys(tensor, sizes, channels_last)}
        keys |= keys_of(self.mode, self.align_corners, self.antialias)
        keys |= {"scales": self.own_scales} if self.own_scales else {}
        names, written = (sizes, self.original) if is_gradient else (extents, self.resized)
        reading = read_image(tensor, count, tensor.shape[2:], channels_last)
        values = dict(zip(names, written, strict=True))
        return job(keys, values, tensor.device, [reading], [image(tensor, written, channels_last)])


def form_of(mode: str, dims: int, antialias: bool) -> Form | None:
    return next((form for form in FORMS if form[1:] == (mode, dims, antialias)), None)


def _channels_of(x: Tensor) -> int | str:
    return x.shape[1] if x.shape[1] <= _FEW_CHANNELS else "channels"


def _image_keys(x: Tensor, sizes: Sequence[str], channels_last: bool) -> dict[str, Any]:
    shape = ["batch", *sizes, _channels_of(x)] if channels_last else ["planes", 1, *sizes]
    return {
        "shape": shape,
        "layout": "nhwc" if channels_last else "nchw",
        "dtype": dtype_name(x.dtype),
    }


def _laid_out(run: Run, result: Result) -> Run:
    return lambda tensor: tensor.new_empty_strided(result.shape, result.strides).copy_(run(tensor))


def resize(x: Tensor, size: Sequence[int], channels_last: bool, *settings: Any) -> Run:
    how = Resizing(x.shape[2:], size, *settings)
    if how.follows_pytorch:
        return how.job("resize", x, channels_last)
    return _laid_out(how.in_pytorch("", size), image(x, size, channels_last))


def resize_grad(grad: Tensor, size: Sequence[int], channels_last: bool, *settings: Any) -> Run:
    how, result = Resizing(size, grad.shape[2:], *settings), image(grad, size, channels_last)
    if how.follows_pytorch:
        return how.job("resize_grad", grad, channels_last)
    return _laid_out(how.in_pytorch("_backward", how.resized, result.shape), result)


def _grid_job(
    images: Sequence[Tensor], grid: Tensor, results: Sequence[Result], *settings: Any, **keys: Any
) -> Run:
    channels_last, mode, padding, align_corners = settings
    x = images[-1]
    shape: list[int | str] = ["batch", *(f"size{n}" for n in range(x.ndim - 2))]
    shape.insert(len(shape) if channels_last else 1, _channels_of(x))
    keys |= {"shape": shape, "dtype": dtype_name(x.dtype), "align_corners": align_corners}
    keys |= {"mode": TORCH_MODES[mode], "padding_mode": PADDINGS[padding]}
    if channels_last:
        keys["layout"] = "nhwc"
        readings = [read_image(item, x.ndim - 2, item.shape[2:], True) for item in images]
    else:
        readings = [read_whole(item, item.shape) for item in images]
    return job(keys, {}, x.device, [*readings, read_whole(grid, grid.shape)], results)


def grid_gradients(x: Tensor, grid: Tensor, channels_last: bool) -> tuple[Result, Result]:
    return image(x, x.shape[2:], channels_last), Result.dense(grid.shape, grid.dtype)


def grid_sample(x: Tensor, grid: Tensor, channels_last: bool, *settings: Any) -> Run:
    results = [image(x, grid.shape[1:-1], channels_last)]
    return _grid_job([x], grid, results, channels_last, *settings, op="grid_sample")


def grid_sample_grad(
    grad: Tensor, x: Tensor, grid: Tensor, channels_last: bool, *settings: Any
) -> Run:
    is_ordered = x.is_cuda and torch.are_deterministic_algorithms_enabled()
    results, keys = grid_gradients(x, grid, channels_last), {"deterministic": is_ordered}
    return _grid_job(
        [grad, x], grid, results, channels_last, *settings, op="grid_sample_grad", **keys
    )
