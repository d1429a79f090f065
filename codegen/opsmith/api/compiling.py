"""From one kernel's keys to a callable, by way of the same stub that `generate` writes."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from opsmith.api.plain_data import by_value, plain
from opsmith.api.targets import Target, choose_target
from opsmith.api.views import StridedTwins
from opsmith.backends.backend import Device
from opsmith.cache import cached, installation
from opsmith.devices import opencl
from opsmith.errors import SpecError, UsageError
from opsmith.support import import_stub, support

# The planner and the templates are imported where they are used: a cached kernel needs neither.
if TYPE_CHECKING:
    from opsmith import planner
    from opsmith.plan.model import Plan
    from opsmith.tuning.applying import TuningSource


_MOST_KEPT = 1024
_kept: dict[tuple[Any, ...], tuple[Target, Any]] = {}  # by all that went into each kernel
_SETTINGS = ("OPSMITH_OPENCL_DEVICE", "OPSMITH_WEBGPU_DEVICE", "CXX", "OPSMITH_NATIVE_FLAGS")
support("forks").after_fork(_kept.clear)


def compile(
    spec: planner.SpecSource,
    backend: str | None = None,
    schedule: str | None = None,
    *,
    device: Any = None,
    queue: Any = None,
    tuning: TuningSource = None,
    threads: int | None = None,
) -> Any:
    """Builds one kernel and returns it, ready to call. The same keys give the same kernel again.

    `backend` is "opencl", "cuda", "cuda-emulator", "native" or "webgpu". By default it is the best
    device present, but never WebGPU's. `schedule` is "cpu" or "gpu", and by default the device's
    own. `device` is a number from `opsmith devices`; for OpenCL and WebGPU, part of a name too; or
    a `wgpu` device of your own. `queue` is a PyOpenCL queue of your own.
    `tuning` is a file from `opsmith tune`, of which only this device's entries count. `threads`
    limits a native kernel's threads.
    """
    text = None if tuning else _as_text(spec)
    key = (text, by_value((backend, schedule, device, threads)), *map(os.environ.get, _SETTINGS))
    is_callers = queue is not None or hasattr(device, "adapter")
    is_kept = text is not None and not is_callers
    if is_kept and (found := _kept.get(key)) and found[0].runner.is_current(found[1], device):
        return found[1]
    target = _target(backend, schedule, device, queue)
    if threads is not None and target.backend != "native":
        raise UsageError(f'threads= is for backend="native", and this is {target.backend}')
    with contextlib.suppress(RecursionError):  # which the planner reports
        spec = plain(spec)  # the caller may go on to change theirs
    planned = cache(partial(only_kernel, spec))  # and a file may change too

    def render() -> bytes:
        item = target.fitted(planned())
        if tuning and target.runner.is_device:
            from opsmith.tuning.applying import Tuning

            item = Tuning(tuning).apply(item, target.dialect, *identity(target, device, queue))
        return json.dumps(rendered(item.plan, target)).encode()

    where = target.dialect, target.schedule, target.runner.vector_bytes(), installation()
    files = render() if text is None else cached("kernels", repr((text, where)), render)
    name, stub, source = json.loads(files)
    kernel = load_stub(name, stub, source, target, device, queue)
    if threads is not None:
        kernel.threads = support("native").checked_threads(threads)
    again = partial(compile, backend=target.backend, schedule=target.schedule, device=device)
    if not is_callers:
        kernel.recipe = partial(again, spec, tuning=tuning, threads=threads)
    kernel.for_strides = StridedTwins(planned, partial(again, queue=queue))
    if is_kept:
        if len(_kept) >= _MOST_KEPT:
            del _kept[next(iter(_kept))]
        _kept[key] = target, kernel
    return kernel


def _target(backend: str | None, schedule: str | None, device: Device, queue: Any) -> Target:
    if queue is not None:
        if backend not in (None, "opencl") or device is not None:
            raise UsageError("queue= already names an OpenCL device: leave out device and backend")
        backend, schedule = "opencl", schedule or ("cpu" if opencl.is_cpu(queue.device) else "gpu")
    return choose_target(backend, schedule, device)


def _as_text(spec: planner.SpecSource) -> str | None:
    """None for a file, which may change, and for keys that are not plain data."""
    try:
        return json.dumps(spec, default=plain) if isinstance(spec, Mapping) else None
    except (TypeError, ValueError, RecursionError):
        return None


def only_kernel(spec: planner.SpecSource) -> planner.Planned:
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
