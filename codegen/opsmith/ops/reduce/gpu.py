"""The `gpu` schedules: a team of threads shares each output, and merges by a fixed tree."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from opsmith.ops.family import Knob, Profile, Scheduler, Settings
from opsmith.ops.launching import GROUP_SIZE, widest_pack
from opsmith.ops.reduce.gpu_kernels import Accumulate, Merge, NoInputs
from opsmith.ops.reduce.keys import ReduceKeys
from opsmith.ops.reduce.problem import Problem, problems
from opsmith.plan.code import Pack
from opsmith.plan.expr import Value, all_of, divides, equal, never
from opsmith.plan.model import Signature, Variant, empty_variant

GROUP_WIDTH = Knob("group_width", 32, (8, 16, 32, 64, 128), "neighbouring outputs in a 2-D group")
GRID_CAP = Knob("grid_cap", 32, (2, 4, 8, 16, 32, 64), "the most groups for each compute unit")
SPLIT = Knob("split", 1024, (1, 4, 16, 64, 256, 1024), "the most groups that share one output")
KNOBS = (GROUP_SIZE, GROUP_WIDTH, GRID_CAP, SPLIT)

_STATE_BYTES = 40  # the most that a thread keeps in local memory


def _variant(name: str, k: Accumulate, why: str, serves: Value = True) -> Variant:
    p = k.p
    merge = Merge(k.settings, p, k).launch(p.label(f"{name}_merge"), skip=equal(k.parts, 1))
    team = f"; {k.team_size} threads to an output" if isinstance(k.team_size, int) else ""
    steps, serves = (k.launch(p.label(name)), merge), all_of(p.guard, serves)
    return Variant(p.label(name), serves, why, steps, k.partials, p.describe() + team)


def _variants_of(p: Problem, settings: Settings) -> Iterator[Variant]:
    single = Accumulate(settings, p, Pack(p.x.dtype, 1))
    if p.across:
        why = "outputs lie together, so a 2-D group has x across them and y sharing each"
        yield _variant("across", single, why)
        return
    if all(p.run.stride(name) == 1 for name in p.layouts):
        # Under `max_rank` the input is dense, so every run starts at a multiple of its length.
        spans = () if p.form == "last" else (p.outer, p.width, p.rows)
        dims = (dim for span in spans for dim in span.dims)
        steps = (stride for dim in dims for stride in dim.strides.values())
        pack, fits = widest_pack(
            p.x.dtype, p.run.size, *(x for x in steps if not divides(p.run.size, x))
        )
        why = f"a team runs along each output's inputs, {pack.size} to a load"
        yield _variant("packs", Accumulate(settings, p, pack), why, fits)
    why = "a thread, a warp or a group runs along each output's inputs, by their number"
    yield _variant("along", single, why)


def reduce_variants(forms: Iterable[Problem], settings: Settings) -> Iterator[Variant]:
    forms = list(forms)
    last = forms[-1]
    yield empty_variant(equal(last.outputs, 0))
    if not never(last.is_empty):
        steps = (NoInputs(settings, last).launch("identity"),)
        yield Variant("no_inputs", last.is_empty, "a reduced axis is empty", steps, degenerate=True)
    for p in forms:
        yield from _variants_of(p, settings)


def _variants(keys: ReduceKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    return reduce_variants(problems(keys, signature), settings)


def is_valid(keys: object, settings: Mapping[str, int], limits: Profile) -> bool:
    group = settings["group_size"]
    return (
        settings["group_width"]
        <= group
        <= min(limits.group_size, limits.local_bytes // _STATE_BYTES)
    )


SCHEDULER = Scheduler(_variants, KNOBS, thread_work=4, is_valid=is_valid)
