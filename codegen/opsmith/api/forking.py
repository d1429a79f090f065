"""Spreading pure Python work over the cores."""

from __future__ import annotations

import ctypes
import gc
import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from opsmith.api.progress import Progress
from opsmith.support import support

T = TypeVar("T")
_LEAST_EACH = 8  # jobs, since every process compiles the templates for itself
_SET_PARENT_DEATH_SIGNAL = 1
_jobs: Sequence[Callable[[], Any]] = ()  # a child inherits them, so they need not pickle


def _inherit(jobs: Sequence[Callable[[], Any]]) -> None:
    global _jobs
    # Rendering makes many small objects and few cycles, and the collector took a sixth of its time.
    gc.freeze()
    gc.set_threshold(100_000)
    _jobs = jobs
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def _run(number: int) -> Any:
    return _jobs[number]()


def run_all(jobs: Sequence[Callable[[], T]], progress: Progress, description: str) -> Iterator[T]:
    """In order. It forks only where no other thread could be holding a lock."""
    count = min(support("launcher").cores(), len(jobs) // _LEAST_EACH)
    may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if count < 2 or not may_fork or threading.active_count() > 1:
        yield from (job() for job in progress(jobs, description))
        return
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _inherit, (jobs,))
    try:
        futures = [pool.submit(_run, number) for number in range(len(jobs))]
        yield from (future.result() for future in progress(futures, description))
    finally:
        pool.shutdown(cancel_futures=True)
