"""PyTorch's ways to resize, as keys."""

from __future__ import annotations

from typing import Any, NamedTuple


class Form(NamedTuple):
    """One of the ops in `torch.ops.aten`."""

    name: str
    mode: str  # as `interpolate` names it
    dims: int
    antialias: bool = False

    @property
    def interpolates(self) -> bool:
        """Whether it takes `align_corners`."""
        return not self.mode.startswith("nearest")


FORMS = (
    *(Form(f"upsample_nearest{dims}d", "nearest", dims) for dims in (1, 2, 3)),
    *(Form(f"_upsample_nearest_exact{dims}d", "nearest-exact", dims) for dims in (1, 2, 3)),
    Form("upsample_linear1d", "linear", 1),
    Form("upsample_bilinear2d", "bilinear", 2),
    Form("upsample_trilinear3d", "trilinear", 3),
    Form("upsample_bicubic2d", "bicubic", 2),
    Form("_upsample_bilinear2d_aa", "bilinear", 2, antialias=True),
    Form("_upsample_bicubic2d_aa", "bicubic", 2, antialias=True),
)


def keys_of(mode: str, align_corners: bool, antialias: bool) -> dict[str, Any]:
    if mode.startswith("nearest"):
        how, rounding = (
            ("asymmetric", "floor") if mode == "nearest" else ("half_pixel", "round_prefer_ceil")
        )
        return {"mode": "nearest", "coordinate_transformation_mode": how, "nearest_mode": rounding}
    how = "align_corners" if align_corners else "half_pixel"
    keys: dict[str, Any] = {"mode": "linear", "coordinate_transformation_mode": how}
    if mode == "bicubic":
        keys |= {"mode": "cubic", "cubic_coeff_a": -0.5 if antialias else -0.75}
    return keys | ({"antialias": True, "exclude_outside": True} if antialias else {})
