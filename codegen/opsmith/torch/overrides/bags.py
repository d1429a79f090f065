"""Embedding bags and segments. PyTorch's own kernels can go on from whatever these return."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opsmith.torch.accepting import FLOATS, INDICES, are_plain
from opsmith.torch.jobs import bags as jobs
from opsmith.torch.jobs import indexing
from opsmith.torch.running import Planned, Run

_MODES = ("sum", "mean", "max")
_summed_by_row = Planned(indexing.take_grad)


def _entries_fit(rows: Tensor, indices: Tensor, offsets: Tensor, weights: Tensor | None) -> bool:
    if not are_plain(FLOATS, rows, indices, offsets) or indices.dtype not in INDICES:
        return False
    if weights is not None and (weights.shape, weights.dtype) != (indices.shape, rows.dtype):
        return False
    is_flat = (rows.ndim, indices.ndim, offsets.ndim) == (2, 1, 1)
    return is_flat and offsets.dtype == indices.dtype


def _closed(offsets: Tensor, entries: int, has_end: bool) -> Tensor | None:
    """None unless they cover every entry: PyTorch's kernels do not agree on the others."""
    if offsets[0].item() != 0 or (has_end and offsets[-1].item() != entries):
        return None
    return offsets if has_end else torch.constant_pad_nd(offsets, (0, 1), entries)


def _bag_of_each_entry(offsets: Tensor, entries: int) -> Tensor:
    starts, ones = offsets[1:-1], offsets.new_ones(1).expand(len(offsets) - 2)
    marks = offsets.new_zeros(entries + 1).index_put_((starts,), ones, accumulate=True)
    return marks[:-1].cumsum(0, dtype=offsets.dtype)


def _embedding_bag(
    is_trained: bool,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scales: bool = False,
    mode: int = 0,
    sparse: bool = False,
    weights: Tensor | None = None,
    has_end: bool = False,
    padding: int = -1,
) -> Run | None:
    if mode != 2 or weights is not None or not _entries_fit(table, indices, offsets, None):
        return None
    if padding != jobs.NO_PADDING or len(offsets) == has_end or not table.is_contiguous():
        return None

    def run(table: Tensor, indices: Tensor, given: Tensor) -> Any:
        if (offsets := _closed(given, len(indices), has_end)) is None:
            return None
        sizes = offsets.diff()
        if has_end and not is_trained:
            sizes = torch.constant_pad_nd(sizes, (0, 1))
        out, winners = jobs.bag_winners(table, offsets, indices, padding)
        if out.sum().isnan():  # PyTorch passes over a NaN that is not its bag's first entry
            return None
        winners = winners.clamp_(min=0).to(indices.dtype)
        return out, _bag_of_each_entry(offsets, len(indices)), sizes, winners

    return run


def _embedding_bag_backward(
    grad: Tensor,
    indices: Tensor,
    offsets: Tensor,
    bags: Tensor,
    sizes: Tensor,
    winners: Tensor,
    rows: int,
    scales: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    padding: int = -1,
) -> Run | None:
    if scales or sparse or not _entries_fit(grad, indices, offsets, weights):
        return None
    has_end = len(offsets) == len(grad) + 1
    if len(offsets) != len(grad) + has_end or mode not in (0, 1, 2):
        return None

    def to_winners(grad: Tensor, *given: Tensor) -> Tensor:
        sizes, winners = given[3:5]
        sent = grad.masked_fill(sizes[: len(grad), None] == 0, 0)
        return _summed_by_row(sent, 0, winners, [rows, grad.shape[1]], True, False)

    def to_entries(grad: Tensor, indices: Tensor, given: Tensor, *rest: Tensor) -> Tensor | None:
        if (offsets := _closed(given, len(indices), has_end)) is None:
            return None
        weights = rest[3] if rest[3:] else None
        return jobs.bag_grad(grad, offsets, indices, weights, _MODES[mode], padding, rows)

    if mode != 2:
        return to_entries
    return to_winners if winners.shape == grad.shape and winners.dtype in INDICES else None


def _weights_backward(
    grad: Tensor,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    bags: Tensor,
    mode: int,
    padding: int = -1,
) -> Run | None:
    if mode != 0 or not _entries_fit(grad, indices, offsets, None) or not table.is_contiguous():
        return None
    has_end = len(offsets) == len(grad) + 1
    is_alike = table.shape[1:] == grad.shape[1:] and table.dtype == grad.dtype

    def run(grad: Tensor, table: Tensor, indices: Tensor, given: Tensor, _: Tensor) -> Any:
        offsets = _closed(given, len(indices), has_end)
        return (
            None
            if offsets is None
            else jobs.bag_weights_grad(grad, offsets, indices, table, padding)
        )

    return run if is_alike and len(offsets) == len(grad) + has_end else None


def _segments_fit(data: Tensor, reduce: str, options: dict[str, Any]) -> bool:
    given = [options[key] for key in ("lengths", "offsets") if options.get(key) is not None]
    if reduce not in _EMPTY or len(given) != 1 or not are_plain(FLOATS, data, *given):
        return False
    is_listed = given[0].ndim == 1 and given[0].dtype in INDICES
    is_usual = options.get("indices") is None and options.get("axis", 0) in (0, -data.ndim)
    return is_listed and is_usual


def _segment_offsets(given: Tensor, are_lengths: bool, rows: int) -> Tensor | None:
    if not are_lengths:
        return given
    offsets = torch.constant_pad_nd(given.cumsum(0), (1, 0))
    return offsets if offsets[-1].item() == rows else None


_EMPTY = {"sum": 0, "mean": torch.nan, "min": torch.inf, "max": -torch.inf}


def _segment_reduce(data: Tensor, reduce: str, **options: Any) -> Run | None:
    if not _segments_fit(data, reduce, options):
        return None
    initial, are_lengths = options.get("initial"), options.get("lengths") is not None
    if initial not in (None, 0 if reduce == "mean" else _EMPTY[reduce]):
        return None
    empty = _EMPTY[reduce] if initial is None else initial

    def run(data: Tensor, given: Tensor) -> Tensor | None:
        if (offsets := _segment_offsets(given, are_lengths, len(data))) is None:
            return None
        out = jobs.bag(data, offsets, None, None, reduce, jobs.NO_PADDING)
        if empty != 0 and (is_empty := offsets.diff() == 0).any():
            out[is_empty] = empty
        return out

    return run


def _segment_reduce_backward(
    grad: Tensor, out: Tensor, data: Tensor, reduce: str, **options: Any
) -> Run | None:
    if reduce not in ("sum", "mean") or not _segments_fit(data, reduce, options):
        return None
    are_lengths = options.get("lengths") is not None
    count = len(options["lengths"]) if are_lengths else len(options["offsets"]) - 1

    def run(grad: Tensor, out: Tensor, data: Tensor, given: Tensor) -> Tensor | None:
        if (offsets := _segment_offsets(given, are_lengths, len(data))) is None:
            return None
        return jobs.bag_grad(grad, offsets, None, None, reduce, jobs.NO_PADDING, len(data))

    return run if (grad.shape, grad.dtype) == ((count, *data.shape[1:]), data.dtype) else None


OFFERS: dict[str, Callable[..., Run | None]] = {
    "_embedding_bag": partial(_embedding_bag, True),
    "_embedding_bag_forward_only": partial(_embedding_bag, False),
    "_embedding_bag_backward": _embedding_bag_backward,
    "_embedding_bag_per_sample_weights_backward": _weights_backward,
    "segment_reduce": _segment_reduce,
    "_segment_reduce_backward": _segment_reduce_backward,
}
