"""What a spec puts around a reduction: a map of its inputs, and a finish of its result."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith.dtypes import FLOAT32, DType
from opsmith.ops.combining import Combiner
from opsmith.plan.formula import Formula
from opsmith.plan.model import Buffer


@dataclass(frozen=True)
class Recipe:
    combiner: Combiner  # of what the map gives
    dtype: DType  # of the inputs
    out_dtype: DType
    operands: int = 0
    map: Formula | None = None
    finish: Formula | None = None

    @classmethod
    def plain(cls, combiner: Combiner) -> Recipe:
        return cls(combiner, combiner.dtype, combiner.result_dtype)

    @property
    def inputs(self) -> tuple[Buffer, ...]:
        return tuple(Buffer(name, self.dtype) for name in input_names(self.operands))

    @property
    def result_dtype(self) -> DType:
        """Of the reduction itself, before any finish."""
        dtype = self.combiner.result_dtype
        return FLOAT32 if dtype.is_half else dtype

    @property
    def is_plain(self) -> bool:
        return self == self.plain(self.combiner)


def input_names(operands: int) -> list[str]:
    """Ours, since the user's own never reach the source."""
    return ["x", *(f"operand{n}" for n in range(operands))]
