# SPDX-License-Identifier: MIT
"""Reading other libraries' arrays through DLPack."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

import numpy as np

from ._opsmith_arrays import numpy_dtype
from ._opsmith_owners import is_torch, refuse_gradient, refuse_unreadable

_DEVICE_MEMORY, _MANAGED_MEMORY = 2, 13
_HOST_MEMORY = (1, 3)  # plain, and pinned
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


def _described(capsule: Any, read_only: bool) -> tuple[np.dtype[Any], dict[str, Any]]:
    """The element type, and the rest as an array interface."""
    tensor = _Tensor.from_address(_pointer_in(capsule, b"dltensor"))
    if tensor.lanes != 1 or tensor.code not in (*_KINDS, _BOOL):
        raise TypeError(f"DLPack type code {tensor.code} is not one that kernels take")
    dtype = numpy_dtype("bool" if tensor.code == _BOOL else f"{_KINDS[tensor.code]}{tensor.bits}")
    steps = tensor.strides[: tensor.ndim] if tensor.strides else ()
    return dtype, {
        "shape": tuple(tensor.shape[: tensor.ndim]),
        "typestr": dtype.str,
        "strides": tuple(step * dtype.itemsize for step in steps) or None,
        "data": ((tensor.data or 0) + tensor.byte_offset, read_only),
        "version": 3,
    }


class Borrowed:
    """The array under `__cuda_array_interface__`. The unconsumed capsule keeps it alive."""

    def __init__(self, array: Any, ordinal: int, stream: int, read_only: bool) -> None:
        kind, device = array.__dlpack_device__()
        if kind not in (_DEVICE_MEMORY, _MANAGED_MEMORY) or device != ordinal:
            raise ValueError(f"a DLPack array is not on CUDA device {ordinal}")
        self._capsule = array.__dlpack__(stream=stream)  # ready for work on that stream
        self.dtype, self.__cuda_array_interface__ = _described(self._capsule, read_only)


class _OnHost:
    """For the types that NumPy's own reader refuses, such as bfloat16."""

    def __init__(self, array: Any) -> None:
        self._capsule = array.__dlpack__()
        self.dtype, self.__array_interface__ = _described(self._capsule, read_only=False)


def is_on_host(array: Any) -> bool:
    return isinstance(array, np.ndarray | np.generic) or (
        hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _HOST_MEMORY
    )


def as_numpy(array: Any, kernel: str) -> Any:
    """The same memory."""
    if isinstance(array, np.ndarray | np.generic):
        return array
    if is_tensor := is_torch(array):
        refuse_unreadable(array, kernel)
    if not is_on_host(array):
        takes = "takes NumPy arrays, and other arrays in host memory that have DLPack"
        raise TypeError(f"{kernel} {takes}, not this {type(array).__name__}")
    if is_tensor:
        refuse_gradient(array, kernel)
        array = array.detach() if array.requires_grad else array
    if "bfloat16" not in str(getattr(array, "dtype", "")):
        return np.from_dlpack(array)
    held = _OnHost(array)
    return np.asarray(held).view(held.dtype)


def like(model: Any, result: Any) -> Any:
    """NumPy results as PyTorch tensors, if `model` is one."""
    if not is_torch(model):
        return result
    torch = sys.modules["torch"]
    if isinstance(result, tuple):
        return tuple(like(model, item) for item in result)
    if result.dtype.name == "bfloat16":
        return torch.from_numpy(result.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(result)
