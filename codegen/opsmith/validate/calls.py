"""Checking one call of a kernel, between guard bands."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from opsmith.devices.emulator.driver import EmulatorDriver
from opsmith.ops.oracle import Array, Reference
from opsmith.planner import Planned
from opsmith.validate.cases import Case, blanks, keywords, select, view_of
from opsmith.validate.compare import mismatch
from opsmith.validate.guarded import Guarded, workspace_slack
from opsmith.validate.options import Options


class WrongResultError(Exception):
    pass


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
    is_repeatable = item.keys.deterministic and case.flavour != "clashing"
    if is_repeatable and any(a.tobytes() != b.tobytes() for a, b in pairs):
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
    call = select(item, kernel, case.sizes, case.wide, case.in_place, case.misaligned)
    if call is None:
        raise WrongResultError(f"the stub refuses it: {_complaint(item, kernel, inputs, case)}")
    if (shapes := [want.values.shape for want in reference.outputs]) != call.output_shapes:
        raise WrongResultError(f"the stub gives the shapes {call.output_shapes}, not {shapes}")
    sources = [Guarded(kernel, array, True, case.misaligned, band) for array in inputs]
    targets = [
        Guarded(kernel, blank, False, case.misaligned, band)
        for blank in blanks(item.plan, case.sizes, reference.outputs)
    ]
    targets = sources[:1] if case.in_place else targets
    slack = workspace_slack(kernel)
    scratch = np.empty(call.workspace_bytes and call.workspace_bytes + slack, np.uint8)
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


def _complaint(item: Planned, kernel: Any, inputs: Sequence[Array], case: Case) -> str:
    strides = [view_of(tensor, case.sizes) for tensor in item.plan.signature.inputs]
    try:
        kernel.plan([array.shape for array in inputs], keywords(item.plan, case.sizes), strides)
    except (ValueError, ZeroDivisionError) as error:
        return str(error)
    return "in place"
