"""The keys and tensors of im2col and col2im."""

from __future__ import annotations

from typing import Self

from pydantic import model_validator

from opsmith.ops.windows.geometry import Geometry, sliding, window_summary
from opsmith.ops.windows.keys import PositiveSizes, WindowKeys
from opsmith.plan.expr import Symbol, maximum
from opsmith.plan.model import Derivation, Signature, Tensor, size_of
from opsmith.spec import forms
from opsmith.spec.keys import check_arithmetic


class ColumnKeys(WindowKeys):
    kernel_shape: PositiveSizes = forms.key(..., "taps along each spatial axis", forms.SIZES)

    @model_validator(mode="after")
    def _can_add(self) -> Self:
        if self.op == "col2im":
            check_arithmetic(self.dtype, "col2im")
        return self


def geometry(keys: ColumnKeys) -> Geometry:
    return sliding(keys, keys.kernel_shape)


def summary(keys: ColumnKeys) -> str:
    return f"{keys.op}, {window_summary(keys, keys.kernel_shape)}"


def signature(keys: ColumnKeys) -> Signature:
    g, shape = geometry(keys), tuple(map(size_of, keys.extents))
    image = Tensor("image", keys.dtype, shape)
    columns = Tensor("columns", keys.dtype, (shape[0], shape[1] * g.taps, g.windows))
    if keys.op == "im2col":
        return Signature((image,), (columns,), g.parameters, g.requirements)
    # The columns show the channels only as a multiple of the taps.
    channels = shape[1]
    shown = isinstance(channels, Symbol) and keys.extents.count(keys.extents[1]) == 1
    shown &= all(item.symbol != channels for item in g.parameters)
    derivations = (
        (Derivation(channels, 0, 1, g.taps if isinstance(g.taps, int) else maximum(g.taps, 1)),)
        if shown and isinstance(channels, Symbol) and g.taps != 1
        else ()
    )
    return Signature((columns,), (image,), g.parameters, g.requirements, derivations=derivations)
