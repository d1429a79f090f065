"""Quantised rows in plain NumPy, from the formats' descriptions."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from opsmith.ops.oracle import Array, Flavour, Sizes, laid_out, random_values
from opsmith.ops.quantised.formats import Bits, Factor, Format, Number, placed
from opsmith.ops.quantised.keys import QuantisedKeys
from opsmith.plan.model import Tensor

_DIVISION_ERROR = 2.0**-21  # that OpenCL allows, with a rounding or two beside it


def _blocks(own: Format, rows: Array) -> tuple[Array, int]:
    """The bytes with one more dim, and how many values each block has."""
    units = (rows.shape[-1] - own.tail_bytes) // own.unit_bytes
    if not own.values:
        return rows[..., None, :], units * own.unit
    return rows.reshape(*rows.shape[:-1], units, own.unit_bytes), own.values


def _places(bits: Bits, count: int) -> tuple[Array, Array]:
    """Each number's byte, and its lowest bit there."""
    shape = -(-count // (bits.run * bits.per_byte)), bits.per_byte, bits.run
    group, turn, along = (x.reshape(-1)[:count] for x in np.indices(shape))
    return bits.offset + group * bits.run + along, bits.skip + turn * bits.width


def _numbers(blocks: Array, number: Number, count: int) -> Array:
    found = np.zeros((*blocks.shape[:-1], count), np.int16)
    for bits, position in placed(number):
        byte, shift = _places(bits, count)
        part = blocks[..., byte] >> shift.astype(np.uint8) & (1 << bits.width) - 1
        found |= (part.view(np.int8) if bits.is_signed else part).astype(np.int16) << position
    return found


def _float_bytes(own: Format, blocks: Array, factor: Factor) -> Array:
    start = factor.offset + (0 if own.values else blocks.shape[-1] - own.tail_bytes)
    return blocks[..., start : start + factor.dtype.size]


def _factors(own: Format, blocks: Array, factor: Factor) -> Array:
    """One for each value, or one for all of a block's."""
    found = _float_bytes(own, blocks, factor).copy().view(factor.dtype.numpy).astype(np.float64)
    if factor.times:
        halves = [factor.times, factor.later] if factor.later else [factor.times]
        count = own.values // factor.every // len(halves)
        times = np.concatenate([_numbers(blocks, half, count) for half in halves], axis=-1)
        found = np.repeat(found * times, factor.every, axis=-1)
    return -found if factor.is_negated else found


def dequantised(own: Format, rows: Array) -> tuple[Array, Array]:
    """As float32: with the product and the sum rounded together, and each on its own."""
    blocks, count = _blocks(own, rows)
    shape = (*rows.shape[:-1], blocks.shape[-2] * count)
    with np.errstate(all="ignore"):
        product = _factors(own, blocks, own.scale) * (_numbers(blocks, own.codes, count) - own.zero)
        bias = _factors(own, blocks, own.bias) if own.bias else -0.0
        fused, apart = product + bias, product.astype(np.float32) + np.float32(bias)
        return fused.astype(np.float32).reshape(shape), apart.reshape(shape)


def _put_floats(own: Format, blocks: Array, factor: Factor, values: Array) -> None:
    with np.errstate(over="ignore"):
        stored = np.broadcast_to(values, blocks.shape[:-1]).astype(factor.dtype.numpy, order="C")
    _float_bytes(own, blocks, factor)[...] = stored[..., None].view(np.uint8)


def packed(own: Format, codes: Array, scales: Array, biases: Array | None = None) -> Array:
    """Rows of a format whose factors are plain floats. Each row has those of each of its blocks."""
    row_bytes = own.row_bytes(codes.shape[-1])
    assert isinstance(row_bytes, int)
    rows = np.zeros((*codes.shape[:-1], row_bytes), np.uint8)
    blocks, count = _blocks(own, rows)
    codes = codes.reshape(*blocks.shape[:-1], count).astype(np.int16)
    for bits, position in placed(own.codes):
        byte, shift = _places(bits, count)
        part = ((codes >> position & (1 << bits.width) - 1) << shift).astype(np.uint8)
        for own_shift in np.unique(shift):
            blocks[..., byte[shift == own_shift]] |= part[..., shift == own_shift]
    for factor, values in zip(own.factors, (scales, biases), strict=False):
        _put_floats(own, blocks, factor, np.asarray(values))
    return rows


def quantised(own: Format, values: Array) -> tuple[Array, Callable[[Array], Array]]:
    """The rows, and a test of which other rows are right too, since a division may round."""
    with np.errstate(all="ignore"):
        shape = (*values.shape[:-1], values.shape[-1] // own.values, own.values)
        x = values.astype(np.float32).reshape(shape)
        bias = x.min(axis=-1, keepdims=True) if own.bias else np.zeros(1, np.float32)
        peak = np.take_along_axis(x, np.abs(x).argmax(axis=-1, keepdims=True), axis=-1)
        if own.bias:
            scale = (x.max(axis=-1, keepdims=True) - bias) / own.greatest_code
        else:
            scale = np.abs(peak) / own.greatest_code if own.is_signed else peak / -own.zero
        inverse = np.where(scale == 0, 0, 1 / scale)
        steps = ((x - bias) * inverse).astype(np.float64)
        has_codes = np.isfinite(steps).all(axis=-1) & np.isfinite(scale[..., 0])
        steps = np.nan_to_num(steps, posinf=0, neginf=0)

    def codes_of(steps: Array) -> Array:
        whole = np.trunc(steps + (np.copysign(0.5, steps) if own.is_signed else own.zero + 0.5))
        return np.asarray(whole.clip(-own.greatest_code * own.is_signed, own.greatest_code))

    def is_right(rows: Array) -> Array:
        blocks, slack = _blocks(own, rows)[0], _DIVISION_ERROR * 2 * own.greatest_code
        codes = _numbers(blocks, own.codes, own.values)
        right = ((codes_of(steps - slack) <= codes) & (codes <= codes_of(steps + slack))).all(-1)
        right |= ~has_codes
        for factor, wanted in zip(own.factors, (scale, bias), strict=False):
            with np.errstate(all="ignore"):
                ends = [(wanted * (1 + n * _DIVISION_ERROR)) for n in (-1, 1)]
                low, high = (end.astype(factor.dtype.numpy) for end in ends)
            found = _factors(own, blocks, factor)
            right &= ((found == low) | (found == high) | (np.isnan(found) & np.isnan(low)))[..., 0]
        return np.asarray(right.all(axis=-1))

    codes = codes_of(steps).reshape(values.shape)
    return packed(own, codes, scale[..., 0], bias[..., 0] if own.bias else None), is_right


def propose_rows(keys: QuantisedKeys, sizes: dict[str, Any], fixed: Collection[str]) -> None:
    """Whole blocks, whose bytes lie together."""
    if keys.rows is None:
        return
    width, step = keys.extents[-1], keys.views.get("data", (1,))[-1]
    if isinstance(width, str) and width not in fixed:
        sizes[width] += -sizes[width] % keys.rows.format.unit
    if isinstance(step, str) and step not in fixed:
        sizes[step] = 1


def random_rows(
    own: Format,
    tensor: Tensor,
    count: int,
    sizes: Sizes,
    rng: np.random.Generator,
    flavour: Flavour,
) -> Array:
    """Any codes, with factors that keep the values near 1."""
    flat = rng.integers(0, 256, count, np.uint8)
    rows = laid_out(flat, tensor, sizes)
    blocks = _blocks(own, rows)[0]
    for factor in own.factors:
        kind: Flavour = "special" if flavour == "special" else "plain"
        floats = random_values(factor.dtype, blocks[..., 0].size, rng, kind).astype(np.float32)
        size = own.greatest_code ** (factor is own.scale) * 32 ** bool(factor.times)
        _put_floats(own, blocks, factor, floats.reshape(blocks.shape[:-1]) / size)
    if (
        count < rows.size and flavour != "special"
    ):  # where rows overlap, any byte may be an exponent
        flat &= 0xBF
        flat |= 0x10  # nor may it make a subnormal, which a device may flush
    return flat
