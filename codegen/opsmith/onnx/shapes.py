"""Shapes as lists, and as ONNX's types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from onnx.helper import make_tensor_type_proto

Extents = list[int | str]  # "" where nothing is known


def extents_of(kind: Any) -> Extents | None:
    if kind is None or not kind.tensor_type.HasField("shape"):
        return None
    dims = kind.tensor_type.shape.dim
    return [
        x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else str(x.dim_param)
        for x in dims
    ]


def tensor_type(dtype: int, extents: Sequence[int | str] | None) -> Any:
    dims = None if extents is None else [None if n == "" else n for n in extents]
    return make_tensor_type_proto(dtype, dims)


def common(first: Extents | None, second: Extents | None) -> Extents | None:
    """What holds whichever of the two is the true shape."""
    if first is None or second is None or len(first) != len(second):
        return None
    return [a if a == b else "" for a, b in zip(first, second, strict=True)]
