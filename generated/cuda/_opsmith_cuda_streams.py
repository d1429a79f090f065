# SPDX-License-Identifier: MIT
"""Which stream a CUDA call goes to, and its order with the streams that its arrays have work on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ._opsmith_arrays import Operand
from ._opsmith_cuda_arrays import DeviceArray
from ._opsmith_cuda_torch import pytorch
from ._opsmith_drivers import LEGACY_STREAM, Driver
from ._opsmith_owners import is_torch


class Stream(NamedTuple):
    """Where one call's work goes."""

    handle: int
    owner: Any  # the caller's stream object
    torch_handle: int | None = None  # PyTorch's current stream, if the call has a tensor
    tensor: Any = None  # that tensor, if the work goes there


def stream_for(given: Any, arrays: Sequence[Any], ordinal: int) -> Stream:
    for array in arrays:
        if is_torch(array) and array.is_cuda:
            current = pytorch().current_stream(ordinal)
            handle = current if given is None else handle_of(given)
            return Stream(handle, given, current, array if handle == current else None)
    return Stream(0 if given is None else handle_of(given), given)


def handle_of(stream: Any) -> int:
    """Takes a handle, or a stream of PyTorch, CuPy, PyCUDA or cuda-bindings."""
    if type(stream) is not int:
        stream = _held_by(stream)
    return 0 if stream == LEGACY_STREAM else stream


def _held_by(stream: Any) -> int:
    for attribute in ("cuda_stream", "ptr", "handle"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    try:
        return int(stream)
    except (TypeError, ValueError):
        raise TypeError(f"stream= takes a CUDA stream or its handle, not {stream!r}") from None


def follow_owners(driver: Driver, stream: Stream, operands: list[Operand], inputs: int) -> None:
    """Has a call's work come after what its arrays' owners have enqueued."""
    handle = stream.handle
    written = (x.array.lease for x in operands[inputs:] if isinstance(x.array, DeviceArray))
    if any(lease.is_read_beside(handle) for lease in written):
        driver.order_after_all(handle)  # since those streams may be gone
    if stream.torch_handle is not None and stream.torch_handle != handle:
        driver.order(stream.torch_handle, handle)
    for other in _other_streams(operands, handle):
        driver.order(other, handle)


def lead_owners(driver: Driver, stream: Stream, operands: list[Operand]) -> None:
    """Has what they enqueue later come after it, and keeps the arrays that they might reuse."""
    for other in _other_streams(operands, stream.handle):
        driver.order(stream.handle, other)
    if borrowed := [x.array for x in operands if _may_be_reused(x, stream)]:
        driver.keep(borrowed, stream.handle)


def _other_streams(operands: list[Operand], handle: int) -> set[int]:
    return {item.stream for item in operands if item.stream} - {handle or LEGACY_STREAM}


def _may_be_reused(operand: Operand, stream: Stream) -> bool:
    """Whether dropping it could hand its memory to someone else before our work has ended.

    An owner that works on our stream must already allow for work there.
    """
    if is_torch(operand.array):
        return stream.torch_handle != stream.handle
    is_own = isinstance(operand.array, DeviceArray)
    return not is_own and operand.stream != (stream.handle or LEGACY_STREAM)
