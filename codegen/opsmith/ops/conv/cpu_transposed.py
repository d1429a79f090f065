"""The contexts of templates/kernels/conv/cpu_transposed.mako."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from opsmith.ops.conv.cpu_blocks import MOST_SUMS, MOST_WEIGHTS, Blocks
from opsmith.ops.conv.cpu_kernels import MOST_VECTORS, Points
from opsmith.ops.conv.transposed_kernels import OnePoint, Phased
from opsmith.ops.launching import LINE
from opsmith.ops.windows.ranges import Steps
from opsmith.ops.windows.sums import Summation
from opsmith.plan.code import Loop, Piece, let
from opsmith.plan.expr import (
    Value,
    all_of,
    any_of,
    capped,
    ceil_div,
    clamp,
    equal,
    is_multiple,
    maximum,
    minimum,
    named,
)
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class TransposedPoints(OnePoint, Points):
    pass


@dataclass(frozen=True)
class Phases(Phased, Blocks):
    """A task has one phase of y and every phase of x, so that it writes whole rows."""

    template: ClassVar[str] = "conv/cpu_transposed.mako:phases"

    @property
    def stride(self) -> Value:
        return self.p.forward.axes[2].stride

    def budget(self, block: int) -> tuple[int, int]:
        """A long stride leaves each phase less room."""
        in_block, in_tile = super().budget(block)
        if isinstance(self.stride, int):
            in_tile = min(in_tile, MOST_SUMS // (block * self.stride * self.lanes) - MOST_VECTORS)
        return in_block, max(in_tile, 1)

    @property
    def wanted_tasks(self) -> Value:
        """For each phase of y."""
        return ceil_div(super().wanted_tasks, self.p.forward.axes[1].stride)

    @property
    def products_per_slice(self) -> Value:
        return self.copied_taps

    @property
    def least_vectors(self) -> int:
        """Enough to repay copying the weights, which each tile does."""
        return 4 * super().least_vectors

    @property
    def filter_sums(self) -> Value:
        return named("filter_sums", self.stride * self.sum_room)

    @property
    def _most_blocks(self) -> Value:
        return clamp(MOST_SUMS // (self.filter_sums * self.block), 1, 256 // self.block)

    @property
    def all_sums(self) -> int:
        blocks = 1 if self.is_one_step else ceil_div(self.chunk, self.block)
        return capped(blocks * self.block * self.filter_sums, MOST_SUMS)

    @property
    def row_room(self) -> int:
        width = self.tile.row_vectors * self.lanes * self.stride
        return capped(width, MOST_SUMS // self.block)

    @property
    def copied_taps(self) -> Value:
        _, y, x = self.p.forward.axes
        return named("copied_taps", y.most_hits * x.taps)

    @property
    def fits(self) -> Value:
        has_room = self.filter_sums * self.block <= MOST_SUMS, self.copied_taps <= MOST_WEIGHTS
        return all_of(self.p.inputs > 0, self.tile.widest > 0, *has_room)

    @property
    def task_count(self) -> Value:
        return super().task_count * self.p.forward.axes[1].stride

    @property
    def task_elements(self) -> Value:
        return self.cost(self.chunk * self.stride)

    @property
    def streaming(self) -> Value:
        """Rows are written apart, so short ones that share cache lines stay in the cache."""
        size = self.p.forward.axes[2].size * self.p.dtype.size
        is_large = self.p.out.count * self.p.dtype.size >= self.settings["stream_kib"] * 1024
        return named(
            "streaming", all_of(is_large, any_of(equal(size % LINE, 0), size >= 16 * LINE))
        )

    @cached_property
    def at(self) -> Walk:
        p, tile = self.p, self.tile
        planes = ("samples", p.batch), ("groups", p.groups), ("window_z", p.g.axes[0].windows)
        pieces = ("bands", tile.bands), ("spans", tile.spans), ("chunks", self.chunks)
        return walk(self.task, *planes, *pieces, ("line_phases", p.forward.axes[1].stride))

    @property
    def down_hits(self) -> Steps:
        return self.hits("y", self.at["line_phases"])

    def summation(self, count: Value, phase: Value = 0) -> Summation:
        y, x = self.down_hits.count, self.hits("x", phase).count
        loops = Loop("ty", y, 1), Loop("tx", x, 1), Loop("slice", count, 1)
        return self._in_blocks(loops, [*self.p.most_taps[1:], self.step])

    def copied_at(self, ty: Value, tap: Value, slice_number: Value) -> Value:
        return (ty * self.p.forward.axes[2].taps + tap) * self.step + slice_number

    def shift(self, ty: Value, hits: Steps, tx: Value) -> Value:
        """From a window's origin, in a slice."""
        return let("shift", self.down_hits.at(ty) * self.tile.line_size + hits.at(tx))

    def _line(self, row: Value) -> Value:
        y = self.p.forward.axes[1]
        return let("output_y", (self.rows.start + row) * y.stride + self.at["line_phases"])

    def has_row(self, row: Value) -> Value:
        y = self.p.forward.axes[1]
        return is_multiple(y.size, y.stride) or self._line(row) < y.size

    @property
    def run(self) -> Piece:
        """Of the outputs in a row."""
        x = self.p.forward.axes[2]
        whole = Piece(self.columns.start * x.stride, self.columns.size * x.stride)
        if whole.start == 0:
            return Piece(0, x.size)
        return replace(whole, size=let("size", minimum(whole.size, x.size - whole.start)))

    def row_output(self, number: Value, row: Value) -> Value:
        plane = self.at.before("window_z") * self.p.filters + number
        return self.output_at(plane, [self.at["window_z"], self._line(row), self.run.start])

    @property
    def longest_loop(self) -> Value:
        return maximum(super().longest_loop, self.filter_sums)
