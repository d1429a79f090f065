"""From one kernel's keys to a callable, by way of the same stub that `generate` writes."""

from __future__ import annotations

from typing import Any

from opsmith import planner
from opsmith.api.targets import Target, choose_target
from opsmith.api.tuned import Tuning, TuningSource
from opsmith.devices import cuda, opencl
from opsmith.devices.emulator.driver import emulator_driver
from opsmith.emit.dialect import DIALECTS
from opsmith.emit.source import render_source
from opsmith.emit.tree import python_stub
from opsmith.errors import SpecError, UsageError
from opsmith.plan.model import Plan
from opsmith.support import import_stub


def compile(
    spec: planner.SpecSource,
    backend: str | None = None,
    schedule: str | None = None,
    *,
    device: int | str | None = None,
    queue: Any = None,
    tuning: TuningSource = None,
) -> Any:
    """Builds one kernel and returns it, ready to call.

    `backend` is "opencl", "cuda" or "cuda-emulator", and by default the best device present.
    `schedule` is "cpu" or "gpu", and by default the device's own. `device` is a number from
    `opsmith devices` or, for OpenCL, part of a name. `queue` is a PyOpenCL queue of your own.
    `tuning` is a file from `opsmith tune`, of which only this device's entries count.
    """
    kernels = planner.load(spec).kernels
    if len(kernels) != 1:
        names = ", ".join(kernel.plan.name for kernel in kernels[:4])
        raise SpecError(
            f"compile takes one kernel, but this spec makes {len(kernels)} ({names}): "
            "give one value in place of each list"
        )
    if queue is not None:
        if backend not in (None, "opencl") or device is not None:
            raise UsageError("queue= already names an OpenCL device: leave out device and backend")
        backend, schedule = "opencl", schedule or ("cpu" if opencl.is_cpu(queue.device) else "gpu")
    item, target = kernels[0], choose_target(backend, schedule, device)
    if (tuned := Tuning(tuning)) and target.backend != "cuda-emulator":
        item = tuned.apply(item, target.dialect, *identity(target, device, queue))
    return load_plan(item.plan, target, device, queue)


def identity(target: Target, device: int | str | None = None, queue: Any = None) -> tuple[str, str]:
    """The names of a real device and of its driver."""
    if target.backend == "opencl":
        found = (queue or opencl.shared_queue(device)).device
        return found.name.strip(), f"{found.platform.name} {found.driver_version}".strip()
    driver = _gpu_driver(device)
    return driver.name, f"CUDA {driver.version}"


def _gpu_driver(device: int | str | None) -> Any:
    if not (device is None or str(device).isdigit()):
        raise UsageError(f"a CUDA device is chosen by its number, not by {device!r}")
    return cuda.gpu_driver(None if device is None else int(device))


def load_plan(
    plan: Plan, target: Target, device: int | str | None = None, queue: Any = None
) -> Any:
    source = render_source(plan, DIALECTS[target.dialect], [target.schedule])
    return load_stub(plan.name, python_stub(source), source.text, target, device, queue)


def load_stub(
    name: str,
    stub: str,
    source: str,
    target: Target,
    device: int | str | None = None,
    queue: Any = None,
) -> Any:
    if target.backend == "opencl":
        queue = queue or opencl.shared_queue(device)
        return import_stub(name, stub).load(queue, target.schedule, source)
    driver = _gpu_driver(device) if target.backend == "cuda" else emulator_driver()
    return import_stub(name, stub).load(driver, source)
