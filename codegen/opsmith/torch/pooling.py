"""What the pools of every rank share. Each gives None for a call that is PyTorch's.

The functions for `any_rank` take a little more than PyTorch: integers in every maximum, halves in
every average, and channels-last inputs of any rank.
"""

from typing import Any

import torch
from torch import Tensor

from opsmith.torch import accepting
from opsmith.torch.accepting import FLOATS, NUMBERS, UNSIGNED, are_plain, must_use_pytorch, whole
from opsmith.torch.ops import windows as ops
from opsmith.torch.ops.indexing import put

_ANY_NUMBERS = NUMBERS | UNSIGNED


def _autocast(x: Tensor, runs_in_float32: bool = True) -> Tensor:
    """PyTorch's rule: on a CPU, most 3-D pools and the unpools run in float32."""
    is_cast = runs_in_float32 and x.dtype in accepting.HALVES and x.is_cpu
    return x.float() if is_cast and torch.is_autocast_enabled("cpu") else x


def _keeps_channels_last(x: Tensor, count: int, any_rank: bool) -> bool:
    return (any_rank or (count > 1 and x.ndim == count + 2)) and accepting.is_channels_last(
        x, count
    )


def _maximum(
    x: Tensor, count: int, window: list[int], mode: str, with_indices: bool, any_rank: bool
) -> Any:
    x = _autocast(x, count == 3 and (mode == "adaptive" or not with_indices))
    pool = ops.max_pool_indices if with_indices else ops.max_pool
    return pool(x, window, mode, _keeps_channels_last(x, count, any_rank))


def max_pool(
    x: Tensor,
    count: int,
    placing: tuple[Any, Any, Any, Any],
    ceil_mode: bool,
    with_indices: bool,
    any_rank: bool = False,
) -> Any:
    """`placing` is the kernel's size, the stride, the padding and the dilation."""
    if must_use_pytorch() or not are_plain(_ANY_NUMBERS, x) or not isinstance(ceil_mode, bool):
        return None
    if not (any_rank or x.dtype in (NUMBERS if count > 1 and x.is_cpu else FLOATS)):
        return None
    mode = "ceil" if ceil_mode else "floor"
    window = accepting.pool_window(x, count, *placing, mode)
    return window and _maximum(x, count, window, mode, with_indices, any_rank)


def adaptive_max_pool(
    x: Tensor, count: int, output_size: Any, with_indices: bool, any_rank: bool = False
) -> Any:
    if must_use_pytorch() or not are_plain(_ANY_NUMBERS if any_rank else FLOATS, x):
        return None
    window = accepting.adaptive_window(x, count, output_size)
    return window and _maximum(x, count, window, "adaptive", with_indices, any_rank)


def avg_pool(
    x: Tensor,
    count: int,
    placing: tuple[Any, Any, Any],
    ceil_mode: bool,
    counts_pads: bool,
    divisor_override: Any,
    any_rank: bool = False,
) -> Any:
    are_flags = isinstance(ceil_mode, bool) and isinstance(counts_pads, bool)
    if must_use_pytorch() or not (are_flags and are_plain(FLOATS, x)):
        return None
    mode, divisor = "ceil" if ceil_mode else "floor", whole(divisor_override) or 0
    window = accepting.pool_window(x, count, *placing, 1, mode)
    if window is None or (divisor_override is not None and not 0 < abs(divisor) < 2**48):
        return None
    x = _autocast(x, count == 3)
    if count == 3 and not any_rank and not accepting.suits_avg_pool3d(x, window):
        return None
    channels_last = _keeps_channels_last(x, count, any_rank)
    out = ops.avg_pool(x, window, mode, channels_last, counts_pads, abs(divisor))
    return -out if divisor < 0 else out


def adaptive_avg_pool(x: Tensor, count: int, output_size: Any, any_rank: bool = False) -> Any:
    if must_use_pytorch() or not are_plain(FLOATS, x):
        return None
    window, x = accepting.adaptive_window(x, count, output_size), _autocast(x, count == 3)
    channels_last = window and _keeps_channels_last(x, count, any_rank)
    return window and ops.avg_pool(x, window, "adaptive", channels_last, False, 0)


def max_unpool(
    x: Tensor, count: int, indices: Tensor, placing: tuple[Any, Any, Any], output_size: Any
) -> Any:
    if (
        must_use_pytorch()
        or not are_plain(FLOATS, x, indices)
        or x.ndim not in (count + 1, count + 2)
    ):
        return None
    taps, stride, padding = placing
    given = taps, taps if stride is None else stride, padding
    is_short = any(isinstance(part, (tuple, list)) and len(part) != count for part in given)
    window = None if is_short else accepting.window_of(count, *given, 1)
    if window is None or indices.dtype != torch.int64 or indices.shape != x.shape:
        return None
    leading, steps = x.shape[:-count], window[count : 2 * count]
    size = usual = [
        (x.shape[n - count] - 1) * steps[n] + window[n] - 2 * window[2 * count + n]
        for n in range(count)
    ]
    if output_size is not None:
        if not isinstance(output_size, (tuple, list)) or len(output_size) not in (count, count + 2):
            return None
        size = accepting.sizes(output_size[-count:], count) or []
        if any(abs(n - own) >= step for n, own, step in zip(size, usual, steps, strict=False)):
            return None
    if not size or any(n <= 0 for n in size):
        return None
    x = _autocast(x)
    zeros = x.new_zeros(()).expand(*leading, torch.Size(size).numel())
    places, values = indices.flatten(-count), x.flatten(-count)
    return put(zeros, len(leading), places, values, "none", True, True, False).unflatten(-1, size)
