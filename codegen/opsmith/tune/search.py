"""The search: from the default outwards, saving after every trial so that a killed run resumes."""

from __future__ import annotations

import math
import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path

from opsmith import planner
from opsmith.api.targets import choose_target
from opsmith.bench.rows import timed_sizes
from opsmith.errors import BuildError
from opsmith.ops.family import Limits
from opsmith.tune import trials
from opsmith.tune.space import Settings, Space, label
from opsmith.tuning import file as tuning_file
from opsmith.tuning.applying import problem_digest, source_digest
from opsmith.tuning.file import Entry
from opsmith.worker import Worker, WorkerDiedError

_ROUNDS, _FINAL_ROUNDS = 7, 41
_LEAST_GAIN = 1.03


@dataclass
class Outcome:
    entry: Entry
    candidates: int
    pruned: int
    seconds_left: float = 0

    @property
    def failures(self) -> Counter[str]:
        return Counter(result for result in self.entry.trials.values() if isinstance(result, str))

    @property
    def best(self) -> tuple[str, float]:
        """The fastest settings so far, and their time over the default's."""
        timed = {
            name: ratio for name, ratio in self.entry.trials.items() if not isinstance(ratio, str)
        }
        return min({"default": 1.0, **timed}.items(), key=lambda trial: trial[1])


def tune(
    spec: planner.SpecSource,
    out: str | PathLike[str],
    backend: str | None = None,
    schedule: str | None = None,
    *,
    kernels: Sequence[str] = (),
    budget: float = 60,
    timeout: float = 120,
    on_trial: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """Searches each kernel's knobs for `budget` seconds, or until all settings are tried.

    Knobs that the spec sets are left alone. `timeout` is how long a candidate may hang.
    """
    items, path = planner.load(spec).only(kernels), Path(out)
    tuning_file.store(path, [])  # so that a file that cannot be used is refused before the work
    target, worker = choose_target(backend, schedule), Worker()
    try:
        jobs = (trials.Job(target.fitted(item), target, timed_sizes(item)) for item in items)
        return [_Search(job, worker, path, timeout).run(budget, on_trial) for job in jobs]
    finally:
        worker.close()


class _Search:
    def __init__(self, job: trials.Job, worker: Worker, path: Path, timeout: float) -> None:
        self._job, self._worker, self._path, self._timeout = job, worker, path, timeout
        item, target = job.item, job.target
        device, driver, limits = worker.call(trials.identify, job, patience=600)
        self._space = self._find_space(limits)
        entry = Entry(
            kernel=item.plan.name,
            backend=target.dialect,
            schedule=target.schedule,
            device=device,
            driver=driver,
            problem=problem_digest(item),
            source=source_digest(item, target.dialect, target.schedule),
            sizes=repr(job.calls),
        )
        stored = list(filter(None, map(tuning_file.parsed, tuning_file.read_entries(path))))
        self._entry = next((old for old in stored if old.key == entry.key), entry)
        # What won with another source, driver or size is the likeliest to win now.
        self._seeds = [
            old.settings
            for old in reversed(stored)
            if (old.backend, old.schedule, old.device, old.problem)
            == (entry.backend, entry.schedule, entry.device, entry.problem)
            and old.settings in self._space.candidates
        ]

    def _find_space(self, limits: Limits) -> Space:
        item, name = self._job.item, self._job.target.schedule
        scheduler = item.family.schedulers[name]
        settings = next(
            schedule.settings for schedule in item.plan.schedules if schedule.name == name
        )
        free = {setting.name for setting in settings if setting.origin == "default"}
        choices = {knob.name: knob.choices for knob in scheduler.all_knobs if knob.name in free}
        contenders = self._worker.call(trials.contenders, self._job, choices, patience=600)
        return Space.of(
            {setting.name: setting.value for setting in settings},
            choices,
            lambda candidate: scheduler.is_valid(item.keys, candidate, limits),
            contenders,
        )

    def run(self, budget: float, on_trial: Callable[[Outcome], None]) -> Outcome:
        entry, space = self._entry, self._space
        outcome = Outcome(entry, len(space.candidates), space.pruned)
        by_label = {label(settings): settings for settings in space.candidates}
        if isinstance(failure := self._attempt({}, 1, patience=600), str):
            raise BuildError(
                f"{entry.kernel} fails with its default settings ({failure}): validate it"
            )
        deadline = time.monotonic() + budget
        while time.monotonic() < deadline:
            best = by_label.get(outcome.best[0], {})
            seeds = (seed for seed in self._seeds if seed and label(seed) not in entry.trials)
            if (settings := next(chain(seeds, space.nearest(best, entry.trials)), None)) is None:
                break
            times = self._attempt(settings, _ROUNDS, self._timeout)
            entry.trials[label(settings)] = (
                times if isinstance(times, str) else round(_ratio(*times), 4)
            )
            self._save()
            outcome.seconds_left = max(deadline - time.monotonic(), 0)
            on_trial(outcome)
        self._confirm(by_label.get(outcome.best[0], {}))
        self._save()
        return outcome

    def _attempt(
        self, settings: Settings, rounds: int, patience: float
    ) -> str | tuple[list[float], list[float]]:
        try:
            result: str | tuple[list[float], list[float]] = self._worker.call(
                trials.attempt, self._job, settings, rounds, patience=patience
            )
        except WorkerDiedError as death:
            return "hang" if death.hung else "crash"
        if isinstance(result, str):
            self._worker.restart()  # a driver's error may leave the context dead for good
        return result

    def _confirm(self, best: Settings) -> None:
        """The best of many noisy timings flatters itself, so it must win a second time."""
        entry, times = self._entry, self._attempt(best, _FINAL_ROUNDS, self._timeout)
        entry.settings = {}
        if not isinstance(times, str):
            entry.tuned_seconds, entry.default_seconds = map(statistics.median, times)
            entry.settings = best if wins_beyond_noise(*times) else {}

    def _save(self) -> None:
        tuning_file.store(self._path, [self._entry.model_dump()])


def _ratio(ours: list[float], default: list[float]) -> float:
    return statistics.median(ours) / statistics.median(default)


def wins_beyond_noise(ours: list[float], default: list[float]) -> bool:
    """By a useful margin, and in more rounds than chance would give one time in a hundred."""
    pairs = list(zip(ours, default, strict=False))
    wins = sum(a < b for a, b in pairs)
    return _ratio(ours, default) * _LEAST_GAIN < 1 and wins >= len(pairs) / 2 + 1.17 * math.sqrt(
        len(pairs)
    )
