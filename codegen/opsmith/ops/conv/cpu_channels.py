"""The context of templates/kernels/conv/cpu_channels.mako: depthwise filters, channels last."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.channels import AlongChannels
from opsmith.ops.launching import LONGEST_PLAIN_SUM, TaskKernel
from opsmith.plan.code import Piece, Type, let
from opsmith.plan.expr import (
    Value,
    all_of,
    baked,
    capped,
    ceil_div,
    clamp,
    equal,
    even_share,
    is_multiple,
    maximum,
    minimum,
    named,
    product,
    select,
)
from opsmith.plan.walk import Walk, walk

_WEIGHTS = 4096  # that a task aims to hold, which leaves half of the first cache to the inputs
_MOST_CHANNELS = 256  # in a task
_MOST_WIDTH = 8  # sums that are enough to hide the latency of adding
_USUAL_WIDTH = 7  # for run-time rows: those of most image models are multiples of it
_SPAN = 256  # outputs of a row, in a task
_PRODUCTS_PER_ELEMENT = 4  # that take about as long as moving one


@dataclass(frozen=True)
class _Cut:
    """An extent in pieces of whole units. The last piece also takes what is left over."""

    name: str
    extent: Value
    unit: int
    most_units: Value

    @property
    def _units(self) -> Value:
        return maximum(self.extent // self.unit, 1)

    @property
    def step(self) -> Value:
        return named(f"{self.name}_size", even_share(self._units, self.most_units) * self.unit)

    @property
    def count(self) -> Value:
        return named(f"{self.name}s", ceil_div(self._units, self.most_units))

    def piece(self, names: tuple[str, str], number: Value) -> Piece:
        if self.count == 1:
            return Piece(0, self.extent)
        start = let(names[0], number * self.step)
        if is_multiple(self.extent, self.step):
            return Piece(start, self.step)
        is_last = equal(number, self.count - 1)
        return Piece(start, let(names[1], select(is_last, self.extent - start, self.step)))


@dataclass(frozen=True)
class Channels(AlongChannels, TaskKernel):
    """A task has a chunk of the channels, in a run of one row. Chunks change least often."""

    template: ClassVar[str] = "conv/cpu_channels.mako:channels"
    knobs: ClassVar[tuple[str, ...]] = ("items_per_core", "thread_work")
    shares: bool  # its inputs between neighbouring outputs

    @cached_property
    def lanes(self) -> int:
        """Fewer where a whole vector would be wider than the channels."""
        most = capped(self.channel_count, self.settings.profile.vector_bytes // self.p.wide.size)
        return max(1 << max(most, 1).bit_length() - 1, 2)

    @property
    def vector(self) -> Type:
        return self.vector_of(self.p.wide)

    @cached_property
    def width(self) -> int:
        if not self.shares:
            return 1
        spare = self.settings.profile.registers - baked(self.p.axes[2].taps) - 2
        most = min(self.unroll * 3, spare, _MOST_WIDTH)
        if isinstance(self.row_outputs, int):
            return baked(even_share(self.row_outputs, most))
        return min(most, _USUAL_WIDTH)

    @property
    def fits(self) -> Value:
        is_wide = self.channel_count >= self.lanes, self.row_outputs >= self.width
        return all_of(self.is_depthwise, self.has_one_filter, *is_wide)

    @property
    def safe_inputs(self) -> range:
        """Of a run's in one line, those that are never in the padding, since the run is whole."""
        x = self.p.axes[2]
        span = baked(x.span_of(self.width))
        if self.p.keys.auto_pad.startswith("same"):
            most = baked(x.extent) // 2
            return range(capped(x.before, most), span - capped(x.after, most))
        return range(capped(x.before, span), span - capped(x.after, span))

    @property
    def _chunks(self) -> _Cut:
        most = clamp(_WEIGHTS // self.taps // self.lanes, 1, _MOST_CHANNELS // self.lanes)
        return _Cut("chunk", self.channel_count, self.lanes, named("most_vectors", most))

    @property
    def is_one_chunk(self) -> bool:
        return self._chunks.count == 1

    @property
    def _spans(self) -> _Cut:
        return _Cut("span", self.row_outputs, self.width, _SPAN // self.width)

    @property
    def room(self) -> int:
        """For a chunk's weights, and a last vector that overlaps the one before."""
        held = self._chunks.step + self.lanes * (not is_multiple(self.channel_count, self.lanes))
        last = capped(self.taps, LONGEST_PLAIN_SUM) * self.lanes
        return capped(held * self.taps, max(_WEIGHTS, last) + last)

    @property
    def _dims(self) -> list[tuple[str, Value]]:
        rows = ("samples", self.p.batch), *self._places()[:2]
        return [("chunks", self._chunks.count), *rows, ("spans", self._spans.count)]

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, *self._dims)

    @property
    def channels(self) -> Piece:
        return self._chunks.piece(("first_channel", "channel_count"), self.at["chunks"])

    @property
    def run(self) -> Piece:
        return self._spans.piece(("start", "size"), self.at["spans"])

    @property
    def task_count(self) -> Value:
        return product(extent for _, extent in self._dims)

    @property
    def task_elements(self) -> Value:
        outputs = minimum(self.row_outputs, self._spans.step) * self._chunks.step
        return outputs * (self.taps // _PRODUCTS_PER_ELEMENT + 2)

    @property
    def longest_loop(self) -> Value:
        return self.padded_count
