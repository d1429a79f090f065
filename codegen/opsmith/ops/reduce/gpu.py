"""The `gpu` schedules: a team of work-items shares each output, and merges by a fixed tree."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from opsmith.ops.family import Knob, Limits, Scheduler
from opsmith.ops.launching import GROUP_SIZE, PACK_BYTES, flat_launch
from opsmith.ops.reduce.keys import ReduceKeys
from opsmith.ops.reduce.problem import Problem, problems
from opsmith.plan.expr import (
    Value,
    ceil_div,
    clamp,
    equal,
    is_multiple,
    maximum,
    minimum,
    named,
    power_of_two_above,
    select,
    upper_bound,
)
from opsmith.plan.model import UNITS, Buffer, Kernel, Launch, Signature, Variant, empty_variant

GROUP_WIDTH = Knob("group_width", 32, (8, 16, 32, 64, 128), "neighbouring outputs in a 2-D group")
GRID_CAP = Knob("grid_cap", 32, (2, 4, 8, 16, 32, 64), "the most groups for each compute unit")
SPLIT = Knob("split", 1024, (1, 4, 16, 64, 256, 1024), "the most groups that share one output")
KNOBS = (GROUP_SIZE, GROUP_WIDTH, GRID_CAP, SPLIT)

_STEPS = 4  # that a work-item takes before another is worth adding to its team
_MANY_TILES = 2048
_STATE_BYTES = 24  # the most that a work-item keeps in local memory


def _launch(
    p: Problem,
    settings: Mapping[str, int],
    role: str,
    about: str,
    buffers: tuple[Buffer, ...],
    *,
    team: Value,
    parts: Value,
    skip: Value = False,
    **context: Any,
) -> Launch:
    """Each group takes tiles of outputs in turn, `team` work-items to an output."""
    group = settings["group_size"]
    abreast = named("abreast", group // team)
    tiles = named("tiles", ceil_div(p.outputs, abreast))
    tasks = tiles * parts if role != "merge" else tiles
    groups = named("groups", minimum(tasks, UNITS * settings["grid_cap"]) if tasks != 1 else 1)
    context |= {"p": p, "team": team, "abreast": abreast, "tiles": tiles, "parts": parts}
    context |= {"tasks": named("tasks", tasks), "groups": groups, "work": settings["thread_work"]}
    kernel = Kernel(
        p.label(role), f"reduce/gpu.mako:{role}", about, (*buffers, *p.results), group, context
    )
    step = parts * team * settings["thread_work"] * PACK_BYTES
    return Launch(
        kernel, select(skip, 0, groups), maximum(p.inputs + step, p.outputs + group * groups)
    )


def _abreast(p: Problem, loads: Value, settings: Mapping[str, int]) -> Value:
    """The team when outputs lie together: as many rows of a 2-D group as the loop can feed."""
    group = settings["group_size"]
    width = minimum(power_of_two_above(p.outputs), settings["group_width"], group)
    return named("team", minimum(power_of_two_above(loads), group // width))


def _variant(p: Problem, settings: Mapping[str, int]) -> Variant:
    group, batch = settings["group_size"], settings["thread_work"] * _STEPS
    lanes = min(PACK_BYTES // p.reducer.dtype.size, max(32 // settings["thread_work"], 1))
    lanes = 1 << lanes.bit_length() - 1
    # With a baked run that packs do not fill, the next row's packs would be misaligned.
    ragged = (
        isinstance(p.run.size, int)
        and not is_multiple(p.run.size, lanes)
        and p.outputs * p.rows.size != 1
    )
    if p.across or p.run.stride("x") != 1 or ragged:
        lanes = 1
    packs = named("packs", ceil_div(p.run.size, lanes))
    loads = named("loads", p.rows.size * packs)
    if p.across:
        role, team = "across", _abreast(p, ceil_div(loads, batch), settings)
        why = "outputs lie together, so a 2-D group has x across them and y sharing each"
    else:
        # At least a 32-byte sector wide, even if each work-item then loads only once.
        sector = minimum(loads, max(32 // (lanes * p.reducer.dtype.size), 1))
        wanted = power_of_two_above(maximum(ceil_div(loads, batch), sector))
        role, team = "along", named("team", minimum(wanted, group))
        why = "a thread, a warp or a group runs along each output's inputs, by their number"

    tiles = ceil_div(p.outputs, group // team)
    most = minimum(loads // (team * batch), settings["split"])
    enough = upper_bound(most) <= 1 or settings["split"] == 1 or (tiles >= _MANY_TILES) is True
    parts = 1 if enough else named("parts", clamp(ceil_div(UNITS * 8, tiles), 1, most))
    partials = p.partials(parts)
    first = _launch(
        p,
        settings,
        role,
        "Each work-item summarises a few loads at a time, and then its team merges.",
        (Buffer("x", p.reducer.dtype), *(array.write for array in partials)),
        team=team,
        parts=parts,
        lanes=lanes,
        packs=packs,
        loads=loads,
    )
    merge = _launch(
        p,
        settings,
        "merge",
        "Merges each output's parts, always in the same order.",
        tuple(array.read for array in partials),
        team=_abreast(p, ceil_div(parts, _STEPS), settings),
        parts=parts,
        skip=equal(parts, 1),
    )
    dims = p.describe() + (f"; {team} work-items to an output" if isinstance(team, int) else "")
    return Variant(p.label(role), p.guard, why, (first, merge), partials, dims)


def reduce_variants(forms: Iterable[Problem], settings: Mapping[str, int]) -> Iterator[Variant]:
    forms = list(forms)
    last = forms[-1]
    yield empty_variant(equal(last.outputs, 0))
    if last.is_empty is not False:
        launch = flat_launch(
            "identity",
            "reduce/gpu.mako:identity",
            "Writes the result over no inputs.",
            last.results,
            count=last.outputs,
            work=1,
            settings=settings,
            p=last,
        )
        yield Variant(
            "no_inputs", last.is_empty, "a reduced axis is empty", (launch,), degenerate=True
        )
    yield from (_variant(p, settings) for p in forms)


def _variants(
    keys: ReduceKeys, signature: Signature, settings: Mapping[str, int]
) -> Iterator[Variant]:
    return reduce_variants(problems(keys, signature), settings)


def is_valid(keys: object, settings: Mapping[str, int], limits: Limits) -> bool:
    group = settings["group_size"]
    return (
        settings["group_width"]
        <= group
        <= min(limits.group_size, limits.local_bytes // _STATE_BYTES)
    )


SCHEDULER = Scheduler(_variants, KNOBS, thread_work=4, is_valid=is_valid)
