"""The keys of resize, which are ONNX's."""

from __future__ import annotations

from fractions import Fraction
from typing import Annotated, ClassVar, Self

from pydantic import PlainValidator, model_validator

from opsmith.errors import BadKeyError
from opsmith.ops.images import MODE, MODES, ImageKeys
from opsmith.ops.post_ops import PostOpList, post_op_summary
from opsmith.ops.windows.keys import PositiveSizes
from opsmith.spec import fields, forms
from opsmith.spec.fields import Flag
from opsmith.spec.keys import check_arithmetic

TRANSFORMATIONS = (
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"),
    *("align_corners", "asymmetric", "tf_half_pixel_for_nn"),
)
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_MOST_SCALE = 2**20
_MOST_TERM = 2**26  # of a scale's fraction, which is then about as close as a double


def _parse_scale(value: object) -> float:
    scale = fields.parse_number(value)
    if scale <= 0:
        raise ValueError(f"a scale of {scale:g} leaves no points: each must be positive")
    if not 1 / _MOST_SCALE <= scale <= _MOST_SCALE:
        raise ValueError(f"a scale of {scale:g} is beyond the limits of 2^-20 and 2^20")
    return scale


def _parse_coefficient(value: object) -> float:
    if not -4 <= (number := fields.parse_number(value)) <= 4:
        raise ValueError(f"{number:g} is beyond the limits of -4 and 4: -0.75 and -0.5 are usual")
    return number


_Scales = Annotated[
    tuple[float, ...], PlainValidator(lambda value: fields.parse_list(value, _parse_scale))
]


class ResizeKeys(ImageKeys):
    EXTENT_KEYS: ClassVar[tuple[str, ...]] = ("shape", "output_shape")

    output_shape: PositiveSizes | None = forms.key(
        None, "the resized spatial extents; with scales, it may be left out", forms.SIZES
    )
    scales: _Scales | None = forms.key(
        None,
        "what the coordinates follow, in place of the ratio of the extents",
        forms.one_or_list({"type": "number", "exclusiveMinimum": 0}),
    )
    mode: Annotated[str, MODE] = forms.key(
        "nearest", "how points are interpolated", forms.word(*MODES)
    )
    coordinate_transformation_mode: Annotated[str, fields.one_of(*TRANSFORMATIONS)] = forms.key(
        "half_pixel", "where an output lies in the input", forms.word(*TRANSFORMATIONS)
    )
    nearest_mode: Annotated[str, fields.one_of(*ROUNDINGS)] = forms.key(
        "round_prefer_floor", "how nearest rounds a coordinate", forms.word(*ROUNDINGS)
    )
    cubic_coeff_a: Annotated[float, PlainValidator(_parse_coefficient)] = forms.key(
        -0.75, "the cubic filter's slope at 1", {"type": "number"}
    )
    exclude_outside: Flag = forms.key(
        False, "taps outside the image are dropped, and not moved to its edge", forms.FLAG
    )
    antialias: Flag = forms.key(False, "shrinking stretches the filter", forms.FLAG)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.op != "resize" or self.dtype.name != "uint8":
            user = "resize, but for uint8," if self.op == "resize" else self.op
            check_arithmetic(self.dtype, user, floats_only=True)
        self.check_dims(1)
        if self.output_shape is None and self.scales is None:
            raise BadKeyError("output_shape", "it is missing: give it, or give scales")
        count = len(self.spatial_dims)
        for key, given in (("output_shape", self.output_shape), ("scales", self.scales)):
            if given is not None and len(given) not in (1, count):
                raise BadKeyError(
                    key, f"there are {count} spatial dims: give {count} values, or one"
                )
        return self

    @property
    def given_extents(self) -> tuple[int | str | None, ...]:
        """Of the resized image, for each spatial dim."""
        given = self.output_shape or (None,)
        return given * (len(self.spatial_dims) // len(given))

    @property
    def ratios(self) -> tuple[Fraction | None, ...]:
        """Each spatial dim's scale. As a fraction, 0.6 is just 3/5."""
        ratios = [_as_fraction(scale) for scale in self.scales or ()] or [None]
        return tuple(ratios * (len(self.spatial_dims) // len(ratios)))


def _as_fraction(scale: float) -> Fraction | None:
    return Fraction(scale).limit_denominator(int(_MOST_TERM / max(scale, 1)))


class ForwardKeys(ResizeKeys):
    post_ops: PostOpList = forms.key(
        (),
        "element-wise steps before the one rounding",
        forms.one_or_list({"type": ["object", "string"]}),
    )

    @model_validator(mode="after")
    def _has_floats_to_step(self) -> Self:
        if self.post_ops and not self.dtype.is_float:
            raise BadKeyError("post_ops", f"they take floats only, not {self.dtype}: remove them")
        return self


def summary(keys: ResizeKeys) -> str:
    if keys.output_shape is None:
        target = f"by {'x'.join(f'{scale:g}' for scale in keys.scales or ())}"
    else:
        target = f"to [{', '.join(map(str, keys.given_extents))}]"
    how = f"{keys.mode}{' antialiased' * keys.antialias}, {keys.coordinate_transformation_mode}"
    then = post_op_summary(getattr(keys, "post_ops", ()))
    return f"{keys.op} in {keys.layout} {target}, {how}{then}"
