"""OpenCL C 1.2, through PyOpenCL."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from opsmith.backends.backend import SHARED_MODULES, Backend, Compilation, Device, LeftOutError
from opsmith.backends.dialect import FP64, INT64_ATOMICS, Dialect, atomics_of
from opsmith.devices import opencl
from opsmith.errors import BuildError
from opsmith.support import support

DIALECT = Dialect(
    name="opencl",
    extension="cl",
    api="cl",
    schedules=("cpu", "gpu"),
    has_fallback=True,
    has_spaces=True,
    warp=None,
    atomics=atomics_of(
        ("add", "atomic_add", "int32 uint32"),
        ("add", "atom_add", "int64 uint64"),
        ("min", "atomic_min", "int32 uint32"),
        ("max", "atomic_max", "int32 uint32"),
        ("or", "atomic_or", "uint32"),
        ("swap", "atomic_cmpxchg", "uint32"),
        ("swap", "atom_cmpxchg", "uint64"),
    ),
    features={"float64": FP64, "int64_atomics": INT64_ATOMICS},
    runs_on_pocl=True,
)


class OpenCL(Backend):
    name = "opencl"
    dialect = DIALECT
    runtime_modules = (*SHARED_MODULES, "opencl")
    c_support = ("_saved.inc",)
    builds_apart = True

    def default_schedule(self, device: Device) -> str:
        return "cpu" if opencl.is_cpu(opencl.find_device(device)) else "gpu"

    def reason_to_skip(self, schedule: str) -> str | None:
        return opencl.reason_to_skip(schedule)

    def compilers(self, job: Compilation) -> Iterator[tuple[str, Callable[[], None]]]:
        for schedule in job.schedules:
            opencl.find_device(None, schedule)  # a missing one is reported once
            yield self.label(schedule), partial(_compile, job.source, schedule)

    def load(self, stub: Any, source: str, schedule: str, device: Device, queue: Any) -> Any:
        return stub.load(queue or opencl.shared_queue(device, schedule), schedule, source)

    def identity(self, schedule: str, device: Device, queue: Any) -> tuple[str, str]:
        found = (queue or opencl.shared_queue(device, schedule)).device
        return found.name.strip(), f"{found.platform.name} {found.driver_version}".strip()

    def limits(self, kernel: Any) -> tuple[int, int]:
        return kernel.queue.device.max_work_group_size, kernel.queue.device.local_mem_size


def _compile(source: str, schedule: str) -> None:
    if reason := opencl.reason_to_skip(schedule):
        raise LeftOutError("skipped", reason)
    queue = opencl.shared_queue(None, schedule)
    runtime, device = support("opencl"), queue.device
    if f"#pragma OPENCL EXTENSION {FP64}" in source and FP64 not in device.extensions.split():
        raise LeftOutError("unsupported", f"{opencl.label(device)} lacks {FP64}")
    try:
        if schedule == "gpu":
            runtime.build_program(queue, source, "fallback")
            runtime.build_if_it_fits(queue, source)
        else:
            runtime.build_program(queue, source, schedule)
    except runtime.cl.Error as error:
        raise BuildError(str(error)) from None
