"""Putting Opsmith in the place of PyTorch's own kernels, and taking it out again."""

from __future__ import annotations

import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from opsmith.errors import DeviceError
from opsmith.torch import overrides
from opsmith.torch.running import (
    MOST_KEPT,
    BadIndexError,
    Run,
    describe,
    has_compiler,
    hide_from_dynamo,
)

_FREE_PLANS = 64  # for each op. After them, a small call is planned only once it has come twice.
_WORTH_A_PLAN = 2**17  # elements


@dataclass(eq=False)
class Usage:
    """`calls` counts how often each op ran on Opsmith, by its name in `torch.ops.aten`."""

    calls: Counter[str] = field(default_factory=Counter)


_lock = threading.Lock()
_users: list[Usage] = []
_libraries: list[Any] = []
_jobs: dict[tuple[str, str], dict[Any, Run | None]] = {}  # kept while it is disabled too


def enable() -> Usage:
    """Runs PyTorch's own calls on Opsmith, in every thread, wherever that is faster."""
    with _lock:
        if not _users:
            _libraries.append(_override())
        _users.append(Usage())
        return _users[-1]


def disable() -> None:
    """Undoes the latest `enable`, if there is one."""
    _leave(_users[-1] if _users else None)


def _leave(usage: Usage | None) -> None:
    with _lock:
        if usage in _users:
            _users.remove(usage)
        if not _users and _libraries:
            _libraries.pop()._destroy()


@contextmanager
def enabled() -> Iterator[Usage]:
    """As `enable`, until the block ends."""
    usage = enable()
    try:
        yield usage
    finally:
        _leave(usage)


def _override() -> Any:
    if not hasattr(torch.library, "get_kernel"):
        raise DeviceError(f"enabled() needs PyTorch 2.9 or later, and this is {torch.__version__}")
    offers = {"CUDA": overrides.ON_CUDA} if torch.version.cuda else {}
    if has_compiler():
        offers["CPU"] = overrides.ON_CPU
    else:
        warnings.warn("there is no C++ compiler, so CPU tensors stay with PyTorch", stacklevel=3)
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for device, by_name in offers.items():
            for name, offer in by_name.items():
                library.impl(name, _kernel(name, device, offer), device, with_keyset=True)
    return library


def _kernel(name: str, device: str, offer: Callable[..., Run | None]) -> Run:
    theirs = torch.library.get_kernel(f"aten::{name}", device).call_boxed
    jobs, label = _jobs.setdefault((name, device), {}), name.partition(".")[0]
    seen_once: set[Any] = set()

    def plan(key: Any, tensors: list[torch.Tensor], arguments: Any, options: Any) -> Run | None:
        if len(jobs) >= MOST_KEPT or len(seen_once) >= MOST_KEPT:
            jobs.clear()
            seen_once.clear()
        is_small = device == "CPU" and sum(map(torch.numel, tensors)) < _WORTH_A_PLAN
        if is_small and len(jobs) >= _FREE_PLANS and key not in seen_once:
            seen_once.add(key)
            return None
        job = jobs[key] = offer(*arguments, **options)
        return job

    @hide_from_dynamo
    def kernel(keyset: Any, *arguments: Any, **options: Any) -> Any:
        key, tensors = describe((*arguments, *options, *options.values()) if options else arguments)
        try:
            job = jobs[key]
        except KeyError:
            job = plan(key, tensors, arguments, options)
        try:
            result = job and job(*tensors)
        except BadIndexError:  # PyTorch raises its own error
            result = None
        if result is None:
            return theirs(keyset, *arguments, **options)
        for usage in _users:
            usage.calls[label] += 1
        return result

    return kernel
