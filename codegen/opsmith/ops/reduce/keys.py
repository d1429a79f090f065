"""The keys of reduce."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import PlainValidator, model_validator

from opsmith.errors import BadKeyError
from opsmith.ops.combining import Moments, Position
from opsmith.ops.family import wrap_axis
from opsmith.ops.reduce.reductions import REDUCTIONS
from opsmith.spec import fields, forms
from opsmith.spec.fields import Flag
from opsmith.spec.keys import StridedKeys, check_arithmetic

_REDUCTION = fields.one_of(
    *REDUCTIONS, add="sum", mul="prod", **{f"reduce_{name}": name for name in REDUCTIONS}
)


def _parse_axes(value: object) -> tuple[int, ...] | str:
    if isinstance(value, str):
        return str(fields.parse_size(value))
    return fields.parse_list(value, fields.parse_integer)


class ReduceKeys(StridedKeys):
    reduction: Annotated[str, _REDUCTION] = forms.key(
        ...,
        "what to compute; a list makes a kernel for each",
        forms.one_or_list(forms.word(*REDUCTIONS)),
    )
    axes: Annotated[tuple[int, ...] | str, PlainValidator(_parse_axes)] | None = forms.key(
        None, "the reduced dims, by default all; with max_rank, may be a name", forms.SIZES
    )
    keepdims: Flag = forms.key(True, "keep each reduced dim as 1", forms.FLAG)
    select_last_index: Flag = forms.key(False, "arg* picks the last of equal winners", forms.FLAG)
    correction: Annotated[int, fields.integer(0)] = forms.key(
        0, "var divides by n minus this", forms.WHOLE
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        reduction = REDUCTIONS[self.reduction]
        orders = self.reduction in ("min", "max")
        check_arithmetic(self.dtype, f"reduction {self.reduction!r}", reduction.floats_only, orders)
        if self.select_last_index and reduction.kind is not Position:
            raise BadKeyError("select_last_index", "only argmin and argmax take it: remove it")
        if self.correction and reduction.kind is not Moments:
            raise BadKeyError("correction", "only var and std take it: remove it")
        self.check_run_time_axes("axes", self.axes)
        if isinstance(self.axes, tuple):
            rank = len(self.extents) if self.max_rank is None else self.max_rank
            wrapped = [wrap_axis("axes", axis, rank) for axis in self.axes]
            if len(set(wrapped if self.max_rank is None else self.axes)) < len(self.axes):
                raise BadKeyError("axes", f"{list(self.axes)} has a repeated axis: give each once")
        return self


def summary(keys: ReduceKeys) -> str:
    if keys.axes is None or isinstance(keys.axes, str):
        axes = "all axes" if keys.axes is None else "run-time axes"
    else:
        axes = f"axes {list(keys.axes)}"
    return f"{keys.reduction} over {axes}" + f", up to rank {keys.max_rank}" * bool(keys.max_rank)
