"""Putting Opsmith in the place of PyTorch's own kernels, and taking it out again."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch import Tensor

from opsmith.torch import overrides
from opsmith.torch.exiting import lasting_library
from opsmith.torch.overrides import gates
from opsmith.torch.overrides.rules import rule_for, takes_everything
from opsmith.torch.running import BadIndexError, Jobs, Run, aten_op, describe, hide_from_dynamo

# A subclass of Tensor would see the calls that a job makes.
_ORDINARY = frozenset({Tensor, torch.nn.Parameter, int, bool, float, str, list, type(None)})
_OFFERS = lasting_library("opsmith_offers")


@dataclass(eq=False)
class Usage:
    """`calls` counts how often each op ran on Opsmith, by its name in `torch.ops.aten`."""

    calls: Counter[str] = field(default_factory=Counter)


_lock = threading.Lock()
_users: list[Usage] = []
_closers: list[Callable[[], None]] = []


def enable() -> Usage:
    """Runs PyTorch's own calls on Opsmith, in every thread, wherever that is faster."""
    with _lock:
        if not _users:
            _closers.append(_opener(takes_everything())())
        _users.append(Usage())
        return _users[-1]


def disable() -> None:
    """Undoes the latest `enable`, if there is one."""
    _leave(_users[-1] if _users else None)


def _leave(usage: Usage | None) -> None:
    with _lock:
        if usage in _users:
            _users.remove(usage)
        if not _users and _closers:
            _closers.pop()()


@contextmanager
def enabled() -> Iterator[Usage]:
    """As `enable`, until the block ends."""
    usage = enable()
    try:
        yield usage
    finally:
        _leave(usage)


@cache
def _opener(_: bool) -> Callable[[], Callable[[], None]]:
    """The argument is what the rules depend on."""
    places = [(name, "CPU") for name in overrides.ON_CPU]
    places += [(name, "CUDA") for name in overrides.ON_CUDA if torch.version.cuda]
    opener = gates.opener([gates.gate(name, device, rule_for(name)) for name, device in places])
    _define_offers()
    return opener


@cache
def _define_offers() -> None:
    for name, offer in (overrides.ON_CPU | overrides.ON_CUDA).items():
        schema = str(aten_op(name)._schema)
        _OFFERS.define(f"{schema.removeprefix('aten::').rpartition(' -> ')[0]} -> Tensor[]")
        for device in ("CPU", "CUDA"):
            _OFFERS.impl(name, _kernel(name.partition(".")[0], offer), device)


def _unpacked(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """With the members of a list of indices in its place. It can only come second."""
    indices = arguments[1]
    if type(indices) is not list or not indices or type(indices[0]) is int:
        return arguments
    return arguments[0], len(indices), *indices, *arguments[2:]


def _kernel(label: str, offer: Callable[..., Run | None]) -> Run:
    """Who serves a call depends on that call alone, since the two sides round differently."""
    jobs = Jobs()

    @hide_from_dynamo
    def kernel(*arguments: Any, **options: Any) -> tuple[Tensor, ...]:
        call = takes_everything(), *_unpacked(arguments), *options, *options.values()
        if not _ORDINARY.issuperset(map(type, call)):
            return ()
        key, tensors = describe(call)
        try:
            job = jobs[key]
        except KeyError:
            job = jobs.keep(key, offer(*arguments, **options))
        try:
            result = job and job(*tensors)
        except BadIndexError:  # PyTorch raises its own error
            return ()
        if result is None:
            return ()
        for usage in _users:
            usage.calls[label] += 1
        return result if type(result) is tuple else (result,)

    return kernel
