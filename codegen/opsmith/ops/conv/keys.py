"""The keys of a convolution."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import PlainValidator, model_validator

from opsmith.errors import BadKeyError
from opsmith.ops.post_ops import PostOpList, parse_post_ops, post_op_summary
from opsmith.ops.windows.geometry import window_summary
from opsmith.ops.windows.keys import Entries, PositiveSizes, WindowKeys
from opsmith.spec import fields, forms
from opsmith.spec.fields import Flag, Sizes
from opsmith.spec.keys import Seen, check_arithmetic

_T = TypeVar("_T")


class ConvKeys(WindowKeys):
    EXTENT_KEYS: ClassVar[tuple[str, ...]] = ("shape", "weights_shape", "group")
    LEADING_WEIGHTS: ClassVar[str] = "outputs, channels in a group"

    weights_shape: Sizes = forms.key(..., "[outputs, channels per group, taps...]", forms.SIZES)
    group: Annotated[int | str, PlainValidator(lambda value: fields.parse_size(value, 1))] = (
        forms.key(1, "how many groups the channels form; may be a name", forms.SIZE)
    )
    layout: Annotated[str, fields.one_of("nchw", "nhwc")] = forms.key(
        "nchw", "the order of the dims of x and the output", forms.word("nchw", "nhwc")
    )
    bias: Flag = forms.key(False, "take a bias as the third input", forms.FLAG)
    post_ops: PostOpList = forms.key(
        (),
        "element-wise steps before the one rounding",
        forms.one_or_list({"type": ["object", "string"]}),
    )

    @model_validator(mode="after")
    def _has_a_window(self) -> Self:
        check_arithmetic(self.dtype, self.op, floats_only=True)
        if len(self.weights_shape) != len(self.extents):
            fix = f"give {len(self.extents)} extents: {self.LEADING_WEIGHTS}, then taps"
            raise BadKeyError("weights_shape", f"{self._shapes}, which differ in rank: {fix}")
        if 0 in self.taps:
            raise BadKeyError("weights_shape", f"{self._shapes}: give each axis at least one tap")
        return self

    @classmethod
    def shown_by(cls, op: str, arrays: Sequence[Seen], given: Mapping[str, Any]) -> dict[str, Any]:
        """The weights' shape is baked, since it decides the whole schedule."""
        operands = sum(bool(step.operand) for step in parse_post_ops(given.get("post_ops", ())))
        weights = arrays[min(1, len(arrays) - 1)]
        own = {"weights_shape": weights.shape, "bias": len(arrays) > 2 + operands}
        return super().shown_by(op, arrays, given) | own

    @property
    def _shapes(self) -> str:
        return both_shapes(self).format(*self.extents, *self.weights_shape)

    @property
    def is_channels_last(self) -> bool:
        return self.layout == "nhwc"

    @property
    def spatial_dims(self) -> range:
        rank = len(self.extents)
        return range(1, rank - 1) if self.is_channels_last else range(2, rank)

    @property
    def channels(self) -> int | str:
        """Of x."""
        return self.extents[-1 if self.is_channels_last else 1]

    def in_memory_order(self, batch: _T, channels: _T, spatial: Iterable[_T]) -> tuple[_T, ...]:
        return (batch, *spatial, channels) if self.is_channels_last else (batch, channels, *spatial)

    @property
    def taps(self) -> Entries:
        return self.weights_shape[2:]


class TransposedKeys(ConvKeys):
    EXTENT_KEYS: ClassVar[tuple[str, ...]] = (*ConvKeys.EXTENT_KEYS, "output_shape")
    LEADING_WEIGHTS: ClassVar[str] = "channels, outputs in a group"

    weights_shape: Sizes = forms.key(..., "[channels, outputs per group, taps...]", forms.SIZES)
    output_padding: Sizes = forms.key((0,), "more outputs at the end of each axis", forms.SIZES)
    output_shape: PositiveSizes | None = forms.key(
        None, "in place of pads: the output's spatial extents", forms.SIZES
    )

    @model_validator(mode="after")
    def _has_one_padding(self) -> Self:
        if self.output_shape is not None and any(pad != 0 for pad in self.pads):
            raise BadKeyError("pads", "they follow from output_shape: keep only one of the two")
        return self


def both_shapes(keys: ConvKeys) -> str:
    """The start of a message, with a {} for each extent of x and then of the weights."""
    x, weights = (", ".join(["{}"] * len(shape)) for shape in (keys.extents, keys.weights_shape))
    order = ", channels last," * keys.is_channels_last
    return f"x has shape [{x}]{order} and weights has shape [{weights}]"


def summary(keys: ConvKeys) -> str:
    groups = f" in {keys.group} groups" * (keys.group != 1)
    then = ", with a bias" * keys.bias + post_op_summary(keys.post_ops)
    layout = ", channels last" * keys.is_channels_last
    return f"{keys.op}{groups}{layout}, {window_summary(keys, keys.taps)}{then}"
