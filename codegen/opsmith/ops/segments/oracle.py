"""Segment ops in plain NumPy, and inputs to try them on. Shares nothing with the plans."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from opsmith.dtypes import arithmetic_type
from opsmith.ops.formulas.evaluating import Bounded, evaluate
from opsmith.ops.oracle import (
    Array,
    Chance,
    Expected,
    Flavour,
    Reference,
    Sizes,
    any_shape,
    bounded,
    nearest,
    random_indices,
    random_values,
    resolved,
    rounded,
    with_ignored,
    within,
)
from opsmith.ops.quantised.oracle import dequantised, propose_rows, random_rows
from opsmith.ops.segments.keys import ReduceKeys, SegmentKeys
from opsmith.plan.model import Tensor

# Up to 64 entries are added plainly, each losing half a rounding, and then blocks merge exactly.
MOST_ROUNDINGS = 40
_COLUMNS = 16  # that are worked out at a time, to save memory


def _shape(keys: SegmentKeys, sizes: Sizes) -> tuple[int, ...]:
    if keys.max_rank is None:
        return resolved(keys.extents, sizes)
    return tuple(sizes["data_shape" if "data_shape" in sizes else "out_shape"])


def _entries(keys: SegmentKeys, sizes: Sizes) -> int:
    given = "entries" if keys.entries is None else keys.entries
    return resolved([given], sizes)[0] if keys.indexed else _shape(keys, sizes)[0]


def propose(
    keys: SegmentKeys, sizes: dict[str, Any], fixed: Collection[str], chance: Chance | None
) -> None:
    if isinstance(keys, ReduceKeys):
        propose_rows(keys, sizes, fixed)
    for name in {"data_shape", "out_shape"} & (sizes.keys() - fixed):
        sizes[name] = any_shape(1, keys.max_rank or 1, sizes[name], chance)


def terms(keys: SegmentKeys, sizes: Sizes) -> int:
    shape = _shape(keys, sizes)
    outputs = {
        "segment_reduce": resolved([keys.segments], sizes)[0],
        "segment_reduce_grad": shape[0],
    }
    if keys.op not in outputs:
        return math.prod(shape[1:]) * 16
    return _entries(keys, sizes) * 16 // max(outputs[keys.op], 1)


def long_sums(keys: SegmentKeys, inputs: int) -> Iterator[dict[str, Any]]:
    name = (keys.entries or "entries") if keys.indexed else (*keys.extents, None)[0]
    if keys.dtype.is_float and not keys.selects and isinstance(name, str):
        width = math.prod(n for n in keys.extents[1:] if isinstance(n, int))
        yield {name: inputs // 4 // max(width, 1)}


def values(
    keys: SegmentKeys,
    tensor: Tensor,
    count: int,
    sizes: Sizes,
    rng: np.random.Generator,
    flavour: Flavour,
) -> Array:
    dtype, entries = tensor.dtype, _entries(keys, sizes)
    if tensor.name == "offsets":
        return random_offsets(count, int(min(entries, dtype.greatest)), rng, flavour).astype(
            dtype.numpy
        )
    if tensor.name == "indices":
        indices = random_indices(dtype, count, _shape(keys, sizes)[0], rng, flavour)
        return with_ignored(indices, keys.ignore_index, rng)
    if tensor.name == "data" and keys.rows:
        return random_rows(keys.rows.format, tensor, count, sizes, rng, flavour)
    if tensor.name == "arg":
        return rng.integers(-1, max(min(entries, 2 ** int(rng.integers(1, 9))), 1), count)
    # A gradient's inputs are no real results, so only small ones keep their exponentials finite.
    wild = ("special", "wide") if keys.op == "segment_reduce" else ("special",)
    is_tame = keys.reduction == "log_sum_exp" and flavour not in wild
    made = random_values(dtype, count, rng, "plain" if is_tame else flavour)
    if flavour == "peaked" and dtype.is_float:  # equal values, on which a plain sum drifts most
        made[:] = 0.1
    return made


def random_offsets(count: int, entries: int, rng: np.random.Generator, flavour: Flavour) -> Array:
    """Skewed, as real ones are. Only plain and peaked ones are sure to cover every entry."""
    offsets = np.sort(entries * rng.random(count) ** 4).astype(np.int64)
    if flavour in ("peaked", "wide") and count > 1:  # one run long enough to be taken in pieces
        others = 0 if flavour == "peaked" else entries // 8
        offsets = np.sort(rng.integers(others + 1, size=count))
        offsets[rng.integers(1, count) :] += entries - others
    if flavour == "plain" and count > 1:
        offsets[0], offsets[-1] = 0, entries
    if flavour == "faulty" and count:
        offsets[rng.integers(count)] = rng.choice([-1, entries + 1, 2**32, 0, entries])
    return offsets


def lengths_of(given: Array, entries: int) -> tuple[Array, bool]:
    """Of each segment, with 0 for one whose offsets are bad; and whether any are."""
    offsets = np.where((given >= 0) & (given <= entries), given.astype(np.int64), -1)
    is_good = (offsets[:-1] >= 0) & (offsets[1:] >= offsets[:-1])
    return np.where(is_good, np.diff(offsets), 0), not is_good.all()


@dataclass
class _Call:
    keys: SegmentKeys
    given: dict[str, Array]
    shape: tuple[int, ...]
    count: int  # of entries

    def __post_init__(self) -> None:
        self.lengths, self.has_bad_offset = lengths_of(self.given["offsets"], self.count)
        offsets = self.given["offsets"].astype(np.int64)
        # For each entry that is in a segment: that segment, and its own number.
        self.segment = np.repeat(np.arange(len(self.lengths)), self.lengths)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.entry = np.arange(self.segment.size) + (offsets[:-1] - self.starts)[self.segment]
        rows = self.given["indices"][self.entry] if self.keys.indexed else self.entry
        if self.keys.ignore_index is not None:
            kept = rows != self.keys.ignore_index
            self.segment, self.entry, rows = self.segment[kept], self.entry[kept], rows[kept]
            self.lengths = np.bincount(self.segment, minlength=len(self.lengths))
            self.starts = np.cumsum(self.lengths) - self.lengths
        if self.keys.rows:
            fused, apart = dequantised(self.keys.rows.format, self.given["data"])
            self.given |= {"data": fused, "unfused": apart}
        self.has_row = (rows >= -self.shape[0]) & (rows < self.shape[0])
        self.row = np.where(self.has_row, rows, 0).astype(np.int64) % max(self.shape[0], 1)

    @cached_property
    def wide(self) -> Any:
        dtype = self.keys.dtype
        return np.float64 if dtype.is_float else np.int64 if dtype.kind == "int" else np.uint64

    def table(self, name: str, columns: slice) -> Array:
        array = self.given[name]
        return array.reshape(len(array), math.prod(self.shape[1:]))[:, columns]

    def data(self, columns: slice, name: str = "data") -> Array:
        table = self.table(name, columns)
        picked = np.zeros((self.row.size, table.shape[1]), self.wide)
        picked[self.has_row] = table[self.row[self.has_row]]
        return picked

    def bounded_data(self, columns: slice) -> Bounded:
        """A quantised value's product and sum may each round."""
        data = self.data(columns)
        if not self.keys.rows:
            return Bounded.exactly(data)
        return Bounded(data, np.nan_to_num(np.abs(data - self.data(columns, "unfused")), posinf=0))

    def weighted(self, values: Array) -> Array:
        weights = self.given.get("weights")
        return values if weights is None else values * weights[self.entry, None].astype(self.wide)

    def by_segment(self, ufunc: Any, values: Array, empty: Any = 0) -> Array:
        result = np.full((len(self.lengths), values.shape[1]), empty, values.dtype)
        if values.size:
            result[self.lengths > 0] = ufunc.reduceat(values, self.starts[self.lengths > 0])
        return result


