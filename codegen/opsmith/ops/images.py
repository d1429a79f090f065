"""The keys that resize and grid sample share: an image, in either layout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, TypeVar

from opsmith.errors import BadKeyError
from opsmith.plan.dims import check_groups
from opsmith.spec import fields, forms
from opsmith.spec.keys import KernelKeys

T = TypeVar("T")
AXIS_NAMES = ("z", "y", "x")
EXTENT_NAMES = {"z": "depth", "y": "height", "x": "width"}
MODES = ("nearest", "linear", "cubic")
MODE = fields.one_of(*MODES, bilinear="linear", trilinear="linear", bicubic="cubic")


class ImageKeys(KernelKeys):
    layout: Annotated[str, fields.one_of("nchw", "nhwc")] = forms.key(
        "nchw", "the order of dims in memory", forms.word("nchw", "nhwc")
    )

    @property
    def spatial_dims(self) -> range:
        rank = len(self.extents)
        return range(1, rank - 1) if self.layout == "nhwc" else range(2, rank)

    @property
    def channel_dim(self) -> int:
        return -1 if self.layout == "nhwc" else 1

    def check_dims(self, least: int) -> None:
        rank, dims = len(self.extents), self.spatial_dims
        if not least <= len(dims) <= 3:
            raise BadKeyError(
                "rank" if self.shape is None else "shape",
                f"rank {rank} leaves {len(dims)} spatial dims beside the batch and the channels: "
                f"there must be {least} to 3",
            )
        others = "the batch or the channels"
        check_groups(
            self.coalesce, [f"spatial dim {n}" if n in dims else others for n in range(rank)]
        )

    def spatial(self, shape: Sequence[T]) -> tuple[T, ...]:
        return tuple(shape[dim] for dim in self.spatial_dims)

    def with_spatial(self, shape: Sequence[T], extents: Sequence[T]) -> tuple[T, ...]:
        dims = self.spatial_dims
        return *shape[: dims.start], *extents, *shape[dims.stop :]
