"""fold, unfold and the pools, for any of 1 to 3 spatial dims.

There are as many as the longest sequence argument has. With none, they are all the dims after the
first two, so an image with no batch needs a sequence. A sequence of one serves every axis of an
input of more than three dims.
"""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as functional
from torch import Tensor

from opsmith.torch import pooling
from opsmith.torch.accepting import (
    FLOATS,
    MOVABLE,
    UNSIGNED,
    RefusedError,
    ask_pytorch,
    columns_fault,
    is_readable,
    must_use_pytorch,
    sizes,
    window_of,
)
from opsmith.torch.ops import windows as ops
from opsmith.torch.shortcuts import remembered

Sizes = int | Sequence[int]

_BAD_WINDOW = (
    "the sizes must be whole numbers, one or {} of each, and all but the padding must be positive"
)


def _longest(*arguments: object) -> int:
    return max([0, *(len(item) for item in arguments if isinstance(item, (tuple, list)))])


def _spatial_count(input: Tensor, *arguments: object) -> int:
    longest = _longest(*arguments)
    count = longest if longest > 1 or (longest and input.ndim <= 3) else int(input.ndim) - 2
    if not 1 <= count <= 3:
        shape = list(input.shape)
        raise RefusedError(f"there must be 1 to 3 spatial dims, but {shape} would have {count}")
    return count


def _has_kernel(input: Tensor, dtypes: frozenset[Any]) -> bool:
    return is_readable(input) and input.dtype in dtypes and (input.is_cpu or input.is_cuda)


@remembered
def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """`torch.nn.functional.unfold` for 1 to 3 spatial dims. With no batch, pass a sequence."""
    count = _spatial_count(input, kernel_size, dilation, padding, stride)
    if count == 2 and (must_use_pytorch() or not _has_kernel(input, MOVABLE | UNSIGNED)):
        return ask_pytorch(functional.unfold, input, kernel_size, dilation, padding, stride)
    if (window := window_of(count, kernel_size, stride, padding, dilation)) is None:
        raise RefusedError(f"unfold: {_BAD_WINDOW.format(count)}")
    if input.ndim not in (count + 1, count + 2):
        raise RefusedError(f"unfold: the input must have {count + 1} or {count + 2} dims")
    if fault := columns_fault(input.shape[-count:], window, None):
        raise RefusedError(f"unfold: {fault}")
    return ops.unfold(input, window)


@remembered
def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """`torch.nn.functional.fold` for 1 to 3 spatial dims. With no sequence there are two."""
    given = output_size, kernel_size, dilation, padding, stride
    count = _longest(*given) or 2
    if count == 2 and (must_use_pytorch() or not _has_kernel(input, FLOATS)):
        return ask_pytorch(functional.fold, input, *given)
    size, window = (
        sizes(output_size, count),
        window_of(count, kernel_size, stride, padding, dilation),
    )
    if size is None or window is None:
        raise RefusedError(f"fold: {_BAD_WINDOW.format(count)}")
    if input.ndim not in (2, 3) or count > 3:
        raise RefusedError(
            "fold: the input must have 2 or 3 dims, and the output 1 to 3 spatial ones"
        )
    if fault := columns_fault(size, window, input):
        raise RefusedError(f"fold: {fault}")
    return ops.fold(input, size, window)


def _or_pytorchs(out: Any, name: str, *arguments: Any) -> Any:
    return ask_pytorch(getattr(functional, name), *arguments) if out is None else out


@remembered
def max_pool(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool1d`, `2d` or `3d`. With no sequence argument, the input must have a batch."""
    placing, flags = (kernel_size, stride, padding, dilation), (bool(ceil_mode), return_indices)
    count = _spatial_count(input, *placing)
    out = pooling.max_pool(input, count, placing, *flags, any_rank=True)
    return _or_pytorchs(out, f"max_pool{count}d", input, *placing, *flags)


@remembered
def avg_pool(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """`avg_pool1d`, `2d` or `3d`. With no sequence argument, the input must have a batch."""
    placing = kernel_size, () if stride is None else stride, padding
    count = _spatial_count(input, *placing)
    options = bool(ceil_mode), bool(count_include_pad), divisor_override
    out = pooling.avg_pool(input, count, placing, *options, any_rank=True)
    if out is None and count == 1:  # PyTorch's 1-D pool takes no divisor
        taps, steps, pads = (x if isinstance(x, (tuple, list)) else [x] for x in placing)
        flat = [1, *taps], [1, *(steps or taps)], [0, *pads]
        return ask_pytorch(functional.avg_pool2d, input.unsqueeze(-2), *flat, *options).squeeze(-2)
    return _or_pytorchs(out, f"avg_pool{count}d", input, *placing, *options)


def _for_each_axis(output_size: Any, count: int) -> Any:
    return list(output_size) * count if _longest(output_size) == 1 else output_size


@remembered
def adaptive_avg_pool(input: Tensor, output_size: Any) -> Tensor:
    """`adaptive_avg_pool1d`, `2d` or `3d`. With one number, the input must have a batch."""
    count = _spatial_count(input, output_size)
    size = _for_each_axis([None] if output_size is None else output_size, count)
    out = pooling.adaptive_avg_pool(input, count, size, any_rank=True)
    return _or_pytorchs(out, f"adaptive_avg_pool{count}d", input, size)


@remembered
def adaptive_max_pool(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """`adaptive_max_pool1d`, `2d` or `3d`. With one number, the input must have a batch."""
    count = _spatial_count(input, output_size)
    size = _for_each_axis([None] if output_size is None else output_size, count)
    out = pooling.adaptive_max_pool(input, count, size, return_indices, any_rank=True)
    return _or_pytorchs(out, f"adaptive_max_pool{count}d", input, size, return_indices)
