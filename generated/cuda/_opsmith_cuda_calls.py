# SPDX-License-Identifier: MIT
"""Recognising a CUDA call that was checked before, so that it goes straight to its launches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._opsmith_cuda_arrays import DeviceArray, device_holding
from ._opsmith_cuda_torch import Torch
from ._opsmith_drivers import LEGACY_STREAM, Driver, Launcher
from ._opsmith_owners import is_torch
from ._opsmith_plan import PACK_BYTES, Call

Outputs = list[tuple[Any, Any]]  # the shape and the dtype of each
# All that a plan and its checks depend on; each array's address; and the arrays to keep alive.
Layouts = tuple[list[Any], list[int], tuple[Any, ...]]

_ANY_OFFSET = 1 << 42  # is below this many bytes, and most addresses are above


@dataclass(frozen=True, slots=True)
class Known:
    call: Call
    launch: Launcher  # from `Driver.bound`
    outputs: Outputs
    # Two slots, and between which distances from the second the first would overlap it.
    apart: list[tuple[int, int, int, int]]

    @classmethod
    def of(cls, call: Call, launch: Launcher, outputs: Outputs, spans: Sequence[int]) -> Known:
        """`spans` has the bytes of each array that the call is given."""
        inputs = len(call.signature.inputs)
        apart = [
            (slot, other, -spans[slot], spans[other])
            for slot in range(inputs, len(spans))
            for other in range(call.in_place and slot == inputs, slot)
        ]
        return cls(call, launch, outputs, apart)

    def overlaps(self, addresses: Sequence[int]) -> bool:
        for slot, other, low, high in self.apart:
            if low < addresses[slot] - addresses[other] < high:
                return True
        return False


def tensor_layouts(tensors: Sequence[Any], inputs: int, torch: Torch) -> Layouts | None:
    """None unless all are plain tensors, and autograd has no part in those that are written."""
    layouts: list[Any] = []
    addresses = []
    try:
        for tensor in tensors:
            if type(tensor) not in torch.plain_types or tensor.is_neg():
                return None
            address = tensor.data_ptr()
            # With no memory, a tensor's address is only its offset.
            if address < _ANY_OFFSET and address <= tensor.storage_offset() * tensor.itemsize:
                return None
            strides = tensor.is_contiguous() or tensor.stride()
            layouts += tensor.shape, strides, tensor.dtype, tensor.device, address % PACK_BYTES
            addresses.append(address)
    except RuntimeError:  # it is sparse, nested or inside a transform
        return None
    for tensor in tensors[inputs:]:
        if tensor.requires_grad or torch.forward_ad._current_level >= 0:
            return None
    return layouts, addresses, ()


def array_layouts(
    arrays: Sequence[Any], inputs: int, driver: Driver, stream: int
) -> Layouts | None:
    """None if an array needs a closer look, or has work that `stream` may not follow."""
    layouts: list[Any] = []
    addresses: list[int] = []
    borrowed: tuple[Any, ...] = ()
    for array in arrays:
        if type(array) is DeviceArray:
            lease = array.lease
            is_alone = lease.stream == stream and not lease.readers
            if not (is_alone or (len(addresses) < inputs and lease.reads_at_once(stream))):
                return None
            layouts += array.shape, array.dtype, array.driver
            addresses.append(lease.address)
            continue
        try:
            interface = not is_torch(array) and getattr(array, "__cuda_array_interface__", None)
        except (TypeError, ValueError, RuntimeError):
            return None
        if not interface or interface.get("mask") is not None:
            return None
        address, is_read_only = interface["data"]
        if is_read_only and len(addresses) >= inputs:
            return None
        if (named := interface.get("stream")) is None and not hasattr(array, "__dlpack__"):
            borrowed += (array,)
        elif named != (stream or LEGACY_STREAM):
            return None
        dtype = getattr(array, "dtype", None)
        layouts += (
            tuple(interface["shape"]),
            tuple(interface.get("strides") or ()),
            dtype if isinstance(dtype, np.dtype) else interface["typestr"],
            device_holding(array, address, driver),
            address % PACK_BYTES,
        )
        addresses.append(address)
    return layouts, addresses, borrowed
