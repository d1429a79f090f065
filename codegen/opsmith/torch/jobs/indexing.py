"""Gathers and scatters, by element or by slice."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from opsmith.torch.running import Reading, Result, Run, dtype_name, job, read_whole, size_class

UNSIGNED = {torch.int64: torch.uint64, torch.int32: torch.uint32}  # so that -1 is out of range
_SPARSE = 4  # times more elements than are gathered, from which a view is not copied
_SHORT_SLICE = 16  # elements, up to which a slice's length is baked


def taken_shape(shape: Sequence[int], dim: int, index: Tensor, by_element: bool) -> Sequence[int]:
    return index.shape if by_element else (*shape[:dim], *index.shape, *shape[dim + 1 :])


def take(data: Tensor, dim: int, index: Tensor, by_element: bool, wraps: bool) -> Run:
    shape = taken_shape(data.shape, dim, index, by_element)
    is_sparse = data.numel() > _SPARSE * math.prod(shape)
    call = _Call(data.shape, dim, index, by_element, wraps, {"data": data}, is_sparse)
    keys = call.keys("gather", "") | {"dtype": size_class(data.dtype)}
    readings = call.readings["data"], call.readings["indices"]
    return job(
        keys, call.values, data.device, readings, [Result.dense(shape, data.dtype)], call.why
    )


def take_grad(
    grad: Tensor, dim: int, index: Tensor, shape: Sequence[int], by_element: bool, wraps: bool
) -> Run:
    call = _Call(shape, dim, index, by_element, wraps, {"grad": grad})
    keys = call.keys("gather", "_grad") | _summing(grad)
    values = call.values | {x: n for x, n in zip(keys["shape"], call.shape, strict=True) if x != n}
    readings = call.readings["grad"], call.readings["indices"]
    return job(keys, values, grad.device, readings, [Result.dense(shape, grad.dtype)], call.why)


def put(
    data: Tensor,
    dim: int,
    index: Tensor,
    updates: Tensor,
    reduction: str,
    include_self: bool,
    by_element: bool,
    wraps: bool,
    in_place: bool = False,
) -> Run:
    call = _Call(data.shape, dim, index, by_element, wraps, {"data": data, "updates": updates})
    keys = call.keys("scatter", "") | _summing(data)
    if reduction == "none":
        keys["dtype"] = size_class(data.dtype)
    else:
        keys |= {"reduction": reduction, "include_self": include_self}
    readings = [call.readings[name] for name in ("data", "indices", "updates")]
    results = [] if in_place else [Result.dense(data.shape, data.dtype)]
    return job(keys, call.values, data.device, readings, results, call.why)


def _summing(tensor: Tensor) -> dict[str, Any]:
    """On a CPU, PyTorch's order is always fixed, and ours costs nothing."""
    is_ordered = not tensor.is_cuda or torch.are_deterministic_algorithms_enabled()
    return {"dtype": dtype_name(tensor.dtype), "deterministic": is_ordered}


def explain_index(index: Tensor, dim: int, size: int, wraps: bool = False) -> str:
    values = index.long()
    bad = values[(values < (-size if wraps else 0)) | (values >= size)]
    found = f"index {bad[0].item()}" if bad.numel() else "an index"
    return f"{found} is out of bounds for dimension {dim} with size {size}"


def _is_expanded(tensor: Tensor) -> bool:
    return any(n > 1 and not step for n, step in zip(tensor.shape, tensor.stride(), strict=True))


def is_one_list(index: Tensor, dim: int, shape: Sequence[int]) -> bool:
    """Whether an element index is the same all over each slice."""
    steps = enumerate(index.stride())
    return all(
        d == dim or (index.shape[d] == shape[d] and (shape[d] == 1 or not step))
        for d, step in steps
    )


