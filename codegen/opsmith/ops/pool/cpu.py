"""The `cpu` schedules: a row at a time, with vectors along whichever dim is contiguous."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from opsmith.ops.family import Scheduler
from opsmith.ops.launching import LANES, STAGE, streams, task_launch
from opsmith.ops.pool.keys import PoolKeys
from opsmith.ops.pool.problem import Pool
from opsmith.ops.reduce import cpu as reduce
from opsmith.ops.windows.rows import phase_chunks
from opsmith.plan.expr import (
    Value,
    all_of,
    capped,
    ceil_div,
    clamp,
    equal,
    even_share,
    maximum,
    minimum,
    named,
    product,
    upper_bound,
)
from opsmith.plan.model import Signature, Variant, empty_variant

_ROW = 4096  # elements of a private row that stay in the first cache
_LONGEST_ROW = 32768
_BAND = 65536  # points of a gradient that one work-item holds
_LONG_WINDOW = 16
_MOST_OVERLAPS = 256  # windows over one point that may be added with no carry


@dataclass(frozen=True)
class _Builder:
    p: Pool
    settings: Mapping[str, int]

    def variant(self, name: str, guard: Value, why: str, about: str, **more: Any) -> Variant:
        p = self.p
        launch = task_launch(
            name,
            f"pool/{more.pop('template')}",
            about,
            p.buffers,
            reach=more.pop("reach", 0),
            settings=self.settings,
            p=p,
            g=p.g,
            unroll=self.settings["thread_work"],
            streaming=streams(p.outputs * p.dtype.size, self.settings),
            **more,
        )
        return p.variant(guard, why, launch)


def _fits(row: Value) -> Value:
    return upper_bound(row) <= _LONGEST_ROW or row <= _LONGEST_ROW


def _plain_or_carried(is_short: Value, make: Callable[[bool], Variant]) -> Iterator[Variant]:
    """Only the calls with long sums pay for a carry."""
    plain, carried = make(False), make(True)
    yield replace(plain, guard=all_of(plain.guard, is_short))
    if is_short is not True:
        yield carried


def _rows(b: _Builder, carries: bool, doubling: bool = False) -> Variant:
    p, (*leading, last) = b.p, b.p.g.axes
    room = maximum(_ROW // p.channels, last.extent * 2)
    chunk = named("chunk_size", minimum(last.windows, (room - last.extent) // last.stride + 1))
    chunks = named("chunks", ceil_div(last.windows, chunk))
    # A vector of windows may read past the last one.
    slack = LANES * (last.stride + 1) if p.channels == 1 else LANES
    row = last.span_of(chunk) * p.channels + slack
    results = capped(chunk * p.channels, _LONGEST_ROW) + LANES
    is_long = all_of(equal(last.stride, 1), last.taps >= _LONG_WINDOW) if doubling else True
    return b.variant(
        "long_rows" if doubling else "carried_rows" if carries else "rows",
        all_of(is_long, _fits(row)),
        "long windows a step apart are built by doubling"
        if doubling
        else "the window is separable",
        "Pools the rows under a row of windows into one private row, and then pools along that.",
        template="cpu_forward.mako:rows",
        tasks=p.planes.size * product(axis.windows for axis in leading) * chunks,
        task_elements=chunk * p.channels * product(axis.taps for axis in leading) * last.stride,
        chunk=chunk,
        chunks=chunks,
        capacity=capped(row, _LONGEST_ROW),
        results=results,
        stage=max(results, b.settings["stage"]),
        doubling=doubling,
        carries=carries,
    )


def _adaptive_rows(b: _Builder, carries: bool) -> Variant:
    p, (*leading, last) = b.p, b.p.g.axes
    return b.variant(
        "carried_rows" if carries else "rows",
        _fits(last.size),
        "the window is separable",
        "Pools the rows under a row of windows into one private row, and then pools along that.",
        template="cpu_forward.mako:adaptive_rows",
        tasks=p.planes.size * product(axis.windows for axis in leading),
        task_elements=last.size * 4,
        capacity=capped(last.size, _LONGEST_ROW),
        carries=carries,
    )


def _channels(b: _Builder) -> Variant:
    p = b.p
    chunks = named("chunks", ceil_div(p.channels, 512))
    return b.variant(
        "channels",
        all_of(p.channels >= LANES, p.channels <= 2**16),
        "vectors run along the channels",
        "Gathers every channel of one output at a time.",
        template="cpu_points.mako:channels",
        tasks=p.outputs // p.channels * chunks,
        task_elements=minimum(p.channels, 512) * 4,
        chunk=named("chunk_size", ceil_div(p.channels, chunks)),
        chunks=chunks,
        stage=max(512, b.settings["stage"]),
    )


def _bands(b: _Builder, carries: bool) -> Variant:
    p, (first, *rest) = b.p, b.p.g.axes
    slab = named("slab", product(axis.size for axis in rest))
    band = named("band_size", clamp(_BAND // 4 // slab, 1, first.size))
    bands = named("bands", ceil_div(first.size, band))
    return b.variant(
        "carried_bands" if carries else "bands",
        slab <= _BAND,
        "a work-item owns a band of points, so the order of its sums is fixed",
        "Adds the gradients of the windows over a band of points, in order, and writes it once.",
        template="cpu_gradient.mako:bands",
        tasks=p.planes.size * bands,
        task_elements=band * slab,
        slab=slab,
        band=band,
        bands=bands,
        capacity=capped(band * slab, _BAND),
        carries=carries,
    )


def _spread(b: _Builder) -> Variant:
    p, (*leading, last) = b.p, b.p.g.axes
    fits, chunking = phase_chunks(last, b.settings["stage"])
    row = (minimum(chunking["chunk"], last.size) + last.extent) // last.stride + 2 * LANES
    return b.variant(
        "rows",
        all_of(fits, _fits(row), *(p.is_short(x, most=_MOST_OVERLAPS) for x in (leading, [last]))),
        "the window is separable",
        "Sums the rows of windows over a row of points into one private row, and spreads that.",
        template="cpu_gradient.mako:rows",
        tasks=p.planes.size * product(axis.size for axis in leading) * chunking["chunks"],
        task_elements=minimum(chunking["chunk"], last.size) * 2,
        capacity=capped(row, _LONGEST_ROW),
        **chunking,
    )


def _repeated(b: _Builder) -> Variant:
    p, (*leading, last) = b.p, b.p.g.axes
    run = named("window_run", last.taps * p.channels)
    chunk = named("chunk_size", even_share(last.windows, maximum(_ROW // 4 // run, 1)))
    chunks = named("chunks", ceil_div(last.windows, chunk))
    abut = (
        all_of(equal(axis.taps, axis.stride), equal(axis.dilation, 1), equal(axis.before, 0))
        for axis in p.g.axes
    )
    cover = (equal(axis.windows * axis.taps, axis.size) for axis in p.g.axes)
    return b.variant(
        "repeats",
        all_of(*abut, *cover, p.channels >= LANES, _fits(run)),
        "each point is in one window, whose points all get the same value",
        "Divides and rounds each window's gradient once, and repeats it over the window.",
        template="cpu_gradient.mako:repeats",
        tasks=p.planes.size * product(axis.windows for axis in leading) * chunks,
        task_elements=chunk * p.channels * p.g.taps,
        chunk=chunk,
        chunks=chunks,
        capacity=capped(chunk * run, _LONGEST_ROW),
    )


def _variants(
    keys: PoolKeys, signature: Signature, settings: Mapping[str, int]
) -> Iterator[Variant]:
    p = Pool.of(keys)
    if problem := p.as_reduction():
        yield from reduce.reduce_variants([problem], settings)
        return
    yield empty_variant(equal(p.outputs, 0))
    b, (*leading, last) = _Builder(p, settings), p.g.axes
    short_passes = all_of(p.is_short(leading), p.is_short([last]))
    if not p.is_gradient and not last.adaptive:
        if not p.tracks:
            yield _rows(b, carries=p.is_short(leading) is not True, doubling=True)
        yield from _plain_or_carried(short_passes, partial(_rows, b))
    if p.channels != 1:
        if p.is_gradient and p.kind == "avg" and not any(axis.adaptive for axis in p.g.axes):
            yield _repeated(b)
        yield _channels(b)
    elif last.adaptive and not (p.is_gradient or p.tracks):
        yield from _plain_or_carried(short_passes, partial(_adaptive_rows, b))
    elif p.is_gradient and p.tracks:
        yield from _plain_or_carried(p.is_short(p.g.axes, most=_MOST_OVERLAPS), partial(_bands, b))
    elif p.is_gradient and p.kind == "avg" and not last.adaptive:
        yield _spread(b)
    yield b.variant(
        "points",
        True,
        "any size: one output at a time",
        "Sums the windows that hold each point." if p.is_gradient else "Pools one window.",
        template="cpu_points.mako:points",
        tasks=p.outputs,
        task_elements=4,
    )


SCHEDULER = Scheduler(_variants, (*reduce.KNOBS, STAGE), thread_work=4)
