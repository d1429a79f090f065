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

from opsmith import planner
from opsmith.api.progress import Progress, silently
from opsmith.api.targets import Target, every_target
from opsmith.backends import DEFAULT_DIALECTS, DIALECTS
from opsmith.emit.output import open_tree
from opsmith.errors import UsageError
from opsmith.validate import cases, trees
from opsmith.validate.checkers import LOG, Checker
from opsmith.validate.checkers import checkers as choose_checkers
from opsmith.validate.checking import check_kernel
from opsmith.validate.options import Options
from opsmith.validate.results import Result
from opsmith.worker import Worker, WorkerDiedError, lent

_MAX_WORKERS = 8
_WORKER_BYTES = 6 << 30  # that the largest call may take


def validate(
    spec: planner.SpecSource,
    backend: str | None = None,
    schedule: str | None = None,
    *,
    kernels: Sequence[str] = (),
    seed: int = 0,
    timeout: float = 120,
    sanitize: bool = False,
    checkers: Sequence[str] = (),
    strict: bool = False,
    tree: str | PathLike[str] | None = None,
    progress: Progress = silently,
    on_results: Callable[[list[Result]], None] = lambda so_far: None,
) -> list[Result]:
    """A result for each kernel on each target and checker. `timeout` is for one call, in seconds.

    With `tree`, the kernels, stubs and support files are that generated directory's. With
    `strict`, a function or a side of a flag that never ran is a failure. `checkers` names the
    only ones to run: "plain", "c-stubs" for a tree, or any of those that `sanitize` adds.
    """
    items, targets = planner.load(spec).only(kernels), every_target(backend, schedule)
    for item in items:
        list(cases.examples(item))  # refuses a bad one before any work
    results: list[Result] = []
    if tree is not None:
        for name in open_tree(Path(tree))["backends"] if backend is None else ():
            has_schedule = schedule in (None, *DIALECTS[name].schedules)
            if name not in DEFAULT_DIALECTS and has_schedule:
                targets += every_target(name, schedule)
        targets = _in_tree(Path(tree), targets)
        names = None if kernels else [item.plan.name for item in items]
        results += _file_faults(Path(tree), targets, names)
    options = Options(seed, tree=None if tree is None else Path(tree))
    command = ["opsmith", "validate", "SPEC" if isinstance(spec, Mapping) else str(spec)]
    command += ["--seed", str(seed), *([] if tree is None else ["--tree", str(tree)])]
    command += ["--strict"] * strict
    for checker in choose_checkers(targets, options, sanitize, checkers):
        for by_target in _check_all(items, checker, timeout, progress):
            for target, result in by_target.items():
                result.checker = checker.name
                if strict and checker.insists:
                    result.insist_on_coverage()
                where = ["--backend", target.backend, "--schedule", target.schedule]
                where += ["--checker", checker.word] * bool(checker.name)
                flags = ["--kernel", result.kernel, *where]
                result.repeat = shlex.join([*command, *flags]) if result.failure else None
                results.append(result)
            on_results(results)
    return results


def _in_tree(tree: Path, targets: Sequence[Target]) -> list[Target]:
    """A tree may have been generated for only some backends and schedules."""
    schedules = [entry["schedules"] for entry in open_tree(tree)["kernels"]]
    found = [x for x in targets if any(x.schedule in has.get(x.dialect, ()) for has in schedules)]
    if not found:
        raise UsageError(f"{tree} has no kernels for {' or '.join(map(str, targets))}")
    return found


def _file_faults(
    tree: Path, targets: Sequence[Target], names: Sequence[str] | None
) -> Iterator[Result]:
    for backend, target in {target.dialect: target for target in targets}.items():
        if faults := list(trees.faults(tree, backend, names)):
            yield Result("(the tree)", str(target), "not run", failure="\n".join(faults))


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
    with tempfile.TemporaryDirectory() as folder:
        logs = {}
        for log in (Path(folder, str(n)) for n in range(min(len(items), _most_workers()))):
            prefix = [word.replace(LOG, str(log)) for word in checker.prefix]
            logs[Worker(prefix, checker.environment)] = log

        def check(item: planner.Planned) -> dict[Target, Result]:
            with borrow() as worker:
                options = replace(checker.options, log=logs[worker])
                return _survive(worker, item, checker.targets, options, timeout * checker.patience)

        with lent(list(logs)) as borrow:
            pool = ThreadPoolExecutor(len(logs))
            try:
                futures = [pool.submit(check, item) for item in items]
                for future in progress(futures, checker.name or "Validating"):
                    yield future.result()
            finally:
                pool.shutdown(wait=False, cancel_futures=True)


def _most_workers() -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(min(os.cpu_count() or 1, _MAX_WORKERS, memory // _WORKER_BYTES), 1)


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
