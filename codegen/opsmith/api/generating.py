"""From a spec to an output tree."""

from __future__ import annotations

from functools import partial
from os import PathLike
from pathlib import Path

from opsmith import planner
from opsmith.api.forking import run_all
from opsmith.api.progress import Progress, silently
from opsmith.api.targets import checked_options
from opsmith.backends import BACKENDS, DEFAULT_DIALECTS, DIALECTS
from opsmith.emit import output
from opsmith.emit.tree import assemble, render_kernel
from opsmith.errors import UsageError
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
    vector_bits: int | None = None,
    progress: Progress = silently,
) -> output.Changes:
    """Writes kernels and stubs under `out`; with `check`, only reports what would change.

    Where the `tuning` files cover several devices, `tuned_for` is part of the name of one.
    `vector_bits` is the width of native kernels' vectors: 128, 256 (the default) or 512.
    """
    backend, schedule = checked_options(backend, schedule)
    backends = [
        name
        for name, dialect in DIALECTS.items()
        if (BACKENDS[backend].dialect is dialect if backend else name in DEFAULT_DIALECTS)
        and schedule in (None, *dialect.schedules)
    ]
    if vector_bits is not None and backend != "native":
        raise UsageError("only native kernels have a choice of vectors: add --backend native")
    if vector_bits not in (None, 128, 256, 512):
        raise UsageError(f"vectors have 128, 256 or 512 bits, not {vector_bits}")
    vector_bits = vector_bits or 256 if backend == "native" else None
    library = planner.load(spec)
    items = (planner.for_native(item, vector_bits and vector_bits // 8) for item in library.kernels)
    tuned = Tuning(tuning)
    plans = [{name: tuned.apply(item, name, tuned_for).plan for name in backends} for item in items]
    schedules = [schedule] if schedule else None
    jobs = [partial(render_kernel, plan, library.prefix, schedules) for plan in plans]
    files = assemble(run_all(jobs, progress, "Generating"), library.prefix, backends, vector_bits)
    return output.compare(Path(out), files) if check else output.write(Path(out), files)
