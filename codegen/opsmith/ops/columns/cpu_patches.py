"""The contexts of templates/kernels/columns/cpu_patches.mako: im2col into patches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from opsmith.ops.columns.kernels import ColumnKernel
from opsmith.ops.launching import TaskKernel
from opsmith.plan.code import TASK, Piece, Type
from opsmith.plan.dims import Span
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    capped,
    ceil_div,
    clamp,
    equal,
    even_share,
    maximum,
    minimum,
    named,
    round_up,
    select,
)

_ROOM = 512  # entries of a vector of patches, which stay in the first cache
_CHUNK = 256  # entries that a task aims to take of each patch
_MOST_CHANNELS = 128  # whose cache lines last from one vector of windows to the next
_SPAN = 4096  # outputs that repay finding a task's place
_RUN_LANES = 8


@dataclass(frozen=True)
class _Patches(ColumnKernel, TaskKernel):
    """A task has a chunk of the channels, in some windows of one row."""

    counter: ClassVar[Value] = TASK
    knobs: ClassVar[tuple[str, ...]] = ("items_per_core",)

    @property
    def chunk(self) -> Value:
        """In channels. Whole vectors of them make whole vectors of entries, whatever the taps."""
        channels = maximum(self.p.channels, 1)
        most = named("most_channels", clamp(_CHUNK // self.p.g.taps, 1, _MOST_CHANNELS))
        unit = named("channel_unit", select(most >= self.lanes, self.lanes, 1))
        share = even_share(ceil_div(channels, unit), most // unit) * unit
        return named("chunk_size", minimum(share, channels))

    @property
    def span(self) -> Value:
        """In windows. It is short where there are many chunks, so that few patches are open."""
        wanted = _SPAN // maximum(self.p.patch_size, 1)
        return named("span_size", round_up(maximum(wanted, self.lanes * 2), self.lanes))

    @property
    def outer(self) -> Span | tuple[str, Value]:
        return "samples", self.p.samples

    @property
    def dims(self) -> list[tuple[str, Value]]:
        z, y, x = self.p.g.zyx
        spans = named("spans", ceil_div(x.windows, self.span))
        chunks = named("chunks", ceil_div(maximum(self.p.channels, 1), self.chunk))
        rows = ("window_z", z.windows), ("window_y", y.windows)
        return [*rows, ("spans", spans), ("chunks", chunks)]

    @property
    def task_count(self) -> Value:
        return self.size

    @property
    def task_elements(self) -> Value:
        return minimum(self.span, self.p.g.axes[-1].windows) * self.chunk * self.p.g.taps

    @property
    def longest_loop(self) -> Value:
        return self.image_count + self.p.g.axes[-1].reach

    @property
    def image_count(self) -> Value:
        return named("image_count", self.p.planes.size * self.p.g.points)

    @property
    def channels(self) -> Piece:
        names = "first_channel", "channel_count"
        return Piece.of(names, self.at["chunks"], self.chunk, self.p.channels)

    @property
    def run(self) -> Piece:
        return Piece.of(("left", "size"), self.at["spans"], self.span, self.p.g.axes[-1].windows)


@dataclass(frozen=True)
class Squares(_Patches):
    """Vectors are read along the windows, and transposed to be written along the patches."""

    template: ClassVar[str] = "columns/cpu_patches.mako:unfold_squares"

    @property
    def lanes(self) -> int:
        widest = max(self.p.dtype, self.p.out_dtype, key=lambda dtype: dtype.size)
        return self.settings.profile.lanes_of(widest)

    @property
    def vector(self) -> Type:
        return self.vector_of(self.p.out_dtype)

    @property
    def fits(self) -> Value:
        return self.p.g.taps <= _ROOM

    @property
    def room(self) -> int:
        return capped(self.chunk * self.p.g.taps, _ROOM) * self.lanes


@dataclass(frozen=True)
class Runs(_Patches):
    """Each line of a window is copied as it lies."""

    template: ClassVar[str] = "columns/cpu_patches.mako:unfold_runs"
    knobs: ClassVar[tuple[str, ...]] = (*_Patches.knobs, "thread_work")

    @property
    def lanes(self) -> int:
        """Wider vectors would not fit in the lines of most windows."""
        is_long = always(self.p.g.axes[-1].taps >= super().lanes)
        return super().lanes if is_long else min(super().lanes, _RUN_LANES)

    @property
    def pays(self) -> Value:
        x = self.p.g.axes[-1]
        return all_of(x.taps >= _RUN_LANES, equal(x.dilation, 1))
