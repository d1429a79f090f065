"""Which calls are surely valid, and suit the kernels.

All others go to PyTorch's own function, so they are served or refused just as it would.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from opsmith.torch.jobs.windows import split, window_counts

HALVES = frozenset({torch.float16, torch.bfloat16})
FLOATS = HALVES | {torch.float32, torch.float64}
NUMBERS = FLOATS | {torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64}
MOVABLE = NUMBERS | {torch.bool}
UNSIGNED = frozenset({torch.uint16, torch.uint32, torch.uint64})  # few of PyTorch's ops take them
INDICES = frozenset({torch.int32, torch.int64})
ANY_INDICES = (NUMBERS - FLOATS) | UNSIGNED
_OWN_TYPES = (Tensor, torch.nn.Parameter, FakeTensor, FunctionalTensor)  # the last two in compilers
_HAS_NAMES = hasattr(Tensor, "has_names")  # which later releases dropped
_MOST_RANK = 12
_INT_LIMIT = 2**31


class RefusedError(RuntimeError, ValueError, TypeError):
    """From the functions for any rank. PyTorch's raise the first, and kernels the others."""


def ask_pytorch(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return function(*arguments, **options)
    except RuntimeError as error:
        if type(error) is not RuntimeError:
            raise
        raise RefusedError(str(error)) from None


def is_strided(tensor: Any) -> bool:
    """An array of elements with nameless dims, whatever its class."""
    if not isinstance(tensor, Tensor) or tensor.layout != torch.strided or tensor.is_nested:
        return False
    return not _HAS_NAMES or torch.compiler.is_compiling() or not tensor.has_names()


def is_readable(tensor: Any) -> bool:
    """A subclass gives PyTorch's ops its own meanings, and does not know ours.

    The dispatcher itself resolves negative bits, zero tensors and `torch.func`'s wrappers.
    """
    if type(tensor) not in _OWN_TYPES or not is_strided(tensor):
        return False
    if torch.compiler.is_compiling() or not torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return True
    return is_readable(torch._C._functorch.get_unwrapped(tensor))


def are_plain(dtypes: Collection[torch.dtype], first: Any, *others: Any) -> bool:
    """Readable tensors on one device, none of them empty or 0-d, and the first of these types."""
    if not (is_readable(first) and first.dtype in dtypes and (first.is_cpu or first.is_cuda)):
        return False
    if not all(is_readable(tensor) for tensor in others):
        return False
    device = first.device
    for tensor in (first, *others):
        if tensor.device != device or not 0 < tensor.ndim <= _MOST_RANK or tensor.numel() == 0:
            return False
    return True


def must_use_pytorch() -> bool:
    """`jit.trace` would bake our checks of the shapes, and its files should need no Opsmith.

    A finalising Python can import nothing, and an op written in Python crashes PyTorch there.
    """
    return torch.jit.is_tracing() or (not torch.compiler.is_compiling() and sys.is_finalizing())


def whole(value: Any) -> int | None:
    if isinstance(value, (int, torch.SymInt)):
        return None if isinstance(value, bool) else value
    return int(value) if isinstance(value, np.integer) else None


def sizes(value: Any, count: int) -> list[int] | None:
    """One number, a sequence of one, or one for each axis."""
    values = []
    for item in value if isinstance(value, (tuple, list)) else [value]:
        if (number := whole(item)) is None or not 0 <= number < _INT_LIMIT:
            return None
        values.append(number)
    return values * count if len(values) == 1 else values if len(values) == count else None


def axis_of(data: Tensor, dim: Any, index: Tensor, dtypes: Collection[Any] = INDICES) -> int | None:
    dim = whole(dim)
    if dim is None or not -data.ndim <= dim < data.ndim or index.dtype not in dtypes:
        return None
    if index.dtype == torch.int32 and data.shape[dim] >= _INT_LIMIT:  # -1 would not be refused
        return None
    return int(dim % data.ndim)


def elements_fit(data: Tensor, dim: int, index: Tensor, updates: Tensor | None = None) -> bool:
    if index.ndim != data.ndim:
        return False
    shape, picked = data.shape, index.shape
    if any(n != dim and picked[n] > shape[n] for n in range(len(shape))):
        return False
    if updates is None:
        return True
    if updates.ndim != data.ndim or updates.dtype != data.dtype:
        return False
    return all(need <= has for need, has in zip(picked, updates.shape, strict=True))


def slices_fit(data: Tensor, dim: int, index: Tensor, updates: Tensor) -> bool:
    shape = (*data.shape[:dim], index.shape[0], *data.shape[dim + 1 :])
    return bool(index.ndim == 1 and updates.dtype == data.dtype and updates.shape == shape)


def window_of(count: int, taps: Any, stride: Any, padding: Any, dilation: Any) -> list[int] | None:
    window = []
    for value, least in ((taps, 1), (stride, 1), (padding, 0), (dilation, 1)):
        if (part := sizes(value, count)) is None or min(part) < least:
            return None
        window += part
    return window


def pool_window(
    x: Tensor, count: int, taps: Any, stride: Any, padding: Any, dilation: Any, mode: str
) -> list[int] | None:
    is_default = stride is None or (isinstance(stride, (tuple, list)) and not stride)
    window = window_of(count, taps, taps if is_default else stride, padding, dilation)
    if window is None or x.ndim not in (count + 1, count + 2):
        return None
    spatial = x.shape[-count:]
    for size, length, _, pad, step in zip(spatial, *split(window), strict=True):
        # A longer step could miss the input altogether.
        if pad > length // 2 or (step > 1 and step > size):
            return None
    return window if all(n > 0 for n in window_counts(spatial, window, mode)) else None


def suits_avg_pool3d(x: Tensor, window: Sequence[int]) -> bool:
    """PyTorch refuses an input that is smaller than the window, and halves on a CPU."""
    is_small = any(size < taps for size, taps in zip(x.shape[-3:], window[:3], strict=True))
    return not (is_small or (x.is_cpu and x.dtype in HALVES))


def adaptive_window(x: Tensor, count: int, output_size: Any) -> list[int] | None:
    if x.ndim not in (count + 1, count + 2):
        return None
    if isinstance(output_size, (tuple, list)):
        if len(output_size) != count:
            return None
        pairs = zip(output_size, x.shape[-count:], strict=True)
        output_size = [own if size is None else size for size, own in pairs]
    window = sizes(output_size, count)
    return window if window and all(n > 0 for n in window) else None


def columns_fault(size: Sequence[int], window: Sequence[int], columns: Tensor | None) -> str | None:
    counts, taps = window_counts(size, window, "floor"), math.prod(split(window)[0])
    if not all(n > 0 for n in (*size, *counts)):
        return f"no window fits in a padded image of size {list(size)}"
    if columns is not None and (columns.shape[-2] % taps or columns.shape[-1] != math.prod(counts)):
        wanted = f"[..., channels * {taps}, {math.prod(counts)}]"
        return f"the columns must have shape {wanted}, not {list(columns.shape)}"
    return None


def grid_fits(x: Tensor, grid: Tensor, mode: int) -> bool:
    """`mode` is PyTorch's number. Its last, the cubic, has no 3-D form."""
    if not are_plain(FLOATS, x, grid) or x.dtype != grid.dtype or x.ndim != grid.ndim:
        return False
    has_form = (x.ndim == 4 and 0 <= mode <= 2) or (x.ndim == 5 and 0 <= mode <= 1)
    return bool(has_form and grid.shape[0] == x.shape[0] and grid.shape[-1] == x.ndim - 2)


def is_channels_last(x: Tensor, count: int) -> bool:
    if x.is_contiguous():
        return False
    channel, *spatial = x.stride()[-count - 1 :]
    steps = [channel, *reversed(spatial)]
    return channel > 0 and all(steps[n] <= steps[n + 1] for n in range(count))