def reference(keys: SegmentKeys, inputs: Sequence[Array], sizes: Sizes) -> Reference:
    given = dict(zip(_input_names(keys), inputs, strict=True))
    call = _Call(keys, given, _shape(keys, sizes), _entries(keys, sizes))
    width = math.prod(call.shape[1:])
    blocks = [slice(left, left + _COLUMNS) for left in range(0, max(width, 1), _COLUMNS)]
    with np.errstate(all="ignore"):
        if keys.op == "segment_weights_grad":
            outputs: tuple[Expected, ...] = (_by_weights(call, blocks),)
        else:
            part = _forward if keys.op == "segment_reduce" else _by_data
            outputs = () if keys.formulas else _expected(call, *_joined(part, call, blocks))
            if keys.formulas or keys.rows:
                result = Bounded(*_joined(_with_bounds, call, blocks))
                outputs = within(result, keys.result_dtype), *outputs[1:]
    if call.has_bad_offset:  # then it is unspecified which segment an entry counts in
        outputs = tuple(
            replace(x, also_right=lambda got: np.ones(got.shape, bool)) for x in outputs
        )
    is_bad = call.has_bad_offset or not call.has_row.all()
    return Reference(outputs, is_bad and outputs[0].values.size > 0)


def _joined(
    part: Callable[[_Call, slice], tuple[Array, Array]], call: _Call, blocks: Sequence[slice]
) -> list[Array]:
    found = zip(*(part(call, columns) for columns in blocks), strict=True)
    joined = (np.concatenate(parts, axis=1) for parts in found)
    return [x.reshape(len(x), *call.shape[1:]) for x in joined]


