"""The context of templates/kernels/conv/cpu_transposed.mako."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.cpu_blocks import MOST_SUMS, MOST_WEIGHTS, PHASE, Blocks
from opsmith.ops.conv.cpu_kernels import MOST_VECTORS
from opsmith.ops.launching import LINE
from opsmith.ops.windows.ranges import Steps
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import Loop
from opsmith.plan.expr import (
    Value,
    all_of,
    any_of,
    capped,
    ceil_div,
    clamp,
    equal,
    maximum,
    named,
)


@dataclass(frozen=True)
class Phases(Blocks):
    """A task has one phase of y and every phase of x, so that it writes whole rows."""

    template: ClassVar[str] = "conv/cpu_transposed.mako:phases"

    def budget(self, block: int) -> tuple[int, int]:
        """A long stride leaves each phase less room."""
        in_block, in_tile = super().budget(block)
        if isinstance(stride := self.p.axes[2].stride, int):
            in_tile = min(in_tile, MOST_SUMS // (block * stride * self.lanes) - MOST_VECTORS)
        return in_block, max(in_tile, 1)

    @property
    def _most_blocks(self) -> Value:
        return clamp(MOST_SUMS // (self.filter_sums * self.block), 1, 256 // self.block)

    @property
    def all_sums(self) -> int:
        blocks = ceil_div(self.chunk, self.block) if self.keeps_all_sums else 1
        return capped(blocks * self.block * self.filter_sums, MOST_SUMS)

    @property
    def row_room(self) -> int:
        width = self.tile.row_vectors * self.lanes * self.p.axes[2].stride
        return capped(width, MOST_SUMS // self.block)

    @property
    def copied_taps(self) -> Value:
        _, y, x = self.p.axes
        return named("copied_taps", y.most_hits * x.taps)

    @property
    def fits(self) -> Value:
        has_room = self.filter_sums * self.block <= MOST_SUMS, self.copied_taps <= MOST_WEIGHTS
        return all_of(self.p.inputs > 0, self.tile.widest > 0, *has_room)

    @property
    def streaming(self) -> Value:
        """Rows are written apart, so short ones that share cache lines stay in the cache."""
        size = self.p.axes[2].size * self.p.dtype.size
        is_large = self.p.out.count * self.p.dtype.size >= self.settings["stream_kib"] * 1024
        return named(
            "streaming", all_of(is_large, any_of(equal(size % LINE, 0), size >= 16 * LINE))
        )

    @cached_property
    def hits(self) -> list[Steps]:
        return self._hits(self.at["line_phases"], PHASE)

    def _summation(self, count: Value, phase: Value) -> Summation:
        y, x = (steps.count for steps in self._hits(self.at["line_phases"], phase))
        loops = Loop("ty", y, 1), Loop("tx", x, 1), Loop("slice", count, 1)
        return self._in_blocks(loops, [*self.p.most_taps[1:], self.step])

    @property
    def longest_loop(self) -> Value:
        return maximum(super().longest_loop, self.filter_sums)
