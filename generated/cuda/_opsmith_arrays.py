# SPDX-License-Identifier: MIT
"""Arrays as a kernel sees them, and laying NumPy arrays out the way it needs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ._opsmith_sizes import Shape, dense_strides


@dataclass(slots=True)
class Operand:
    array: Any
    shape: Shape
    strides: Shape  # in bytes
    dtype: np.dtype[Any]
    memory: Any = None  # the backend's handle, or None for a NumPy array
    offset: int = 0  # in bytes; on CUDA, the address
    stream: int | None = None  # on CUDA, where its owner may have work on it
    read_only: bool = False

    @classmethod
    def of_host(cls, array: Any) -> Operand:
        array = np.asarray(array)
        return cls(
            array,
            array.shape,
            array.strides,
            array.dtype.newbyteorder("="),
            read_only=not array.flags.writeable,
        )

    @property
    def element_strides(self) -> Shape | None:
        """None where the kernels could not follow them."""
        size = self.dtype.itemsize
        if any(n > 1 and (step < 0 or step % size) for n, step in self._dims):
            return None
        return tuple(max(step // size, 0) for step in self.strides)

    @property
    def bytes_spanned(self) -> int:
        if 0 in self.shape:
            return 0
        return sum((n - 1) * step for n, step in self._dims) + self.dtype.itemsize

    @property
    def _dims(self) -> zip[tuple[int, int]]:
        return zip(self.shape, self.strides, strict=True)

    def strides_under(self, view: Sequence[int | None]) -> Shape:
        """Its own, if they suit a view's baked strides. Else those for a copy that does."""
        own = self.element_strides or dense_strides(self.shape)
        dims = list(zip(self.shape, own, view, strict=False))
        if len(view) != len(own) or all(n == 1 or baked in (None, x) for n, x, baked in dims):
            return own
        strides = [baked or 0 for baked in view]
        for dim in reversed([dim for dim, baked in enumerate(view) if baked is None]):
            strides[dim] = span_of(self.shape, tuple(strides))
        return tuple(strides)

    def has_strides(self, wanted: Shape) -> bool:
        size = self.dtype.itemsize
        return 0 in self.shape or all(
            n == 1 or step == goal * size
            for (n, step), goal in zip(self._dims, wanted, strict=True)
        )


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401 (makes the name known to NumPy)
    return np.dtype(name)


def is_ready(operand: Operand, strides: Shape) -> bool:
    """Whether a kernel can use an array's memory as it is."""
    array = operand.array
    is_plain = operand.memory is not None or (array.flags.aligned and array.dtype.isnative)
    return bool(operand.has_strides(strides) and is_plain)


def from_bytes(operand: Operand, raw: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """A device array's elements, given a copy of the bytes that it spans."""
    return np.ndarray(operand.shape, operand.dtype, raw, 0, operand.strides)


def is_dense(operand: Operand) -> bool:
    return is_ready(operand, dense_strides(operand.shape))


def span_of(shape: Shape, strides: Shape) -> int:
    """In elements."""
    steps = zip(shape, strides, strict=True)
    return 0 if 0 in shape else sum((n - 1) * step for n, step in steps) + 1


def laid_out(flat: np.ndarray[Any, Any], shape: Shape, strides: Shape) -> np.ndarray[Any, Any]:
    steps = [step * flat.itemsize for step in strides]
    return np.ndarray(shape, flat.dtype, flat.view(np.uint8), 0, steps)


def overlaps_itself(operand: Operand) -> bool:
    """Whether two of its elements share a byte."""
    if 0 in operand.shape:
        return False
    dims = sorted((abs(step), n) for n, step in operand._dims if n > 1)
    size = span = operand.dtype.itemsize
    are_nested = True
    for step, n in dims:
        are_nested &= step >= span
        span += (n - 1) * step
    if are_nested or span < math.prod(operand.shape) * size:
        return not are_nested
    starts = sum(np.ix_(*(np.arange(n) * step for step, n in dims)))
    return bool((np.diff(np.sort(starts, axis=None)) < size).any())


def is_same(a: Operand, b: Operand) -> bool:
    if a.memory is None and b.memory is None:
        same_start = a.array.ctypes.data == b.array.ctypes.data
        return bool(same_start and a.shape == b.shape and a.strides == b.strides)
    if a.memory is None or b.memory is None:
        return False
    lie_alike = a.shape == b.shape and b.has_strides(a.element_strides or dense_strides(a.shape))
    return bool(a.offset == b.offset and a.memory == b.memory and lie_alike)


def flat_memory(operand: Operand, name: str, view: Shape | None) -> np.ndarray[Any, Any]:
    """A NumPy array's elements, flat and at the kernel's strides; a copy only if need be."""
    array, shape, dtype = operand.array, operand.shape, operand.dtype
    strides = dense_strides(shape) if view is None else view
    if 0 in shape:
        return np.empty(0, dtype)
    bits = np.dtype(f"u{dtype.itemsize}")  # as_strided loses extension types such as bfloat16
    span = span_of(shape, strides)
    if is_ready(operand, strides):
        if view is None:
            return np.asarray(array.reshape(-1))
        return as_strided(array.view(bits), (span,), (bits.itemsize,))
    values = np.array(array, dtype, order="C").view(bits)
    if view is None:
        return values.reshape(math.prod(shape))
    flat = np.zeros(span, bits)
    elements = laid_out(flat, shape, strides)
    elements[...] = values
    if not np.array_equal(elements, values):
        raise ValueError(
            f"{name} is declared with strides {list(strides)}, under which some elements share "
            "memory, but this array has different values there"
        )
    return flat
