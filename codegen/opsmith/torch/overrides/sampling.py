"""Resize and grid sample."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from opsmith.ops.resize.in_torch import FORMS, Form
from opsmith.torch.accepting import FLOATS, are_plain, grid_fits
from opsmith.torch.jobs import sampling as jobs
from opsmith.torch.overrides.rules import grid_pays, resize_pays
from opsmith.torch.running import Run

Offer = Callable[..., Run | None]


def _resizing(
    form: Form, original: Sequence[int], resized: Sequence[int], *options: Any
) -> jobs.Resizing | None:
    align_corners, *given = options if form.interpolates else (False, *options)
    scales = [scale for scale in given if scale is not None and scale > 0]
    if not len(original) == len(resized) == form.dims or len(scales) not in (0, form.dims):
        return None
    if min(*original, *resized) <= 0:
        return None
    how = jobs.Resizing(original, resized, scales, form.mode, align_corners, form.antialias)
    return how if how.follows_pytorch else None


def _is_channels_last(image: Tensor) -> bool:
    return bool(suggest_memory_format(image) != torch.contiguous_format)


def _resize(form: Form, x: Tensor, size: list[int], *options: Any) -> Run | None:
    how = _resizing(form, x.shape[2:], size, *options) if are_plain(FLOATS, x) else None
    if how is None or not resize_pays(x, how, _is_channels_last(x), False):
        return None
    return how.job("resize", x, _is_channels_last(x))


def _resize_backward(
    form: Form, grad: Tensor, size: list[int], shape: list[int], *options: Any
) -> Run | None:
    fits = are_plain(FLOATS, grad) and list(grad.shape) == [*shape[:2], *size]
    how = _resizing(form, shape[2:], size, *options) if fits else None
    if how is None or not resize_pays(grad, how, _is_channels_last(grad), True):
        return None
    job = how.job("resize_grad", grad, _is_channels_last(grad))
    # These gradients of PyTorch's are contiguous, whatever they are given.
    is_turned = form.mode == "bicubic" or (form.dims == 3 and not form.interpolates)
    return (lambda grad: job(grad).contiguous()) if is_turned else job


def _samples(dims: int, x: Tensor, grid: Tensor, mode: int, padding: int, _: bool) -> bool:
    return x.ndim == dims + 2 and grid_fits(x, grid, mode) and 0 <= padding <= 2


def _grid_sample(dims: int, x: Tensor, grid: Tensor, *settings: Any) -> Run | None:
    """PyTorch's results are contiguous, whatever it is given."""
    if not (_samples(dims, x, grid, *settings) and grid_pays(x, grid)):
        return None
    return jobs.grid_sample(x, grid, False, *settings)


def _grid_sample_backward(
    dims: int, grad: Tensor, x: Tensor, grid: Tensor, *rest: Any
) -> Run | None:
    *settings, (wants_x, _) = rest
    if not (_samples(dims, x, grid, *settings) and grid_pays(x, grid) and (wants_x or x.is_cuda)):
        return None
    wanted = (*x.shape[:2], *grid.shape[1:-1]), x.dtype, x.device
    if (grad.shape, grad.dtype, grad.device) != wanted:
        return None
    return jobs.grid_sample_grad(grad, x, grid, False, *settings)


def _cudnn_backward(x: Tensor, grid: Tensor, grad: Tensor) -> Run | None:
    job = _grid_sample_backward(2, grad, x, grid, 0, 0, True, (True, True))
    return job and (lambda x, grid, grad: job(grad, x, grid))


OFFERS: dict[str, Offer] = {
    **{form.name: partial(_resize, form) for form in FORMS},
    **{f"{form.name}_backward": partial(_resize_backward, form) for form in FORMS},
    **{f"grid_sampler_{dims}d": partial(_grid_sample, dims) for dims in (2, 3)},
    **{f"grid_sampler_{dims}d_backward": partial(_grid_sample_backward, dims) for dims in (2, 3)},
}

# The gradients that PyTorch's CUDA kernels add up with atomics.
UNORDERED_ON_CUDA: dict[str, Offer] = {
    **{
        name: x for name, x in OFFERS.items() if name.endswith("backward") and "nearest" not in name
    },
    "cudnn_grid_sampler_backward": _cudnn_backward,
}
