"""Validating a whole spec, in worker processes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from opsmith import planner
from opsmith.api.progress import Progress, silently
from opsmith.api.targets import Target, every_target
from opsmith.validate.checking import Options, check_kernel
from opsmith.validate.results import Result
from opsmith.validate.worker import Worker, WorkerDiedError

_MAX_WORKERS = 4


def validate(
    spec: planner.SpecSource,
    backend: str | None = None,
    schedule: str | None = None,
    *,
    kernels: Sequence[str] = (),
    seed: int = 0,
    timeout: float = 120,
    progress: Progress = silently,
) -> list[Result]:
    """A result for each kernel on each target. `timeout` is in seconds for one call."""
    items = planner.load(spec).only(kernels)
    targets = every_target(backend, schedule)
    workers = [Worker() for _ in range(min(len(items), os.cpu_count() or 1, _MAX_WORKERS))]
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def check(item: planner.Planned) -> list[Result]:
        worker = idle.get()
        try:
            return _survive(worker, item, targets, Options(seed), timeout)
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(len(workers))
    try:
        futures = [pool.submit(check, item) for item in items]
        return [result for future in progress(futures, "Validating") for result in future.result()]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()


def _survive(
    worker: Worker, item: planner.Planned, targets: list[Target], options: Options, timeout: float
) -> list[Result]:
    """A target that kills the worker fails, and the others are checked without it."""
    results: dict[Target, Result] = {}
    while remaining := [target for target in targets if target not in results]:
        worker.new_output()
        try:
            checked = worker.call(check_kernel, item, remaining, options, patience=timeout)
            results.update(zip(remaining, checked, strict=True))
        except WorkerDiedError as death:
            target, step = death.last_step or (remaining[0], "starting")
            level = target.level if step.startswith("variant") else "not run"
            failure = "\n".join([f"{step}: {death}", *worker.new_output().splitlines()[:12]])
            results[target] = Result(item.plan.name, str(target), level, failure=failure)
    return [results[target] for target in targets]
