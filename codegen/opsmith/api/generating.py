"""From a spec to an output tree."""

from __future__ import annotations

from functools import partial
from os import PathLike
from pathlib import Path

from opsmith import planner
from opsmith.api.forking import run_all
from opsmith.api.progress import Progress, silently
from opsmith.api.targets import checked_options, option
from opsmith.backends import BACKENDS, DEFAULT_DIALECTS, DIALECTS
from opsmith.emit import output
from opsmith.emit.tree import Plans, TreeOptions, assemble, render_kernel
from opsmith.emit.vector_bits import EVERY_WIDTH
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
    stubs: str | None = None,
    progress: Progress = silently,
) -> output.Changes:
    """Writes kernels and stubs under `out`; with `check`, only reports what would change.

    Where the `tuning` files cover several devices, `tuned_for` is part of the name of one.
    Native kernels have vectors of 128, 256 and 512 bits, or only of `vector_bits`. With `stubs` as
    "c", "python" or, for WebGPU, "javascript", the other languages' files are left out.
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
    if vector_bits not in (None, *EVERY_WIDTH):
        raise UsageError(f"vectors have 128, 256 or 512 bits, not {vector_bits}")
    library, tuned = planner.load(spec), Tuning(tuning)
    languages = ("c", "python", *["javascript"] * (backend == "webgpu"))
    schedules, stubs = [schedule] if schedule else None, option("stubs", stubs, languages)
    options = TreeOptions(library.prefix, schedules, stubs, vector_bits)

    def plans(item: planner.Planned, backend: str) -> Plans:
        if backend != "native" or vector_bits:
            item = planner.for_dialect(item, backend, vector_bits and vector_bits // 8)
            return tuned.apply(item, backend, tuned_for).plan
        items = {bits: planner.for_native(item, bits // 8) for bits in EVERY_WIDTH}
        return {n: tuned.apply(x, backend, tuned_for, vector_bits=n).plan for n, x in items.items()}

    jobs = [
        partial(render_kernel, {name: plans(item, name) for name in backends}, options)
        for item in library.kernels
    ]
    files = assemble(run_all(jobs, progress, "Generating"), backends, options)
    return output.compare(Path(out), files) if check else output.write(Path(out), files)
