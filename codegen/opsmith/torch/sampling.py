"""interpolate, grid_sample and segment_softmax."""

from typing import Any

import torch
import torch.nn.functional as functional
from torch import Tensor

from opsmith.ops.grid.keys import PADDINGS
from opsmith.torch.accepting import (
    FLOATS,
    INDICES,
    RefusedError,
    are_plain,
    grid_fits,
    is_channels_last,
    is_readable,
    must_use_pytorch,
    sizes,
)
from opsmith.torch.jobs.sampling import form_of
from opsmith.torch.ops import sampling as ops
from opsmith.torch.shortcuts import remembered

_GRID_MODES = ("bilinear", "nearest", "bicubic")  # by PyTorch's numbers


def _is_cast(x: Tensor) -> bool:
    """Autocast has rules of its own for each op and device."""
    return bool(x.dtype != torch.float32 and torch.is_autocast_enabled(x.device.type))


def _extents(x: Tensor, size: Any, scale_factor: Any) -> tuple[list[int], list[float]] | None:
    """The resized ones, and any scales."""
    count = x.ndim - 2
    if size is not None:
        is_whole = not isinstance(size, (tuple, list)) or len(size) == count
        extents = sizes(size, count) if is_whole and scale_factor is None else None
        return (extents, []) if extents and all(n > 0 for n in extents) else None
    given = scale_factor if isinstance(scale_factor, (tuple, list)) else [scale_factor] * count
    if len(given) != count or not all(type(n) in (int, float) and 0 < n < 2**20 for n in given):
        return None
    extents = [torch.sym_int(n * scale) for n, scale in zip(x.shape[2:], given, strict=True)]
    return (extents, list(map(float, given))) if all(n > 0 for n in extents) else None


@remembered
def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """As `torch.nn.functional.interpolate`."""
    is_usual = not must_use_pytorch() and are_plain(FLOATS, input) and not _is_cast(input)
    form = form_of(mode, input.ndim - 2, antialias) if is_usual else None
    if form and (form.interpolates or align_corners is None):
        found = _extents(input, size, scale_factor)
        if found and not (recompute_scale_factor and size is not None):
            extents, scales = found
            channels_last = form.dims > 1 and is_channels_last(input, form.dims)
            settings = (
                [] if recompute_scale_factor else scales,
                mode,
                bool(align_corners),
                antialias,
            )
            return ops.resize(input, extents, channels_last, *settings)
    options = mode, align_corners, recompute_scale_factor, antialias
    return functional.interpolate(input, size, scale_factor, *options)


@remembered
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """As `torch.nn.functional.grid_sample`."""
    if mode in _GRID_MODES and padding_mode in PADDINGS and not must_use_pytorch():
        number = _GRID_MODES.index(mode)
        if grid_fits(input, grid, number) and not _is_cast(input):
            settings = number, PADDINGS.index(padding_mode), bool(align_corners)
            return ops.grid_sample(input, grid, is_channels_last(input, input.ndim - 2), *settings)
    return functional.grid_sample(input, grid, mode, padding_mode, align_corners)


@remembered
def segment_softmax(data: Tensor, offsets: Tensor) -> Tensor:
    """The softmax of each column over each segment of rows, and 0 in rows that none covers.

    Segment `n` is the rows from `offsets[n]` to before `offsets[n + 1]`.
    """
    if not (is_readable(data) and is_readable(offsets) and data.device == offsets.device):
        raise RefusedError("data and offsets must be plain tensors on one device")
    if data.dtype not in FLOATS or data.ndim == 0:
        raise RefusedError(f"data must be rows of floats, not {data.dtype} {list(data.shape)}")
    if offsets.dtype not in INDICES or offsets.ndim != 1 or offsets.shape[0] == 0:
        found = f"{offsets.dtype} {list(offsets.shape)}"
        raise RefusedError(f"offsets must be a list of one or more int64 or int32, not {found}")
    return ops.segment_softmax(data, offsets)
