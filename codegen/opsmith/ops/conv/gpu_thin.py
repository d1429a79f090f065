"""The context of templates/kernels/conv/gpu_thin.mako: filters with few weights, as in a stem."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.kernels import Convolving, Read, point_of
from opsmith.ops.launching import PACK_BYTES, GroupKernel
from opsmith.ops.windows.ranges import is_inside
from opsmith.plan.code import ELEMENT, TASK, THREAD, Pack, let, row_major
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    baked,
    capped,
    ceil_div,
    even_share,
    is_multiple,
    minimum,
    named,
)
from opsmith.plan.walk import Walk, walk

_MOST_BYTES = 128  # of one window's inputs
_MOST_BLOCKS = 16  # of filters, in one group


@dataclass(frozen=True)
class Thin(Convolving, GroupKernel):
    """A thread holds the whole of its windows in registers, and every filter passes over them."""

    template: ClassVar[str] = "conv/gpu_thin.mako:thin"

    @property
    def holds_a_window(self) -> bool:
        return always(self.p.inputs > 0) and always(
            self.p.filter_size * self.p.wide.size <= _MOST_BYTES
        )

    @property
    def work(self) -> int:
        return 2 if super().work > 2 else 1

    @property
    def pack(self) -> Pack:
        """Of one tap's weights, for neighbouring filters."""
        return Pack(self.p.wide, PACK_BYTES // self.p.wide.size)

    @property
    def _all_blocks(self) -> Value:
        return named("all_blocks", ceil_div(self.p.filters, self.pack.size))

    @property
    def blocks(self) -> Value:
        """Of one group."""
        return named("blocks", even_share(self._all_blocks, _MOST_BLOCKS))

    @property
    def _chunks(self) -> Value:
        return named("chunks", ceil_div(self._all_blocks, _MOST_BLOCKS))

    def filter(self, block: Value, place: Value) -> Value:
        return (
            let("first_filter", self.at["chunks"] * self.blocks * self.pack.size)
            + block * self.pack.size
            + place
        )

    @property
    def _covered(self) -> Value:
        """The filters, and those that fill up the last chunk."""
        return self._chunks * self.blocks * self.pack.size

    @property
    def packs(self) -> Value:
        return self.blocks * self.p.filter_size

    @property
    def capacity(self) -> int:
        return capped(self.blocks, _MOST_BLOCKS) * baked(self.p.filter_size)

    @property
    def count(self) -> Value:
        """Of windows, across the batch."""
        return named("count", self.p.batch * self.p.g.windows)

    @property
    def _tiles(self) -> Value:
        return named("tiles", ceil_div(self.count, self.group * self.work))

    @property
    def groups(self) -> Value:
        return self._tiles * self.p.groups * self._chunks

    @property
    def reach(self) -> Value:
        return self.count + self.group * self.work

    @cached_property
    def at(self) -> Walk:
        return walk(
            TASK, ("tiles", self._tiles), ("groups", self.p.groups), ("chunks", self._chunks)
        )

    @property
    def weight_at(self) -> Value:
        """Of staged weight `i`."""
        size = self.pack.size
        at = walk(ELEMENT, ("blocks", self.blocks), ("taps", self.p.filter_size), ("places", size))
        return (
            self.channel(self.filter(at["blocks"], at["places"]), self._covered)
            * self.p.filter_size
            + at["taps"]
        )

    def window(self, n: Value) -> Value:
        first = let("first_window", self.at["tiles"] * self.group * self.work + THREAD)
        return let("window", first + n * self.group)

    def read(self, n: Value, tap: Value) -> Read:
        p, axes = self.p, self.p.g.axes
        window = let("existing", minimum(self.window(n), self.count - 1))
        at = walk(window, ("samples", p.batch), *((f"window_{x.name}", x.windows) for x in axes))
        own = walk(tap, ("channels", p.inputs), *((f"tap_{x.name}", x.taps) for x in axes))
        point = [point_of(x, at[f"window_{x.name}"], own[f"tap_{x.name}"]) for x in axes]
        plane = (at["samples"] * p.groups + self.at["groups"]) * p.inputs + own["channels"]
        offset = row_major([plane, *point], [0, *(axis.size for axis in axes)])
        return Read(all_of(*map(is_inside, axes, point)), offset)

    def has_output(self, n: Value, number: Value) -> Value:
        has_filter = is_multiple(self.p.filters, self._covered) or number < self.p.filters
        return all_of(self.window(n) < self.count, has_filter)

    def output(self, n: Value, number: Value) -> Value:
        p, at = (
            self.p,
            walk(self.window(n), ("own_samples", self.p.batch), ("places", self.p.g.windows)),
        )
        plane = at["own_samples"] * p.groups * p.filters + self.channel(number)
        return let("output", plane * p.g.windows + at["places"])
