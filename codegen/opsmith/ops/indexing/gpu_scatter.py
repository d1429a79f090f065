"""The contexts of templates/kernels/indexing/gpu_scatter.mako."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from opsmith.dtypes import DTYPES, INDEX, DType
from opsmith.ops.indexing.gpu_kernel import IndexingElements
from opsmith.ops.indexing.problem import Place
from opsmith.ops.indexing.scatter import Scatter
from opsmith.ops.launching import PACK_BYTES
from opsmith.plan.code import ELEMENT, TASK, Pack
from opsmith.plan.expr import Value, any_of, ceil_div, named
from opsmith.plan.model import IN_PLACE, Buffer, Launch, Scratch
from opsmith.plan.walk import Walk, walk


@dataclass(frozen=True)
class Scattering(IndexingElements):
    scatter: Scatter

    @property
    def pack(self) -> Pack:
        s = self.scatter
        return Pack(s.dtype, self.p.pack_size, is_opaque=s.replaces and not s.converted)


@dataclass(frozen=True)
class Copy(Scattering):
    template: ClassVar[str] = "indexing/gpu_scatter.mako:copy"

    @property
    def work(self) -> int:
        return min(super().work * {1: 4, PACK_BYTES: 1}.get(self.pack.bytes, 2), 64)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        """It is never launched in place."""
        return tuple(replace(end, aliased=False) for end in self.scatter.ends)

    @property
    def count(self) -> Value:
        return self.p.whole.size

    def start(self, covered: Value = False) -> Launch:
        """Its launch, but not where a later kernel writes every output, or they are in place."""
        has_data = self.scatter.has_data
        return self.launch(self.p.copy_name(has_data), any_of(covered, has_data and IN_PLACE))


@dataclass(frozen=True)
class Few(Scattering):
    template: ClassVar[str] = "indexing/gpu_scatter.mako:few"
    work = 1

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.scatter.updates, self.scatter.out, *self.p.index_buffers


@dataclass(frozen=True)
class Store(Scattering):
    template: ClassVar[str] = "indexing/gpu_scatter.mako:store_updates"
    holds_offsets: ClassVar[bool] = True
    is_claimed: bool = False
    is_raced: bool = False

    @property
    def winners(self) -> Scratch:
        """For each destination, the last position that holds its index."""
        return Scratch("winners", INDEX, self.p.destinations)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        out = Buffer("out", self.scatter.dtype, written=True, raced=self.is_raced)
        claims = [self.winners.read]
        return self.scatter.updates, *claims * self.is_claimed, out, *self.p.index_buffers


@dataclass(frozen=True)
class Latest(Store):
    template: ClassVar[str] = "indexing/gpu_scatter.mako:latest"

    @property
    def _tiles(self) -> Value:
        return named("tiles", ceil_div(self.p.slice_size, self.group * self.work))

    @property
    def at(self) -> Walk:
        return walk(TASK, ("entries", self.p.entries), ("tiles", self._tiles))

    @property
    def groups(self) -> Value:
        return self.p.entries * self._tiles


@dataclass(frozen=True)
class Unique(Store):
    template: ClassVar[str] = "indexing/gpu_scatter.mako:unique"


@dataclass(frozen=True)
class Quantise(Store):
    """An element is a block."""

    template: ClassVar[str] = "indexing/gpu_quantising.mako:quantise_updates"
    work = 1
    needs_registers = True
    loaded: int = 1  # updates in a pack

    @property
    def pack(self) -> Pack:
        return Pack(self.scatter.update_dtype, self.loaded)

    @property
    def word(self) -> DType:
        assert self.p.quantised
        return DTYPES[f"uint{8 * self.p.quantised.alignment}"]

    @property
    def group(self) -> int:
        """Its blocks must fit its memory."""
        assert self.p.quantised
        profile, words = self.settings.profile, self.p.quantised.format.unit_bytes // self.word.size
        room = profile.local_bytes // (words * profile.held_bytes(self.word) + 8)
        return min(super().group, 256, 1 << room.bit_length() - 1)

    @property
    def _blocks(self) -> Value:
        assert self.p.quantised
        return named("blocks", self.p.inner.size // self.p.quantised.format.values)

    @property
    def count(self) -> Value:
        return named("count", self.p.outer.size * self.p.positions.size * self._blocks)

    @property
    def at(self) -> Walk:
        return walk(ELEMENT, self.p.outer, self.p.positions, ("blocks", self._blocks))

    @property
    def row(self) -> Place:
        return self.p.place_of(self.at)


@dataclass(frozen=True)
class Reset(Store):
    """An element is one index."""

    template: ClassVar[str] = "indexing/gpu_scatter.mako:reset"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.winners.write, *self.p.index_buffers

    @property
    def work(self) -> int:
        return super().work if self.p.by_element else 1

    @property
    def count(self) -> Value:
        return self.p.entries


@dataclass(frozen=True)
class Claim(Reset):
    template: ClassVar[str] = "indexing/gpu_scatter.mako:claim"