class _Call:
    """The fewest dims that describe a call, so that few kernels serve every rank."""

    def __init__(
        self,
        shape: Sequence[int],
        dim: int,
        index: Tensor,
        by_element: bool,
        wraps: bool,
        tensors: dict[str, Tensor],
        keeps_views: bool = False,
    ) -> None:
        self.by_element = by_element and not is_one_list(index, dim, shape)
        self.index_dtype = index.dtype if wraps else UNSIGNED[index.dtype]
        if self.by_element:
            tensors = tensors | {"indices": index}
        elif not by_element and index.ndim != 1:  # its dims stand in place of the axis
            tensors = {
                x: _flattened(t, dim, index) if x != "data" else t for x, t in tensors.items()
            }
        viewed = {x: t for x, t in tensors.items() if keeps_views or _is_expanded(t)}
        picked = index.shape if self.by_element else shape
        groups = _groups(shape, picked, dim, list(viewed.values()))
        self.axis = groups.index([dim])
        self.shape = [math.prod(shape[d] for d in group) for group in groups]
        self.readings = {x: _reading(t, groups, x in viewed) for x, t in tensors.items()}
        if not self.by_element:
            self.readings["indices"] = _listed(index, dim, by_element)
        self.readings["indices"] = self.readings["indices"]._replace(dtype=self.index_dtype)
        self.values: dict[str, int] = {}
        self.views = {x: self._view(x, r.strides) for x, r in self.readings.items() if r.strides}
        size = shape[dim]
        self.why: Callable[..., str] = lambda *given: explain_index(given[1], dim, size, wraps)

    def _view(self, name: str, strides: Sequence[int]) -> list[int | str]:
        steps = {f"{name}_step{n}": step for n, step in enumerate(strides)}
        self.values |= {key: step for key, step in steps.items() if step > 1}
        return [key if step > 1 else step for key, step in steps.items()]

    def keys(self, op: str, suffix: str) -> dict[str, Any]:
        extents: list[int | str] = [f"d{n}" for n in range(len(self.shape))]
        is_slice = not self.by_element and self.axis == len(extents) - 2
        if is_slice and 0 < self.shape[-1] <= _SHORT_SLICE:
            extents[-1] = self.shape[-1]
        keys = {"op": op + "_elements" * self.by_element + suffix, "shape": extents}
        if self.by_element:
            indices = enumerate(self.readings["indices"].shape)
            keys["indices_shape"] = [
                f"d{d}" if d != self.axis and n == self.shape[d] else f"i{d}" for d, n in indices
            ]
        index_dtype = dtype_name(self.index_dtype)
        return keys | {"axis": self.axis, "index_dtype": index_dtype, "views": self.views}


def _flattened(picked: Tensor, dim: int, index: Tensor) -> Tensor:
    """A stand-in for its layout with one dim for all of the index's, or one that needs a copy."""
    shape = (*picked.shape[:dim], index.numel(), *picked.shape[dim + index.ndim :])
    try:
        return picked.view(shape)
    except RuntimeError:
        return torch.empty((*shape, 2), device="meta")[..., 0]


def _groups(
    shape: Sequence[int], picked: Sequence[int], axis: int, viewed: Sequence[Tensor]
) -> list[list[int]]:
    """Runs of dims that merge in every tensor."""
    groups: list[list[int]] = []
    for dim, extent in enumerate(shape):
        if extent == 1 and picked[dim] == 1 and dim not in (0, axis):
            continue
        last = groups[-1][-1] if groups else axis
        is_whole = picked[dim] == extent
        follows = shape[last] == 1 or all(t.stride(last) == t.stride(dim) * extent for t in viewed)
        if axis not in (dim, last) and is_whole and follows:
            groups[-1].append(dim)
        else:
            groups.append([dim])
    return groups


def _reading(tensor: Tensor, groups: Sequence[Sequence[int]], is_viewed: bool) -> Reading:
    shape = [math.prod(tensor.shape[dim] for dim in group) for group in groups]
    if not is_viewed or tensor.is_contiguous():
        return read_whole(tensor, shape)
    return Reading(tuple(shape), tuple(tensor.stride(group[-1]) for group in groups))


def _listed(index: Tensor, dim: int, is_expanded: bool) -> Reading:
    if not is_expanded:
        return read_whole(index, [index.numel()])
    shape, strides = (index.shape[dim],), (index.stride(dim),)
    if strides == (1,):
        return Reading(shape)
    return Reading(shape, copy=lambda given: given.as_strided(shape, strides).contiguous())
