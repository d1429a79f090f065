"""A plan's kernels as one source file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opsmith.backends.dialect import FP64, Dialect
from opsmith.emit import templates
from opsmith.emit.sections import Entry, Section
from opsmith.plan.model import Plan, Schedule


@dataclass(frozen=True)
class Source:
    plan: Plan
    dialect: Dialect
    schedules: tuple[Schedule, ...]
    fallback: Schedule | None
    entries: Mapping[tuple[str, str], Entry]  # by schedule and kernel name
    extension: str | None
    text: str

    @property
    def functions(self) -> list[Entry]:
        """One entry for each function in the text."""
        return list({entry.symbol: entry for entry in self.entries.values()}.values())

    @property
    def group_size(self) -> int:
        """The largest of any kernel."""
        return max((entry.kernel.group_size for entry in self.entries.values()), default=1)

    @property
    def tested_schedules(self) -> tuple[Schedule, ...]:
        """In the order that a stub tests for them."""
        *others, last = self.schedules
        return (*others, *filter(None, [self.fallback]), last)


def render_source(
    plan: Plan, dialect: Dialect, only: Sequence[str] | None = None, prefix: str = "opsmith"
) -> Source:
    wanted = [name for name in dialect.schedules if only is None or name in only]
    schedules = tuple(schedule for schedule in plan.schedules if schedule.name in wanted)
    fallback = plan.fallback if dialect.has_fallback and "gpu" in wanted else None
    every = (*schedules, *filter(None, [fallback]))
    used = sorted({x.context.template.partition(":")[0] for item in every for x in item.kernels})
    sections = {name: Section(plan, dialect, name) for name in wanted}
    entries = {
        (schedule.name, entry.kernel.name): entry
        for schedule in every
        for entry in sections["gpu" if schedule is fallback else schedule.name].add(schedule)
    }
    bodies = [body for section in sections.values() for body in section.bodies]
    features = {name for body in bodies for name, _ in body.needs.features}
    extension = FP64 if FP64 in features else None
    context = {"plan": plan, "used": used, "prefix": prefix, "sections": [*sections.values()]}
    context |= {"features": features, "extension": extension, "has_fallback": bool(fallback)}
    text = templates.render(dialect.source_template, context).rstrip() + "\n"
    return Source(plan, dialect, schedules, fallback, entries, extension, text)
