"""How a scatter's updates combine with each other and with the data."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith.dtypes import INDEX
from opsmith.ops.combining import Combiner
from opsmith.ops.indexing.keys import IndexingKeys, ScatterKeys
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

    @classmethod
    def of(cls, keys: IndexingKeys) -> Scatter:
        if not isinstance(keys, ScatterKeys):
            return cls(keys.dtype, "add", has_data=False)
        if (how := _HOW[keys.reduction]) == "last":
            return cls(keys.dtype.size_class, how)
        averages = keys.reduction == "mean"
        return cls(keys.dtype, how, averages=averages, include_self=keys.include_self)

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
    def retries(self) -> bool:
        """Whether an atomic in a GPU group's own memory is a loop of compare-and-swap."""
        is_float_sum = self.accumulator.is_float and self.how == "add"
        return is_float_sum or self.how == "mul" or self.accumulator.size == 8

    @property
    def stepwise(self) -> bool:
        """Whether applying updates one by one to the stored type gives the right result."""
        return not self.counts and not (self.dtype.is_half and self.how in ("add", "mul"))

    @property
    def updates(self) -> Buffer:
        return Buffer("updates" if self.has_data else "grad", self.dtype)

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
