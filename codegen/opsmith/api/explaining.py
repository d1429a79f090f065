"""A plan in words."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opsmith import planner
from opsmith.emit.describe import tensor_lines
from opsmith.plan.expr import Apply, Named, Value, all_of, always
from opsmith.plan.model import Launch, Repeat, Schedule, Variant
from opsmith.plan.printing import SpecPrinter
from opsmith.tuning.applying import Tuning, TuningSource

_show = SpecPrinter()
_DEFINITION = "      where "


def explain(
    spec: planner.SpecSource,
    *,
    tuning: TuningSource = None,
    tuned_for: str | None = None,
    kernels: Sequence[str] = (),
    full: bool = True,
    width: int = 100,
) -> str:
    """A summary, and for each kernel: merged dims, index width, variants, launches and scratch.

    With `full` it also defines each named size.
    """
    tuned, items = Tuning(tuning), planner.load(spec).only(kernels)
    blocks = [list(_summary(items))]
    for item in items:
        on_opencl, on_cuda = (
            tuned.apply(item, backend, tuned_for) for backend in ("opencl", "cuda")
        )
        lines = list(_kernel(on_opencl))
        if (gpu := on_cuda.plan.schedules[-1]).settings != on_opencl.plan.schedules[-1].settings:
            lines += _schedule(replace(gpu, name="on CUDA, gpu"))
        blocks.append([line for line in lines if full or not line.startswith(_DEFINITION)])
    return "\n\n".join("\n".join(_wrapped(x, width) for x in block) for block in blocks) + "\n"


def _wrapped(line: str, width: int) -> str:
    margin = " " * (len(line) - len(line.lstrip()) + 4)
    return textwrap.fill(line, max(width, 40), subsequent_indent=margin, break_on_hyphens=False)


def _summary(items: Sequence[planner.Planned]) -> Iterator[str]:
    yield f"{len(items)} kernel{'s' * (len(items) != 1)}, with the variants that a call can take"
    for plan in (item.plan for item in items):
        yield f"  {plan.name}: {plan.summary}"
        for schedule in plan.schedules:
            names = (
                x.name.removesuffix(f"_i{x.width}") for x in schedule.variants if not x.degenerate
            )
            yield f"    {schedule.name}: {', '.join(dict.fromkeys(names)) or 'none'}"
    yield (
        f"An OpenCL device that cannot fit a gpu schedule runs its most general variant"
        f" in groups of {planner.FALLBACK_GROUP_SIZE}."
    )


def _kernel(item: planner.Planned) -> Iterator[str]:
    plan, keys = item.plan, item.keys
    yield f"{plan.name}: {plan.summary}"
    yield from (f"  {line}" for line in tensor_lines(plan.signature))
    buffers = (
        buffer
        for schedule in plan.schedules
        for variant in schedule.variants
        for launch in variant.launches
        for buffer in launch.kernel.buffers
    )
    if any(buffer.dtype.kind == "bits" for buffer in buffers):
        yield f"  size class: {keys.dtype.size_class}, since only bits move"
    yield f"  coalesce: {str(keys.coalesce).lower()}"
    widths = {variant.width for schedule in plan.schedules for variant in schedule.variants} - {0}
    yield f"  index width: {_width_choice(keys.index_width, widths)}"
    for requirement in plan.signature.requirements:
        yield f"  requires {_show(requirement.condition)}"
    for schedule in plan.schedules:
        yield from _schedule(schedule)


def _width_choice(asked: int | str, widths: set[int]) -> str:
    if asked != "auto":
        return f"{asked}, as the spec says"
    if len(widths) > 1:
        return "32 where every offset is below 2^31 (narrow_limit), else 64; chosen at each call"
    return (
        "64, since offsets reach 2^31" if 64 in widths else "32, since all offsets are below 2^31"
    )


def _schedule(schedule: Schedule) -> Iterator[str]:
    yield ""
    yield f"  {schedule.name} schedule"
    for setting in schedule.settings:
        yield f"    {setting.name} = {setting.value} ({setting.origin}): {setting.about}"
    known: set[Named] = set()
    for variant in schedule.variants:
        yield from _variant(variant, known)


def _variant(variant: Variant, known: set[Named]) -> Iterator[str]:
    yield f"    variant {variant.name}: {variant.why}"
    guard = all_of(variant.guard, variant.fits)
    used = [guard, *(scratch.count for scratch in variant.scratch)]
    if not always(guard):
        yield f"      when {_show(guard)}"
    if variant.dims:
        yield f"      merged dims: {variant.dims}"
    for step in variant.steps:
        if isinstance(step, Repeat):
            used.append(step.times)
            yield f"      {_show(step.times)} times:"
            yield from (f"        {_launch(launch)}" for launch in step.launches)
        else:
            yield f"      {_launch(step)}"
    arrays = [f"{item.name} {item.dtype}[{_show(item.count)}]" for item in variant.scratch]
    yield f"      scratch: {', '.join(arrays) or 'none'}"
    for value in (*used, *(launch.groups for launch in variant.launches)):
        yield from _definitions(value, known)


def _launch(launch: Launch) -> str:
    return (
        f"launch {launch.kernel.name}: {_show(launch.groups)} groups of {launch.kernel.group_size}"
    )


def _definitions(value: Value, known: set[Named]) -> Iterator[str]:
    if isinstance(value, Apply):
        for operand in value.operands:
            yield from _definitions(operand, known)
    elif isinstance(value, Named) and value not in known:
        known.add(value)
        yield from _definitions(value.value, known)
        yield f"{_DEFINITION}{value.name} = {_show(value.value)}"
