"""The `cpu` schedules: a row at a time, with vectors along whichever dim is contiguous."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.launching import STAGE
from opsmith.ops.pool.cpu_along import Along
from opsmith.ops.pool.cpu_forward import AdaptiveRows, PoolTasks, Rows
from opsmith.ops.pool.cpu_gradient import Bands, Repeats, Spread
from opsmith.ops.pool.cpu_sharing import Lookups, Whole
from opsmith.ops.pool.kernels import Gathering
from opsmith.ops.pool.keys import PoolKeys
from opsmith.ops.pool.problem import Pool
from opsmith.ops.reduce import cpu as reduce
from opsmith.plan.code import TASK, Piece
from opsmith.plan.expr import (
    Local,
    Value,
    all_of,
    always,
    capped,
    ceil_div,
    equal,
    is_baked,
    maximum,
    minimum,
    named,
    never,
    product,
)
from opsmith.plan.model import Signature, Variant, empty_variant
from opsmith.plan.walk import Walk, walk

_LONG_WINDOW = 16
_MOST_OVERLAPS = 256  # windows over one point that may be added with no carry
_MOST_CHANNELS = 512  # in a task
_MOST_PLACES = 32  # outputs of a plane that is written out
_SEPARABLE = "the window is separable"


@dataclass(frozen=True)
class Points(Gathering, PoolTasks):
    template: ClassVar[str] = "pool/cpu.mako:points"

    @property
    def task_elements(self) -> Value:
        return self.p.terms(self.p.g.axes) * 4

    @property
    def dims(self) -> list[tuple[str, Value]]:
        return [*self.p.output_dims, ("channels", self.p.channels)]


@dataclass(frozen=True)
class Planes(Points):
    template: ClassVar[str] = "pool/cpu.mako:planes"

    @property
    def plane_outputs(self) -> Value:
        return product(extent for _, extent in self.dims)

    @property
    def fits(self) -> bool:
        terms = self.plane_outputs * self.p.terms(self.p.g.axes)
        is_small = all_of(self.plane_outputs <= _MOST_PLACES, terms <= _MOST_PLACES * 8)
        return self.p.planes.fused and always(is_small)

    @cached_property
    def at(self) -> Walk:
        return walk(0 if self.plane_outputs == 1 else Local("place"), *self.dims)

    @property
    def plane(self) -> Value:
        return TASK

    @property
    def task_count(self) -> Value:
        return self.p.planes.size

    @property
    def task_elements(self) -> Value:
        return self.plane_outputs * super().task_elements


@dataclass(frozen=True)
class Channels(Gathering, PoolTasks):
    template: ClassVar[str] = "pool/cpu.mako:channels"

    @property
    def chunks(self) -> Value:
        return named("chunks", ceil_div(self.p.channels, _MOST_CHANNELS))

    @property
    def dims(self) -> list[tuple[str, Value]]:
        return [*self.p.output_dims, ("chunks", self.chunks)]

    @property
    def sweeps(self) -> bool:
        has_one_input = self.p.averages if self.p.is_gradient else not self.p.tracks
        return has_one_input and never(self.nest.is_interior)

    @property
    def most_vectors(self) -> int:
        return -(-capped(self.p.channels, _MOST_CHANNELS) // self.lanes)

    @property
    def stage(self) -> int:
        return max(_MOST_CHANNELS, self.settings["stage"])

    @property
    def task_elements(self) -> Value:
        return minimum(self.p.channels, _MOST_CHANNELS) * maximum(self.p.terms(self.p.g.axes), 4)

    @property
    def run(self) -> Piece:
        chunk = named("chunk_size", ceil_div(self.p.channels, self.chunks))
        return Piece.of(("left", "size"), self.at["chunks"], chunk, self.p.channels)


def _plain_or_carried(
    plain: Along | Rows | AdaptiveRows | Bands,
    name: str,
    why: str,
    is_short: Value,
    pays: Value = True,
) -> Iterator[Variant]:
    """Only the calls with long sums pay for a carry."""
    yield plain.variant(name, why, all_of(plain.fits, is_short), pays)
    if not always(is_short):
        yield replace(plain, carries=True).variant(f"carried_{name}", why, plain.fits, pays)


def _forward(settings: Settings, p: Pool) -> Iterator[Variant]:
    *leading, last = p.g.axes
    is_short = all_of(p.is_short(leading), p.is_short([last]))
    along, why = Along(settings, p, carries=False), "windows are wide, and share few points"
    yield from _plain_or_carried(along, "along", why, along.is_short, along.pays)
    if last.adaptive:
        if p.channels == 1:
            yield from _plain_or_carried(
                AdaptiveRows(settings, p, False), "rows", _SEPARABLE, is_short
            )
        return
    if not p.tracks:
        rows = Rows(settings, p, carries=not always(p.is_short(leading)), doubles=True)
        why, serves = (
            "long windows a step apart are built by doubling",
            all_of(equal(last.stride, 1), rows.fits),
        )
        yield rows.variant("long_rows", why, serves, preferred=last.taps >= _LONG_WINDOW)
    # Run-time rows stay, however short: one window at a time is quick only when it is unrolled.
    is_tiny = is_baked(last.size) and always(last.size * p.channels <= 4)
    plain = Rows(settings, p, carries=False)
    yield from _plain_or_carried(plain, "rows", _SEPARABLE, is_short, pays=not is_tiny)


def _to_maxima(settings: Settings, p: Pool) -> Iterator[Variant]:
    why = "a work-item owns a band of points, so the order of its sums is fixed"
    is_short = p.is_short(p.g.axes, most=_MOST_OVERLAPS)
    yield from _plain_or_carried(Bands(settings, p, False), "bands", why, is_short)
    if len(p.g.axes) == 3:
        yield from _plain_or_carried(Bands(settings, p, False, 1), "slab_bands", why, is_short)


def _shared_out(settings: Settings, p: Pool) -> Iterator[Variant]:
    *leading, last = p.g.axes
    are_short = [p.is_short(x, most=_MOST_OVERLAPS) for x in (leading, [last])]
    if last.adaptive or not always(p.g.taps <= _LONG_WINDOW):
        covers_each = (
            x.adaptive or all_of(equal(x.taps, x.size), equal(x.dilation + x.before + x.after, 1))
            for x in p.g.axes
        )
        covers = all_of(equal(p.g.windows, 1), *covers_each)
        yield Whole(settings, p).variant("whole", "one window covers the plane", covers)
    why = "windows overlap little, so many points get one value"
    in_two_at_most = last.windows <= last.size if last.adaptive else last.extent <= last.stride * 2
    pays = last.adaptive or last.stride > 2
    yield Lookups(settings, p).variant("lookups", why, all_of(in_two_at_most, are_short[0]), pays)
    if not last.adaptive:
        spread = Spread(settings, p)
        yield spread.variant("rows", _SEPARABLE, all_of(spread.fits, *are_short))


def _backward(settings: Settings, p: Pool) -> Iterator[Variant]:
    if p.tracks:
        yield from _to_maxima(settings, p)
    elif p.averages and p.channels == 1:
        yield from _shared_out(settings, p)
    elif p.averages and not any(axis.adaptive for axis in p.g.axes):
        repeats = Repeats(settings, p)
        why = "each point is in one window, whose points all get the same value"
        yield repeats.variant("repeats", why, repeats.fits)


def _variants(keys: PoolKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Pool.of(keys)
    if problem := p.as_reduction():
        yield from reduce.reduce_variants([problem], settings)
        return
    yield empty_variant(equal(p.outputs, 0))
    yield from (_backward if p.is_gradient else _forward)(settings, p)
    channels = Channels(settings, p)
    has_vectors = all_of(p.channels >= channels.lanes, p.channels <= 2**16)
    yield channels.variant("channels", "vectors run along the channels", has_vectors)
    if (planes := Planes(settings, p)).fits:
        yield planes.variant("planes", "a plane is so small that its outputs are written out")
    yield Points(settings, p).variant("points", "any size: one output at a time")


SCHEDULER = Scheduler(_variants, (*reduce.KNOBS, STAGE), thread_work=4)
