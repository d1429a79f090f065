"""Getting a kernel ready for one checker, and a stand-in for one that is too large to run."""

from __future__ import annotations

import copy
from typing import Any

from opsmith import planner
from opsmith.api.compiling import load_stub, rendered
from opsmith.api.targets import Target
from opsmith.devices.emulator.driver import emulator_driver
from opsmith.dtypes import INT32
from opsmith.emit.dialect import DIALECTS
from opsmith.errors import BuildError
from opsmith.plan.model import Plan
from opsmith.support import import_stub
from opsmith.validate.checkers import with_short_ints
from opsmith.validate.options import Options


def load(plan: Plan, target: Target, options: Options) -> Any:
    if options.load:
        return options.load(plan, target)
    dialect = DIALECTS[target.dialect]
    if options.tree is None:
        _, stub, source = rendered(plan, target)
    else:
        paths = (
            options.tree / dialect.name / f"{plan.name}.{end}" for end in ("py", dialect.extension)
        )
        try:
            stub, source = (path.read_text(encoding="utf-8") for path in paths)
        except OSError as error:
            raise BuildError(f"{error}: generate the tree again") from None
    # Where values are held in `int` too, narrowing it would change them.
    dtype = plan.signature.inputs[0].dtype
    if options.short_ints and not (dtype.kind == "int" and dtype.size == INT32.size):
        source = with_short_ints(source)
    if target.backend == "cuda-emulator":
        return import_stub(plan.name, stub).load(emulator_driver(options.emulation), source)
    return load_stub(plan.name, stub, source, target)


def as_planned(kernel: Any, plan: Plan, target: Target) -> Any:
    """`kernel` with a fresh stub's choices, so that a damaged stub cannot hide its own cases."""
    fresh = copy.copy(kernel)
    fresh._plan = import_stub(plan.name, rendered(plan, target)[1]).plan
    return fresh


def with_run_time_extents(item: planner.Planned) -> planner.Planned:
    """The same kernel for any extents, at the index width that its own need."""

    def renamed(name: str, given: Any) -> Any:
        if isinstance(given, tuple):
            return tuple(renamed(f"{name}{dim}", extent) for dim, extent in enumerate(given))
        return name if isinstance(given, int) and given > 16 else given

    changes = {key: renamed(key, getattr(item.keys, key)) for key in item.keys.EXTENT_KEYS}
    width = max(variant.width for schedule in item.plan.schedules for variant in schedule.variants)
    return planner.replan(item, None, index_width=width or 32, examples=(), **changes)
