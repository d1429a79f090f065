"""What the kernels of both schedules know of a segment op.

A long run would leave one core or one warp with most of the work. So the entries are first cut into
fixed pieces, and each piece that lies inside one run is summarised on its own. A run then merges
its pieces with the entries at its two ends. No cut depends on the device, and so no result does.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from opsmith.dtypes import INDEX, DType
from opsmith.ops.combining import Combiner
from opsmith.ops.launching import Launchable
from opsmith.ops.segments.problem import Segments
from opsmith.plan.code import Type
from opsmith.plan.expr import Value, named
from opsmith.plan.model import BAD_INDEX, Buffer, Scratch, buffers_of


@dataclass(frozen=True)
class SegmentKernel(Launchable):
    p: Segments

    @property
    def combiner(self) -> Combiner:
        return self.p.combiner

    @property
    def wide(self) -> Type:
        return Type(self.p.wide)

    @property
    def inputs(self) -> tuple[Buffer, ...]:
        return buffers_of(self.p.inputs, ())

    @property
    def results(self) -> tuple[Buffer, ...]:
        return buffers_of((), self.p.outputs)

    @property
    def out(self) -> Buffer:
        return self.results[0]

    @property
    def order(self) -> Scratch:
        """The entries, sorted by row."""
        return Scratch("order", INDEX, self.p.entries)

    @property
    def order_start(self) -> Value:
        return 0


@dataclass(frozen=True)
class Reducing(SegmentKernel):
    piece: ClassVar[int]  # entries

    @property
    def pieces(self) -> Value:
        return named("pieces", self.p.entries // self.piece) if self.p.has_offsets else 0

    @property
    def part_count(self) -> Value:
        return self.pieces

    @property
    def kept_fields(self) -> dict[str, DType]:
        """Of a piece's state."""
        return self.combiner.fields

    @property
    def partials(self) -> tuple[Scratch, ...]:
        count = named("partials", self.part_count * self.p.width)
        fields = self.kept_fields.items() if self.pieces != 0 else ()
        return tuple(Scratch(f"part_{name}", dtype, count) for name, dtype in fields)

    @property
    def holders(self) -> Scratch:
        """For each piece, the run that it lies inside, or -1 if it has no summary."""
        return Scratch("holders", INDEX, self.pieces)

    @property
    def summaries(self) -> tuple[Scratch, ...]:
        return (self.holders, *self.partials) if self.partials else ()

    @property
    def part_fields(self) -> dict[str, Buffer]:
        return dict(zip(self.kept_fields, (x.read for x in self.partials), strict=False))

    @property
    def bounds(self) -> Buffer:
        """Of the runs."""
        return self.p.starts.read if self.p.is_sorted else self.p.array("offsets")

    @property
    def bounds_step(self) -> Value:
        return 1 if self.p.is_sorted else self.p.step("offsets")

    @property
    def sources(self) -> tuple[Buffer, ...]:
        """All that the entries are read from."""
        p = self.p
        sorting = (self.order.read, p.starts.read) * p.is_sorted
        return *self.inputs, *(p.owners.read,) * p.is_by_data, *sorting, BAD_INDEX
