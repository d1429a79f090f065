"""Checking one kernel on some targets, in this process."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opsmith.api.targets import Target
from opsmith.devices import cuda
from opsmith.devices.emulator.driver import EmulatorDriver
from opsmith.errors import CacheError, DeviceError
from opsmith.ops.oracle import Array, Reference
from opsmith.planner import Planned
from opsmith.support import support
from opsmith.validate import loading
from opsmith.validate.cases import Case, choose_cases, keywords, make_inputs, select, smaller
from opsmith.validate.compare import mismatch
from opsmith.validate.guarded import Guarded
from opsmith.validate.options import Options
from opsmith.validate.results import Result
from opsmith.validate.worker import DeviceLostError

# Told the target and the step before each one, so that a crash can be blamed on it.
Announce = Callable[[Target, str], None]
_SHRINK_TRIES = 60


class WrongResultError(Exception):
    pass


def check_kernel(
    item: Planned, targets: Sequence[Target], options: Options, announce: Announce
) -> list[Result]:
    results = {target: Result(item.plan.name, str(target), "not run") for target in targets}
    kernels = _load_all(item, results, options, announce)
    choosers = [
        loading.as_planned(kernel, item.plan, target) if options.tree else kernel
        for target, kernel in kernels.items()
    ]
    chosen = choose_cases(item, choosers, options) if kernels else []
    if kernels and not chosen:
        item = loading.with_run_time_extents(item)
        kernels = _load_all(item, results, replace(options, tree=None), announce)
        chosen = choose_cases(item, list(kernels.values()), options) if kernels else []
        for result in results.values():
            result.scaled = True
            result.note = (
                f"{item.plan.name} is beyond the limit of {options.most_elements:,} elements, so "
                "it was only compiled. The same spec ran with run-time extents, at smaller sizes."
            )
    for case in chosen:
        if live := {
            target: kernel for target, kernel in kernels.items() if not results[target].failure
        }:
            _check_case(item, case, live, results, options, announce)
    for target in kernels:
        schedule = next(item for item in item.plan.schedules if item.name == target.schedule)
        if kernels[target].falls_back:
            schedule = item.plan.fallback
            results[target].note = (
                f"{target}: the device allows too small a group or too little local memory, so the "
                "fallback ran in place of the gpu schedule"
            )
        names = [
            variant.name
            for variant in schedule.variants
            if not (options.short_ints and variant.fits is not True)
        ]
        result = results[target]
        result.unreached = [name for name in names if name not in result.reached]
        if not (result.cases or result.failure or result.unsupported):
            result.failure = "no valid call was found that is small enough: give one in `examples`"
    return list(results.values())


def _load_all(
    item: Planned, results: dict[Target, Result], options: Options, announce: Announce
) -> dict[Target, Any]:
    kernels = {}
    for target, result in results.items():
        announce(target, "compiling")
        result.skipped = target.reason_to_skip
        if result.skipped:
            continue
        try:
            kernel = loading.load(item.plan, target, options)
            result.level, result.device = "compiled", kernel.device_name
            is_plain = options.emulation == "plain" and not (options.short_ints or options.load)
            if target.backend == "cuda-emulator" and is_plain:
                try:  # the emulator's compiler accepts some code that NVIDIA's does not
                    cuda.compile_cubin(kernel.source, item.plan.name, cuda.ARCHITECTURES[0])
                except DeviceError as error:
                    result.note = str(error)
        except CacheError:
            raise
        except support("checks").UnsupportedError as error:
            result.unsupported = str(error)
        except Exception as error:  # each driver library has errors of its own
            result.failure = str(error)
        else:
            kernels[target] = kernel
    return kernels


def _check_case(
    item: Planned,
    case: Case,
    kernels: dict[Target, Any],
    results: dict[Target, Result],
    options: Options,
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
            outputs = check_call(item, kernel, case, inputs, reference, options)
            if first:
                _compare_targets(outputs, reference, *first)
            first = first or (target, outputs)
        except support("checks").UnsupportedError as error:
            result.unsupported = f"{error}, for some of its variants"
            continue
        except Exception as error:  # a wrong result, or any library's refusal
            _check_device_lives(kernel, error)
            result.failure = _shrunk(item, kernel, case, error, options, partial(announce, target))
        result.level = target.level
        result.cases += 1
        result.reached += [variant] * (variant not in result.reached)


def _check_device_lives(kernel: Any, error: Exception) -> None:
    """After a driver's error every later call may fail too, and be blamed for it."""
    is_emulated = isinstance(getattr(kernel, "driver", None), EmulatorDriver)
    if not (is_emulated or isinstance(error, WrongResultError | ValueError | TypeError)):
        raise DeviceLostError(str(error)) from error


