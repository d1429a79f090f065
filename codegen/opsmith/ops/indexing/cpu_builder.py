"""What the `cpu` gathers and scatters share: a launch, and a private tile."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from opsmith.ops.indexing.problem import Problem
from opsmith.ops.launching import (
    task_launch,
)
from opsmith.plan.expr import (
    Value,
    maximum,
    minimum,
    named,
)
from opsmith.plan.model import (
    Buffer,
    Launch,
)

BLOCK = 256  # elements staged at a time, and the most columns in a tile
LINE = 64  # bytes in a cache line


@dataclass(frozen=True)
class Builder:
    problem: Problem
    settings: Mapping[str, int]
    streaming: Value

    def launch(self, name: str, about: str, buffers: tuple[Buffer, ...], **more: Any) -> Launch:
        """`name` is the template's file and def, as in "gather:rows"."""
        p = self.problem
        file, _, role = name.partition(":")
        return task_launch(
            p.label(role),
            f"indexing/cpu_{file}.mako:{role}",
            about,
            buffers,
            reach=more.pop("reach", maximum(p.positions.size, p.inner.size, p.length)),
            settings=self.settings,
            p=p,
            block=BLOCK,
            unroll=self.settings["thread_work"],
            streaming=self.streaming,
            **more,
        )

    def tile(self, cell_bytes: int) -> tuple[Value, Value, int]:
        """Whether the whole axis fits a private tile, the tile's columns, and its capacity."""
        p = self.problem
        capacity = self.settings["tile_kib"] * 1024 // cell_bytes
        fits = p.length * minimum(p.inner.size, 16) <= capacity
        if p.inner.size == 1 or fits is False:
            columns: Value = 1
        else:
            room = maximum(capacity // maximum(p.length, 1) // 16 * 16, 16)
            columns = named("columns", minimum(p.inner.size, room, BLOCK))
        cells = p.length * columns
        return fits, columns, max(cells, 1) if isinstance(cells, int) else capacity
