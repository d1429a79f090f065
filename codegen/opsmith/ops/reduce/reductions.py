"""The reductions. A new one is a line in REDUCTIONS, and a line in the oracle to check it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from opsmith.dtypes import INDEX, INT64, UINT64, DType, arithmetic_type, comparison_type


@dataclass(frozen=True)
class Reduction:
    """Combines a `term` of each input {x} by `how`, and gives a `result` of the {total} and {n}.

    A `kind` other than "fold" looks at each block of inputs a second time, while it is still in
    cache or in registers; templates/kernels/reduce/state.mako says how its blocks merge.
    """

    how: Literal["add", "mul", "min", "max"]
    term: str = "{x}"
    result: str = "{total}"
    kind: Literal["fold", "arg", "moments", "exponentials"] = "fold"
    floats_only: bool = False


REDUCTIONS = {
    "sum": Reduction("add"),
    "mean": Reduction("add", result="{mean}({total}, {n})"),
    "prod": Reduction("mul"),
    "min": Reduction("min"),
    "max": Reduction("max"),
    "argmin": Reduction("min", kind="arg"),
    "argmax": Reduction("max", kind="arg"),
    "l1": Reduction("add", term="{abs}({x})"),
    "sum_square": Reduction("add", term="{x} * {x}"),
    "l2": Reduction("add", "{x} * {x}", "{sqrt}({total})", floats_only=True),
    "log_sum": Reduction("add", result="{log}({total})", floats_only=True),
    # The peak's own term makes the total at least 1, unless the peak is not finite.
    "log_sum_exp": Reduction(
        "max", "{x}", "{peak} + {log}({total} > 1 ? {total} : 1)", "exponentials", True
    ),
    "var": Reduction("add", "{x}", "{mean}({total}, {n})", "moments", True),
    "std": Reduction("add", "{x}", "{sqrt}({mean}({total}, {n}))", "moments", True),
}


@dataclass(frozen=True)
class Reducer:
    """A reduction of one dtype."""

    reduction: Reduction
    dtype: DType
    last_index: bool = False

    def __str__(self) -> str:
        """Its part in a helper's name: none, since a file has only one."""
        return ""

    @property
    def accumulator(self) -> DType:
        if self.reduction.how in ("min", "max"):
            return comparison_type(self.dtype)
        is_mean = "{mean}" in self.reduction.result
        return UINT64 if is_mean and not self.dtype.is_float else arithmetic_type(self.dtype)

    @property
    def result_dtype(self) -> DType:
        return INT64 if self.reduction.kind == "arg" else self.dtype

    @property
    def compensated(self) -> bool:
        """Whether it is a sum of floats, which stalls if it is long and keeps no carry."""
        return self.reduction.kind == "fold" and self.reduction.how == "add" and self.dtype.is_float

    @property
    def counts_offsets(self) -> bool:
        """Whether its helpers differ between index widths."""
        return INDEX in self.fields.values()

    @property
    def fields(self) -> dict[str, DType]:
        """What is known of some of the inputs."""
        wide = self.accumulator
        return {
            "fold": {"total": wide, "carry": wide} if self.compensated else {"total": wide},
            "arg": {"peak": wide, "total": INDEX},
            "moments": {
                **dict.fromkeys(("mean", "mean_carry", "total", "carry"), wide),
                "count": INDEX,
            },
            "exponentials": {"peak": wide, "total": wide, "carry": wide},
        }[self.reduction.kind]
