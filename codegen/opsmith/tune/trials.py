"""What runs in the worker process: checking one candidate, and timing it beside the default."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from opsmith import planner
from opsmith.api.compiling import identity, load_plan
from opsmith.api.targets import Target
from opsmith.bench.stage import stage_for
from opsmith.bench.timing import Timed, interleave
from opsmith.bench.workload import timed_inputs
from opsmith.emit.source import render_source
from opsmith.emit.tree import python_stub
from opsmith.ops.family import Limits
from opsmith.ops.oracle import Sizes
from opsmith.support import import_stub
from opsmith.tune.space import Contender, Settings
from opsmith.validate import cases
from opsmith.validate.compare import mismatch

Announce = Callable[[str], None]


@dataclass(frozen=True)
class Job:
    item: planner.Planned
    target: Target
    calls: Sequence[Sizes]

    def planned(self, settings: Settings) -> planner.Planned:
        return planner.replan(self.item, {self.target.schedule: planner.Tuned(settings, "tuning")})


class _Bench:
    """A job's arrays and right answers, which every candidate shares."""

    def __init__(self, job: Job) -> None:
        self.job, item = job, job.item
        self.default = load_plan(item.plan, job.target)
        self.stage = stage_for(self.default)
        self.calls = []
        for sizes in job.calls:
            inputs = timed_inputs(item, sizes)
            expected = item.family.oracle.reference(item.keys, inputs, sizes).outputs
            arrays = [self.stage.place(array).array for array in inputs]
            self.calls.append((arrays, expected, cases.keywords(item.plan, sizes)))

    def poisoned_outputs(self) -> list[list[Any]]:
        plan = self.job.item.plan
        return [
            [self.stage.place(blank, False) for blank in cases.blanks(plan, sizes, expected)]
            for sizes, (_, expected, _) in zip(self.job.calls, self.calls, strict=True)
        ]

    def run(self, kernel: Any, outputs: list[list[Any]]) -> None:
        for (arrays, _, values), out in zip(self.calls, outputs, strict=True):
            kernel(*arrays, out=[memory.array for memory in out], check=False, **values)

    def is_right(self, outputs: list[list[Any]]) -> bool:
        return all(
            (got := memory.read()) is not None and not mismatch(got, want)
            for (_, expected, _), out in zip(self.calls, outputs, strict=True)
            for memory, want in zip(out, expected, strict=True)
        )

    def timed(self, kernel: Any, outputs: list[list[Any]]) -> Timed:
        return self.stage.time_kernel(partial(self.run, kernel, outputs))


_benches: dict[str, _Bench] = {}


def _bench_for(job: Job) -> _Bench:
    if job.item.plan.name not in _benches:
        _benches.clear()
        _benches[job.item.plan.name] = _Bench(job)
    return _benches[job.item.plan.name]


def identify(job: Job, announce: Announce) -> tuple[str, str, Limits]:
    """The device, its driver and its limits."""
    kernel = load_plan(job.item.plan, job.target)
    stage_for(kernel)  # which refuses the emulator
    return *identity(job.target), Limits(*job.target.runner.limits(kernel))


def contenders(job: Job, choices: dict[str, Sequence[int]], announce: Announce) -> list[Contender]:
    """The variants that can serve these calls, each with its knobs that change what they launch."""
    kernel = load_plan(job.item.plan, job.target)

    def launched(settings: Settings) -> list[tuple[str, list[object]]]:
        plan = job.planned(settings).plan
        source = render_source(plan, job.target.runner.dialect, [job.target.schedule])
        texts = {entry.symbol: entry.text for entry in source.entries.values()}
        kernel._plan = import_stub("candidate", python_stub(source)).plan
        calls = (cases.select(job.item, kernel, sizes) for sizes in job.calls)
        return [(x.variant, [(y, texts[y.function.symbol]) for y in x.launches]) for x in calls]

    schedule = next(item for item in job.item.plan.schedules if item.name == job.target.schedule)
    rivals, default, found = planner.rivals(job.item, schedule), launched({}), []
    for chosen_by in ({}, *({planner.PREFER + variant.name: 1} for variant in rivals)):
        usual = launched(chosen_by)
        if chosen_by and usual == default:
            continue
        taken = {name.rpartition("_")[0] for name, _ in usual}
        owned = {knob for variant in rivals if variant.name in taken for knob in variant.knobs}
        knobs = [
            name
            for name, values in choices.items()
            if name in owned and any(launched(chosen_by | {name: x}) != usual for x in values)
        ]
        found.append(Contender(chosen_by, knobs))
    return found


def attempt(
    job: Job, settings: Settings, rounds: int, announce: Announce
) -> str | tuple[list[float], list[float]]:
    """How the candidate failed, or paired times for it and the default."""
    bench = _bench_for(job)
    announce("ready")
    try:
        kernel = load_plan(job.planned(settings).plan, job.target)
    except Exception:  # each compiler has errors of its own
        return "compile"
    try:
        outputs = bench.poisoned_outputs()
        bench.run(kernel, outputs)
        if not bench.is_right(outputs):
            return "wrong"
        announce("timing")
        return _paired_times(bench, kernel, outputs, rounds)
    except Exception:  # and so has each driver
        return "launch"


def _paired_times(
    bench: _Bench, kernel: Any, outputs: list[list[Any]], rounds: int
) -> tuple[list[float], list[float]]:
    bench.run(bench.default, outputs)
    contenders = {
        "ours": bench.timed(kernel, outputs),
        "default": bench.timed(bench.default, outputs),
    }
    times = interleave(contenders, 0, rounds=3)
    if statistics.median(times["ours"]) < 3 * statistics.median(times["default"]):
        times = interleave(contenders, 0.01 * rounds, rounds)
    return times["ours"], times["default"]
