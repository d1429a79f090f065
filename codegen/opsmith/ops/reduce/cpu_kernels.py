"""The contexts of templates/kernels/reduce/cpu_*.mako."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.ops.launching import CORES, LINE, TaskKernel, VectorKernel
from opsmith.ops.reduce.kernels import Merging, OfNothing, Reducing
from opsmith.plan.code import Fold
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    capped,
    ceil_div,
    clamp,
    is_multiple,
    maximum,
    minimum,
    named,
    round_up,
    same,
    select,
    upper_bound,
)
from opsmith.plan.formula import SERIES_COST
from opsmith.plan.walk import Offsets, Walk, walk

_PART_ELEMENTS = 2**18  # the least that is worth a part of its own, and a second pass
_PART_STEP = 32  # of which a part's size is a multiple
_PART_ROWS = 256  # the fewest that cost far more than merging their summary does
_MERGED = 32
_MOST_WAYS = 8


@dataclass(frozen=True)
class _Tasks(Reducing, VectorKernel):
    @property
    def part_size(self) -> Value:
        share = round_up(ceil_div(self.p.inputs, self.parts), _PART_STEP)
        return named("part_size", share if self.parts != 1 else self.p.inputs)

    @property
    def longest_loop(self) -> Value:
        return maximum(self.p.inputs + (self.part_size if self.parts != 1 else 0), self.p.outputs)

    def parts_for(self, tasks: Value, task_elements: Value, at_least: Value = 1) -> Value:
        """Splits each output's inputs when there are too few tasks to keep every core busy."""
        most = minimum(task_elements // _PART_ELEMENTS, self.p.inputs // _PART_ROWS)
        if upper_bound(most) <= 1 or always(tasks >= CORES):
            return at_least
        wanted = named("wanted_parts", ceil_div(CORES, tasks))
        return named("parts", maximum(minimum(wanted, most), at_least))


@dataclass(frozen=True)
class NoInputs(OfNothing, _Tasks):
    template: ClassVar[str] = "reduce/cpu_along.mako:of_nothing"
    task_elements = 1

    @property
    def task_count(self) -> Value:
        return self.p.outputs


@dataclass(frozen=True)
class Merge(Merging, _Tasks):
    template: ClassVar[str] = "reduce/cpu_along.mako:merge_parts"

    @property
    def ways(self) -> int:
        """Neighbouring outputs in a task, which share cache lines and do not wait on each other."""
        return max(capped(self.p.outputs, _MERGED), 1)

    @property
    def task_count(self) -> Value:
        return ceil_div(self.p.outputs, self.ways)

    @property
    def task_elements(self) -> Value:
        return self.parts * self.ways * 8


@dataclass(frozen=True)
class _Sideways(_Tasks):
    """Each lane of a vector is a neighbouring output."""

    @property
    def unroll(self) -> int:
        """A vector's inputs are written out already. With a long map, more only slows compiling."""
        formula = self.p.recipe.map
        return 1 if formula and formula.cost > SERIES_COST else super().unroll

    @property
    def columns(self) -> Value:
        """Outputs in a task's tile, at the most."""
        return 1024

    @property
    def tiles(self) -> Value:
        return named("tiles", ceil_div(self.p.width.size, self.columns))

    @property
    def task_count(self) -> Value:
        return self.p.outer.size * self.tiles * self.parts

    @cached_property
    def at(self) -> Walk:
        return walk(self.task, self.p.outer, ("parts", self.parts), ("tiles", self.tiles))

    def source(self, column: Value) -> Offsets:
        """Of the first input of one of the task's outputs."""
        base = self.p.offsets(self.at).let("base")
        return (base + self.p.strides(self.p.width) * column).let("source")

    def offset_of(self, position: Value) -> Offsets:
        return self.p.offsets(walk(position, self.p.rows, self.p.run))


@dataclass(frozen=True)
class Few(_Sideways):
    template: ClassVar[str] = "reduce/cpu_across.mako:few"
    knobs: ClassVar[tuple[str, ...]] = (*TaskKernel.knobs, "lookahead")

    @property
    def task_elements(self) -> Value:
        return minimum(self.p.width.size, self.columns) * self.p.inputs

    @property
    def streaming(self) -> Value:
        return self.p.out_step == 1 and self.streams(self.p.outputs * self.p.out.dtype.size)

    @property
    def _is_dense(self) -> bool:
        p = self.p
        return p.has_one_layout and p.run.stride("x") == 1 and same(p.width.stride("x"), p.inputs)

    @property
    def packed_ways(self) -> int:
        """If an output's few inputs all lie together, so that shuffles can part them: how many."""
        inputs = self.p.inputs
        is_few = isinstance(inputs, int) and 1 < inputs <= _MOST_WAYS and not self.p.rows.dims
        return capped(inputs, _MOST_WAYS) if is_few and self._is_dense else 0

    @property
    def fetched_lines(self) -> range:
        """Offsets from a vector's source."""
        size = capped(self.p.inputs * self.lanes, 64) if self._is_dense else 0
        return range(0, size, LINE // self.p.x.dtype.size)


@dataclass(frozen=True)
class Across(_Sideways):
    template: ClassVar[str] = "reduce/cpu_across.mako:across"
    knobs: ClassVar[tuple[str, ...]] = (*TaskKernel.knobs, "tile_columns", "pass_rows")
    packed_ways: ClassVar[int] = 0  # it never shuffles inputs apart, as Few may

    @cached_property
    def columns(self) -> Value:
        p, width, most = self.p, self.p.width.size, self.settings["tile_columns"]
        # Whole rows stream best, so they are cut for idle cores only where parts would not pay.
        share = round_up(ceil_div(width, ceil_div(CORES, p.outer.size)), 2 * self.lanes)
        is_tall = all_of(p.inputs * width >= 8 * _PART_ELEMENTS, p.inputs >= 256)
        share = named("fair_columns", select(is_tall, most, named("core_columns", share)))
        whole = always(width <= 256) or always(p.outer.size >= 64) or share == most
        return named("columns", minimum(width, most) if whole else clamp(share, 256, most))

    @cached_property
    def parts(self) -> Value:
        return self.parts_for(self.p.outer.size * self.tiles, self.p.inputs * self.columns)

    @property
    def task_elements(self) -> Value:
        return self.p.inputs // self.parts * self.columns

    @property
    def most_vectors(self) -> int:
        return -(-capped(self.columns, self.settings["tile_columns"]) // self.lanes)


@dataclass(frozen=True)
class Along(_Tasks):
    """Each lane of a vector is a neighbouring input."""

    template: ClassVar[str] = "reduce/cpu_along.mako:along"
    knobs: ClassVar[tuple[str, ...]] = (*TaskKernel.knobs, "block")

    @cached_property
    def parts(self) -> Value:
        p = self.p
        # Interleaved outputs read the same memory, so their parts are kept small, to stay cached.
        cached = named("cached_parts", ceil_div(p.inputs, 2**14)) if p.across and p.run.dims else 1
        return self.parts_for(p.outputs, p.inputs, cached)

    @property
    def task_count(self) -> Value:
        return self.p.outputs * self.parts

    @property
    def task_elements(self) -> Value:
        return self.p.inputs // self.parts

    @cached_property
    def block(self) -> int:
        return self.settings["block"]

    @cached_property
    def at(self) -> Walk:
        """Parts come before the last kept dim, whose outputs may be interleaved in memory."""
        return walk(self.task, self.p.outer, ("parts", self.parts), self.p.width)

    @property
    def is_one_block(self) -> bool:
        return self.parts == 1 and not self.p.rows.dims and always(self.p.run.size <= self.block)

    def source(self, first: Value) -> Offsets:
        """Of one of the inputs of the task's output."""
        base = self.p.offsets(self.at).let("base")
        return (base + self.p.offsets(walk(first, self.p.rows, self.p.run))).let("source")

    @property
    def fetches_rows(self) -> bool:
        """Runs are short, and the hardware does not follow them."""
        rows, run = self.p.rows, self.p.run
        return len(rows.dims) == 1 and run.stride("x") == 1 and not always(run.size > 256)

    @property
    def longest_block(self) -> int:
        return capped(self.p.run.size, self.block)

    @property
    def ways(self) -> int:
        """Independent chains of vectors."""
        chains = self.unroll * (2 if self.combiner.is_costly and self.longest_block >= 512 else 1)
        return max(min(chains, _MOST_WAYS, self.longest_block // (2 * self.lanes)), 1)

    def blocks_fill(self, size: int) -> bool:
        """Whether every block is a whole number of so many inputs."""
        cuts = self.is_one_block or (
            self.block % size == 0 and (self.parts == 1 or _PART_STEP % size == 0)
        )
        return cuts and is_multiple(self.p.run.size, size)

    def fetched_lines(self, fold: Fold) -> range:
        """Of the next block, from where a step of the fold is in this one."""
        longest = self.combiner.longest_fold
        is_longest = longest is not None and fold == self.combiner.folds[longest]
        fetches = is_longest and self.p.run.stride("x") == 1
        end = self.block + self.ways * self.lanes * fetches
        return range(self.block, end, LINE // self.p.x.dtype.size)


@dataclass(frozen=True)
class Streams(_Tasks):
    template: ClassVar[str] = "reduce/cpu_along.mako:streams"
    knobs: ClassVar[tuple[str, ...]] = (*TaskKernel.knobs, "block")

    @property
    def ways(self) -> int:
        return min(self.unroll, _MOST_WAYS)

    @cached_property
    def block(self) -> int:
        return self.settings["block"] // 2

    @property
    def is_one_block(self) -> bool:
        return always(self.p.run.size <= self.block)

    @property
    def task_count(self) -> Value:
        return ceil_div(self.p.outputs, self.ways)

    @property
    def task_elements(self) -> Value:
        return self.p.inputs * self.ways

    def source(self, offset: Value) -> Offsets:
        return Offsets({"x": offset})
