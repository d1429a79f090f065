"""The `cpu` schedules: a vector holds a point's channels, or one column of several lines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from opsmith.dtypes import DType
from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.launching import ITEMS_PER_CORE, LOOKAHEAD, STREAM_KIB, TaskKernel, VectorKernel
from opsmith.ops.resize.axes import Axis
from opsmith.ops.resize.kernels import ResizeKernel, Tabulating
from opsmith.ops.resize.keys import ResizeKeys
from opsmith.ops.resize.problem import Resize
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
    maximum,
    minimum,
    named,
    round_up,
    select,
)
from opsmith.plan.model import Signature, Variant, empty_variant

_ROW = 1024  # elements of a line that a task reads or writes, at the most
_RING_TAPS = 8
_LEAST_BAND = 32


@dataclass(frozen=True)
class Tabulate(Tabulating, TaskKernel):
    template: ClassVar[str] = "resize/cpu.mako:tabulate"
    task_elements: ClassVar[int] = 32

    @property
    def task_count(self) -> Value:
        return self.entries

    @property
    def longest_loop(self) -> Value:
        return self.coordinates_reach


@dataclass(frozen=True)
class _Vectors(ResizeKernel, VectorKernel):
    @property
    def streaming(self) -> Value:
        return self.streams(self.p.out.count * self.p.out.dtype.size)

    @property
    def longest_loop(self) -> Value:
        return maximum(self.p.source.count, self.p.out.count)


@dataclass(frozen=True)
class Lines(_Vectors):
    """A task has a band of lines, and a tile of their points."""

    template: ClassVar[str] = "resize/cpu_lines.mako:lines"
    # Whether lines are blended after they are resized, and not before. There are then fewer.
    blends_last: bool = False

    @property
    def tile(self) -> Value:
        x, points = self.p.x, maximum(_ROW // self.p.channels, 1)
        return named("tile_points", even_share(x.written, minimum(x.runs_within(points), points)))

    @property
    def tiles(self) -> Value:
        return named("tiles", ceil_div(self.p.x.written, self.tile))

    @property
    def _read(self) -> Value:
        return named("tile_span", self.p.x.span_of(self.tile)) * self.p.channels

    @property
    def fits(self) -> Value:
        has_room = not self.blends_last or at_most(self.p.y.taps, _RING_TAPS)
        return all_of(self.p.is_short, self._read <= _ROW, self.p.channels <= _ROW, has_room)

    @property
    def vectors(self) -> int:
        """In a strip. Baked lines take as many as overrun them least."""
        needed = ceil_div(self.tile * self.p.channels, self.lanes)
        return (
            baked(even_share(needed, self.unroll + 1)) if isinstance(needed, int) else self.unroll
        )

    def _room_for(self, elements: Value) -> int:
        """With room for a strip to overrun, which also keeps the lines in different cache sets."""
        strip = self.vectors * self.lanes
        return -(-capped(elements, _ROW) // strip) * strip + self.lanes

    @property
    def read_room(self) -> int:
        return self._room_for(self._read)

    @property
    def written_room(self) -> int:
        return self._room_for(self.tile * self.p.channels)

    @property
    def stage(self) -> int:
        return max(self.written_room * 2, 512)

    @property
    def down_first(self) -> Axis:
        """The y axis, as lines are read."""
        y = self.p.y
        return y if not self.blends_last else replace(y, size=y.read, resized=y.read, is_kept=True)

    @property
    def lines_ahead(self) -> Value:
        """That the next vector of lines will read. None are fetched if it would skip some."""
        y = self.down_first
        reads_all = y.taps * y.written >= y.read
        return named("lines_ahead", select(reads_all, ceil_div(self.lanes * y.read, y.written), 0))

    @property
    def ring(self) -> int:
        return max(self.lanes, _RING_TAPS) * 2 if self.blends_last else self.lanes

    @property
    def _line_elements(self) -> Value:
        taps = 1 if self.blends_last else self.p.y.taps
        return maximum(self.tile * self.p.channels, self._read * self.p.z.taps * taps // 2)

    @property
    def band(self) -> Value:
        worthwhile = ceil_div(self.settings.profile.item_elements, self._line_elements)
        least = _LEAST_BAND * 4 if self.blends_last else _LEAST_BAND
        return named("band", round_up(maximum(worthwhile, least), self.lanes))

    @property
    def task_count(self) -> Value:
        return ceil_div(self.p.lines, self.band) * self.tiles

    @property
    def task_elements(self) -> Value:
        return self.band * self._line_elements

    @property
    def longest_loop(self) -> Value:
        p = self.p
        return maximum(super().longest_loop, p.planes * p.z.written * p.y.read, p.lines + self.band)


@dataclass(frozen=True)
class Points(_Vectors):
    """A task has some points of one line, and a strip of each one's channels is in registers."""

    template: ClassVar[str] = "resize/cpu.mako:points"
    chunk: ClassVar[int] = 64  # points
    is_scalar: bool = False

    @property
    def wide(self) -> DType:
        return self.p.element if self.p.moves else super().wide

    @property
    def lanes(self) -> int:
        return (
            1 if self.is_scalar else min(self.settings.profile.vector_bytes // self.wide.size, 16)
        )

    @property
    def vectors(self) -> int:
        needed = ceil_div(self.p.channels, self.lanes)
        return 1 if self.is_scalar else capped(even_share(needed, self.unroll), self.unroll)

    @property
    def carries(self) -> bool:
        return self.is_scalar and not always(self.p.is_short)

    @property
    def chunks(self) -> Value:
        return named("chunks", ceil_div(self.p.x.written, self.chunk))

    @property
    def task_count(self) -> Value:
        return self.p.lines * self.chunks

    @property
    def task_elements(self) -> Value:
        p = self.p
        taps = ceil_div(p.z.taps * p.y.taps * p.x.taps, 4)
        return minimum(p.x.written, self.chunk) * p.channels * taps


def _variants(keys: ResizeKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Resize.of(keys)
    yield empty_variant(equal(p.out.count, 0))
    yield from map(Tabulate(settings, p).ahead_of, _applications(p, settings))


def _applications(p: Resize, settings: Settings) -> Iterator[Variant]:
    points = Points(settings, p)
    fills, why = all_of(p.is_short, p.channels >= points.lanes), "a point's channels fill vectors"
    pays = p.channels >= points.lanes * 2
    yield Variant("channels", fills, why, (points.launch("channels"),), preferred=pays)
    for name, why, pays in (
        ("taller", "lines are resized, and then blended into more", p.y.written > p.y.read),
        ("lines", "lines are blended, and then resized", True),
    ):
        lines = Lines(settings, p, blends_last=name == "taller")
        yield Variant(name, lines.fits, why, (lines.launch(name),), preferred=pays)
    scalars = Points(settings, p, is_scalar=True)
    yield Variant("points", True, "any number of taps", (scalars.launch("points"),))


SCHEDULER = Scheduler(
    _variants, (ITEMS_PER_CORE, LOOKAHEAD, STREAM_KIB), thread_work=4, work_choices=(1, 2, 4, 8)
)
