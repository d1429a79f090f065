"""From a spec to an output tree."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

from opsmith import planner
from opsmith.api.progress import Progress, silently
from opsmith.api.targets import checked_options
from opsmith.backends import BACKENDS, DIALECTS
from opsmith.emit import output
from opsmith.emit.tree import render_tree
from opsmith.tuning.applying import Tuning, TuningSource


def generate(
    spec: planner.SpecSource,
    out: str | PathLike[str],
    backend: str | None = None,
    schedule: str | None = None,
    *,
    check: bool = False,
    tuning: TuningSource = None,
    tuned_for: str | None = None,
    progress: Progress = silently,
) -> output.Changes:
    """Writes kernels and stubs under `out`; with `check`, only reports what would change.

    Where the `tuning` files cover several devices, `tuned_for` is part of the name of one.
    """
    backend, schedule = checked_options(backend, schedule)
    backends = [
        name
        for name, dialect in DIALECTS.items()
        if (not backend or BACKENDS[backend].dialect is dialect)
        and schedule in (None, *dialect.schedules)
    ]
    library = planner.load(spec)
    tuned = Tuning(tuning)
    plans = [
        {name: tuned.apply(item, name, tuned_for).plan for name in backends}
        for item in library.kernels
    ]
    files = render_tree(
        progress(plans, "Generating"), library.prefix, backends, [schedule] if schedule else None
    )
    return output.compare(Path(out), files) if check else output.write(Path(out), files)
