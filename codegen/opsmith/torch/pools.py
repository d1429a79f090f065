"""The pools under PyTorch's own names."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as functional
from torch import Tensor

from opsmith.torch import pooling
from opsmith.torch.shortcuts import remembered

Sizes = int | Sequence[int]
Pooled = Any  # a tensor, with its indices if they are asked for


def _max_pool(count: int) -> Any:
    theirs = getattr(functional, f"max_pool{count}d")

    def ours(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Pooled:
        placing = kernel_size, stride, padding, dilation
        out = pooling.max_pool(input, count, placing, ceil_mode, return_indices)
        return theirs(input, *placing, ceil_mode, return_indices) if out is None else out

    return _named(ours, f"max_pool{count}d")


@remembered
def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """As `torch.nn.functional.avg_pool1d`."""
    placing, flags = (
        (kernel_size, () if stride is None else stride, padding),
        (ceil_mode, count_include_pad),
    )
    out = pooling.avg_pool(input, 1, placing, *flags, None)
    return functional.avg_pool1d(input, *placing, *flags) if out is None else out


def _avg_pool(count: int) -> Any:
    theirs = getattr(functional, f"avg_pool{count}d")

    def ours(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        placing = kernel_size, () if stride is None else stride, padding
        options = ceil_mode, count_include_pad, divisor_override
        out = pooling.avg_pool(input, count, placing, *options)
        return theirs(input, *placing, *options) if out is None else out

    return _named(ours, f"avg_pool{count}d")


def _is_spelled_out(count: int, output_size: Any) -> bool:
    """The 1-D functions take no None."""
    return count > 1 or not isinstance(output_size, (tuple, list)) or None not in output_size


def _adaptive_max_pool(count: int) -> Any:
    theirs = getattr(functional, f"adaptive_max_pool{count}d")

    def ours(input: Tensor, output_size: Any, return_indices: bool = False) -> Pooled:
        out = None
        if _is_spelled_out(count, output_size):
            out = pooling.adaptive_max_pool(input, count, output_size, return_indices)
        return theirs(input, output_size, return_indices) if out is None else out

    return _named(ours, f"adaptive_max_pool{count}d")


def _adaptive_avg_pool(count: int) -> Any:
    theirs = getattr(functional, f"adaptive_avg_pool{count}d")

    def ours(input: Tensor, output_size: Any) -> Tensor:
        out = None
        if _is_spelled_out(count, output_size):
            out = pooling.adaptive_avg_pool(input, count, output_size)
        return theirs(input, output_size) if out is None else out

    return _named(ours, f"adaptive_avg_pool{count}d")


def _max_unpool(count: int) -> Any:
    theirs = getattr(functional, f"max_unpool{count}d")

    def ours(
        input: Tensor,
        indices: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        placing = kernel_size, stride, padding
        out = pooling.max_unpool(input, count, indices, placing, output_size)
        return theirs(input, indices, *placing, output_size) if out is None else out

    return _named(ours, f"max_unpool{count}d")


def _named(function: Any, name: str) -> Any:
    """So that help shows it, and pickle finds it."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"As `torch.nn.functional.{name}`."
    return remembered(function)


avg_pool2d, avg_pool3d = map(_avg_pool, (2, 3))
max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive_max_pool, (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, (1, 2, 3))
max_unpool1d, max_unpool2d, max_unpool3d = map(_max_unpool, (1, 2, 3))
