"""The context of templates/kernels/conv/gpu_channels.mako: depthwise filters, channels last."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import UINT32
from opsmith.ops.conv.channels import AlongChannels
from opsmith.ops.launching import LONGEST_PLAIN_SUM, GroupKernel, widest_pack
from opsmith.ops.windows.ranges import loops_over
from opsmith.plan.code import TASK, Loop, Pack
from opsmith.plan.expr import (
    Local,
    Value,
    all_of,
    always,
    capped,
    ceil_div,
    clamp,
    even_share,
    maximum,
    named,
    product,
)
from opsmith.plan.walk import Walk, walk

_MOST_SUMS = 32  # of a thread, in words
_MOST_WIDTH = 8
_EARLY_BYTES = 288  # of inputs, in a thread's registers
_MOST_STAGED = 5  # weights in flight
_SIDE_BYTES = 96  # of neighbouring channels that a group takes
_ENOUGH_THREADS = 2**15  # below which a call that is baked gives each thread fewer outputs


@dataclass(frozen=True)
class Channels(AlongChannels, GroupKernel):
    """A thread has a pack of channels at one place, which is a run of outputs in a row.

    A group has `side` packs, whose weights it transposes into shared memory, at as many places as
    it has threads for.
    """

    template: ClassVar[str] = "conv/gpu_channels.mako:channels"
    most_in_pack: int

    @cached_property
    def _packs(self) -> tuple[Pack, Value]:
        return widest_pack(self.p.dtype, *self.channel_counts, most=self.most_in_pack)

    @property
    def pack(self) -> Pack:
        return self._packs[0]

    @property
    def held_pack(self) -> Pack:
        """Halves are held as words. Otherwise each masked load is taken apart before the next."""
        are_halves = self.p.dtype.is_half and self.pack.size > 1
        return Pack(UINT32, self.pack.size // 2) if are_halves else self.pack

    @property
    def wide_pack(self) -> Pack:
        return Pack(self.p.wide, self.pack.size)

    @property
    def _room(self) -> int:
        """For packs of weights."""
        return self.settings.profile.local_bytes // 2 // self.wide_pack.bytes

    @property
    def fits(self) -> Value:
        """A pack's channels must each have an input of their own."""
        has_packs = self.most_in_pack == 1 or all_of(self._packs[1], self.has_one_filter)
        has_room = self._room >= LONGEST_PLAIN_SUM or self.taps <= self._room
        return all_of(self.is_depthwise, has_packs, has_room)

    @cached_property
    def width(self) -> int:
        if not self.can_share:
            return 1
        most = min(self.work * 2, _MOST_SUMS * 4 // self.wide_pack.bytes, _MOST_WIDTH)
        while most > 1 and always(self.p.out.count < _ENOUGH_THREADS * most * self.pack.size):
            most //= 2
        return (
            capped(even_share(self.row_outputs, most), most)
            if isinstance(self.row_outputs, int)
            else most
        )

    @property
    def early_lines(self) -> int:
        """A small call waits for memory only once if a thread holds all of its inputs."""
        z, y, x = self.p.axes
        if not self.can_share or z.taps != 1 or not isinstance(y.taps, int):
            return 0
        held = y.taps * x.span_of(self.width) * max(self.pack.bytes, 4)
        return y.taps if always(held <= _EARLY_BYTES) else 0

    @property
    def lines(self) -> list[Loop]:
        """Over the taps of z and y."""
        counts = [self.along(name).count for name in "zy"]
        return loops_over(
            self.p.axes[:2], counts, self.early_lines or (5 if self.width <= 2 else 0)
        )

    @property
    def batch(self) -> int:
        return capped(ceil_div(self.capacity * self.pack.size, self.group), _MOST_STAGED)

    @property
    def packs(self) -> Value:
        return named("packs", self.p.post_ops.channels // self.pack.size)

    @property
    def _most_side(self) -> int:
        return min(_SIDE_BYTES // self.pack.bytes, self.group, 32)

    @property
    def side(self) -> Value:
        most = named("most_packs", clamp(self._room // self.taps, 1, self._most_side))
        return named("side", even_share(self.packs, most))

    @property
    def capacity(self) -> int:
        most = capped(self._most_side * self.taps, self._room)
        return capped(self.side * self.taps, most)

    @property
    def group_places(self) -> Value:
        return named("group_places", self.group // self.side)

    @property
    def _dims(self) -> list[tuple[str, Value]]:
        z, y, _ = self._places()
        runs = named("runs", ceil_div(self.row_outputs, self.width))
        return [("samples", self.p.batch), z, y, ("runs", runs)]

    @property
    def places(self) -> Value:
        return named("places", product(extent for _, extent in self._dims))

    @cached_property
    def at(self) -> Walk:
        return walk(Local("place"), *self._dims)

    @property
    def _pieces(self) -> list[tuple[str, Value]]:
        tiles = named("tiles", ceil_div(self.places, self.group_places))
        return [("tiles", tiles), ("chunks", named("chunks", ceil_div(self.packs, self.side)))]

    @cached_property
    def group_at(self) -> Walk:
        return walk(TASK, *self._pieces)

    @property
    def groups(self) -> Value:
        return product(extent for _, extent in self._pieces)

    @property
    def reach(self) -> Value:
        weights = (self.p.post_ops.channels + self._most_side * self.pack.size) * self.taps
        return maximum(self.places, weights, self.padded_count) + self.group
