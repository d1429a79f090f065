"""Segment softmax in plain NumPy. Shares nothing with the plans."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opsmith.ops.oracle import (
    Array,
    Chance,
    Flavour,
    Reference,
    Sizes,
    any_shape,
    random_values,
    resolved,
    rounded,
)
from opsmith.ops.segments.oracle import MOST_ROUNDINGS, lengths_of, random_offsets
from opsmith.ops.softmax.problem import SoftmaxKeys
from opsmith.plan.model import Tensor

_VANISHED = {4: 1e-37, 8: 1e-303}  # by a float's size: exponentials that may come out as 0


def propose(
    keys: SoftmaxKeys, sizes: dict[str, Any], fixed: Collection[str], chance: Chance | None
) -> None:
    if "data_shape" in sizes and "data_shape" not in fixed:
        sizes["data_shape"] = any_shape(1, keys.max_rank or 1, sizes["data_shape"], chance)


def long_sums(keys: SoftmaxKeys, inputs: int) -> Iterator[dict[str, Any]]:
    if keys.extents and isinstance(rows := keys.extents[0], str):
        width = math.prod(n for n in keys.extents[1:] if isinstance(n, int))
        yield {rows: inputs // 4 // max(width, 1)}


def values(
    keys: SoftmaxKeys,
    tensor: Tensor,
    count: int,
    sizes: Sizes,
    rng: np.random.Generator,
    flavour: Flavour,
) -> Array:
    dtype = tensor.dtype
    if tensor.name == "offsets":
        rows = (sizes["data_shape"] if keys.max_rank else resolved(keys.extents, sizes))[0]
        return random_offsets(count, int(min(rows, dtype.greatest)), rng, flavour).astype(
            dtype.numpy
        )
    made = random_values(dtype, count, rng, flavour)
    return np.full_like(made, 0.1) if flavour == "peaked" else made


def reference(keys: SoftmaxKeys, inputs: Sequence[Array], sizes: Sizes) -> Reference:
    *given, offsets = inputs
    shape = given[0].shape
    lengths, is_bad = lengths_of(offsets, shape[0])
    lengths = lengths[(lengths > 0) & (not is_bad)]
    first = int(offsets[0]) if lengths.size else 0
    covered = slice(first, first + int(lengths.sum()))
    rows = [x.reshape(len(x), math.prod(shape[1:]))[covered].astype(np.float64) for x in given]

    def over_segment(ufunc: Any, terms: Array) -> Array:
        if not terms.size:
            return terms
        return np.repeat(ufunc.reduceat(terms, np.cumsum(lengths) - lengths), lengths, axis=0)

    plain = np.minimum(np.repeat(lengths, lengths)[:, None] + 2, MOST_ROUNDINGS)
    exact, error = np.zeros((2, shape[0], math.prod(shape[1:])))
    with np.errstate(all="ignore"):
        if len(rows) == 2:
            grad, result = rows
            exact[covered] = result * (grad - over_segment(np.add, grad * result))
            sizes_sum = over_segment(np.add, np.abs(grad * result))
            error[covered] = np.abs(result) * (sizes_sum * plain + np.abs(grad))
        else:
            gaps = rows[0] - over_segment(np.maximum, rows[0])
            exact[covered] = np.exp(gaps) / over_segment(np.add, np.exp(gaps))
            error[covered] = exact[covered] * (plain + 16 + 2 * np.abs(np.maximum(gaps, -1e3)))
        expected = rounded(exact.reshape(shape), keys.dtype, error.reshape(shape), 1)
    if len(rows) == 1 and expected.slack is not None:
        expected = replace(expected, slack=expected.slack + _VANISHED[max(keys.dtype.size, 4)])
    if is_bad:  # then it is unspecified which segment a row counts in
        expected = replace(expected, also_right=lambda got: np.ones(got.shape, bool))
    return Reference((expected,), is_bad and exact.size > 0)
