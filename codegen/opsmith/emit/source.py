"""A plan's kernels as one source file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from opsmith.backends.dialect import FP64, Dialect
from opsmith.emit import templates
from opsmith.emit.sections import Entry, Section
from opsmith.errors import UnsupportedError
from opsmith.plan.model import Plan, Schedule


@dataclass(frozen=True)
class Source:
    plan: Plan
    dialect: Dialect
    schedules: tuple[Schedule, ...]
    fallback: Schedule | None
    entries: Mapping[tuple[str, str], Entry]  # by schedule and kernel name
    sections: Sequence[Section]
    prefix: str

    @cached_property
    def features(self) -> set[str]:
        bodies = (body for section in self.sections for body in section.bodies)
        return {name for body in bodies for name, _ in body.needs.features}

    @property
    def extension(self) -> str | None:
        return FP64 if FP64 in self.features else None

    @cached_property
    def text(self) -> str:
        return source_text({0: self})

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
    sections = {name: Section(plan, dialect, name) for name in wanted}
    try:
        entries = {
            (schedule.name, entry.kernel.name): entry
            for schedule in every
            for entry in sections["gpu" if schedule is fallback else schedule.name].add(schedule)
        }
    except UnsupportedError as error:
        raise UnsupportedError(f"WebGPU cannot serve {plan.name}: {error}") from None
    return Source(plan, dialect, schedules, fallback, entries, [*sections.values()], prefix)


def source_text(by_bits: Mapping[int, Source]) -> str:
    """Only a native source can hold more than one width of vectors."""
    first, sources = next(iter(by_bits.values())), by_bits.values()
    kernels = (x for source in sources for item in source.tested_schedules for x in item.kernels)
    context = {
        "plan": first.plan,
        "used": sorted({kernel.context.template.partition(":")[0] for kernel in kernels}),
        "prefix": first.prefix,
        "sections": first.sections,
        "sections_by_bits": {bits: source.sections for bits, source in by_bits.items()},
        "features": first.features,
        "extension": first.extension,
        "has_fallback": bool(first.fallback),
    }
    return templates.render(first.dialect.source_template, context).rstrip() + "\n"
