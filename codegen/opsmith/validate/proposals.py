"""Run-time values to try: at random, around the plan's thresholds, and grown from others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from opsmith.ops.oracle import Chance, Sizes
from opsmith.plan.code import Context
from opsmith.plan.expr import Apply, Named, Value, is_shape
from opsmith.plan.model import Plan, run_time
from opsmith.planner import Planned
from opsmith.validate.cases import propose, refusal

_PROPOSALS = 600
_LARGEST_EDGE = 2**18


def proposals(item: Planned, seed: int, count: int = _PROPOSALS) -> Iterator[dict[str, Any]]:
    """Random run-time values, many of them next to a tile size or a threshold of the plan."""
    rng = np.random.default_rng(seed)
    names, edges = item.plan.signature.names, sorted(_edges(item.plan))

    def draw() -> int:
        kind = rng.random()
        if kind < 0.25:
            return max(int(chance.pick(*edges) + rng.integers(-1, 2)), 0)
        if kind < 0.27:
            return 0
        return int(rng.integers(1, 5) if kind < tiny else 2 ** rng.uniform(0, chance.pick(7, 17)))

    chance = Chance(rng, draw)
    for _ in range(count if names else 1):
        tiny = rng.uniform(0.3, 0.95)
        sizes = {name: draw() for name in names}
        if names and rng.random() < 0.25:  # one long extent, to pass the largest thresholds cheaply
            sizes = {name: int(rng.integers(1, 3)) for name in names}
            sizes[names[rng.integers(len(names))]] = chance.pick(*edges) + 1
        propose(item, sizes, set(), chance)
        yield sizes


def _edges(plan: Plan) -> set[int]:
    found = {32}
    for variant in (variant for schedule in plan.schedules for variant in schedule.variants):
        found.update(_constants(variant.guard))
        for launch in variant.launches:
            found.update(_constants(launch.groups))
            found.update(_tile_sizes(launch.kernel.context))
    return {edge for edge in found if 4 <= edge <= _LARGEST_EDGE}


def _tile_sizes(context: Context) -> Iterator[int]:
    """The sizes that the kernel's class works out and keeps."""
    kept = (
        name
        for kind in type(context).__mro__
        for name, member in vars(kind).items()
        if isinstance(member, int | cached_property)
    )
    return (size for name in kept if isinstance(size := getattr(context, name), int))


def _constants(value: Value) -> Iterator[int]:
    if isinstance(value, int):
        yield value
    elif isinstance(value, Named):
        yield from _constants(value.value)
    elif isinstance(value, Apply):
        for operand in value.operands:
            yield from _constants(operand)


def grown(item: Planned, starts: Sequence[Sizes], seed: int, count: int) -> Iterator[Sizes]:
    """Each has one extent of some start made long, and perhaps others cut short to pay for it."""
    rng = np.random.default_rng(seed)
    pick = Chance(rng, int).pick
    axes = {x.name for x in item.plan.signature.parameters if x.least is None and x.kind != "shape"}
    for _ in range(count if starts else 0):
        sizes = dict(starts[int(rng.integers(len(starts)))])
        extents = {int(n) for name in sizes.keys() - axes for n in np.ravel(sizes[name])}
        if not extents:
            return
        # Equal extents change together, since they may have to be equal.
        changes = {n: min(n, pick(1, 2, 9, 17, n, n)) for n in sorted(extents)}
        changes[pick(*sorted(extents))] = int(2 ** rng.uniform(3, 21))
        if rng.random() < 0.1:  # packs may need many extents and strides to be multiples at once
            changes = {n: new + -new % 8 * (new > 1) for n, new in changes.items()}
        for name in sizes.keys() - axes:
            old = sizes[name]
            sizes[name] = (
                tuple(changes[n] for n in old) if is_shape(run_time(name)) else changes[old]
            )
        if any(tensor.view for tensor in item.plan.signature.outputs) and refusal(item, sizes):
            propose(item, sizes, set(), None)
        yield sizes
