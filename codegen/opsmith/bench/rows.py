"""A benchmark: for each kernel of a spec, check the result and then time it beside the peers."""

from __future__ import annotations

import statistics
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from opsmith import planner
from opsmith.api.compiling import load_plan
from opsmith.api.progress import Progress, silently
from opsmith.api.targets import Target, choose_target, option
from opsmith.bench.contenders import PEERS, Peers, UnavailableError, Way
from opsmith.bench.stage import Stage, stage_for
from opsmith.bench.timing import interleave, medians, quieten_process
from opsmith.bench.workload import timed_inputs
from opsmith.errors import OpsmithError, UsageError
from opsmith.ops.oracle import Array, Expected, Sizes
from opsmith.validate import cases
from opsmith.validate.compare import mismatch
from opsmith.worker import DeviceLostError, Worker, WorkerDiedError

OURS, COPY = "Opsmith", "copy"
_TYPICAL_ELEMENTS = 2**22
_PATIENCE = 1800  # seconds for a row, in which a peer may have to compile
# NumPy asks for huge pages, which would speed only the contenders that use its memory.
_SAME_PAGES = {"NUMPY_MADVISE_HUGEPAGE": "0"}
_HEAT_SECONDS = 0.1
_BURST_SECONDS, _LONGEST_BURST = 0.005, 100


@dataclass
class Row:
    name: str
    device: str
    sizes: dict[str, Any]
    variant: str = ""
    bytes_moved: int = 0
    scratch_bytes: int = 0
    seconds: dict[str, float] = field(default_factory=dict)  # medians, by contender
    absent: dict[str, str] = field(default_factory=dict)  # why a peer has no time
    failure: str | None = None
    back_to_back: dict[str, float] = field(default_factory=dict)  # seconds a call, by the clock
    peers_on_cpu: bool = False  # while Opsmith is not
    ways: dict[str, str] = field(default_factory=dict)  # each peer's quickest

    @property
    def ratio(self) -> float | None:
        """How many times faster than the fastest peer."""
        return _ratio(self.seconds)

    @property
    def back_to_back_ratio(self) -> float | None:
        return _ratio(self.back_to_back)


def _ratio(seconds: Mapping[str, float]) -> float | None:
    peers = [time for name, time in seconds.items() if name not in (OURS, COPY)]
    return min(peers) / seconds[OURS] if peers else None


def geometric_mean(rows: Iterable[Row]) -> float | None:
    ratios = [row.ratio for row in rows if row.ratio]
    return statistics.geometric_mean(ratios) if ratios else None


def bench(
    spec: planner.SpecSource,
    backend: str | None = None,
    schedule: str | None = None,
    *,
    kernels: Sequence[str] = (),
    seconds: float = 2,
    peers: bool | Sequence[str] = True,
    progress: Progress = silently,
    on_rows: Callable[[list[Row]], None] = lambda so_far: None,
) -> list[Row]:
    """A row for each example of each kernel. `seconds` is the least time spent timing a row."""
    items = planner.load(spec).only(kernels)
    names = PEERS * peers if isinstance(peers, bool) else [option("peer", x, PEERS) for x in peers]
    target, rows = choose_target(backend, schedule), []
    calls = [(item, sizes) for item in items for sizes in timed_sizes(item)]
    with closing(Worker(environment=_SAME_PAGES)) as worker:
        for item, sizes in progress(calls, "Timing"):
            try:
                row = worker.call(_row, item, sizes, target, seconds, names, patience=_PATIENCE)
            except WorkerDiedError as death:
                (device,) = death.last_step or (str(target),)
                row = Row(item.plan.name, device, dict(sizes), failure=str(death))
            rows.append(row)
            on_rows(rows)
    return rows


def timed_sizes(item: planner.Planned) -> list[dict[str, Any]]:
    """The spec's examples, or else a call of a few million elements."""
    if item.keys.examples:
        return list(cases.examples(item))
    calls = [cases.completed(item, {}, 2)]
    for power in range(2, (_TYPICAL_ELEMENTS - 1).bit_length() + 1):
        sizes = cases.completed(item, {}, 2**power)
        if cases.elements(item, sizes) > _TYPICAL_ELEMENTS:
            break
        calls.append(sizes)
    if valid := [sizes for sizes in calls if not cases.refusal(item, sizes)]:
        return valid[-1:]
    why = cases.refusal(item, calls[-1])
    raise UsageError(f"{item.plan.name} refuses {calls[-1]}, as {why}: give a call in `examples`")


