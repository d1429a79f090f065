"""The `gpu` schedules: each work-item gathers whole outputs, forward and backward."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from opsmith.ops.family import Scheduler
from opsmith.ops.launching import PACK_BYTES, flat_launch
from opsmith.ops.pool.keys import PoolKeys
from opsmith.ops.pool.problem import Pool
from opsmith.ops.reduce import gpu as reduce
from opsmith.plan.expr import Value, all_of, ceil_div, equal, named, product
from opsmith.plan.model import Launch, Signature, Variant, empty_variant

_SLIDE = 8  # neighbouring windows that share their common points


def _variants(
    keys: PoolKeys, signature: Signature, settings: Mapping[str, int]
) -> Iterator[Variant]:
    p = Pool.of(keys)
    if problem := p.as_reduction():
        yield from reduce.reduce_variants([problem], settings)
        return
    yield empty_variant(equal(p.outputs, 0))

    def launch(name: str, role: str, about: str, count: Value, work: int, **more: Any) -> Launch:
        shared = {"settings": settings, "p": p, "g": p.g, **more}
        return flat_launch(
            name, f"pool/gpu.mako:{role}", about, p.buffers, count=count, work=work, **shared
        )

    *leading, last = p.g.axes
    work = settings["thread_work"]
    if not (p.is_gradient or p.tracks or last.adaptive):
        slides = named("slides", ceil_div(last.windows, _SLIDE))
        rows = p.planes.size * product(axis.windows for axis in leading)
        about = f"Reads the points of {_SLIDE} neighbouring windows once."
        count = named("slide_count", rows * slides * p.channels)
        carries = p.is_short(leading, times=_SLIDE - 1) is not True  # at a window's own ends
        more = {"slides": slides, "lanes": _SLIDE, "carries": carries}
        sliding = launch("sliding", "sliding", about, count, work, **more)
        guard = all_of(equal(last.stride, 1), equal(last.dilation, 1), last.taps >= 2 * _SLIDE)
        yield p.variant(guard, "long windows a step apart share most of their points", sliding)

    about = "Sums the windows that hold each point." if p.is_gradient else "Pools one window."
    lanes = min(PACK_BYTES // p.dtype.size, 4 if p.tracks else 8)
    if p.channels != 1:
        count = named("pack_count", p.outputs // lanes)
        packed = launch("packs", "points", about, count, work, lanes=lanes)
        yield p.variant(equal(p.channels % lanes, 0), f"channels load {lanes} at a time", packed)
    yield p.variant(
        True,
        "neighbouring work-items write neighbouring outputs",
        launch("points", "points", about, p.outputs, work, lanes=1),
    )


SCHEDULER = Scheduler(_variants, reduce.KNOBS, thread_work=2, is_valid=reduce.is_valid)
