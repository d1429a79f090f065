"""How a scatter's updates combine with each other and with the data."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith.dtypes import FLOAT32, INDEX, DType, arithmetic_type
from opsmith.ops.combining import Combiner
from opsmith.ops.indexing.keys import IndexingKeys, ScatterKeys
from opsmith.ops.quantised.keys import BYTE
from opsmith.plan.code import How
from opsmith.plan.expr import Value
from opsmith.plan.model import Buffer, Scratch

_HOW: dict[str, How] = {
    "none": "last",
    "add": "add",
    "mul": "mul",
    "min": "min",
    "max": "max",
    "mean": "add",
}


@dataclass(frozen=True)
class Scatter(Combiner):
    include_self: bool = True
    has_data: bool = True  # a gradient starts from zeros
    converted: DType | None = None  # the updates' type, if it is not the data's

    @classmethod
    def of(cls, keys: IndexingKeys) -> Scatter:
        dtype = BYTE if keys.rows else keys.indexed_dtype
        converted = None if keys.picked_dtype == dtype else keys.picked_dtype
        if not isinstance(keys, ScatterKeys):
            return cls(dtype, "add", has_data=False, converted=converted)
        if (how := _HOW[keys.reduction]) == "last":
            return cls(dtype if converted else dtype.size_class, how, converted=converted)
        averages, includes = keys.reduction == "mean", keys.include_self
        return cls(dtype, how, averages=averages, include_self=includes, converted=converted)

    @property
    def update_dtype(self) -> DType:
        return self.converted or self.dtype

    @property
    def widest(self) -> DType:
        """Of the data and the updates."""
        return max(self.dtype, self.update_dtype, key=lambda dtype: dtype.size)

    @property
    def accumulator(self) -> DType:
        is_wider = self.converted and not self.replaces
        return arithmetic_type(self.widest) if is_wider else super().accumulator

    @property
    def replaces(self) -> bool:
        return self.how == "last"

    @property
    def reads_data(self) -> bool:
        """Where an update lands."""
        return self.has_data and not self.replaces

    @property
    def counts(self) -> bool:
        """Whether the result depends on how many updates landed."""
        return self.averages or not self.include_self

    @property
    def needs_tables(self) -> bool:
        """For atomics. On a narrow type, one could touch bytes past the end of the output."""
        return self.counts or self.accumulator.size != self.dtype.size

    @property
    def takes_float_extremes(self) -> bool:
        """Of a kind that is ordered by its bits, zeros and NaNs too: so no order changes them."""
        return self.how in ("min", "max") and self.accumulator == FLOAT32

    @property
    def sums_floats(self) -> bool:
        """Of a kind that fixed point can hold."""
        return self.how == "add" and self.accumulator == FLOAT32

    @property
    def stepwise(self) -> bool:
        """Whether applying updates one by one to the stored type gives the right result."""
        is_narrower = self.dtype.is_float and self.dtype.size < self.accumulator.size
        return not self.counts and not (is_narrower and self.how in ("add", "mul"))

    @property
    def updates(self) -> Buffer:
        return Buffer("updates" if self.has_data else "grad", self.update_dtype)

    @property
    def out(self) -> Buffer:
        return Buffer("out", self.dtype, written=True, aliased=self.has_data)

    @property
    def ends(self) -> tuple[Buffer, ...]:
        """The data, if there is any, and the output, which may be the same memory."""
        data = Buffer("data", self.dtype, aliased=True)
        return (data, self.out) if self.has_data else (self.out,)

    def tables(self, cells: Value) -> tuple[Scratch, ...]:
        """An accumulator for each cell, and a count of its updates where that matters."""
        totals = Scratch("totals", self.accumulator, cells)
        return (totals, Scratch("hits", INDEX, cells)) if self.counts else (totals,)
