"""Reductions over runs of rows: embedding bags, and segments, which have no indices.

`offsets` has one element more than there are bags. Entries whose index is `padding` are left out.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from opsmith.torch.jobs.indexing import UNSIGNED, explain_index
from opsmith.torch.running import Planned, Reading, Result, Run, dtype_name, job, read_whole

NO_PADDING = -1
_BAD_OFFSETS = "offsets must not decrease, and must lie from 0 to {}"


def _job(
    op: str,
    first: Tensor,
    offsets: Tensor,
    indices: Tensor | None,
    others: list[Tensor],
    rows: int,
    results: list[Result],
    **keys: Any,
) -> Run:
    index_dtype = UNSIGNED[offsets.dtype]
    lists = [offsets] if indices is None else [offsets, indices]
    readings = [_rows(first), *(_rows(x)._replace(dtype=index_dtype) for x in lists)]
    keys |= {
        "op": op,
        "shape": ["rows", "columns"][: first.ndim],
        "indexed": indices is not None,
        "dtype": dtype_name(first.dtype),
        "index_dtype": dtype_name(index_dtype),
    }
    is_indexed = indices is not None

    def explain(_: Tensor, offsets: Tensor, *rest: Tensor) -> str:
        if is_indexed and not 0 <= rest[0].min() <= rest[0].max() < rows:
            return explain_index(rest[0], 0, rows)
        entries = len(rest[0]) if is_indexed else rows
        return _BAD_OFFSETS.format(entries)

    readings += map(_rows, others)
    return job(keys, {"rows": rows}, first.device, readings, results, explain)


def _rows(tensor: Tensor) -> Reading:
    return read_whole(tensor, (len(tensor), math.prod(tensor.shape[1:]))[: tensor.ndim])


@Planned
def _reduced(
    data: Tensor,
    offsets: Tensor,
    indices: Tensor | None,
    weights: Tensor | None,
    reduction: str,
    arg: bool,
) -> Run:
    out = Result.dense((len(offsets) - 1, *data.shape[1:]), data.dtype)
    results = [out, out._replace(dtype=torch.int64)][: 1 + arg]
    others = [] if weights is None else [weights]
    keys = {"reduction": reduction, "weighted": bool(others), "arg": arg}
    return _job("segment_reduce", data, offsets, indices, others, len(data), results, **keys)


@Planned
def _by_data(
    grad: Tensor,
    offsets: Tensor,
    indices: Tensor | None,
    weights: Tensor | None,
    reduction: str,
    rows: int,
) -> Run:
    results = [Result.dense((rows, *grad.shape[1:]), grad.dtype)]
    others = [] if weights is None else [weights]
    keys = {"reduction": reduction, "weighted": bool(others)}
    return _job("segment_reduce_grad", grad, offsets, indices, others, rows, results, **keys)


@Planned
def _by_weights(grad: Tensor, offsets: Tensor, indices: Tensor, data: Tensor) -> Run:
    results = [Result.dense(indices.shape, grad.dtype)]
    keys = {"reduction": "sum", "weighted": True}
    return _job("segment_weights_grad", grad, offsets, indices, [data], len(data), results, **keys)


def _unpadded(
    offsets: Tensor, indices: Tensor | None, weights: Tensor | None, padding: int
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    if padding == NO_PADDING or indices is None:
        return offsets, indices, weights
    kept = (indices != padding).nonzero().squeeze(1)
    before = torch.searchsorted(kept, offsets.contiguous()).to(offsets.dtype)
    is_bad = (offsets < 0) | (offsets > len(indices))  # and must stay so, to be reported
    weights = weights if weights is None else weights.index_select(0, kept)
    return torch.where(is_bad, offsets, before), indices.index_select(0, kept), weights


def bag(
    data: Tensor,
    offsets: Tensor,
    indices: Tensor | None,
    weights: Tensor | None,
    reduction: str,
    padding: int,
) -> Tensor:
    return _reduced(data, *_unpadded(offsets, indices, weights, padding), reduction, False)


def bag_winners(
    data: Tensor, offsets: Tensor, indices: Tensor, padding: int
) -> tuple[Tensor, Tensor]:
    """Each bag's maxima, and the rows that they are from, or -1."""
    offsets, kept, _ = _unpadded(offsets, indices, None, padding)
    assert kept is not None
    out, entries = _reduced(data, offsets, kept, None, "max", True)
    return out, torch.cat([kept.long(), entries.new_full((1,), -1)]).take(entries)


def bag_grad(
    grad: Tensor,
    offsets: Tensor,
    indices: Tensor | None,
    weights: Tensor | None,
    reduction: str,
    padding: int,
    rows: int,
) -> Tensor:
    return _by_data(grad, *_unpadded(offsets, indices, weights, padding), reduction, rows)


def bag_weights_grad(
    grad: Tensor, offsets: Tensor, indices: Tensor, data: Tensor, padding: int
) -> Tensor:
    products = _by_weights(grad, offsets, indices, data)
    return products if padding == NO_PADDING else products.masked_fill_(indices == padding, 0)


def closed_offsets(given: Tensor, kind: str, entries: int) -> Tensor:
    if kind == "lengths":
        offsets = torch.cat([given.new_zeros(1), given.cumsum(0, dtype=given.dtype)])
        if given.is_cpu and given.min() < 0:
            raise RuntimeError("lengths contains negative value!")
        if given.is_cpu and (total := offsets[-1].item()) != entries:
            raise RuntimeError(f"the lengths must sum to the data's {entries} rows, not {total}")
        return offsets
    if given.is_cpu and (first := given[0].item()) != 0:
        raise RuntimeError(f"offsets[0] has to be 0, but it is {first}")
    ends = [given.new_full((1,), entries)] * (kind == "starts")
    return torch.cat([given, *ends])


def softmax(*tensors: Tensor) -> Run:
    """Of the data and the offsets; or its gradient, from `grad`, the result and the offsets."""
    *wide, offsets = tensors
    first, index_dtype = wide[0], UNSIGNED[offsets.dtype]
    keys = {"op": "segment_softmax" + "_grad" * (len(wide) - 1), "rank": min(first.ndim, 2)}
    keys |= {"dtype": dtype_name(first.dtype), "index_dtype": dtype_name(index_dtype)}
    readings = [*map(_rows, wide), _rows(offsets)._replace(dtype=index_dtype)]
    why = _BAD_OFFSETS.format(len(first))
    return job(
        keys, {}, first.device, readings, [Result.dense(first.shape, first.dtype)], lambda *_: why
    )
