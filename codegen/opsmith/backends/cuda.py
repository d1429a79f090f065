"""CUDA C++, compiled by NVRTC for a GPU, or by the host's compiler for the emulator."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from opsmith.backends.backend import SHARED_MODULES, Backend, Compilation, Device
from opsmith.backends.dialect import Dialect, atomics_of
from opsmith.devices import cuda
from opsmith.errors import BuildError, UsageError

DIALECT = Dialect(
    name="cuda",
    extension="cu",
    api="cu",
    schedules=("gpu",),
    has_fallback=False,
    warp=32,
    atomics=atomics_of(
        ("add", "atomicAdd", "int32 uint32 uint64 float32 float64"),
        ("min", "atomicMin", "int32 uint32 int64 uint64"),
        ("max", "atomicMax", "int32 uint32 int64 uint64"),
        ("or", "atomicOr", "uint32"),
        ("swap", "atomicCAS", "uint32 uint64"),
    ),
)


class Cuda(Backend):
    name = "cuda"
    dialect = DIALECT
    runtime_modules = (
        *SHARED_MODULES,
        *("cuda", "cuda_arrays", "cuda_calls", "cuda_memory", "cuda_streams", "cuda_torch"),
        *("dlpack", "drivers", "bindings", "pycuda", "flags"),
    )
    c_support = ("_saved.inc", "_driver.inc")

    def level(self) -> str:
        return "ran" if self.is_device and not cuda.is_stand_in() else "emulated"

    def validator(self) -> str:
        return self.name if self.is_device and cuda.has_gpu() else CudaEmulator.name

    def is_current(self, kernel: Any, device: Device) -> bool:
        return not self.is_device or device is not None or bool(kernel.driver.is_default())

    def binaries(self, job: Compilation) -> dict[int, bytes]:
        try:
            return {number: _cubin(job, number).read_bytes() for number in job.architectures}
        except FileNotFoundError:
            raise BuildError("there is no cubin to embed") from None

    def compilers(self, job: Compilation) -> Iterator[tuple[str, Callable[[], None]]]:
        cuda.nvrtc_version()
        return ((f"sm_{number}", partial(_compile, job, number)) for number in job.architectures)

    def load(self, stub: Any, source: str, schedule: str, device: Device, queue: Any) -> Any:
        return stub.load(_driver(device), source)

    def identity(self, schedule: str, device: Device, queue: Any) -> tuple[str, str]:
        driver = _driver(device)
        return driver.name, f"CUDA {driver.version}"

    def limits(self, kernel: Any) -> tuple[int, int]:
        return 1024, 48 << 10


class CudaEmulator(Cuda):
    name = "cuda-emulator"
    is_device = False

    def load(self, stub: Any, source: str, schedule: str, device: Device, queue: Any) -> Any:
        from opsmith.devices.emulator.driver import emulator_driver

        return stub.load(emulator_driver(is_lazy=True), source)


def _driver(device: Device) -> Any:
    if not (device is None or str(device).isdigit()):
        raise UsageError(f"a CUDA device is chosen by its number, not by {device!r}")
    return cuda.gpu_driver(None if device is None else int(device))


def _cubin(job: Compilation, architecture: int) -> Path:
    return job.products / f"{job.name}.sm_{architecture}.cubin"


def _compile(job: Compilation, architecture: int) -> None:
    """A warning or a register spill counts as a fault."""
    job.products.mkdir(parents=True, exist_ok=True)
    _cubin(job, architecture).unlink(missing_ok=True)
    cubin = cuda.compile_cubin(job.source, job.name, architecture)
    _cubin(job, architecture).write_bytes(cubin.image)
    spills = [
        f"{symbol} spills {usage.spilled_bytes} bytes: lower thread_work or group_size"
        for symbol, usage in cubin.usage.items()
        if usage.spilled_bytes
    ]
    if problems := [*cubin.warnings, *spills]:
        raise BuildError("\n".join(problems))
