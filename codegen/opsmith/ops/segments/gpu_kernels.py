"""The contexts of the `gpu` templates in templates/kernels/segments."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.indexing.gpu_sorting import Sort, Tally
from opsmith.ops.launching import MOST_LANES, PACK_BYTES, SECTOR, WARP, FlatKernel, GroupKernel
from opsmith.ops.segments.kernels import Counting, Reducing, SegmentKernel
from opsmith.plan.code import Pack
from opsmith.plan.expr import (
    Value,
    capped,
    ceil_div,
    clamp,
    even_share,
    maximum,
    minimum,
    named,
    power_of_two_above,
    select,
)
from opsmith.plan.model import BAD_INDEX, Buffer, buffers_of

_ENOUGH_THREADS = 96 * 1024  # about what a large GPU holds at once, with so many registers each
_FEW_ITEMS = 512
_NARROW_TEAM = 8  # whose packs fill a cache line
_CHECKS = 4  # of offsets, that a thread makes at the most
_LEAST_TILE = 32  # items, which keeps the summaries to a sixteenth of them
_OFFSET_BYTES = 8  # at the most


@dataclass(frozen=True)
class _Sorted(SegmentKernel):
    @property
    def sort(self) -> Sort:
        return Sort(Tally(self.settings, self.p.entries), self.p.rows)

    @property
    def order_start(self) -> Value:
        """Of the half of `order` that the sort ends in."""
        return self.sort.start


@dataclass(frozen=True)
class _Threads(_Sorted, FlatKernel):
    work: ClassVar[int] = 1


@dataclass(frozen=True)
class _ByEntry(_Threads):
    """Finds each entry's segment, and has enough groups to check all of the offsets on the way."""

    @property
    def groups(self) -> Value:
        checking = ceil_div(self.p.segments, self.group * _CHECKS)
        return named("groups", maximum(super().groups, checking))

    @property
    def reach(self) -> Value:
        return maximum(self.p.segments, self.p.entries) + self.groups * self.group * self.work


