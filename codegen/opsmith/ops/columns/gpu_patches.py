"""The contexts of templates/kernels/columns/gpu_patches.mako: im2col into patches."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

from opsmith.ops.columns.kernels import ColumnKernel
from opsmith.ops.launching import WARP, FlatKernel, GroupKernel, widest_pack
from opsmith.plan.code import TASK, Pack
from opsmith.plan.dims import Span
from opsmith.plan.expr import (
    Value,
    all_of,
    baked,
    capped,
    ceil_div,
    equal,
    even_share,
    maximum,
    named,
    power_of_two_above,
)
from opsmith.plan.walk import walk

_MOST_HELD = 40  # entries that a thread reads before it writes any
_LEAST_RUN = 8  # taps in a line that fill a sector or so


class Place(NamedTuple):
    """Of an entry in a patch, or of a window in the batch."""

    plane: Value  # the entry's channel, or the window's sample
    z: Value
    y: Value
    x: Value


@dataclass(frozen=True)
class _Patches(ColumnKernel):
    @property
    def windows(self) -> Value:
        """Across the batch."""
        return named("all_windows", self.p.samples * self.p.g.windows)

    def window_at(self, number: Value) -> Place:
        dims = [(f"window_{axis.name}", axis.windows) for axis in self.p.g.zyx]
        at = walk(number, ("samples", self.p.samples), *dims)
        return Place(at["samples"], *(at[name] for name, _ in dims))

    def entry_at(self, number: Value) -> Place:
        return self._among(self.p.channels, number)

    def tap_at(self, number: Value) -> Place:
        return self._among(1, number)

    def _among(self, channels: Value, number: Value) -> Place:
        dims = [(f"tap_{axis.name}", axis.taps) for axis in self.p.g.zyx]
        at = walk(number, ("channels", channels), *dims)
        return Place(at["channels"], *(at[name] for name, _ in dims))


@dataclass(frozen=True)
class Tiles(_Patches, GroupKernel):
    """A group reads a tile along the windows, and writes it along the patches.

    A thread reads `held` neighbouring entries of one window, which `shares` threads have in common.
    """

    template: ClassVar[str] = "columns/gpu_patches.mako:unfold_tiles"
    counter: ClassVar[Value] = TASK
    most_in_pack: int

    @property
    def needs_registers(self) -> bool:
        return True

    @property
    def _room(self) -> int:
        """For a thread's entries. A fifth is left for the padding of the tile."""
        profile = self.settings.profile
        share = profile.local_bytes * 4 // 5 // self.group // profile.held_bytes(self.p.out_dtype)
        return max(min(share, _MOST_HELD * 4 // max(self.p.dtype.size, 4)), 1)

    @property
    def whole_taps(self) -> int:
        """The taps, if a thread takes whole channels, so that each entry's tap is baked; or 0."""
        taps = self.p.g.taps
        return taps if isinstance(taps, int) and taps <= self._room else 0

    @cached_property
    def _packs(self) -> tuple[Pack, Value]:
        most = self.most_in_pack
        while most > 1 and math.lcm(most, self.whole_taps or 1) > self._room:
            most //= 2
        return widest_pack(self.p.out_dtype, self.p.patch_size, most=most)

    @property
    def pack(self) -> Pack:
        return self._packs[0]

    @property
    def has_packs(self) -> Value:
        return self._packs[1]

    @cached_property
    def held(self) -> int:
        unit = math.lcm(self.pack.size, self.whole_taps or 1)
        wanted = self.work * (12 if self.whole_taps else 4)
        most = max(min(wanted, self._room) // unit, 1)
        if isinstance(size := self.p.patch_size, int):
            most = baked(even_share(max(ceil_div(size, unit), 1), most))
        return most * unit

    @cached_property
    def shares(self) -> int:
        needed = ceil_div(maximum(self.p.patch_size, 1), self.held)
        return capped(power_of_two_above(needed), max(self.group // WARP, 1))

    @property
    def pitch(self) -> int:
        """In packs, from one window of the tile to the next: odd, against bank conflicts."""
        return self.shares * self.held // self.pack.size | 1

    @property
    def outer(self) -> Span | tuple[str, Value]:
        return "tiles", named("tiles", ceil_div(self.windows, self.group // self.shares))

    @property
    def dims(self) -> list[tuple[str, Value]]:
        return [("chunks", named("chunks", ceil_div(self.p.patch_size, self.shares * self.held)))]

    @property
    def groups(self) -> Value:
        return self.size

    @property
    def reach(self) -> Value:
        return maximum(self.windows, self.p.patch_size) + self.group * self.held


@dataclass(frozen=True)
class Runs(_Patches, FlatKernel):
    """An element is a pack of the columns, which lies in one line of a window."""

    template: ClassVar[str] = "columns/gpu_patches.mako:unfold_runs"

    @cached_property
    def _packs(self) -> tuple[Pack, Value]:
        taps = self.p.g.axes[-1].taps
        return widest_pack(self.p.out_dtype, taps if isinstance(taps, int) else 1)

    @property
    def pack(self) -> Pack:
        return self._packs[0]

    @property
    def fits(self) -> Value:
        return self.pack.size == 1 or self._packs[1]

    @property
    def pays(self) -> Value:
        """Where windows are far apart, reading along them would waste most of each sector."""
        x = self.p.g.axes[-1]
        return all_of(x.taps >= _LEAST_RUN, x.stride >= _LEAST_RUN // 2, equal(x.dilation, 1))

    @property
    def work(self) -> int:
        return super().work * (2 if self.pack.size < 4 else 1)

    @property
    def count(self) -> Value:
        return named("count", self.windows * (self.p.patch_size // self.pack.size))
