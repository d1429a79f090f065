"""Gather and scatter in PyTorch and ONNX. None where a peer has no such op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opsmith.ops.indexing.keys import GatherKeys, IndexingKeys, ScatterKeys
from opsmith.ops.launching import SECTOR
from opsmith.ops.oracle import Array, Sizes
from opsmith.ops.peers import OnnxNode, TorchOp

_TORCH_REDUCTIONS = {"mul": "prod", "min": "amin", "max": "amax", "mean": "mean", "add": "sum"}


def bytes_moved(keys: IndexingKeys, inputs: Sequence[Array], out: Array) -> int:
    """A gather may skip most of the data, though memory moves no less than a sector at a time."""
    sizes = [array.nbytes for array in inputs]
    if isinstance(keys, GatherKeys):
        sizes[0] = min(sizes[0], out.size * SECTOR if keys.by_element else out.nbytes)
    return sum(sizes) + out.nbytes


def pytorch(
    keys: IndexingKeys, inputs: Sequence[Array], out: Array, sizes: Sizes
) -> TorchOp | None:
    import torch

    shape = inputs[0].shape if isinstance(keys, GatherKeys) else out.shape
    axis, out_shape = keys.axis_in(len(shape), sizes), out.shape
    slices = (*shape[:axis], -1, *shape[axis + 1 :])
    if isinstance(keys, GatherKeys) and keys.by_element:
        return TorchOp(
            lambda data, indices: torch.gather(data, axis, indices),
            lambda to, data, indices: torch.gather(data, axis, indices, out=to),
        )
    if isinstance(keys, GatherKeys):
        return TorchOp(
            lambda data, indices: data.index_select(axis, indices.reshape(-1)).view(out_shape),
            lambda to, data, indices: torch.index_select(
                data, axis, indices.reshape(-1), out=to.view(slices)
            ),
        )
    how, include_self = getattr(keys, "reduction", "add"), getattr(keys, "include_self", True)
    plain_add = how == "add" and include_self

    def by_element(to: Any, indices: Any, updates: Any) -> Any:
        if how == "none" or plain_add:
            return (to.scatter_add_ if plain_add else to.scatter_)(axis, indices, updates)
        reduction = _TORCH_REDUCTIONS[how]
        return to.scatter_reduce_(axis, indices, updates, reduction, include_self=include_self)

    def by_slice(to: Any, indices: Any, updates: Any) -> Any:
        given = axis, indices.reshape(-1), updates.reshape(slices)
        if how == "none" or plain_add:
            return (to.index_add_ if plain_add else to.index_copy_)(*given)
        return to.index_reduce_(*given, _TORCH_REDUCTIONS[how], include_self=include_self)

    def expanded(to: Any, indices: Any, updates: Any) -> Any:
        updates = updates.reshape(slices)
        along = [-1 if dim == axis else 1 for dim in range(len(slices))]
        return by_element(to, indices.reshape(along).expand_as(updates), updates)

    def whole(update: Callable[[Any, Any, Any], Any]) -> TorchOp:
        if isinstance(keys, ScatterKeys):
            return TorchOp(
                lambda data, indices, updates: update(data.clone(), indices, updates),
                lambda to, data, indices, updates: update(to.copy_(data), indices, updates),
            )
        return TorchOp(
            lambda grad, indices: update(grad.new_zeros(out_shape), indices, grad),
            lambda to, grad, indices: update(to.zero_(), indices, grad),
        )

    if keys.by_element:
        return whole(by_element)
    if how == "add" and not include_self:  # which `index_reduce_` lacks
        return whole(expanded)
    return replace(whole(by_slice), others={"an expanded index": whole(expanded)})


def onnx(keys: IndexingKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> OnnxNode | None:
    axis = {"axis": sizes[keys.axis] if isinstance(keys.axis, str) else keys.axis}
    if isinstance(keys, GatherKeys):
        return OnnxNode("GatherElements" if keys.by_element else "Gather", (0, 1), axis)
    how = getattr(keys, "reduction", "add")
    if how == "mean" or not getattr(keys, "include_self", True):
        return None
    constants = {} if isinstance(keys, ScatterKeys) else {"zeros": np.zeros_like(out)}
    data, updates = ("zeros", 0) if constants else (0, 2)
    if keys.by_element:
        return OnnxNode(
            "ScatterElements", (data, 1, updates), {**axis, "reduction": how}, constants
        )
    if keys.axis_in(out.ndim, sizes):
        return None
    constants["rows"] = inputs[1][..., None]
    return OnnxNode("ScatterND", (data, "rows", updates), {"reduction": how}, constants)
