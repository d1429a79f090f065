# SPDX-License-Identifier: MIT
"""The few CUDA driver calls that stubs need, and compiling with NVRTC."""

from __future__ import annotations

import importlib.util
import threading
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._opsmith_forks import claim

OLD_DRIVER = "the NVIDIA driver is too old for CUDA {}: update it (13 needs release 580)"
LEGACY_STREAM = 1  # how the array interface and DLPack name the default stream
PER_THREAD_STREAM = 2  # which names a different stream in each thread

Launcher = Callable[[Sequence[int], int], None]


@dataclass(eq=False)
class Spares:
    """What arrays have let go of."""

    # By their stream and their size.
    addresses: dict[tuple[int | None, int], list[int]] = field(default_factory=dict)
    weight: int = 0  # about their bytes
    # Of those and of live arrays, by address. An array that held its own could not hand it on:
    # the collector finalises everything in a cycle.
    memory: dict[int, Any] = field(default_factory=dict)
    # The collector may drop an array while its thread holds this.
    lock: AbstractContextManager[Any] = field(default_factory=threading.RLock)


_spares: weakref.WeakValueDictionary[Any, Spares] = weakref.WeakValueDictionary()


class Driver(ABC):
    """One device and its context, which is current inside `with driver:`.

    A stream is a CUstream as an integer, and 0 is the default stream.
    """

    name: str
    ordinal: int
    units: int
    architecture: int  # 90 for sm_90
    version: int  # 13000 for CUDA 13.0
    emulated = False
    has_pool = False  # `allocate_on` works

    def __init__(self, context: int | None = None) -> None:
        """Each stub may open a driver, so those that name one context share their spares.

        A context's handle is no name for it, since a later context may have the same.
        """
        self.spares = Spares()
        if context is not None:
            self.spares = _spares.setdefault((type(self), context), self.spares)
        self.kept: deque[tuple[Callable[[], bool], object]] = deque()

    def compile(self, source: str, name: str) -> bytes:
        return compile_cubin(source, name, self.architecture)[0]

    def is_default(self) -> bool:
        """Whether one that is opened now, with no device named, is sure to have this context."""
        return False

    @abstractmethod
    def __enter__(self) -> None: ...

    @abstractmethod
    def __exit__(self, *error: object) -> None: ...

    @abstractmethod
    def load(self, source: str, name: str) -> Any:
        """Compiles a module and loads it."""

    @abstractmethod
    def function(self, module: Any, symbol: str, types: str) -> Any:
        """`types` has a `struct` letter for each parameter."""

    @abstractmethod
    def launch(
        self, function: Any, groups: int, group_size: int, arguments: Sequence[int], stream: int
    ) -> None: ...

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """Memory that lasts as long as the returned object, whose `int()` is the address."""

    @abstractmethod
    def upload(self, address: int, host: np.ndarray[Any, Any]) -> None: ...

    @abstractmethod
    def download(self, host: np.ndarray[Any, Any], address: int) -> None: ...

    @abstractmethod
    def synchronize(self, stream: int) -> None: ...

    @abstractmethod
    def synchronize_all(self) -> None: ...

    @abstractmethod
    def shared_words(self, count: int) -> tuple[np.ndarray[Any, Any], int]:
        """Zeros that the host reads and kernels write with no copy, and their device address."""

    @abstractmethod
    def mark(self, stream: int) -> Callable[[], bool]:
        """A test of whether the work that is now on the stream has ended."""

    def launch_each(self, launches: Sequence[Any], addresses: Sequence[int], stream: int) -> None:
        """Each launch is a function, a number of groups, their size, its buffers and its sizes."""
        for function, groups, group_size, buffers, sizes in launches:
            pointers = [addresses[slot] + offset for slot, offset, _ in buffers]
            self.launch(function, groups, group_size, (*pointers, *sizes), stream)

    def bound(self, launches: Sequence[Any], slots: int) -> Launcher:
        """A function of each slot's address and a stream, which launches these in this context.

        Only one thread may call it at a time.
        """

        def launch_all(addresses: Sequence[int], stream: int) -> None:
            with self:
                self.launch_each(launches, addresses, stream)

        return launch_all

    def allocate_array(self, size: int, stream: int) -> Any:
        """As `allocate`, but where it can, it is made in the stream's order."""
        return self.allocate(size)

    def free_on(self, stream: int, arrays: list[Any]) -> None:
        """Frees memory from `allocate_array` after the stream's work. With no pool, that waits."""
        arrays.clear()

    def free_after_all(self, arrays: list[Any]) -> None:
        """The same, after the work of every stream. It spoils any capture."""
        arrays.clear()

    def allocate_on(self, stream: int, size: int) -> Any:
        """As `allocate`, but it is made and freed in the stream's order, with no wait."""
        raise NotImplementedError

    def order(self, first: int, then: int) -> None:
        """Makes later work on one stream wait for the work that is now on another."""
        self.synchronize(first)

    def order_after_all(self, stream: int) -> None:
        """The same for the work that is now on every stream. It spoils any capture."""
        self.synchronize_all()

    def is_capturing(self, stream: int) -> bool:
        """The context need not be current."""
        return False

    def is_usable(self, stream: int) -> bool:
        """For work that is no part of a capture."""
        return True

    def device_of(self, address: int) -> int | None:
        """None if it is not known, or if every device can reach it. No context need be current."""
        return None

    def keep(self, arrays: object, stream: int) -> None:
        """Keeps arrays alive, or their owner could reuse memory that a kernel has yet to read."""
        self.kept.append((self.mark(stream), arrays))

    def release_finished(self) -> None:
        for _ in range(len(self.kept)):
            try:
                has_ended, arrays = self.kept.popleft()
            except IndexError:  # another thread took it
                return
            if not has_ended():
                self.kept.appendleft((has_ended, arrays))
                return


