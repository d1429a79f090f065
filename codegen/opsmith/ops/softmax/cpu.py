"""The `cpu` schedule: a task reduces each segment that has rows in its part, and scales those."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from opsmith.ops.family import Scheduler, Settings
from opsmith.ops.launching import CORES, ITEMS_PER_CORE
from opsmith.ops.segments import cpu as segments
from opsmith.ops.softmax.problem import Softmax, SoftmaxKeys
from opsmith.plan.expr import Value, all_of, ceil_div, equal, is_baked, maximum, minimum, named
from opsmith.plan.model import Buffer, Signature, Variant, buffers_of, empty_variant

_COST = 8  # of an element, in copies of one


@dataclass(frozen=True)
class Pieces(segments.Pieces):
    template: ClassVar[str] = "softmax/cpu.mako:pieces"


@dataclass(frozen=True)
class Rows(segments.Strips):
    """Tasks own equal parts of the rows, so they share a long segment, and never overlap."""

    template: ClassVar[str] = "softmax/cpu.mako:rows"
    knobs: ClassVar[tuple[str, ...]] = ("items_per_core", "thread_work")
    p: Softmax

    @property
    def _row_cost(self) -> Value:
        return (minimum(self.p.width, self.tile) + 2) * _COST

    @property
    def share(self) -> Value:
        """A part also reads up to a piece of rows on either side, so it has a few at least."""
        fair = ceil_div(self.p.rows, CORES * self.settings["items_per_core"])
        least = ceil_div(self.settings.profile.item_elements, self._row_cost)
        return named("part_size", maximum(fair, least, self.piece * 2))

    @property
    def parts(self) -> Value:
        return named("parts", ceil_div(self.p.rows, self.share))

    @property
    def checks(self) -> Value:
        """Segments whose offsets one part checks."""
        return named("checks", ceil_div(self.p.segments, self.parts))

    @property
    def task_count(self) -> Value:
        return self.parts * self.tiles

    @property
    def task_elements(self) -> Value:
        return minimum(self.share, self.p.rows) * self._row_cost

    @property
    def longest_loop(self) -> Value:
        return maximum(self.p.rows + self.share, self.p.segments + self.parts, self.p.width)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        summaries = (array.read for array in self.summaries)
        return *self.sources, *summaries, *buffers_of((), (self.p.out,))


def _variants(keys: SoftmaxKeys, signature: Signature, settings: Settings) -> Iterator[Variant]:
    p = Softmax.from_keys(keys)
    yield empty_variant(equal(p.out.count, 0))
    for lanes, bare in segments.by_lanes(Rows(settings, p)):
        name, rows = bare.name, Rows(settings, p, lanes)
        pieces = [Pieces(settings, p, lanes).launch(f"{name}_pieces")] if rows.summaries else []
        variant = replace(bare, steps=(*pieces, rows.launch(name)), scratch=rows.summaries)
        if not is_baked(p.width):
            steps = *pieces, replace(rows, is_one_column=True).launch(f"one_{name}")
            serves = all_of(variant.serves, equal(p.width, lanes))
            why = "a row is one vector or value, which a strip would repeat"
            yield replace(variant, name=f"one_{name}", serves=serves, why=why, steps=steps)
        yield variant


SCHEDULER = Scheduler(_variants, (ITEMS_PER_CORE,), thread_work=2, work_choices=(1, 2, 4))
