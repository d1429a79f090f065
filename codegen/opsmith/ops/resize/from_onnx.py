"""ONNX's Resize and Upsample as keys."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from opsmith.ops.onnx_node import Node, SkipError

OPS = {"Resize": "resize", "Upsample": "resize"}
_KEYS = (
    *("mode", "coordinate_transformation_mode", "nearest_mode"),
    *("cubic_coeff_a", "exclude_outside", "antialias"),
)
ATTRIBUTES = (*_KEYS, "axes", "keep_aspect_ratio_policy", "extrapolation_value", "scales")

Extent = int | str


def translate(node: Node) -> dict[str, Any]:
    keys = {key: node.attributes[key] for key in _KEYS if key in node.attributes}
    if keys.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise SkipError("it crops, with tf_crop_and_resize")
    shape = node.shape()
    if not 3 <= len(shape) <= 5:
        raise SkipError(f"its input has rank {len(shape)}, and not 1 to 3 spatial dims")
    axes = node.listed("axes") or list(range(len(shape)))
    if not all(isinstance(axis, int) and -len(shape) <= axis < len(shape) for axis in axes):
        raise SkipError(f"its axes {axes} are out of range")
    dims = [axis % len(shape) for axis in axes]
    is_old = len(node.inputs) <= 2  # Upsample, and the Resize of opset 10
    if is_old or not node.has(3) or node.numbers(3) == []:
        scales = _by_dim(_given_scales(node, 1 if is_old else 2), dims, [1.0] * len(shape))
        keys |= _old_rules(keys, scales) if is_old else {}
        extents = [_scaled(size, scale) for size, scale in zip(shape, scales, strict=True)]
    else:
        extents, scales = _from_sizes(node, shape, dims)
    return {"op": "resize", **node.main(), **_placed(shape, extents, scales), **keys}


def _by_dim(given: Sequence[Any], dims: Sequence[int], others: Sequence[Any]) -> list[Any]:
    if len(given) != len(dims):
        raise SkipError(f"it has {len(given)} scales or sizes for {len(dims)} axes")
    found = dict(zip(dims, given, strict=True))
    return [found.get(dim, other) for dim, other in enumerate(others)]


def _given_scales(node: Node, position: int) -> list[float]:
    given = node.listed("scales") or node.floats(position)
    if given is None:
        raise SkipError("its scales are computed at run time")
    if not all(0 < scale < math.inf for scale in given):
        raise SkipError(f"its scales {given} are not all positive")
    return list(map(_simplest, given))


def _simplest(scale: float) -> float:
    """A model's float32 is only near 0.6 or a third, which is what its runtime comes to."""
    simple = float(Fraction(scale).limit_denominator(1000))
    return simple if np.float32(simple) == np.float32(scale) else scale


def _old_rules(keys: dict[str, Any], scales: Sequence[float]) -> dict[str, Any]:
    """ONNX Runtime's, since those opsets did not say."""
    rules = {"coordinate_transformation_mode": "asymmetric"}
    if keys.get("mode", "nearest") != "nearest":
        return rules
    if min(scales) < 1 < max(scales):
        raise SkipError("it both grows and shrinks, which its opset rounds in different ways")
    return rules | {"nearest_mode": "ceil" if min(scales) < 1 else "floor"}


def _scaled(size: Extent, scale: float) -> Extent | None:
    if scale == 1:
        return size
    return int(np.float32(size) * np.float32(scale)) if isinstance(size, int) else None


def _from_sizes(
    node: Node, shape: Sequence[Extent], dims: Sequence[int]
) -> tuple[list[Any], list[Any]]:
    """The resized extents, and their scales where the coordinates follow those."""
    sizes, policy = node.numbers(3), node.attributes.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        # Sizes that arrive at run time are taken to keep the batch and the channels.
        names = [f"output_shape{dim - 2}" if dim >= 2 else shape[dim] for dim in dims]
        return _by_dim(sizes or names, dims, shape), [None] * len(shape)
    known = [size for dim in dims if isinstance(size := shape[dim], int) and size > 0]
    if sizes is None or not len(sizes) == len(known) == len(dims):
        raise SkipError("it keeps an aspect ratio that is known only at run time")
    scale = (min if policy == "not_larger" else max)(map(Fraction, sizes, known))
    extents = [math.floor(size * scale + Fraction(1, 2)) for size in known]
    scales = _by_dim([float(scale)] * len(dims), dims, [1.0] * len(shape))
    return _by_dim(extents, dims, shape), scales


def _placed(
    shape: Sequence[Extent], extents: Sequence[Any], scales: Sequence[Any]
) -> dict[str, Any]:
    """The layout, and what becomes of its spatial dims."""
    is_kept = [
        scale == 1 or (scale is None and extent == size)
        for size, extent, scale in zip(shape, extents, scales, strict=True)
    ]
    is_open = [scale is None and isinstance(n, str) for n, scale in zip(shape, scales, strict=True)]
    is_first = is_kept[1] or (is_open[1] and not is_kept[-1])  # the channels' dim
    if not ((is_kept[0] or is_open[0]) and (is_first or is_kept[-1])):
        raise SkipError("it resizes the batch or the channels")
    spatial = slice(2, None) if is_first else slice(1, -1)
    shape, extents, scales = shape[spatial], extents[spatial], scales[spatial]
    keys: dict[str, Any] = {"layout": "nchw" if is_first else "nhwc"}
    if None in extents:
        return keys | {"scales": scales}
    follows_extents = all(
        scale in (None, 1) or extent / Fraction(scale) == size
        for size, extent, scale in zip(shape, extents, scales, strict=True)
    )
    return keys | {"output_shape": extents} | ({} if follows_extents else {"scales": scales})
