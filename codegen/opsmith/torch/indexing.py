"""gather, scatter_add and index_add."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opsmith.torch.running import custom_op, dtype_of, run


def _keys(op: str, rank: int, dim: int, index: Tensor) -> dict[str, Any]:
    keys = {"op": op, "rank": rank, "axis": dim, "index_dtype": dtype_of(index)}
    return keys | {
        "deterministic": "scatter" in op and torch.are_deterministic_algorithms_enabled()
    }


def _picked(data: Tensor, dim: int, index: Tensor, by_element: bool) -> Tensor:
    shape = [*data.shape[:dim], *index.shape, *data.shape[dim + 1 :]]
    return data.new_empty(index.shape if by_element else shape)


@custom_op(fake=_picked)
def _gather(data: Tensor, dim: int, index: Tensor, by_element: bool) -> Tensor:
    out = _picked(data, dim, index, by_element)
    run(
        _keys("gather_elements" if by_element else "gather", data.ndim, dim, index),
        [data, index],
        out,
    )
    return out


@custom_op(fake=lambda data, *rest: data.new_empty(data.shape))
def _scatter_add(
    data: Tensor, dim: int, index: Tensor, updates: Tensor, by_element: bool
) -> Tensor:
    out, keys = (
        data.new_empty(data.shape),
        _keys("scatter_elements" if by_element else "scatter", data.ndim, dim, index),
    )
    run(keys | {"reduction": "add"}, [data, index, updates], out)
    return out


def _remember(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.shape, ctx.dim, ctx.by_element = inputs[0].shape, inputs[1], inputs[-1]
    ctx.save_for_backward(inputs[2])


def _gather_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    zeros = grad.new_zeros(ctx.shape)
    return _scatter_add(zeros, ctx.dim, *ctx.saved_tensors, grad, ctx.by_element), None, None, None


def _scatter_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    picked = (
        _gather(grad, ctx.dim, *ctx.saved_tensors, ctx.by_element)
        if ctx.needs_input_grad[3]
        else None
    )
    return grad, None, None, picked, None


_gather.register_autograd(_gather_backward, setup_context=_remember)
_scatter_add.register_autograd(_scatter_backward, setup_context=_remember)


def _wrapped(dim: int, tensor: Tensor) -> int:
    if not -tensor.ndim <= dim < tensor.ndim:
        raise IndexError(f"dim {dim} is out of range for a tensor of {tensor.ndim} dims")
    return int(dim % tensor.ndim)


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """As `torch.gather`."""
    return _gather(input, _wrapped(dim, input), index, True)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """As `torch.scatter_add`."""
    updates = src[tuple(slice(extent) for extent in index.shape)]
    return _scatter_add(input, _wrapped(dim, input), index, updates, True)


def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """As `torch.index_add`."""
    updates = source if alpha == 1 else source * alpha
    return _scatter_add(input, _wrapped(dim, input), index.reshape(-1), updates, False)
