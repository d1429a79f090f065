"""What the kernels of both schedules know of a segment op.

A long run would leave one core or one warp with most of the work. So it is cut into parts, which
are summarised on their own and then merged. No cut depends on the device, and so no result does.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from opsmith.dtypes import INDEX, DType
from opsmith.ops.combining import Combiner
from opsmith.ops.launching import Launchable
from opsmith.ops.segments.problem import Segments
from opsmith.plan.expr import Value, named
from opsmith.plan.model import BAD_INDEX, Buffer, Scratch, Variant, buffers_of

# The entries, sorted by row. Each schedule's sort has scratch of its own size under this name.
_ORDER = Buffer("order", INDEX)


@dataclass(frozen=True)
class SegmentKernel(Launchable):
    p: Segments

    summarises: ClassVar[bool] = False  # it writes the pieces' summaries, and not the outputs

    @property
    def combiner(self) -> Combiner:
        return self.p.combiner

    @property
    def wide(self) -> DType:
        return self.combiner.accumulator

    @property
    def inputs(self) -> tuple[Buffer, ...]:
        p = self.p
        reads_lengths = p.counts_entries and not (self.summarises and p.is_forward)
        return *buffers_of(p.inputs, ()), *[p.lengths.read] * reads_lengths


@dataclass(frozen=True)
class Counting(SegmentKernel):
    """Finds how many entries each segment does not ignore: first in each piece, and then in all."""

    is_by_piece: bool = False
    piece: ClassVar[int] = 128

    @property
    def tallies(self) -> Scratch:
        return Scratch("tallies", INDEX, named("tally_count", self.p.entries // self.piece + 1))

    @property
    def items(self) -> Value:
        return self.tallies.count if self.is_by_piece else self.p.segments

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        p = self.p
        if self.is_by_piece:
            return p.array("indices"), self.tallies.write
        return p.array("offsets"), p.array("indices"), self.tallies.read, p.lengths.write

    def ahead_of(self, variant: Variant) -> Variant:
        if not self.p.counts_entries:
            return variant
        steps = replace(self, is_by_piece=True).launch("tally"), self.launch("count")
        scratch = *variant.scratch, self.tallies, self.p.lengths
        return replace(variant, steps=(*steps, *variant.steps), scratch=scratch)


@dataclass(frozen=True)
class Reducing(SegmentKernel):
    keeps_carry: ClassVar[bool] = True  # in a summary

    @property
    def kept_fields(self) -> dict[str, DType]:
        fields = self.combiner.fields.items()
        return {name: dtype for name, dtype in fields if self.keeps_carry or name != "carry"}

    @property
    def summary_count(self) -> Value:
        """Each is a row of states, for a part of one run."""
        return 0

    @property
    def summaries(self) -> tuple[Scratch, ...]:
        """The run that each is a part of, or -1; and then each member of their states."""
        count = named("partials", self.summary_count * self.p.width)
        members = (Scratch(f"part_{name}", kind, count) for name, kind in self.kept_fields.items())
        holders = Scratch("holders", INDEX, self.summary_count)
        return (holders, *members) if self.summary_count != 0 else ()

    @property
    def sources(self) -> tuple[Buffer, ...]:
        p = self.p
        labels = (p.owners.read,) * p.is_by_data + (_ORDER, p.starts.read) * p.is_sorted
        return *self.inputs, *labels, *[BAD_INDEX] * p.has("offsets")

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        if self.summarises:
            return *self.sources, *(array.write for array in self.summaries)
        outputs = buffers_of((), self.p.outputs)
        return *self.sources, *(array.read for array in self.summaries), *outputs
