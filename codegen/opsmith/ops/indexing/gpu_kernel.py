"""What the `gpu` gathers and scatters share, where a thread has a few elements."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from opsmith.ops.indexing.problem import Problem
from opsmith.ops.launching import FlatKernel
from opsmith.plan.expr import Value


@dataclass(frozen=True)
class IndexingElements(FlatKernel):
    """By default an element is one that the indices pick."""

    p: Problem

    holds_offsets: ClassVar[bool] = False  # of several elements at once

    @property
    def count(self) -> Value:
        return self.p.count

    @property
    def needs_registers(self) -> bool:
        return super().needs_registers or (self.holds_offsets and self.p.has_costly_offsets)
