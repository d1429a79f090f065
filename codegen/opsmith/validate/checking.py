"""Checking one kernel on some targets, in this process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opsmith.api.targets import Target
from opsmith.devices import cuda
from opsmith.devices.emulator.driver import EmulatorDriver
from opsmith.emit.vector_bits import EVERY_WIDTH
from opsmith.errors import CacheError, DeviceError
from opsmith.ops.oracle import Array, Reference
from opsmith.planner import Planned
from opsmith.validate import cases, loading, trees
from opsmith.validate.calls import WrongResultError, check_call
from opsmith.validate.cases import Case
from opsmith.validate.choosing import choose_cases
from opsmith.validate.compare import mismatch
from opsmith.validate.options import Options
from opsmith.validate.results import Result
from opsmith.validate.subject import Subject
from opsmith.worker import DeviceLostError

# Told the target and the step before each one, so that a crash can be blamed on it.
Announce = Callable[[Target, str], None]
_SHRINK_TRIES = 60


def check_kernel(
    item: Planned, targets: Sequence[Target], options: Options, announce: Announce
) -> list[Result]:
    results = {target: Result(item.plan.name, str(target), "not run") for target in targets}
    if options.tree and not options.vector_bits and trees.has_every_width(options.tree):
        for bits in EVERY_WIDTH:
            at_width = check_kernel(item, targets, replace(options, vector_bits=bits), announce)
            for whole, part in zip(results.values(), at_width, strict=True):
                whole.add(part, f"with {bits}-bit vectors")
        return list(results.values())
    if flaw := getattr(item.family.oracle, "flaw", lambda keys: None)(item.keys):
        return [replace(result, failure=flaw) for result in results.values()]
    check = _Check(item, results, options, announce)
    own = subjects = check.load()
    chosen = choose_cases(item, subjects, options) if subjects else []
    if subjects and not chosen:
        scaled = loading.with_run_time_extents(item)
        fresh = replace(options, tree=None, through_c=False, vector_bits=None)
        check = _Check(scaled, results, fresh, announce)
        subjects = check.load()
        chosen = choose_cases(scaled, subjects, options) if subjects else []
        for result in results.values():
            result.scaled = True
            result.note = (
                f"{item.plan.name} is beyond the limit of {options.most_elements:,} elements, so "
                "it was only compiled. The same spec ran with run-time extents, at smaller sizes."
            )
    for case in chosen:
        check.run(case, subjects)
    for subject in own:
        result = results[subject.target]
        result.functions += len(subject.coverage.functions)
        result.functions_run += sum(flag is None for _, flag, _ in subject.coverage.met)
        result.unreached += subject.coverage.unreached
        result.skipped_examples = [
            dict(sizes)
            for sizes in cases.examples(item)
            if cases.elements(item, sizes) > options.most_elements and not result.scaled
        ]
        if not (result.cases or result.failure or result.unsupported):
            result.failure = "no valid call was found that is small enough: give one in `examples`"
    return list(results.values())


def _is_unsupported(error: Exception) -> bool:
    return type(error).__name__ == "UnsupportedError"  # each tree has a class of its own


class _Check:
    def __init__(
        self, item: Planned, results: dict[Target, Result], options: Options, announce: Announce
    ) -> None:
        self._item, self._results, self._options, self._announce = item, results, options, announce

    def load(self) -> list[Subject]:
        subjects = []
        for target, result in self._results.items():
            self._announce(target, "compiling")
            result.skipped = target.reason_to_skip
            try:
                subjects += [] if result.skipped else self._load(target, result)
            except CacheError:
                raise
            except Exception as error:  # each driver library has errors of its own
                if _is_unsupported(error):
                    result.unsupported = str(error)
                else:
                    result.failure = str(error) or repr(error)
        return subjects

    def _load(self, target: Target, result: Result) -> list[Subject]:
        options = self._options
        subjects = list(loading.subjects(self._item, target, options))
        kernel = subjects[0].kernel
        result.level, result.device = "compiled", kernel.device_name
        if subjects[0].schedule == "fallback":
            result.note = (
                f"{target}: the device allows too small a group or too little local memory, so the "
                "fallback ran in place of the gpu schedule"
            )
        is_plain = options.emulation == "plain" and not (options.short_ints or options.through_c)
        if target.backend == "cuda-emulator" and is_plain:
            try:  # the emulator's compiler accepts some code that NVIDIA's does not
                oldest = cuda.ARCHITECTURES[0]
                cubin = cuda.compile_cubin(kernel.source, result.kernel, oldest, optimised=False)
                result.warnings = list(cubin.warnings)
            except DeviceError as error:
                result.note = str(error)
        return subjects

    def run(self, case: Case, subjects: Sequence[Subject]) -> None:
        live = [x for x in subjects if x.takes(case) and not self._results[x.target].failure]
        if not live:
            return
        self._announce(live[0].target, f"the reference, with {case}")
        inputs, reference = self._inputs_and_reference(case)
        first: tuple[Target, list[Array]] | None = None
        for subject in live:
            result = self._results[subject.target]
            try:
                call, outputs = self._call(subject, case, inputs, reference)
                if first:
                    _compare_targets(outputs, reference, *first)
                first = first or (subject.target, outputs)
            except Exception as error:  # a wrong result, or any library's refusal
                if _is_unsupported(error):
                    result.unsupported = f"{error}, for some of its variants"
                    continue
                _check_device_lives(subject, error)
                result.failure = self._shrunk(subject, case, error)
            else:
                subject.coverage.met.update(subject.coverage.goals_of(call))
                if subject.is_devices_choice and call.variant not in result.reached:
                    result.reached.append(call.variant)
            result.level = subject.target.level
            result.cases += 1

    def _inputs_and_reference(self, case: Case) -> tuple[list[Array], Reference]:
        item = self._item
        inputs = cases.make_inputs(item, case)
        return inputs, item.family.oracle.reference(item.keys, inputs, case.sizes)

    def _call(
        self, subject: Subject, case: Case, inputs: Sequence[Array], reference: Reference
    ) -> tuple[Any, list[Array]]:
        self._announce(subject.target, _described(subject, case))
        call = subject.steer(case)
        return call, check_call(self._item, subject.kernel, case, inputs, reference, self._options)

    def _shrunk(self, subject: Subject, case: Case, error: Exception) -> str:
        """Describes the smallest failing case that is found within a fixed number of tries."""
        candidates = cases.smaller(case)
        for _ in range(_SHRINK_TRIES):
            if (trial := next(candidates, None)) is None:
                break
            if not ((call := subject.plan(trial)) and call.variant):
                continue
            try:
                self._call(subject, trial, *self._inputs_and_reference(trial))
            except Exception as again:
                _check_device_lives(subject, again)
                if isinstance(again, type(error)):
                    case, error, candidates = trial, again, cases.smaller(trial)
        return f"{_described(subject, case)}: {error}"


def _described(subject: Subject, case: Case) -> str:
    call = subject.plan(case)
    return f"variant {call.variant if call else 'none'}, with {case}"


def _check_device_lives(subject: Subject, error: Exception) -> None:
    """After a driver's error every later call may fail too, and be blamed for it."""
    is_emulated = isinstance(getattr(subject.kernel, "driver", None), EmulatorDriver)
    if not (is_emulated or isinstance(error, WrongResultError | ValueError | TypeError)):
        raise DeviceLostError(str(error)) from error


def _compare_targets(
    outputs: list[Array], reference: Reference, other: Target, theirs: list[Array]
) -> None:
    for got, expected, their in zip(outputs, reference.outputs, theirs, strict=True):
        slack = expected.slack
        if slack is not None:  # each may err either way, and then round either way
            with np.errstate(all="ignore"):
                step = np.nan_to_num(np.abs(np.spacing(their).astype(np.float64)), posinf=0)
                slack = 2 * slack + (0 if expected.exact is None else 2 * step)
        if wrong := mismatch(got, replace(expected, values=their, slack=slack, exact=None)):
            raise WrongResultError(f"it disagrees with {other}: {wrong}")
