# SPDX-License-Identifier: MIT
"""Recognising a CUDA call that was checked before, so that it goes straight to its launches."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

from ._opsmith_cuda_arrays import DeviceArray
from ._opsmith_plan import PACK_BYTES, Call

Layouts = tuple[list[Any], list[int]]  # all that a plan and its checks depend on, and addresses
Launcher = Callable[[Sequence[int], int], None]
Outputs = list[tuple[Any, Any]]  # the shape and the dtype of each


@dataclass(frozen=True, slots=True)
class Known:
    call: Call
    launch: Launcher  # from `Driver.bound`
    outputs: Outputs
    apart: list[tuple[int, int, int, int]]  # two slots that must not overlap, each with its bytes

    @classmethod
    def of(cls, call: Call, launch: Launcher, outputs: Outputs, spans: Sequence[int]) -> Known:
        """`spans` has the bytes of each array that the call is given."""
        inputs = len(call.signature.inputs)
        apart = [
            (slot, spans[slot], other, spans[other])
            for slot in range(inputs, len(spans))
            for other in range(call.in_place and slot == inputs, slot)
        ]
        return cls(call, launch, outputs, apart)

    def overlaps(self, addresses: Sequence[int]) -> bool:
        for slot, size, other, other_size in self.apart:
            if -size < addresses[slot] - addresses[other] < other_size:
                return True
        return False


def is_aligned(addresses: Sequence[int]) -> bool:
    return reduce(operator.or_, addresses) % PACK_BYTES == 0


def own_layouts(arrays: Sequence[Any], stream: int) -> Layouts | None:
    """None unless all are the stubs' own arrays, with no work on any other stream."""
    layouts: list[Any] = []
    addresses = []
    for array in arrays:
        if type(array) is not DeviceArray or array.stream != stream:
            return None
        layouts += array.shape, array.dtype, array.driver
        addresses.append(array.address)
    return layouts, addresses


def torch_layouts(tensors: Sequence[Any], inputs: int) -> Layouts | None:
    """None unless all are plain tensors, and autograd has no part in those that are written."""
    torch = sys.modules["torch"]
    plain = torch.Tensor, torch.nn.Parameter
    layouts: list[Any] = []
    addresses = []
    try:
        for tensor in tensors:
            if type(tensor) not in plain or tensor.is_neg() or tensor.is_conj():
                return None
            address = tensor.data_ptr()
            if address <= tensor.storage_offset() * tensor.itemsize:  # it has no memory
                return None
            layouts += tensor.shape, tensor.stride(), tensor.dtype, tensor.device
            addresses.append(address)
    except RuntimeError:  # it is sparse, nested or inside a transform
        return None
    for tensor in tensors[inputs:]:
        if tensor.requires_grad or torch.autograd.forward_ad._current_level >= 0:
            return None
    return layouts, addresses


@cache
def torch_dtype(torch: Any, dtype: Any) -> Any:
    return getattr(torch, dtype.name)


@cache
def torch_streams(torch: Any) -> Callable[[int], int]:
    """From a device to the handle of its current stream. The public way takes microseconds."""
    quick: Callable[[int], int] | None = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return quick or (lambda device: int(torch.cuda.current_stream(device).cuda_stream))
