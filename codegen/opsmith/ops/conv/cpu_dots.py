"""The context of templates/kernels/conv/cpu_dots.mako, for rows too short to fill a vector."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.cpu_cuts import largest_piece, wanted_tasks
from opsmith.ops.conv.cpu_kernels import Vectorised
from opsmith.ops.launching import LONGEST_PLAIN_SUM
from opsmith.plan.code import Fold, Piece
from opsmith.plan.expr import (
    Value,
    all_of,
    capped,
    ceil_div,
    clamp,
    even_share,
    maximum,
    minimum,
    named,
    round_up,
)
from opsmith.plan.walk import Walk, walk

_ROOM = 65536  # elements of a task's patches that stay in the second cache
_MOST_ROOM = 98304  # for the fewest patches that a task can take
_MOST_WAYS = 6
_COPY_COST = 8  # of one input into a patch, in elements that are moved in vectors
_MOST_WINDOWS = 64  # in a task


@dataclass(frozen=True)
class Dots(Vectorised):
    """A patch is the inputs of one window, in the weights' order. Vectors run along it."""

    template: ClassVar[str] = "conv/cpu_dots.mako:dots"
    knobs: ClassVar[tuple[str, ...]] = ("items_per_core",)
    ahead_bytes: ClassVar[int] = 256  # that the weights are prefetched

    @property
    def sum(self) -> Fold:
        return Fold("add", self.p.wide)

    @cached_property
    def block(self) -> int:
        """Filters in registers."""
        sums = self.settings.profile.registers * 3 // 4
        return max(capped(self.p.filters, min(sums // self.ways, _MOST_WAYS)), 1)

    @cached_property
    def ways(self) -> int:
        """Patches in registers. The more there are, the less often the weights are read."""
        windows = max(capped(self.windows, _MOST_WAYS**2), 1)
        return capped(even_share(windows, _MOST_WAYS), _MOST_WAYS)

    @property
    def windows(self) -> Value:
        """Of all samples."""
        return named("all_windows", self.p.batch * self.p.g.windows)

    @property
    def pitch(self) -> Value:
        return named("patch_pitch", round_up(self.p.filter_size, self.lanes))

    @property
    def longest_run(self) -> int:
        """Of a patch, that the lanes add plainly. A patch that fits has few such runs."""
        return LONGEST_PLAIN_SUM * self.lanes

    @property
    def fits(self) -> Value:
        return all_of(self.p.inputs > 0, self.pitch * self.ways <= _MOST_ROOM)

    @property
    def _wanted_tasks(self) -> Value:
        """In each group of channels."""
        in_all = wanted_tasks(self.p, self.settings.profile)
        return named("group_tasks", ceil_div(in_all, self.p.groups))

    @property
    def tile(self) -> Value:
        """The windows in a task. Fewer copy nothing twice, so they are the first cut for cores."""
        room = minimum(_ROOM // maximum(self.pitch, 1), _MOST_WINDOWS) // self.ways
        blocks = named("window_blocks", ceil_div(self.windows, self.ways))
        most = clamp(largest_piece("fair_ways", blocks, self._wanted_tasks), 1, room)
        return named("tile_windows", even_share(blocks, named("most_ways", most)) * self.ways)

    @cached_property
    def most_windows(self) -> int:
        return capped(self.tile, _MOST_WINDOWS)

    @cached_property
    def room(self) -> int:
        return capped(self.tile * self.pitch, _MOST_ROOM)

    @property
    def tiles(self) -> Value:
        return named("window_tiles", ceil_div(self.windows, self.tile))

    @property
    def chunk(self) -> Value:
        """The filters in a task. Each task copies its patches, so they are cut only for cores."""
        blocks = named("dot_blocks", ceil_div(self.p.filters, self.block))
        wanted = named("wanted_chunks", ceil_div(self._wanted_tasks, self.tiles))
        most = largest_piece("most_blocks", blocks, wanted)
        return named("chunk_size", even_share(blocks, most) * self.block)

    @property
    def task_count(self) -> Value:
        return self.p.groups * self.tiles * self.chunks

    @property
    def task_elements(self) -> Value:
        return self.tile * self.p.filter_size * (self.chunk // self.ways + _COPY_COST)

    @property
    def longest_loop(self) -> Value:
        return maximum(self.windows, self.p.filters)

    @cached_property
    def at(self) -> Walk:
        pieces = ("tiles", self.tiles), ("chunks", self.chunks)
        return walk(self.task, ("groups", self.p.groups), *pieces)

    @property
    def run(self) -> Piece:
        return Piece.of(("first_window", "size"), self.at["tiles"], self.tile, self.windows)
