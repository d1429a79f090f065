"""Cutting a convolution into enough `cpu` tasks for every core, and few more than that."""

from __future__ import annotations

from opsmith.ops.conv.problem import Conv
from opsmith.ops.family import Profile
from opsmith.ops.launching import CORES
from opsmith.plan.expr import Value, ceil_div, clamp, maximum, named, select

_PRODUCTS_PER_ELEMENT = 4  # that take about as long as moving one


def wanted_tasks(p: Conv, profile: Profile) -> Value:
    """Each cut repeats some work, so a small call gets few."""
    products = profile.item_elements * _PRODUCTS_PER_ELEMENT
    outputs = named("task_outputs", ceil_div(products, maximum(p.filter_size, 1)))
    return named("wanted_tasks", clamp(p.out.count // outputs, 1, CORES))


def largest_piece(name: str, count: Value, pieces: Value) -> Value:
    """That still cuts `count` into so many pieces, or into ones where it is too small."""
    size = maximum((count - 1) // maximum(pieces - 1, 1), 1)
    return named(name, select(pieces > 1, size, count))
