"""The few CUDA driver calls that stubs need, through PyCUDA or through cuda-bindings."""

from __future__ import annotations

import ctypes
import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np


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

    def compile(self, source: str, name: str) -> bytes:
        return compile_cubin(source, name, self.architecture)[0]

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


def open_driver(device: int | None = None, library: str | None = None) -> Driver:
    """Uses the current context unless `device` is given, and otherwise the primary one."""
    if library is None:
        library = "pycuda" if importlib.util.find_spec("pycuda") else "cuda-bindings"
    drivers = {"pycuda": PyCudaDriver, "cuda-bindings": BindingsDriver}
    if library not in drivers:
        raise ValueError(f"{library!r} is no CUDA library: use {' or '.join(drivers)}")
    driver: Driver = drivers[library](device)
    return driver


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
        flags = [flag.encode() for flag in (f"--gpu-architecture=sm_{architecture}", *options)]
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


def _has_nvrtc() -> bool:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        return False
    return True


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
        self.name, self.version = found.name(), cuda.get_driver_version()
        self.units = found.get_attribute(cuda.device_attribute.MULTIPROCESSOR_COUNT)
        major, minor = found.compute_capability()
        self.architecture = major * 10 + minor

    def __enter__(self) -> None:
        self._context.push()

    def __exit__(self, *error: object) -> None:
        self._cuda.Context.pop()

    def load(self, source: str, name: str) -> Any:
        if _has_nvrtc():
            return self._cuda.module_from_buffer(self.compile(source, name))
        from pycuda.compiler import compile as with_nvcc

        cubin = with_nvcc(source, no_extern_c=True, arch=f"sm_{self.architecture}")
        return self._cuda.module_from_buffer(cubin)

    def function(self, module: Any, symbol: str, types: str) -> Any:
        return module.get_function(symbol).prepare(types)

    def launch(
        self, function: Any, groups: int, group_size: int, arguments: Sequence[int], stream: int
    ) -> None:
        # PyCUDA cannot launch on a stream given by its handle, so the order is kept by waiting.
        if stream:
            self.synchronize(stream)
        function.prepared_async_call((groups, 1, 1), (group_size, 1, 1), None, *arguments)
        if stream:
            self.synchronize(stream)

    def allocate(self, size: int) -> Any:
        return self._cuda.mem_alloc(size)

    def upload(self, address: int, host: np.ndarray[Any, Any]) -> None:
        self._cuda.memcpy_htod(address, host)

    def download(self, host: np.ndarray[Any, Any], address: int) -> None:
        self._cuda.memcpy_dtoh(host, address)

    def synchronize(self, stream: int) -> None:
        self._cuda.Context.synchronize()


class _Owned:
    """A driver handle that is released with this object."""

    def __init__(self, driver: BindingsDriver, handle: Any, release: Any) -> None:
        self.handle, self._driver, self._release = handle, driver, release

    def __int__(self) -> int:
        return int(self.handle)

    def __del__(self) -> None:
        with self._driver:
            self._driver.synchronize_all()  # a kernel may still be using it
            self._release(self.handle)


class BindingsDriver(Driver):
    def __init__(self, device: int | None = None) -> None:
        from cuda.bindings import driver as cuda

        self._cuda = cuda
        checked(cuda.cuInit(0))
        self.version = checked(cuda.cuDriverGetVersion())
        if self.version < 13000:
            raise RuntimeError(
                "the NVIDIA driver is too old for CUDA 13: install release 580 or later"
            )
        self._context = checked(cuda.cuCtxGetCurrent())
        if device is None and int(self._context):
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

    def __enter__(self) -> None:
        checked(self._cuda.cuCtxPushCurrent(self._context))

    def __exit__(self, *error: object) -> None:
        self._cuda.cuCtxPopCurrent()

    def load(self, source: str, name: str) -> Any:
        cubin = self.compile(source, name)
        return _Owned(self, checked(self._cuda.cuModuleLoadData(cubin)), self._cuda.cuModuleUnload)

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

    def allocate(self, size: int) -> Any:
        return _Owned(self, checked(self._cuda.cuMemAlloc(size)), self._cuda.cuMemFree)

    def upload(self, address: int, host: np.ndarray[Any, Any]) -> None:
        checked(self._cuda.cuMemcpyHtoD(address, host.ctypes.data, host.nbytes))

    def download(self, host: np.ndarray[Any, Any], address: int) -> None:
        checked(self._cuda.cuMemcpyDtoH(host.ctypes.data, address, host.nbytes))

    def synchronize(self, stream: int) -> None:
        checked(self._cuda.cuStreamSynchronize(stream))

    def synchronize_all(self) -> None:
        self._cuda.cuCtxSynchronize()
