"""The contexts of templates/kernels/conv/gpu.mako, gpu_teams.mako and gpu_tiles.mako."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

from opsmith.ops.conv.gpu_tile import Teams, Tile
from opsmith.ops.conv.kernels import Convolving, OneWindow, Sliced
from opsmith.ops.conv.subpixel import Subpixel
from opsmith.ops.launching import (
    LONGEST_PLAIN_SUM,
    FlatKernel,
    GroupKernel,
    widest_pack,
)
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import ELEMENT, TASK, Loop, Pack
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    at_most,
    baked,
    capped,
    ceil_div,
    equal,
    even_share,
    is_baked,
    maximum,
    minimum,
    named,
)
from opsmith.plan.walk import Walk, walk

LONGEST_COLUMN = 32


class Tap(NamedTuple):
    channel: Value
    z: Value
    y: Value
    x: Value


def _across(taps: Value, most_unrolled: int) -> Loop:
    return Loop("tx", taps, baked(taps) if always(taps <= most_unrolled) else 1)


@dataclass(frozen=True)
class Points(OneWindow, FlatKernel):
    template: ClassVar[str] = "conv/gpu.mako:points"
    knobs: ClassVar[tuple[str, ...]] = (*FlatKernel.knobs, "thread_filters")

    @cached_property
    def at(self) -> Walk:
        return self._walk(ELEMENT)

    @property
    def work(self) -> int:
        return super().work if self.block == 1 else 1

    @property
    def count(self) -> Value:
        return named("count", self.p.batch * self.p.groups * self.blocks * self.p.plane_outputs)


@dataclass(frozen=True)
class PerChannel(Convolving, FlatKernel):
    """For depthwise filters. A thread takes one element: some outputs of one channel."""

    work: ClassVar[int] = 1

    @property
    def dims(self) -> list[tuple[str, Value]]:
        """What the elements count within a channel."""
        raise NotImplementedError

    @property
    def count(self) -> Value:
        deep, down, across = (extent for _, extent in self.dims)
        return named("count", self.p.batch * self.p.post_ops.channels * deep * down * across)

    @cached_property
    def at(self) -> Walk:
        p = self.p
        planes = ("samples", p.batch), ("groups", p.groups), ("own_filters", p.filters)
        return walk(ELEMENT, *planes, *self.dims)


@dataclass(frozen=True)
class Depthwise(PerChannel):
    template: ClassVar[str] = "conv/gpu.mako:depthwise"

    @cached_property
    def rows(self) -> int:
        """A taller window shares more, down a longer column."""
        y, work = self.p.lines, self.settings["thread_work"]
        wanted = work * 7 // 2 if always(y.taps >= 5) else work
        most = capped((LONGEST_COLUMN - y.extent) // y.stride + 1, wanted)
        return capped(even_share(y.windows, most), most)

    @property
    def dims(self) -> list[tuple[str, Value]]:
        z, _, x = self._places()
        return [z, ("bands", named("bands", ceil_div(self.p.lines.windows, self.rows))), x]

    @property
    def summation(self) -> Summation:
        z, y, x = self.p.most_taps
        return Summation.of([Loop("tz", z), _across(x, 3)], [z, x], baked(y))


@dataclass(frozen=True)
class FilterBlocks(Convolving):
    """A thread sums a block of neighbouring filters."""

    moves_packs: bool = False

    @property
    def block(self) -> int:
        raise NotImplementedError

    def tap_at(self, number: Value) -> Tap:
        """Of a filter, counted over its channels."""
        taps = ((f"tap_{axis.name}", axis.taps) for axis in self.p.g.axes)
        at = walk(number, ("channels", self.p.inputs), *taps)
        return Tap(at["channels"], at["tap_z"], at["tap_y"], at["tap_x"])

    def _packs_of(self, in_group: Value, in_all: Value, most: int) -> tuple[Pack, Value]:
        """Of channels. Either count may be the one that is baked."""
        return widest_pack(self.p.dtype, in_group, in_all, most=most if self.moves_packs else 1)

    @property
    def _output_packs(self) -> tuple[Pack, Value]:
        p = self.p
        if isinstance(p, Subpixel):
            x, most = p.spread.axes[2], self.block if self.moves_packs else 1
            return widest_pack(p.dtype, x.stride, x.size, p.cuts[2], most=most)
        return self._packs_of(p.filters, p.output_step, self.block)

    @property
    def output_pack(self) -> Pack:
        return self._output_packs[0]

    @property
    def has_packs(self) -> Value:
        return self._output_packs[1]


@dataclass(frozen=True)
class Teamed(FilterBlocks, GroupKernel):
    """A group stages its weights, `step` slices at a time: a pack for each team and tap."""

    knobs: ClassVar[tuple[str, ...]] = (
        *GroupKernel.knobs,
        "team_size",
        "thread_filters",
        "channel_step",
    )

    @property
    def _most_staged(self) -> int:
        """By a thread at once. Settled sums leave fewer registers for that."""
        return 4 if self.p.has_long_sums else 8

    def batch_of(self, count: Value) -> int:
        """For staging so many elements."""
        each = ceil_div(count, self.group)
        return capped(
            even_share(each, self._most_staged) if is_baked(each) else each, self._most_staged
        )

    @property
    def teams(self) -> Teams:
        raise NotImplementedError

    @property
    def work(self) -> int:
        return self.teams.work

    @property
    def tiles(self) -> Value:
        raise NotImplementedError

    @property
    def step(self) -> Value:
        raise NotImplementedError

    @property
    def room(self) -> int:
        """Elements that a group can share, in two arrays."""
        profile = self.settings.profile
        return (profile.local_bytes - 2 * profile.local_padding) // self.p.wide.size

    @property
    def block(self) -> int:
        return self.teams.block

    @property
    def pack(self) -> Pack:
        return Pack(self.p.wide, self.teams.block)

    def ends_block(self, first: Value) -> Value:
        """Whether a block of terms ends with the step from `first`, or with each part of that."""
        steps = maximum(LONGEST_PLAIN_SUM // self.step_taps, 1)
        slices = named("plain_slices", steps * self.step)
        return self.p.has_long_sums and (steps == 1 or equal((first + self.step) % slices, 0))

    @property
    def slice_weights(self) -> Value:
        return self.teams.count * self.block * self.p.slice_taps

    @property
    def slice_taps(self) -> Value:
        return self.p.slice_taps

    @property
    def step_taps(self) -> Value:
        return named("step_taps", self.step * self.slice_taps)

    @property
    def groups(self) -> Value:
        return self.tiles * self.p.groups * self.teams.chunks

    def _walk(self, *spans: tuple[str, Value]) -> Walk:
        return walk(0 if self.groups == 1 else TASK, *spans)

    @property
    def reach(self) -> Value:
        return self.p.groups * self.p.filters + self.group * self.block


@dataclass(frozen=True)
class Tiles(Sliced, Teamed):
    template: ClassVar[str] = "conv/gpu_tiles.mako:tiles"
    knobs: ClassVar[tuple[str, ...]] = (*Teamed.knobs, "tile_width")

    @cached_property
    def teams(self) -> Teams:
        return Teams.of(self.p, self.p.lines.windows * self.p.g.axes[2].windows, self.settings)

    @property
    def _wanted_step(self) -> int:
        """A phase of a transposed convolution has only some of the taps."""
        return self.settings["channel_step"] * (2 if self.p.is_transposed else 1)

    def _tile_in(self, room: int) -> Tile:
        return Tile.of(self.p, self.teams.size * self.work, room, self.settings["tile_width"])

    @property
    def slice_inputs(self) -> Value:
        """That it would stage for one slice, given the room."""
        weights = self.slice_weights
        return self._tile_in(
            max(self.room - weights, 0) if isinstance(weights, int) else self.room // 2
        ).size

    @cached_property
    def _for_weights(self) -> int:
        """The arrays' sizes are fixed, so the weights get half unless both needs are baked."""
        inputs, weights = self.slice_inputs, self.slice_weights
        if not isinstance(weights, int):
            return self.room // 2
        if isinstance(inputs, int):
            return max(self.room // (weights + inputs), 1) * weights
        return max(min(self.room // 2 // weights, self._wanted_step), 1) * weights

    @cached_property
    def tile(self) -> Tile:
        return self._tile_in(self.room - self._for_weights)

    @cached_property
    def step(self) -> Value:
        fitting = (
            self._for_weights // self.slice_weights,
            (self.room - self._for_weights) // self.tile.size,
        )
        wanted = minimum(self._wanted_step, LONGEST_PLAIN_SUM // self.p.slice_taps)
        most = named("most_slices", maximum(minimum(*fitting, wanted), 1))
        return named("slice_step", even_share(self.p.slices, most))

    @property
    def tile_room(self) -> int:
        return capped(self.step * self.tile.size, self.room - self._for_weights)

    @property
    def weight_room(self) -> int:
        return capped(self.step * self.slice_weights, self._for_weights)

    @property
    def _is_crowded(self) -> bool:
        """Settled sums and a run-time tile leave few registers, and fewest from sm_100 on."""
        return self.p.has_long_sums and not is_baked(self.tile.size)

    @property
    def _most_staged(self) -> int:
        """A transposed convolution's addresses take more registers."""
        is_tight = self._is_crowded or (self.p.has_long_sums and self.p.is_transposed)
        return 1 if is_tight else super()._most_staged

    @property
    def _cuts_slices(self) -> bool:
        """Into several blocks of terms. For a run-time window, that takes too many registers."""
        return always(self.p.slice_taps > LONGEST_PLAIN_SUM)

    @property
    def fits(self) -> Value:
        weights_fit = at_most(self.slice_weights, min(self._for_weights, self.room))
        terms_fit = self._cuts_slices or self.p.slice_taps <= LONGEST_PLAIN_SUM
        return all_of(self.p.inputs > 0, weights_fit, terms_fit, self.tile.fits)

    @property
    def bands(self) -> Value:
        return named("bands", ceil_div(self.p.lines.windows, self.tile.rows))

    @property
    def spans(self) -> Value:
        return named("spans", ceil_div(self.p.g.axes[2].windows, self.tile.columns))

    @property
    def tiles(self) -> Value:
        p = self.p
        line_phases, column_phases = map(p.phases_along, p.axes[1:])
        return p.batch * p.g.axes[0].windows * self.bands * self.spans * line_phases * column_phases

    @property
    def reach(self) -> Value:
        return maximum(
            super().reach, self.p.reach + self.tile.rows * self.p.g.axes[1].stride + self.room
        )

    @cached_property
    def at(self) -> Walk:
        p = self.p
        planes = ("samples", p.batch), ("groups", p.groups), ("window_z", p.g.axes[0].windows)
        pieces = ("bands", self.bands), ("spans", self.spans), ("chunks", self.teams.chunks)
        y, x = map(p.phases_along, p.axes[1:])
        return self._walk(*planes, *pieces, ("line_phases", y), ("column_phases", x))

    def _tap_counts(self) -> list[Value]:
        """Of y and x."""
        return [self.p.lines.taps, self.p.g.axes[2].taps]

    @cached_property
    def summation(self) -> Summation:
        """Over the slices of a step."""
        (lines, taps), line_taps = self._tap_counts(), self.p.most_taps[2]
        across = _across(taps, 5 if self._is_crowded else 7)
        loops = Loop("slice", self._slices_in(self.step), 1), Loop("ty", lines, 1), across
        if not self._cuts_slices:
            return Summation.plain(loops)
        return Summation.of(loops, [1, self.p.slice_taps // line_taps, line_taps])
