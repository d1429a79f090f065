# SPDX-License-Identifier: MIT
"""The memory of the stubs' own CUDA arrays, which is taken and given back in stream order.

A dropped array's stream may have been destroyed, or be in a capture, so it is never touched then.
The memory is kept as a spare for that stream's next array, whose work is sure to come after.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ._opsmith_drivers import PER_THREAD_STREAM, Driver, Spares
from ._opsmith_forks import inherited

SPARE_BYTES = 256 << 20  # in one context, above which they are freed
_LEAST_WEIGHT = 1 << 20  # of one spare, which bounds their number too
_UNKNOWN = None  # in place of the stream of a spare that any stream may still be using


class Lease:
    """Memory, and the streams that may have work on it."""

    __slots__ = ("address", "driver", "is_shared", "owner", "readers", "size", "stream")

    def __init__(self, driver: Driver, size: int, stream: int, owner: Any = None) -> None:
        """`stream` must not be in a capture."""
        self.driver, self.size, self.address = driver, size, 0
        self.stream = stream  # of the last write
        self.owner = owner  # the stream's object, which keeps it alive
        # Streams that follow that write, each with whether it has read since `stream` followed it.
        self.readers: dict[int, bool] = {}
        self.is_shared = stream == PER_THREAD_STREAM  # it may have work on streams that are unknown
        spares = driver.spares
        try:
            self.address = spares.addresses[stream, size].pop()
            spares.weight -= size + _LEAST_WEIGHT
        except LookupError:
            self.address = _allocated(driver, size, stream) if size else 0

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not self.address or is_exiting():
            return
        driver, spares, size = self.driver, self.driver.spares, self.size
        if driver.emulated:  # no work is ever under way, and a sanitizer should see the free
            del spares.memory[self.address]
            return
        if "CUDA" in inherited:
            return
        stream = _UNKNOWN if self.is_shared or True in self.readers.values() else self.stream
        with spares.lock:
            spares.addresses.setdefault((stream, size), []).append(self.address)
            spares.weight += size + _LEAST_WEIGHT
        if spares.weight > SPARE_BYTES and stream == 0 and driver.has_pool:
            with driver:
                _free_in_order(driver, 0)

    def share(self) -> None:
        """Another library takes it, and looks only to `stream` for earlier work."""
        if True in self.readers.values():
            with self.driver:
                self.driver.order_after_all(self.stream)
        self.readers.clear()
        self.is_shared = True

    def reads_at_once(self, stream: int) -> bool:
        """Whether a read on this stream follows the last write. If so, it is taken to happen."""
        if stream != self.stream:
            if self.stream or stream not in self.readers:
                return False
            self.readers[stream] = True
        return True

    def is_read_beside(self, stream: int) -> bool:
        """Whether a write on this stream could overtake a read on another."""
        return any(is_ahead and other != stream for other, is_ahead in list(self.readers.items()))

    def note_use(self, stream: int, owner: Any, is_written: bool, is_ordered: bool) -> None:
        """If `is_ordered`, the work followed what was on `self.stream`, which then followed it."""
        if stream == PER_THREAD_STREAM or (stream != self.stream and not is_ordered):
            self.is_shared = True
        if is_written:
            self.stream, self.owner = stream, owner
            if is_ordered:
                self.readers.clear()
        # Only the default stream is sure to have no writes that are unknown, as a graph's are.
        elif stream and not self.stream and not self.is_shared:
            self.readers[stream] = False


def free_spares(driver: Driver) -> None:
    """Waits for the device, and frees them all."""
    with driver:
        taken = _taken(driver.spares, lambda stream: True)
        driver.synchronize_all()
        driver.free_on(0, taken)
        driver.synchronize_all()  # at which a pool gives its memory back


def _allocated(driver: Driver, size: int, stream: int) -> int:
    spares = driver.spares
    with driver:
        if spares.weight > SPARE_BYTES:
            _free_in_order(driver, 0)
            _free_in_order(driver, stream)
        if spares.weight > SPARE_BYTES:
            driver.free_after_all(_taken(spares, lambda stream: True))
        memory = driver.allocate_array(size, stream)
    spares.memory[int(memory)] = memory
    return int(memory)


def _free_in_order(driver: Driver, stream: int) -> None:
    if driver.is_usable(stream):
        driver.free_on(stream, _taken(driver.spares, lambda own: own == stream))


def _taken(spares: Spares, is_wanted: Callable[[int | None], bool]) -> list[Any]:
    taken = []
    with spares.lock:
        for key in list(spares.addresses):
            addresses = spares.addresses.pop(key, []) if is_wanted(key[0]) else []
            with suppress(IndexError):  # a new lease may take the last, since it needs no lock
                while True:
                    taken.append(spares.memory.pop(addresses.pop()))
        left = spares.addresses.copy().items()
        spares.weight = sum((size + _LEAST_WEIGHT) * len(each) for (_, size), each in left)
    return taken
