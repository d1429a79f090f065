"""Cutting rows into chunks that fit a `cpu` work-item's private memory."""

from __future__ import annotations

from typing import Any

from opsmith.ops.launching import LANES
from opsmith.ops.windows.geometry import Axis
from opsmith.plan.expr import Value, capped, ceil_div, maximum, minimum, named

_MOST = 32768  # elements in a chunk


def phase_chunks(axis: Axis, least_stage: int) -> tuple[Value, dict[str, Any]]:
    """For kernels that take the points of a row by phase: whether a chunk fits, and its sizes.

    A chunk is a whole number of vectors of each phase, and with a long stride still several.
    """
    long = maximum(min(_MOST // LANES // axis.stride, 8), 1) if isinstance(axis.stride, int) else 1
    vectors = maximum(2048 // LANES // axis.stride, long)
    chunk = named("chunk_size", vectors * LANES * axis.stride)
    run = minimum(chunk, axis.size)
    stage = capped(run, _MOST) + capped(axis.stride * LANES, _MOST)
    stage = max(stage, least_stage)
    chunks = named("chunks", ceil_div(axis.size, chunk))
    return axis.stride * LANES <= _MOST, {"chunk": chunk, "chunks": chunks, "stage": stage}
