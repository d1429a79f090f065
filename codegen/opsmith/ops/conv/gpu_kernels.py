"""The contexts of templates/kernels/conv/gpu.mako."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.gpu_tile import Teams, Tile, copies_of_a_sum
from opsmith.ops.conv.kernels import Convolving, OneWindow, Read, point_of
from opsmith.ops.launching import LONGEST_PLAIN_SUM, FlatKernel, GroupKernel
from opsmith.ops.windows.ranges import is_inside
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import ELEMENT, TASK, THREAD, Loop, Pack, let, row_major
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
    is_multiple,
    maximum,
    minimum,
    named,
    same,
)
from opsmith.plan.walk import Walk, walk

LONGEST_COLUMN = 32
_POINTWISE_WORDS = 32  # of inputs in flight, where no settled sums take their registers
_POINTWISE_STEPS = 32  # a slice has one tap, so this many times more are staged


def _across(taps: Value, most_unrolled: int) -> Loop:
    return Loop("tx", taps, baked(taps) if always(taps <= most_unrolled) else 1)


@dataclass(frozen=True)
class Points(OneWindow, FlatKernel):
    template: ClassVar[str] = "conv/gpu.mako:points"
    knobs: ClassVar[tuple[str, ...]] = (*FlatKernel.knobs, "thread_filters")

    @property
    def number(self) -> Value:
        return ELEMENT

    @property
    def work(self) -> int:
        return super().work if self.block == 1 else 1

    @property
    def count(self) -> Value:
        return named("count", self.p.batch * self.p.groups * self.blocks * self.p.plane_outputs)


@dataclass(frozen=True)
class Depthwise(Convolving, FlatKernel):
    template: ClassVar[str] = "conv/gpu.mako:depthwise"

    @property
    def work(self) -> int:
        return 1

    @cached_property
    def rows(self) -> int:
        """A taller window shares more, down a longer column."""
        y = self.down
        wanted = super().work * 7 // 2 if always(y.taps >= 5) else super().work
        most = capped((LONGEST_COLUMN - y.extent) // y.stride + 1, wanted)
        return capped(even_share(y.windows, most), most)

    @property
    def lines(self) -> int:
        return baked(self.down.span_of(self.rows))

    @property
    def bands(self) -> Value:
        return named("bands", ceil_div(self.down.windows, self.rows))

    @property
    def count(self) -> Value:
        planes = self.p.batch * self.p.post_ops.channels * self.p.g.axes[0].windows
        return named("count", planes * self.bands * self.across.windows)

    @cached_property
    def at(self) -> Walk:
        p = self.p
        planes = ("samples", p.batch), ("groups", p.groups), ("own_filters", p.filters)
        places = (
            ("window_z", p.g.axes[0].windows),
            ("bands", self.bands),
            ("window_x", self.across.windows),
        )
        return walk(ELEMENT, *planes, *places)

    @property
    def own_channel(self) -> Value:
        return let("channel", self.channel(self.at["own_filters"]))

    @property
    def top(self) -> Value:
        return let("top", self.at["bands"] * self.rows)

    @property
    def summation(self) -> Summation:
        z, y, x = self.p.most_taps
        return Summation.of([Loop("tz", z), _across(x, 3)], [z, x], baked(y))

    def read(self, tz: Value, line: Value, tx: Value) -> Read:
        z, y, x = self.p.g.axes
        point_z, point_x = (
            point_of(z, self.at["window_z"], tz),
            point_of(x, self.at["window_x"], tx),
        )
        point_y = let("point_y", self.top * y.stride + line - y.before)
        exists = is_multiple(y.windows, self.rows)
        inside = all_of(is_inside(z, point_z), is_inside(x, point_x), is_inside(y, point_y, exists))
        place = [self.at.before("own_filters"), point_z, point_y, point_x]
        return Read(inside, row_major(place, [0, z.size, y.size, x.size]))

    def weight_at(self, *taps: Value) -> Value:
        return row_major([self.own_channel, *taps], [0, *(axis.taps for axis in self.p.g.axes)])

    def has_row(self, n: Value) -> Value:
        return is_multiple(self.down.windows, self.rows) or self.top + n < self.down.windows

    def output(self, n: Value) -> Value:
        row = self.at.before("bands") * self.down.windows + self.top + n
        return let("output", row * self.across.windows + self.at["window_x"])


@dataclass(frozen=True)
class _Teamed(Convolving, GroupKernel):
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
        """Elements that a group can share."""
        return self.settings.profile.local_bytes // self.p.wide.size

    @property
    def pack(self) -> Pack:
        return Pack(self.p.wide, self.teams.block)

    @property
    def sums_shape(self) -> tuple[int, int]:
        return self.work, self.pack.size

    def ends_block(self, first: Value) -> Value:
        """Whether a block of terms ends with the step from `first`, or with each part of that."""
        steps = maximum(LONGEST_PLAIN_SUM // self.step_taps, 1)
        slices = named("plain_slices", steps * self.step)
        return self.p.has_long_sums and (steps == 1 or equal((first + self.step) % slices, 0))

    @property
    def slice_weights(self) -> Value:
        return self.teams.count * self.teams.block * self.p.slice_taps

    @property
    def step_taps(self) -> Value:
        return named("step_taps", self.step * self.p.slice_taps)

    @property
    def groups(self) -> Value:
        return self.tiles * self.p.groups * self.teams.chunks

    @property
    def task(self) -> Value:
        return 0 if self.groups == 1 else TASK

    @property
    def reach(self) -> Value:
        return self.p.post_ops.channels + self.group * self.teams.block

    @cached_property
    def own(self) -> Walk:
        return walk(THREAD, ("own_teams", self.teams.count), ("members", self.teams.size))

    @property
    def _group_filter(self) -> Value:
        return let("first_filter", self.at["chunks"] * self.teams.count * self.teams.block)

    def own_filter(self, m: Value) -> Value:
        return self._group_filter + self.own["own_teams"] * self.teams.block + m

    def has_filter(self, m: Value) -> Value:
        teams, filters = self.teams, self.p.filters
        return (
            same(teams.chunks * teams.count * teams.block, filters) or self.own_filter(m) < filters
        )

    @cached_property
    def staged(self) -> Walk:
        """Weight `i` of a step."""
        teams = self.teams
        return walk(
            ELEMENT,
            ("staged_teams", teams.count),
            ("staged_taps", self.step_taps),
            ("places", teams.block),
        )

    def weight_at(self, first: Value) -> Value:
        at, teams = self.staged, self.teams
        number = self._group_filter + at["staged_teams"] * teams.block + at["places"]
        start = self.channel(number, teams.count * teams.block) * self.p.filter_size
        return start + first * self.p.slice_taps + at["staged_taps"]

    def output(self, sample: Value, m: Value, place: Value) -> Value:
        plane = sample * self.p.groups * self.p.filters + self.channel(self.own_filter(m))
        return let("output", plane * self.p.plane_outputs + place)


@dataclass(frozen=True)
class Pointwise(_Teamed):
    """Windows are counted across the batch."""

    template: ClassVar[str] = "conv/gpu.mako:pointwise"

    @property
    def count(self) -> Value:
        return named("count", self.p.batch * self.p.g.windows)

    @cached_property
    def teams(self) -> Teams:
        return Teams.of(self.p, self.count, self.settings)

    @property
    def _weights(self) -> Value:
        return self.teams.count * self.teams.block

    @cached_property
    def step(self) -> Value:
        wanted = min(self.settings["channel_step"] * _POINTWISE_STEPS, LONGEST_PLAIN_SUM)
        most = minimum(wanted, self.room // self._weights)
        return named(
            "slice_step", even_share(self.p.inputs, named("most_slices", maximum(most, 1)))
        )

    @property
    def weight_room(self) -> int:
        return capped(self.step * self._weights, self.room)

    @property
    def tiles(self) -> Value:
        return named("tiles", ceil_div(self.count, self.teams.size * self.work))

    @property
    def reach(self) -> Value:
        return maximum(super().reach, self.count + self.group * self.work)

    @cached_property
    def at(self) -> Walk:
        return walk(
            self.task,
            ("tiles", self.tiles),
            ("groups", self.p.groups),
            ("chunks", self.teams.chunks),
        )

    def summation(self, count: Value) -> Summation:
        """Over `count` channels of a step."""
        words = self.work * self.p.wide.size // 4 * copies_of_a_sum(self.p) ** 2
        return Summation.plain([Loop("channel", count, max(_POINTWISE_WORDS // words, 1))])

    def window(self, n: Value) -> Value:
        first = let(
            "first_window", self.at["tiles"] * self.teams.size * self.work + self.own["members"]
        )
        return let("window", first + n * self.teams.size)

    def origin(self, n: Value) -> Value:
        p, axes = self.p, self.p.g.axes
        windows = ((f"window_{axis.name}", axis.windows) for axis in axes)
        at = walk(
            let("existing", minimum(self.window(n), self.count - 1)), ("samples", p.batch), *windows
        )
        plane = (at["samples"] * p.groups + self.at["groups"]) * p.inputs
        point = (at[f"window_{axis.name}"] * axis.stride for axis in axes)
        return row_major([plane, *point], [0, *(axis.size for axis in axes)])

    def place(self, n: Value) -> Walk:
        return walk(self.window(n), ("samples", self.p.batch), ("places", self.p.g.windows))


@dataclass(frozen=True)
class Tiles(_Teamed):
    template: ClassVar[str] = "conv/gpu.mako:tiles"
    knobs: ClassVar[tuple[str, ...]] = (*_Teamed.knobs, "tile_width")

    @cached_property
    def teams(self) -> Teams:
        return Teams.of(self.p, self.down.windows * self.across.windows, self.settings)

    @property
    def _wanted_step(self) -> int:
        return self.settings["channel_step"]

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
        return 1 if self._is_crowded else super()._most_staged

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
        return named("bands", ceil_div(self.down.windows, self.tile.rows))

    @property
    def spans(self) -> Value:
        return named("spans", ceil_div(self.across.windows, self.tile.columns))

    @property
    def tiles(self) -> Value:
        return self.p.batch * self.p.g.axes[0].windows * self.bands * self.spans

    @property
    def reach(self) -> Value:
        return maximum(
            super().reach, self.p.reach + self.tile.rows * self.p.g.axes[1].stride + self.room
        )

    @cached_property
    def at(self) -> Walk:
        p = self.p
        planes = ("samples", p.batch), ("groups", p.groups), ("window_z", p.g.axes[0].windows)
        return walk(
            self.task,
            *planes,
            ("bands", self.bands),
            ("spans", self.spans),
            ("chunks", self.teams.chunks),
        )

    @property
    def top(self) -> Value:
        return let("top", self.at["bands"] * self.tile.rows)

    @property
    def left(self) -> Value:
        return let("left", self.at["spans"] * self.tile.columns)

    @property
    def own_slices(self) -> Value:
        return self.p.slices

    def kept(self, count: Value) -> Value:
        return count

    @property
    def tap_counts(self) -> tuple[Value, Value]:
        """Of y and x."""
        return self.down.taps, self.across.taps

    @property
    def line_taps(self) -> Value:
        """The weights that are staged for each tap of y."""
        return self.p.most_taps[2]

    def summation(self, count: Value) -> Summation:
        """Over `count` slices of a step."""
        lines, taps = self.tap_counts
        across = _across(taps, 5 if self._is_crowded else 7)
        loops = Loop("slice", count, 1), Loop("ty", lines, 1), across
        if not self._cuts_slices:
            return Summation.plain(loops)
        return Summation.of(loops, [1, self.p.slice_taps // self.line_taps, self.line_taps])

    def by_phase(self, point: Value) -> Value:
        """Where a point is in a line of the tile."""
        phases = self.tile.phases
        return point // phases + (point % phases * self.tile.pitch if phases > 1 else 0)

    @cached_property
    def _cell(self) -> Walk:
        """Input `i` of a step."""
        return walk(
            ELEMENT,
            ("slices", self.step),
            ("rows", self.tile.lines),
            ("cells", self.tile.line_size),
        )

    def read(self, first: Value) -> Read:
        x, cell = self.across, self._cell
        exists = is_multiple(self.down.windows, self.tile.rows)
        line = self.line_of(self.top, first + cell["slices"], cell["rows"], exists)
        point = let("point_x", self.left * x.stride + cell["cells"] - x.before)
        return Read(all_of(line.is_inside, is_inside(x, point, exists=False)), line.offset + point)

    @property
    def staged_at(self) -> Value:
        line = self._cell.before("cells") * self.tile.line_size
        return ELEMENT if self.tile.phases == 1 else line + self.by_phase(self._cell["cells"])

    def _number(self, n: Value) -> Value:
        return let("number", self.own["members"] + n * self.teams.size)

    def _in_tile(self, number: Value) -> tuple[Value, Value]:
        at = walk(number, ("length", self.tile.rows), ("inner", self.tile.columns))
        return at["length"], at["inner"]

    def origin(self, n: Value) -> Value:
        """Of the thread's window `n`, in a slice."""
        tile = self.tile
        row, column = self._in_tile(
            let("window", minimum(self._number(n), tile.rows * tile.columns - 1))
        )
        return row * self.down.stride * tile.line_size + column * (
            self.across.stride // tile.phases
        )

    def offset(self, slice_number: Value, ty: Value, tx: Value) -> Value:
        line = slice_number * self.tile.size + ty * self.down.dilation * self.tile.line_size
        return let("offset", line + self.by_phase(tx * self.across.dilation))

    def place(self, n: Value) -> Value:
        """In the output's plane."""
        x, (row, column) = self.across, self._in_tile(self._number(n))
        in_band = self._number(n) if self.spans == 1 else row * x.windows + self.left + column
        return let(
            "place", (self.at["window_z"] * self.down.windows + self.top) * x.windows + in_band
        )

    def has_window(self, n: Value) -> Value:
        tile, y, x, (row, column) = (
            self.tile,
            self.down,
            self.across,
            self._in_tile(self._number(n)),
        )
        return all_of(
            same(self.teams.size * self.work, tile.rows * tile.columns)
            or self._number(n) < tile.rows * tile.columns,
            is_multiple(y.windows, tile.rows) or self.bands == 1 or self.top + row < y.windows,
            is_multiple(x.windows, tile.columns)
            or self.spans == 1
            or self.left + column < x.windows,
        )
