# SPDX-License-Identifier: MIT
"""Runs a stub's launches on a CUDA device."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache
from math import gcd
from typing import Any

import numpy as np

from ._opsmith_arrays import Operand, from_bytes
from ._opsmith_checks import bad_index_message, whole_numbers
from ._opsmith_cuda_arrays import DEVICE, DeviceArray, operand_of
from ._opsmith_cuda_calls import Known, array_layouts, tensor_layouts
from ._opsmith_cuda_memory import Lease, free_spares
from ._opsmith_cuda_streams import Stream, follow_owners, handle_of, lead_owners, stream_for
from ._opsmith_cuda_torch import pytorch, torch_dtype
from ._opsmith_drivers import PER_THREAD_STREAM, Driver, Launcher, open_driver
from ._opsmith_flags import Flags, any_deferred, check_deferred, report_deferred
from ._opsmith_forks import claim, inherited
from ._opsmith_kernel import CACHED_PLANS, Check, Kernel, Prepared, Region
from ._opsmith_owners import is_torch
from ._opsmith_plan import PACK_BYTES, SCRATCH_ALIGNMENT, Call, Launch, Signature
from ._opsmith_sizes import Shape

_LEASED_SCRATCH_BYTES = 16 << 20  # a call that needs more takes long enough to ask the pool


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
        self._workspaces: dict[tuple[int, int], Lease] = {}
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

    def release_memory(self) -> None:
        """Waits for the device, and frees what is kept of dropped arrays in this context."""
        free_spares(self.driver)

    def pretend(self, units: int | None = None, wide: bool = False) -> None:
        super().pretend(units, wide)
        self._known.clear()

    def __call__(
        self,
        /,
        *inputs: Any,
        out: Any = None,
        check: Check = True,
        stream: Any = None,
        workspace: Any = None,
        **values: Any,
    ) -> Any:
        """Repeats a known call, if its arrays have no work on other streams."""
        if inherited and self._runtime:
            claim(self._runtime)
        outs = () if out is None else tuple(out) if isinstance(out, (tuple, list)) else (out,)
        arrays = inputs + outs if workspace is None else (*inputs, *outs, workspace)
        count, handle = len(inputs), 0 if stream is None else handle_of(stream)
        tensor = found = None
        if count and (type(first := inputs[0]) is DeviceArray or not is_torch(first)):
            found = array_layouts(arrays, count, self.driver, handle)
        elif count and first.is_cuda:
            tensor, torch = first, pytorch()
            current = torch.current_stream(self.driver.ordinal)
            if stream is None or handle == current:
                handle, found = current, tensor_layouts(arrays, count, torch)
        if not found:
            return self._call(inputs, outs, check, stream, workspace, values)

        layouts, addresses, borrowed = found
        in_place = addresses[count] == addresses[0] if outs else False
        key = count, len(outs), in_place, *layouts
        if values:
            key += tuple((values := whole_numbers(values)).items())
        known = self._known.get(key) or self._learn(key, inputs, outs, stream, workspace, values)
        if not known or known.overlaps(addresses):
            return self._call(inputs, outs, check, stream, workspace, values)

        if tensor is not None and len(arrays) > count:
            torch.note_written(arrays[count:])
        lent = None if workspace is None else addresses.pop()
        if not outs:
            for shape, dtype in known.outputs:
                array = self._new_array(shape, dtype, tensor, handle, stream)
                addresses.append(array.lease.address if tensor is None else array.data_ptr())
                outs += (array,)
        if self._repeat(known, addresses, lent, check, handle, tensor, borrowed):
            operands = self._operands(inputs, (), self._stream(stream, inputs))
            raise IndexError(bad_index_message(known.call, lambda n: self._to_host(operands[n])))
        return outs[0] if len(outs) == 1 else outs

    def _learn(
        self,
        key: Any,
        inputs: tuple[Any, ...],
        outs: tuple[Any, ...],
        stream: Any,
        workspace: Any,
        values: dict[str, Any],
    ) -> Known | None:
        """None if there is more to check than a call's layouts show."""
        where = self._stream(stream, inputs)
        operands = self._operands(inputs, outs, where)
        with self._lock:
            prepared = self._checked(operands, values)
        call, spans = prepared.call, prepared.bytes_spanned
        if workspace is not None:
            operands.append(self._lent(workspace, prepared, operands, where))
            spans = [*spans, operands[-1].bytes_spanned]
        may_be_conjugate = any(operand.dtype.kind == "c" for operand in operands)
        if may_be_conjugate or (not outs and len(inputs) in call.views):  # new outputs are dense
            return None
        outputs = list(zip(call.output_shapes, prepared.output_dtypes, strict=True))
        if len(self._known) >= CACHED_PLANS:
            self._known.clear()
        self._known[key] = known = Known.of(call, self._bound(prepared.launches), outputs, spans)
        return known

    def _bound(self, launches: Any) -> Launcher:
        slots = len(self.signature.tensors) + 2  # with the workspace and the flag
        return self.driver.bound(launches, slots)

    def _repeat(
        self,
        known: Known,
        addresses: list[int],
        lent: int | None,
        check: Check,
        stream: int,
        tensor: Any,
        borrowed: Sequence[Any] = (),
    ) -> bool:
        """As `_launch`. `lent` is the address of the caller's workspace, if there is one."""
        driver, flags = self.driver, self._flags
        with self._lock:
            check = self._check_to_make(check, stream) if check and flags else False
            scratch = 0 if lent is None else lent + -lent % SCRATCH_ALIGNMENT
            if lent is None and (size := known.call.workspace_bytes):
                _memory, scratch = self._scratch(size, stream, tensor)
            addresses += scratch, flags.address_for(check, self._module) if flags else 0
            known.launch(addresses, stream)
            if (borrowed or driver.kept) and not driver.is_capturing(stream):
                with driver:
                    driver.release_finished()
                    if borrowed:
                        driver.keep(borrowed, stream)
            if not (check and flags) or check == "later":
                return False
            with driver:
                driver.synchronize(stream)
            return flags.take()

    def at_addresses(self, call: Call) -> Callable[..., bool]:
        """A function of each tensor's address that runs a plan on PyTorch's stream.

        It checks nothing: the tensors must be laid out as planned. A bad index is reported later.
        """
        current, ordinal = pytorch().current_stream, self.driver.ordinal
        tensor = sys.modules["torch"].empty(0, device=ordinal)

        @cache
        def known(aligned: bool) -> Known:
            own = self.plan(call.shapes, call.values, call.strides, call.in_place, aligned)
            return Known(own, self._bound(self._bind(own)), [], [])

        def run(*addresses: int) -> bool:
            own = known(gcd(PACK_BYTES, *addresses) == PACK_BYTES)
            return self._repeat(own, [*addresses], None, "later", current(ordinal), tensor)

        return run

    def _stream(self, stream: Any, arrays: Sequence[Any]) -> Stream:
        return stream_for(stream, arrays, self.driver.ordinal)

    def _device_operand(self, array: Any, stream: Stream) -> Operand:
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

    def _refuse_in_capture(self, stream: int, fix: str) -> None:
        if self.driver.is_capturing(stream):
            raise ValueError(f"{self.signature.name}: the stream is being captured, so {fix}")

    def _new_array(
        self, shape: Shape, dtype: np.dtype[Any], tensor: Any, stream: int, owner: Any
    ) -> Any:
        if tensor is not None:
            return tensor.new_empty(shape, dtype=torch_dtype(dtype))
        if stream:
            self._refuse_in_capture(stream, "pass out=")
        return DeviceArray(self.driver, shape, dtype, stream, owner)

    def _empty(self, shape: Shape, dtype: np.dtype[Any], like: Operand, stream: Stream) -> Operand:
        tensor = like.array if is_torch(like.array) else None
        array = self._new_array(shape, dtype, tensor, stream.handle, stream.owner)
        return self._device_operand(array, stream)

    def _own_workspace(self, size: int, stream: Stream) -> Region:
        return self._scratch(size, stream.handle, stream.tensor) if size else (None, 0)

    def _scratch(self, size: int, stream: int, tensor: Any) -> Region:
        """Where it can, memory that is freed in the stream's order when the call lets go of it."""
        driver = self.driver
        if tensor is not None:
            memory = tensor.new_empty((size,), dtype=pytorch().uint8)
            return memory, memory.data_ptr()
        if driver.has_pool:
            is_small = size <= _LEASED_SCRATCH_BYTES and stream != PER_THREAD_STREAM
            if is_small and not driver.is_capturing(stream):
                return (lease := Lease(driver, size, stream)), lease.address
            with driver:
                memory = driver.allocate_on(stream, size)
            return memory, int(memory)
        self._refuse_in_capture(stream, "pass workspace=")
        key = (stream, threading.get_ident() * (stream == PER_THREAD_STREAM))  # streams run at once
        if key not in self._workspaces or self._workspaces[key].size < size:
            self._workspaces[key] = Lease(driver, size, stream)
        return DEVICE, self._workspaces[key].address

    def _stage(
        self, call: Call, operands: list[Operand], regions: list[Region], stream: Stream
    ) -> dict[int, np.ndarray[Any, Any]]:
        self._refuse_in_capture(stream.handle, "pass device arrays, and no NumPy array")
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
        stream: Stream,
    ) -> bool:
        driver, handle, flags = self.driver, stream.handle, self._flags
        inputs, check = len(self.signature.inputs), check and self._check_to_make(check, handle)
        checks_now = check and check != "later"
        addresses = [address for _, address in regions]
        addresses.append(flags.address_for(check, self._module) if flags else 0)
        # A capture cannot wait for work outside it: its caller orders that, and keeps the arrays.
        is_ordered = not driver.is_capturing(handle)
        with driver:
            if is_ordered:
                follow_owners(driver, stream, operands, inputs)
            driver.launch_each(prepared.launches, addresses, handle)
            if checks_now or wait:
                driver.synchronize(handle)
            elif is_ordered:
                lead_owners(driver, stream, operands)
            if is_ordered:
                driver.release_finished()
        for slot, operand in enumerate(operands):
            if isinstance(operand.array, DeviceArray):
                operand.array.lease.note_use(handle, stream.owner, slot >= inputs, is_ordered)
        return bool(checks_now and flags and flags.take())

    def _check_to_make(self, check: Check, stream: int) -> Check:
        """A capture cannot wait. Outside one, a checked call first reports on earlier ones."""
        if check == "later" and not any_deferred():
            return check
        if self.driver.is_capturing(stream):
            return "later"
        report_deferred()
        return check
