"""The keys of gather and scatter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import PlainValidator, model_validator

from opsmith.dtypes import INT64
from opsmith.errors import BadKeyError
from opsmith.ops.family import wrap_axis
from opsmith.spec import fields, forms
from opsmith.spec.fields import ElementType, Flag, Sizes
from opsmith.spec.keys import Seen, StridedKeys, check_arithmetic

_REDUCTIONS = ("none", "add", "mul", "min", "max", "mean")


class IndexingKeys(StridedKeys):
    EXTENT_KEYS: ClassVar[tuple[str, ...]] = ("shape", "indices_shape")

    axis: Annotated[int | str, PlainValidator(lambda axis: fields.parse_size(axis, -(2**63)))] = (
        forms.key(0, "the indexed dim; with max_rank, may be a name", forms.SIZE)
    )
    indices_shape: Sizes | None = forms.key(None, "the indices' extents", forms.SIZES)
    index_dtype: ElementType = forms.key(
        INT64, "the indices' integer type", forms.one_or_list(forms.word("int64", "int32"))
    )

    @model_validator(mode="after")
    def _indices_are_integers(self) -> Self:
        if not self.index_dtype.is_integer:
            message = f"{self.index_dtype} is not an integer type: use int64, int32 or the like"
            raise BadKeyError("index_dtype", message)
        return self

    @model_validator(mode="after")
    def _axis_can_exist(self) -> Self:
        self.check_run_time_axes("axis", self.axis)
        rank = len(self.extents) if self.max_rank is None else self.max_rank
        wrap_axis("axis", self.axis if isinstance(self.axis, int) else 0, rank)
        return self

    @classmethod
    def shown_by(cls, op: str, arrays: Sequence[Seen], given: Mapping[str, Any]) -> dict[str, Any]:
        indices = arrays[min(1, len(arrays) - 1)]
        own = {"indices_shape": indices.names("i"), "index_dtype": indices.dtype}
        return super().shown_by(op, arrays, given) | own

    def axis_in(self, rank: int, sizes: Mapping[str, int] | None = None) -> int:
        """The axis counted from the start. `sizes` has its value if it is a name."""
        return (self.axis if isinstance(self.axis, int) else (sizes or {})[self.axis]) % rank

    @property
    def by_element(self) -> bool:
        """Whether each index picks one element, and not a whole slice."""
        return "elements" in self.op


class GatherKeys(IndexingKeys):
    def for_view(self, ranks: Sequence[int], values: Mapping[str, Any]) -> dict[str, Any] | None:
        if self.views:
            return None
        return {
            "name": self.name,
            "op": self.op,
            "rank": ranks[0],
            "indices_shape": [f"i{dim}" for dim in range(ranks[1])],
            "axis": self.axis_in(ranks[0], values),
            "dtype": self.dtype.name,
            "index_dtype": self.index_dtype.name,
            "views": {"data": [f"step{dim}" for dim in range(ranks[0])]},
        }


class GradientKeys(IndexingKeys):
    @model_validator(mode="after")
    def _takes_floats(self) -> Self:
        check_arithmetic(self.dtype, self.op, floats_only=True)
        return self


class ScatterKeys(IndexingKeys):
    reduction: Annotated[str, fields.one_of(*_REDUCTIONS)] = forms.key(
        "none",
        "how updates combine; a list makes a kernel for each",
        forms.one_or_list(forms.word(*_REDUCTIONS)),
    )
    include_self: Flag = forms.key(
        True, "whether the data takes part where an update lands", forms.FLAG
    )

    @model_validator(mode="after")
    def _dtype_suits_reduction(self) -> Self:
        if self.reduction != "none":
            orders = self.reduction in ("min", "max")
            check_arithmetic(self.dtype, f"reduction {self.reduction!r}", takes_bool=orders)
        return self


def summary(keys: IndexingKeys) -> str:
    axis = "a run-time axis" if isinstance(keys.axis, str) else f"axis {keys.axis}"
    text = f"{keys.op} along {axis}"
    if keys.max_rank:
        text += f", up to rank {keys.max_rank}"
    if isinstance(keys, ScatterKeys) and keys.reduction != "none":
        text += f" with {keys.reduction}" + ("" if keys.include_self else " of the updates alone")
    if keys.deterministic and not isinstance(keys, GatherKeys):
        text += ", deterministic"
    return text
