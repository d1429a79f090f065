"""Convolution in plain NumPy, over lists of each window's points. Shares nothing with the plans."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from opsmith.ops.conv.keys import ConvKeys, TransposedKeys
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
from opsmith.ops.windows.oracle import (
    MOST_ROUNDINGS,
    Line,
    Taps,
    propose_window,
    sliding_lines,
    spatial_shape,
    with_zero_last,
)

_ROW = 8  # windows after the first, which are enough for a tile


def values(
    keys: ConvKeys,
    tensor: Any,
    count: int,
    sizes: Sizes,
    rng: np.random.Generator,
    flavour: Flavour,
) -> Array:
    """Equal terms show a long sum's drift. A shorter one's must vary, for its errors to cancel."""
    if flavour == "peaked" and _random_walk(keys, sizes) >= MOST_ROUNDINGS:
        return np.full(count, 1 if tensor.name == "weights" else 0.1, tensor.dtype.numpy)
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

    if isinstance(keys, TransposedKeys):
        (channels, filters), given = keys.weights_shape[:2], known(keys.channels)
        given = known(channels) if given is None else given
        groups = settle(
            keys.group, *(n for n in (1, 1, 2, 3, given) if n and (given or 0) % n == 0)
        )
        counts = [n * groups for n in (16, 0, 1, 1, 2, 3, 9, 70)] if given is None else [given]
        settle(keys.channels, settle(channels, *counts))
        settle(filters, 16, 1, 1, 2, 5, 8, 37)
        for extra in keys.output_padding:
            settle(extra, 0, 0, 1)
        return
    (outputs, inputs), channels = keys.weights_shape[:2], keys.channels
    given, each = known(channels), known(inputs)
    common = math.gcd(given or 0, known(outputs) or 0)
    divisors = [n for n in (1, 1, 2, 3, 16, common) if n and common % n == 0]
    groups = settle(keys.group, *([given // each] if given and each else divisors)) or 1
    taps = [name for name in keys.taps if known(name) is None]
    if chance and taps and keys.layout == "nhwc" and chance.rng.random() < 0.1:
        # Chance alone would almost never give a pointwise filter over whole packs of channels.
        wanted = dict.fromkeys(keys.pads, 0) | dict.fromkeys(taps, 1)
        wanted |= {} if given else {inputs: 16, outputs: 16 * groups}
        for entry, value in wanted.items():
            settle(entry, value)
    each = settle(inputs, *((16, 0, 1, 1, 1, 2, 3, 9, 70) if given is None else [given // groups]))
    settle(channels, each * groups)
    settle(outputs, *(n * groups for n in (16, 1, 1, 1, 2, 5, 8, 37, 140)))


def terms(keys: ConvKeys, sizes: Sizes) -> int:
    """How many products make one output, at the most."""
    first, second, *taps = resolved(keys.weights_shape, sizes)
    if not isinstance(keys, TransposedKeys):
        return second * math.prod(taps)
    steps = (resolved(keys.per_axis(each), sizes) for each in (keys.strides, keys.dilations))
    hits = (-(-n * math.gcd(s, d) // s) for n, s, d in zip(taps, *steps, strict=True))
    return first // resolved([keys.group], sizes)[0] * math.prod(hits)


def _random_walk(keys: ConvKeys, sizes: Sizes) -> float:
    """The roundings that a plain sum of varied terms may lose."""
    return 2 + math.sqrt(terms(keys, sizes))


def long_sums(keys: ConvKeys, inputs: int) -> Iterator[dict[str, Any]]:
    """Values for calls that are long by channels or by taps, where the spec leaves that open."""
    is_transposed = isinstance(keys, TransposedKeys)
    first, second = keys.weights_shape[:2]
    channels, filters = (first, second) if is_transposed else (second, first)
    few: dict[int | str, int] = dict.fromkeys([keys.extents[0], *keys.taps, keys.group], 1)
    taps = [n if isinstance(n, int) else 1 for n in keys.taps]
    spatial = [keys.extents[dim] for dim in keys.spatial_dims]
    few |= dict(zip(spatial, [*taps[:-1], taps[-1] + _ROW], strict=True))
    calls: list[dict[int | str, int]] = []
    if isinstance(channels, str):
        # By default 49,152: over 64 blocks, yet within the 65,535 iterations that llvmpipe allows.
        terms = inputs * 3 // 256
        calls.append({channels: max(terms // math.prod(taps), 1)})
    if isinstance(keys.taps[-1], str) and not is_transposed:  # whose work would be its square
        calls.append({channels: 1, keys.taps[-1]: inputs // 512, spatial[-1]: inputs // 500})
    for long in calls:
        sizes = few | {filters: keys.group if isinstance(keys.group, int) else 1} | long
        yield {name: size for name, size in sizes.items() if isinstance(name, str)}


def transposed_lines(keys: TransposedKeys, sizes: Sizes) -> list[Line]:
    """Each input is a window, which it spreads over the output."""
    lists = keys.taps, keys.strides, keys.dilations, keys.output_padding, keys.output_shape or (0,)
    lines = []
    for size, taps, stride, dilation, extra, wanted, pads in zip(
        spatial_shape(keys, sizes),
        *(resolved(keys.per_axis(entries), sizes) for entries in lists),
        keys.pad_pairs,
        strict=True,
    ):
        starts, offsets = np.arange(size) * stride, np.arange(taps) * dilation
        full, (before, after) = int(starts[-1] + offsets[-1]) + 1 + extra, resolved(pads, sizes)
        if wanted := wanted or size * stride * keys.auto_pad.startswith("same"):
            before = (max(full - wanted, 0) + (keys.auto_pad != "same_upper")) // 2
            after = full - wanted - before
        lines.append(Line(full - before - after, starts - before, offsets, (before, after - extra)))
    return lines


def _gathered(keys: ConvKeys, x: Array, weights: Array, sizes: Sizes) -> tuple[Array, Array]:
    """Each sum, and the sum of its terms' sizes."""
    lines, (groups,) = sliding_lines(keys, keys.taps, sizes), resolved([keys.group], sizes)
    taps, (outputs, channels) = Taps(lines), weights.shape[:2]
    padded = with_zero_last(x.reshape(len(x), groups, channels, math.prod(x.shape[2:])), float)
    filters = weights.astype(float).reshape(groups, outputs // groups, channels, taps.count)
    total, magnitude = np.zeros((2, len(x), groups, outputs // groups, taps.windows))
    for windows, some, points in taps.blocks(len(x) * groups * channels):
        depth = channels * points.shape[1]
        left = filters[..., some].reshape(groups, outputs // groups, depth)
        right = padded[..., points.T].reshape(len(x), groups, depth, len(points))
        total[..., windows] += left @ right
        magnitude[..., windows] += np.abs(left) @ np.abs(right)
    shape = (len(x), outputs, *taps.pooled)
    return total.reshape(shape), magnitude.reshape(shape)


def _in_phase(lines: Sequence[Line], strides: Sequence[int], tap: int) -> Array:
    """The outputs that a tap would reach if the input had no ends."""
    own = np.unravel_index(tap, [len(line.offsets) for line in lines])
    each = [
        np.arange((line.starts[0] + line.offsets[n]) % stride, line.size, stride)
        for line, stride, n in zip(lines, strides, own, strict=True)
    ]
    return np.ravel(np.ravel_multi_index(np.ix_(*each), [line.size for line in lines]))


def _spread(keys: TransposedKeys, x: Array, weights: Array, sizes: Sizes) -> tuple[Array, Array]:
    lines, (groups,) = transposed_lines(keys, sizes), resolved([keys.group], sizes)
    taps, strides = Taps(lines), resolved(keys.per_axis(keys.strides), sizes)
    channels, filters = len(weights) // groups, weights.shape[1]
    right = x.astype(float).reshape(len(x), groups, channels, taps.windows)
    left = (
        weights.astype(float).reshape(groups, channels, filters, taps.count).transpose(3, 0, 2, 1)
    )
    total, magnitude = np.zeros((2, len(x), groups, filters, math.prod(taps.spatial) + 1))
    for tap, matrix in enumerate(left):
        points = taps.points(np.arange(taps.windows), np.array(tap))
        total[..., points] += matrix @ right
        magnitude[..., points] += np.abs(matrix) @ np.abs(right)
        if not np.isfinite(matrix).all():  # it also meets the zeros beyond the input's ends
            total[..., np.setdiff1d(_in_phase(lines, strides, tap), points)] += (
                matrix.sum(-1, keepdims=True) * 0
            )
    shape = (len(x), groups * filters, *taps.spatial)
    return total[..., :-1].reshape(shape), magnitude[..., :-1].reshape(shape)


def reference(keys: ConvKeys, inputs: Sequence[Array], sizes: Sizes) -> Reference:
    x, weights, *rest = inputs
    if keys.is_channels_last:
        x = np.moveaxis(x, -1, 1)
    with np.errstate(all="ignore"):
        if isinstance(keys, TransposedKeys):
            total, magnitude = _spread(keys, x, weights, sizes)
        else:
            total, magnitude = _gathered(keys, x, weights, sizes)
        if keys.is_channels_last:
            total, magnitude = (np.moveaxis(item, 1, -1).copy() for item in (total, magnitude))
        by_channel = keys.in_memory_order(1, -1, [1] * len(keys.taps))
        operands = [item.reshape(by_channel) if item.ndim == 1 else item for item in rest]
        if keys.bias:
            bias = operands.pop(0).astype(np.float64)
            total, magnitude = total + bias, magnitude + np.abs(bias)
        error = magnitude * min(_random_walk(keys, sizes), MOST_ROUNDINGS)
    return Reference((after_post_ops(keys.post_ops, keys.dtype, total, error, operands),))
