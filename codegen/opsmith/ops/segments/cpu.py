"""The `cpu` schedules: a strip of a run's columns stays in vector registers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import INDEX
from opsmith.ops.family import Knob, Scheduler, Settings
from opsmith.ops.launching import CORES, ITEMS_PER_CORE, LINE, STREAM_KIB, TaskKernel
from opsmith.ops.segments.kernels import Counting, Reducing, SegmentKernel
from opsmith.ops.segments.keys import SegmentKeys
from opsmith.ops.segments.problem import Segments
from opsmith.plan.code import Type
from opsmith.plan.expr import (
    Value,
    all_of,
    always,
    capped,
    ceil_div,
    equal,
    even_share,
    is_baked,
    maximum,
    minimum,
    named,
    never,
)
from opsmith.plan.model import (
    BAD_INDEX,
    Buffer,
    Launch,
    Scratch,
    Signature,
    Variant,
    buffers_of,
    empty_variant,
)

ROWS_AHEAD = Knob("rows_ahead", 16, (0, 4, 8, 16, 32), "entries by which a row's fetch leads")
_TILE = 2048  # columns in a task


@dataclass(frozen=True)
class _Tasks(SegmentKernel, TaskKernel):
    order_start: ClassVar[int] = 0

    @property
    def vector(self) -> Type:
        return self.vector_of(self.wide)


@dataclass(frozen=True)
class Strips(Reducing, _Tasks):
    knobs: ClassVar[tuple[str, ...]] = (*TaskKernel.knobs, "rows_ahead")
    piece: ClassVar[int] = 1024
    block: ClassVar[int] = 64  # entries that are added with no carry
    lanes: int = 1  # of a vector; narrow rows take fewer than the device has
    is_one_column: bool = False
    whole_strips: int = 0  # of so many vectors, if a guard says that they make up a row

    @property
    def pieces(self) -> Value:
        return named("pieces", self.p.entries // self.piece) if self.p.has_offsets else 0

    @property
    def summary_count(self) -> Value:
        return self.pieces

    @cached_property
    def vectors(self) -> int:
        """In a strip. A narrow variant's rows are shorter than one vector of the next."""
        if self.whole_strips:
            return self.whole_strips
        needed, full = ceil_div(self.p.width, self.lanes), self.settings.profile.lanes_of(self.wide)
        most = self.unroll * (2 if is_baked(needed) and len(self.combiner.folds) == 1 else 1)
        if self.p.has_dense_rows and self.lanes < full:
            most = min(most, 3 if self.lanes == 1 else full // self.lanes)
        return 1 if self.is_one_column else capped(even_share(needed, most), most)

    @property
    def rows_ahead(self) -> int:
        """Quantised rows are short, so more are in flight."""
        return self.settings["rows_ahead"] * (2 if self.p.quantised else 1)

    @property
    def tile(self) -> int:
        """Columns in a task: a whole number of strips."""
        strip = self.vectors * self.lanes
        return max(_TILE // strip, 1) * strip

    @property
    def tiles(self) -> Value:
        return named("tiles", ceil_div(self.p.width, self.tile))


@dataclass(frozen=True)
class Pieces(Strips):
    template: ClassVar[str] = "segments/cpu.mako:pieces"
    summarises: ClassVar[bool] = True

    @property
    def task_count(self) -> Value:
        return self.pieces * self.tiles

    @property
    def task_elements(self) -> Value:
        """Most pieces lie in no one run, and cost only a search."""
        return minimum(self.p.width, _TILE) * (self.piece // 16)

    @property
    def longest_loop(self) -> Value:
        return maximum(self.p.entries, self.p.runs, self.p.width)


@dataclass(frozen=True)
class Runs(Strips):
    """A task has the runs that start within an equal share of all runs and entries together."""

    template: ClassVar[str] = "segments/cpu.mako:runs"

    @property
    def _work(self) -> Value:
        return named("work", self.p.runs + (self.p.entries if self.p.has_offsets else 0))

    @property
    def share(self) -> Value:
        fair = ceil_div(self._work, CORES * self.settings["items_per_core"])
        least = ceil_div(self.settings.profile.item_elements, minimum(self.p.width, _TILE) + 4)
        return named("part_size", maximum(fair, least))

    @property
    def task_count(self) -> Value:
        return named("parts", ceil_div(self._work, self.share)) * self.tiles

    @property
    def task_elements(self) -> Value:
        return minimum(self.share, self._work) * (minimum(self.p.width, _TILE) + 4)

    @property
    def longest_loop(self) -> Value:
        return maximum(self._work + self.share, self.p.width)

    @property
    def streaming(self) -> Value:
        return self.streams(self.p.runs * self.p.width * self.p.keys.result_dtype.size)

    @property
    def stages(self) -> bool:
        """Whether rows are long, so that they could bypass the cache."""
        is_long = always(self.p.width * self.p.keys.result_dtype.size > 8 * LINE)
        return is_long and not never(self.streaming)

    @property
    def starts_empty(self) -> Value:
        """Where there are more runs than entries. A task must then have whole rows."""
        if not self.p.is_forward or self.stages:
            return False
        return all_of(named("has_empty_runs", self.p.runs > self.p.entries), equal(self.tiles, 1))


@dataclass(frozen=True)
class Lengths(Counting, _Tasks):
    template: ClassVar[str] = "segments/cpu_lengths.mako:count"
    task_elements: ClassVar[int] = 64

    @property
    def task_count(self) -> Value:
        return self.items

    @property
    def longest_loop(self) -> Value:
        return self.p.entries


@dataclass(frozen=True)
class Label(_Tasks):
    template: ClassVar[str] = "segments/cpu_gradient.mako:label"
    chunk: ClassVar[int] = 16384  # entries in a task, and segments whose offsets it checks
    task_elements: ClassVar[int] = chunk

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.p.array("offsets"), self.p.owners.write, BAD_INDEX

    @property
    def longest_loop(self) -> Value:
        return named("label_count", maximum(self.p.entries, self.p.segments)) + self.chunk

    @property
    def task_count(self) -> Value:
        return ceil_div(maximum(self.p.entries, self.p.segments), self.chunk)


@dataclass(frozen=True)
class Sort(_Tasks):
    template: ClassVar[str] = "segments/cpu_gradient.mako:sort"
    task_count: ClassVar[int] = 1

    @property
    def order(self) -> Scratch:
        return Scratch("order", INDEX, self.p.entries)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        p = self.p
        return p.array("indices"), p.owners.read, self.order.write, p.starts.write, BAD_INDEX

    @property
    def task_elements(self) -> Value:
        return self.p.entries


@dataclass(frozen=True)
class Dots(_Tasks):
    """The gradient by the weights."""

    template: ClassVar[str] = "segments/cpu_gradient.mako:dots"
    block: ClassVar[int] = 1024  # columns that are added with no carry

    @property
    def task_count(self) -> Value:
        return self.p.entries

    @property
    def task_elements(self) -> Value:
        return self.p.width + 4

    @property
    def longest_loop(self) -> Value:
        return self.p.width

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        p = self.p
        return *self.inputs, p.owners.read, *buffers_of((), p.outputs), BAD_INDEX


def _variants(keys: SegmentKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Segments.of(keys)
    yield empty_variant(equal(signature.outputs[0].count, 0))
    yield from map(Lengths(settings, p).ahead_of, _reductions(p, settings))


def by_lanes(kernel: Strips, unit: int = 1) -> Iterator[tuple[int, Variant]]:
    """A variant for each width of vector, widest first, with no steps yet. `unit` divides a row."""
    p, full = kernel.p, kernel.settings.profile.lanes_of(kernel.wide)
    for name, lanes in {"vectors": full, "narrow": min(full, 4), "scalars": 1}.items():
        serves = unit % lanes == 0 or all_of(p.has_dense_rows, p.width >= lanes)
        why = (
            f"a row fills vectors of {lanes}" if lanes > 1 else "any rows: a few columns at a time"
        )
        pays = name != "narrow" or lanes < full
        yield lanes, Variant(name, serves, why, dims=p.describe(), preferred=pays)


def _reductions(p: Segments, settings: Settings) -> Iterator[Variant]:
    steps: list[Launch] = [] if p.is_forward else [Label(settings, p).launch("label")]
    scratch: list[Scratch] = [] if p.is_forward else [p.owners]
    if not (p.is_forward or p.is_by_data):
        why = "each entry is one dot product"
        yield Variant("dots", True, why, (*steps, Dots(settings, p).launch("dots")), (p.owners,))
        return
    if p.is_sorted:
        steps.append((sort := Sort(settings, p)).launch("sort"))
        scratch += [sort.order, p.starts]
    unit = p.quantised.format.values or 1 if p.quantised else 1  # that divides the width
    for lanes, bare in by_lanes(Runs(settings, p), unit):
        name, runs = bare.name, Runs(settings, p, lanes)
        pieces = [Pieces(settings, p, lanes).launch(f"{name}_pieces")] if runs.summaries else []
        own = (*steps, *pieces, runs.launch(name))
        variant = replace(bare, steps=own, scratch=(*scratch, *runs.summaries))
        if lanes == 1 and p.is_forward and not (is_baked(p.width) or p.quantised):
            own = (*steps, *pieces, replace(runs, is_one_column=True).launch("column"))
            why = "a row has one column, which a strip would repeat"
            yield replace(variant, name="column", serves=equal(p.width, 1), why=why, steps=own)
        if name == "vectors" and p.quantised and not is_baked(p.width):
            for label, vectors in (("long_strips", 8), ("strips", 4)):
                own = (*steps, *pieces, replace(runs, whole_strips=vectors).launch(label))
                why = f"a row is whole strips of {vectors} vectors, whose places are then baked"
                strip = vectors * lanes
                serves = all_of(variant.serves, unit % strip == 0 or equal(p.width % strip, 0))
                yield replace(variant, name=label, serves=serves, why=why, steps=own)
        yield variant


SCHEDULER = Scheduler(
    _variants, (ITEMS_PER_CORE, STREAM_KIB, ROWS_AHEAD), thread_work=4, work_choices=(1, 2, 4, 8)
)
