"""The C plan's arrays are of fixed sizes, which no stub may overrun."""

from __future__ import annotations

import re
from functools import cache

from opsmith.emit.source import Source
from opsmith.errors import SpecError
from opsmith.paths import C_SUPPORT
from opsmith.plan.model import Repeat, Variant


@cache
def _limits() -> dict[str, int]:
    header = (C_SUPPORT / "opsmith_plan.h").read_text(encoding="utf-8")
    return {
        name: int(size) for name, size in re.findall(r"#define OPSMITH_MAX_(\w+) (\d+)", header)
    }


def _most_launches(variant: Variant) -> int:
    return sum(len(x.launches) * x.most if isinstance(x, Repeat) else 1 for x in variant.steps)


def check_limits(source: Source) -> None:
    variants = [variant for schedule in source.tested_schedules for variant in schedule.variants]
    entries = source.entries.values()
    needs = {
        "TENSORS": [len(source.plan.signature.tensors)],
        "BUFFERS": [*(len(x.kernel.buffers) for x in entries), *(len(x.scratch) for x in variants)],
        "SIZES": [len(entry.sizes) for entry in entries],
        "LAUNCHES": [*map(_most_launches, variants)],
    }
    for name, counts in needs.items():
        if (most := max(counts, default=0)) > _limits()[name]:
            limit = f"a C stub holds only {_limits()[name]}: lower its rank, or bake more of it"
            raise SpecError(f"kernel {source.plan.name!r} needs {most} {name.lower()}, but {limit}")
