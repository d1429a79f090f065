"""Convolution in plain NumPy, over lists of each window's points. Shares nothing with the plans."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from opsmith.ops.conv.keys import ConvKeys
from opsmith.ops.oracle import (
    Array,
    Chance,
    Flavour,
    Reference,
    Sizes,
    after_post_ops,
    random_values,
    resolved,
)
from opsmith.ops.windows.oracle import Taps, propose_window, sliding_lines, with_zero_last


def values(
    keys: ConvKeys,
    tensor: Any,
    count: int,
    sizes: Sizes,
    rng: np.random.Generator,
    flavour: Flavour,
) -> Array:
    """A convolution keeps no carry, so its terms must vary for their errors to cancel."""
    made = random_values(tensor.dtype, count, rng, flavour)
    return (made * rng.uniform(-1, 1, count)).astype(made.dtype) if flavour == "peaked" else made


def propose(
    keys: ConvKeys, sizes: dict[str, Any], fixed: Collection[str], chance: Chance | None
) -> None:
    """Makes the channels, the weights and the groups agree."""
    propose_window(keys, sizes, fixed, chance, keys.taps)
    settled = set(fixed)

    def known(entry: int | str) -> int | None:
        return entry if isinstance(entry, int) else sizes[entry] if entry in settled else None

    def settle(entry: int | str, *choices: int) -> int:
        if isinstance(entry, str) and entry not in settled:
            settled.add(entry)
            sizes[entry] = chance.pick(*choices) if chance else choices[0]
        return resolved([entry], sizes)[0]

    (outputs, inputs), channels = keys.weights_shape[:2], keys.extents[1]
    given, each = known(channels), known(inputs)
    common = math.gcd(given or 0, known(outputs) or 0)
    divisors = [n for n in (1, 1, 2, 3, 16, common) if n and common % n == 0]
    groups = settle(keys.group, *([given // each] if given and each else divisors)) or 1
    each = settle(inputs, *((16, 0, 1, 1, 1, 2, 3, 9, 70) if given is None else [given // groups]))
    settle(channels, each * groups)
    settle(outputs, *(n * groups for n in (16, 1, 1, 1, 2, 5, 8, 37, 140)))


def terms(keys: ConvKeys, sizes: Sizes) -> int:
    """How many products make one output."""
    return math.prod(resolved(keys.weights_shape[1:], sizes))


def reference(keys: ConvKeys, inputs: Sequence[Array], sizes: Sizes) -> Reference:
    x, weights, *rest = inputs
    lines, (groups,) = sliding_lines(keys, keys.taps, sizes), resolved([keys.group], sizes)
    taps, (outputs, channels) = Taps(lines), weights.shape[:2]
    padded = with_zero_last(x.reshape(len(x), groups, channels, math.prod(x.shape[2:])), float)
    filters = weights.astype(float).reshape(groups, outputs // groups, channels, taps.count)
    total, magnitude = np.zeros((2, len(x), groups, outputs // groups, taps.windows))
    with np.errstate(all="ignore"):
        for windows, some, points in taps.blocks(len(x) * groups * channels):
            depth = channels * points.shape[1]
            left = filters[..., some].reshape(groups, outputs // groups, depth)
            right = padded[..., points.T].reshape(len(x), groups, depth, len(points))
            total[..., windows] += left @ right
            magnitude[..., windows] += np.abs(left) @ np.abs(right)
        shape = (len(x), outputs, *taps.pooled)
        total, magnitude = total.reshape(shape), magnitude.reshape(shape)
        operands = [
            item.reshape(-1, *[1] * len(lines)) if item.ndim == 1 else item for item in rest
        ]
        if keys.bias:
            bias = operands.pop(0).astype(np.float64)
            total, magnitude = total + bias, magnitude + np.abs(bias)
        # The rounding errors of a plain sum add up like a random walk.
        error = magnitude * (2 + math.sqrt(terms(keys, sizes)))
    return Reference((after_post_ops(keys.post_ops, keys.dtype, total, error, operands),))
