"""The keys of gather and scatter."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import PlainValidator, model_validator

from opsmith.dtypes import INT64
from opsmith.errors import BadKeyError
from opsmith.spec import fields
from opsmith.spec.fields import ElementType, Flag, Sizes
from opsmith.spec.keys import StridedKeys, check_arithmetic

_REDUCTIONS = fields.one_of("none", "add", "mul", "min", "max", "mean")


class IndexingKeys(StridedKeys):
    axis: Annotated[int, PlainValidator(fields.parse_integer)] = 0
    indices_shape: Sizes | None = None
    index_dtype: ElementType = INT64

    @model_validator(mode="after")
    def _indices_are_integers(self) -> Self:
        if not self.index_dtype.is_integer:
            message = f"{self.index_dtype} is not an integer type: use int64, int32 or the like"
            raise BadKeyError("index_dtype", message)
        return self

    @property
    def by_element(self) -> bool:
        """Whether each index picks one element, and not a whole slice."""
        return "elements" in self.op


class GatherKeys(IndexingKeys):
    pass


class GradientKeys(IndexingKeys):
    @model_validator(mode="after")
    def _takes_floats(self) -> Self:
        check_arithmetic(self.dtype, self.op, floats_only=True)
        return self


class ScatterKeys(IndexingKeys):
    reduction: Annotated[str, _REDUCTIONS] = "none"
    include_self: Flag = True

    @model_validator(mode="after")
    def _dtype_suits_reduction(self) -> Self:
        if self.reduction != "none":
            orders = self.reduction in ("min", "max")
            check_arithmetic(self.dtype, f"reduction {self.reduction!r}", takes_bool=orders)
        return self


def summary(keys: IndexingKeys) -> str:
    text = f"{keys.op} along axis {keys.axis}"
    if isinstance(keys, ScatterKeys) and keys.reduction != "none":
        text += f" with {keys.reduction}" + ("" if keys.include_self else " of the updates alone")
    if keys.deterministic and not isinstance(keys, GatherKeys):
        text += ", deterministic"
    return text