def open_driver(device: int | None = None, library: str | None = None) -> Driver:
    """Uses the current context unless `device` is given, and otherwise the primary one."""
    if library is None:
        library = "pycuda" if importlib.util.find_spec("pycuda") else "cuda-bindings"
    if library not in ("pycuda", "cuda-bindings"):
        raise ValueError(f"{library!r} is no CUDA library: use pycuda or cuda-bindings")
    from ._opsmith_bindings import BindingsDriver
    from ._opsmith_pycuda import PyCudaDriver

    claim("CUDA")
    driver = PyCudaDriver(device) if library == "pycuda" else BindingsDriver(device)
    _check_compiler_suits(driver)
    return driver


def _check_compiler_suits(driver: Driver) -> None:
    if not has_nvrtc():
        return
    from cuda.bindings import nvrtc

    _, major, _ = nvrtc.nvrtcVersion()
    if driver.version < major * 1000:
        raise RuntimeError(OLD_DRIVER.format(major))
    known = checked(nvrtc.nvrtcGetSupportedArchs())
    if driver.architecture not in known:
        raise RuntimeError(
            f"the GPU is sm_{driver.architecture}, but NVRTC {major} compiles for sm_{min(known)} "
            f"to sm_{max(known)}"
        )


def checked(result: tuple[Any, ...]) -> Any:
    """The value from a cuda-bindings call, whose first result is a status."""
    if int(result[0]):
        raise RuntimeError(f"CUDA failed with {result[0].name}")
    return result[1] if len(result) > 1 else None


def compile_cubin(
    source: str, name: str, architecture: int, options: Sequence[str] = (), form: str = "CUBIN"
) -> tuple[bytes, str]:
    """The cubin and the log. Unlike PTX, a cubin loads on any driver of NVRTC's major version."""
    from cuda.bindings import nvrtc

    program = checked(nvrtc.nvrtcCreateProgram(source.encode(), f"{name}.cu".encode(), 0, [], []))
    try:
        target = f"{'compute' if form == 'PTX' else 'sm'}_{architecture}"  # PTX is not assembled
        flags = [flag.encode() for flag in (f"--gpu-architecture={target}", *options)]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = bytes(checked(nvrtc.nvrtcGetProgramLogSize(program)))
        checked(nvrtc.nvrtcGetProgramLog(program, log))
        messages = log.rstrip(b"\0").decode(errors="replace")
        if int(status):
            raise RuntimeError(f"NVRTC could not compile {name} for sm_{architecture}:\n{messages}")
        cubin = bytes(checked(getattr(nvrtc, f"nvrtcGet{form}Size")(program)))
        checked(getattr(nvrtc, f"nvrtcGet{form}")(program, cubin))
        return cubin, messages
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def has_nvrtc() -> bool:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        return False
    return True
