# SPDX-License-Identifier: MIT
"""Runs a stub's launches on a CUDA device."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ._opsmith_arrays import Operand, from_bytes
from ._opsmith_checks import bad_index_message, whole_numbers
from ._opsmith_cuda_arrays import DEVICE, LEGACY_STREAM, DeviceArray, operand_of
from ._opsmith_cuda_calls import (
    Known,
    is_aligned,
    own_layouts,
    torch_dtype,
    torch_layouts,
    torch_streams,
)
from ._opsmith_drivers import Driver, open_driver
from ._opsmith_flags import Flags, any_deferred, check_deferred, report_deferred
from ._opsmith_forks import claim
from ._opsmith_kernel import CACHED_PLANS, Check, Kernel, Prepared, Region
from ._opsmith_owners import is_torch, note_written
from ._opsmith_plan import SCRATCH_ALIGNMENT, Call, Launch, Signature
from ._opsmith_sizes import Shape

_PER_THREAD_STREAM = 2


@dataclass(slots=True)
class _Stream:
    """Where one call's work goes."""

    driver: Driver
    handle: int
    owner: Any  # the caller's stream object
    tensor: Any = None  # a PyTorch tensor of the call, if there is one
    torch_handle: int | None = None  # and PyTorch's current stream
    _is_capturing: bool | None = None

    @property
    def is_capturing(self) -> bool:
        if self._is_capturing is None:
            with self.driver:
                self._is_capturing = self.driver.is_capturing(self.handle)
        return self._is_capturing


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
        self._known: dict[Any, Known] = {}
        with driver:
            self._module = driver.load(source, signature.name)
            self._flags = Flags(driver, signature.name) if signature.checks_indices else None

    def to_device(self, host: np.ndarray[Any, Any]) -> DeviceArray:
        array = DeviceArray(self.driver, host.shape, host.dtype)
        array.set(host)
        return array

    def check_indices(self) -> None:
        check_deferred()

    def pretend(self, units: int | None = None, wide: bool = False) -> None:
        super().pretend(units, wide)
        self._known.clear()

    def _call(
        self,
        inputs: tuple[Any, ...],
        outs: tuple[Any, ...],
        check: Check,
        stream: Any,
        workspace: Any,
        values: dict[str, Any],
    ) -> Any:
        """Repeats a known call, if its arrays are of one kind and on one stream."""
        if self._runtime:
            claim(self._runtime)
        arrays = (*inputs, *outs) if workspace is None else (*inputs, *outs, workspace)
        count, where = len(inputs), self._stream(stream, inputs[:1])
        if where.tensor is None:
            found = own_layouts(arrays, where.handle)
        else:
            found = torch_layouts(arrays, count) if where.torch_handle == where.handle else None
        if not (inputs and found):
            return super()._call(inputs, outs, check, stream, workspace, values)
        layouts, addresses = found
        in_place = bool(outs) and addresses[count] == addresses[0]
        key = count, len(outs), in_place, is_aligned(addresses[: count + len(outs)]), *layouts
        if values:
            key += tuple((values := whole_numbers(values)).items())
        known = self._known.get(key) or self._learn(key, inputs, outs, where, workspace, values)
        if known.overlaps(addresses):
            return super()._call(inputs, outs, check, stream, workspace, values)

        scratch = None if workspace is None else addresses.pop()
        if where.tensor is not None:
            note_written(arrays[count:])
        if not outs:
            outs = tuple([self._new_array(*output, inputs[0], where) for output in known.outputs])
            addresses += [x.address if where.tensor is None else x.data_ptr() for x in outs]
        if self._repeat(known, addresses, scratch, check, where):
            operands = self._operands(inputs, (), where)
            raise IndexError(bad_index_message(known.call, lambda n: self._to_host(operands[n])))
        return outs[0] if len(outs) == 1 else outs

    def _learn(
        self,
        key: Any,
        inputs: tuple[Any, ...],
        outs: tuple[Any, ...],
        stream: _Stream,
        workspace: Any,
        values: dict[str, Any],
    ) -> Known:
        operands = self._operands(inputs, outs, stream)
        with self._lock:
            prepared = self._checked(operands, values)
        spans = prepared.bytes_spanned
        if workspace is not None:
            spans = [*spans, self._lent(workspace, prepared, operands, stream).bytes_spanned]
        outputs = list(zip(prepared.call.output_shapes, prepared.output_dtypes, strict=True))
        if len(self._known) >= CACHED_PLANS:
            self._known.clear()
        launch = self.driver.bound(prepared.launches)
        self._known[key] = known = Known.of(prepared.call, launch, outputs, spans)
        return known

    def _repeat(
        self, known: Known, addresses: list[int], lent: int | None, check: Check, stream: _Stream
    ) -> bool:
        """As `_launch`. `lent` is the address of the caller's workspace, if there is one."""
        flags = self._flags
        with self._lock:
            check = _check_to_make(check, stream) if flags else False
            if lent is None:
                _memory, scratch = self._own_workspace(known.call.workspace_bytes, stream)
            else:
                scratch = lent + -lent % SCRATCH_ALIGNMENT
            addresses += scratch, flags.address_for(check, self._module) if flags else 0
            known.launch(addresses, stream.handle)
            if self.driver.keeps_arrays and not stream.is_capturing:
                with self.driver:
                    self.driver.release_finished()
            if not (flags and check) or check == "later":
                return False
            with self.driver:
                self.driver.synchronize(stream.handle)
            return flags.take()

    def at_addresses(self, call: Call) -> Callable[..., bool]:
        """A function of each tensor's address that runs a plan on PyTorch's stream.

        It checks nothing: the tensors must be laid out as planned. A bad index is reported later.
        """
        torch, driver = sys.modules["torch"], self.driver
        current, tensor = torch_streams(torch), torch.empty(0, device=driver.ordinal)

        @cache
        def known(aligned: bool) -> Known:
            own = self.plan(call.shapes, call.values, call.strides, call.in_place, aligned)
            return Known(own, driver.bound(self._bind(own)), [], [])

        def run(*addresses: int) -> bool:
            handle = current(driver.ordinal)
            stream = _Stream(driver, handle, None, tensor, handle)
            return self._repeat(known(is_aligned(addresses)), [*addresses], None, "later", stream)

        return run

    def _stream(self, stream: Any, arrays: Sequence[Any]) -> _Stream:
        driver, handle = self.driver, 0 if stream is None else _stream_handle(stream)
        for array in arrays:
            if is_torch(array) and array.is_cuda:
                current = torch_streams(sys.modules["torch"])(driver.ordinal)
                handle = current if stream is None else handle
                return _Stream(driver, handle, stream, array, current)
        return _Stream(driver, handle, stream)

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

    def _new_array(self, shape: Shape, dtype: np.dtype[Any], like: Any, stream: _Stream) -> Any:
        if is_torch(like):
            return like.new_empty(shape, dtype=torch_dtype(sys.modules["torch"], dtype))
        self._refuse_in_capture(stream, "pass out=")
        array = DeviceArray(self.driver, shape, dtype, stream.handle)
        array.stream_owner = stream.owner
        return array

    def _empty(self, shape: Shape, dtype: np.dtype[Any], like: Operand, stream: _Stream) -> Operand:
        return self._device_operand(self._new_array(shape, dtype, like.array, stream), stream)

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
        return DEVICE, self._workspaces[key].address

    def _stage(
        self, call: Call, operands: list[Operand], regions: list[Region], stream: _Stream
    ) -> dict[int, np.ndarray[Any, Any]]:
        self._refuse_in_capture(stream, "pass device arrays, and no NumPy array")
        return super()._stage(call, operands, regions, stream)

    def _borrow(self, host: np.ndarray[Any, Any], read: bool, written: bool) -> Region:
        with self.driver:
            memory = self.driver.allocate(host.nbytes) if host.nbytes else 0
            if read and host.nbytes:
                self.driver.upload(int(memory), host)
                self.driver.synchronize(0)
        return memory, int(memory)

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
        check = _check_to_make(check, stream)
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
        if handle > LEGACY_STREAM:
            for array in (x.array for x in operands if isinstance(x.array, DeviceArray)):
                array.leave_default_stream()
        return bool(checks_now and flags and flags.take())


def _check_to_make(check: Check, stream: _Stream) -> Check:
    """A capture cannot wait. Outside one, a checked call first reports on earlier ones."""
    if not check or (check == "later" and not any_deferred()):
        return check
    if stream.is_capturing:
        return "later"
    report_deferred()
    return check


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
        return int(stream)
    except (TypeError, ValueError):
        raise TypeError(f"stream= takes a CUDA stream or its handle, not {stream!r}") from None
