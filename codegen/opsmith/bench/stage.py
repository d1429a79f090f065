"""The device that a benchmark runs on: its memory, its clock and its plain copy."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from opsmith.api.compiling import compile as compile_kernel
from opsmith.bench.timing import Timed, wall_clock
from opsmith.devices import opencl
from opsmith.errors import UsageError
from opsmith.ops.oracle import Array
from opsmith.support import support
from opsmith.validate.guarded import Guarded, bytes_spanned

_FLUSH_BYTES = 256 << 20  # several times any GPU's last cache
_FLUSHES = 3  # keep a GPU busy while the host enqueues, so that it never idles between events

_COPY = """
__kernel void copy(__global const uint8 *from, __global uint8 *to, ulong count, ulong run)
{
    const ulong first = get_global_id(0) * run, end = min(first + run, count);
    for (ulong i = first; i < end; ++i) {
#if defined(__x86_64__) && defined(__clang__)
        __builtin_nontemporal_store(from[i], to + i);
#else
        to[i] = from[i];
#endif
    }
}
"""


def to_torch(array: Array, device: str) -> Any:
    """A copy in PyTorch's own memory, with the same strides."""
    import torch

    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    flat = bits.as_strided((bytes_spanned(array) // array.itemsize,), (1,)).to(device, copy=True)
    return flat.as_strided(bits.shape, bits.stride()).view(getattr(torch, array.dtype.name))


def from_torch(tensor: Any, dtype: np.dtype[Any]) -> Array:
    import torch

    bits = tensor.contiguous().view(getattr(torch, f"int{8 * tensor.element_size()}"))
    return np.asarray(bits.cpu().numpy()).view(dtype)


class Stage:
    """Holds a kernel's arrays on its device."""

    torch_device: str | None = "cpu"  # none where PyTorch has no such device
    peers_share_device = True

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel

    def place(self, array: Array, filled: bool = True) -> Guarded:
        return Guarded(self.kernel, array, filled)

    def as_users_hold(self, placed: Any, array: Array) -> Any:
        """For timing a call's cost on the host, which may depend on the kind of array."""
        return placed

    def time_kernel(self, run: Callable[[], object]) -> Timed:
        raise NotImplementedError

    def time_peer(self, run: Callable[[], object]) -> Timed:
        return wall_clock(run)

    def time_copy(self, size: int) -> Timed | None:
        return None

    def wait(self) -> None:
        """For all work on the device."""
        raise NotImplementedError

    def time_back_to_back(self, run: Callable[[], object], calls: int) -> Timed:
        """By the host's clock, with one wait at the end: launches count, and caches stay warm."""

        def burst() -> None:
            for _ in range(calls):
                run()
            self.wait()

        timed = wall_clock(burst)
        return lambda: timed() / calls


class _OpenCLStage(Stage):
    def __init__(self, kernel: Any) -> None:
        import pyopencl

        super().__init__(kernel)
        self._cl, self._queue = pyopencl, kernel.queue
        self._on_cpu = opencl.is_cpu(kernel.queue.device)
        self.peers_share_device = self._on_cpu

    def wait(self) -> None:
        self._queue.finish()

    def time_kernel(self, run: Callable[[], object]) -> Timed:
        cl, queue = self._cl, self._queue
        if self._on_cpu:
            return wall_clock(lambda: (run(), queue.finish()))
        flushed = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, _FLUSH_BYTES)

        def timed() -> float:
            before = cl.enqueue_fill_buffer(queue, flushed, np.uint32(0), 0, _FLUSH_BYTES)
            run()
            # Not a marker: some drivers stamp one before the work ahead of it has ended.
            after = cl.enqueue_fill_buffer(queue, flushed, np.uint32(0), 0, 4)
            after.wait()
            return float(after.profile.start - before.profile.end) * 1e-9

        return timed

    def time_copy(self, size: int) -> Timed:
        cl, queue, count = self._cl, self._queue, size // 32 + 1
        source, target = (
            cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, count * 32) for _ in "ab"
        )
        cl.enqueue_fill_buffer(queue, source, np.uint32(1), 0, count * 32)
        if not self._on_cpu:
            return self.time_kernel(lambda: cl.enqueue_copy(queue, target, source))
        # A CPU runtime's own copy uses one core.
        items, copy = 8 * queue.device.max_compute_units, _copy_kernel(queue.context)
        sizes = np.uint64(count), np.uint64(count // items + 1)
        return self.time_kernel(lambda: copy(queue, (items,), (1,), source, target, *sizes))


@cache
def _copy_kernel(context: Any) -> Any:
    import pyopencl

    return pyopencl.Program(context, _COPY).build().copy


class _NativeStage(Stage):
    def wait(self) -> None:
        pass

    def time_kernel(self, run: Callable[[], object]) -> Timed:
        return wall_clock(run)

    def time_copy(self, size: int) -> Timed:
        """As a gather of long rows in order, which is on every core and bypasses the cache."""
        keys = {"op": "gather", "shape": ["rows", 1024], "dtype": "b4"}
        copy, rows = compile_kernel(keys, "native"), np.arange(size // 4096 + 1)
        source, target = (self.place(np.ones((rows.size, 1024), np.uint32)).array for _ in "ab")
        copy(source, rows, out=target)
        return wall_clock(lambda: copy(source, rows, out=target))


class _CudaStage(Stage):
    torch_device = "cuda"

    def __init__(self, kernel: Any) -> None:
        if kernel.driver.emulated:
            raise UsageError("the emulator's speed says nothing of a GPU's, so it is not timed")
        super().__init__(kernel)

    def as_users_hold(self, placed: Any, array: Array) -> Any:
        return self.kernel.to_device(array) if array.flags.c_contiguous else placed

    def wait(self) -> None:
        with self.kernel.driver:
            self.kernel.driver.synchronize_all()

    def time_kernel(self, run: Callable[[], object]) -> Timed:
        from cuda.bindings import driver as cuda

        context, checked = self.kernel.driver, support("drivers").checked
        with context:
            flushed = context.allocate(_FLUSH_BYTES)
        with context:
            before, after = (checked(cuda.cuEventCreate(0)) for _ in range(2))

        def timed() -> float:
            with context:
                for _ in range(_FLUSHES):
                    checked(cuda.cuMemsetD32Async(int(flushed), 0, _FLUSH_BYTES // 4, 0))
                checked(cuda.cuEventRecord(before, 0))
                run()
                checked(cuda.cuEventRecord(after, 0))
                checked(cuda.cuEventSynchronize(after))
                return float(checked(cuda.cuEventElapsedTime(before, after))) * 1e-3

        return timed

    def time_peer(self, run: Callable[[], object]) -> Timed:
        return self.time_kernel(run)  # PyTorch's default stream is CUDA's

    def time_copy(self, size: int) -> Timed:
        from cuda.bindings import driver as cuda

        source, target = (self.kernel.to_device(np.ones(size + 1, np.uint8)) for _ in "ab")
        return self.time_kernel(
            lambda: support("drivers").checked(
                cuda.cuMemcpyDtoDAsync(target.address, source.address, size, 0)
            )
        )


class _WebGPUStage(Stage):
    """By the host's clock, since `wgpu` does not say how long a device's ticks are."""

    torch_device = None

    def __init__(self, kernel: Any) -> None:
        super().__init__(kernel)
        self._word = kernel.to_device(np.zeros(1, np.int32))

    def wait(self) -> None:
        self._word.get()

    def time_kernel(self, run: Callable[[], object]) -> Timed:
        return self.time_back_to_back(run, 1)

    def time_copy(self, size: int) -> Timed:
        device, words = self.kernel.device, size // 4 + 1
        source, target = (self.kernel.to_device(np.ones(words, np.int32)).buffer for _ in "ab")

        def copy() -> None:
            encoder = device.create_command_encoder()
            encoder.copy_buffer_to_buffer(source, 0, target, 0, source.size)
            device.queue.submit([encoder.finish()])

        return self.time_kernel(copy)


def stage_for(kernel: Any) -> Stage:
    if hasattr(kernel, "adapter"):
        return _WebGPUStage(kernel)
    if hasattr(kernel, "queue"):
        return _OpenCLStage(kernel)
    return _CudaStage(kernel) if hasattr(kernel, "driver") else _NativeStage(kernel)


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None
