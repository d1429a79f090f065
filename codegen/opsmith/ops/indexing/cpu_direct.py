"""The contexts of templates/kernels/indexing/cpu_direct.mako: updates that meet no other."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from opsmith.dtypes import INDEX
from opsmith.ops.indexing.cpu_kernel import Spans
from opsmith.ops.indexing.cpu_totals import Totalling
from opsmith.ops.launching import LINE
from opsmith.plan.code import Piece
from opsmith.plan.expr import Value, ceil_div, minimum, named
from opsmith.plan.model import Buffer, Scratch

_TASK_ELEMENTS = 8192


@dataclass(frozen=True)
class _Direct(Totalling):
    @property
    def winners(self) -> Scratch:
        """For each destination, the last position that holds its index. Only those are set."""
        return Scratch("winners", INDEX, self.p.destinations)


@dataclass(frozen=True)
class Claim(_Direct):
    template: ClassVar[str] = "indexing/cpu_direct.mako:claim"
    task_elements = 1  # of no account, with one task

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.winners.write, self.p.index_buffers[0]


@dataclass(frozen=True)
class Store(_Direct):
    """A task has a run of positions, and a tile of their columns."""

    template: ClassVar[str] = "indexing/cpu_direct.mako:store_updates"
    block: ClassVar[int] = _TASK_ELEMENTS
    is_claimed: bool = False

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        out, claims = Buffer("out", self.scatter.dtype, written=True), [self.winners.read]
        return self.scatter.updates, *claims * self.is_claimed, out, *self.p.index_buffers

    @property
    def fetches(self) -> Value:
        """Later slices of the output. Where long ones are only written, that delays the loads."""
        is_short = self.p.inner.size * self.scatter.dtype.size <= 2 * LINE
        return not self.p.quantised and (self.scatter.reads_data or is_short)

    @cached_property
    def chunk(self) -> Value:
        return named("chunk_size", _TASK_ELEMENTS // self.columns)

    @property
    def spans(self) -> Spans:
        chunks = named("chunks", ceil_div(self.p.positions.size, self.chunk))
        return self.p.outer, ("chunks", chunks), ("tiles", self.tiles)

    @property
    def run(self) -> Piece:
        return self.positions_of("chunks", self.chunk)

    @property
    def task_elements(self) -> Value:
        """Finding a row costs about as much as moving 8 elements, and quantising one as 4."""
        row = self.columns * (4 if self.p.quantised else 1) + 8
        return minimum(self.p.positions.size, self.chunk) * row

    @property
    def longest_loop(self) -> Value:
        return super().longest_loop + _TASK_ELEMENTS
