"""How a scatter's updates combine with each other and with the data."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith.dtypes import INDEX, UINT64, DType, arithmetic_type, comparison_type
from opsmith.ops.indexing.keys import IndexingKeys, ScatterKeys
from opsmith.plan.expr import Value
from opsmith.plan.model import Buffer, Scratch


@dataclass(frozen=True)
class Combiner:
    how: str  # none, add, mul, min or max
    dtype: DType  # as stored
    accumulator: DType
    mean: bool = False
    include_self: bool = True
    has_data: bool = True  # a gradient starts from zeros

    @classmethod
    def of(cls, keys: IndexingKeys) -> Combiner:
        dtype = keys.dtype
        if not isinstance(keys, ScatterKeys):
            return cls("add", dtype, arithmetic_type(dtype), has_data=False)
        how, include_self = keys.reduction, keys.include_self
        if how == "none":
            return cls(how, dtype.size_class, dtype.size_class)
        if how == "mean":
            wide = arithmetic_type(dtype) if dtype.is_float else UINT64
            return cls("add", dtype, wide, mean=True, include_self=include_self)
        wide = comparison_type(dtype) if how in ("min", "max") else arithmetic_type(dtype)
        return cls(how, dtype, wide, include_self=include_self)

    @property
    def counts(self) -> bool:
        """Whether the result depends on how many updates landed."""
        return self.mean or not self.include_self

    @property
    def stepwise(self) -> bool:
        """Whether applying updates one by one to the stored type gives the right result."""
        return not self.counts and not (self.dtype.is_half and self.how in ("add", "mul"))

    @property
    def updates_name(self) -> str:
        return "updates" if self.has_data else "grad"

    @property
    def updates(self) -> Buffer:
        return Buffer(self.updates_name, self.dtype)

    @property
    def ends(self) -> tuple[Buffer, ...]:
        """The data, if there is any, and the output, which may be the same memory."""
        out = Buffer("out", self.dtype, written=True, aliased=self.has_data)
        return (Buffer("data", self.dtype, aliased=True), out) if self.has_data else (out,)

    def tables(self, cells: Value) -> tuple[Scratch, ...]:
        """An accumulator for each cell, and a count of its updates where that matters."""
        totals = Scratch("totals", self.accumulator, cells)
        return (totals, Scratch("hits", INDEX, cells)) if self.counts else (totals,)
