"""Planning calls with fresh stubs and no device: as they would choose, or with a variant forced."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from opsmith.emit.source import Source
from opsmith.emit.tree import python_stub
from opsmith.ops.oracle import Sizes
from opsmith.plan.expr import Named, is_flag, symbols
from opsmith.plan.model import ALIGNED, Schedule, Variant
from opsmith.planner import Planned
from opsmith.support import import_stub, support
from opsmith.validate import cases
from opsmith.validate.cases import Case


@dataclass
class Stubs:
    """For one schedule of a source. A damaged stub in a tree could hide its own cases."""

    item: Planned
    source: Source
    schedule: Schedule

    def __post_init__(self) -> None:
        self._modules: dict[str | None, Any] = {}
        self._arguments: dict[int, tuple[Sizes, Any]] = {}

    @cached_property
    def flags(self) -> set[str]:
        """The names of the parameters that are true or false."""
        sizes = (size for entry in self.source.entries.values() for size in entry.sizes)
        return {size.name for size in sizes if isinstance(size, Named) and is_flag(size)}

    @cached_property
    def minds_alignment(self) -> bool:
        return any(ALIGNED in symbols(variant.guard) for variant in self.schedule.variants)

    def symbols_of(self, variant: Variant) -> set[str]:
        entries = self.source.entries
        return {entries[self.schedule.name, item.kernel.name].symbol for item in variant.launches}

    def plan_function(self, forced: str | None) -> Callable[[Any], None]:
        function: Callable[[Any], None] = self._module(forced).plan
        return function

    def plan(self, case: Case, units: int) -> Any:
        """The call, or None if the stub refuses it."""
        module, runtime = self._module(case.variant), support("plan")
        limit = -1 if case.wide else runtime.NARROW_LIMIT
        facts = self.schedule.name, case.units or units, case.in_place, limit, not case.misaligned
        try:
            call = runtime.Call(module.SIGNATURE, *self._inputs(case.sizes), *facts)
            module.plan(call)
        except (ValueError, ZeroDivisionError):
            return None
        return call

    def _inputs(self, sizes: Sizes) -> Any:
        if id(sizes) not in self._arguments:
            inputs = self.item.plan.signature.inputs
            shapes = [cases.shape_of(tensor, sizes) for tensor in inputs]
            strides = [cases.view_of(tensor, sizes) for tensor in inputs]
            values = cases.keywords(self.item.plan, sizes)
            self._arguments[id(sizes)] = sizes, (shapes, strides, values)
        return self._arguments[id(sizes)][1]

    def _module(self, forced: str | None) -> Any:
        if forced not in self._modules:
            text = python_stub(self.source_for(forced))
            self._modules[forced] = import_stub(self.item.plan.name, text)
        return self._modules[forced]

    def source_for(self, forced: str | None) -> Source:
        schedule = self.schedule if forced is None else self._with_only(forced)
        return replace(self.source, schedules=(schedule,), fallback=None)

    def _with_only(self, name: str) -> Schedule:
        """That variant at each width, wherever it can serve. Other calls get no variant."""
        kept = [
            replace(variant, preferred=True)
            for variant in self.schedule.variants
            if variant.degenerate or variant.stem == name
        ]
        return replace(self.schedule, variants=tuple(kept))
