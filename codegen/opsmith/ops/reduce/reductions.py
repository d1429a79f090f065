"""The reductions. A new one is a line in REDUCTIONS, and a line in the oracle to check it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from opsmith.dtypes import DType
from opsmith.ops.combining import Combiner, Exponentials, Moments, Position, can_leave_range
from opsmith.plan.code import How


@dataclass(frozen=True)
class Reduction:
    """A `Combiner` without its dtype."""

    how: How
    term: str = "itself"
    finish: str = "itself"
    averages: bool = False
    kind: type[Combiner] = Combiner
    floats_only: bool = False
    rescales: bool = False

    @property
    def looks_at_signs(self) -> bool:
        """Whether a negative integer that is taken as unsigned spoils even the low bits."""
        return self.how in ("min", "max") or self.averages or self.term == "magnitude"

    def of(self, dtype: DType, takes_last: bool = False) -> Combiner:
        if takes_last:
            return Position(dtype, self.how, takes_last=True)
        rescales = self.rescales and can_leave_range(dtype, 2)
        return self.kind(dtype, self.how, self.term, self.finish, self.averages, rescales=rescales)


_VARIANCE = Reduction("add", averages=True, kind=Moments, floats_only=True, rescales=True)
REDUCTIONS = {
    "sum": Reduction("add"),
    "mean": Reduction("add", averages=True),
    "prod": Reduction("mul"),
    "min": Reduction("min"),
    "max": Reduction("max"),
    "argmin": Reduction("min", kind=Position),
    "argmax": Reduction("max", kind=Position),
    "l1": Reduction("add", "magnitude"),
    "sum_square": Reduction("add", "square"),
    "l2": Reduction("add", "square", "square_root", floats_only=True, rescales=True),
    "log_sum": Reduction("add", finish="logarithm", floats_only=True),
    "log_sum_exp": Reduction("max", finish="above_peak", kind=Exponentials, floats_only=True),
    "var": _VARIANCE,
    "std": replace(_VARIANCE, finish="square_root"),
}
