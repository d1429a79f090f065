"""The contexts of templates/kernels/reduce/gpu.mako."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.launching import PACK_BYTES, FlatKernel, GroupKernel
from opsmith.ops.reduce.kernels import Merging, Reducing
from opsmith.plan.code import TASK, THREAD, Pack, let
from opsmith.plan.dims import Dim, Span
from opsmith.plan.expr import (
    Value,
    always,
    ceil_div,
    clamp,
    is_multiple,
    maximum,
    minimum,
    named,
    power_of_two_above,
    upper_bound,
)
from opsmith.plan.model import Buffer
from opsmith.plan.walk import Walk, walk

_STEPS = 4  # that a thread takes before another is worth adding to its team
_MANY_TILES = 2048


@dataclass(frozen=True)
class NoInputs(Reducing, FlatKernel):
    template: ClassVar[str] = "reduce/gpu.mako:no_inputs"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.p.results

    @property
    def count(self) -> Value:
        return self.p.outputs

    @property
    def work(self) -> int:
        return 1


@dataclass(frozen=True)
class _Teams(Reducing, GroupKernel):
    """Each group takes tiles of outputs in turn, with a team of threads for each output."""

    knobs: ClassVar[tuple[str, ...]] = (*GroupKernel.knobs, "group_width", "grid_cap", "split")

    @property
    def team_size(self) -> Value:
        raise NotImplementedError

    @property
    def is_across(self) -> bool:
        """Whether neighbouring threads have neighbouring outputs, and not the same one."""
        return True

    @property
    def task_parts(self) -> Value:
        return self.parts

    @property
    def tile_outputs(self) -> Value:
        return named("tile_outputs", self.group // self.team_size)

    @property
    def tiles(self) -> Value:
        return named("tiles", ceil_div(self.p.outputs, self.tile_outputs))

    @property
    def tasks(self) -> Value:
        return named("tasks", self.tiles * self.task_parts)

    @property
    def groups(self) -> Value:
        most = self.units * self.settings["grid_cap"]
        return 1 if self.tasks == 1 else named("groups", minimum(self.tasks, most))

    @property
    def reach(self) -> Value:
        step = self.parts * self.team_size * self.work * PACK_BYTES
        return maximum(self.p.inputs + step, self.p.outputs + self.group * self.groups)

    @property
    def _thread(self) -> tuple[Value, Value]:
        """Its place in its team, and its output's place in the tile."""
        row = self.tile_outputs if self.is_across else self.team_size
        y, x = (0, THREAD) if row == self.group else (THREAD // row, THREAD % row)
        return (y, x) if self.is_across else (x, y)

    @property
    def member(self) -> Value:
        return let("member", self._thread[0])

    @cached_property
    def at(self) -> Walk:
        return walk(TASK, ("parts", self.task_parts), ("tiles", self.tiles))

    @property
    def output(self) -> Value:
        return let("output", self.at["tiles"] * self.tile_outputs + self._thread[1])

    @property
    def exists(self) -> Value:
        return is_multiple(self.p.outputs, self.tile_outputs) or self.output < self.p.outputs

    @property
    def nearest(self) -> Value:
        """From one thread of a team to the next."""
        return self.tile_outputs if self.is_across else 1

    @property
    def span(self) -> Value:
        """Of the threads among which a team lies."""
        return self.group if self.is_across else self.team_size

    def team_across(self, steps: Value) -> Value:
        """As many rows of a 2-D group as the loop can feed."""
        outputs = power_of_two_above(self.p.outputs)
        width = named("group_width", minimum(outputs, self.settings["group_width"], self.group))
        return named("team_size", minimum(power_of_two_above(steps), self.group // width))


@dataclass(frozen=True)
class Merge(Merging, _Teams):
    template: ClassVar[str] = "reduce/gpu.mako:merge"

    @property
    def team_size(self) -> Value:
        return self.team_across(ceil_div(self.parts, _STEPS))

    @property
    def task_parts(self) -> Value:
        return 1


@dataclass(frozen=True)
class Accumulate(_Teams):
    template: ClassVar[str] = "reduce/gpu.mako:accumulate"

    @property
    def is_across(self) -> bool:
        return self.p.across

    @cached_property
    def pack(self) -> Pack:
        p = self.p
        size = min(PACK_BYTES // p.x.dtype.size, max(32 // self.work, 1))
        size = 1 << size.bit_length() - 1
        # With a baked run that packs do not fill, the next row's packs would be misaligned.
        is_ragged = (
            isinstance(p.run.size, int) and p.run.size % size and p.outputs * p.rows.size != 1
        )
        return Pack(p.x.dtype, 1 if p.across or p.run.stride("x") != 1 or is_ragged else size)

    @property
    def packs(self) -> Value:
        return named("packs", ceil_div(self.p.run.size, self.pack.size))

    @property
    def loads(self) -> Value:
        return named("loads", self.p.rows.size * self.packs)

    @cached_property
    def team_size(self) -> Value:
        steps = named("steps", ceil_div(self.loads, self.work * _STEPS))
        if self.is_across:
            return self.team_across(steps)
        # At least a 32-byte sector wide, even if each thread then loads only once.
        sector = minimum(self.loads, max(32 // self.pack.bytes, 1))
        return named("team_size", minimum(power_of_two_above(maximum(steps, sector)), self.group))

    @cached_property
    def parts(self) -> Value:
        most = minimum(self.loads // (self.team_size * self.work * _STEPS), self.settings["split"])
        if upper_bound(most) <= 1 or always(self.tiles >= _MANY_TILES):
            return 1
        return named(
            "parts", clamp(ceil_div(self.units * 8, self.tiles), 1, named("most_parts", most))
        )

    @property
    def base(self) -> Value:
        return let("base", self.p.first_input(self.output))

    def _at(self, load: Value) -> Walk:
        run = self.p.run
        dims = (Dim(self.packs, {"x": run.stride("x") * self.pack.size}),) * (self.packs != 1)
        return walk(load, self.p.rows, Span("packs", dims, self.packs, run.fused))

    def source(self, load: Value) -> Value:
        return self.base + self._at(load).offset("x")

    def position(self, load: Value) -> Value:
        return self._at(load)["rows"] * self.p.run.size + self._at(load)["packs"] * self.pack.size

    def left_in_run(self, load: Value) -> Value:
        return let("left", self.p.run.size - self._at(load)["packs"] * self.pack.size)

    @property
    def is_ragged(self) -> bool:
        return not is_multiple(self.p.run.size, self.pack.size)
