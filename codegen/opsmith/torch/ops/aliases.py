"""Ops that exported and traced programs may name, in terms of the others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opsmith.torch.ops import indexing, windows
from opsmith.torch.ops.defining import LIBRARY


def _gather(data: Tensor, dim: int, index: Tensor, by_element: bool) -> Tensor:
    return indexing.take(data, dim, index, by_element, True)


def _scatter_add(
    data: Tensor, dim: int, index: Tensor, updates: Tensor, by_element: bool
) -> Tensor:
    return indexing.put(data, dim, index, updates, "add", True, by_element, True)


def _spatial(shape: Sequence[int], options: str) -> Sequence[int]:
    return shape[1:-1] if "nhwc" in options else shape[2:]


def _settings(op: str, pooled: Sequence[int], window: list[int], options: str) -> list[Any]:
    """`options` has the flags that are set, and "nhwc" for that layout. No window is adaptive."""
    mode = "adaptive" if not window else "ceil" if "ceil_mode" in options else "floor"
    settings = [window or _spatial(pooled, options), mode, "nhwc" in options]
    return settings + ["count_include_pad" in options, 0] * (op == "avg_pool")


def _pool(
    x: Tensor, op: str, shape: list[int], window: list[int], options: str
) -> tuple[Tensor, Tensor]:
    channels = -1 if "nhwc" in options else 1
    given = x.movedim(channels, 1), *_settings(op, shape, window, options)
    if "indices" in options:
        out, indices = windows.max_pool_indices(*given)
        return out.movedim(1, channels), indices.movedim(1, channels)
    out = (windows.max_pool if op == "max_pool" else windows.avg_pool)(*given)
    return out.movedim(1, channels), x.new_empty(0, dtype=torch.int64)


def _pool_grad(
    grad: Tensor, indices: Tensor, op: str, shape: list[int], window: list[int], options: str
) -> Tensor:
    channels, is_max = -1 if "nhwc" in options else 1, op == "max_pool"
    tensors = (tensor.movedim(channels, 1) for tensor in [grad, indices][: 1 + is_max])
    settings = _settings(op, grad.shape, window, options)
    gradient = windows.max_pool_grad if is_max else windows.avg_pool_grad
    return gradient(*tensors, _spatial(shape, options), *settings).movedim(1, channels)


for _alias in (_gather, _scatter_add, _pool, _pool_grad):
    _name = _alias.__name__.lstrip("_")
    LIBRARY.define(torch.library.infer_schema(_alias, op_name=_name, mutates_args=()))
    LIBRARY.impl(_name, _alias, "CompositeImplicitAutograd")
