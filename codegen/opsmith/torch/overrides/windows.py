"""Pools, fold and unfold."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from opsmith.torch import accepting
from opsmith.torch.accepting import FLOATS, are_plain
from opsmith.torch.jobs import windows as jobs
from opsmith.torch.overrides.rules import pool_pays
from opsmith.torch.running import Run

Offer = Callable[..., Run | None]
Pool = tuple[list[int], str, bool]  # the window, the mode, and whether channels are last


def _pool(x: Tensor, count: int, window: list[int] | None, mode: str) -> Pool | None:
    if window is None or not are_plain(FLOATS, x):
        return None
    channels_last = suggest_memory_format(x) != torch.contiguous_format
    return None if channels_last and x.ndim != count + 2 else (window, mode, channels_last)


def _sliding(
    x: Tensor,
    count: int,
    taps: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Pool | None:
    mode = "ceil" if ceil_mode else "floor"
    return _pool(
        x, count, accepting.pool_window(x, count, taps, stride, padding, dilation, mode), mode
    )


def _averaging(
    x: Tensor,
    count: int,
    taps: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    counts_pads: bool = True,
    divisor: int | None = None,
) -> tuple[list[int], str, bool, bool, int] | None:
    pool = _sliding(x, count, taps, stride, padding, 1, ceil_mode)
    if pool is None or (divisor is not None and not 0 < divisor < 2**48):
        return None
    if count == 3 and not accepting.suits_avg_pool3d(x, pool[0]):
        return None
    return *_in_order(pool, count), counts_pads, divisor or 0


def _in_order(pool: Pool, count: int) -> Pool:
    """PyTorch's 3-D pools give contiguous results, but for the sliding maximum."""
    return pool[0], pool[1], pool[2] and count == 2


def _adaptive(x: Tensor, count: int, output_size: Any) -> Pool | None:
    pool = _pool(x, count, accepting.adaptive_window(x, count, list(output_size)), "adaptive")
    return pool and _in_order(pool, count)


def _are_pooled(x: Tensor, pool: Any, grad: Tensor, *indices: Tensor) -> bool:
    shape = jobs.pooled(x, *pool[:3]).shape
    layouts = [(item.shape, item.dtype, item.device) for item in (grad, *indices)]
    return layouts == [(shape, dtype, x.device) for dtype in (x.dtype, torch.int64)][: len(layouts)]


def _to_maxima(
    count: int, grad: Tensor, x: Tensor, indices: Tensor, pool: Pool | None
) -> Run | None:
    if pool is None or not _are_pooled(x, pool, grad, indices):
        return None
    job = jobs.max_pool_grad(grad, indices, x.shape[-count:], *pool)
    return lambda grad, x, indices: job(grad, indices)


def _shared_out(count: int, grad: Tensor, x: Tensor, pool: Any) -> Run | None:
    if (
        pool is None
        or not _are_pooled(x, pool, grad)
        or not pool_pays("avg_pool_grad", x, *pool[:3])
    ):
        return None
    job = jobs.avg_pool_grad(grad, x.shape[-count:], *pool)
    return lambda grad, x: job(grad)


def _max_pool(count: int, x: Tensor, *settings: Any) -> Run | None:
    pool = _sliding(x, count, *settings)
    return jobs.max_pool_indices(x, *pool) if pool and pool_pays("max_pool", x, *pool) else None


def _max_pool_backward(count: int, grad: Tensor, x: Tensor, *rest: Any) -> Run | None:
    return _to_maxima(count, grad, x, rest[-1], _sliding(x, count, *rest[:-1]))


def _adaptive_max_pool(count: int, x: Tensor, output_size: Any) -> Run | None:
    pool = _adaptive(x, count, output_size)
    return jobs.max_pool_indices(x, *pool) if pool and pool_pays("max_pool", x, *pool) else None


def _adaptive_max_pool_backward(count: int, grad: Tensor, x: Tensor, indices: Tensor) -> Run | None:
    return _to_maxima(count, grad, x, indices, _adaptive(x, count, grad.shape[-count:]))


def _avg_pool(count: int, x: Tensor, *settings: Any) -> Run | None:
    pool = _averaging(x, count, *settings)
    return jobs.avg_pool(x, *pool) if pool and pool_pays("avg_pool", x, *pool[:3]) else None


def _avg_pool_backward(count: int, grad: Tensor, x: Tensor, *settings: Any) -> Run | None:
    return _shared_out(count, grad, x, _averaging(x, count, *settings))


def _adaptive_avg_pool(count: int, x: Tensor, output_size: Any) -> Run | None:
    pool = _adaptive(x, count, output_size)
    return jobs.avg_pool(x, *pool, False, 0) if pool and pool_pays("avg_pool", x, *pool) else None


def _adaptive_avg_pool_backward(count: int, grad: Tensor, x: Tensor) -> Run | None:
    pool = _adaptive(x, count, grad.shape[-count:])
    return _shared_out(count, grad, x, pool and (*pool, False, 0))


def _flat_window(taps: Any, dilation: Any, padding: Any, stride: Any) -> list[int] | None:
    are_pairs = all(len(part) == 2 for part in (taps, dilation, padding, stride))
    return accepting.window_of(2, taps, stride, padding, dilation) if are_pairs else None


def _im2col(x: Tensor, *settings: Any) -> Run | None:
    window = _flat_window(*settings)
    if window is None or not are_plain(FLOATS, x) or x.ndim not in (3, 4):
        return None
    if accepting.columns_fault(x.shape[-2:], window, None):
        return None
    return jobs.unfold(x, window)


def _col2im(columns: Tensor, size: list[int], *settings: Any) -> Run | None:
    window = _flat_window(*settings)
    if window is None or not are_plain(FLOATS, columns) or columns.ndim not in (2, 3):
        return None
    if len(size) != 2 or accepting.columns_fault(size, window, columns):
        return None
    return jobs.fold(columns, size, window)


_POOLS: dict[str, Offer] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "avg_pool{}d": _avg_pool,
    "avg_pool{}d_backward": _avg_pool_backward,
    "adaptive_max_pool{}d": _adaptive_max_pool,
    "adaptive_max_pool{}d_backward": _adaptive_max_pool_backward,
    "_adaptive_avg_pool{}d": _adaptive_avg_pool,
    "_adaptive_avg_pool{}d_backward": _adaptive_avg_pool_backward,
}
OFFERS: dict[str, Offer] = {
    "im2col": _im2col,
    "col2im": _col2im,
    **{name.format(n): partial(offer, n) for name, offer in _POOLS.items() for n in (2, 3)},
}

# The gradients that PyTorch's CUDA kernels add up with atomics.
UNORDERED_ON_CUDA = {
    name: offer
    for name, offer in OFFERS.items()
    if name.endswith("backward") and ("adaptive" in name or "3d" in name)
}
