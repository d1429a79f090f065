"""Schedules for im2col and col2im. col2im gathers, so it needs no atomics, zero fill or scratch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from opsmith.dtypes import arithmetic_type
from opsmith.ops.columns.problem import ColumnKeys, geometry
from opsmith.ops.family import Scheduler
from opsmith.ops.launching import (
    GROUP_SIZE,
    ITEMS_PER_CORE,
    STAGE,
    STREAM_KIB,
    flat_launch,
    streams,
    task_launch,
)
from opsmith.ops.windows.geometry import Geometry, planes_of
from opsmith.ops.windows.rows import phase_chunks
from opsmith.plan.expr import Value, all_of, ceil_div, equal, minimum, named, product
from opsmith.plan.model import Buffer, Launch, Signature, Variant, empty_variant, size_of

_WARP = 32
_TAP_RUN = 8  # of the last axis, for one work-item of a GPU's im2col


def _context(keys: ColumnKeys, signature: Signature) -> dict[str, Any]:
    adds = keys.op == "col2im"
    dtype = keys.dtype if adds else keys.dtype.size_class
    source, target = signature.tensors
    return {
        "buffers": (Buffer(source.name, dtype), Buffer(target.name, dtype, written=True)),
        "g": geometry(keys),
        "planes": planes_of(keys, [size_of(extent) for extent in keys.extents[:2]]),
        "dtype": dtype,
        "wide": arithmetic_type(dtype),
    }


def _variant(guard: Value, why: str, launch: Launch) -> Variant:
    g: Geometry = launch.kernel.context["g"]
    dims = f"{launch.kernel.context['planes'].describe()} x {g.describe()}"
    return g.variant(guard, why, launch, dims)


def _fetch_distance(g: Geometry) -> Value:
    """How far ahead col2im prefetches, where it reads too many streams for the hardware to."""
    stride = g.axes[-1].stride
    if isinstance(stride, int) and stride > 2:
        return g.windows * 2  # the phases to come
    return 64 if (g.taps > 16) is True else 0


def _cpu(keys: ColumnKeys, signature: Signature, settings: Mapping[str, int]) -> Iterator[Variant]:
    shared = _context(keys, signature)
    g, planes = shared["g"], shared["planes"].size
    yield empty_variant(equal(planes, 0))
    last = g.axes[-1]
    shared |= {
        "settings": settings,
        "unroll": settings["thread_work"],
        "streaming": streams(signature.outputs[0].count * keys.dtype.size, settings),
    }
    if keys.op == "im2col":
        launch = task_launch(
            "rows",
            "columns/cpu.mako:unfold",
            "Copies one tap of every window, a row at a time.",
            tasks=planes * g.taps,
            task_elements=g.windows,
            reach=g.windows,
            stage=settings["stage"],
            **shared,
        )
        yield _variant(True, "each row of the columns is a strided run of the image", launch)
        return

    rows = named("rows", product(axis.size for axis in g.axes[:-1]))
    fits, chunking = phase_chunks(last, settings["stage"])
    count = named("count", signature.inputs[0].count)
    launch = task_launch(
        "rows",
        "columns/cpu.mako:fold",
        "Sums the taps that hit a row of the image, in vectors of points that share a phase.",
        tasks=planes * rows * chunking["chunks"],
        task_elements=minimum(last.size, chunking["chunk"]) * ceil_div(g.taps, last.stride),
        reach=count + last.reach,
        count=count,
        ahead=_fetch_distance(g),
        **chunking,
        **shared,
    )
    yield _variant(fits, "points a stride apart take the same taps, from adjacent windows", launch)
    launch = task_launch(
        "points",
        "columns/cpu.mako:fold_points",
        "Sums the taps that hit each point.",
        tasks=planes * g.points,
        task_elements=4,
        reach=0,
        **shared,
    )
    yield _variant(True, "the stride is too long for a private row", launch)


def _gpu(keys: ColumnKeys, signature: Signature, settings: Mapping[str, int]) -> Iterator[Variant]:
    shared = _context(keys, signature)
    g, planes = shared["g"], shared["planes"].size
    yield empty_variant(equal(planes, 0))
    shared |= {"settings": settings, "work": settings["thread_work"]}
    if keys.op == "col2im":
        about = "Sums the taps that hit each point."
        *leading, last = g.axes
        spans = named("spans", ceil_div(last.size, last.stride * _WARP))
        rows = planes * product(axis.size for axis in leading)
        count = named("phase_count", rows * spans * last.stride * _WARP)
        by_phase = flat_launch(
            "phases",
            "columns/gpu.mako:fold_phases",
            about,
            count=count,
            spans=spans,
            warp=_WARP,
            **shared,
        )
        far = all_of(last.stride >= 8, last.windows >= _WARP)
        yield _variant(far, "points a long stride apart read adjacent windows", by_phase)
        count = named("count", planes * g.points)
        launch = flat_launch("points", "columns/gpu.mako:fold", about, count=count, **shared)
        yield _variant(True, "each work-item gathers whole sums", launch)
        return
    runs = named("runs", ceil_div(g.axes[-1].taps, _TAP_RUN))
    count = named("count", planes * product(axis.taps for axis in g.axes[:-1]) * runs * g.windows)
    about = f"Copies up to {_TAP_RUN} neighbouring taps of one window."
    launch = flat_launch(
        "taps", "columns/gpu.mako:unfold", about, count=count, runs=runs, run=_TAP_RUN, **shared
    )
    yield _variant(True, "neighbouring work-items write neighbouring windows", launch)


CPU = Scheduler(_cpu, (ITEMS_PER_CORE, STAGE, STREAM_KIB), thread_work=1)
GPU = Scheduler(_gpu, (GROUP_SIZE,), thread_work=2)
