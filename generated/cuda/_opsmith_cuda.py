# SPDX-License-Identifier: MIT
"""Runs a stub's launches on a CUDA device."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._opsmith_arrays import Operand, from_bytes
from ._opsmith_cuda_arrays import DEVICE, LEGACY_STREAM, DeviceArray, operand_of
from ._opsmith_drivers import Driver, open_driver
from ._opsmith_flags import Flags, check_deferred, report_deferred
from ._opsmith_kernel import Check, Kernel, Prepared, Region
from ._opsmith_owners import is_torch
from ._opsmith_plan import Call, Launch, Signature
from ._opsmith_sizes import Shape

_PER_THREAD_STREAM = 2


@dataclass(slots=True)
class _Stream:
    """Where one call's work goes."""

    handle: int
    owner: Any  # the caller's stream object
    is_capturing: bool
    tensor: Any = None  # a PyTorch tensor of the call, if there is one
    torch_handle: int | None = None  # and PyTorch's current stream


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
        self._claim(None if driver.emulated else "CUDA")
        self._functions: dict[str, Any] = {}
        self._workspaces: dict[tuple[int, int], DeviceArray] = {}
        with driver:
            self._module = driver.load(source, signature.name)
            self._flags = Flags(driver, signature.name) if signature.checks_indices else None

    def to_device(self, host: np.ndarray[Any, Any]) -> DeviceArray:
        array = DeviceArray(self.driver, host.shape, host.dtype)
        array.set(host)
        return array

    def check_indices(self) -> None:
        check_deferred()

    def _stream(self, stream: Any, arrays: Sequence[Any]) -> _Stream:
        tensor, current = next((x for x in arrays if is_torch(x) and x.is_cuda), None), None
        if tensor is not None:
            current = sys.modules["torch"].cuda.current_stream(self.driver.ordinal)
            stream = current if stream is None else stream
        handle = _stream_handle(stream)
        with self.driver:
            is_capturing = self.driver.is_capturing(handle)
        return _Stream(handle, stream, is_capturing, tensor, current and current.cuda_stream)

    def _device_operand(self, array: Any, stream: _Stream) -> Operand:
        return operand_of(array, self.driver, stream.handle, self.signature.name)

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

    def _refuse_in_capture(self, stream: _Stream, fix: str) -> None:
        if stream.is_capturing:
            raise ValueError(f"{self.signature.name}: the stream is being captured, so {fix}")

    def _empty(self, shape: Shape, dtype: np.dtype[Any], like: Operand, stream: _Stream) -> Operand:
        if is_torch(like.array):
            array = like.array.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype.name))
        else:
            self._refuse_in_capture(stream, "pass out=")
            array = DeviceArray(self.driver, shape, dtype, stream.handle)
        return self._device_operand(array, stream)

    def _own_workspace(self, size: int, stream: _Stream) -> Region:
        """Where it can, memory that is freed in the stream's order when the call lets go of it."""
        if not size:
            return None, 0
        if stream.torch_handle == stream.handle:
            tensor = stream.tensor.new_empty((size,), dtype=sys.modules["torch"].uint8)
            return tensor, tensor.data_ptr()
        if self.driver.has_pool:
            with self.driver:
                memory = self.driver.allocate_on(stream.handle, size)
            return memory, int(memory)
        self._refuse_in_capture(stream, "pass workspace=")
        # Streams run at once, and one handle names a different stream in each thread.
        key = (stream.handle, threading.get_ident() * (stream.handle == _PER_THREAD_STREAM))
        if key not in self._workspaces or self._workspaces[key].nbytes < size:
            self._workspaces[key] = DeviceArray(self.driver, (size,), np.uint8)
        return DEVICE, self._workspaces[key].__cuda_array_interface__["data"][0]

    def _stage(
        self, call: Call, operands: list[Operand], regions: list[Region], stream: _Stream
    ) -> dict[int, np.ndarray[Any, Any]]:
        self._refuse_in_capture(stream, "pass device arrays, and no NumPy array")
        return super()._stage(call, operands, regions, stream)

    def _borrow(self, host: np.ndarray[Any, Any], read: bool, written: bool) -> Region:
        array = self.to_device(host) if read else DeviceArray(self.driver, host.shape, host.dtype)
        return array, array.__cuda_array_interface__["data"][0]

    def _give_back(self, region: Region, host: np.ndarray[Any, Any]) -> None:
        with self.driver:
            self.driver.download(host, region[1])

    def _to_host(self, operand: Operand) -> np.ndarray[Any, Any]:
        if operand.memory is None:
            return np.asarray(operand.array)
        raw = np.empty(operand.bytes_spanned, np.uint8)
        self._give_back((operand.memory, operand.offset), raw)
        return from_bytes(operand, raw)

    def _launch(
        self,
        prepared: Prepared,
        regions: list[Region],
        operands: list[Operand],
        check: Check,
        wait: bool,
        stream: _Stream,
    ) -> bool:
        driver, handle, flags = self.driver, stream.handle, self._flags
        if check and stream.is_capturing:
            check = "later"
        elif check:
            report_deferred()
        checks_now = check and check != "later"
        if flags:
            regions.append((DEVICE, flags.address_for(check, self._module)))
        else:
            regions.append((None, 0))
        # A capture cannot wait for work outside it: its caller orders that, and keeps the arrays.
        others = () if stream.is_capturing else _other_streams(operands, handle)
        with driver:
            if stream.torch_handle not in (None, handle) and not stream.is_capturing:
                driver.order(stream.torch_handle or 0, handle)
            for other in others:
                driver.order(other, handle)
            for function, groups, group_size, buffers, sizes in prepared.launches:
                pointers = [regions[slot][1] + offset for slot, offset, _ in buffers]
                driver.launch(function, groups, group_size, (*pointers, *sizes), handle)
            if checks_now or wait:
                driver.synchronize(handle)
            elif not stream.is_capturing:
                for other in others:
                    driver.order(handle, other)
                if borrowed := [x.array for x in operands if _may_be_reused(x.array, stream)]:
                    driver.keep(borrowed, handle)
            if not stream.is_capturing:
                driver.release_finished()
        for operand in operands[len(self.signature.inputs) :]:
            if isinstance(operand.array, DeviceArray):
                operand.array.stream, operand.array.stream_owner = handle, stream.owner
        return bool(checks_now and flags and flags.take())


def _other_streams(operands: list[Operand], handle: int) -> set[int]:
    """Those on which the arrays' owners have work. Ours must follow it, and theirs follow ours."""
    return {item.stream for item in operands if item.stream} - {handle or LEGACY_STREAM}


def _may_be_reused(array: Any, stream: _Stream) -> bool:
    """Whether dropping it could hand its memory to someone else before our work has ended."""
    if is_torch(array):
        return stream.torch_handle != stream.handle
    return not isinstance(array, DeviceArray)


def _stream_handle(stream: Any) -> int:
    """Takes a handle, or a stream of PyTorch, CuPy, PyCUDA or cuda-bindings."""
    for attribute in ("cuda_stream", "ptr", "handle"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    try:
        return 0 if stream is None else int(stream)
    except (TypeError, ValueError):
        raise TypeError(f"stream= takes a CUDA stream or its handle, not {stream!r}") from None
