# SPDX-License-Identifier: MIT
"""Runs a stub's launches through the `wgpu` package."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import wgpu

from ._opsmith_arrays import Operand, from_bytes
from ._opsmith_kernel import Check, Kernel, Prepared, Region
from ._opsmith_plan import PACK_BYTES, Call, Signature
from ._opsmith_sizes import Shape, dense_strides
from ._opsmith_webgpu_bindings import (
    ALIGNMENT,
    BoundCall,
    Dispatch,
    check_size,
    dispatch_for,
    rounded_up,
)
from ._opsmith_webgpu_devices import find_adapter, forget, label, shader_module, shared_device

_USAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_UNITS = 64  # WebGPU does not say how many a device has


@dataclass(frozen=True)
class WebGPUArray:
    """Part of a `wgpu` buffer, as a tensor. Its offset and its strides are in bytes."""

    device: Any
    buffer: Any
    shape: Shape
    dtype: np.dtype[Any]
    offset: int
    strides: Shape

    @property
    def operand(self) -> Operand:
        return Operand(self, self.shape, self.strides, self.dtype, self.buffer, self.offset)

    def get(self) -> np.ndarray[Any, Any]:
        """A copy on the host."""
        operand = self.operand
        return from_bytes(
            operand, _read(self.device, self.buffer, self.offset, operand.bytes_spanned)
        )


def _as_ours(error: Exception, device: Any, what: str) -> RuntimeError:
    if "device is lost" not in str(error):
        return RuntimeError(f"{what}: {str(error).strip()}")
    is_replaced = forget(device)
    fix = "the next call starts a new one" if is_replaced else "load the kernel on a new one"
    return RuntimeError(f"{what}: the device was lost, with its arrays: {fix}")


def _read(device: Any, buffer: Any, offset: int, size: int) -> np.ndarray[Any, Any]:
    if not size:
        return np.empty(0, np.uint8)
    before = offset % 4
    try:
        words = device.queue.read_buffer(buffer, offset - before, rounded_up(before + size, 4))
    except wgpu.GPUError as error:
        raise _as_ours(error, device, "reading an array") from None
    return np.frombuffer(words, np.uint8)[before : before + size]


class _Program:
    """All that a kernel holds on one device."""

    def __init__(self, device: Any, source: str) -> None:
        self.device, self._source = device, source
        # A larger one could make an offset overflow.
        self.most_bound = min(device.limits["max-storage-buffer-binding-size"], 2**31 - 1)
        self._modules = {False: shader_module(device, source)}
        self._pipelines: dict[Any, tuple[Any, Any]] = {}
        self._spares: dict[int, Any] = {}
        self._uniforms: tuple[bytes, Any] = b"", None
        self.workspace: Any = None
        # The flag is zero between calls. Unchecked calls get one that nobody reads.
        self.flag, self.unread_flag = (device.create_buffer(size=4, usage=_USAGE) for _ in range(2))

    def _pipeline(self, symbol: str, dispatch: Dispatch) -> tuple[Any, Any]:
        """With its layout."""
        device, shares = self.device, dispatch.shares_buffers
        if (symbol, shares) not in self._pipelines:
            if shares not in self._modules:
                code = self._source.replace("var<storage, read>", "var<storage, read_write>")
                self._modules[shares] = shader_module(device, code)
            kinds = {0: "uniform", 1: "uniform"} | {
                number: "storage" if is_writable else "read-only-storage"
                for number, is_writable in zip(dispatch.ranges, dispatch.writable, strict=True)
            }
            layout = device.create_bind_group_layout(
                entries=[
                    {
                        "binding": number,
                        "visibility": wgpu.ShaderStage.COMPUTE,
                        "buffer": {"type": kind},
                    }
                    for number, kind in kinds.items()
                ]
            )
            pipeline = device.create_compute_pipeline(
                layout=device.create_pipeline_layout(bind_group_layouts=[layout]),
                compute={"module": self._modules[shares], "entry_point": symbol},
            )
            self._pipelines[symbol, shares] = pipeline, layout
        return self._pipelines[symbol, shares]

    def _spare(self, number: int) -> tuple[Any, int, int]:
        """What a binding gets where it has no tensor."""
        if number not in self._spares:
            self._spares[number] = self.device.create_buffer(size=PACK_BYTES, usage=_USAGE)
        return self._spares[number], 0, PACK_BYTES

    def _holding(self, uniforms: bytes) -> Any:
        """A buffer that never changes, since the calls that use it may not have run yet."""
        if uniforms != self._uniforms[0]:
            buffer = self.device.create_buffer_with_data(
                data=uniforms, usage=wgpu.BufferUsage.UNIFORM
            )
            self._uniforms = uniforms, buffer
        return self._uniforms[1]

    def record(self, encoder: Any, symbols: Sequence[str], dispatches: Sequence[Dispatch]) -> None:
        step = rounded_up(max(len(dispatch.uniforms) for dispatch in dispatches), ALIGNMENT)
        uniforms = self._holding(b"".join(x.uniforms.ljust(step, b"\0") for x in dispatches))
        ready = []
        for n, (symbol, dispatch) in enumerate(zip(symbols, dispatches, strict=True)):
            pipeline, layout = self._pipeline(symbol, dispatch)
            bound = {
                0: (uniforms, n * step, ALIGNMENT),
                1: (uniforms, n * step + ALIGNMENT, step - ALIGNMENT),
            }
            for number, (_, buffer, offset, end) in dispatch.ranges.items():
                bound[number] = (buffer, offset, end - offset) if buffer else self._spare(number)
            entries = [
                {"binding": number, "resource": {"buffer": buffer, "offset": offset, "size": size}}
                for number, (buffer, offset, size) in bound.items()
            ]
            ready.append(
                (
                    pipeline,
                    self.device.create_bind_group(layout=layout, entries=entries),
                    dispatch.grid,
                )
            )
        compute = encoder.begin_compute_pass()
        for pipeline, group, grid in ready:
            compute.set_pipeline(pipeline)
            compute.set_bind_group(0, group)
            compute.dispatch_workgroups(*grid)
        compute.end()


class WebGPUKernel(Kernel):
    """`wrap` makes an array of a buffer. `stream=` takes a command encoder to record into."""

    scratch_alignment = ALIGNMENT
    _call_type = BoundCall

    def __init__(
        self, signature: Signature, plan: Callable[[Call], None], source: str, device: Any = None
    ) -> None:
        self._own_device = device if isinstance(device, wgpu.GPUDevice) else None
        self.adapter = self._own_device.adapter if self._own_device else find_adapter(device)
        super().__init__(signature, plan, source, "gpu", label(self.adapter), _UNITS)
        self._claim("WebGPU")
        self._built: _Program | None = None
        with self._watching():
            self._build()

    @property
    def device(self) -> Any:
        return self._own_device or shared_device(self.adapter)

    def _build(self) -> _Program:
        """Again, if the device has been replaced."""
        if self._built is None or self._built.device is not self.device:
            self._built = _Program(self.device, self.source)
        return self._built

    @contextmanager
    def _watching(self) -> Iterator[None]:
        device = self.device
        try:
            yield
        except wgpu.GPUError as error:
            raise _as_ours(error, device, self.signature.name) from None

    def wrap(
        self,
        buffer: Any,
        shape: Sequence[int],
        dtype: Any,
        offset: int = 0,
        strides: Sequence[int] | None = None,
    ) -> WebGPUArray:
        """Part of a buffer on this device, with no copy. The offset and strides are in bytes."""
        shape, dtype = tuple(shape), np.dtype(dtype)
        dense = [step * dtype.itemsize for step in dense_strides(shape)]
        strides = tuple(dense if strides is None else strides)
        if len(strides) != len(shape) or min((0, offset, *shape, *strides)) < 0:
            raise ValueError("give a stride for each extent, and no number below 0")
        if offset % dtype.itemsize:
            raise ValueError(f"the offset must be a multiple of {dtype.itemsize}, not {offset}")
        array = WebGPUArray(self.device, buffer, shape, dtype, offset, strides)
        if (end := rounded_up(offset + array.operand.bytes_spanned, 4)) > buffer.size:
            raise ValueError(f"the array's words end at byte {end}, in a buffer of {buffer.size}")
        if not buffer.usage & wgpu.BufferUsage.STORAGE:
            raise ValueError("the buffer's usage must include STORAGE")
        return array

    def to_device(self, array: Any) -> WebGPUArray:
        host = np.asarray(array, order="C")
        with self._watching():
            buffer, _ = self._borrow(host.reshape(-1).view(np.uint8), read=True, written=True)
        return self.wrap(buffer, host.shape, host.dtype)

    def _call(self, *arguments: Any) -> Any:
        with self._watching():
            return super()._call(*arguments)

    def _allocate(self, what: str, size: int) -> Any:
        limit = self.device.limits["max-buffer-size"]
        check_size(f"{self.signature.name}: {what}", size, limit, "maxBufferSize")
        return self.device.create_buffer(size=rounded_up(max(size, 1), 4), usage=_USAGE)

    def _device_operand(self, array: Any, stream: Any) -> Operand:
        name = self.signature.name
        if isinstance(array, wgpu.GPUBuffer):
            raise TypeError(
                f"{name}: a buffer has no shape, so pass kernel.wrap(buffer, shape, dtype)"
            )
        if not hasattr(array, "operand"):  # each tree has a class of its own
            raise TypeError(f"{name} takes NumPy and WebGPU arrays, not {type(array).__name__}")
        if array.device is not self.device:
            raise ValueError(f"{name}: an array is on another device, or on one that was lost")
        if array.buffer.map_state != "unmapped":
            raise ValueError(f"{name}: an array's buffer is mapped")
        operand: Operand = array.operand
        return operand

    def _stream(self, stream: Any, arrays: Sequence[Any]) -> Any:
        if stream is not None and not isinstance(stream, wgpu.GPUCommandEncoder):
            raise TypeError(
                f"on WebGPU, stream= takes a command encoder, not {type(stream).__name__}"
            )
        return stream

    def _bind(self, call: Call) -> Any:
        """Refuses a tensor that is too large, before any is sent to the device."""
        assert isinstance(call, BoundCall)
        for place in (place for launch in call.launches for place in launch.buffers):
            what = f"{self.signature.name}: {call.name_of(place.slot)}"
            check_size(what, call.bytes_of(place), self._build().most_bound)
        return [launch.function.symbol for launch in call.launches]

    def _empty(self, shape: Shape, dtype: np.dtype[Any], like: Operand, stream: Any) -> Operand:
        buffer = self._allocate("an output", math.prod(shape) * dtype.itemsize)
        return self.wrap(buffer, shape, dtype).operand

    def _own_workspace(self, size: int, stream: Any) -> Region:
        program = self._build()
        if size and (program.workspace is None or program.workspace.size < size):
            program.workspace = self._allocate("the workspace", size)
        return program.workspace, 0

    def _borrow(self, host: np.ndarray[Any, Any], read: bool, written: bool) -> Region:
        buffer, whole = self._allocate("an array", host.size), host.size - host.size % 4
        for start, part in ((0, host[:whole]), (whole, np.pad(host[whole:], (0, -host.size % 4)))):
            if read and part.size:
                self.device.queue.write_buffer(buffer, start, part)
        return buffer, 0

    def _give_back(self, region: Region, host: np.ndarray[Any, Any]) -> None:
        host[:] = _read(self.device, *region, host.size)

    def _to_host(self, operand: Operand) -> np.ndarray[Any, Any]:
        """Or none of its values, if its buffer cannot be read."""
        if operand.memory is None:
            return np.asarray(operand.array)
        is_readable = operand.memory.usage & wgpu.BufferUsage.COPY_SRC
        return np.asarray(operand.array.get() if is_readable else np.zeros((0, *operand.shape)))

    def _launch(
        self,
        prepared: Prepared,
        regions: list[Region],
        operands: list[Operand],
        check: Check,
        wait: bool,
        stream: Any,
    ) -> bool:
        call, program = prepared.call, self._build()
        assert isinstance(call, BoundCall)
        if stream and (check or wait):
            raise ValueError(
                f"{self.signature.name}: a call that is recorded has not run yet, so it needs "
                "device arrays and check=False"
            )
        if not call.launches:
            return False
        regions.append((program.flag if check else program.unread_flag, 0))
        dispatches = [dispatch_for(call, x, regions, program.most_bound) for x in call.launches]
        encoder, queue = stream or program.device.create_command_encoder(), program.device.queue
        program.record(encoder, prepared.launches, dispatches)
        if not stream:
            queue.submit([encoder.finish()])
        if not (check and any(queue.read_buffer(program.flag))):
            return False
        queue.write_buffer(program.flag, 0, bytes(4))
        return True