def _input_names(keys: SegmentKeys) -> list[str]:
    soft, by_data = keys.reduction == "log_sum_exp", keys.op == "segment_reduce_grad"
    if keys.op == "segment_reduce":
        return ["data", "offsets", *["indices"] * keys.indexed, *["weights"] * keys.weighted]
    takes = {
        "indices": keys.indexed,
        "weights": keys.weighted and (by_data or soft),
        "data": soft or not by_data,
        "arg": keys.selects,
        "result": soft,
    }
    return ["grad", "offsets", *filter(takes.__getitem__, takes)]


def _expected(call: _Call, exact: Array, extra: Array) -> tuple[Expected, ...]:
    """`extra` is the winners of a minimum or a maximum, and else the error allowed."""
    keys, dtype = call.keys, call.keys.result_dtype
    if keys.selects and keys.op == "segment_reduce":
        best = nearest(exact, dtype) if dtype.is_float else exact.astype(dtype.numpy)
        return (Expected(best), Expected(extra))[: 1 + getattr(keys, "arg", 0)]
    if not dtype.is_float:
        return (Expected(exact.astype(dtype.numpy)),)
    return (rounded(exact, dtype, extra, 1),)


def _with_bounds(call: _Call, columns: slice) -> tuple[Array, Array]:
    """Each result, and how far from it a kernel may be."""
    keys, formulas, lengths = call.keys, call.keys.formulas, call.lengths[:, None]
    mapped = call.bounded_data(columns)
    mapped = evaluate(formulas["map"], mapped) if "map" in formulas else mapped
    terms = call.weighted(mapped.value.astype(np.float64))
    moved = np.abs(call.weighted(np.broadcast_to(mapped.error, terms.shape)))
    moved = np.where(np.isinf(mapped.error), np.inf, moved).astype(np.float64)
    exact, roundings = _reduced(call, terms)
    exact = exact.astype(np.float64)
    if keys.reduction in ("sum", "mean"):
        moved = call.by_segment(np.add, moved) / np.maximum(lengths, 1) ** (
            keys.reduction == "mean"
        )
    else:
        moved = call.by_segment(np.maximum, moved)
    sizes = call.by_segment(np.add, np.nan_to_num(np.abs(terms), nan=0, posinf=0))
    moved[sizes > np.finfo(arithmetic_type(keys.widest_dtype).numpy).max / 4] = (
        np.inf
    )  # may overflow
    own = bounded(exact, keys.widest_dtype, np.abs(exact) if keys.selects else roundings)
    result = Bounded(exact, own.error + np.nan_to_num(moved, nan=0, posinf=np.inf))
    if "finish" not in formulas:
        return result
    value, error = evaluate(formulas["finish"], result, Bounded.exactly(lengths.astype(float)))
    error = np.where(np.isinf(result.error), np.inf, error)
    return np.where(lengths > 0, value, exact), np.where(lengths > 0, error, 0)


