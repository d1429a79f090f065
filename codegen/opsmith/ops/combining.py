"""How values combine, for reductions, pools and scatters alike: start, step, merge and finish.

A block of inputs is summarised by the `folds`, each of which starts and then steps over it. The
summaries are states with some `fields`, which `merge`; the last one is turned into the result by
`finish`. The names of terms, merges and results are those of functions in
templates/kernels/combining.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from opsmith.dtypes import INDEX, INT64, UINT64, DType, arithmetic_type, comparison_type
from opsmith.plan.code import Fold, How, Record
from opsmith.plan.formula import Formula


class Limits(NamedTuple):
    """As powers of two. A sum from `low` to `high` has lost nothing, and can still be merged.

    A sum of squares outside them is inside once its inputs are multiplied or divided by `unit`.
    """

    tiny: int  # the least normal number
    low: int
    high: int
    unit: int


_LIMITS = {4: Limits(-126, -80, 90, 85), 8: Limits(-1022, -900, 960, 540)}


def can_leave_range(dtype: DType, power: float) -> bool:
    """Whether a sum of such powers can overflow or vanish, although its root would fit."""
    return power > (3 if dtype.name == "float16" else 1)


@dataclass(frozen=True)
class Combiner:
    """One fold of a term of each input."""

    dtype: DType
    how: How
    term: str = "itself"  # of terms.mako
    finish: str = "itself"  # of results.mako
    averages: bool = False  # `finish` is given the mean, and not the total
    power: float = 1
    rescales: bool = False  # where its squares leave the range, its inputs are taken again

    refuses_empty: ClassVar[bool] = False
    has_origin: ClassVar[bool] = False  # inputs are measured from the first, to keep their digits
    counts_inputs: ClassVar[bool] = False
    tracks_position: ClassVar[bool] = False
    is_costly: ClassVar[bool] = False  # a step takes long, so a CPU runs more at once
    # Of several folds, the number of the one whose arithmetic best hides a prefetch.
    longest_fold: ClassVar[int | None] = None

    @property
    def accumulator(self) -> DType:
        if self.how == "last":
            return self.dtype
        if self.how in ("min", "max"):
            return comparison_type(self.dtype)
        is_whole_mean = self.averages and not self.dtype.is_float
        return UINT64 if is_whole_mean else arithmetic_type(self.dtype)

    @property
    def fold(self) -> Fold:
        """The first."""
        return Fold(self.how, self.accumulator, self.dtype, self.term, power=self.power)

    @property
    def folds(self) -> tuple[Fold, ...]:
        return (self.fold,)

    @property
    def uses_inputs_twice(self) -> bool:
        return len(self.folds) > 1

    @property
    def answer(self) -> Fold:
        """The fold whose value `finish` takes."""
        return self.folds[-1]

    @property
    def merge(self) -> str:
        """Of merges.mako."""
        return "sums" if self.fold.needs_carry else "folds"

    @property
    def fields(self) -> dict[str, DType]:
        carry = {"carry": self.accumulator} if self.fold.needs_carry else {}
        return {self.fold.name: self.accumulator, **carry, **self._unit}

    @property
    def state(self) -> Record:
        return Record("partial", tuple(self.fields.items()))

    @property
    def _unit(self) -> dict[str, DType]:
        """The power of two in which a state's inputs were measured."""
        return {"unit": self.accumulator} if self.rescales else {}

    @property
    def limits(self) -> Limits:
        return _LIMITS[self.accumulator.size]

    @property
    def result_dtype(self) -> DType:
        return self.dtype

    def fold_of(self, field: str) -> Fold | None:
        return next((fold for fold in self.folds if fold.name == field), None)


@dataclass(frozen=True, kw_only=True)
class Own(Combiner):
    """By a user's expression."""

    formula: Formula
    identity: float

    is_costly: ClassVar[bool] = True

    @property
    def accumulator(self) -> DType:
        return self.formula.held

    @property
    def fold(self) -> Fold:
        return Fold("own", self.accumulator, identity=self.identity, formula=self.formula)

    @property
    def uses_inputs_twice(self) -> bool:
        return self.formula.repeats_an_argument


@dataclass(frozen=True)
class Position(Combiner):
    """Where the least or the greatest input is."""

    takes_last: bool = False  # of equal winners

    refuses_empty: ClassVar[bool] = True
    tracks_position: ClassVar[bool] = True
    longest_fold: ClassVar[int] = 0  # the other is mostly skipped
    merge = "positions"
    result_dtype = INT64

    @property
    def folds(self) -> tuple[Fold, ...]:
        tie: How = "max" if self.takes_last else "min"
        return self.fold, Fold(tie, INDEX, term="position_if_best", label="best_at")

    @property
    def fields(self) -> dict[str, DType]:
        return {"best": self.accumulator, "best_at": INDEX}


@dataclass(frozen=True)
class Moments(Combiner):
    """The squared distances of the inputs from their mean."""

    has_origin: ClassVar[bool] = True
    counts_inputs: ClassVar[bool] = True
    longest_fold: ClassVar[int] = 1
    merge = "moments"

    @property
    def folds(self) -> tuple[Fold, ...]:
        squares = replace(self.fold, term="squared_from_mean", label="squares")
        return replace(self.fold, term="from_origin"), squares

    @property
    def fields(self) -> dict[str, DType]:
        sums = dict.fromkeys(("mean", "mean_carry", "squares", "carry"), self.accumulator)
        return {**sums, "count": INDEX, **self._unit}


@dataclass(frozen=True)
class _ByPeak(Combiner):
    """A sum of terms that are measured against a peak, which the first fold finds."""

    is_costly: ClassVar[bool] = True

    @property
    def fields(self) -> dict[str, DType]:
        return dict.fromkeys(("peak", "total", "carry"), self.accumulator)


@dataclass(frozen=True)
class Exponentials(_ByPeak):
    """The sum of exp(input - peak), where the peak is about the greatest input."""

    longest_fold: ClassVar[int] = 1
    merge = "exponentials"

    @property
    def folds(self) -> tuple[Fold, ...]:
        return replace(self.fold, label="peak"), Fold("add", self.accumulator, term="below_peak")


@dataclass(frozen=True)
class Powers(_ByPeak):
    """The sum of (|input| / peak) ** power, which stays in range whatever the power."""

    merge = "powers"

    @property
    def fold(self) -> Fold:
        return Fold("max", self.accumulator, term="magnitude", label="peak", identity=0)

    @property
    def folds(self) -> tuple[Fold, ...]:
        return self.fold, Fold("add", self.accumulator, term="power_of_share")
