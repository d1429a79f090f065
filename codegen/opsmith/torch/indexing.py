"""Gathers, scatters and embeddings."""

from collections.abc import Callable, Collection
from typing import Any

import torch
import torch.nn.functional as functional
from torch import Tensor

from opsmith.torch.accepting import (
    ANY_INDICES,
    FLOATS,
    INDICES,
    MOVABLE,
    NUMBERS,
    UNSIGNED,
    are_plain,
    ask_pytorch,
    axis_of,
    elements_fit,
    is_strided,
    must_use_pytorch,
    slices_fit,
    whole,
)
from opsmith.torch.ops.indexing import embed, put, take
from opsmith.torch.shortcuts import remembered

REDUCTIONS = {"sum": "add", "prod": "mul", "mean": "mean", "amin": "min", "amax": "max"}
_ANY_MOVABLE, _ANY_NUMBERS = MOVABLE | UNSIGNED, NUMBERS | UNSIGNED


def _axis(
    dtypes: Collection[Any], indices: Collection[Any], data: Any, dim: Any, index: Any, *more: Any
) -> int | None:
    """None if the call is PyTorch's."""
    if must_use_pytorch() or not are_plain(dtypes, data, index, *more):
        return None
    return axis_of(data, dim, index, indices)


def _part_of(src: Tensor, index: Tensor) -> Tensor:
    return src if src.shape == index.shape else src[tuple(slice(n) for n in index.shape)]


def _wrapping(
    function: Callable[..., Tensor], input: Any, dim: Any, index: Any, *rest: Any, **options: Any
) -> Tensor:
    """PyTorch's function, with an index of any integer type that may count from the end."""
    is_listed = is_strided(index) and index.dtype in ANY_INDICES
    if is_listed and is_strided(input) and whole(dim) is not None:
        index = index.long()
        index = torch.where(index < 0, index + (input.size(dim) if input.ndim else 1), index)
    return ask_pytorch(function, input, dim, index, *rest, **options)


@remembered
def gather(
    input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False, out: Tensor | None = None
) -> Tensor:
    """As `torch.gather`, but a negative index counts from the end."""
    axis = _axis(_ANY_MOVABLE, ANY_INDICES, input, dim, index)
    if out is not None:
        return torch.gather(input, dim, index, sparse_grad=sparse_grad, out=out)
    if axis is None or sparse_grad or not elements_fit(input, axis, index):
        return _wrapping(torch.gather, input, dim, index, sparse_grad=sparse_grad)
    return take(input, axis, index, True, True)


@remembered
def scatter_add(
    input: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """As `torch.scatter_add`, but a negative index counts from the end."""
    if out is not None:
        return torch.scatter_add(input, dim, index, src, out=out)
    axis = _axis(_ANY_NUMBERS, ANY_INDICES, input, dim, index, src)
    if axis is None or not elements_fit(input, axis, index, src):
        return _wrapping(torch.scatter_add, input, dim, index, src)
    return put(input, axis, index, _part_of(src, index), "add", True, True, True)


@remembered
def index_add(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    *,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.index_add`, but a negative index counts from the end."""
    if out is not None:
        return torch.index_add(input, dim, index, source, alpha=alpha, out=out)
    if is_strided(index) and index.ndim > 1:
        index = index.reshape(-1)
    axis = _axis(_ANY_NUMBERS, ANY_INDICES, input, dim, index, source)
    scales = type(alpha) is int or (
        type(alpha) is float and axis is not None and input.dtype in FLOATS
    )
    if axis is None or not scales or not slices_fit(input, axis, index, source):
        return _wrapping(torch.index_add, input, dim, index, source, alpha=alpha)
    updates = source if alpha == 1 else source * alpha
    return put(input, axis, index, updates, "add", True, False, True)


@remembered
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Any = None,
    *,
    value: Any = None,
    reduce: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.scatter`."""
    src = value if src is None else src
    axis = _axis(MOVABLE, INDICES, input, dim, index, *[src] * isinstance(src, Tensor))
    if axis is not None and reduce is None and out is None:
        is_number = isinstance(src, (int, float))
        updates = input.new_full((), src).expand(index.shape) if is_number else src
        if isinstance(updates, Tensor) and elements_fit(input, axis, index, updates):
            return put(input, axis, index, _part_of(updates, index), "none", True, True, False)
    options = {} if reduce is None else {"reduce": reduce}
    return torch.scatter(input, dim, index, src, **options, out=out)


@remembered
def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.scatter_reduce`."""
    axis = _axis(NUMBERS, INDICES, input, dim, index, src)
    is_usual = reduce in REDUCTIONS and isinstance(include_self, bool) and out is None
    if axis is None or not is_usual or not elements_fit(input, axis, index, src):
        options = {"include_self": include_self, "out": out}
        return torch.scatter_reduce(input, dim, index, src, reduce, **options)
    updates = _part_of(src, index)
    return put(input, axis, index, updates, REDUCTIONS[reduce], include_self, True, False)


@remembered
def index_select(input: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As `torch.index_select`."""
    axis = _axis(MOVABLE, INDICES, input, dim, index)
    if axis is None or index.ndim != 1 or out is not None:
        return torch.index_select(input, dim, index, out=out)
    return take(input, axis, index, False, False)


@remembered
def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.index_reduce`."""
    axis = _axis(NUMBERS, INDICES, input, dim, index, source)
    is_usual = reduce in REDUCTIONS and isinstance(include_self, bool) and out is None
    if (
        axis is None
        or not is_usual
        or reduce == "sum"
        or not slices_fit(input, axis, index, source)
    ):
        options = {"include_self": include_self, "out": out}
        return torch.index_reduce(input, dim, index, source, reduce, **options)
    return put(input, axis, index, source, REDUCTIONS[reduce], include_self, False, False)


@remembered
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """As `torch.nn.functional.embedding`."""
    is_usual = max_norm is None and not scale_grad_by_freq and not sparse
    if is_usual and _axis(MOVABLE, INDICES, weight, 0, input) is not None and weight.ndim == 2:
        if padding_idx is None:
            return take(weight, 0, input, False, False)
        if (padding := row_of(weight, padding_idx)) is not None:
            return embed(weight, input, padding)
    options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
    return functional.embedding(input, weight, *options)


def row_of(table: Tensor, given: Any) -> int | None:
    row, rows = whole(given), table.shape[0]
    return None if row is None or not -rows <= row < rows else int(row + rows if row < 0 else row)
