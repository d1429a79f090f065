"""The keys of gather and scatter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Self

from pydantic import PlainValidator, model_validator

from opsmith.dtypes import FLOAT_NAMES, DType
from opsmith.errors import BadKeyError
from opsmith.ops.family import wrap_axis
from opsmith.ops.index_keys import IndexKeys
from opsmith.ops.quantised.formats import FORMATS
from opsmith.ops.quantised.keys import BYTE, Quantised, QuantisedKeys, shown_if_quantised
from opsmith.spec import fields, forms
from opsmith.spec.fields import ElementType, Flag, Sizes
from opsmith.spec.keys import Seen, check_arithmetic, check_conversion

_REDUCTIONS = ("none", "add", "mul", "min", "max", "mean")


class IndexingKeys(IndexKeys):
    """An op's keys are of one way of indexing, `AxisKeys` or `TupleKeys`, and of one role."""

    EXTENT_KEYS: ClassVar[tuple[str, ...]] = ("shape", "indices_shape")

    indices_shape: Sizes | None = forms.key(None, "the indices' extents", forms.SIZES)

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

    @property
    def batch(self) -> int:
        """How many leading dims the data and the indices share."""
        return 0

    @property
    def rows(self) -> Quantised | None:
        return None

    @property
    def picked_dtype(self) -> DType:
        """Of a gather's output, of a scatter's updates, or of a gradient's `grad`."""
        return self.dtype

    @property
    def indexed_dtype(self) -> DType:
        """Of the tensor that the indices point into."""
        return self.dtype


_BatchDims = Annotated[int, fields.integer(0, fields.MAX_RANK - 1)]
_BATCH_DIMS = "leading dims that the data and the indices share"
_FLOATS = forms.word(*FLOAT_NAMES)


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


class SliceKeys(AxisKeys):
    batch_dims: _BatchDims = forms.key(0, _BATCH_DIMS, forms.WHOLE)

    @model_validator(mode="before")
    @classmethod
    def _axis_follows_the_batch(cls, given: Any) -> Any:
        with suppress(ValueError):  # which the key itself reports
            return {"axis": fields.parse_integer(given.get("batch_dims", 0), 0), **given}
        return given

    @model_validator(mode="after")
    def _batch_fits(self) -> Self:
        batch, shape = self.batch_dims, self.indices_shape
        is_known = isinstance(self.axis, int) and (self.max_rank is None or self.axis >= 0)
        if is_known and self.axis_in(self.max_rank or len(self.extents)) < batch:
            raise BadKeyError("axis", f"it is among the {batch} batch dims: use {batch} or more")
        if shape is not None and len(shape) < batch:
            message = f"the indices start with the data's {batch} batch dims"
            raise BadKeyError("indices_shape", f"{message}: give {batch} extents or more")
        return self

    @property
    def batch(self) -> int:
        return self.batch_dims

    def placing(self, rank: int, values: Mapping[str, Any]) -> dict[str, int]:
        return super().placing(rank, values) | {"batch_dims": self.batch_dims}


class RowKeys(QuantisedKeys, SliceKeys):
    """Slices, which may be of quantised rows."""

    @model_validator(mode="after")
    def _keeps_rows_whole(self) -> Self:
        last = len(self.extents) - 1
        if self.quantised and self.axis_in(last + 1) == last:
            fix = f"use an axis below {last}"
            raise BadKeyError("axis", f"quantised rows are indexed whole, not along them: {fix}")
        return self

    @classmethod
    def shown_by(cls, op: str, arrays: Sequence[Seen], given: Mapping[str, Any]) -> dict[str, Any]:
        return super().shown_by(op, arrays, given) | shown_if_quantised(given)


class TupleKeys(IndexingKeys):
    batch_dims: _BatchDims = forms.key(0, _BATCH_DIMS, forms.WHOLE)

    @property
    def batch(self) -> int:
        return self.batch_dims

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


