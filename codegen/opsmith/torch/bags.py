"""embedding_bag and segment_reduce."""

from typing import Any

import torch
import torch.nn.functional as functional
from torch import Tensor

from opsmith.torch.accepting import FLOATS, INDICES, are_plain, axis_of, must_use_pytorch, whole
from opsmith.torch.indexing import row_of
from opsmith.torch.jobs.bags import NO_PADDING
from opsmith.torch.ops.bags import along_rows, bag, closed_offsets, scattered_segments
from opsmith.torch.shortcuts import remembered

_EMPTY = {"sum": 0, "prod": 1, "mean": torch.nan, "min": torch.inf, "max": -torch.inf}


def _bags_fit(input: Any, weight: Any, offsets: Any, mode: str, weights: Any) -> bool:
    given = [tensor for tensor in (offsets, weights) if tensor is not None]
    if must_use_pytorch() or not are_plain(FLOATS, weight, input, *given) or weight.ndim != 2:
        return False
    if axis_of(weight, 0, input) is None or mode not in ("sum", "mean", "max"):
        return False
    if weights is not None and (mode, weights.shape, weights.dtype) != (
        "sum",
        input.shape,
        weight.dtype,
    ):
        return False
    if offsets is None:
        return bool(input.ndim == 2)
    return bool(input.ndim == 1 and offsets.ndim == 1 and offsets.dtype in INDICES)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """As `torch.nn.functional.embedding_bag`."""
    weights, padding = per_sample_weights, None
    is_usual = max_norm is None and not scale_grad_by_freq and not sparse
    if is_usual and _bags_fit(input, weight, offsets, mode, weights):
        padding = NO_PADDING if padding_idx is None else row_of(weight, padding_idx)
    if padding is None:
        options = max_norm, norm_type, scale_grad_by_freq, mode, sparse, weights
        return functional.embedding_bag(
            input, weight, offsets, *options, include_last_offset, padding_idx
        )
    if offsets is None:
        rows, length = input.shape
        offsets = torch.arange(0, rows * length + 1, length, dtype=input.dtype, device=input.device)
        input, weights = input.reshape(-1), None if weights is None else weights.reshape(-1)
    else:
        dtype = input.dtype if input.dtype == offsets.dtype else torch.int64
        kind = "offsets" if include_last_offset else "starts"
        input, offsets = input.to(dtype), closed_offsets(offsets.to(dtype), kind, input.shape[0])
    return bag(weight, offsets, input, weights, mode, padding)


@remembered
def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    """As `torch.segment_reduce`."""
    given = lengths if offsets is None else offsets
    is_usual = reduce in _EMPTY and indices is None and (lengths is None or offsets is None)
    if (
        not (is_usual and not must_use_pytorch() and are_plain(FLOATS, data, given))
        or given is None
        or (given.ndim, given.dtype in INDICES) != (1, True)
        or whole(axis) not in (0, -data.ndim)
        or not isinstance(initial, (int, float, type(None)))
    ):
        options = {"lengths": lengths, "indices": indices, "offsets": offsets, "axis": axis}
        return torch.segment_reduce(data, reduce, **options, unsafe=unsafe, initial=initial)
    if offsets is None and unsafe:
        offsets = functional.pad(given.cumsum(0), (1, 0))
    elif offsets is None:
        offsets = closed_offsets(given, "lengths", data.shape[0])
    if initial is not None and data.dtype.itemsize == 2:  # so that it is rounded once
        return _segments(data.float(), offsets, reduce, initial).to(data.dtype)
    return _segments(data, offsets, reduce, initial)


def _segments(data: Tensor, offsets: Tensor, reduce: str, initial: float | None) -> Tensor:
    if reduce == "prod":
        out = scattered_segments(data, offsets, "mul", 1)
        return out if initial is None else out * initial
    out = bag(data, offsets, None, None, reduce, NO_PADDING)
    if reduce == "sum":
        return out if initial is None else out + initial
    counts = along_rows(offsets.diff(), data)
    if initial is None:
        return out.masked_fill(counts == 0, _EMPTY[reduce])
    if reduce == "mean":
        return out + initial / counts.clamp(min=1).to(out.dtype)
    is_beaten = out < initial if reduce == "max" else out > initial
    return out.masked_fill(is_beaten | (counts == 0), initial)
