# SPDX-License-Identifier: MIT
"""The driver calls through cuda-bindings, with which no call need block the host."""

from __future__ import annotations

import ctypes
import itertools
import struct
import sys
import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from ._opsmith_drivers import OLD_DRIVER, PER_THREAD_STREAM, Driver, Launcher, checked
from ._opsmith_forks import inherited

_KEPT_ARRAY_BYTES = 256 << 20
_NOT_TRIED = -1  # in place of a status
_primary_contexts: set[int] = set()  # those that are retained for good


class _Owned:
    """A driver handle that is released with this object, unless it has been taken."""

    def __init__(self, handle: Any, release: Callable[[Any], object]) -> None:
        self.handle, self._release = handle, release

    def __int__(self) -> int:
        return int(self.handle)

    def take(self) -> Any:
        handle, self.handle = self.handle, None
        return handle

    def __del__(
        self, forked: set[str] = inherited, is_exiting: Callable[[], bool] = sys.is_finalizing
    ) -> None:
        # A forked child has no context to release it in, and an exit releases everything.
        if self.handle is not None and "CUDA" not in forked and not is_exiting():
            self._release(self.take())


class _Thread(threading.local):
    had_context = False  # at its last launch


class _Context:
    """Apart from its driver, so that what the driver keeps does not keep the driver."""

    def __init__(self, cuda: Any, handle: Any, may_stay: bool) -> None:
        self._cuda, self.handle, self._may_stay = cuda, handle, may_stay
        self.thread = _Thread()

    def __enter__(self) -> None:
        checked(self._cuda.cuCtxPushCurrent(self.handle))

    def __exit__(self, *error: object) -> None:
        self._cuda.cuCtxPopCurrent()

    def is_current(self) -> bool:
        """A thread with no context is given this one, if it may stay."""
        current = int(checked(self._cuda.cuCtxGetCurrent()))
        if not current and self._may_stay:
            checked(self._cuda.cuCtxSetCurrent(self.handle))
            return True
        return current == int(self.handle)

    def freeing(self, free: Callable[[Any], object]) -> Callable[[Any], None]:
        def once_idle(handle: Any) -> None:
            with self:
                self._cuda.cuCtxSynchronize()  # a kernel may still be using it
                free(handle)

        return once_idle