def _row(
    item: planner.Planned,
    sizes: Sizes,
    target: Target,
    seconds: float,
    peers: Sequence[str],
    announce: Callable[[str], None],
) -> Row:
    """Runs in the worker."""
    quieten_process()
    try:
        kernel = load_plan(target.fitted(item).plan, target)
        announce(kernel.device_name)
        return _checked_and_timed(item, sizes, stage_for(kernel), seconds, peers)
    except OpsmithError:
        raise
    except Exception as error:  # each driver library has errors of its own
        raise DeviceLostError(str(error)) from error


def _checked_and_timed(
    item: planner.Planned, sizes: Sizes, stage: Stage, seconds: float, peers: Sequence[str]
) -> Row:
    kernel = stage.kernel
    call = cases.select(item, kernel, sizes)
    if call is None:
        raise UsageError(f"{item.plan.name} refuses {sizes}: give a valid call in `examples`")
    row = Row(item.plan.name, kernel.device_name, dict(sizes), call.variant)
    row.scratch_bytes = call.workspace_bytes
    inputs, in_place = timed_inputs(item, sizes), "in_place" in item.keys.workload
    expected = item.family.oracle.reference(item.keys, inputs, sizes).outputs
    sources = [stage.place(array) for array in inputs]
    blanks = cases.blanks(item.plan, sizes, expected)
    targets = sources[:1] if in_place else [stage.place(blank, False) for blank in blanks]
    arguments, out = [source.array for source in sources], [target.array for target in targets]
    call_with = partial(kernel, check=False, **cases.keywords(item.plan, sizes))
    call_with(*arguments, out=out)
    for memory, want in zip(targets, expected, strict=True):
        got = memory.read()
        if wrong := "memory outside it was written" if got is None else mismatch(got, want):
            row.failure = f"the result is wrong: {wrong}"
            return row
    arguments = [*map(stage.as_users_hold, arguments, inputs)]
    out = arguments[:1] if in_place else [*map(stage.as_users_hold, out, blanks)]
    run = partial(call_with, *arguments, out=out)

    first = expected[0]
    row.bytes_moved = bytes_moved(item, inputs, first.values)
    row.peers_on_cpu = bool(peers) and not stage.peers_share_device
    ways: dict[str, Way] = {}
    builders = Peers(item, stage, inputs, first.values, sizes).builders()
    for name in peers:
        try:
            ways[name] = _best_way(builders[name], first, stage)
            row.ways[name] = ways[name].name
        except Exception as error:  # a peer may fail in any way; the row goes on without it
            row.absent[name] = (str(error).strip() or repr(error)).splitlines()[0][:160]
    contenders = {OURS: stage.time_kernel(run)}
    contenders |= {name: way.timed(stage.time_peer) for name, way in ways.items()}
    if copy := stage.time_copy(row.bytes_moved // 2):
        contenders[COPY] = copy
    row.seconds = medians(interleave(contenders, seconds))
    bursts = {
        name: way.timed(partial(stage.time_back_to_back, calls=_burst_length(row.seconds[name])))
        for name, way in {OURS: Way(OURS, run, first.values), **ways}.items()
    }
    row.back_to_back = medians(interleave(bursts, seconds / 4, rounds=3))
    return row


def _best_way(build: Callable[[], Iterable[Way]], expected: Expected, stage: Stage) -> Way:
    """By a race of its own, before the one that counts."""
    with warnings.catch_warnings(action="ignore"):
        ways = {way.name: way for way in build() if _resembles(way.result, expected)}
    if not ways:
        raise UnavailableError("its result differs")
    timed = {name: way.timed(stage.time_peer) for name, way in ways.items()}
    times = medians(interleave(timed, _HEAT_SECONDS, rounds=5)) if len(ways) > 1 else {}
    return ways[min(ways, key=lambda name: times.get(name, 0))]


def _burst_length(seconds: float) -> int:
    return min(int(_BURST_SECONDS / max(seconds, 1e-9)) + 2, _LONGEST_BURST)


def bytes_moved(item: planner.Planned, inputs: Sequence[Array], out: Array) -> int:
    """All of every tensor, unless the family knows that less is read."""
    if counted := getattr(item.family.peers, "bytes_moved", None):
        return int(counted(item.keys, inputs, out))
    return sum(array.nbytes for array in inputs) + out.nbytes


def _resembles(result: Array, expected: Expected) -> bool:
    """Only that a peer computes the same op: it is not held to our accuracy."""
    if expected.bitwise:
        return not mismatch(result, expected)
    step = result.size // 100_000 + 1
    got, want = (
        array.reshape(-1)[::step].astype(np.float64) for array in (result, expected.values)
    )
    return result.size == expected.values.size and bool(
        np.linalg.norm(got - want) <= 0.05 * np.linalg.norm(want)
    )