class _ConvertingKeys(IndexingKeys):
    out_dtype: ElementType | None = forms.key(None, "of the output, if another float", _FLOATS)

    @model_validator(mode="after")
    def _converts_floats(self) -> Self:
        check_conversion("out_dtype", self.dtype, self.out_dtype)
        return self


class GatherKeys(_ConvertingKeys):
    @property
    def read_dtype(self) -> DType:
        """As the kernels take the data."""
        if self.rows:
            return BYTE
        return self.dtype.size_class if self.picked_dtype == self.dtype else self.dtype

    @property
    def picked_dtype(self) -> DType:
        return self.out_dtype or self.dtype

    def for_view(
        self, shapes: Sequence[Sequence[int]], values: Mapping[str, Any]
    ) -> dict[str, Any] | None:
        if self.views:
            return None
        rank = len(shapes[0])
        options = {key: getattr(self, key, None) for key in ("ignore_index", "quantised")}
        return {
            "name": self.name,
            "op": self.op,
            "rank": rank,
            "indices_shape": self.named_extents(shapes[1]),
            **self.placing(rank, values),
            "dtype": self.dtype.name,
            "out_dtype": self.picked_dtype.name,
            "index_dtype": self.index_dtype.name,
            **{key: value for key, value in options.items() if value is not None},
            "views": {"data": [f"step{dim}" for dim in range(rank)]},
        }


class UpdatingKeys(IndexingKeys):
    unique_indices: Flag = forms.key(
        False, "a promise that no two updates land in one place", forms.FLAG
    )


class GradientKeys(UpdatingKeys, _ConvertingKeys):
    @property
    def indexed_dtype(self) -> DType:
        return self.out_dtype or self.dtype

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
    updates_dtype: ElementType | None = forms.key(None, "of the updates, if another float", _FLOATS)

    @property
    def picked_dtype(self) -> DType:
        return self.updates_dtype or self.dtype

    @classmethod
    def shown_by(cls, op: str, arrays: Sequence[Seen], given: Mapping[str, Any]) -> dict[str, Any]:
        shown = super().shown_by(op, arrays, given)
        converts = {shown["dtype"], arrays[-1].dtype} <= {*FLOAT_NAMES}
        return shown | ({"updates_dtype": arrays[-1].dtype} if converts else {})

    @model_validator(mode="after")
    def _dtype_suits_reduction(self) -> Self:
        check_conversion("updates_dtype", self.dtype, self.updates_dtype)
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


class SliceGatherKeys(GatherKeys, RowKeys):
    pass


class SliceGradientKeys(GradientKeys, SliceKeys):
    pass


class SliceScatterKeys(ScatterKeys, RowKeys):
    @model_validator(mode="after")
    def _can_write_rows(self) -> Self:
        if self.rows and self.reduction != "none":
            raise BadKeyError("reduction", "quantised rows can only be replaced: use none")
        if self.rows and not self.rows.format.is_writable:
            written = ", ".join(name for name, each in FORMATS.items() if each.is_writable)
            raise BadKeyError("quantised", f"{self.quantised} can only be read: use {written}")
        return self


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
    if keys.batch:
        text += f" with batch_dims {keys.batch}"
    if keys.rows:
        text += f", of {keys.rows.format.name} rows"
    elif keys.picked_dtype != keys.indexed_dtype:
        text += ", converting"
    if keys.max_rank:
        text += f", up to rank {keys.max_rank}"
    if isinstance(keys, ScatterKeys) and keys.reduction != "none":
        text += f" with {keys.reduction}" + ("" if keys.include_self else " of the updates alone")
    if keys.deterministic and not isinstance(keys, GatherKeys):
        text += ", deterministic"
    if isinstance(keys, UpdatingKeys) and keys.unique_indices:
        text += ", for unique indices"
    if keys.ignore_index is not None:
        text += f", ignoring {keys.ignore_index}"
    return text