class BindingsDriver(Driver):
    def __init__(self, device: int | None = None) -> None:
        from cuda.bindings import driver as cuda

        self._cuda = cuda
        checked(cuda.cuInit(0))
        self.version = checked(cuda.cuDriverGetVersion())
        if self.version < 13000:
            raise RuntimeError(OLD_DRIVER.format(13))
        context = checked(cuda.cuCtxGetCurrent())
        if device is None and int(context):
            found = checked(cuda.cuCtxGetDevice())
        else:
            found = checked(cuda.cuDeviceGet(device or 0))
            context = checked(cuda.cuDevicePrimaryCtxRetain(found))
            _primary_contexts.add(int(context))
        super().__init__(int(checked(cuda.cuCtxGetId(context))))
        # CUDA's runtime gives this one to a thread that has none, so it may be left current.
        self._is_usual = int(found) == 0 and int(context) in _primary_contexts
        self._context = _Context(cuda, context, may_stay=self._is_usual)
        self._is_alone = checked(cuda.cuDeviceGetCount()) == 1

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
        return self._is_usual and current in (0, int(self._context.handle))

    def __enter__(self) -> None:
        self._context.__enter__()

    def __exit__(self, *error: object) -> None:
        self._context.__exit__()

    def load(self, source: str, name: str) -> Any:
        module = checked(self._cuda.cuModuleLoadData(self.compile(source, name)))
        return _Owned(module, self._context.freeing(self._cuda.cuModuleUnload))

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

    def bound(self, launches: Sequence[Any], slots: int) -> Launcher:
        """The arguments stay in one block of words, of which a call rewrites only the pointers."""
        places = [(slot, 0) for slot in range(slots)]
        places += {(x.slot % slots, x.offset) for *_, own, _ in launches for x in own if x.offset}
        words = array("q", [0] * len(places) + [size for *_, sizes in launches for size in sizes])
        free_words, steps = itertools.count(len(places)), []
        for (handle, _), groups, group_size, buffers, sizes in launches:
            own = [places.index((x.slot % slots, x.offset)) for x in buffers]
            own += [next(free_words) for _ in sizes]
            table = array("Q", [words.buffer_info()[0] + 8 * word for word in own])
            steps.append((handle, groups, group_size, table.buffer_info()[0], table))
        inner_places = [(word, *place) for word, place in enumerate(places) if word >= slots]
        write_addresses = struct.Struct(f"{slots}Q").pack_into
        launch, context, thread = self._cuda.cuLaunchKernel, self._context, self._context.thread

        def launch_all(addresses: Sequence[int], stream: int) -> None:
            write_addresses(words, 0, *addresses)
            for word, slot, offset in inner_places:
                words[word] = addresses[slot] + offset
            for handle, groups, group_size, table, _ in steps:
                status = _NOT_TRIED
                if thread.had_context:  # any other refuses the function, so we need not ask
                    (status,) = launch(handle, groups, 1, 1, group_size, 1, 1, 0, stream, table, 0)
                if status:
                    launch_in_context(handle, groups, 1, 1, group_size, 1, 1, 0, stream, table, 0)

        def launch_in_context(*arguments: Any) -> None:
            thread.had_context = context.is_current()
            with nullcontext() if thread.had_context else context:
                checked(launch(*arguments))

        return launch_all

    def allocate(self, size: int) -> Any:
        return self._freed_once_idle(checked(self._cuda.cuMemAlloc(size)))

    def _freed_once_idle(self, address: Any) -> _Owned:
        return _Owned(address, self._context.freeing(self._cuda.cuMemFree))

    def allocate_array(self, size: int, stream: int) -> Any:
        if not self.has_pool:
            with _despite_captures():
                return self.allocate(size)
        return self._freed_once_idle(self._from_pool(size, stream, _KEPT_ARRAY_BYTES))

    def _from_pool(self, size: int, stream: int, kept_bytes: int) -> Any:
        pool = _pool(self.ordinal, kept_bytes)
        with _despite_captures():
            return checked(self._cuda.cuMemAllocFromPoolAsync(size, pool, stream))

    def free_on(self, stream: int, arrays: list[Any]) -> None:
        if self.has_pool:
            with _despite_captures():
                for memory in arrays:
                    self._cuda.cuMemFreeAsync(memory.take(), stream)
        super().free_on(stream, arrays)

    def free_after_all(self, arrays: list[Any]) -> None:
        """On a stream of its own, so that none of the caller's is held up."""
        apart = self._cuda.CUstream_flags.CU_STREAM_NON_BLOCKING
        stream = checked(self._cuda.cuStreamCreate(apart))
        try:
            self.order_after_all(stream)
            self.free_on(stream, arrays)
        finally:
            self._cuda.cuStreamDestroy(stream)  # its work still runs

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
        memory.owner = _Owned(host, self._context.freeing(cuda.cuMemFreeHost))
        words = np.frombuffer(memory, np.int32)
        words[:] = 0
        return words, int(checked(cuda.cuMemHostGetDevicePointer(host, 0)))

    def allocate_on(self, stream: int, size: int) -> Any:
        def free(address: Any) -> None:
            with self, _despite_captures():
                self._cuda.cuMemFreeAsync(address, stream)

        return _Owned(self._from_pool(size, stream, 2**64 - 1), free)

    def _new_event(self) -> _Owned:
        untimed = self._cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING
        return _Owned(checked(self._cuda.cuEventCreate(untimed)), self._cuda.cuEventDestroy)

    def _recorded(self, stream: int) -> _Owned:
        event = self._new_event()
        checked(self._cuda.cuEventRecord(event.handle, stream))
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

    def order_after_all(self, stream: int) -> None:
        event = self._new_event()
        checked(self._cuda.cuCtxRecordEvent(self._context.handle, event.handle))
        checked(self._cuda.cuStreamWaitEvent(stream, event.handle, 0))

    def is_capturing(self, stream: int) -> bool:
        if not stream:  # the default stream cannot be captured
            return False
        if stream != PER_THREAD_STREAM and self._context.thread.had_context:
            failure, status = self._cuda.cuStreamIsCapturing(stream)
            if not failure:
                return bool(status)
        with self:
            return bool(checked(self._cuda.cuStreamIsCapturing(stream)))

    def is_usable(self, stream: int) -> bool:
        """While a blocking stream is captured, any use of the default one would spoil that."""
        return not any(self._cuda.cuStreamIsCapturing(stream))

    def device_of(self, address: int) -> int | None:
        if self._is_alone:
            return self.ordinal

        def attribute(name: str) -> int | None:
            key = getattr(self._cuda.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}")
            with self:
                status, value = self._cuda.cuPointerGetAttribute(key, address)
            return None if int(status) else int(value)

        device = attribute("DEVICE_ORDINAL")
        if device in (None, self.ordinal):
            return device
        is_private = attribute("MEMORY_TYPE") == int(self._cuda.CUmemorytype.CU_MEMORYTYPE_DEVICE)
        return device if is_private and not attribute("IS_MANAGED") else None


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
