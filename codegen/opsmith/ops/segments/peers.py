"""Segment reductions in PyTorch, in each of its ways. ONNX has none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opsmith.ops.oracle import Array, Sizes
from opsmith.ops.peers import TorchOp
from opsmith.ops.segments.keys import SegmentKeys


def bytes_moved(keys: SegmentKeys, inputs: Sequence[Array], out: Array) -> int:
    """Indices may skip rows of the data."""
    sizes = [array.nbytes for array in inputs]
    if keys.op == "segment_reduce" and keys.indexed:
        sizes[0] = min(sizes[0], len(inputs[2]) * inputs[0][:1].nbytes)
    return sum(sizes) + out.nbytes


def pytorch(keys: SegmentKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> TorchOp | None:
    """What depends only on the offsets and the indices is made ahead, as a model would."""
    import torch

    how = keys.reduction
    if inputs[0].ndim != 2 or keys.formulas:
        return None
    if keys.ignore_index is not None or keys.result_dtype != keys.dtype:
        return None
    if keys.rows:
        return _quantised_bag(keys, keys.rows.format.name)
    lengths = torch.tensor(np.diff(inputs[1].astype(np.int64)))
    owners, is_empty = torch.repeat_interleave(lengths), (lengths == 0)[:, None]
    if keys.op == "segment_reduce_grad":
        return _gradient(keys, lengths, owners, out)
    if keys.op == "segment_weights_grad":
        return _weights_gradient(keys, owners)
    if how == "log_sum_exp":
        return None
    extreme = {"min": "amin", "max": "amax"}.get(how, how)
    every_row = torch.arange(len(inputs[0]), dtype=getattr(torch, inputs[1].dtype.name))
    matrices: list[Any] = []

    def split(rest: Sequence[Any]) -> tuple[Any, Any]:
        return rest[0] if keys.indexed else every_row, rest[-1] if keys.weighted else None

    def rows(data: Any, rest: Sequence[Any]) -> Any:
        picked = data.index_select(0, rest[0]) if keys.indexed else data
        return picked * rest[-1][:, None] if keys.weighted else picked

    def by_segments(data: Any, offsets: Any, *rest: Any) -> Any:
        result = torch.segment_reduce(rows(data, rest), how, offsets=offsets, unsafe=True)
        return result if how == "sum" else result.masked_fill_(is_empty, 0)

    def bag(data: Any, offsets: Any, *rest: Any) -> Any:
        indices, weights = split(rest)
        options = {"mode": how, "per_sample_weights": weights, "include_last_offset": True}
        return torch.nn.functional.embedding_bag(indices, data, offsets, **options)

    def product(data: Any, offsets: Any, *rest: Any) -> Any:
        indices, weights = split(rest)
        if not matrices:
            values = data.new_ones(len(indices)) if weights is None else weights
            matrices.append(
                torch.sparse_csr_tensor(offsets, indices, values, (len(out), len(data)))
            )
        return matrices[0] @ data if how == "sum" else torch.sparse.mm(matrices[0], data, extreme)

    def by_slice(data: Any, offsets: Any, *rest: Any) -> Any:
        to, given = data.new_zeros(out.shape), (0, owners, rows(data, rest))
        if how == "sum":
            return to.index_add_(*given)
        return to.index_reduce_(*given, extreme, include_self=False)

    def expanded(data: Any, offsets: Any, *rest: Any) -> Any:
        to, updates = data.new_zeros(out.shape), rows(data, rest)
        index = owners[:, None].expand_as(updates)
        return to.scatter_reduce_(0, index, updates, extreme, include_self=how == "sum")

    ways = {"a CSR product": product, "a row scatter": by_slice, "an expanded index": expanded}
    if how == "sum" or (how != "min" and not keys.weighted):
        ways["embedding_bag"] = bag
    return replace(TorchOp(by_segments), others={name: TorchOp(way) for name, way in ways.items()})


def _quantised_bag(keys: SegmentKeys, format_name: str) -> TorchOp | None:
    """FBGEMM's."""
    import torch

    size = {"rowwise8": "byte", "rowwise4": "4bit"}.get(format_name)
    if not (size and keys.indexed and keys.reduction == "sum"):
        return None
    bag = getattr(torch.ops.quantized, f"embedding_bag_{size}_rowwise_offsets")

    def pooled(data: Any, offsets: Any, indices: Any, weights: Any = None) -> Any:
        return bag(data, indices, offsets, per_sample_weights=weights, include_last_offset=True)

    return TorchOp(pooled)


def _gradient(keys: SegmentKeys, lengths: Any, owners: Any, out: Array) -> TorchOp | None:
    if keys.reduction not in ("sum", "mean") or keys.weighted:
        return None
    divisors = lengths.clamp(min=1)[:, None]

    def spread(grad: Any, offsets: Any, *indices: Any) -> Any:
        shares = (grad / divisors if keys.reduction == "mean" else grad).index_select(0, owners)
        return grad.new_zeros(out.shape).index_add_(0, *indices, shares) if indices else shares

    return TorchOp(spread)


def _weights_gradient(keys: SegmentKeys, owners: Any) -> TorchOp | None:
    if keys.reduction != "sum":
        return None

    def dots(grad: Any, offsets: Any, *rest: Any) -> Any:
        rows = rest[-1].index_select(0, rest[0]) if keys.indexed else rest[-1]
        return (grad.index_select(0, owners) * rows).sum(1)

    return TorchOp(dots)


def onnx(keys: SegmentKeys, inputs: Sequence[Array], out: Array, sizes: Sizes) -> None:
    return None
