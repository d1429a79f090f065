"""Running a planned kernel on tensors: CPU ones natively, and CUDA ones on PyTorch's stream."""

from __future__ import annotations

import json
import mmap
import sys
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from ctypes import CDLL, c_size_t, c_void_p
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opsmith.api.compiling import compile as compile_kernel
from opsmith.devices import native, opencl
from opsmith.dtypes import DTYPES
from opsmith.errors import DeviceError
from opsmith.support import support

_MOST_KEPT = 4096  # plans
_HUGE_PAGE = 2 << 20
_FRESH_BYTES = 32 << 20  # from which malloc always maps new pages

Run = Callable[..., Any]
_empty_strided_cpu: Run = vars(torch._C._dynamo.guards)["_empty_strided_cpu"]  # it skips dispatch
_address_of = Tensor.data_ptr


class BadIndexError(IndexError, RuntimeError):
    """PyTorch raises one of these two or the other, depending on the op."""


class Reading(NamedTuple):
    """An input as the kernel sees it."""

    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None  # dense
    copy: Callable[[Tensor], Tensor] | None = None  # if it cannot be read where it lies
    dtype: torch.dtype | None = None  # its own


class Result(NamedTuple):
    """An output as PyTorch sees it."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @classmethod
    def dense(cls, shape: Sequence[int], dtype: torch.dtype) -> Result:
        return cls(tuple(shape), dense_strides(shape), dtype)


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides = [1]
    for extent in reversed(shape[1:]):
        step = (extent or 1) if type(extent) is int else torch.sym_max(extent, 1)  # which is slow
        strides.append(strides[-1] * step)
    return tuple(reversed(strides))[: len(shape)]


def read_whole(tensor: Tensor, shape: Sequence[int]) -> Reading:
    return Reading(tuple(shape), copy=None if tensor.is_contiguous() else Tensor.contiguous)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def size_class(dtype: torch.dtype) -> str:
    return f"b{dtype.itemsize}"


@cache
def has_compiler() -> bool:
    try:
        native.compiler()
    except DeviceError:
        return False
    return True


@cache
def kernel_for(keys: str, device: torch.device) -> Any:
    if device.type == "cuda":
        return compile_kernel(json.loads(keys), "cuda", device=device.index)
    on_cpu = () if has_compiler() else map(opencl.is_cpu, opencl.devices())
    for number, is_cpu in enumerate(on_cpu):
        if is_cpu:
            return compile_kernel(json.loads(keys), "opencl", device=number)
    return compile_kernel(json.loads(keys), "native")


def job(
    keys: Mapping[str, Any],
    values: Mapping[str, int],
    device: torch.device,
    readings: Sequence[Reading],
    results: Sequence[Result],
    explain: Callable[..., str] | None = None,
) -> Run:
    """A function of tensors laid out as these were. With no results it works in place.

    `explain` takes the same tensors, and says which index was bad.
    """
    kernel = kernel_for(json.dumps(keys), device)
    strides = [item.strides or dense_strides(item.shape) for item in readings]
    call = kernel.plan([item.shape for item in readings], values, strides, in_place=not results)
    at_addresses: Any = hasattr(kernel, "at_addresses") and kernel.at_addresses(call)
    copies = [item.copy for item in readings] if any(item.copy for item in readings) else None
    makers = [_maker(result, device) for result in results]

    def run(*given: Tensor) -> Any:
        inputs = given
        if copies:
            pairs = zip(copies, given, strict=True)
            inputs = tuple([copy(tensor) if copy else tensor for copy, tensor in pairs])
        outputs = [make() for make in makers] or [given[0]]
        if at_addresses:
            had_bad_index = at_addresses(*map(_address_of, (*inputs, *outputs)))
        else:
            written = [Reading(shape) for shape in call.output_shapes]
            arrays = list(map(_array, (*inputs, *outputs), (*readings, *written)))
            had_bad_index = _call(kernel, arrays[: len(inputs)], arrays[len(inputs) :], values)
        if had_bad_index and explain:
            raise BadIndexError(explain(*given))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run_as_given(*given: Tensor) -> Tensor:
        """The usual call, with no lists to make."""
        out = makers[0]()
        if at_addresses(*map(_address_of, given), out.data_ptr()) and explain:
            raise BadIndexError(explain(*given))
        return out

    return run_as_given if at_addresses and not copies and len(makers) == 1 else run


def _maker(result: Result, device: torch.device) -> Callable[[], Tensor]:
    shape, strides, dtype = result
    if device.type != "cpu":
        return lambda: torch.empty_strided(shape, strides, dtype=dtype, device=device)
    size = torch.Size(shape).numel() * dtype.itemsize
    if size < _FRESH_BYTES or sys.platform != "linux":
        return lambda: _empty_strided_cpu(shape, strides, dtype)

    def on_huge_pages() -> Tensor:
        """As NumPy's large arrays are: faulting small pages in takes longer than most kernels."""
        tensor = _empty_strided_cpu(shape, strides, dtype)
        start = tensor.data_ptr() + -tensor.data_ptr() % _HUGE_PAGE
        length = tensor.data_ptr() + size - start
        CDLL(None).madvise(c_void_p(start), c_size_t(length), mmap.MADV_HUGEPAGE)
        return tensor

    return on_huge_pages


