"""Gather and scatter in PyTorch and ONNX. None where a peer has no such op."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opsmith.ops.indexing.keys import (
    AxisKeys,
    GatherKeys,
    GradientKeys,
    IndexingKeys,
    ScatterKeys,
    TupleKeys,
)
from opsmith.ops.launching import SECTOR
from opsmith.ops.oracle import Array, Sizes
from opsmith.ops.peers import OnnxNode, TorchOp

_TORCH_REDUCTIONS = {"mul": "prod", "min": "amin", "max": "amax", "mean": "mean", "add": "sum"}


def bytes_moved(keys: IndexingKeys, inputs: Sequence[Array], out: Array) -> int:
    """A gather may skip most of the data, though memory moves no less than a sector at a time."""
    sizes = [array.nbytes for array in inputs]
    if isinstance(keys, GatherKeys):
        picked = out.size * SECTOR if keys.by_element else _as_stored(keys, inputs[0], out)
        sizes[0] = min(sizes[0], picked)
    if isinstance(keys, ScatterKeys) and "in_place" in keys.workload:  # only where updates land
        landed = min(sizes[0], _as_stored(keys, inputs[0], inputs[2]))
        return sum(sizes[1:]) + landed * (1 if keys.reduction == "none" else 2)
    return sum(sizes) + out.nbytes


def _as_stored(keys: IndexingKeys, data: Array, picked: Array) -> int:
    """The bytes that the picked elements take in the data."""
    if keys.rows:
        return math.prod(picked.shape[:-1]) * int(data.shape[-1])
    return picked.size * data.itemsize


def pytorch(
    keys: IndexingKeys, inputs: Sequence[Array], out: Array, sizes: Sizes
) -> TorchOp | None:
    import torch

    if keys.rows or keys.batch or keys.ignore_index is not None:
        return None
    plain, dtype = _of_one_type(keys, inputs, out, sizes), getattr(torch, out.dtype.name)
    if plain is None or keys.picked_dtype == keys.indexed_dtype:
        return plain
    if not isinstance(keys, ScatterKeys):
        return TorchOp(
            lambda *given: plain.function(*given).to(dtype),
            lambda to, *given: to.copy_(plain.function(*given)),
        )
    into = plain.into
    assert into
    return TorchOp(
        lambda data, indices, updates: plain.function(data, indices, updates.to(dtype)),
        lambda to, data, indices, updates: into(to, data, indices, updates.to(dtype)),
    )


def _of_one_type(
    keys: IndexingKeys, inputs: Sequence[Array], out: Array, sizes: Sizes
) -> TorchOp | None:
    import torch

    if isinstance(keys, TupleKeys):
        return _by_tuples(keys, inputs, out)
    assert isinstance(keys, AxisKeys)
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

    whole = partial(_whole, keys, out_shape)
    if keys.by_element:
        return whole(by_element)
    if how == "add" and not include_self:  # which `index_reduce_` lacks
        return whole(expanded)
    return replace(whole(by_slice), others={"an expanded index": whole(expanded)})


def _by_tuples(keys: TupleKeys, inputs: Sequence[Array], out: Array) -> TorchOp | None:
    """By advanced indexing, or as slices after working out their rows."""
    size = inputs[1].shape[-1]
    shape = inputs[0].shape if isinstance(keys, GatherKeys) else out.shape
    flat = (math.prod(shape[:size]), *shape[size:])

    def rows(indices: Any) -> Any:
        row: Any = sum(indices[..., n] * math.prod(shape[n + 1 : size]) for n in range(size))
        return row.reshape(-1)

    if isinstance(keys, GatherKeys):
        by_rows = TorchOp(
            lambda data, at: data.view(flat).index_select(0, rows(at)).view(out.shape)
        )
        return TorchOp(lambda data, at: data[at.unbind(-1)], others={"flat rows": by_rows})
    how = getattr(keys, "reduction", "add")
    if how not in ("none", "add") or not getattr(keys, "include_self", True):
        return None

    def put(to: Any, indices: Any, updates: Any) -> Any:
        return to.index_put_(indices.unbind(-1), updates, accumulate=how == "add")

    def by_slice(to: Any, indices: Any, updates: Any) -> Any:
        update = to.view(flat).index_add_ if how == "add" else to.view(flat).index_copy_
        return update(0, rows(indices), updates.reshape(-1, *flat[1:])).view(shape)

    def expanded(to: Any, indices: Any, updates: Any) -> Any:
        table = to.view(flat[0], -1)
        updates = updates.reshape(-1, table.shape[1])
        update = table.scatter_add_ if how == "add" else table.scatter_
        return update(0, rows(indices)[:, None].expand_as(updates), updates).view(shape)

    others = {"flat rows": by_slice, "an expanded index": expanded}
    ways = {name: _whole(keys, shape, update) for name, update in others.items()}
    return replace(_whole(keys, shape, put), others=ways)


def _whole(
    keys: IndexingKeys, shape: Sequence[int], update: Callable[[Any, Any, Any], Any]
) -> TorchOp:
    """A scatter or a gradient, given how to update a tensor in place."""
    if isinstance(keys, ScatterKeys):
        return TorchOp(
            lambda data, indices, updates: update(data.clone(), indices, updates),
            lambda to, data, indices, updates: update(to.copy_(data), indices, updates),
        )
    return TorchOp(
        lambda grad, indices: update(grad.new_zeros(shape), indices, grad),
        lambda to, grad, indices: update(to.zero_(), indices, grad),
    )


def onnx(keys: IndexingKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> OnnxNode | None:
    how = getattr(keys, "reduction", "add")
    if how == "mean" or not getattr(keys, "include_self", True) or keys.ignore_index is not None:
        return None
    if keys.rows or keys.picked_dtype != keys.indexed_dtype:
        return None
    constants = {"zeros": np.zeros_like(out)} if isinstance(keys, GradientKeys) else {}
    data, updates = ("zeros", 0) if constants else (0, 2)
    if isinstance(keys, TupleKeys):
        if isinstance(keys, GatherKeys):
            return OnnxNode("GatherND", (0, 1), {"batch_dims": keys.batch_dims})
        node = OnnxNode("ScatterND", (data, 1, updates), {"reduction": how}, constants)
        return None if keys.batch_dims else node
    assert isinstance(keys, AxisKeys)
    if keys.batch:
        return None
    axis = {"axis": sizes[keys.axis] if isinstance(keys.axis, str) else keys.axis}
    if isinstance(keys, GatherKeys):
        return OnnxNode("GatherElements" if keys.by_element else "Gather", (0, 1), axis)
    if keys.by_element:
        attributes = {**axis, "reduction": how}
        return OnnxNode("ScatterElements", (data, 1, updates), attributes, constants)
    if keys.axis_in(out.ndim, sizes):
        return None
    constants["rows"] = inputs[1][..., None]
    return OnnxNode("ScatterND", (data, "rows", updates), {"reduction": how}, constants)
