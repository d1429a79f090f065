"""The keys of the pools."""

from __future__ import annotations

import math
from typing import Annotated, Self

from pydantic import PlainValidator, model_validator

from opsmith.errors import BadKeyError
from opsmith.ops.post_ops import PostOpList, post_op_summary
from opsmith.ops.windows.geometry import window_summary
from opsmith.ops.windows.keys import MAX_STEP, PositiveSizes, WindowKeys
from opsmith.spec import fields, forms
from opsmith.spec.fields import Flag
from opsmith.spec.keys import check_arithmetic

_BLOCKS = {"nchw8c": 8, "nchw16c": 16}


class PoolKeys(WindowKeys):
    kernel_shape: PositiveSizes | None = forms.key(
        None, "taps along each spatial axis", forms.SIZES
    )
    output_shape: PositiveSizes | None = forms.key(
        None, "in place of a window: adaptive pooling", forms.SIZES
    )
    ceil_mode: Flag = forms.key(False, "round the number of windows up", forms.FLAG)
    layout: Annotated[str, fields.one_of("nchw", "nhwc", *_BLOCKS)] = forms.key(
        "nchw", "the order of dims in memory", forms.word("nchw", "nhwc", "nchw8c", "nchw16c")
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_arithmetic(self.dtype, self.op, floats_only=self.op != "max_pool")
        if getattr(self, "post_ops", ()) and not self.dtype.is_float:
            raise BadKeyError("post_ops", f"they take floats only, not {self.dtype}: remove them")
        if self.output_shape is None and self.kernel_shape is None:
            raise BadKeyError("kernel_shape", "it is missing: give it, or give output_shape")
        if self.output_shape is not None:
            for key in ("kernel_shape", "strides", "dilations", "pads", "auto_pad", "ceil_mode"):
                value, default = getattr(self, key), type(self).model_fields[key].default
                if value != default and not (
                    default and isinstance(default, tuple) and {*value} == {*default}
                ):
                    raise BadKeyError("output_shape", f"it conflicts with {key}: keep one of them")
        block = _BLOCKS.get(self.layout)
        if (
            block
            and self.shape is not None
            and isinstance(self.shape[-1], int)
            and self.shape[-1] != block
        ):
            message = f"layout {self.layout} is [N, C/{block}, ..., {block}]"
            raise BadKeyError(
                "shape", f"{message}, so the last extent must be {block}, not {self.shape[-1]}"
            )
        return self

    @property
    def spatial_dims(self) -> range:
        return range(1 if self.layout == "nhwc" else 2, len(self.extents) - (self.layout != "nchw"))

    @property
    def block(self) -> int | None:
        return _BLOCKS.get(self.layout)


class ForwardKeys(PoolKeys):
    post_ops: PostOpList = forms.key(
        (),
        "element-wise steps before the one rounding",
        forms.one_or_list({"type": ["object", "string"]}),
    )


class MaxKeys(ForwardKeys):
    indices: Annotated[str, fields.one_of("none", "plane", "flat")] = forms.key(
        "none", "which indices of the maxima to return", forms.word("none", "plane", "flat")
    )
    storage_order: Annotated[int, fields.integer(0, 1)] = forms.key(
        0, "1 makes flat indices column-major", forms.FLAG
    )

    @model_validator(mode="after")
    def _orders_flat_indices(self) -> Self:
        if self.storage_order and self.indices == "plane":
            raise BadKeyError("storage_order", 'it conflicts with indices = "plane": use "flat"')
        return self


class AveragingKeys(PoolKeys):
    count_include_pad: Flag = forms.key(False, "an average counts the padding", forms.FLAG)
    divisor: Annotated[int | str, PlainValidator(lambda n: fields.parse_size(n, 1))] | None = (
        forms.key(None, "in place of each window's own count; may be a name", forms.SIZE)
    )

    @model_validator(mode="after")
    def _divides_a_window(self) -> Self:
        if self.divisor is not None and self.output_shape is not None:
            raise BadKeyError("divisor", "it conflicts with output_shape: keep one of them")
        if isinstance(self.divisor, int) and self.divisor > MAX_STEP:
            raise BadKeyError("divisor", "it is over the limit of 2^48: use a smaller one")
        return self


class AverageKeys(AveragingKeys, ForwardKeys):
    pass


class AverageGradientKeys(AveragingKeys):
    pass


def _parse_power(value: object) -> float:
    power = fields.parse_number(value)
    if not 0 < power < math.inf:
        raise ValueError(f"{power} is no norm: use a number above 0, or max_pool")
    return power


class LpKeys(ForwardKeys):
    p: Annotated[float, PlainValidator(_parse_power)] = forms.key(
        2.0, "the norm's power", {"type": "number", "exclusiveMinimum": 0}
    )


class MaxGradientKeys(PoolKeys):
    indices: Annotated[str, fields.one_of("plane")] = forms.key(
        "plane", "the form of the indices that it takes", forms.word("plane")
    )


class LpGradientKeys(PoolKeys):
    p: Annotated[float, PlainValidator(_parse_power)] = forms.key(
        2.0, "the norm's power", {"type": "number", "exclusiveMinimum": 0}
    )


def summary(keys: PoolKeys) -> str:
    if keys.kernel_shape is not None:
        window = window_summary(keys, keys.kernel_shape) + ", ceil_mode" * keys.ceil_mode
    else:
        window = f"adaptive to {'x'.join(map(str, keys.per_axis(keys.output_shape or ())))}"
    if isinstance(keys, AveragingKeys) and keys.divisor is not None:
        window += f", divided by {keys.divisor}"
    then = post_op_summary(getattr(keys, "post_ops", ()))
    return f"{keys.op} in {keys.layout}, {window}{then}"