def _array(tensor: Tensor, reading: Reading) -> Any:
    tensor = tensor.detach().view(reading.dtype or tensor.dtype)
    tensor = tensor.as_strided(reading.shape, reading.strides or dense_strides(reading.shape))
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(DTYPES["bfloat16"].numpy)
    return tensor.numpy()


def _call(kernel: Any, inputs: list[Any], outputs: list[Any], values: Mapping[str, int]) -> bool:
    """Whether an index was bad."""
    try:
        kernel(*inputs, out=outputs, **values)
    except IndexError:
        return True
    return False


def check_indices() -> None:
    """Waits for every call on CUDA tensors, and raises IndexError if one met a bad index.

    Those calls never block the host, so otherwise a later call reports it.
    """
    support("flags").check_deferred()


def describe(arguments: Sequence[Any]) -> tuple[tuple[Any, ...], list[Tensor]]:
    """All that a call's plan depends on, and the call's tensors."""
    key: list[Any] = [torch._C._get_deterministic_algorithms()]
    tensors = []
    for item in arguments:
        kind = type(item)
        if kind is list:
            key.append(tuple(item))
        elif kind is float:
            key.append(item.hex())  # as a number, -0.0 equals 0, and NaN nothing
        elif kind is int or kind is bool or not isinstance(item, Tensor):
            key.append(item)
        else:
            key += item.shape, item.stride(), item.dtype, item.device
            tensors.append(item)
    return tuple(key), tensors


class Jobs(OrderedDict[Any, Any]):
    """The latest ones, by what `describe` gives."""

    def keep(self, key: Any, job: Run | None) -> Any:
        """One goes as one comes: a cache that empties and regrows sets off full collections."""
        if len(self) >= _MOST_KEPT:
            self.popitem(last=False)
        self[key] = job
        return job


class Planned:
    """Runs the job that `plan` makes of the same arguments, and keeps it for calls like them."""

    def __init__(self, plan: Callable[..., Run]) -> None:
        self._plan, self._jobs = plan, Jobs()

    def __call__(self, *arguments: Any) -> Any:
        found, tensors = self.job_for(arguments)
        return found(*tensors)

    def job_for(self, arguments: Sequence[Any]) -> tuple[Run, list[Tensor]]:
        """With the tensors to give it."""
        key, tensors = describe(arguments)
        return self._jobs.get(key) or self._jobs.keep(key, self._plan(*arguments)), tensors


def aten_op(name: str) -> Any:
    stem, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, stem), overload or "default")


def hide_from_dynamo(function: Run) -> Run:
    """The dispatcher calls it in the midst of compiled code, where Dynamo watches every frame."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function
