"""A stable sort of (key, order) pairs on a GPU: a few by ranking, and more a byte at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from opsmith.dtypes import INDEX
from opsmith.ops.launching import GroupKernel
from opsmith.plan.expr import Value, all_of, any_of, apply, capped, ceil_div, minimum, named, select
from opsmith.plan.model import Buffer, Counted, Launch, Repeat, Scratch

_DIGITS = 256
_MAX_GROUP = 256  # keeps the ranking masks to 8 KiB of local memory
# Tiles that are merged, on any device and on a large one. The work grows as their square.
_FEW_TILES, _MOST_TILES = 8, 64
_PASS = Counted("sort_pass")


@dataclass(frozen=True)
class Tally(GroupKernel):
    """`keys` and `order` have two halves, which the passes read and write in turn."""

    template: ClassVar[str] = "indexing/gpu_radix.mako:tally"
    steps: ClassVar[int] = 4  # entries to a thread
    shift: ClassVar[Value] = named("shift", _PASS * 8)
    sums: ClassVar[Scratch] = Scratch("sums", INDEX, _DIGITS)

    entries: Value

    @property
    def group(self) -> int:
        return min(self.settings.group_size, _MAX_GROUP)

    @property
    def tiles(self) -> Value:
        return named("tiles", ceil_div(self.entries, self.group * self.steps))

    @property
    def groups(self) -> Value:
        return self.tiles

    @property
    def reach(self) -> Value:
        return self.entries + self.group * self.steps

    @property
    def source(self) -> Value:
        return named("source", _PASS % 2 * self.entries)

    @property
    def merged_tile(self) -> int:
        return self.group * 2

    @property
    def keys(self) -> Scratch:
        """After the halves there is room for tiles that wait to be merged."""
        waiting = minimum(self.entries, self.merged_tile * _MOST_TILES)
        return Scratch("keys", INDEX, self.entries * 2 + waiting)

    @property
    def order(self) -> Scratch:
        return replace(self.keys, name="order")

    @property
    def counts(self) -> Scratch:
        return Scratch("counts", INDEX, self.tiles * _DIGITS)

    @property
    def earlier_counts(self) -> Scratch:
        return replace(self.counts, name="earlier_counts")

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.keys.read, self.counts.write


@dataclass(frozen=True)
class Scan(Tally):
    template: ClassVar[str] = "indexing/gpu_radix.mako:scan"
    digits: ClassVar[int] = 8  # of a group, whose counts in one tile fill a sector

    @property
    def groups(self) -> Value:
        return _DIGITS // self.digits

    @property
    def stretch(self) -> Value:
        return named("stretch", ceil_div(self.tiles, self.group // self.digits))

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.counts.read, self.earlier_counts.write, self.sums.write


@dataclass(frozen=True)
class Place(Tally):
    template: ClassVar[str] = "indexing/gpu_radix.mako:place"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.earlier_counts.read, self.sums.read, self.keys.write, self.order.write


@dataclass(frozen=True)
class Rank(Tally):
    template: ClassVar[str] = "indexing/gpu_ranking.mako:rank"
    team: ClassVar[int] = 16  # threads that share an entry

    @property
    def is_one_tile(self) -> Value:
        """Whether the entries are so few that comparing them all costs less than a launch."""
        return self.entries <= self.group * 8

    @property
    def tile(self) -> Value:
        return named("ranked_tile", select(self.is_one_tile, self.group * 8, self.merged_tile))

    @property
    def tiles(self) -> Value:
        return named("ranked_tiles", ceil_div(self.entries, self.tile))

    @property
    def ranked(self) -> Value:
        """Where the sorted tiles start."""
        return named("ranked_start", select(self.is_one_tile, 1, 2) * self.entries)

    @property
    def capacity(self) -> int:
        return max(capped(minimum(self.tile, self.entries), self.group * 8), 1)

    @property
    def groups(self) -> Value:
        return ceil_div(self.entries, self.group // self.team)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.keys.write, self.order.write


@dataclass(frozen=True)
class Merge(Rank):
    template: ClassVar[str] = "indexing/gpu_ranking.mako:merge"
    team: ClassVar[int] = 8


@dataclass(frozen=True)
class Sort:
    tally: Tally
    largest_key: Value
    prefix: str = "sort"  # kernels of one name are shared, so they must have the same entries

    @property
    def _rank(self) -> Rank:
        return Rank(self.tally.settings, self.tally.entries)

    @property
    def _is_long(self) -> Value:
        tiles = ceil_div(self.tally.entries, self._rank.merged_tile)
        is_too_long = any_of(tiles > _MOST_TILES, tiles * 2 > self.tally.units)
        return all_of(tiles > _FEW_TILES, is_too_long)

    @property
    def _count(self) -> Value:
        needed = ceil_div(apply("ceil_log2", self.largest_key + 1), 8)
        return named("passes", select(self._is_long, needed, 0))

    @property
    def steps(self) -> Iterator[Launch | Repeat]:
        given = self.tally.settings, self.tally.entries
        yield self._rank.launch(f"{self.prefix}_rank", skip=self._is_long)
        is_done = any_of(self._is_long, self._rank.is_one_tile)
        yield Merge(*given).launch(f"{self.prefix}_merge", skip=is_done)
        kernels = {"tally": self.tally, "scan": Scan(*given), "place": Place(*given)}
        launches = (kernel.launch(f"{self.prefix}_{name}") for name, kernel in kernels.items())
        if self._count != 0:
            yield Repeat(_PASS, self._count, tuple(launches), most=8)

    @property
    def scratch(self) -> tuple[Scratch, ...]:
        tally = self.tally
        return tally.keys, tally.order, tally.counts, tally.earlier_counts, tally.sums

    @property
    def start(self) -> Value:
        """Where the sorted half begins."""
        return named("sorted_start", select(self._is_long, self._count % 2, 1) * self.tally.entries)
