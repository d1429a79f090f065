"""A call to check: its sizes, its inputs and its cost."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opsmith.errors import SpecError
from opsmith.ops.examples import broken_rule, by_symbol
from opsmith.ops.oracle import Array, Chance, Expected, Flavour, Sizes, laid_out
from opsmith.plan.expr import Symbol, evaluate, is_shape
from opsmith.plan.model import Plan, Tensor, run_time, spec_name
from opsmith.planner import Planned
from opsmith.spec.words import quote
from opsmith.support import support

_TERMS_PER_ELEMENT = 16


@dataclass(frozen=True)
class Case:
    sizes: Sizes
    flavour: Flavour = "plain"
    seed: int = 0
    wide: bool = False  # forces the 64-bit kernels
    misaligned: bool = False
    in_place: bool = False
    units: int | None = None  # to plan for, in place of the device's own
    only: str | None = None  # the one schedule that it is for
    variant: str | None = None  # taken although an earlier one is preferred
    flags: bool | None = None  # what every run-time flag is forced to

    @property
    def is_forced(self) -> bool:
        return self.variant is not None or self.flags is not None

    def __str__(self) -> str:
        notes = {
            "64-bit": self.wide,
            "misaligned": self.misaligned,
            "in place": self.in_place,
            f"as for {self.units} units": self.units,
            "the fallback": self.only == "fallback",
            "the variant forced": self.variant,
            f"flags forced {'on' if self.flags else 'off'}": self.flags is not None,
        }
        words = [f"{name}={value}" for name, value in self.sizes.items()] or ["the baked shape"]
        return ", ".join([*words, f"{self.flavour} values", *filter(notes.get, notes)])


def shape_of(tensor: Tensor, sizes: Sizes) -> tuple[int, ...]:
    return tuple(evaluate(tensor.shape_value, by_symbol(sizes)))


def view_of(tensor: Tensor, sizes: Sizes) -> tuple[int, ...]:
    if tensor.view is None:
        return tuple(support("sizes").dense_strides(shape_of(tensor, sizes)))
    return tuple(evaluate(tensor.view_value, by_symbol(sizes)))


def keywords(plan: Plan, sizes: Sizes) -> dict[str, Any]:
    return {parameter.name: sizes[parameter.name] for parameter in plan.signature.parameters}


def span_of(tensor: Tensor, sizes: Sizes) -> int:
    return evaluate(tensor.span, by_symbol(sizes)) if all(shape_of(tensor, sizes)) else 0


def blanks(plan: Plan, sizes: Sizes, expected: Sequence[Expected]) -> list[Array]:
    """The outputs, with the strides that the spec declares."""
    return [
        laid_out(np.empty(span_of(tensor, sizes), want.values.dtype), tensor, sizes)
        for tensor, want in zip(plan.signature.outputs, expected, strict=True)
    ]


def may_replace(plan: Plan, sizes: Sizes) -> bool:
    """Whether the output may be the first input."""
    first, out = plan.signature.inputs[0], plan.signature.outputs[0]
    return plan.signature.replaces_input and view_of(first, sizes) == view_of(out, sizes)


def propose(item: Planned, sizes: dict[str, Any], fixed: Set[str], chance: Chance | None) -> None:
    """Changes the `sizes` that are not `fixed`, so that a call is likely to be valid."""
    item.family.oracle.propose(item.keys, sizes, fixed, chance)
    signature = item.plan.signature
    if any(tensor.view is not None for tensor in signature.outputs):
        free = {*signature.names} - fixed
        free -= {spec_name(n) for x in signature.tensors for n in x.dims if isinstance(n, Symbol)}
        is_packed = chance is None or chance.pick(False, True)
        for tensor in (*signature.outputs, *signature.inputs * is_packed):
            _nest_strides(tensor, sizes, free, None if is_packed else chance)


def _nest_strides(
    tensor: Tensor, sizes: dict[str, Any], free: set[str], chance: Chance | None
) -> None:
    """Random strides would nearly always overlap. Those that it sets are no longer `free`."""
    span, extents = 1, shape_of(tensor, sizes)
    last_first = reversed(list(enumerate(tensor.view or ())))
    for dim, stride in sorted(last_first, key=lambda pair: pair[1] != 1):
        if isinstance(stride, Symbol) and (name := spec_name(stride)) in free:
            sizes[name] = span + (chance.pick(0, 0, 1, 8) if chance else 0)
            free.remove(name)
        span += max(extents[dim] - 1, 0) * evaluate(stride, by_symbol(sizes))


def make_inputs(item: Planned, case: Case) -> list[Array]:
    """Random inputs, with the strides that the spec declares."""
    rng = np.random.default_rng(case.seed)
    inputs = []
    for tensor in item.plan.signature.inputs:
        span = span_of(tensor, case.sizes)
        flat = item.family.oracle.values(item.keys, tensor, span, case.sizes, rng, case.flavour)
        inputs.append(laid_out(flat, tensor, case.sizes))
    return inputs


def select(
    item: Planned,
    kernel: Any,
    sizes: Sizes,
    wide: bool = False,
    in_place: bool = False,
    misaligned: bool = False,
) -> Any:
    """The stub's own plan for a call, or None if it refuses it."""
    inputs = item.plan.signature.inputs
    kernel.pretend(wide=wide)
    try:
        shapes = [shape_of(tensor, sizes) for tensor in inputs]
        strides = [view_of(tensor, sizes) for tensor in inputs]
        # An older tree's kernels do not ask.
        asks = "aligned" in inspect.signature(kernel.plan).parameters
        where = {"aligned": False} if misaligned and asks else {}
        return kernel.plan(shapes, keywords(item.plan, sizes), strides, in_place, **where)
    except (ValueError, ZeroDivisionError):
        return None


