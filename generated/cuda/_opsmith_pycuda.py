# SPDX-License-Identifier: MIT
"""The driver calls through PyCUDA."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from ._opsmith_drivers import Driver, Launcher, has_nvrtc


@cache
def _primary_context(ordinal: int) -> Any:
    """Kept for good: when PyCUDA collects a primary context, it leaves it current."""
    import pycuda.driver as cuda

    return cuda.Device(ordinal).retain_primary_context()


class PyCudaDriver(Driver):
    def __init__(self, device: int | None = None) -> None:
        import pycuda.driver as cuda

        cuda.init()
        self._cuda = cuda
        current = cuda.Context.get_current() if device is None else None
        try:  # PyCUDA knows only its own contexts, but this sees another library's device too
            found = cuda.Context.get_device() if device is None else cuda.Device(device)
        except cuda.LogicError:
            found = cuda.Device(device or 0)
        self.ordinal = next(n for n in range(cuda.Device.count()) if cuda.Device(n) == found)
        self._context = current or _primary_context(self.ordinal)
        super().__init__(None if current else self.ordinal)
        self.name, self.version = found.name(), cuda.get_driver_version()
        self.units = found.get_attribute(cuda.device_attribute.MULTIPROCESSOR_COUNT)
        major, minor = found.compute_capability()
        self.architecture = major * 10 + minor

    def __enter__(self) -> None:
        self._context.push()

    def __exit__(self, *error: object) -> None:
        self._cuda.Context.pop()

    def load(self, source: str, name: str) -> Any:
        if has_nvrtc():
            return self._cuda.module_from_buffer(self.compile(source, name))
        from pycuda.compiler import compile as with_nvcc

        cubin = with_nvcc(source, no_extern_c=True, arch=f"sm_{self.architecture}")
        return self._cuda.module_from_buffer(cubin)

    def function(self, module: Any, symbol: str, types: str) -> Any:
        return module.get_function(symbol), struct.Struct(types).pack

    def launch(
        self, function: Any, groups: int, group_size: int, arguments: Sequence[int], stream: int
    ) -> None:
        # PyCUDA cannot launch on a stream given by its handle, so the order is kept by waiting.
        if stream:
            self.synchronize(stream)
        handle, pack = function
        # Its public call also sets the block's shape, which takes a second driver call.
        handle._launch_kernel((groups, 1, 1), (group_size, 1, 1), pack(*arguments), 0, None)
        if stream:
            self.synchronize(stream)

    def bound(self, launches: Sequence[Any], slots: int) -> Launcher:
        """A context cannot be left current, since PyCUDA would then abort at exit."""
        with_push, current = super().bound(launches, slots), self._cuda.Context.get_current

        def launch_all(addresses: Sequence[int], stream: int) -> None:
            if not stream and current() == self._context:
                # Another library may have changed the context unseen. The first launch then fails.
                with suppress(self._cuda.LogicError):
                    return self.launch_each(launches, addresses, stream)
            return with_push(addresses, stream)

        return launch_all

    def allocate(self, size: int) -> Any:
        return self._cuda.mem_alloc(size)

    def upload(self, address: int, host: np.ndarray[Any, Any]) -> None:
        self._cuda.memcpy_htod(address, host)

    def download(self, host: np.ndarray[Any, Any], address: int) -> None:
        self._cuda.memcpy_dtoh(host, address)

    def synchronize(self, stream: int) -> None:
        self.synchronize_all()

    def synchronize_all(self) -> None:
        self._cuda.Context.synchronize()

    def shared_words(self, count: int) -> tuple[np.ndarray[Any, Any], int]:
        mapped = self._cuda.host_alloc_flags.DEVICEMAP
        words = self._cuda.pagelocked_zeros(count, np.int32, mem_flags=mapped)
        return words, int(words.base.get_device_pointer())

    def mark(self, stream: int) -> Callable[[], bool]:
        event = self._cuda.Event(self._cuda.event_flags.DISABLE_TIMING)
        event.record()
        return lambda: bool(event.query())
