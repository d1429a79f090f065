# SPDX-License-Identifier: MIT
"""CUDA arrays: the stubs' own, and those of other libraries."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ._opsmith_arrays import Operand, numpy_dtype
from ._opsmith_cuda_memory import Lease
from ._opsmith_dlpack import Borrowed, device_of
from ._opsmith_drivers import LEGACY_STREAM, Driver
from ._opsmith_owners import is_torch, refuse_masked, refuse_unreadable
from ._opsmith_sizes import Shape, dense_strides

DEVICE = "device"  # CUDA has one address space, so every array's `memory` is the same


class DeviceArray:
    """A dense array on the device. Other libraries take it through `__cuda_array_interface__`."""

    def __init__(
        self, driver: Driver, shape: Shape, dtype: Any, stream: int = 0, owner: Any = None
    ) -> None:
        self.driver, self.shape, self.dtype = driver, tuple(shape), np.dtype(dtype)
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        self.lease = Lease(driver, self.nbytes, stream, owner)

    @property
    def address(self) -> int:
        return self.lease.address

    @property
    def stream(self) -> int:
        """On which it was last written."""
        return self.lease.stream

    def __repr__(self) -> str:
        return f"<DeviceArray {self.dtype}{list(self.shape)} on {self.driver.name}>"

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        self.lease.share()
        return self._interface

    @property
    def _interface(self) -> dict[str, Any]:
        return {
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.address, False),
            "strides": None,
            "stream": self.stream or LEGACY_STREAM,
            "version": 3,
        }

    def set(self, host: np.ndarray[Any, Any]) -> None:
        refuse_masked(host, "the array")
        values = np.ascontiguousarray(np.broadcast_to(host, self.shape), self.dtype)
        if self.nbytes:
            with self.driver:
                if self.lease.is_read_beside(self.stream):
                    self.driver.synchronize_all()
                else:
                    self.driver.synchronize(self.stream)
                self.driver.upload(self.address, values.reshape(-1).view(np.uint8))
                self.driver.synchronize(0)

    def get(self) -> np.ndarray[Any, Any]:
        host = np.empty(self.shape, self.dtype)
        if self.nbytes:
            with self.driver:
                self.driver.synchronize(self.stream)
                self.driver.download(host.reshape(-1).view(np.uint8), self.address)
        return host


def operand_of(array: Any, driver: Driver, stream: int, name: str) -> Operand:
    """An array as the kernel `name` sees it, for work on `stream`."""
    if is_torch(array):
        if not array.is_cuda or array.device.index != driver.ordinal:
            raise ValueError(f"{name} runs on cuda:{driver.ordinal}, not {array.device}")
        refuse_unreadable(array, name)
        dtype = numpy_dtype(str(array.dtype).removeprefix("torch."))
        strides = tuple(step * dtype.itemsize for step in array.stride())
        return Operand(array, tuple(array.shape), strides, dtype, DEVICE, array.data_ptr())
    array, interface = _with_interface(array, driver, stream, name)
    # The interface has no name for bfloat16, so an array's own dtype comes first.
    own = getattr(array, "dtype", None)
    dtype = own if isinstance(own, np.dtype) else np.dtype(interface["typestr"])
    shape, (address, read_only) = tuple(interface["shape"]), interface["data"]
    if address % dtype.itemsize:
        raise ValueError(f"{name}: an array's address splits an element")
    if (device := device_holding(array, address, driver)) not in (None, driver.ordinal):
        raise ValueError(f"{name} runs on cuda:{driver.ordinal}, not cuda:{device}")
    dense = [step * dtype.itemsize for step in dense_strides(shape)]
    where = DEVICE, int(address), interface.get("stream"), read_only
    return Operand(array, shape, tuple(interface.get("strides") or dense), dtype, *where)


def _with_interface(array: Any, driver: Driver, stream: int, name: str) -> tuple[Any, Any]:
    if isinstance(array, DeviceArray):
        return array, array._interface
    has_dlpack = hasattr(array, "__dlpack__")
    try:
        interface = getattr(array, "__cuda_array_interface__", None)
    except (TypeError, ValueError, RuntimeError):  # such as for a type that it has no name for
        if not has_dlpack:
            raise
        interface = None
    if interface and interface.get("mask") is not None:  # which DLPack would drop
        raise TypeError(f"{name} does not take masked arrays")
    # JAX's interface names no stream, and its data may be unfinished. DLPack orders the streams.
    if has_dlpack and (interface is None or interface.get("stream") is None):
        read_only = bool(interface and interface["data"][1])
        array = Borrowed(array, driver.ordinal, stream or LEGACY_STREAM, read_only)
        interface = array.__cuda_array_interface__
    if interface is None:
        raise TypeError(f"{name} takes NumPy and CUDA arrays, not {type(array).__name__}")
    return array, interface


def device_holding(array: Any, address: int, driver: Driver) -> int | None:
    if isinstance(array, DeviceArray):
        return array.driver.ordinal
    if hasattr(array, "__dlpack_device__"):
        return device_of(array)
    return driver.device_of(address) if address else None
