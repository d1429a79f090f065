"""Runs a stub's launches on a CUDA device."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ._opsmith_arrays import Operand, numpy_dtype
from ._opsmith_dlpack import Borrowed
from ._opsmith_drivers import Driver, open_driver
from ._opsmith_kernel import Kernel, Prepared, Region
from ._opsmith_plan import Call, Launch, Signature
from ._opsmith_sizes import Shape, dense_strides

_DEVICE = "device"  # CUDA has one address space, so every array's `memory` is the same
_PER_THREAD_STREAM = 2
_LEGACY_STREAM = 1  # how the array interface names the default stream


class DeviceArray:
    """A dense array on the device. Other libraries take it through `__cuda_array_interface__`."""

    def __init__(self, driver: Driver, shape: Shape, dtype: Any, stream: int = 0) -> None:
        self.shape, self.dtype, self.stream = tuple(shape), np.dtype(dtype), stream
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        self.stream_owner: Any = (
            None  # keeps the stream alive for as long as its handle is exported
        )
        self._driver = driver
        with driver:
            self._memory = driver.allocate(self.nbytes) if self.nbytes else 0

    def __repr__(self) -> str:
        return f"<DeviceArray {self.dtype}{list(self.shape)} on {self._driver.name}>"

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (int(self._memory), False),
            "strides": None,
            "stream": self.stream or _LEGACY_STREAM,
            "version": 3,
        }

    def set(self, host: np.ndarray[Any, Any]) -> None:
        values = np.ascontiguousarray(np.broadcast_to(host, self.shape), self.dtype)
        if self.nbytes:
            with self._driver:
                self._driver.synchronize(self.stream)
                self._driver.upload(int(self._memory), values.reshape(-1).view(np.uint8))
                self._driver.synchronize(0)

    def get(self) -> np.ndarray[Any, Any]:
        host = np.empty(self.shape, self.dtype)
        if self.nbytes:
            with self._driver:
                self._driver.synchronize(self.stream)
                self._driver.download(host.reshape(-1).view(np.uint8), int(self._memory))
        return host


def _is_torch(array: Any) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


class CudaKernel(Kernel):
    def __init__(
        self,
        signature: Signature,
        plan: Callable[[Call], None],
        source: str,
        driver: Driver | None = None,
    ) -> None:
        self.driver = driver = driver or open_driver()
        super().__init__(signature, plan, source, "gpu", driver.name, driver.units)
        self._functions: dict[str, Any] = {}
        self._workspaces: dict[tuple[int, int], DeviceArray] = {}
        self._crosses_streams = False
        self._stream_owner: Any = None
        with driver:
            self._module = driver.load(source, signature.name)
        # The first flag is zero between calls. Unchecked calls get the second, which nobody reads.
        self._flags = self.to_device(np.zeros(2, np.int32))
        self._flag = self._flags.__cuda_array_interface__["data"][0]

    def to_device(self, host: np.ndarray[Any, Any]) -> DeviceArray:
        array = DeviceArray(self.driver, host.shape, host.dtype)
        array.set(host)
        return array

    def _device_operand(self, array: Any) -> Operand:
        name = self.signature.name
        if _is_torch(array):
            if not array.is_cuda or array.device.index != self.driver.ordinal:
                raise ValueError(f"{name} runs on cuda:{self.driver.ordinal}, not {array.device}")
            dtype = numpy_dtype(str(array.dtype).removeprefix("torch."))
            strides = tuple(step * dtype.itemsize for step in array.stride())
            return Operand(array, tuple(array.shape), strides, dtype, _DEVICE, array.data_ptr())
        interface = getattr(array, "__cuda_array_interface__", None)
        if interface is None and hasattr(array, "__dlpack__"):
            return self._device_operand(Borrowed(array, self.driver.ordinal))
        if interface is None:
            raise TypeError(f"{name} takes NumPy and CUDA arrays, not {type(array).__name__}")
        if interface.get("mask") is not None:
            raise TypeError(f"{name} does not take masked arrays")
        # The interface has no name for bfloat16, so an array's own dtype comes first.
        own = getattr(array, "dtype", None)
        dtype = own if isinstance(own, np.dtype) else np.dtype(interface["typestr"])
        shape, address = tuple(interface["shape"]), int(interface["data"][0])
        dense = tuple(step * dtype.itemsize for step in dense_strides(shape))
        if address % dtype.itemsize:
            raise ValueError(f"{name}: an array's address splits an element")
        return Operand(
            array, shape, tuple(interface.get("strides") or dense), dtype, _DEVICE, address
        )

    def _stream(self, stream: Any, operands: list[Operand]) -> int:
        if stream is None and any(_is_torch(operand.array) for operand in operands):
            stream = sys.modules["torch"].cuda.current_stream(self.driver.ordinal)
        for operand in operands[len(self.signature.inputs) :]:
            interface = (
                {}
                if _is_torch(operand.array)
                else getattr(operand.array, "__cuda_array_interface__", {})
            )
            if interface.get("data", (0, False))[1]:
                raise ValueError(f"{self.signature.name}: an output or the workspace is read-only")
        handle = _stream_handle(stream)
        # Whoever made an array may be using another stream: wait for it, and then for ours.
        self._crosses_streams, self._stream_owner = False, stream
        for operand in operands:
            if not _is_torch(operand.array):
                producer = getattr(operand.array, "__cuda_array_interface__", {}).get("stream")
                if producer is not None and producer != (handle or _LEGACY_STREAM):
                    self._crosses_streams = True
                    with self.driver:
                        self.driver.synchronize(producer)
        return handle

    def _bind(self, call: Call) -> Any:
        return [
            (self._function(item), item.groups, item.function.group_size, item.buffers, item.sizes)
            for item in call.launches
        ]

    def _function(self, launch: Launch) -> Any:
        symbol, size = launch.function.symbol, "i" if launch.function.width == 32 else "q"
        if symbol not in self._functions:
            types = "P" * len(launch.buffers) + size * len(launch.sizes)
            with self.driver:
                self._functions[symbol] = self.driver.function(self._module, symbol, types)
        return self._functions[symbol]

    def _empty(self, shape: Shape, dtype: np.dtype[Any], like: Operand, stream: Any) -> Operand:
        if _is_torch(like.array):
            torch = sys.modules["torch"]
            return self._device_operand(
                like.array.new_empty(shape, dtype=getattr(torch, dtype.name))
            )
        return self._device_operand(DeviceArray(self.driver, shape, dtype, stream))

    def _own_workspace(self, size: int, stream: Any) -> Region:
        # Streams run at once, and one handle names a different stream in each thread.
        key = (stream, threading.get_ident() * (stream == _PER_THREAD_STREAM))
        if key not in self._workspaces or self._workspaces[key].nbytes < size:
            self._workspaces[key] = DeviceArray(self.driver, (size,), np.uint8)
        return _DEVICE, self._workspaces[key].__cuda_array_interface__["data"][0]

    def _borrow(self, host: np.ndarray[Any, Any], read: bool, written: bool) -> Region:
        array = self.to_device(host) if read else DeviceArray(self.driver, host.shape, host.dtype)
        return array, array.__cuda_array_interface__["data"][0]

    def _give_back(self, region: Region, host: np.ndarray[Any, Any]) -> None:
        with self.driver:
            self.driver.download(host, region[1])

    def _launch(
        self,
        prepared: Prepared,
        regions: list[Region],
        operands: list[Operand],
        check: bool,
        wait: bool,
        stream: Any,
    ) -> bool:
        driver = self.driver
        regions.append((_DEVICE, self._flag if check else self._flag + 4))
        for operand in operands[len(self.signature.inputs) :]:
            if isinstance(operand.array, DeviceArray):
                operand.array.stream, operand.array.stream_owner = stream, self._stream_owner
        with driver:
            for function, groups, group_size, buffers, sizes in prepared.launches:
                pointers = [regions[slot][1] + offset for slot, offset, _ in buffers]
                driver.launch(function, groups, group_size, (*pointers, *sizes), stream)
            if check or wait or self._crosses_streams:
                driver.synchronize(stream)
        if not check or not self._flags.get()[0]:
            return False
        self._flags.set(np.zeros(2, np.int32))
        return True


def _stream_handle(stream: Any) -> int:
    """Takes a handle, or a stream of PyTorch, CuPy, PyCUDA or cuda-bindings."""
    for attribute in ("cuda_stream", "ptr", "handle"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    try:
        return 0 if stream is None else int(stream)
    except (TypeError, ValueError):
        raise TypeError(f"stream= takes a CUDA stream or its handle, not {stream!r}") from None
