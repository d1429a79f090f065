"""Choosing calls that between them select every variant of a kernel."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opsmith.ops.examples import by_symbol
from opsmith.ops.oracle import Array, Chance, Flavour, Sizes
from opsmith.plan.expr import Apply, Named, Value, apply, evaluate
from opsmith.plan.model import Plan, Tensor
from opsmith.planner import Planned
from opsmith.validate.options import Options

_PROPOSALS = 800
_LARGEST_EDGE = 2**18
_TERMS_PER_ELEMENT = 16
_FLAVOURS: tuple[Flavour, ...] = ("plain", "special", "bad index", "special")


@dataclass(frozen=True)
class Case:
    sizes: Sizes
    flavour: Flavour = "plain"
    seed: int = 0
    wide: bool = False  # forces the 64-bit kernels
    misaligned: bool = False
    in_place: bool = False

    def __str__(self) -> str:
        flags = {"64-bit": self.wide, "misaligned": self.misaligned, "in place": self.in_place}
        words = [f"{name}={value}" for name, value in self.sizes.items()] or ["the baked shape"]
        return ", ".join([*words, f"{self.flavour} values", *filter(flags.get, flags)])


def shape_of(tensor: Tensor, sizes: Sizes) -> tuple[int, ...]:
    return tuple(evaluate(tensor.shape_value, by_symbol(sizes)))


def view_of(tensor: Tensor, sizes: Sizes) -> tuple[int, ...]:
    strides = (
        apply("dense_strides", tensor.shape_value) if tensor.view is None else tensor.view_value
    )
    return tuple(evaluate(strides, by_symbol(sizes)))


def keywords(plan: Plan, sizes: Sizes) -> dict[str, Any]:
    return {parameter.name: sizes[parameter.name] for parameter in plan.signature.parameters}


def span_of(tensor: Tensor, sizes: Sizes) -> int:
    return evaluate(tensor.span, by_symbol(sizes)) if all(shape_of(tensor, sizes)) else 0


def make_inputs(item: Planned, case: Case) -> list[Array]:
    """Random inputs, with the strides that the spec declares."""
    rng = np.random.default_rng(case.seed)
    inputs = []
    for tensor in item.plan.signature.inputs:
        span, shape = span_of(tensor, case.sizes), shape_of(tensor, case.sizes)
        flat = item.family.oracle.values(item.keys, tensor, span, case.sizes, rng, case.flavour)
        if tensor.view is None or not span:
            inputs.append(flat.reshape(shape))
        else:
            strides = [step * flat.itemsize for step in view_of(tensor, case.sizes)]
            inputs.append(
                as_strided(flat.view(f"u{flat.itemsize}"), shape, strides).view(flat.dtype)
            )
    return inputs


def select(item: Planned, kernel: Any, sizes: Sizes, wide: bool = False) -> Any:
    """The stub's own plan for a call, or None if it refuses it."""
    inputs = item.plan.signature.inputs
    kernel.pretend(wide=wide)
    try:
        shapes = [shape_of(tensor, sizes) for tensor in inputs]
        strides = [view_of(tensor, sizes) for tensor in inputs]
        return kernel.plan(shapes, keywords(item.plan, sizes), strides)
    except (ValueError, ZeroDivisionError):
        return None


def proposals(item: Planned, seed: int, count: int = _PROPOSALS) -> Iterator[dict[str, Any]]:
    """Random run-time values, many of them next to a tile size or a threshold of the plan."""
    rng = np.random.default_rng(seed)
    names, edges = item.plan.signature.names, sorted(_edges(item.plan))

    def draw() -> int:
        kind = rng.random()
        if kind < 0.25:
            return max(int(rng.choice(edges) + rng.integers(-1, 2)), 0)
        if kind < 0.27:
            return 0
        return int(rng.integers(1, 5) if kind < tiny else 2 ** rng.uniform(0, rng.choice([7, 17])))

    for _ in range(count if names else 1):
        tiny = rng.uniform(0.3, 0.95)
        sizes = {name: draw() for name in names}
        if names and rng.random() < 0.25:  # one long extent, to pass the largest thresholds cheaply
            sizes = {name: int(rng.integers(1, 3)) for name in names}
            sizes[names[rng.integers(len(names))]] = int(rng.choice(edges)) + 1
        item.family.oracle.propose(item.keys, sizes, (), Chance(rng, draw))
        yield sizes


