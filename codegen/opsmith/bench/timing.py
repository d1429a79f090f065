"""Interleaved timing: a machine's speed drifts, so only ratios within one run mean anything."""

from __future__ import annotations

import contextlib
import ctypes
import os
import random
import resource
import statistics
import time
from collections.abc import Callable, Mapping

# Runs a contender once, and returns its time in seconds.
Timed = Callable[[], float]

_FAULT_ALLOWANCE = 64
_MAX_ROUNDS = 200


def quieten_process() -> None:
    """Call before importing the peers. Their idle threads would spin through others' turns."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    keep_freed_pages()


def keep_freed_pages() -> None:
    """Lets contenders that allocate reuse the same pages. Otherwise one may pay for all of them."""
    with contextlib.suppress(OSError, AttributeError):
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def wall_clock(run: Callable[[], object]) -> Timed:
    """`run` must wait for its own work."""

    def timed() -> float:
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    return timed


def interleave(
    contenders: Mapping[str, Timed], seconds: float, rounds: int = 9
) -> dict[str, list[float]]:
    """At least `rounds` samples of each, and more while `seconds` last.

    Samples that page-faulted are dropped, unless a contender has no others.
    """
    clean: dict[str, list[float]] = {name: [] for name in contenders}
    every: dict[str, list[float]] = {name: [] for name in contenders}
    names, deadline = list(contenders), time.perf_counter() + seconds
    shuffler = random.Random(0)
    for turn in range(_MAX_ROUNDS):
        faulting = turn < 3 * rounds and min(map(len, clean.values())) < rounds // 2
        if turn >= rounds and time.perf_counter() > deadline and not faulting:
            break
        # In a new order each time, since a turn inherits the last one's cache.
        for name in shuffler.sample(names, len(names)):
            faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            every[name].append(contenders[name]())
            if resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults <= _FAULT_ALLOWANCE:
                clean[name].append(every[name][-1])
    return {name: clean[name] or every[name] for name in names}


def medians(samples: Mapping[str, list[float]]) -> dict[str, float]:
    return {name: statistics.median(times) for name, times in samples.items()}
