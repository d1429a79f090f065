"""Validating a whole spec, in worker processes."""

from __future__ import annotations

import os
import shlex
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from os import PathLike
from pathlib import Path
from queue import SimpleQueue

from opsmith import planner
from opsmith.api.progress import Progress, silently
from opsmith.api.targets import Target, every_target
from opsmith.emit.manifest import read_manifest
from opsmith.errors import UsageError
from opsmith.validate.checkers import LOG, Checker, checkers
from opsmith.validate.checking import check_kernel
from opsmith.validate.options import Options
from opsmith.validate.results import Result
from opsmith.validate.worker import Worker, WorkerDiedError

_MAX_WORKERS = 8


def validate(
    spec: planner.SpecSource,
    backend: str | None = None,
    schedule: str | None = None,
    *,
    kernels: Sequence[str] = (),
    seed: int = 0,
    timeout: float = 120,
    sanitize: bool = False,
    tree: str | PathLike[str] | None = None,
    progress: Progress = silently,
    on_results: Callable[[list[Result]], None] = lambda so_far: None,
) -> list[Result]:
    """A result for each kernel on each target and checker. `timeout` is for one call, in seconds.

    With `tree`, the kernels and stubs are read from that generated directory.
    """
    items = planner.load(spec).only(kernels)
    if tree is not None and read_manifest(Path(tree)) is None:
        raise UsageError(f"{tree} has no manifest.json: run `opsmith generate SPEC --out {tree}`")
    options = Options(seed, tree=None if tree is None else Path(tree))
    command = ["opsmith", "validate", "SPEC" if isinstance(spec, Mapping) else str(spec)]
    command += ["--seed", str(seed), *([] if tree is None else ["--tree", str(tree)])]
    results = []
    for checker in checkers(every_target(backend, schedule), options, sanitize):
        for by_target in _check_all(items, checker, timeout, progress):
            for target, result in by_target.items():
                result.checker = checker.name
                where = ["--backend", target.backend, "--schedule", target.schedule]
                flags = ["--kernel", result.kernel, *where, *["--sanitize"] * bool(checker.name)]
                result.repeat = shlex.join([*command, *flags]) if result.failure else None
                results.append(result)
            on_results(results)
    return results


def _check_all(
    items: Sequence[planner.Planned], checker: Checker, timeout: float, progress: Progress
) -> Iterator[dict[Target, Result]]:
    if checker.missing:
        yield from [
            {
                target: Result(item.plan.name, str(target), "not run", failure=checker.missing)
                for target in checker.targets
            }
            for item in items
        ]
        return
    idle: SimpleQueue[tuple[Worker, Path]] = SimpleQueue()

    def check(item: planner.Planned) -> dict[Target, Result]:
        worker, log = idle.get()
        try:
            return _survive(
                worker, item, checker.targets, replace(checker.options, log=log), timeout
            )
        finally:
            idle.put((worker, log))

    workers = []
    with tempfile.TemporaryDirectory() as logs:
        for number in range(min(len(items), os.cpu_count() or 1, _MAX_WORKERS)):
            log = Path(logs, str(number))
            workers.append(
                Worker(
                    [word.replace(LOG, str(log)) for word in checker.prefix], checker.environment
                )
            )
            idle.put((workers[-1], log))
        pool = ThreadPoolExecutor(len(workers))
        try:
            futures = [pool.submit(check, item) for item in items]
            for future in progress(futures, checker.name or "Validating"):
                yield future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.close()


def _survive(
    worker: Worker,
    item: planner.Planned,
    targets: Sequence[Target],
    options: Options,
    timeout: float,
) -> dict[Target, Result]:
    """A target that kills the worker fails, and the others are checked without it."""
    results: dict[Target, Result] = {}
    while remaining := [target for target in targets if target not in results]:
        worker.new_output()
        try:
            checked = worker.call(check_kernel, item, remaining, options, patience=timeout)
            results.update(zip(remaining, checked, strict=True))
            if any(result.failure for result in checked):
                worker.restart()  # a kernel that is wrong may have damaged the process too
        except WorkerDiedError as death:
            target, step = death.last_step or (remaining[0], "starting")
            level = target.level if step.startswith("variant") else "not run"
            printed = [line for line in worker.new_output().splitlines() if line.strip("= ")]
            failure = "\n".join([f"{step}: {death}", *printed[:6]])
            results[target] = Result(item.plan.name, str(target), level, failure=failure)
    return {target: results[target] for target in targets}