def _edges(plan: Plan) -> set[int]:
    found = {32}
    for variant in (variant for schedule in plan.schedules for variant in schedule.variants):
        found.update(_constants(variant.guard))
        for launch in variant.launches:
            found.update(_constants(launch.groups))
            found.update(n for n in launch.kernel.context.values() if isinstance(n, int))
    return {edge for edge in found if 4 <= edge <= _LARGEST_EDGE}


def _constants(value: Value) -> Iterator[int]:
    if isinstance(value, int):
        yield value
    elif isinstance(value, Named):
        yield from _constants(value.value)
    elif isinstance(value, Apply):
        for operand in value.operands:
            yield from _constants(operand)


def elements(item: Planned, sizes: Sizes) -> int:
    """The size of a call's largest tensor, or of one that would take as long as its arithmetic.

    An empty tensor can still cost its oracle dearly.
    """
    signature, terms = item.plan.signature, getattr(item.family.oracle, "terms", None)
    outputs = math.prod(max(n, 1) for n in shape_of(signature.outputs[0], sizes))
    largest = max(
        max(math.prod(max(n, 1) for n in shape_of(tensor, sizes)), span_of(tensor, sizes))
        for tensor in signature.tensors
    )
    return max(largest, outputs * terms(item.keys, sizes) // _TERMS_PER_ELEMENT if terms else 0)


def choose_cases(item: Planned, kernels: Sequence[Any], options: Options) -> list[Case]:
    """The spec's examples, and some calls for each variant of each kernel, small to large."""
    seed, per_variant, limit = options.seed, options.cases_per_variant, options.elements
    valid = [sizes for sizes in proposals(item, seed) if select(item, kernels[0], sizes)]
    weighed = sorted(((elements(item, sizes), n) for n, sizes in enumerate(valid)))
    least = weighed[0][0] if weighed else 0
    affordable = [
        valid[n]
        for count, n in weighed
        if count <= min(max(limit, least * 4), options.most_elements)
    ]

    costly = [valid[n] for count, n in weighed if count <= min(limit * 8, options.most_elements)][
        len(affordable) :
    ]

    by_variant: dict[tuple[str, str], list[tuple[Sizes, bool]]] = defaultdict(list)
    for kernel in {kernel.schedule: kernel for kernel in kernels}.values():
        for number, sizes in enumerate(affordable + costly):
            natural, forced = (select(item, kernel, sizes, wide) for wide in (False, True))
            if (
                number >= len(affordable)
                and natural
                and (kernel.schedule, natural.variant) in by_variant
            ):
                continue  # a costly call is only for a variant that nothing else selects
            if natural:
                by_variant[kernel.schedule, natural.variant].append((sizes, False))
            if natural and forced.variant != natural.variant:
                by_variant[kernel.schedule, forced.variant].append((sizes, True))
    chosen: list[tuple[Sizes, bool]] = []
    for calls in by_variant.values():
        # Evenly through the sizes, and never the smallest alone.
        chosen += [calls[(len(calls) * (n + 1) - 1) // per_variant] for n in range(per_variant)]
    chosen += [
        (sizes, False) for sizes in examples(item) if elements(item, sizes) <= options.most_elements
    ]
    if len(valid) == 1 and weighed[0][0] > limit:
        chosen = chosen[:2]  # one baked shape, and each run of it is long

    if options.short_ints:
        chosen = [(sizes, True) for sizes, _ in chosen]
    signature = item.plan.signature
    can_replace = signature.replaces_input and signature.inputs[0].view is None
    cases = [
        Case(sizes, _FLAVOURS[n % 4], seed + n, wide, n % 3 == 1, can_replace and n % 5 == 3)
        for n, (sizes, wide) in enumerate(chosen)
    ]
    return sorted(cases, key=lambda case: elements(item, case.sizes))


def examples(item: Planned, default: int = 4) -> Iterator[dict[str, Any]]:
    for example in item.keys.examples:
        yield completed(item, example, default)


def completed(item: Planned, given: Sizes, default: int) -> dict[str, Any]:
    """`given`, with values that suit it for the names that it leaves out."""
    sizes = {**dict.fromkeys(item.plan.signature.names, default), **given}
    item.family.oracle.propose(item.keys, sizes, given.keys(), None)
    return {**sizes, **given}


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
