"""Going round PyTorch's dispatcher, and round our own checks of a call that was seen before.

Either takes longer than most kernels run on a GPU.
"""

from __future__ import annotations

import operator
import sys
import threading
from collections.abc import Callable, Sequence
from functools import reduce, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.autograd import forward_ad, profiler
from torch.compiler import is_compiling

from opsmith.torch.running import Jobs, Planned, Run, hide_from_dynamo

_P = ParamSpec("_P")
_R = TypeVar("_R")

_PLAIN_KEYS = (
    *("CPU", "CUDA", "BackendSelect", "ADInplaceOrView"),
    *("AutogradCPU", "AutogradCUDA", "AutocastCPU", "AutocastCUDA"),
)
# Any other key, as for a negative bit or a transform, gives the dispatcher something to do.
_OTHER_KEYS = ~reduce(
    operator.or_, (DispatchKeySet(getattr(DispatchKey, name)).raw_repr() for name in _PLAIN_KEYS)
)
_TENSORS = frozenset({Tensor, torch.nn.Parameter})
_SCALARS = frozenset({int, bool, float, str, type(None)})
_SEQUENCES = frozenset({list, tuple, torch.Size})
_keys_of, _threads_keys = torch._C._dispatch_keys, torch._C._dispatch_tls_local_include_set
_has_function_mode = torch._C._is_torch_function_mode_enabled
_has_autocast = torch._C._is_any_autocast_enabled
_is_deterministic = torch._C._get_deterministic_algorithms


class _Served(NamedTuple):
    """An op's call that went round the dispatcher."""

    serve: Run
    arguments: Sequence[Any]
    result: Any


class _Thread(threading.local):
    served: list[_Served] | None = None  # while a function's call is being learnt


_thread = _Thread()


def _is_observed() -> bool:
    """By a mode, a transform, a tracer or the profiler, each of which must see the op."""
    return bool(
        _threads_keys().raw_repr() & _OTHER_KEYS
        or _has_function_mode()
        or forward_ad._current_level >= 0
        or profiler._is_profiler_enabled
    )


def _records_gradients() -> bool:
    """Inside another op's kernel, the dispatcher may be told to pass over autograd."""
    is_excluded = torch._C._dispatch_tls_is_dispatch_key_excluded
    return bool(torch.is_grad_enabled() and not is_excluded(DispatchKey.AutogradFunctionality))


def direct(op: Run, run: Run, differentiate: Run) -> Run:
    """As `op`, which on plain tensors comes to `run`, or with a gradient to `differentiate`."""

    @hide_from_dynamo
    def eagerly(given: Sequence[Any]) -> Any:
        if _is_observed():
            return op(*given)
        serve, arguments = run, []
        for item in given:
            kind = type(item)
            if kind in _TENSORS and not _keys_of(item).raw_repr() & _OTHER_KEYS:
                if item.requires_grad and _records_gradients():
                    serve = differentiate
            elif kind in _SEQUENCES and _SCALARS.issuperset(map(type, item)):
                item = list(item)
            elif kind not in _SCALARS:
                return op(*given)
            arguments.append(item)
        result = serve(*arguments)
        if _thread.served is not None:
            _thread.served.append(_Served(serve, arguments, result))
        return result

    def call(*arguments: Any) -> Any:
        return op(*arguments) if is_compiling() else eagerly(arguments)

    return call


def remembered(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A call that comes to one op, on the tensors as they were given, goes straight to it again.

    So `function` must not look at a tensor's values, or change the op's result in place.
    """
    shortcuts = Jobs()

    @hide_from_dynamo
    def eagerly(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        key, tensors = _describe(arguments, options)
        if shortcut := shortcuts.get(key):
            return shortcut(*tensors)
        if not key or key in shortcuts or len(set(map(id, tensors))) < len(tensors):
            return function(*arguments, **options)
        served: list[_Served] = []
        outer, _thread.served = _thread.served, served
        try:
            result = function(*arguments, **options)
        finally:
            _thread.served = outer
        is_one_op = served and served[-1].result is result
        shortcuts.keep(key, _shortcut(served[-1], tensors) if is_one_op else None)
        return result

    def call(*arguments: Any, **options: Any) -> Any:
        return function(*arguments, **options) if is_compiling() else eagerly(arguments, options)

    # Dynamo limits how often it compiles one code object, so the functions must not share theirs.
    call.__code__ = call.__code__.replace(co_name=function.__name__)
    return wraps(function)(call)


def _describe(arguments: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, list[Tensor]]:
    """All that a function's choice of an op depends on, or None; and the call's tensors."""
    if _is_observed() or sys.is_finalizing():
        return None, []
    casts = _has_autocast() and tuple(map(torch.is_autocast_enabled, ("cpu", "cuda")))
    key = [_is_deterministic(), casts]
    tensors = []
    if options:
        key.append(tuple(options))
        arguments += tuple(options.values())
    for item in arguments:
        kind = type(item)
        if kind in _TENSORS and not _keys_of(item).raw_repr() & _OTHER_KEYS:
            needs_gradient = item.requires_grad and _records_gradients()
            key += item.shape, item.stride(), item.dtype, item.device, needs_gradient
            tensors.append(item)
        elif kind in _SCALARS:
            key += kind, item  # True equals 1, but is no dim
        elif kind in _SEQUENCES and _SCALARS.issuperset(kinds := tuple(map(type, item))):
            key += kinds, tuple(item)
        else:
            return None, []
    return tuple(key), tensors


def _shortcut(served: _Served, tensors: Sequence[Tensor]) -> Run | None:
    """A function of tensors like these, unless the op was given another."""
    serve, arguments, _ = served
    numbers = {id(tensor): number for number, tensor in enumerate(tensors)}
    places = {n: numbers.get(id(x), -1) for n, x in enumerate(arguments) if isinstance(x, Tensor)}
    order = list(places.values())
    if -1 in order:
        return None
    if isinstance(serve, Planned):
        job = serve.job_for(arguments)[0]
        is_in_order = order == list(range(len(tensors)))
        return job if is_in_order else lambda *given: job(*[given[number] for number in order])
    constants = [None if n in places else x for n, x in enumerate(arguments)]

    def with_constants(*given: Tensor) -> Any:
        return serve(*[given[places[n]] if n in places else x for n, x in enumerate(constants)])

    return with_constants
