"""Cutting the loops of a long float sum into blocks, for templates/kernels/sums.mako."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from opsmith.ops.launching import LONGEST_PLAIN_SUM
from opsmith.plan.code import Loop, let
from opsmith.plan.expr import (
    Local,
    Value,
    all_of,
    always,
    at_most,
    ceil_div,
    equal,
    is_multiple,
    maximum,
    minimum,
    named,
    product,
    same,
)

# Sums of blocks that may in turn be added plainly: their error adds little to a block's own.
MOST_PLAIN_BLOCKS = 64


@dataclass(frozen=True)
class Summation:
    """A nest of loops as blocks of at most `LONGEST_PLAIN_SUM` terms.

    The `outer` loops go from block to block, as far as the host's bounds, so a block may be empty.
    The `inner` ones are those that were given, in their order, each over its part of one block.
    """

    outer: Sequence[Loop]
    inner: Sequence[Loop]

    @classmethod
    def plain(cls, loops: Sequence[Loop]) -> Summation:
        """As one block, for a sum that is exact or known to be short."""
        return cls([], loops)

    @classmethod
    def of(cls, loops: Sequence[Loop], most: Sequence[Value], terms: int = 1) -> Summation:
        """`most` has the host's bound on each loop's count, and their body adds `terms` terms."""
        bounded = [pair for pair in zip(loops, most, strict=True) if pair[0].counter != 0]
        steps: dict[str, Value] = {}
        held: Value = terms
        # A block's room goes to the unrolled loops first, and then from the inside out.
        by_claim = sorted(bounded, key=lambda pair: _is_unrolled(pair[0]))
        for loop, count in reversed(by_claim):
            if count != 1 and not always(at_most(held * count, LONGEST_PLAIN_SUM)):
                steps[loop.name] = named(f"{loop.name}_block", LONGEST_PLAIN_SUM // held)
                count = minimum(count, steps[loop.name])
            held = named("block_terms", held * maximum(count, 1))
        outer, inner = [], [loop for loop in loops if loop.counter == 0]
        for loop, count in bounded:
            if loop.name not in steps:
                inner.append(loop)
            elif steps[loop.name] == 1 and same(loop.end, count):
                outer.append(Loop(loop.name, count, unroll=1))
            else:
                across, within = _cut(loop, count, steps[loop.name])
                outer.append(across)
                inner.append(within)
        return cls(outer, inner)

    @property
    def is_long(self) -> bool:
        """Whether it may have more than one block."""
        return bool(self.outer)

    @property
    def blocks(self) -> Value:
        return product(ceil_div(loop.end, loop.step) for loop in self.outer)

    @property
    def is_first_block(self) -> Value:
        return all_of(*(equal(Local(loop.name), 0) for loop in self.outer))


def _is_unrolled(loop: Loop) -> bool:
    return loop.unroll is not None and loop.unroll == loop.end


def _cut(loop: Loop, most: Value, step: Value) -> tuple[Loop, Loop]:
    """The loop over its pieces, and the one within a piece."""
    start = Local(f"from_{loop.name}")
    is_whole = same(loop.end, most) and is_multiple(most, step)
    end = start + step if is_whole else minimum(start + step, loop.end)
    unroll = 1 if _is_unrolled(loop) else loop.unroll
    return (
        Loop(start.name, most, unroll=1, step=step),
        Loop(loop.name, let(f"end_{loop.name}", end), unroll, start=start),
    )