def _forward(call: _Call, columns: slice) -> tuple[Array, Array]:
    return _reduced(call, call.weighted(call.data(columns)))


def _reduced(call: _Call, terms: Array) -> tuple[Array, Array]:
    keys = call.keys
    count = np.maximum(call.lengths, 1)[:, None].astype(call.wide)
    roundings = np.minimum(count + 2, MOST_ROUNDINGS)
    if keys.selects:
        held = arithmetic_type(keys.widest_dtype) if keys.dtype.is_float else keys.dtype
        terms = terms.astype(held.numpy)
        best = call.by_segment(np.minimum if keys.reduction == "min" else np.maximum, terms)
        wins = (terms == best[call.segment]) | (terms != terms)
        return best, call.by_segment(np.minimum, np.where(wins, call.entry[:, None], 2**62), -1)
    if keys.reduction == "log_sum_exp":
        peak = call.by_segment(np.maximum, terms)
        peak = np.where(np.isfinite(peak), peak, 0)
        exact = peak + np.log(call.by_segment(np.add, np.exp(terms - peak[call.segment])))
        return exact, (1 + np.abs(exact) / 8) * (roundings + 8)
    total = call.by_segment(np.add, terms)
    if not keys.dtype.is_float:
        return (
            total - np.fmod(total, count)
        ) // count if keys.reduction == "mean" else total, total
    divisor = count if keys.reduction == "mean" else 1
    return total / divisor, call.by_segment(np.add, np.abs(terms)) * roundings / divisor


def _shares(call: _Call, columns: slice) -> tuple[Array, Array, Array]:
    """What the gradient sends to each entry, its error in roundings, and where it sends any."""
    grad = call.table("grad", columns)[call.segment].astype(np.float64)
    is_sent = np.broadcast_to(call.has_row[:, None], grad.shape)
    roundings = np.full(grad.shape, 3.0)
    if call.keys.selects:
        is_sent = is_sent & (call.table("arg", columns)[call.segment] == call.entry[:, None])
    elif call.keys.reduction == "mean":
        grad /= call.lengths[call.segment, None]
    elif call.keys.reduction == "log_sum_exp":
        term = call.weighted(call.data(columns))
        whole = call.table("result", columns)[call.segment].astype(np.float64)
        grad *= np.exp(term - whole)
        roundings += 4 + np.nan_to_num(np.abs(term) + np.abs(whole), nan=0, posinf=0)
    return np.where(is_sent, grad, 0), roundings, is_sent


def _by_data(call: _Call, columns: slice) -> tuple[Array, Array]:
    shares, roundings, _ = _shares(call, columns)
    terms, rows = call.weighted(shares)[call.has_row], call.row[call.has_row]
    # One at a time, doubles would drift further than the kernels may.
    total = np.zeros(
        (call.shape[0], terms.shape[1]), np.longdouble if call.keys.dtype.size == 8 else float
    )
    error = np.zeros(total.shape)
    plain = np.minimum(np.bincount(rows, minlength=call.shape[0]), MOST_ROUNDINGS)[rows, None]
    np.add.at(total, rows, terms)
    np.add.at(error, rows, np.abs(terms) * (roundings[call.has_row] + plain))
    return total.astype(float), error


def _by_weights(call: _Call, blocks: Sequence[slice]) -> Expected:
    total, error = np.zeros((2, call.count))
    plain = min(math.prod(call.shape[1:]), MOST_ROUNDINGS)
    for columns in blocks:
        shares, roundings, is_sent = _shares(call, columns)
        terms = np.where(is_sent, shares * call.data(columns), 0)
        total[call.entry] += terms.sum(1)
        error[call.entry] += (np.abs(terms) * (roundings + plain)).sum(1)
    return rounded(total, call.keys.dtype, error, 1)
