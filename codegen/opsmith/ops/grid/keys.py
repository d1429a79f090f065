"""The keys of grid sample, which are ONNX's."""

from __future__ import annotations

from typing import Annotated, ClassVar, Self

from pydantic import model_validator

from opsmith.errors import BadKeyError
from opsmith.ops.images import AXIS_NAMES, EXTENT_NAMES, MODE, MODES, ImageKeys
from opsmith.spec import fields, forms
from opsmith.spec.fields import Flag, Sizes
from opsmith.spec.keys import check_arithmetic

# Both are in the order of PyTorch's numbers.
PADDINGS, TORCH_MODES = ("zeros", "border", "reflection"), ("linear", "nearest", "cubic")


class GridKeys(ImageKeys):
    EXTENT_KEYS: ClassVar[tuple[str, ...]] = ("shape", "grid_shape")

    grid_shape: Sizes | None = forms.key(
        None, "the grid's extents, or only its spatial ones; by default, run-time", forms.SIZES
    )
    mode: Annotated[str, MODE] = forms.key(
        "linear", "how points are interpolated", forms.word(*MODES)
    )
    padding_mode: Annotated[str, fields.one_of(*PADDINGS)] = forms.key(
        "zeros", "what lies outside the image", forms.word(*PADDINGS)
    )
    align_corners: Flag = forms.key(
        False, "-1 and 1 are the centres of the outermost points, and not their edges", forms.FLAG
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_arithmetic(self.dtype, self.op, floats_only=True)
        self.check_dims(2)
        count = len(self.spatial_dims)
        if self.grid_shape is not None and len(self.grid_shape) not in (count, count + 2):
            raise BadKeyError(
                "grid_shape",
                f"the grid is [batch, {count} spatial extents, {count}]: "
                f"give {count + 2} extents, not {len(self.grid_shape)}",
            )
        return self

    @property
    def grid_extents(self) -> tuple[int | str, ...]:
        count = len(self.spatial_dims)
        given = self.grid_shape or [f"grid_{EXTENT_NAMES[x]}" for x in AXIS_NAMES[-count:]]
        return (self.extents[0], *given, count) if len(given) == count else tuple(given)


def summary(keys: GridKeys) -> str:
    how = f"{keys.mode}, {keys.padding_mode} padding{', align_corners' * keys.align_corners}"
    return f"{keys.op} in {keys.layout}, {how}"
