"""The deterministic gradient by x, on the scatters' sort and the segments' sums.

A point is a weighted bag of its corners. So once those are listed, this is the gradient of a
segment sum by its data.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from opsmith.ops.family import Settings
from opsmith.ops.grid.problem import Grid, GridKernel
from opsmith.ops.launching import FlatKernel
from opsmith.ops.segments import gpu_kernels as segments
from opsmith.ops.segments.keys import GradientKeys
from opsmith.ops.segments.problem import Segments
from opsmith.plan.code import Pack, divide
from opsmith.plan.expr import Value, any_of, equal, maximum, named, select
from opsmith.plan.model import Buffer, Launch, Repeat, Scratch, Tensor, buffers_of

_GROUP_SIZE = 128  # at which the segments' tiles are fastest


@dataclass(frozen=True, kw_only=True)
class Bags(Segments):
    """A row is a cell, and an entry a corner. An entry's owner is its point's offset in `grad`."""

    grid: Grid

    @classmethod
    def of_corners(cls, p: Grid) -> Bags:
        given = {"name": p.keys.name, "op": "segment_reduce_grad", "rank": 2, "dtype": p.keys.dtype}
        summing = {"reduction": "sum", "indexed": True, "weighted": True}
        return cls(GradientKeys.model_validate(given | summing), grid=p)

    @property
    def shape(self) -> tuple[Value, ...]:
        return self.grid.samples * self.grid.cells, self.grid.channels

    @property
    def _entries(self) -> Value:
        return self.grid.samples * self.grid.points * self.grid.corners

    @property
    def weights(self) -> Scratch:
        return Scratch("weights", self.product_dtype, self.entries)

    @cached_property
    def inputs(self) -> tuple[Tensor, ...]:
        strides = 1, 1 if self.grid.is_channels_last else self.grid.points
        grad = Tensor("grad", self.keys.dtype, self.shape, strides)
        return grad, Tensor("weights", self.product_dtype, (self.entries,))

    def output_at(self, run: Value, column: Value) -> Value:
        if self.grid.is_channels_last:
            return super().output_at(run, column)
        cells = self.grid.cells
        return (divide(run, cells) * (self.width - 1) + column) * cells + run


@dataclass(frozen=True, kw_only=True)
class Label(GridKernel, FlatKernel):
    template: ClassVar[str] = "grid/gpu.mako:label"
    work: ClassVar[int] = 1
    starts: segments.Starts

    @property
    def count(self) -> Value:
        return named("count", self.p.samples * self.p.points)

    @property
    def reach(self) -> Value:
        return maximum(super().reach, self.taps_reach)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        bags, tally = Bags.of_corners(self.p), self.starts.sort.tally
        lists = tally.keys, tally.order, bags.owners, bags.weights
        return *buffers_of((self.p.grid,), ()), *(array.write for array in lists)


def in_sorted_order(
    settings: Settings, p: Grid, pack: Pack, name: str
) -> tuple[list[Launch | Repeat], tuple[Scratch, ...]]:
    bags, dtype = Bags.of_corners(p), p.keys.dtype
    group, depth = min(settings["group_size"], _GROUP_SIZE), settings["thread_work"] * 2
    own = replace(settings, values={"group_size": group, "thread_work": depth})
    starts = segments.Starts(own, bags)
    size = p.widest_pack[0].size if p.is_channels_last else 1
    packs = select(equal(p.channels % size, 0), p.channels // size, p.channels)
    tiles = segments.Tiles(own, bags, pack, named("widest_packs", packs))
    is_empty = equal(p.x.count, 0)
    steps = [
        Label(settings, p, starts=starts).launch("label"),
        *starts.sort.steps,
        starts.launch("starts"),
        tiles.launch(f"sum_{name}", skip=is_empty),
        segments.Join(own, bags, Pack(dtype, 1), tiles).launch(
            "join", any_of(is_empty, equal(tiles.tiles, 1))
        ),
    ]
    return steps, (bags.owners, bags.weights, *starts.sort.scratch, bags.starts, *tiles.summaries)
