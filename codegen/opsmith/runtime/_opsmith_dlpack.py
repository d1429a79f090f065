# SPDX-License-Identifier: MIT
"""Reading a CUDA array through DLPack."""

from __future__ import annotations

import ctypes
from typing import Any

from ._opsmith_arrays import numpy_dtype

_DEVICE_MEMORY, _MANAGED_MEMORY = 2, 13
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BOOL = 6


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def device_of(array: Any) -> int | None:
    """None for memory that is no one device's."""
    kind, device = array.__dlpack_device__()
    return int(device) if kind == _DEVICE_MEMORY else None


class Borrowed:
    """The array under `__cuda_array_interface__`. The unconsumed capsule keeps it alive."""

    def __init__(self, array: Any, ordinal: int, stream: int, read_only: bool) -> None:
        kind, device = array.__dlpack_device__()
        if kind not in (_DEVICE_MEMORY, _MANAGED_MEMORY) or device != ordinal:
            raise ValueError(f"a DLPack array is not on CUDA device {ordinal}")
        self._capsule = array.__dlpack__(stream=stream)  # ready for work on that stream
        tensor = _Tensor.from_address(_pointer_in(self._capsule, b"dltensor"))
        if tensor.lanes != 1 or tensor.code not in (*_KINDS, _BOOL):
            raise TypeError(f"DLPack type code {tensor.code} is not one that kernels take")
        self.dtype = numpy_dtype(
            "bool" if tensor.code == _BOOL else f"{_KINDS[tensor.code]}{tensor.bits}"
        )
        steps = tensor.strides[: tensor.ndim] if tensor.strides else ()
        self.__cuda_array_interface__ = {
            "shape": tuple(tensor.shape[: tensor.ndim]),
            "typestr": self.dtype.str,
            "strides": tuple(step * self.dtype.itemsize for step in steps) or None,
            "data": ((tensor.data or 0) + tensor.byte_offset, read_only),
            "version": 3,
        }
