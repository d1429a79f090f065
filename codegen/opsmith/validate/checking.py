"""Checking one kernel on some targets, in this process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opsmith.api.compiling import load_plan
from opsmith.api.targets import Target
from opsmith.devices import cuda
from opsmith.errors import BuildError, DeviceError
from opsmith.ops.oracle import Array, Reference
from opsmith.plan.model import Plan
from opsmith.planner import Planned
from opsmith.validate.cases import Case, choose_cases, keywords, make_inputs, select
from opsmith.validate.compare import mismatch
from opsmith.validate.guarded import Guarded
from opsmith.validate.results import Result

# Told the target and the step before each one, so that a crash can be blamed on it.
Announce = Callable[[Target, str], None]


class WrongResultError(Exception):
    pass


@dataclass(frozen=True)
class Options:
    seed: int = 0
    cases_per_variant: int = 3
    load: Callable[[Plan, Target], Any] = load_plan


def check_kernel(
    item: Planned, targets: Sequence[Target], options: Options, announce: Announce
) -> list[Result]:
    results = {target: Result(item.plan.name, str(target), "not run") for target in targets}
    kernels: dict[Target, Any] = {}
    for target, result in results.items():
        announce(target, "compiling")
        try:
            kernels[target] = _load(item, target, options, result)
        except (DeviceError, BuildError, RuntimeError) as error:
            result.failure = str(error)
    loaded = list(kernels.values())
    for case in (
        choose_cases(item, loaded, options.seed, options.cases_per_variant) if loaded else ()
    ):
        live = {target: kernel for target, kernel in kernels.items() if not results[target].failure}
        if live:
            _check_case(item, case, live, results, announce)
    for target in kernels:
        schedule = next(item for item in item.plan.schedules if item.name == target.schedule)
        names = [variant.name for variant in schedule.variants]
        result = results[target]
        result.unreached = [name for name in names if name not in result.reached]
        if not result.cases and not result.failure:
            result.failure = "no valid call was found: give some in `examples`"
    return list(results.values())


def _load(item: Planned, target: Target, options: Options, result: Result) -> Any:
    kernel = options.load(item.plan, target)
    result.level, result.device = "compiled", kernel.device_name
    if target.backend == "cuda-emulator":
        try:  # the emulator's compiler accepts some code that NVIDIA's does not
            cuda.compile_cubin(kernel.source, item.plan.name, cuda.ARCHITECTURES[0])
        except DeviceError as error:
            result.note = str(error)
    return kernel


def _check_case(
    item: Planned,
    case: Case,
    kernels: dict[Target, Any],
    results: dict[Target, Result],
    announce: Announce,
) -> None:
    inputs = make_inputs(item, case)
    reference: Reference = item.family.oracle.reference(item.keys, inputs, case.sizes)
    first: tuple[Target, list[Array]] | None = None
    for target, kernel in kernels.items():
        result, call = results[target], select(item, kernel, case.sizes, case.wide)
        variant = call.variant if call else "none"
        announce(target, f"variant {variant}, with {case}")
        try:
            outputs = check_call(item, kernel, case, inputs, reference)
            if first:
                _compare_targets(outputs, reference, *first)
            first = first or (target, outputs)
        except (WrongResultError, ValueError, RuntimeError) as error:
            result.failure = f"variant {variant}, with {case}: {error}"
        result.level = target.level
        result.cases += 1
        result.reached += [variant] * (variant not in result.reached)


def check_call(
    item: Planned, kernel: Any, case: Case, inputs: Sequence[Array], reference: Reference
) -> list[Array]:
    """Returns the outputs if they are right."""
    outputs = _run(item, kernel, case, inputs, reference)
    for tensor, got, expected in zip(
        item.plan.signature.outputs, outputs, reference.outputs, strict=True
    ):
        if wrong := mismatch(got, expected):
            raise WrongResultError(f"{tensor.name}{wrong}")
    if item.keys.deterministic:
        again = _run(item, kernel, case, inputs, reference)
        if any(a.tobytes() != b.tobytes() for a, b in zip(outputs, again, strict=True)):
            raise WrongResultError("a second run gave other bits")
    return outputs


def _run(
    item: Planned, kernel: Any, case: Case, inputs: Sequence[Array], reference: Reference
) -> list[Array]:
    signature = item.plan.signature
    call = select(item, kernel, case.sizes, case.wide)
    if call is None:
        kernel(*inputs, **keywords(item.plan, case.sizes))  # raises the stub's own complaint
    sources = [Guarded(kernel, array, True, case.misaligned) for array in inputs]
    targets = [
        Guarded(kernel, np.empty(want.values.shape, want.values.dtype), False, case.misaligned)
        for want in reference.outputs
    ]
    targets = sources[:1] if case.in_place else targets
    scratch = np.empty(call.workspace_bytes and call.workspace_bytes + 128, np.uint8)
    workspace = Guarded(kernel, scratch, False, case.misaligned)
    try:
        kernel(
            *(source.array for source in sources),
            out=[target.array for target in targets],
            workspace=workspace.array,
            **keywords(item.plan, case.sizes),
        )
        flagged = False
    except IndexError:
        flagged = True
    if flagged != reference.bad_index:
        raise WrongResultError(
            "a good index was refused" if flagged else "a bad index went unreported"
        )
    for tensor, source in zip(signature.inputs, sources, strict=True):
        if source not in targets and not source.is_unchanged():
            raise WrongResultError(f"the input {tensor.name} was written")
    outputs = []
    names = [*(tensor.name for tensor in signature.outputs), "the workspace"]
    for name, memory in zip(names, [*targets, workspace], strict=True):
        if (contents := memory.read()) is None:
            raise WrongResultError(f"memory just outside {name} was written")
        outputs.append(contents)
    return outputs[:-1]


def _compare_targets(
    outputs: list[Array], reference: Reference, other: Target, theirs: list[Array]
) -> None:
    for got, expected, their in zip(outputs, reference.outputs, theirs, strict=True):
        slack = None if expected.slack is None else 2 * expected.slack  # each may err either way
        if wrong := mismatch(got, replace(expected, values=their, slack=slack)):
            raise WrongResultError(f"it disagrees with {other}: {wrong}")
