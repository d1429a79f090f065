"""Finding races between the work-items of a native kernel, whatever the threads happen to do.

Work-items share no locks, so one may not read what another writes, and two may write a byte only
with the same value. Each is run alone from the same state, and what they change is compared.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from opsmith.ops.oracle import Array
from opsmith.validate.calls import WrongResultError

_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
_ROOM_ALIGNMENT = 4096


def watch_for_races(kernel: Any) -> None:
    """From now on each of its calls with a workspace is checked."""

    def launch(prepared: Any, regions: Sequence[Any], _: Any, check: bool, *rest: Any) -> bool:
        flag = np.zeros(4, np.uint8)
        addresses = [*(address for _, address in regions), flag.ctypes.data]
        written = [memory.reshape(-1) for memory, _ in regions[len(kernel.signature.inputs) :]]
        for function, groups, buffers, sizes in prepared.call.launches:
            numbers = [*(addresses[place.slot] + place.offset for place in buffers), *sizes]
            arguments = (ctypes.c_int64 * len(numbers))(*numbers)
            if fault := _race(_runner(kernel, function.symbol, arguments), groups, written):
                raise WrongResultError(f"{function.symbol} has a race: {fault}")
        return bool(check and flag.any())

    kernel._launch = launch


def _runner(kernel: Any, symbol: str, arguments: Any) -> Callable[[int], None]:
    """An older tree's kernels take no room."""
    size = kernel.function_of(symbol).room_bytes if hasattr(kernel, "function_of") else 0
    entry, room = _ENTRY(kernel.entry_of(symbol)), np.empty(size + _ROOM_ALIGNMENT, np.uint8)

    def run(work_item: int) -> None:
        room.fill(0x7B + work_item % 2)  # what it finds there must not matter
        entry(arguments, work_item, room.ctypes.data + -room.ctypes.data % _ROOM_ALIGNMENT)

    return run


def _race(run: Callable[[int], None], count: int, memories: Sequence[Array]) -> str | None:
    before = np.concatenate(memories)

    def after(items: Iterable[int]) -> Array:
        starts = np.cumsum([memory.size for memory in memories])
        for memory, contents in zip(memories, np.split(before, starts), strict=False):
            memory[:] = contents
        for item in items:
            run(item)
        return np.concatenate(memories)

    merged = before.copy()
    for item in range(count):
        alone = after([item])
        changed = alone != before
        if (changed & (merged != before) & (merged != alone)).any():
            return f"work-item {item} and an earlier one write different values to one place"
        merged[changed] = alone[changed]
    for order in (reversed(range(count)), range(count)):
        if not np.array_equal(after(order), merged):
            return "a work-item depends on what another writes"
    return None
