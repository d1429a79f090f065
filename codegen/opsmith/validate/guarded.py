"""Device arrays between poisoned guard bands, which show a stray write or a missed one."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opsmith.ops.oracle import Array

# As any float these are huge, and as an index far out of range. They differ so that a value which
# is copied from past an input's end to past an output's end still shows.
_INPUT_POISON, _OUTPUT_POISON = 0x7B, 0x7A


def bytes_spanned(array: Array) -> int:
    """From a strided array's first element to the end of its last."""
    steps = zip(array.shape, array.strides, strict=True)
    return (
        sum((n - 1) * step for n, step in steps) + array.dtype.itemsize if all(array.shape) else 0
    )


def workspace_slack(kernel: Any) -> int:
    """The bytes that let a workspace start anywhere. An older tree's kernel does not say."""
    return int(getattr(kernel, "scratch_alignment", 128))


class _CudaView:
    def __init__(self, base: Any, offset: int, like: Array) -> None:
        self.base, self.dtype, self.shape, self.strides = base, like.dtype, like.shape, like.strides
        interface = base.__cuda_array_interface__
        self.__cuda_array_interface__ = {
            **interface,
            "shape": like.shape,
            "typestr": like.dtype.str,
            "strides": like.strides,
            "data": (interface["data"][0] + offset, False),
        }


class _HostMemory:
    def __init__(self, contents: Array, aligned: bool) -> None:
        """Unless it is `aligned` as a device's is, its ends are those that a sanitizer watches."""
        self.raw = np.empty(contents.size + 64 * aligned, np.uint8)
        self.raw = self.raw[-self.raw.ctypes.data % 64 * aligned :][: contents.size]
        self.raw[:] = contents

    def get(self) -> Array:
        return self.raw.copy()


class Guarded:
    """Holds `like` on the kernel's device; or, if not `filled`, poison of the same layout."""

    def __init__(
        self, kernel: Any, like: Array, filled: bool, misaligned: bool = False, band: int = 256
    ) -> None:
        self._like = like
        self._poison = _INPUT_POISON if filled else _OUTPUT_POISON
        self._start = band + misaligned * like.itemsize
        self._end = self._start + bytes_spanned(like)
        self._before = np.full(max(self._end + band, 1), self._poison, np.uint8)
        if filled:
            self._view(self._before)[...] = like.view(f"u{like.itemsize}")
        if hasattr(kernel, "queue"):
            import pyopencl.array as cl_array

            self._memory = cl_array.to_device(kernel.queue, self._before)
            where = {"data": self._memory.data, "offset": self._start, "strides": like.strides}
            self.array: Any = cl_array.Array(kernel.queue, like.shape, like.dtype, **where)
        elif hasattr(kernel, "adapter"):
            self._memory = kernel.to_device(self._before)
            where = {"offset": self._start, "strides": like.strides}
            self.array = kernel.wrap(self._memory.buffer, like.shape, like.dtype, **where)
        elif hasattr(kernel, "driver"):
            self._memory = kernel.to_device(self._before)
            self.array = _CudaView(self._memory, self._start, like)
        else:
            self._memory = _HostMemory(self._before, aligned=band > 0)
            self.array = self._view(self._memory.raw).view(like.dtype)

    def _view(self, raw: Array) -> Array:
        elements = raw[self._start : self._end].view(f"u{self._like.itemsize}")
        return as_strided(elements, self._like.shape, self._like.strides)

    def is_unchanged(self) -> bool:
        return bool(np.array_equal(self._memory.get(), self._before))

    def read(self) -> Array | None:
        """The contents, or None if a guard band was written, or a gap between the elements."""
        raw = self._memory.get()
        contents = self._view(raw).copy()
        self._view(raw)[...] = int.from_bytes([self._poison] * contents.itemsize)
        return None if (raw != self._poison).any() else contents.view(self._like.dtype)
