"""The context of templates/kernels/pool/cpu_along.mako."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from opsmith.ops.launching import MIN_ITEM_ELEMENTS
from opsmith.ops.pool.cpu_forward import PoolTasks
from opsmith.plan.code import Piece
from opsmith.plan.expr import Value, all_of, any_of, ceil_div, clamp, equal, named

_MOST_LANES = 8  # more would leave most windows without a whole vector
_WINDOW_COST = 16  # of finding a window and folding its lanes, in elements


@dataclass(frozen=True)
class Along(PoolTasks):
    """A task is a few rows of windows, or a run of one row's."""

    template: ClassVar[str] = "pool/cpu_along.mako:along"
    carries: bool

    @property
    def lanes(self) -> int:
        return min(super().lanes, _MOST_LANES)

    @property
    def block(self) -> int:
        return self.lanes * 32

    @property
    def fits(self) -> Value:
        return all_of(self.p.channels == 1, equal(self.axis.dilation, 1))

    @property
    def is_short(self) -> Value:
        return self.p.is_short(self.p.g.axes[:-1], ceil_div(self.p.terms([self.axis]), self.block))

    @property
    def pays(self) -> Value:
        """Over pooling down and then along, which takes each window's points one at a time."""
        x, lines = self.axis, self.p.terms(self.p.g.axes[:-1])
        if x.adaptive:
            return any_of(x.size >= x.windows * _MOST_LANES * 3, equal(x.windows, 1))
        least = _MOST_LANES * (4 if self.p.tracks else 1)  # a maximum's place takes a second pass
        is_little_shared = lines * x.taps <= lines * x.stride + x.taps * self.lanes // 2
        is_wide = all_of(x.taps >= least, x.stride > 2, is_little_shared)
        return any_of(is_wide, all_of(equal(x.windows, 1), x.taps > 4))

    @property
    def may_join(self) -> Value:
        _, y, x = self.p.g.zyx
        return all_of(y.size != 1, x.adaptive or x.taps >= x.size, equal(y.dilation, 1))

    @property
    def _window_elements(self) -> Value:
        return named("window_elements", self.p.terms(self.p.g.axes) + _WINDOW_COST)

    @property
    def _chunk(self) -> Value:
        most = MIN_ITEM_ELEMENTS // self._window_elements
        return named("chunk_size", clamp(most, 1, self.axis.windows))

    @property
    def _rows(self) -> Value:
        most = MIN_ITEM_ELEMENTS // (self._window_elements * self.axis.windows)
        return named("band_size", clamp(most, 1, self.p.g.zyx[1].windows))

    @property
    def dims(self) -> list[tuple[str, Value]]:
        bands = named("bands", ceil_div(self.p.g.zyx[1].windows, self._rows))
        chunks = named("chunks", ceil_div(self.axis.windows, self._chunk))
        return [self.p.window_dims[0], ("bands", bands), ("chunks", chunks)]

    @property
    def task_elements(self) -> Value:
        return self._rows * self._chunk * self._window_elements

    @property
    def longest_loop(self) -> Value:
        return self.p.g.points

    @property
    def band(self) -> Piece:
        return Piece.of(("top", "rows"), self.at["bands"], self._rows, self.p.g.zyx[1].windows)

    @property
    def run(self) -> Piece:
        return Piece.of(("left", "size"), self.at["chunks"], self._chunk, self.axis.windows)
