"""Choosing the width of offset arithmetic for each variant."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from opsmith.dtypes import at_width
from opsmith.errors import BadKeyError
from opsmith.plan.expr import (
    Apply,
    Value,
    always,
    at_most,
    factors,
    maximum,
    named,
    unnamed,
    upper_bound,
)
from opsmith.plan.model import NARROW_LIMIT, Launch, Repeat, Requirement, Signature, Variant

INT32_MAX = 2**31 - 1


def with_widths(
    variants: Iterable[Variant],
    signature: Signature,
    index_width: int | str,
    may_widen: bool = True,
) -> Iterator[Variant]:
    """Each variant at 32 bits, at 64, or at both with a guard between them."""
    sizes = [named(f"{x.name}_count", x.count) for x in signature.tensors]
    sizes += [named(f"{x.name}_span", x.span) for x in signature.tensors if x.view is not None]
    largest_tensor = named("largest_tensor", _largest(sizes))
    for variant in variants:
        if not variant.steps:
            yield variant
            continue
        reach = _reach(variant, largest_tensor)
        if always(reach >= 2**63):
            raise BadKeyError("shape", "the kernel's counters would be over the limit of 2^63")
        if index_width == 32 or not may_widen:
            # A baked tensor that is too large is refused at once, whatever else the reach holds.
            reach = largest_tensor if always(largest_tensor > INT32_MAX) else reach
            fits = Requirement(
                at_most(reach, INT32_MAX),
                "index_width",
                "offsets reach {}, but 32 bits serve only offsets below 2^31: "
                + ("set index_width to auto or 64" if may_widen else "this backend has no others"),
                (reach,),
                "width",
            )
            yield replace(_at_width(variant, 32), requirements=(fits,))
        elif index_width == 64:
            yield _at_width(variant, 64)
        elif upper_bound(reach) <= INT32_MAX:
            yield _at_width(variant, 32)
        elif max(n if isinstance(n, int) else 0 for n in (reach, largest_tensor)) > INT32_MAX:
            yield _at_width(variant, 64)
        else:
            yield replace(_at_width(variant, 32), fits=named("narrow", reach <= NARROW_LIMIT))
            yield _at_width(variant, 64)


def _reach(variant: Variant, largest_tensor: Value) -> Value:
    counters = (launch.reach for launch in variant.launches)
    arrays = (scratch.count for scratch in variant.scratch)
    return named("reach", _largest([largest_tensor, *counters, *arrays]))


def _largest(sizes: Iterable[Value]) -> Value:
    """The greatest of some sizes, without those that plainly cannot be."""
    kept: list[Value] = []
    for size in chain.from_iterable(map(_terms, sizes)):
        if not any(_covers(other, size) for other in kept):
            kept = [*(other for other in kept if not _covers(size, other)), size]
    return maximum(*kept)


def _terms(size: Value) -> tuple[Value, ...]:
    return size.operands if isinstance(size, Apply) and size.operator == "max" else (size,)


@lru_cache(4096, typed=True)
def _covers(large: Value, small: Value) -> bool:
    """Whether one size is at least another, for every run-time value."""
    (base, margin), (small_base, small_margin) = _split(large), _split(small)
    if margin < small_margin:
        return False
    (own, times), (other, other_times) = factors(base), factors(small_base)
    if small_base == 0 or (own == other and times >= other_times):
        return True
    if len(terms := _terms(small_base)) > 1:
        return all(_covers(large, term + small_margin) for term in terms)
    return len(terms := _terms(base)) > 1 and any(_covers(x + margin, small) for x in terms)


def _split(size: Value) -> tuple[Value, int]:
    """Into what is known only at run time, and the constant that is added to it."""
    size = unnamed(size)
    if isinstance(size, Apply) and size.operator == "add":
        base, margin = size.operands
        if isinstance(margin, int):
            return unnamed(base), margin
    return (0, size) if isinstance(size, int) else (size, 0)


def _at_width(variant: Variant, width: int) -> Variant:
    def launch_at(launch: Launch) -> Launch:
        kernel = launch.kernel
        name = f"{kernel.name}_i{width}"
        return replace(launch, kernel=replace(kernel, name=name, width=width))

    steps = tuple(
        replace(step, launches=tuple(map(launch_at, step.launches)))
        if isinstance(step, Repeat)
        else launch_at(step)
        for step in variant.steps
    )
    scratch = tuple(replace(item, dtype=at_width(item.dtype, width)) for item in variant.scratch)
    name = f"{variant.name}_i{width}"
    return replace(variant, name=name, steps=steps, scratch=scratch, width=width)