def elements(item: Planned, sizes: Sizes) -> int:
    """The size of a call's largest tensor, or of one that would take as long as its arithmetic.

    An empty tensor can still cost its oracle dearly.
    """
    signature, terms = item.plan.signature, getattr(item.family.oracle, "terms", None)
    counts = [math.prod(max(n, 1) for n in shape_of(x, sizes)) for x in signature.tensors]
    spans = [span_of(tensor, sizes) for tensor in signature.tensors if tensor.view is not None]
    work = counts[len(signature.inputs)] * terms(item.keys, sizes) if terms else 0
    return max(*counts, *spans, work // _TERMS_PER_ELEMENT)


def examples(item: Planned) -> Iterator[dict[str, Any]]:
    for example in item.keys.examples:
        # What it leaves out may have to be larger than a window.
        calls = [completed(item, example, 4**power) for power in range(1, 11)]
        valid = next((sizes for sizes in calls if not refusal(item, sizes)), None)
        if valid is None:
            place = f"kernel {item.plan.name!r}: key 'examples'"
            raise SpecError(f"{place}: in {quote(example)}, {refusal(item, calls[0])}")
        yield valid


def completed(item: Planned, given: Sizes, default: int) -> dict[str, Any]:
    """`given`, with values that suit it for the names that it leaves out."""
    sizes = {**dict.fromkeys(item.plan.signature.names, default), **given}
    propose(item, sizes, given.keys(), None)
    return {**sizes, **given}


def refusal(item: Planned, sizes: Sizes) -> str | None:
    """Why no call can have these values."""
    signature = item.plan.signature
    rank = next((len(sizes[name]) for name in sizes if is_shape(run_time(name))), 0)
    for name in (item.name for item in signature.parameters if item.kind == "axes"):
        axes = np.ravel(sizes[name]).astype(int).tolist()
        if len({axis % rank for axis in axes if -rank <= axis < rank}) < len(axes):
            return f"{name} {axes} repeats an axis, or is out of range for rank {rank}"
    return broken_rule(signature, sizes)


def smaller(case: Case) -> Iterator[Case]:
    """Cases with one extent, or all of one value, cut down."""
    extents = {
        name: size for name, size in case.sizes.items() if isinstance(size, int) and size > 1
    }
    for name, size in extents.items():
        twins = [other for other in extents if extents[other] == size]
        for cut in dict.fromkeys([1, size // 2, size - 1]):
            for names in dict.fromkeys([(*twins,), (name,)]):
                yield replace(case, sizes={**case.sizes, **dict.fromkeys(names, cut)})
