"""The `cpu` schedules: vectors along the inputs of one output, or across neighbouring outputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from opsmith.ops.family import Knob, Scheduler, Settings
from opsmith.ops.launching import ITEMS_PER_CORE, LOOKAHEAD, STREAM_KIB
from opsmith.ops.reduce.cpu_kernels import Across, Along, Few, Merge, NoInputs, Streams
from opsmith.ops.reduce.kernels import Reducing
from opsmith.ops.reduce.keys import ReduceKeys
from opsmith.ops.reduce.problem import Problem, problems
from opsmith.plan.expr import Value, all_of, any_of, equal, never
from opsmith.plan.model import Signature, Variant, empty_variant

BLOCK = Knob("block", 1024, (256, 512, 1024, 2048, 4096), "inputs of a run summarised at a time")
PASS_ROWS = Knob("pass_rows", 8, (2, 4, 8, 16), "rows that one pass over a tile of columns adds")
TILE_COLUMNS = Knob("tile_columns", 4096, (256, 1024, 2048, 4096), "the most outputs in a tile")
KNOBS = (ITEMS_PER_CORE, STREAM_KIB, LOOKAHEAD, BLOCK, PASS_ROWS, TILE_COLUMNS)

_SHORT = 16  # inputs that need no running state


def _variant(
    name: str, k: Reducing, why: str, serves: Value = True, preferred: Value = True
) -> Variant:
    p = k.p
    merge = Merge(k.settings, p, k).launch(p.label(f"{name}_merge"), skip=equal(k.parts, 1))
    steps, serves = (k.launch(p.label(name)), merge), all_of(p.guard, serves)
    return Variant(p.label(name), serves, why, steps, k.partials, p.describe(), preferred=preferred)


def _variants_of(p: Problem, settings: Settings) -> Iterator[Variant]:
    lanes = settings.profile.lanes_of(p.recipe.combiner.accumulator)
    if p.width.dims and p.form != "general":
        is_wide = p.width.size >= lanes
        serves = all_of(p.inputs <= _SHORT, is_wide)
        yield _variant("few", Few(settings, p), "each output has few inputs", serves)
        if p.across or p.rows.dims:
            why, pays = (
                "vectors run across neighbouring outputs",
                any_of(p.across, p.run.size < _SHORT),
            )
            yield _variant("across", Across(settings, p), why, is_wide, pays)
    is_one_run = p.run.stride("x") == 1 and p.has_one_layout and not p.rows.dims
    if len(p.recipe.combiner.folds) == 1 and is_one_run:
        streams = Streams(settings, p)
        are_many = all_of(p.outputs >= 64 * streams.ways, p.inputs >= lanes)
        yield _variant("streams", streams, "there are many contiguous runs", preferred=are_many)
    yield _variant("along", Along(settings, p), "vectors run along each output's inputs")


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


SCHEDULER = Scheduler(_variants, KNOBS, thread_work=4)
