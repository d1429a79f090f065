"""A DequantizeLinear's codes, scales and zero points, packed as the rows of a quantised format."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opsmith.ops.onnx_node import SkipError
from opsmith.ops.oracle import Array
from opsmith.ops.quantised.formats import FORMATS, Format
from opsmith.ops.quantised.oracle import packed

CODE_RANGES = {
    "int8": range(-128, 128),
    "uint8": range(256),
    "int4": range(-8, 8),
    "uint4": range(16),
}
# Those whose factors are plain floats. One pair for a whole row makes the smallest table.
_FORMATS = sorted(
    (own for own in FORMATS.values() if not any(factor.times for factor in own.factors)),
    key=lambda own: own.values,
)


class Table(NamedTuple):
    format: str
    rows: Array  # of bytes
    slack: Array  # for each row, how far rounding may move a value from ONNX's


@dataclass(frozen=True)
class Linear:
    """Each value is `(code - zero) * scale`. A `run` of neighbours in a row shares those two."""

    dtype: str  # of the codes
    codes: Array
    scales: Array
    zeros: Array
    run: int


def linear(dtype: str, codes: Array, scales: Array, zeros: Array, axis: int, block: int) -> Linear:
    """From a node's inputs, its `axis` from 0, and its `block_size`."""
    *rows, width = codes.shape
    run = width
    if zeros.size not in (1, scales.size):
        raise SkipError("its scales and zero points differ in shape")
    if scales.size == 1:
        shape = [1] * codes.ndim
    elif not block and axis < len(rows) and scales.shape == (rows[axis],):
        shape = [n if dim == axis else 1 for dim, n in enumerate(codes.shape)]
    elif block > 0 and axis == len(rows) and scales.shape == (*rows, -(-width // block)):
        shape, run = [*scales.shape], min(block, width)
    else:
        raise SkipError("its scales belong neither to rows nor to blocks along them")

    def spread(values: Array) -> Array:
        return np.broadcast_to(values.reshape(shape if values.size > 1 else ()), (*rows, shape[-1]))

    wide = scales.astype(np.float64)
    return Linear(dtype, codes.astype(np.int16), spread(wide), spread(zeros.astype(np.int16)), run)


def pack(given: Linear) -> Table:
    """In the first format that fits, and has codes no wider than the model's."""
    width, count = given.codes.shape[-1], len(CODE_RANGES[given.dtype])
    formats = [
        own
        for own in _FORMATS
        if 2**own.code_bits == count
        and width % own.unit == 0
        and (given.run == width or given.run % (own.values or width) == 0)
    ]
    if not formats:
        raise SkipError(f"no format has rows of {width} {given.dtype} in blocks of {given.run}")
    for own in formats:
        if table := _packed_as(own, given):
            return table
    names = " or ".join(own.name for own in formats)
    raise SkipError(f"{names} cannot hold its scales and zero points exactly")


def _packed_as(own: Format, given: Linear) -> Table | None:
    width = given.codes.shape[-1]
    block = own.values or width
    runs = np.arange(0, width, block) // given.run
    scales, zeros = given.scales[..., runs], given.zeros[..., runs]
    if not _is_held(scales, own.scale.dtype.numpy):
        return None
    slack = np.zeros((*scales.shape[:-1], 1))
    if own.bias is None:
        codes = given.codes - np.repeat(zeros, block, axis=-1) + own.zero
        least = own.greatest_code + 1 - 2**own.code_bits
        fits = least <= codes.min() and codes.max() <= own.greatest_code
        return Table(own.name, packed(own, codes, scales), slack) if fits else None
    least = CODE_RANGES[given.dtype].start
    biases = (least - zeros) * scales
    if own.bias.dtype.name == "float32":  # its rounding is no coarser than the arithmetic's
        spans = own.greatest_code * abs(scales).max(axis=-1, keepdims=True)
        fits, slack = spans.max() <= np.finfo(np.float32).max, spans * 2.0**-22
    else:
        fits = _is_held(biases, own.bias.dtype.numpy)
    if not fits:
        return None
    return Table(own.name, packed(own, given.codes - least, scales, biases), slack)


def _is_held(values: Array, dtype: np.dtype[np.generic]) -> bool:
    with np.errstate(over="ignore"):
        return bool((np.isfinite(values) & (values.astype(dtype) == values)).all())
