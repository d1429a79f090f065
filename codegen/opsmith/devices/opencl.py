"""Finding an OpenCL device."""

from __future__ import annotations

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

from opsmith.devices import opencl_caches
from opsmith.errors import DeviceError
from opsmith.support import support

HOW_TO_GET = (
    "install your GPU's OpenCL driver, or a CPU runtime: `sudo apt-get install pocl-opencl-icd`, "
    "or on x86-64 without root `pip install intel-opencl-rt intel-cmplr-lib-rt`"
)


def _pyopencl() -> Any:
    # The ICD loader does not look inside a Python environment, where Intel's wheels install.
    from_wheels = Path(sys.prefix, "lib", "libintelocl.so")
    if from_wheels.exists():
        os.environ.setdefault("OCL_ICD_FILENAMES", str(from_wheels))
    opencl_caches.avoid_full_ones()
    try:
        import pyopencl
    except ModuleNotFoundError:
        raise DeviceError("PyOpenCL is missing: run `pip install pyopencl`") from None
    return pyopencl


def is_installed() -> bool:
    try:
        _pyopencl()
    except DeviceError:
        return False
    return True


def devices() -> list[Any]:
    """Every usable device, GPUs first."""
    if not is_installed():
        return []
    cl = _pyopencl()
    support("forks").claim("OpenCL")
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    found = []
    for platform in platforms:
        try:
            found += [device for device in platform.get_devices() if device.compiler_available]
        except cl.Error:
            continue
    if platforms and not found:
        opencl_caches.refuse_if_pocl_has_none()
    return sorted(found, key=is_cpu)


def is_cpu(device: Any) -> bool:
    return bool(device.type & _pyopencl().device_type.CPU)


def label(device: Any) -> str:
    return f"{device.name.strip()} ({device.platform.name.strip()})"


def find_device(wanted: int | str | None = None, schedule: str | None = None) -> Any:
    """By its number or part of its name in `opsmith devices`.

    By default it is the first; but for the `cpu` schedule it is a CPU, if there is one.
    """
    device = _named_device(wanted)
    if schedule == "cpu" and wanted is None and not is_cpu(device):
        return next(filter(is_cpu, devices()), device)
    return device


def reason_to_skip(schedule: str) -> str | None:
    """A GPU cannot hold the `cpu` schedule's private arrays, so only a CPU checks it."""
    found = devices()
    if schedule == "cpu" and found and not any(map(is_cpu, found)):
        return "the cpu schedule was skipped, since no OpenCL device is a CPU"
    return None


def _named_device(wanted: int | str | None) -> Any:
    _pyopencl()
    found = devices()
    if not found:
        raise DeviceError(f"there is no OpenCL device: {HOW_TO_GET}")
    wanted = os.environ.get("OPSMITH_OPENCL_DEVICE", "0") if wanted is None else str(wanted)
    for number, device in enumerate(found):
        if wanted == str(number) if wanted.isdigit() else wanted.lower() in label(device).lower():
            return device
    listed = "; ".join(f"{number}: {label(device)}" for number, device in enumerate(found))
    raise DeviceError(f"no OpenCL device matches {wanted!r}. There are: {listed}")


@cache
def _context_on(device: Any) -> Any:
    """Kept for good: on Intel's runtime a queue does not keep its context valid."""
    return _pyopencl().Context([device])


@cache
def _queue_on(device: Any) -> Any:
    cl = _pyopencl()
    profiling = 0 if is_cpu(device) else cl.command_queue_properties.PROFILING_ENABLE
    return cl.CommandQueue(_context_on(device), properties=profiling)


def shared_queue(wanted: int | str | None = None, schedule: str | None = None) -> Any:
    """One queue for each device, so that one kernel's output can be another's input."""
    return _queue_on(find_device(wanted, schedule))
