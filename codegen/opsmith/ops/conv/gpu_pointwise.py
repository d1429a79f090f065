"""The context of templates/kernels/conv/gpu_pointwise.mako: a plain matrix product."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.gpu_kernels import Tap, Teamed
from opsmith.ops.conv.gpu_tile import MOST_SUMS, Teams, block_size, copies_of_a_sum
from opsmith.ops.launching import LONGEST_PLAIN_SUM, MOST_LANES, WARP
from opsmith.plan.code import Pack
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    baked,
    capped,
    ceil_div,
    clamp,
    even_share,
    is_baked,
    maximum,
    minimum,
    named,
    power_of_two_above,
    round_up,
)
from opsmith.plan.walk import Walk

MOST_TAPS = 8  # of a window
_STEPS = 32  # no inputs are staged, so a step has this many times more channels
_WIDER = 3  # and a thread takes up to this many times more filters
_MOST_SUMS = 48  # of a thread, in words
_MOST_WORDS = 80  # with their settled parts, and the inputs in flight
_MOST_BATCH = 32  # words
_ENOUGH_THREADS = 3 * 2**14  # to fill a device
_LEAST_PART = 32  # terms that are worth a team of their own


def _power_of_two_within(limit: Value) -> Value:
    """The greatest, or 1."""
    return power_of_two_above(limit // 2 + 1)


@dataclass(frozen=True)
class Pointwise(Teamed):
    """Windows are counted across the batch. They are points, or the small ones of a `Subpixel`.

    Where they are too few to fill a device, a group has `parts` sets of teams, which take turns at
    the channels.
    """

    template: ClassVar[str] = "conv/gpu_pointwise.mako:pointwise"

    @property
    def count(self) -> Value:
        return named("count", self.p.batch * self.p.g.windows)

    @property
    def slice_taps(self) -> int:
        """A slice is a channel. It has several taps only in a transposed convolution."""
        return baked(self.p.g.taps) if self.p.is_subpixel else 1

    def tap_at(self, number: Value) -> Tap:
        return super().tap_at(number) if self.slice_taps > 1 else Tap(number, 0, 0, 0)

    @property
    def is_padded(self) -> bool:
        return self.p.is_subpixel and any(axis.is_padded for axis in self.p.g.axes)

    @property
    def _terms(self) -> Value:
        return self.p.inputs * self.slice_taps

    @property
    def _words(self) -> int:
        """Of one sum."""
        return self.p.wide.size // 4

    @property
    def _most_teams(self) -> int:
        return max(self.group // self.settings["team_size"], 1)

    @property
    def _most_parts(self) -> int:
        return capped(maximum(self._terms // _LEAST_PART, 1), max(self.group // WARP, 1))

    def _teams_for(self, block: int) -> Value:
        return minimum(power_of_two_above(ceil_div(self.p.filters, block)), self._most_teams)

    def _threads_for(self, sums: int) -> Value:
        """If each had so many sums."""
        return ceil_div(self.count * self.p.groups * self.p.filters, sums)

    def _work_with(self, block: int) -> int:
        most = min(_MOST_SUMS, MOST_SUMS // copies_of_a_sum(self.p)) // self._words
        loadable = _MOST_BATCH // 2 // (self.slice_taps * self._words * copies_of_a_sum(self.p))
        work = max(min(self.settings["thread_work"], most // block, loadable), 1)
        while work > 1 and always(self._threads_for(work * block) < _ENOUGH_THREADS):
            work -= 1
        return work

    def _cost_with(self, block: int) -> float:
        """The products, with those of idle filters, and the loads of inputs and of weights."""
        covered = baked(round_up(self.p.filters, self._teams_for(block) * block))
        return covered * (1 + 1 / block + 0.5 / self._work_with(block))

    @cached_property
    def block(self) -> int:
        plain = block_size(self.p, 1, self.settings)
        unit = 8 if self.p.is_channels_last else 4  # for whole packs of outputs, or of weights
        if not is_baked(self.p.filters) or plain % unit:
            return plain
        wider = range(plain + unit, min(plain * _WIDER, _MOST_SUMS // 2 // self._words) + 1, unit)
        fill = (n for n in wider if not always(self._threads_for(n) * 4 < _ENOUGH_THREADS))
        return min([plain, *fill], key=self._cost_with)

    @property
    def work(self) -> int:
        return self._work_with(self.block)

    @cached_property
    def parts(self) -> Value:
        """A power of two. Their sums meet where the weights were staged."""
        if self._most_parts == 1 or self.group * self.block > self.room:
            return 1
        wanted = _ENOUGH_THREADS * 2 // self._threads_for(self.work * self.block)
        most = minimum(wanted, self._terms // _LEAST_PART, self._most_parts)
        return named("parts", _power_of_two_within(most))

    @property
    def part_size(self) -> Value:
        return named("part_size", self.group // self.parts)

    @cached_property
    def teams(self) -> Teams:
        """Of one part."""
        fitting = self.room // (self.block * self.slice_taps * self.input_pack.size)
        most = clamp(self._most_teams // self.parts, 1, _power_of_two_within(fitting))
        count = named("teams", minimum(self._teams_for(self.block), most))
        chunks = named("chunks", ceil_div(self.p.filters, count * self.block))
        size = named("team_size", self.part_size // count)
        return Teams(self.work, self.block, size, count, chunks)

    @cached_property
    def batch(self) -> int:
        """Of packs, that a thread loads at once for each of its windows."""
        sums = self.work * self.block * self._words * copies_of_a_sum(self.p)
        # Masked taps take registers for their addresses too.
        words = min(_MOST_WORDS - sums, _MOST_BATCH // 2 if self.is_padded else _MOST_BATCH)
        staged = self.room // (self._most_teams * self.block)
        channels = min(words // (self.work * self._words), staged) // self.slice_taps
        most = max(channels // self.input_pack.size, 1)
        each = maximum(self.p.inputs // self.input_pack.size, 1)
        # With only one batch there is no loop, and ptxas loads all of its weights at once.
        turns = max(self.parts, 2) if isinstance(self.parts, int) else 2
        return capped(even_share(ceil_div(each, turns), most), most)

    @cached_property
    def step(self) -> Value:
        """A whole number of batches. Zeros fill up the last, for both inputs and weights."""
        wanted = min(self.settings["channel_step"] * _STEPS, LONGEST_PLAIN_SUM)
        most = minimum(wanted, self.room // (self.teams.count * self.block)) // self.slice_taps
        unit = self.batch * self.input_pack.size
        units = named("most_batches", maximum(most // unit, 1))
        return named("slice_step", even_share(ceil_div(self.p.inputs, unit), units) * unit)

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
        for_sums = 0 if self.parts == 1 else self.group * self.block
        return max(capped(self.step_taps * self.teams.count * self.block, self.room), for_sums)

    @property
    def tiles(self) -> Value:
        return named("tiles", ceil_div(self.count, self.teams.size * self.work))

    @property
    def reach(self) -> Value:
        padded = self.p.x.count + self.p.g.points * (self.slice_taps + 1) * self.p.is_subpixel
        return maximum(super().reach, self.count + self.group * self.work, padded)

    @cached_property
    def at(self) -> Walk:
        chunks = "chunks", self.teams.chunks
        return self._walk(("tiles", self.tiles), ("groups", self.p.groups), chunks)