@dataclass(frozen=True)
class _Packs(Reducing, _Sorted):
    # A carry is under half a rounding, which is not worth the traffic.
    keeps_carry: ClassVar[bool] = False
    pack: Pack

    @property
    def packs(self) -> Value:
        return named("packs", self.p.width // self.pack.size)

    @property
    def has_factors(self) -> bool:
        """Whether each entry's values are multiplied by a number of its own."""
        return self.p.has("weights") or (self.p.is_by_data and self.p.keys.reduction == "mean")


@dataclass(frozen=True)
class Tiles(_Packs, GroupKernel):
    template: ClassVar[str] = "segments/gpu.mako:reduce_tile"
    needs_registers: ClassVar[bool] = True
    slack: ClassVar[int] = 32
    # Of a row, if the tensors are aligned. Every variant cuts by these, so all give the same bits.
    widest_packs: Value

    @cached_property
    def group(self) -> int:
        """No more threads than have room for their tails, in under half of the local memory."""
        lanes = MOST_LANES if self.p.quantised else PACK_BYTES // self.p.keys.dtype.size
        state = sum(dtype.size or _OFFSET_BYTES for dtype in self.kept_fields.values())
        room = self.settings.profile.local_bytes * 3 // 8 // (min(lanes, MOST_LANES) * state)
        return min(super().group, 1 << room.bit_length() - 1)

    @property
    def depth(self) -> int:
        return min(self.settings["thread_work"], 16)

    @property
    def most_share(self) -> int:
        """Of a team's items. They are added with no carry, which only a full float would show."""
        drifts = self.combiner.answer.needs_carry and not self.p.outputs[0].dtype.is_half
        return 64 if drifts else 128

    @property
    def team_size(self) -> Value:
        """The packs in a strip."""
        packs = maximum(self.widest_packs, 1)
        narrow, usual = (even_share(packs, most) for most in (_NARROW_TEAM, WARP))
        return named("team_size", select(self._is_small, narrow, usual))

    @property
    def teams(self) -> Value:
        return named("teams", self.group // self.team_size)

    @property
    def most_teams(self) -> int:
        return capped(self.teams, self.group)

    @property
    def strips(self) -> Value:
        return named("strips", ceil_div(self.packs, self.team_size))

    @property
    def items(self) -> Value:
        return named("items", self.p.entries + self.p.runs)

    @property
    def _most_items(self) -> int:
        """Each stages an offset and any factor. The fallback's small groups have little room."""
        room = self.settings.profile.local_bytes // (2 if self.group > WARP else 16)
        each = _OFFSET_BYTES + self.p.product_dtype.size * self.has_factors
        return room // each

    def _largest_tile(self, teams: Value) -> Value:
        return minimum(teams * self.most_share, self._most_items) - self.slack

    @property
    def _is_small(self) -> Value:
        """Whether the call is one tile of narrow strips, and so needs no second launch."""
        return self.items <= minimum(self._largest_tile(self.group // _NARROW_TEAM), _FEW_ITEMS)

    @cached_property
    def tile(self) -> Value:
        """As large as leaves enough groups, since each first has to search for its place."""
        strips = ceil_div(maximum(self.widest_packs, 1), WARP)
        wanted = ceil_div(_ENOUGH_THREADS // self.group, strips)
        share = maximum(ceil_div(self.items, wanted), self.teams * self.depth, _LEAST_TILE)
        usual = minimum(share, self._largest_tile(self.teams))
        return named("tile_items", select(self._is_small, maximum(self.items, 1), usual))

    @property
    def capacity(self) -> int:
        return capped(self.tile + self.slack, self._most_items)

    @property
    def tiles(self) -> Value:
        return named("tiles", select(self._is_small, 1, ceil_div(self.items, self.tile)))

    @property
    def summary_count(self) -> Value:
        return 0 if self.tiles == 1 else named("summaries", 2 * self.tiles)

    @property
    def groups(self) -> Value:
        return self.tiles * self.strips

    @property
    def reach(self) -> Value:
        return maximum(self.items + 2 * self._most_items, self.p.width + self.group * MOST_LANES)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        summaries = (array.write for array in self.summaries)
        return *self.sources, *summaries, *buffers_of((), self.p.outputs)


@dataclass(frozen=True)
class Join(_Packs, GroupKernel):
    template: ClassVar[str] = "segments/gpu_join.mako:join"
    many: ClassVar[int] = 32  # summaries; more than there are narrow strips in a strip
    first_pass: Tiles

    @property
    def group(self) -> int:
        return min(super().group, 128)

    @property
    def tile(self) -> Value:
        return self.first_pass.tile

    @property
    def slack(self) -> int:
        return self.first_pass.slack

    @property
    def summary_count(self) -> Value:
        return self.first_pass.summary_count

    @property
    def strip(self) -> int:
        return capped(power_of_two_above(maximum(self.p.width, 1)), self.group)

    @property
    def narrow_strip(self) -> int:
        """A sector of floats."""
        return min(self.strip, 8)

    @property
    def strips(self) -> Value:
        return named("join_strips", ceil_div(self.p.width, self.strip))

    @property
    def groups(self) -> Value:
        return self.first_pass.tiles * self.strips

    @property
    def reach(self) -> Value:
        return self.first_pass.reach + self.group * self.strip


@dataclass(frozen=True)
class Spread(_Packs, _ByEntry):
    template: ClassVar[str] = "segments/gpu_spread.mako:spread"
    work: ClassVar[int] = 4

    @property
    def count(self) -> Value:
        return named("count", self.p.entries * self.packs)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *self.inputs, *buffers_of((), self.p.outputs), BAD_INDEX


@dataclass(frozen=True)
class Lengths(Counting, _Threads):
    template: ClassVar[str] = "segments/gpu_lengths.mako:count"

    @property
    def count(self) -> Value:
        """Only whole pieces' tallies are read, so a short call needs none."""
        return named("whole", self.p.entries // self.piece) if self.is_by_piece else self.items

    @property
    def reach(self) -> Value:
        return maximum(super().reach, self.p.entries + self.piece)


@dataclass(frozen=True)
class Label(_ByEntry):
    template: ClassVar[str] = "segments/gpu_sorting.mako:label"

    @property
    def count(self) -> Value:
        return self.p.entries

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        p, tally = self.p, self.sort.tally
        sorting = p.array("indices"), tally.keys.write, tally.order.write
        return p.array("offsets"), p.owners.write, *sorting, BAD_INDEX


@dataclass(frozen=True)
class Starts(_Threads):
    template: ClassVar[str] = "segments/gpu_sorting.mako:find_starts"

    @property
    def count(self) -> Value:
        return self.p.rows + 1

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.sort.tally.keys.read, self.p.starts.write


@dataclass(frozen=True)
class Dots(_ByEntry):
    """The gradient by the weights."""

    template: ClassVar[str] = "segments/gpu_dots.mako:dots"
    steps: ClassVar[int] = 4  # that a thread takes before another is worth adding to its team
    pack: Pack
    loads_packs: bool  # or else gathers each from single values, which gives the same sums

    @property
    def packs(self) -> Value:
        return named("packs", ceil_div(self.p.width, self.pack.size))

    @property
    def team_size(self) -> Value:
        """The threads that share an entry."""
        sector = clamp(self.packs, 1, SECTOR // PACK_BYTES)
        wanted = power_of_two_above(maximum(ceil_div(self.packs, self.steps), sector))
        return named("team_size", minimum(wanted, WARP))

    @property
    def teams(self) -> Value:
        return named("teams", self.group // self.team_size)

    @property
    def count(self) -> Value:
        return named("count", self.p.entries * self.team_size)

    @property
    def reach(self) -> Value:
        return maximum(super().reach, self.p.width + WARP * self.steps * self.pack.size)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return *self.inputs, *buffers_of((), self.p.outputs), BAD_INDEX
