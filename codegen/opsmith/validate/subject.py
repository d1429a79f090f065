"""A loaded kernel under test, which a case can steer, and the record of what it has run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from opsmith.api.targets import Target
from opsmith.plan.expr import always
from opsmith.plan.model import Variant
from opsmith.validate import cases
from opsmith.validate.cases import Case
from opsmith.validate.coverage import Coverage, Goal, functions_in
from opsmith.validate.options import Options
from opsmith.validate.stubs import Stubs


class Subject:
    def __init__(
        self, target: Target, kernel: Any, stubs: Stubs, options: Options, is_extra: bool = False
    ) -> None:
        """One that `is_extra` is a fallback that the device would not choose for itself."""
        self.target, self.kernel, self.stubs = target, kernel, stubs
        self.schedule, self.units = stubs.schedule.name, int(kernel.units)
        self.is_devices_choice, self._own_plan = not is_extra, kernel._plan
        self._short_ints = options.short_ints
        prefix = target.runner.dialect.symbol(stubs.item.plan.name, self.schedule, "")
        shared = {x.symbol for x in stubs.source.entries.values() if x.schedule == self.schedule}
        self.coverage = Coverage(functions_in(kernel.source, prefix, shared), stubs.flags)
        self._fresh = Coverage(functions_in(stubs.source.text, prefix, shared), stubs.flags)
        self.can_force_flags = not options.through_c
        # A fresh stub can launch a tree's functions only if they take what today's would.
        self.can_force = self.can_force_flags and self.coverage.functions == self._fresh.functions

    @property
    def variants(self) -> list[Variant]:
        every = self.stubs.schedule.variants
        return [item for item in every if always(item.fits) or not self._short_ints]

    def takes(self, case: Case) -> bool:
        if case.is_forced and not (self.can_force if case.variant else self.can_force_flags):
            return False
        if case.variant and not ((call := self.plan(case)) and call.variant):
            return False  # it is another backend's, whose schedule has other vectors
        return case.only == self.schedule or (case.only is None and self.is_devices_choice)

    def plan(self, case: Case) -> Any:
        """What a fresh stub would do, or None if it would refuse."""
        call = self.stubs.plan(case, self.units)
        if call and case.flags is not None:
            self._fresh.force_flags(call, case.flags)
        return call

    def goals_of(self, case: Case) -> Iterator[Goal]:
        return self._fresh.goals_of(call) if (call := self.plan(case)) else iter(())

    def steer(self, case: Case) -> Any:
        """Makes the kernel's next call this case. Returns its plan, or None if it is refused."""
        plan = self._own_plan if case.variant is None else self.stubs.plan_function(case.variant)

        def steered(call: Any) -> None:
            plan(call)
            if case.flags is not None:
                self.coverage.force_flags(call, case.flags)

        self.kernel._plan = steered
        self.kernel.pretend(units=case.units or self.units)
        call = cases.select(
            self.stubs.item, self.kernel, case.sizes, case.wide, case.in_place, case.misaligned
        )
        return call if call and call.variant else None
