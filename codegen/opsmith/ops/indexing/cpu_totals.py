"""The context of templates/kernels/indexing/cpu_totals.mako: where a `cpu` scatter combines."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from opsmith.ops.indexing.cpu_kernel import IndexingTasks
from opsmith.ops.indexing.scatter import Scatter
from opsmith.ops.launching import LONGEST_PLAIN_SUM
from opsmith.plan.code import Piece
from opsmith.plan.expr import Value, all_of, never


class Arrays(NamedTuple):
    """What a kernel calls its running values."""

    totals: str
    carries: str
    hits: str


@dataclass(frozen=True)
class Totalling(IndexingTasks):
    """Has a total for each of its destinations; and where they matter, a carry and a count."""

    scatter: Scatter

    arrays: ClassVar[Arrays] = Arrays("totals", "carries", "hits")
    may_total_in_out: ClassVar[bool] = False  # where the scatter is stepwise
    longest_plain_sum: ClassVar[int] = LONGEST_PLAIN_SUM

    @property
    def by_slice(self) -> bool:
        """Whether a position has several columns, all with one index."""
        return self.p.inner.size != 1 and self.p.inner.stride("indices") == 0

    @property
    def may_be_long(self) -> Value:
        """Whether so many floats could land in one place that a plain sum would drift."""
        return all_of(self.scatter.fold.needs_carry, self.p.positions.size > LONGEST_PLAIN_SUM)

    @property
    def has_carries(self) -> bool:
        return not never(self.may_be_long)

    @property
    def rows(self) -> Piece:
        """The task's own."""
        return Piece(0, self.p.length)

    def slot(self, row: Value, column: Value) -> Value:
        """A destination's offset in the arrays."""
        return (row - self.rows.start) * self.columns + column
