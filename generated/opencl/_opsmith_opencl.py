# SPDX-License-Identifier: MIT
"""Runs a stub's launches through PyOpenCL."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from ._opsmith_arrays import Operand, from_bytes
from ._opsmith_checks import UnsupportedError
from ._opsmith_kernel import CACHED_PLANS, Check, Kernel, Prepared, Region
from ._opsmith_plan import Call, Function, Launch, Place, Signature
from ._opsmith_sizes import Shape

_MEMORY = cl.mem_flags
_LIMITS = cl.kernel_work_group_info
_DEFINES = {"cpu": ["-DSCHEDULE_CPU"], "gpu": [], "fallback": ["-DSCHEDULE_FALLBACK"]}
_OPTIONAL = {  # what the gpu schedule uses where a device has these extensions
    "-DSUBGROUPS": {"cl_khr_subgroup_shuffle_relative", "cl_khr_subgroup_ballot"},
    "-DFLOAT_ATOMICS": {"cl_ext_float_atomics"},
}
_PLANNED_LOCAL_BYTES = 32768  # the most that the gpu schedule uses


def _build_options(device: Any, schedule: str) -> list[str]:
    offered = []
    if schedule == "gpu" and device.version.startswith("OpenCL 3."):
        extensions = set(device.extensions.split())
        offered = [define for define, needed in _OPTIONAL.items() if needed <= extensions]
    return ["-w", *_DEFINES[schedule], *offered, f"-cl-std=CL{'3.0' if offered else '1.2'}"]


def build_program(queue: Any, source: str, schedule: str) -> Any:
    options = _build_options(queue.device, schedule)
    if "INDEX_BITS" in source:  # each reading gives the kernels of one width
        source = f"{source}\n#undef INDEX_BITS\n#define INDEX_BITS 64\n{source}"
    with warnings.catch_warnings():  # PyOpenCL warns of any log, and Intel's runtime always has one
        warnings.simplefilter("ignore", cl.CompilerWarning)
        return cl.Program(queue.context, source).build(options, [queue.device])


def _check_fit(program: Any, device: Any) -> None:
    for kernel in program.all_kernels():
        items = kernel.get_work_group_info(_LIMITS.COMPILE_WORK_GROUP_SIZE, device)[0]
        most_items = kernel.get_work_group_info(_LIMITS.WORK_GROUP_SIZE, device)
        local_bytes = kernel.get_work_group_info(_LIMITS.LOCAL_MEM_SIZE, device)
        if items > most_items or local_bytes > device.local_mem_size:
            raise UnsupportedError(
                f"{kernel.function_name} needs groups of {items} and {local_bytes} bytes of local "
                f"memory, but {device.name.strip()} allows it {most_items} and "
                f"{device.local_mem_size}"
            )


def build_if_it_fits(queue: Any, source: str, group_size: int = 1) -> Any:
    """The gpu schedule's program, or None. A function's limits are known only once it is built."""
    if queue.device.max_work_group_size < group_size:
        return None
    try:
        program = build_program(queue, source, "gpu")
        _check_fit(program, queue.device)
    except UnsupportedError:
        return None
    except cl.Error:  # some compilers refuse a function with too much local memory
        if queue.device.local_mem_size < _PLANNED_LOCAL_BYTES:
            return None
        raise
    return program


class _Function:
    """Sets numbers only when they change, since that is most of a small launch's cost."""

    def __init__(self, kernel: Any, width: int) -> None:
        self.kernel = kernel
        self._size_type = np.int32 if width == 32 else np.int64
        self._numbers: tuple[list[int], Shape] | None = None

    def set_arguments(
        self, buffers: tuple[Place, ...], regions: list[Region], sizes: Shape
    ) -> None:
        set_argument, starts = self.kernel.set_arg, []
        for number, (slot, offset, size) in enumerate(buffers):
            memory, start = regions[slot]
            set_argument(2 * number, memory)
            starts.append((start + offset) // size)
        if (starts, sizes) != self._numbers:
            for number, start in enumerate(starts):
                set_argument(2 * number + 1, np.uint64(start))
            for number, size in enumerate(sizes, start=2 * len(starts)):
                set_argument(number, self._size_type(size))
            self._numbers = starts, sizes


class OpenCLKernel(Kernel):
    def __init__(
        self,
        signature: Signature,
        plan: Callable[[Call], None],
        source: str,
        queue: Any,
        schedule: str | None = None,
    ) -> None:
        device = queue.device
        if schedule == "fallback":
            schedule, self.falls_back = "gpu", True
        self._shares_memory = bool(device.type & cl.device_type.CPU)
        if schedule is None:
            suits = "cpu" if self._shares_memory else "gpu"
            schedule = suits if suits in signature.schedules else signature.schedules[0]
        if schedule not in signature.schedules:
            has = " or ".join(signature.schedules)
            raise ValueError(f"{signature.name} has no {schedule!r} schedule: use {has}")
        super().__init__(
            signature, plan, source, schedule, device.name.strip(), device.max_compute_units
        )
        self._claim("OpenCL")
        self.queue = queue
        self._context = queue.context
        self._largest_buffer = device.max_mem_alloc_size
        unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self._unordered = bool(queue.properties & unordered)
        self._require(signature.extension)
        self._program = self._build()
        self._functions: dict[str, Any] = {}
        self._prototypes: dict[Any, Any] = {}
        self._workspace: Any = None
        # The flag is zero between calls. Unchecked calls get one that nobody reads.
        self._flag_value = np.zeros(1, np.int32)
        self._flag, self._unread_flag = (
            cl.Buffer(self._context, _MEMORY.COPY_HOST_PTR, hostbuf=self._flag_value)
            for _ in range(2)
        )

    def _build(self) -> Any:
        if self.schedule == "cpu":
            return build_program(self.queue, self.source, "cpu")
        if not self.falls_back and (
            program := build_if_it_fits(self.queue, self.source, self.signature.group_size)
        ):
            return program
        self.falls_back = True
        program = build_program(self.queue, self.source, "fallback")
        _check_fit(program, self.queue.device)
        return program

    def _require(self, extension: str | None) -> None:
        if extension and extension not in self.queue.device.extensions.split():
            raise UnsupportedError(
                f"{self.signature.name} needs {extension}, which {self.device_name} lacks"
            )

    def _fit(self, what: str, size: int) -> None:
        if size > self._largest_buffer:
            raise ValueError(
                f"{self.signature.name}: {what} takes {size:,} bytes, but {self.device_name} "
                f"allows {self._largest_buffer:,} bytes in one buffer: split the call"
            )

    def _device_operand(self, array: Any, stream: Any) -> Operand:
        if not isinstance(array, cl_array.Array):
            kind = type(array).__name__
            raise TypeError(f"{self.signature.name} takes NumPy and PyOpenCL arrays, not {kind}")
        if array.context is not self._context and array.context != self._context:
            raise ValueError(f"{self.signature.name}: an array is in another OpenCL context")
        if array.offset % array.dtype.itemsize:
            raise ValueError(f"{self.signature.name}: an array's offset splits an element")
        memory = array.base_data if array.size else self._unread_flag  # an empty array has none
        return Operand(array, array.shape, array.strides, array.dtype, memory, array.offset)

    def _stream(self, stream: Any, arrays: Sequence[Any]) -> Any:
        if stream is not None:
            raise TypeError("stream= is for CUDA: an OpenCL kernel runs on its own .queue")
        return self.queue

    def _bind(self, call: Call) -> Any:
        for tensor, shape in zip(self.signature.outputs, call.output_shapes, strict=True):
            self._fit(tensor.name, math.prod(shape) * tensor.size)
        self._fit("the workspace", call.workspace_bytes)
        return [
            (
                self._function(launch),
                (launch.groups * launch.function.group_size,),
                (launch.function.group_size,),
                launch.buffers,
                launch.sizes,
            )
            for launch in call.launches
        ]

    def _function(self, launch: Launch) -> Any:
        function: Function = launch.function
        if function.symbol not in self._functions:
            self._require(function.extension)
            kernel = cl.Kernel(self._program, function.symbol)
            self._functions[function.symbol] = _Function(kernel, function.width)
        return self._functions[function.symbol]

    def _empty(self, shape: Shape, dtype: np.dtype[Any], like: Operand, stream: Any) -> Operand:
        # Copying a prototype's description is several times quicker than making a new one.
        key = (shape, dtype, like.array.allocator)
        if (prototype := self._prototypes.get(key)) is None:
            if len(self._prototypes) >= CACHED_PLANS:
                self._prototypes.clear()
            prototype = cl_array.Array(self.queue, shape, dtype, allocator=key[2], data=self._flag)
            self._prototypes[key] = prototype
        array = cl_array.empty_like(prototype)
        return Operand(array, shape, array.strides, dtype, array.base_data or self._unread_flag)

    def _own_workspace(self, size: int, stream: Any) -> Region:
        if size and (self._workspace is None or self._workspace.size < size):
            self._workspace = cl.Buffer(self._context, _MEMORY.READ_WRITE, size)
        return self._workspace, 0

    def _borrow(self, host: np.ndarray[Any, Any], read: bool, written: bool) -> Region:
        if not host.size:
            return None, 0
        self._fit("an input", host.size)
        access = _MEMORY.READ_WRITE if written else _MEMORY.READ_ONLY
        if self._shares_memory or read:
            filling = _MEMORY.USE_HOST_PTR if self._shares_memory else _MEMORY.COPY_HOST_PTR
            return cl.Buffer(self._context, access | filling, hostbuf=host), 0
        return cl.Buffer(self._context, access, host.size), 0

    def _give_back(self, region: Region, host: np.ndarray[Any, Any]) -> None:
        if self._shares_memory:
            read = cl.map_flags.READ
            mapped, _ = cl.enqueue_map_buffer(self.queue, region[0], read, 0, host.shape, np.uint8)
            mapped.base.release(self.queue).wait()
        else:
            cl.enqueue_copy(self.queue, host, region[0])

    def _to_host(self, operand: Operand) -> np.ndarray[Any, Any]:
        if operand.memory is None:
            return np.asarray(operand.array)
        raw = np.empty(operand.bytes_spanned, np.uint8)
        cl.enqueue_copy(self.queue, raw, operand.memory, src_offset=operand.offset)
        return from_bytes(operand, raw)

    def _launch(
        self,
        prepared: Prepared,
        regions: list[Region],
        operands: list[Operand],
        check: Check,
        wait: bool,
        stream: Any,
    ) -> bool:
        queue = self.queue
        regions.append((self._flag if check else self._unread_flag, 0))
        pending = [
            event for item in operands if item.memory is not None for event in item.array.events
        ]
        last = None
        for function, global_size, group_size, buffers, sizes in prepared.launches:
            function.set_arguments(buffers, regions, sizes)
            last = cl.enqueue_nd_range_kernel(
                queue, function.kernel, global_size, group_size, None, pending
            )
            pending = []
            if self._unordered:
                cl.enqueue_barrier(queue)
        if last is None:
            return False
        for operand in operands[len(self.signature.inputs) :]:
            if operand.memory is not None:
                operand.array.events[:] = [last]  # which itself waited for the earlier ones
        if not check:
            if wait:
                last.wait()
            return False
        cl.enqueue_copy(queue, self._flag_value, self._flag)
        if not self._flag_value[0]:
            return False
        cl.enqueue_copy(queue, self._flag, np.zeros(1, np.int32))
        return True
