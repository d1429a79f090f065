"""The emulator behind the same driver interface that PyCUDA and cuda-bindings fill."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from opsmith.devices.emulator import toolchain

_ALIGNMENT = 256  # as cuMemAlloc gives


class _Memory:
    def __init__(self, size: int) -> None:
        self._bytes = np.empty(size + _ALIGNMENT, np.uint8)
        self._address = -(-self._bytes.ctypes.data // _ALIGNMENT) * _ALIGNMENT

    def __int__(self) -> int:
        return int(self._address)


class EmulatorDriver:
    name = "the CUDA emulator"
    ordinal = 0
    units = 4
    architecture = 80
    emulated = True

    def __init__(self) -> None:
        library = ctypes.CDLL(str(toolchain.runtime()))
        self._find, self._launch = library.emulator_find, library.emulator_launch
        self._find.restype, self._launch.restype = ctypes.c_void_p, ctypes.c_char_p
        self._launch.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_size_t]

    def __enter__(self) -> None:
        """There is no context to make current."""

    def __exit__(self, *error: object) -> None:
        """Nor one to restore."""

    def load(self, source: str, name: str) -> bytes:
        return bytes(toolchain.module(source, name))

    def function(self, module: bytes, symbol: str, types: str) -> Any:
        entry = self._find(module, symbol.encode())
        if not entry:
            raise RuntimeError(f"{module.decode()} is damaged or lacks {symbol}: delete it")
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


@cache
def emulator_driver() -> EmulatorDriver:
    return EmulatorDriver()
