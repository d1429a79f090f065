# SPDX-License-Identifier: MIT
"""The driver calls through cuda-bindings, with which no call need block the host."""

from __future__ import annotations

import ctypes
import itertools
import os
import sys
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np

from ._opsmith_drivers import OLD_DRIVER, Driver, checked

_KEPT_ARRAY_BYTES = 256 << 20


class _Owned:
    """A driver handle that is released with this object."""

    def __init__(self, handle: Any, release: Callable[[Any], object]) -> None:
        self.handle, self.release, self._process = handle, release, os.getpid()

    def __int__(self) -> int:
        return int(self.handle)

    def __del__(self, process: Callable[[], int] = os.getpid) -> None:
        if process() == self._process:  # a forked child has no context to release it in
            self.release(self.handle)


class BindingsDriver(Driver):
    def __init__(self, device: int | None = None) -> None:
        from cuda.bindings import driver as cuda

        super().__init__()
        self._cuda = cuda
        self._unfreed: list[Any] = []
        checked(cuda.cuInit(0))
        self.version = checked(cuda.cuDriverGetVersion())
        if self.version < 13000:
            raise RuntimeError(OLD_DRIVER.format(13))
        self._context = checked(cuda.cuCtxGetCurrent())
        self._is_borrowed = device is None and bool(int(self._context))
        if self._is_borrowed:
            found = checked(cuda.cuCtxGetDevice())
        else:
            found = checked(cuda.cuDeviceGet(device or 0))
            self._context = checked(cuda.cuDevicePrimaryCtxRetain(found))

        def attribute(name: str) -> int:
            key = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(checked(cuda.cuDeviceGetAttribute(key, found)))

        self.ordinal = int(found)
        self.name = checked(cuda.cuDeviceGetName(256, found)).partition(b"\0")[0].decode()
        self.units = attribute("MULTIPROCESSOR_COUNT")
        major, minor = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
        self.architecture = major * 10 + minor
        self.has_pool = bool(attribute("MEMORY_POOLS_SUPPORTED"))

    def is_default(self) -> bool:
        current = int(checked(self._cuda.cuCtxGetCurrent()))
        # A context of the caller's may have been destroyed, and its handle used again.
        return not self._is_borrowed and self.ordinal == 0 and current in (0, int(self._context))

    def __enter__(self) -> None:
        checked(self._cuda.cuCtxPushCurrent(self._context))

    def __exit__(self, *error: object) -> None:
        self._cuda.cuCtxPopCurrent()

    def load(self, source: str, name: str) -> Any:
        cubin = self.compile(source, name)
        return _Owned(
            checked(self._cuda.cuModuleLoadData(cubin)), self._freeing(self._cuda.cuModuleUnload)
        )

    def function(self, module: Any, symbol: str, types: str) -> Any:
        kinds = {"P": ctypes.c_void_p, "i": ctypes.c_int32, "q": ctypes.c_int64}
        handle = checked(self._cuda.cuModuleGetFunction(module.handle, symbol.encode()))
        return handle, tuple(kinds[letter] for letter in types)

    def launch(
        self, function: Any, groups: int, group_size: int, arguments: Sequence[int], stream: int
    ) -> None:
        handle, types = function
        sizes = (groups, 1, 1, group_size, 1, 1)
        checked(self._cuda.cuLaunchKernel(handle, *sizes, 0, stream, (tuple(arguments), types), 0))

    def bound(self, launches: Sequence[Any]) -> Callable[[Sequence[int], int], None]:
        """The arguments stay in one block of words, of which a call rewrites only the pointers."""
        places = list(dict.fromkeys(place[:2] for *_, buffers, _ in launches for place in buffers))
        words = array("q", [0] * len(places) + [size for *_, sizes in launches for size in sizes])
        free_words, steps = itertools.count(len(places)), []
        for (handle, _), groups, group_size, buffers, sizes in launches:
            own = [places.index(x[:2]) for x in buffers] + [next(free_words) for _ in sizes]
            table = array("Q", [words.buffer_info()[0] + 8 * word for word in own])
            steps.append((handle, groups, group_size, table.buffer_info()[0], table))
        pointers = [(word, *place) for word, place in enumerate(places)]
        launch, current = self._cuda.cuLaunchKernel, self._cuda.cuCtxGetCurrent
        context = int(self._context)

        def enqueue(addresses: Sequence[int], stream: int) -> None:
            for word, slot, offset in pointers:
                words[word] = addresses[slot] + offset
            for handle, groups, group_size, table, _ in steps:
                checked(launch(handle, groups, 1, 1, group_size, 1, 1, 0, stream, table, 0))

        def launch_all(addresses: Sequence[int], stream: int) -> None:
            if int(checked(current())) == context:
                enqueue(addresses, stream)
            else:
                with self:
                    enqueue(addresses, stream)

        return launch_all

    def allocate(self, size: int) -> Any:
        return _Owned(checked(self._cuda.cuMemAlloc(size)), self._freeing(self._cuda.cuMemFree))

    def allocate_array(self, size: int) -> Any:
        if not self.has_pool:
            return self.allocate(size)
        address = self._cuda.cuMemAllocFromPoolAsync(
            size, _pool(self.ordinal, _KEPT_ARRAY_BYTES), 0
        )
        return _Owned(checked(address), self._free_in_order)

    def free_when_idle(self, memory: Any) -> None:
        memory.release = self._freeing(self._cuda.cuMemFree)

    def _free_in_order(
        self, address: Any, is_exiting: Callable[[], bool] = sys.is_finalizing
    ) -> None:
        if is_exiting():
            return
        self._unfreed.append(address)
        with self, _despite_captures(), suppress(IndexError):
            # While a blocking stream is captured, any use of the default one would spoil that.
            is_usable = not int(self._cuda.cuStreamIsCapturing(0)[0])
            while is_usable and self._unfreed:  # another thread may yet take the last
                self._cuda.cuMemFreeAsync(self._unfreed.pop(), 0)

    def upload(self, address: int, host: np.ndarray[Any, Any]) -> None:
        checked(self._cuda.cuMemcpyHtoD(address, host.ctypes.data, host.nbytes))

    def download(self, host: np.ndarray[Any, Any], address: int) -> None:
        checked(self._cuda.cuMemcpyDtoH(host.ctypes.data, address, host.nbytes))

    def synchronize(self, stream: int) -> None:
        checked(self._cuda.cuStreamSynchronize(stream))

    def synchronize_all(self) -> None:
        checked(self._cuda.cuCtxSynchronize())

    def shared_words(self, count: int) -> tuple[np.ndarray[Any, Any], int]:
        cuda = self._cuda
        with _despite_captures():
            host = checked(cuda.cuMemHostAlloc(4 * count, cuda.CU_MEMHOSTALLOC_DEVICEMAP))
        memory: Any = (ctypes.c_int32 * count).from_address(host)
        memory.owner = _Owned(host, self._freeing(cuda.cuMemFreeHost))
        words = np.frombuffer(memory, np.int32)
        words[:] = 0
        return words, int(checked(cuda.cuMemHostGetDevicePointer(host, 0)))

    def allocate_on(self, stream: int, size: int) -> Any:
        def free(address: Any) -> None:
            with self:
                self._cuda.cuMemFreeAsync(address, stream)

        address = self._cuda.cuMemAllocFromPoolAsync(size, _pool(self.ordinal, 2**64 - 1), stream)
        return _Owned(checked(address), free)

    def _recorded(self, stream: int) -> _Owned:
        cuda = self._cuda
        untimed = cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING
        event = _Owned(checked(cuda.cuEventCreate(untimed)), cuda.cuEventDestroy)
        checked(cuda.cuEventRecord(event.handle, stream))
        return event

    def mark(self, stream: int) -> Callable[[], bool]:
        event, cuda = self._recorded(stream), self._cuda

        def has_ended() -> bool:
            with _despite_captures():
                return bool(
                    cuda.cuEventQuery(event.handle)[0] != cuda.CUresult.CUDA_ERROR_NOT_READY
                )

        return has_ended

    def order(self, first: int, then: int) -> None:
        event = self._recorded(first)
        checked(self._cuda.cuStreamWaitEvent(then, event.handle, 0))

    def is_capturing(self, stream: int) -> bool:
        return bool(int(checked(self._cuda.cuStreamIsCapturing(stream))))

    def device_of(self, address: int) -> int | None:
        def attribute(name: str) -> int | None:
            key = getattr(self._cuda.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}")
            status, value = self._cuda.cuPointerGetAttribute(key, address)
            return None if int(status) else int(value)

        device = attribute("DEVICE_ORDINAL")
        if device in (None, self.ordinal):
            return device
        is_private = attribute("MEMORY_TYPE") == int(self._cuda.CUmemorytype.CU_MEMORYTYPE_DEVICE)
        return device if is_private and not attribute("IS_MANAGED") else None

    def _freeing(self, free: Callable[[Any], object]) -> Callable[[Any], None]:
        def once_idle(handle: Any) -> None:
            with self:
                self._cuda.cuCtxSynchronize()  # a kernel may still be using it
                free(handle)

        return once_idle


@contextmanager
def _despite_captures() -> Iterator[None]:
    """For a call that is safe, but that CUDA forbids while any stream is being captured."""
    from cuda.bindings import driver as cuda

    relaxed = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    before = checked(cuda.cuThreadExchangeStreamCaptureMode(relaxed))
    try:
        yield
    finally:
        cuda.cuThreadExchangeStreamCaptureMode(before)


@cache
def _pool(ordinal: int, kept_bytes: int) -> Any:
    """Memory for every kernel on a device. The default pool would give it all back at each wait."""
    from cuda.bindings import driver as cuda

    settings = cuda.CUmemPoolProps()
    settings.allocType = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    settings.location.type = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    settings.location.id = ordinal
    threshold = cuda.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    with _despite_captures():
        pool = checked(cuda.cuMemPoolCreate(settings))
        checked(cuda.cuMemPoolSetAttribute(pool, threshold, cuda.cuuint64_t(kept_bytes)))
    return pool
