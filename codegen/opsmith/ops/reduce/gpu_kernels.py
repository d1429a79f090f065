"""The contexts of templates/kernels/reduce/gpu.mako."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.launching import MOST_LANES, PACK_BYTES, SECTOR, FlatKernel, GroupKernel
from opsmith.ops.reduce.kernels import Merging, OfNothing, Reducing
from opsmith.plan.code import Pack
from opsmith.plan.dims import Dim, Span
from opsmith.plan.expr import (
    Value,
    always,
    capped,
    ceil_div,
    even_share,
    maximum,
    minimum,
    named,
    never,
    power_of_two_above,
    select,
    upper_bound,
)
from opsmith.plan.walk import Offsets, walk

_STEPS = 4  # that a thread takes before another is worth adding to its team
_MANY_TILES = 1024
_ENOUGH_THREADS = 2**17
_MOST_VALUES = 32  # that a thread holds at once
_SMALL = 2**20  # inputs, for which a second launch would cost more than idle units do


@dataclass(frozen=True)
class NoInputs(OfNothing, FlatKernel):
    template: ClassVar[str] = "reduce/gpu.mako:of_nothing"
    work = 1

    @property
    def count(self) -> Value:
        return self.p.outputs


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
        return self.p.across

    @property
    def lanes(self) -> int:
        """Neighbouring outputs that one team takes together. Below, they count as one."""
        return 1

    @property
    def outputs(self) -> Value:
        return (
            self.p.outputs
            if self.lanes == 1
            else named("output_packs", self.p.outputs // self.lanes)
        )

    @property
    def tile_outputs(self) -> Value:
        return named("tile_outputs", self.group // self.team_size)

    @property
    def tiles(self) -> Value:
        return named("tiles", ceil_div(self.outputs, self.tile_outputs))

    @property
    def tasks(self) -> Value:
        return named("tasks", self.tiles * self.parts)

    @property
    def groups(self) -> Value:
        most = self.units * self.settings["grid_cap"]
        return 1 if self.tasks == 1 else named("groups", minimum(self.tasks, most))

    @property
    def reach(self) -> Value:
        step = self.parts * self.team_size * self.work * PACK_BYTES
        return maximum(self.p.inputs + step, self.p.outputs + self.group * self.lanes * self.groups)

    def spans_warps(self, warp: int) -> bool:
        """Whether a team might."""
        if self.is_across:
            return self.group > warp and not never(self.tile_outputs < self.group)
        return not never(self.team_size > warp)

    def team_across(self, steps: Value, most_width: Value) -> Value:
        """As many rows of a 2-D group as the loop can feed."""
        outputs = power_of_two_above(self.outputs)
        width = named("group_width", minimum(outputs, most_width, self.group))
        return named("team_size", minimum(power_of_two_above(steps), self.group // width))


@dataclass(frozen=True)
class Merge(Merging, _Teams):
    template: ClassVar[str] = "reduce/gpu.mako:merge_parts"

    @property
    def work(self) -> int:
        """Parts whose loads are in flight together."""
        return capped(ceil_div(self.parts, self.team_size), _STEPS)

    @property
    def team_size(self) -> Value:
        wanted = ceil_div(self.parts, 2)
        if not self.is_across:
            return named("team_size", minimum(power_of_two_above(wanted), self.group))
        # There are few outputs, so tiles are narrow, to have more of them.
        return self.team_across(wanted, min(SECTOR // self.wide.size, self.settings["group_width"]))

    @property
    def tasks(self) -> Value:
        return named("tasks", self.tiles)


@dataclass(frozen=True)
class Accumulate(_Teams):
    """A thread summarises `work` packs in a step. Those past the end are filled in."""

    template: ClassVar[str] = "reduce/gpu.mako:accumulate"
    pack: Pack
    is_ragged: bool = False  # a run may start and end within a pack, and those inputs come singly

    @property
    def needs_registers(self) -> bool:
        is_wide = self.pack.size >= MOST_LANES
        if self.combiner.has_origin and not isinstance(self.loads, int):
            # A variance keeps its values for a second look, and which of them exist.
            finds_each_line = self.pack.size == 1 and not self.is_across and self.p.rows.size != 1
            is_crowded = is_wide or finds_each_line
        else:
            is_crowded = is_wide and self.combiner.rescales
        return super().needs_registers or len(self.p.rows.dims) > 1 or is_crowded

    @property
    def lanes(self) -> int:
        return self.pack.size if self.is_across else 1

    @property
    def along(self) -> int:
        """The inputs of one output in a load."""
        return self.pack.size // self.lanes

    @property
    def packs(self) -> Value:
        return named("packs", self.p.run.size // self.along)

    @property
    def loads(self) -> Value:
        return named("loads", self.p.rows.size * self.packs)

    @property
    def _most_work(self) -> int:
        """Narrow loads come in greater numbers, to keep as many bytes in flight."""
        wanted = super().work * min(PACK_BYTES // self.pack.bytes, 4)
        most = (
            _MOST_VALUES * 4 // max(self.wide.size, 4)
            if not self.p.recipe.is_plain
            else _MOST_VALUES
        )
        return max(min(wanted // len(self.p.layouts), most // self.pack.size), 1)

    @cached_property
    def work(self) -> int:
        share = ceil_div(self.loads, self.team_size)
        return (
            capped(even_share(share, self._most_work), self._most_work)
            if isinstance(share, int)
            else capped(self.loads, self._most_work)
        )

    @cached_property
    def team_size(self) -> Value:
        steps = named("steps", ceil_div(self.loads, self._most_work))
        # Merging a team costs as much as many loads, so it is only as large as fills the GPU.
        filling = named("filling_team", minimum(ceil_div(_ENOUGH_THREADS, self.outputs), steps))
        wanted = maximum(filling, ceil_div(steps, _STEPS * 4))
        if self.is_across:
            # A small call takes narrow tiles, to have more of them.
            is_small, width = self.p.outputs * self.p.inputs <= _SMALL, self.settings["group_width"]
            narrow = minimum(SECTOR // self.pack.bytes, width)
            return self.team_across(wanted, select(is_small, narrow, width))
        # It is at least a sector wide, even if each thread then loads only once.
        # Single values would then cost a merge each, so a thread takes a whole step of those.
        members = steps if self.pack.size == 1 else self.loads
        sector = minimum(members, max(SECTOR // self.pack.bytes, 1))
        return named("team_size", minimum(power_of_two_above(maximum(wanted, sector)), self.group))

    @cached_property
    def parts(self) -> Value:
        """Only what a team of the largest size leaves is split."""
        team = self.team_size if self.is_across else self.group
        steps = named("team_steps", self.loads // (team * self._most_work))
        # A second launch takes as long as a few steps. Once it is paid for, a part may be one step.
        most = select(steps >= 2 * _STEPS, minimum(steps, self.settings["split"]), 1)
        if (
            upper_bound(steps) < 2 * _STEPS
            or upper_bound(most) <= 1
            or always(self.tiles >= _MANY_TILES)
        ):
            return 1
        groups = self.units * (4 if self.pack.bytes == PACK_BYTES else 8)
        # From a third of that many tiles on, memory is too busy for a split to repay its launch.
        filling = select(self.tiles * 3 > groups, 1, groups // self.tiles)
        return named("parts", minimum(filling, named("most_parts", most)))

    @property
    def ignores_zeros(self) -> bool:
        """Whether the zeros that stand for a missing load leave the result as it is."""
        folds = self.combiner.folds
        return len(folds) == 1 and folds[0].how == "add" and not self.p.recipe.map

    def source(self, output: Value, load: Value) -> Offsets:
        """Where one of an output's loads starts."""
        p, steps = self.p, self.p.strides(self.p.run) * self.along
        packs = Span(
            "packs",
            (Dim(self.packs, steps.by_tensor),) * (self.packs != 1),
            self.packs,
            p.run.fused,
        )
        return p.first_input(output).let("base") + p.offsets(walk(load, p.rows, packs))

    def single_source(self, output: Value, position: Value) -> Offsets:
        """Where one input of a ragged run lies."""
        return self.p.first_input(output).let("base") + position
