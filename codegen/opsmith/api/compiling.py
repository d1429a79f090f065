"""From one kernel's keys to a callable, by way of the same stub that `generate` writes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from opsmith.api.targets import Target, choose_target
from opsmith.cache import cached
from opsmith.devices import opencl
from opsmith.errors import SpecError, UsageError
from opsmith.support import import_stub

# The planner and the templates are imported where they are used: a cached kernel needs neither.
if TYPE_CHECKING:
    from opsmith import planner
    from opsmith.plan.model import Plan
    from opsmith.tuning.applying import TuningSource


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
    if queue is not None:
        if backend not in (None, "opencl") or device is not None:
            raise UsageError("queue= already names an OpenCL device: leave out device and backend")
        backend, schedule = "opencl", schedule or ("cpu" if opencl.is_cpu(queue.device) else "gpu")
    target = choose_target(backend, schedule, device)

    def render() -> bytes:
        item = _only_kernel(spec)
        if tuning and target.runner.is_device:
            from opsmith.tuning.applying import Tuning

            item = Tuning(tuning).apply(item, target.dialect, *identity(target, device, queue))
        return json.dumps(rendered(item.plan, target)).encode()

    key = None if tuning else _cache_key(spec, target)
    name, stub, source = json.loads(render() if key is None else cached("kernels", key, render))
    return load_stub(name, stub, source, target, device, queue)


def _cache_key(spec: planner.SpecSource, target: Target) -> str | None:
    """None for a file, which may change, and for keys that are not plain data."""
    try:
        return (
            json.dumps([spec, target.dialect, target.schedule])
            if isinstance(spec, Mapping)
            else None
        )
    except (TypeError, ValueError, RecursionError):
        return None


def _only_kernel(spec: planner.SpecSource) -> planner.Planned:
    from opsmith import planner

    kernels = planner.load(spec).kernels
    if len(kernels) != 1:
        names = ", ".join(kernel.plan.name for kernel in kernels[:4])
        raise SpecError(
            f"compile takes one kernel, but this spec makes {len(kernels)} ({names}): "
            "give one value in place of each list"
        )
    return kernels[0]


def rendered(plan: Plan, target: Target) -> tuple[str, str, str]:
    """The kernel's name, its stub and its source."""
    from opsmith.emit.source import render_source
    from opsmith.emit.tree import python_stub

    source = render_source(plan, target.runner.dialect, [target.schedule])
    return plan.name, python_stub(source), source.text


def identity(target: Target, device: int | str | None = None, queue: Any = None) -> tuple[str, str]:
    """The names of a real device and of its driver."""
    return target.runner.identity(target.schedule, device, queue)


def load_plan(
    plan: Plan, target: Target, device: int | str | None = None, queue: Any = None
) -> Any:
    return load_stub(*rendered(plan, target), target, device, queue)


def load_stub(
    name: str,
    stub: str,
    source: str,
    target: Target,
    device: int | str | None = None,
    queue: Any = None,
) -> Any:
    return target.runner.load(import_stub(name, stub), source, target.schedule, device, queue)