def _shrunk(
    item: Planned,
    kernel: Any,
    case: Case,
    error: Exception,
    options: Options,
    announce: Callable[[str], None],
) -> str:
    """Describes the smallest failing case that is found within a fixed number of tries."""
    candidates = smaller(case)
    for _ in range(_SHRINK_TRIES):
        if (trial := next(candidates, None)) is None:
            break
        if call := select(item, kernel, trial.sizes, trial.wide):
            announce(f"variant {call.variant}, with {trial}")
            inputs = make_inputs(item, trial)
            try:
                reference = item.family.oracle.reference(item.keys, inputs, trial.sizes)
                check_call(item, kernel, trial, inputs, reference, options)
            except Exception as again:
                _check_device_lives(kernel, again)
                if isinstance(again, type(error)):
                    case, error, candidates = trial, again, smaller(trial)
    call = select(item, kernel, case.sizes, case.wide)
    return f"variant {call.variant if call else 'none'}, with {case}: {error}"


def check_call(
    item: Planned,
    kernel: Any,
    case: Case,
    inputs: Sequence[Array],
    reference: Reference,
    options: Options | None = None,
) -> list[Array]:
    """Returns the outputs if they are right."""
    options, tensors = options or Options(), item.plan.signature.outputs
    driver, runs = getattr(kernel, "driver", None), []
    for order in options.orders * (
        2 if item.keys.deterministic and len(options.orders) == 1 else 1
    ):
        if isinstance(driver, EmulatorDriver):
            driver.order_threads(order)
        with _watching_log(options):
            runs.append(_run(item, kernel, case, inputs, reference, options.guard_bytes))
        for tensor, got, expected in zip(tensors, runs[-1], reference.outputs, strict=True):
            if wrong := mismatch(got, expected):
                raise WrongResultError(f"{tensor.name}{wrong}")
    pairs = zip(runs[0], runs[-1], strict=True)
    if item.keys.deterministic and any(a.tobytes() != b.tobytes() for a, b in pairs):
        raise WrongResultError("a second run gave other bits")
    return runs[0]


@contextmanager
def _watching_log(options: Options) -> Iterator[None]:
    """A tool's exit status comes too late, or never, so its log is read after each call."""
    log = options.log if options.findings and options.log and options.log.exists() else None
    before = log.stat().st_size if log else 0
    yield
    added = log.read_bytes()[before:].decode(errors="replace") if log else ""
    if options.findings and re.search(options.findings, added):
        raise WrongResultError("\n".join(line for line in added.splitlines() if line.strip())[:800])


def _run(
    item: Planned, kernel: Any, case: Case, inputs: Sequence[Array], reference: Reference, band: int
) -> list[Array]:
    signature = item.plan.signature
    call = select(item, kernel, case.sizes, case.wide)
    if call is None:
        kernel(*inputs, **keywords(item.plan, case.sizes))  # raises the stub's own complaint
    sources = [Guarded(kernel, array, True, case.misaligned, band) for array in inputs]
    targets = [
        Guarded(
            kernel, np.empty(want.values.shape, want.values.dtype), False, case.misaligned, band
        )
        for want in reference.outputs
    ]
    targets = sources[:1] if case.in_place else targets
    scratch = np.empty(call.workspace_bytes and call.workspace_bytes + 128, np.uint8)
    workspace = Guarded(kernel, scratch, False, case.misaligned, band)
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
