"""The `gpu` schedules: a team of threads shares each output, and merges by a fixed tree."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from opsmith.ops.family import Knob, Profile, Scheduler, Settings
from opsmith.ops.launching import GROUP_SIZE, PACK_BYTES, widest_pack
from opsmith.ops.reduce.gpu_kernels import Accumulate, Merge, NoInputs
from opsmith.ops.reduce.keys import ReduceKeys
from opsmith.ops.reduce.problem import Problem, problems
from opsmith.plan.code import Pack
from opsmith.plan.dims import Span
from opsmith.plan.expr import Value, all_of, always, any_of, divides, equal, is_baked, never, select
from opsmith.plan.model import Signature, Variant, empty_variant

GROUP_WIDTH = Knob("group_width", 32, (8, 16, 32, 64, 128), "neighbouring outputs in a 2-D group")
GRID_CAP = Knob("grid_cap", 32, (2, 4, 8, 16, 32, 64), "the most groups for each compute unit")
SPLIT = Knob("split", 1024, (1, 4, 16, 64, 256, 1024), "the most groups that share one output")
KNOBS = (GROUP_SIZE, GROUP_WIDTH, GRID_CAP, SPLIT)

_LONG_RUN = 32  # inputs, beside which a few that are in no pack cost little
_STATE_BYTES = 40  # the most that a thread keeps in local memory


def _variant(name: str, k: Accumulate, why: str, serves: Value = True) -> Variant:
    p = k.p
    merge = Merge(k.settings, p, k).launch(p.label(f"{name}_merge"), skip=equal(k.parts, 1))
    team = f"; {k.team_size} threads to an output" if isinstance(k.team_size, int) else ""
    steps, serves = (k.launch(p.label(name)), merge), all_of(p.guard, serves)
    return Variant(p.label(name), serves, why, steps, k.partials, p.describe() + team)


def _across_packs(p: Problem, settings: Settings, why: str) -> Iterator[Variant]:
    """For narrow types, of which one to a thread leaves too few bytes in flight."""
    is_simple = not (p.recipe.combiner.has_origin or p.recipe.combiner.rescales)
    if is_simple and p.x.dtype.size < 4 and all(p.width.stride(name) == 1 for name in p.layouts):
        pack, fits = _pack_along(p, p.width, (p.outer, p.rows, p.run), most=4)
        why = f"{why}, {pack.size} outputs to a thread"
        yield _variant("across_packs", Accumulate(settings, p, pack), why, fits)


def _pack_along(
    p: Problem, span: Span, others: Iterable[Span], most: int = PACK_BYTES
) -> tuple[Pack, Value]:
    # The stride of a dim that turns out to have one element does not matter.
    steps = (
        step if is_baked(step) else select(equal(dim.extent, 1), 0, step)
        for dim in (dim for other in others for dim in other.dims)
        for step in dim.strides.values()
        if not divides(span.size, step)
    )
    return widest_pack(p.x.dtype, span.size, *steps, most=most)


def _packs(p: Problem, settings: Settings) -> Variant:
    # Under `max_rank` the input is dense, so every run starts at a multiple of its length.
    pack, fits = _pack_along(p, p.run, () if p.form == "last" else (p.outer, p.width, p.rows))
    widest, is_aligned = widest_pack(p.x.dtype)
    is_long = all_of(p.has_one_layout, equal(p.rows.size, 1), p.run.size >= _LONG_RUN)
    if pack == widest:  # if the call may have either kind of run, one kernel serves both
        is_ragged = fits != is_aligned and not never(is_long)
    else:
        is_ragged = always(is_long) or (pack.size == 1 and not never(is_long))
    if is_ragged:
        fits = any_of(all_of(pack == widest, fits), all_of(is_aligned, is_long))
    k = Accumulate(settings, p, widest if is_ragged else pack, is_ragged)
    why = f"a team runs along each output's inputs, {k.pack.size} to a load"
    return _variant("packs", k, why, fits)


def _variants_of(p: Problem, settings: Settings) -> Iterator[Variant]:
    single = Accumulate(settings, p, Pack(p.x.dtype, 1))
    if p.across:
        why = "outputs lie together, so a 2-D group has x across them and y sharing each"
        yield from _across_packs(p, settings, why)
        yield _variant("across", single, why)
        return
    if all(p.run.stride(name) == 1 for name in p.layouts):
        yield _packs(p, settings)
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
