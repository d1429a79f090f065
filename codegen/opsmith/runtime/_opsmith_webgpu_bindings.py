# SPDX-License-Identifier: MIT
"""WebGPU's rules for what one dispatch may bind. A source's `Launch` is the other side of this."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

from ._opsmith_arrays import span_of
from ._opsmith_plan import BAD_INDEX, PACK_BYTES, WORKSPACE, Call, Launch, Place
from ._opsmith_sizes import ceil_div

ALIGNMENT = 256  # of a binding's start
_POOL = 2  # the binding of all scratch arrays, where they share one
_MOST_GROUPS = 65535  # along one dim of a grid


def rounded_up(size: int, step: int) -> int:
    return ceil_div(size, step) * step


@dataclass
class BoundCall(Call):
    """Each scratch array is a binding of its own."""

    scratch_bytes: dict[int, int] = field(default_factory=dict)  # by offset

    def scratch(self, count: int, size: int) -> Place:
        place = Place(WORKSPACE, self.workspace_bytes, size)
        self.scratch_bytes[place.offset] = rounded_up(max(count * size, PACK_BYTES), ALIGNMENT)
        self.workspace_bytes += self.scratch_bytes[place.offset]
        return place

    def bytes_of(self, place: Place) -> int:
        if place.slot < 0:
            return place.size if place.slot == BAD_INDEX else self.scratch_bytes[place.offset]
        shape = [*self.shapes, *self.output_shapes][place.slot]
        return span_of(shape, self.strides_of(place.slot)) * place.size

    def name_of(self, slot: int) -> str:
        others = {WORKSPACE: "the workspace", BAD_INDEX: "the flag"}
        return others.get(slot) or self.signature.tensors[slot].name


class Range(NamedTuple):
    slot: int
    buffer: Any  # or None, where there is nothing to bind
    offset: int
    end: int


class Dispatch(NamedTuple):
    ranges: dict[int, Range]  # by binding
    writable: tuple[bool, ...]  # for each
    shares_buffers: bool  # an input lies in a buffer that is written, so all must be writable
    grid: tuple[int, int]
    uniforms: bytes  # the `Launch`, and from ALIGNMENT on the sizes


def dispatch_for(
    call: BoundCall, launch: Launch, regions: Sequence[tuple[Any, int]], most_bytes: int
) -> Dispatch:
    function, input_count = launch.function, len(call.shapes)
    used = [(n, place) for n, place in zip(function.bindings, launch.buffers, strict=True) if n]
    reads_output = call.in_place and any(place.slot == input_count for _, place in used)
    facts = [launch.groups, call.in_place, 0] + [0] * (ALIGNMENT // 4 - 3)
    ranges: dict[int, Range] = {}
    for number, place in sorted(used, key=lambda pair: pair[1].offset):
        buffer, start = regions[place.slot]
        start, size = start + place.offset, call.bytes_of(place)
        if not size or (reads_output and place.slot == 0):
            buffer, start, size = None, 0, 0
        binding = _POOL if function.pools_scratch and place.slot == WORKSPACE else number
        offset = ranges[binding].offset if binding in ranges else start - start % ALIGNMENT
        ranges[binding] = Range(place.slot, buffer, offset, rounded_up(start + size, 4))
        facts[number] = (start - offset) // place.size
    is_input = {number: 0 <= item.slot < input_count for number, item in ranges.items()}
    written = [x.buffer for number, x in ranges.items() if x.buffer and not is_input[number]]
    shares_buffers = any(is_input[number] and x.buffer in written for number, x in ranges.items())
    writable = tuple(shares_buffers or not is_input[number] for number in ranges)
    _check(
        call, [x for x in zip(ranges.values(), writable, strict=True) if x[0].buffer], most_bytes
    )
    rows = ceil_div(launch.groups, _MOST_GROUPS)
    numbers = *facts, *launch.sizes, 0
    uniforms = struct.pack(f"<{len(numbers)}i", *numbers)
    return Dispatch(
        ranges, writable, shares_buffers, (ceil_div(launch.groups, rows), rows), uniforms
    )


def _check(call: BoundCall, ranges: Sequence[tuple[Range, bool]], most_bytes: int) -> None:
    kernel = call.signature.name
    for item, _ in ranges:
        check_size(f"{kernel}: {call.name_of(item.slot)}", item.end - item.offset, most_bytes)
        if item.end > item.buffer.size:
            raise ValueError(
                f"{kernel}: the buffer of {call.name_of(item.slot)} must have {item.end} bytes, "
                f"not {item.buffer.size}, since WebGPU binds whole words"
            )
    for (a, is_writable), (b, _) in combinations(ranges, 2):
        if is_writable and a.buffer is b.buffer and a.offset < b.end and b.offset < a.end:
            raise ValueError(
                f"{kernel}: WebGPU cannot bind both {call.name_of(a.slot)} and "
                f"{call.name_of(b.slot)}, which share {ALIGNMENT} bytes of one buffer: start each "
                f"at its own multiple of {ALIGNMENT}"
            )


def check_size(what: str, size: int, most: int, limit: str = "maxStorageBufferBindingSize") -> None:
    if size > most:
        raise ValueError(
            f"{what} takes {size:,} bytes, but the device's {limit} allows {most:,}: split the call"
        )
