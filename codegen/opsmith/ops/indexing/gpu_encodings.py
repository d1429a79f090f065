"""How atomics hold a scatter's totals: the Python side of gpu_encodings.mako."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from opsmith.dtypes import UINT32, UINT64
from opsmith.ops.indexing.scatter import Scatter
from opsmith.plan.code import Fold
from opsmith.plan.expr import Value, always

# How many updates one fixed-point cell can take and still be as good as a float32, by its tiers.
MOST_UPDATES = {1: 2**19, 2: 2**26}


@dataclass(frozen=True)
class Encoding:
    kind: Literal["plain", "ordered", "peak", "fixed"]
    fold: Fold
    tiers: int = 1  # totals for each cell

    @classmethod
    def plain(cls, scatter: Scatter) -> Encoding:
        return cls("plain", scatter.fold)

    @classmethod
    def in_table(cls, scatter: Scatter) -> Encoding:
        """The cheapest, where the totals need not be the output itself."""
        if scatter.takes_float_extremes:
            return cls("ordered", Fold(scatter.how, UINT32))
        return cls.plain(scatter)

    @classmethod
    def fixed(cls, updates: Value) -> Encoding:
        return cls("fixed", Fold("add", UINT64), 1 if always(updates <= MOST_UPDATES[1]) else 2)

    @property
    def bits(self) -> int:
        """Of an update in fixed point: all that its total has room for."""
        return 64 - MOST_UPDATES[self.tiers].bit_length()


PEAK = Encoding("peak", Fold("max", UINT32))
