"""The keys that place a window."""

from __future__ import annotations

from typing import Annotated, Self

from pydantic import PlainValidator, model_validator

from opsmith.errors import BadKeyError
from opsmith.spec import fields, forms
from opsmith.spec.fields import Sizes
from opsmith.spec.keys import KernelKeys

MAX_STEP = 2**48  # of a stride, dilation, pad or tap count, so that coordinates fit 64 bits

Entries = tuple[int | str, ...]
PositiveSizes = Annotated[
    Entries,
    PlainValidator(lambda value: fields.parse_list(value, lambda n: fields.parse_size(n, 1))),
]


class WindowKeys(KernelKeys):
    strides: PositiveSizes = forms.key((1,), "steps between windows", forms.SIZES)
    dilations: PositiveSizes = forms.key((1,), "steps between taps", forms.SIZES)
    pads: Sizes = forms.key((0,), "all beginnings, then all ends", forms.SIZES)
    auto_pad: Annotated[str, fields.one_of("notset", "same_upper", "same_lower", "valid")] = (
        forms.key(
            "notset", "in place of pads", forms.word("notset", "same_upper", "same_lower", "valid")
        )
    )

    @model_validator(mode="after")
    def _suits_the_rank(self) -> Self:
        count = len(self.spatial_dims)
        if not 1 <= count <= 3:
            rank = len(self.extents)
            raise BadKeyError(
                "rank" if self.shape is None else "shape",
                f"rank {rank} leaves {count} spatial dims beside the batch and the channels: "
                "there must be 1 to 3",
            )
        for key in (
            "kernel_shape",
            "output_shape",
            "output_padding",
            "strides",
            "dilations",
            "pads",
        ):
            given = getattr(self, key, None)
            if given is not None and len(given) not in (
                1,
                count,
                2 * count if key == "pads" else 1,
            ):
                fix = (
                    f"{2 * count} (all beginnings, then all ends), {count}"
                    if key == "pads"
                    else count
                )
                raise BadKeyError(key, f"there are {count} spatial dims: give {fix} values, or one")
            if any(isinstance(entry, int) and entry > MAX_STEP for entry in given or ()):
                raise BadKeyError(key, "a value is over the limit of 2^48: use a smaller one")
        if self.auto_pad != "notset" and any(pad != 0 for pad in self.pads):
            raise BadKeyError("pads", f"they conflict with auto_pad = {self.auto_pad}: keep one")
        return self

    @property
    def spatial_dims(self) -> range:
        return range(2, len(self.extents))

    def per_axis(self, entries: Entries) -> Entries:
        return entries * len(self.spatial_dims) if len(entries) == 1 else entries

    @property
    def pad_pairs(self) -> list[tuple[int | str, int | str]]:
        pads, count = self.per_axis(self.pads), len(self.spatial_dims)
        return list(zip(pads[:count], pads[-count:], strict=True))
