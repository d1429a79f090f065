"""Getting a kernel ready for one checker, and a stand-in for one that is too large to run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from opsmith import planner
from opsmith.api.targets import Target
from opsmith.backends import DIALECTS
from opsmith.devices.emulator import standin
from opsmith.devices.emulator.driver import emulator_driver
from opsmith.dtypes import INT32
from opsmith.emit.source import Source, render_source
from opsmith.emit.tree import python_stub
from opsmith.emit.vector_bits import as_compiled
from opsmith.plan.model import Plan
from opsmith.support import import_stub
from opsmith.validate import trees
from opsmith.validate.c_stubs import CKernel
from opsmith.validate.checkers import with_short_ints
from opsmith.validate.options import Options
from opsmith.validate.races import watch_for_races
from opsmith.validate.stubs import Stubs
from opsmith.validate.subject import Subject


def subjects(item: planner.Planned, target: Target, options: Options) -> Iterator[Subject]:
    """The kernel as the device would run it, and then any fallback that it did not need."""
    if options.tree:
        item = trees.as_generated(item, options.tree, target.dialect, options.vector_bits)
    else:
        item = target.fitted(item)
    source = render_source(item.plan, DIALECTS[target.dialect], [target.schedule])
    kernel = _load(source, target, target.schedule, options)
    falls_back = getattr(kernel, "falls_back", False)
    schedule = item.plan.fallback if falls_back else source.schedules[0]
    yield Subject(target, kernel, Stubs(item, source, schedule), options)
    if (
        source.fallback
        and options.fallback
        and not falls_back
        and "SCHEDULE_FALLBACK" in kernel.source
    ):
        kernel = _load(source, target, "fallback", options)
        yield Subject(target, kernel, Stubs(item, source, source.fallback), options, is_extra=True)


def _load(source: Source, target: Target, schedule: str, options: Options) -> Any:
    plan = source.plan
    if options.tree:
        text = trees.read_source(options.tree, target.dialect, plan.name)
    else:
        text = source.text
    if options.vector_bits:
        text = as_compiled(text, options.vector_bits)
    # Where values are held in `int` too, narrowing it would change them.
    if options.short_ints and not _holds_values_in_int(plan):
        text = with_short_ints(text)

    # A tree with only C stubs runs on a fresh Python one, and then through its own.
    python_tree = options.tree if options.tree and trees.has_stubs(options.tree, "python") else None
    if python_tree:
        stub = trees.import_module(python_tree, target.dialect, plan.name)
    else:
        stub = import_stub(plan.name, python_stub(source))
    if not (target.runner.is_device or options.through_c):
        kernel = stub.load(emulator_driver(options.emulation), text)
    elif options.tree and target.dialect == "cuda":  # whose driver is among the tree's own files
        driver = trees.cuda_driver(python_tree)
        if driver.name == standin.DEVICE_NAME:
            standin.offer(text, plan.name)
        kernel = stub.load(driver, text)
    elif options.vector_bits:
        kernel = stub.load(None, text, options.vector_bits)
    else:
        kernel = target.runner.load(stub, text, schedule, None, None)
    if target.backend == "native":
        kernel.flags = options.native_flags
        if options.finds_races:
            watch_for_races(kernel)
    if options.tree and options.through_c:
        widths = [f"-DVECTOR_BITS={options.vector_bits}"] * bool(options.vector_bits)
        return CKernel(kernel, plan, options.tree, target.dialect, (*options.c_flags, *widths))
    return kernel


def _holds_values_in_int(plan: Plan) -> bool:
    return INT32 in (plan.signature.inputs[0].dtype, plan.signature.outputs[0].dtype)


def with_run_time_extents(item: planner.Planned) -> planner.Planned:
    """The same kernel for any extents, at the index width that its own need."""

    def renamed(name: str, given: Any) -> Any:
        if isinstance(given, tuple):
            return tuple(renamed(f"{name}{dim}", extent) for dim, extent in enumerate(given))
        return name if isinstance(given, int) and given > 16 else given

    changes = {key: renamed(key, getattr(item.keys, key)) for key in item.keys.EXTENT_KEYS}
    width = max(variant.width for schedule in item.plan.schedules for variant in schedule.variants)
    return planner.replan(item, None, index_width=width or 32, examples=(), **changes)
