"""Running a kernel on tensors: CUDA ones on PyTorch's stream, and CPU ones in place on OpenCL."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import torch

from opsmith.api.compiling import compile as compile_kernel
from opsmith.devices import opencl
from opsmith.dtypes import DTYPES
from opsmith.support import support

F = TypeVar("F", bound=Callable[..., Any])


def custom_op(fake: Callable[..., Any]) -> Callable[[F], Any]:
    """Registers a function as `opsmith::NAME`, with `fake` to give its result's shape."""

    def register(function: F) -> Any:
        op = torch.library.custom_op(
            f"opsmith::{function.__name__.lstrip('_')}", function, mutates_args=()
        )
        op.register_fake(fake)
        return op

    return register


def dtype_of(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


@cache
def kernel_for(keys: str, device: torch.device) -> Any:
    if device.type == "cuda":
        return compile_kernel(json.loads(keys), "cuda", device=device.index)
    if device.type != "cpu":
        raise ValueError(f"opsmith.torch runs on cpu and cuda tensors, not on {device}")
    on_cpu = (number for number, found in enumerate(opencl.devices()) if opencl.is_cpu(found))
    return compile_kernel(json.loads(keys), "opencl", device=next(on_cpu, None))


def run(keys: dict[str, Any], inputs: Sequence[torch.Tensor], *outputs: torch.Tensor) -> None:
    """Every extent arrives at run time, so a new batch size compiles nothing."""
    if len(devices := {tensor.device for tensor in inputs}) > 1:
        raise ValueError(f"the tensors are on different devices: {sorted(map(str, devices))}")
    kernel = kernel_for(json.dumps({**keys, "dtype": dtype_of(inputs[0])}), inputs[0].device)
    arrays = (_memory(tensor.contiguous()) for tensor in inputs)
    kernel(*arrays, out=list(map(_memory, outputs)), check="later")


def check_indices() -> None:
    """Waits for every call on CUDA tensors, and raises IndexError if one met a bad index.

    Those calls never block the host, so otherwise a later call reports it.
    """
    support("flags").check_deferred()


def _memory(tensor: torch.Tensor) -> Any:
    if tensor.is_cuda:
        return tensor
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(DTYPES["bfloat16"].numpy)
    return tensor.detach().numpy()
