"""The emulator behind the same driver interface that PyCUDA and cuda-bindings fill."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from opsmith.devices import cuda
from opsmith.devices.emulator import ptx, toolchain
from opsmith.support import support

_ALIGNMENT = 256  # as cuMemAlloc gives
_PTX_ARCHITECTURE = 90  # which takes every kernel's inline PTX
_ORDERS = ("forward", "reverse", "shuffled")
_LIBC = ctypes.CDLL(None)


class _Traffic(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in ("warp_used", "warp_moved", "block_used", "block_moved", "addresses")
    )


class Watched(ctypes.Structure):
    """As in traffic.h."""

    _fields_ = (
        ("start", ctypes.c_uint64),
        ("end", ctypes.c_uint64),
        ("reads", _Traffic),
        ("writes", _Traffic),
    )


class _Memory:
    """Exactly `size` bytes, so that ASan's red zone starts where they end."""

    def __init__(self, size: int) -> None:
        self._address, self._free = ctypes.c_void_p(), _LIBC.free
        if _LIBC.posix_memalign(
            ctypes.byref(self._address), ctypes.c_size_t(_ALIGNMENT), ctypes.c_size_t(size)
        ):
            raise MemoryError(f"the emulator cannot allocate {size:,} bytes")

    def __int__(self) -> int:
        return self._address.value or 0

    def __del__(self) -> None:
        self._free(self._address)


class EmulatorDriver(support("drivers").Driver):  # type: ignore[misc]
    name = "the CUDA emulator"
    ordinal = 0
    units = 4
    architecture = 80
    emulated = True

    def __init__(self, mode: str, is_lazy: bool = False) -> None:
        """A lazy one compiles each function when it is first launched, and the others at load."""
        super().__init__()
        self._mode, self._is_lazy = mode, is_lazy
        self._library = library = ctypes.CDLL(str(toolchain.runtime(mode)))
        self._find, self._launch = library.emulator_find, library.emulator_launch
        self._find.restype, self._launch.restype = ctypes.c_void_p, ctypes.c_char_p
        self._launch.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_size_t]

    def __enter__(self) -> None:
        """There is no context to make current."""

    def __exit__(self, *error: object) -> None:
        """Nor one to restore."""

    def order_threads(self, order: str) -> None:
        self._library.emulator_configure(_ORDERS.index(order), 0)

    @contextmanager
    def watching(self, buffers: Any, count: int, blocks: int) -> Iterator[None]:
        """Runs only some blocks of each launch, and counts their traffic to `buffers`."""
        self._library.emulator_configure(0, blocks)
        self._library.emulator_watch(buffers, ctypes.c_size_t(count))
        try:
            yield
        finally:
            self._library.emulator_watch(None, ctypes.c_size_t(0))
            self.order_threads("forward")

    def load(self, source: str, name: str) -> Callable[[str], Path]:
        """From a function's name to a library that holds it."""
        if self._mode == "ptx":
            source = ptx.as_cxx(cuda.compile_ptx(source, name, _PTX_ARCHITECTURE))
        if self._is_lazy:
            return partial(toolchain.module, source, name, self._mode)
        whole = toolchain.module(source, name, self._mode)
        return lambda symbol: whole

    def function(self, module: Callable[[str], Path], symbol: str, types: str) -> Any:
        library = module(symbol)
        entry = self._find(bytes(library), symbol.encode())
        if not entry:
            raise RuntimeError(f"{library} is damaged or lacks {symbol}: delete it")
        return symbol, entry, struct.Struct(types)

    def launch(
        self, function: Any, groups: int, group_size: int, arguments: Sequence[int], stream: int
    ) -> None:
        symbol, entry, layout = function
        sizes = struct.pack("6I", min(groups, 2**32 - 1), 1, 1, group_size, 1, 1)
        if failure := self._launch(entry, sizes, layout.pack(*arguments), layout.size):
            raise RuntimeError(f"{symbol}: {failure.decode()}")

    def allocate(self, size: int) -> _Memory:
        return _Memory(size)

    def upload(self, address: int, host: np.ndarray[Any, Any]) -> None:
        ctypes.memmove(address, host.ctypes.data, host.nbytes)

    def download(self, host: np.ndarray[Any, Any], address: int) -> None:
        ctypes.memmove(host.ctypes.data, address, host.nbytes)

    def synchronize(self, stream: int) -> None:
        """Every launch has finished by the time it returns."""

    def synchronize_all(self) -> None:
        """So there is nothing to wait for."""

    def mark(self, stream: int) -> Callable[[], bool]:
        return lambda: True

    def shared_words(self, count: int) -> tuple[np.ndarray[Any, Any], int]:
        words = np.zeros(count, np.int32)
        return words, words.ctypes.data


@cache
def emulator_driver(mode: str = "plain", is_lazy: bool = False) -> EmulatorDriver:
    return EmulatorDriver(mode, is_lazy)
