"""What this machine can compile and run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from opsmith.devices import cuda, native, opencl, webgpu
from opsmith.devices.emulator import toolchain
from opsmith.errors import DeviceError
from opsmith.support import support


@dataclass(frozen=True)
class Item:
    name: str
    present: bool
    detail: str  # what it is, or how to get it


def _probe(name: str, describe: Callable[[], str]) -> Item:
    try:
        return Item(name, True, describe())
    except DeviceError as error:
        return Item(name, False, str(error))


def _gpu() -> str:
    driver = cuda.gpu_driver()
    return f"{driver.name}, sm_{driver.architecture}, {driver.units} units"


def _cpu() -> str:
    cores = support("launcher").cores()
    return f"{support('native').cpu_name()}, {cores} cores, built with {native.describe()}"


def inventory() -> Iterator[Item]:
    found = opencl.devices()
    for number, device in enumerate(found):
        schedule = "cpu" if opencl.is_cpu(device) else "gpu"
        detail = f"{opencl.label(device)}, {device.max_compute_units} units, {schedule} schedule"
        yield Item(f"opencl {number}", True, detail)
    if not found:
        yield _probe("opencl", opencl.find_device)
    yield _probe("cuda", _gpu)
    yield _probe("native", _cpu)
    adapters = webgpu.labels()
    yield from (Item(f"webgpu {number}", True, label) for number, label in enumerate(adapters))
    if not adapters:
        yield _probe("webgpu", webgpu.find_adapter)
    yield _probe(
        "cuda-emulator", lambda: f"runs CUDA on the CPU, built with {toolchain.compiler()}"
    )
    yield _probe("NVRTC", lambda: f"version {cuda.nvrtc_version()}, compiles CUDA with no GPU")
