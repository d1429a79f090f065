"""The context of templates/kernels/conv/gpu_pointwise.mako: filters of one tap."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.gpu_kernels import Teamed
from opsmith.ops.conv.gpu_tile import Teams, copies_of_a_sum
from opsmith.ops.launching import (
    LONGEST_PLAIN_SUM,
    MOST_LANES,
)
from opsmith.plan.code import Pack
from opsmith.plan.expr import (
    Value,
    all_of,
    capped,
    ceil_div,
    even_share,
    maximum,
    minimum,
    named,
)
from opsmith.plan.walk import Walk

_WORDS = 32  # of inputs in flight, where no settled sums take their registers
_STEPS = 32  # a slice has one tap, so this many times more are staged


@dataclass(frozen=True)
class Pointwise(Teamed):
    """Windows are counted across the batch."""

    template: ClassVar[str] = "conv/gpu_pointwise.mako:pointwise"

    @property
    def count(self) -> Value:
        return named("count", self.p.batch * self.p.g.windows)

    @cached_property
    def teams(self) -> Teams:
        return Teams.of(self.p, self.count, self.settings)

    @cached_property
    def step(self) -> Value:
        wanted = min(self.settings["channel_step"] * _STEPS, LONGEST_PLAIN_SUM)
        most = minimum(wanted, self.room // (self.teams.count * self.block))
        unit = self.input_pack.size
        units = named("most_slices", maximum(most // unit, 1))
        return named("slice_step", even_share(self.p.inputs // unit, units) * unit)

    @property
    def _input_packs(self) -> tuple[Pack, Value]:
        return self._packs_of(self.p.inputs, self.p.input_step, MOST_LANES)

    @property
    def input_pack(self) -> Pack:
        return self._input_packs[0]

    @property
    def has_packs(self) -> Value:
        """Of the inputs, the outputs, or both: whichever their baked extents allow."""
        guards = [test for pack, test in (self._input_packs, self._output_packs) if pack.size > 1]
        return bool(guards) and all_of(*guards)

    @property
    def weight_room(self) -> int:
        return capped(self.step * self.teams.count * self.block, self.room)

    @property
    def tiles(self) -> Value:
        return named("tiles", ceil_div(self.count, self.teams.size * self.work))

    @property
    def reach(self) -> Value:
        return maximum(super().reach, self.count + self.group * self.work)

    @cached_property
    def at(self) -> Walk:
        chunks = "chunks", self.teams.chunks
        return self._walk(("tiles", self.tiles), ("groups", self.p.groups), chunks)

    @property
    def unroll(self) -> int:
        """Of the loop over a step's channels."""
        words = self.work * self.p.wide.size // 4 * copies_of_a_sum(self.p) ** 2
        return max(_WORDS // words // self.input_pack.size, 1)
