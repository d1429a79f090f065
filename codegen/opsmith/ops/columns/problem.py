"""The keys and tensors of im2col and col2im."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import model_validator

from opsmith.dtypes import FLOAT_NAMES, DType
from opsmith.ops.windows.geometry import Geometry, sliding, window_summary
from opsmith.ops.windows.keys import PositiveSizes, WindowKeys
from opsmith.plan.expr import Symbol, maximum
from opsmith.plan.model import Derivation, Signature, Tensor, size_of
from opsmith.spec import fields, forms
from opsmith.spec.fields import ElementType
from opsmith.spec.keys import check_arithmetic, check_conversion


class ColumnKeys(WindowKeys):
    kernel_shape: PositiveSizes = forms.key(..., "taps along each spatial axis", forms.SIZES)
    columns: Annotated[str, fields.one_of("taps", "patches")] = forms.key(
        "taps",
        "taps is [N, C * taps, windows], and patches [N, windows, C * taps]",
        forms.word("taps", "patches"),
    )

    @model_validator(mode="after")
    def _can_add(self) -> Self:
        if self.op == "col2im":
            check_arithmetic(self.dtype, "col2im")
        return self

    @property
    def has_patches(self) -> bool:
        return self.columns == "patches"

    @property
    def result_dtype(self) -> DType:
        return self.dtype


class UnfoldKeys(ColumnKeys):
    out_dtype: ElementType | None = forms.key(
        None, "of the columns, if it is another float type", forms.word(*FLOAT_NAMES)
    )

    @model_validator(mode="after")
    def _can_convert(self) -> Self:
        check_conversion("out_dtype", self.dtype, self.out_dtype)
        return self

    @property
    def result_dtype(self) -> DType:
        return self.out_dtype or self.dtype


def geometry(keys: ColumnKeys) -> Geometry:
    return sliding(keys, keys.kernel_shape)


def summary(keys: ColumnKeys) -> str:
    order = f" {'from' if keys.op == 'col2im' else 'into'} patches" * keys.has_patches
    rounding = f", as {keys.result_dtype}" * (keys.result_dtype != keys.dtype)
    return f"{keys.op}{order}, {window_summary(keys, keys.kernel_shape)}{rounding}"


def signature(keys: ColumnKeys) -> Signature:
    g, shape = geometry(keys), tuple(map(size_of, keys.extents))
    image = Tensor("image", keys.dtype, shape)
    entries = shape[1] * g.taps
    matrix = (g.windows, entries) if keys.has_patches else (entries, g.windows)
    columns = Tensor("columns", keys.result_dtype, (shape[0], *matrix))
    if keys.op == "im2col":
        return Signature((image,), (columns,), g.parameters, g.requirements)
    # The columns show the channels only as a multiple of the taps.
    channels = shape[1]
    shown = isinstance(channels, Symbol) and keys.extents.count(keys.extents[1]) == 1
    shown &= all(item.symbol != channels for item in g.parameters)
    taps = g.taps if isinstance(g.taps, int) else maximum(g.taps, 1)
    derivations = (
        (Derivation(channels, 0, 2 if keys.has_patches else 1, taps),)
        if shown and isinstance(channels, Symbol) and g.taps != 1
        else ()
    )
    return Signature((columns,), (image,), g.parameters, g.requirements, derivations=derivations)
