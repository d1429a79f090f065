"""The few CUDA driver calls that stubs need, through PyCUDA or through cuda-bindings."""

from __future__ import annotations

import ctypes
import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Sequence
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
    emulated = False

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


def _checked(result: tuple[Any, ...]) -> Any:
    """The value from a cuda-bindings call, whose first result is a status."""
    if int(result[0]):
        raise RuntimeError(f"CUDA failed with {result[0].name}")
    return result[1] if len(result) > 1 else None


def compile_cubin(
    source: str, name: str, architecture: int, options: Sequence[str] = ()
) -> tuple[bytes, str]:
    """The cubin and the compiler's log. Unlike PTX, a cubin loads on an older driver too."""
    from cuda.bindings import nvrtc

    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), f"{name}.cu".encode(), 0, [], []))
    try:
        flags = [flag.encode() for flag in (f"--gpu-architecture=sm_{architecture}", *options)]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = bytes(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
        _checked(nvrtc.nvrtcGetProgramLog(program, log))
        messages = log.rstrip(b"\0").decode(errors="replace")
        if int(status):
            raise RuntimeError(f"NVRTC could not compile {name} for sm_{architecture}:\n{messages}")
        cubin = bytes(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, cubin))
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


class PyCudaDriver(Driver):
    def __init__(self, device: int | None = None) -> None:
        import pycuda.driver as cuda

        cuda.init()
        self._cuda = cuda
        current = cuda.Context.get_current() if device is None else None
        found = current.get_device() if current else cuda.Device(device or 0)
        self._context = current or found.retain_primary_context()
        self.ordinal = next(n for n in range(cuda.Device.count()) if cuda.Device(n) == found)
        self.name = found.name()
        self.units = found.get_attribute(cuda.device_attribute.MULTIPROCESSOR_COUNT)
        major, minor = found.compute_capability()
        self.architecture = major * 10 + minor

    def __enter__(self) -> None:
        self._context.push()

    def __exit__(self, *error: object) -> None:
        self._cuda.Context.pop()

    def load(self, source: str, name: str) -> Any:
        if _has_nvrtc():
            return self._cuda.module_from_buffer(compile_cubin(source, name, self.architecture)[0])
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

    def __init__(self, driver: Driver, handle: Any, release: Any) -> None:
        self.handle, self._driver, self._release = handle, driver, release

    def __int__(self) -> int:
        return int(self.handle)

    def __del__(self) -> None:
        with self._driver:
            self._release(self.handle)


class BindingsDriver(Driver):
    def __init__(self, device: int | None = None) -> None:
        from cuda.bindings import driver as cuda

        self._cuda = cuda
        _checked(cuda.cuInit(0))
        self._context = _checked(cuda.cuCtxGetCurrent())
        if device is None and int(self._context):
            found = _checked(cuda.cuCtxGetDevice())
        else:
            found = _checked(cuda.cuDeviceGet(device or 0))
            self._context = _checked(cuda.cuDevicePrimaryCtxRetain(found))

        def attribute(name: str) -> int:
            key = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(_checked(cuda.cuDeviceGetAttribute(key, found)))

        self.ordinal = int(found)
        self.name = _checked(cuda.cuDeviceGetName(256, found)).partition(b"\0")[0].decode()
        self.units = attribute("MULTIPROCESSOR_COUNT")
        major, minor = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
        self.architecture = major * 10 + minor

    def __enter__(self) -> None:
        self._cuda.cuCtxPushCurrent(self._context)

    def __exit__(self, *error: object) -> None:
        self._cuda.cuCtxPopCurrent()

    def load(self, source: str, name: str) -> Any:
        cubin, _ = compile_cubin(source, name, self.architecture)
        return _Owned(self, _checked(self._cuda.cuModuleLoadData(cubin)), self._cuda.cuModuleUnload)

    def function(self, module: Any, symbol: str, types: str) -> Any:
        kinds = {"P": ctypes.c_void_p, "i": ctypes.c_int32, "q": ctypes.c_int64}
        handle = _checked(self._cuda.cuModuleGetFunction(module.handle, symbol.encode()))
        return handle, tuple(kinds[letter] for letter in types)

    def launch(
        self, function: Any, groups: int, group_size: int, arguments: Sequence[int], stream: int
    ) -> None:
        handle, types = function
        sizes = (groups, 1, 1, group_size, 1, 1)
        _checked(self._cuda.cuLaunchKernel(handle, *sizes, 0, stream, (tuple(arguments), types), 0))

    def allocate(self, size: int) -> Any:
        return _Owned(self, _checked(self._cuda.cuMemAlloc(size)), self._cuda.cuMemFree)

    def upload(self, address: int, host: np.ndarray[Any, Any]) -> None:
        _checked(self._cuda.cuMemcpyHtoD(address, host.ctypes.data, host.nbytes))

    def download(self, host: np.ndarray[Any, Any], address: int) -> None:
        _checked(self._cuda.cuMemcpyDtoH(host.ctypes.data, address, host.nbytes))

    def synchronize(self, stream: int) -> None:
        _checked(self._cuda.cuStreamSynchronize(stream))
