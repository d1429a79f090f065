"""The keys of gather and scatter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import PlainValidator, model_validator

from opsmith.dtypes import INT64
from opsmith.errors import BadKeyError
from opsmith.ops.family import wrap_axis
from opsmith.spec import fields, forms
from opsmith.spec.fields import Flag, IndexType, Sizes
from opsmith.spec.keys import Seen, StridedKeys, check_arithmetic

_REDUCTIONS = ("none", "add", "mul", "min", "max", "mean")


class IndexingKeys(StridedKeys):
    """An op's keys are of one way of indexing, `AxisKeys` or `TupleKeys`, and of one role."""

    EXTENT_KEYS: ClassVar[tuple[str, ...]] = ("shape", "indices_shape")

    indices_shape: Sizes | None = forms.key(None, "the indices' extents", forms.SIZES)
    index_dtype: IndexType = forms.key(
        INT64, "the indices' integer type", forms.one_or_list(forms.word("int64", "int32"))
    )

    @classmethod
    def shown_by(cls, op: str, arrays: Sequence[Seen], given: Mapping[str, Any]) -> dict[str, Any]:
        indices = arrays[min(1, len(arrays) - 1)]
        own = {"indices_shape": cls.named_extents(indices.shape), "index_dtype": indices.dtype}
        return super().shown_by(op, arrays, given) | own

    @classmethod
    def named_extents(cls, indices: Sequence[int]) -> list[int | str]:
        """An `indices_shape` that serves these and all like them."""
        return [f"i{dim}" for dim in range(len(indices))]

    def placing(self, rank: int, values: Mapping[str, Any]) -> dict[str, int]:
        """The keys that say which dims are indexed, as numbers."""
        raise NotImplementedError

    @property
    def by_element(self) -> bool:
        """Whether each index picks one element, and not a whole slice."""
        return "elements" in self.op


class AxisKeys(IndexingKeys):
    axis: Annotated[int | str, PlainValidator(lambda axis: fields.parse_size(axis, -(2**63)))] = (
        forms.key(0, "the indexed dim; with max_rank, may be a name", forms.SIZE)
    )

    @model_validator(mode="after")
    def _axis_can_exist(self) -> Self:
        self.check_run_time_axes("axis", self.axis)
        rank = len(self.extents) if self.max_rank is None else self.max_rank
        wrap_axis("axis", self.axis if isinstance(self.axis, int) else 0, rank)
        return self

    def axis_in(self, rank: int, sizes: Mapping[str, int] | None = None) -> int:
        """The axis counted from the start. `sizes` has its value if it is a name."""
        return (self.axis if isinstance(self.axis, int) else (sizes or {})[self.axis]) % rank

    def placing(self, rank: int, values: Mapping[str, Any]) -> dict[str, int]:
        return {"axis": self.axis_in(rank, values)}


class TupleKeys(IndexingKeys):
    batch_dims: Annotated[int, fields.integer(0, fields.MAX_RANK - 1)] = forms.key(
        0, "leading dims that the data and the indices share", forms.WHOLE
    )

    @model_validator(mode="after")
    def _tuples_fit(self) -> Self:
        rank = len(self.extents) if self.max_rank is None else self.max_rank
        if self.batch_dims >= rank:
            raise BadKeyError("batch_dims", f"it leaves no dim of rank {rank} to index: lower it")
        if self.batch_dims and "indices" in self.views:
            raise BadKeyError("views", "with batch_dims the indices must be dense: remove theirs")
        if self.indices_shape is None:
            if self.max_rank is None:
                raise BadKeyError("indices_shape", 'it is missing: add one, as in ["count", 2]')
            return self
        shapes = f"the data has rank {rank} and the indices have shape {list(self.indices_shape)}"
        if len(self.indices_shape) <= self.batch_dims:
            raise BadKeyError("indices_shape", f"{shapes}: add a last extent, the tuple's length")
        length, most = self.indices_shape[-1], rank - self.batch_dims
        if not (isinstance(length, int) and 1 <= length <= most):
            fix = f"the last extent is the tuple's length, and must be a number from 1 to {most}"
            raise BadKeyError("indices_shape", f"{shapes}, but {fix}")
        return self

    @classmethod
    def named_extents(cls, indices: Sequence[int]) -> list[int | str]:
        return [*super().named_extents(indices[:-1]), *indices[-1:]]

    def placing(self, rank: int, values: Mapping[str, Any]) -> dict[str, int]:
        return {"batch_dims": self.batch_dims}


class GatherKeys(IndexingKeys):
    def for_view(
        self, shapes: Sequence[Sequence[int]], values: Mapping[str, Any]
    ) -> dict[str, Any] | None:
        if self.views:
            return None
        rank = len(shapes[0])
        return {
            "name": self.name,
            "op": self.op,
            "rank": rank,
            "indices_shape": self.named_extents(shapes[1]),
            **self.placing(rank, values),
            "dtype": self.dtype.name,
            "index_dtype": self.index_dtype.name,
            "views": {"data": [f"step{dim}" for dim in range(rank)]},
        }


class UpdatingKeys(IndexingKeys):
    unique_indices: Flag = forms.key(
        False, "a promise that no two updates land in one place", forms.FLAG
    )


class GradientKeys(UpdatingKeys):
    @model_validator(mode="after")
    def _takes_floats(self) -> Self:
        check_arithmetic(self.dtype, self.op, floats_only=True)
        return self


class ScatterKeys(UpdatingKeys):
    reduction: Annotated[str, fields.one_of(*_REDUCTIONS, sum="add", prod="mul")] = forms.key(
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


class AxisGatherKeys(GatherKeys, AxisKeys):
    pass


class AxisGradientKeys(GradientKeys, AxisKeys):
    pass


class AxisScatterKeys(ScatterKeys, AxisKeys):
    pass


class TupleGatherKeys(GatherKeys, TupleKeys):
    pass


class TupleGradientKeys(GradientKeys, TupleKeys):
    pass


class TupleScatterKeys(ScatterKeys, TupleKeys):
    pass


def summary(keys: IndexingKeys) -> str:
    text = keys.op
    if isinstance(keys, AxisKeys):
        text += " along " + (
            "a run-time axis" if isinstance(keys.axis, str) else f"axis {keys.axis}"
        )
    elif isinstance(keys, TupleKeys) and keys.batch_dims:
        text += f" with batch_dims {keys.batch_dims}"
    if keys.max_rank:
        text += f", up to rank {keys.max_rank}"
    if isinstance(keys, ScatterKeys) and keys.reduction != "none":
        text += f" with {keys.reduction}" + ("" if keys.include_self else " of the updates alone")
    if keys.deterministic and not isinstance(keys, GatherKeys):
        text += ", deterministic"
    if isinstance(keys, UpdatingKeys) and keys.unique_indices:
        text += ", for unique indices"
    return text
