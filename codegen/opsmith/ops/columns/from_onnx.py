"""ONNX's Col2Im as keys."""

import math
from typing import Any

from opsmith.ops.onnx_node import Node, SkipError

OPS = {"Col2Im": "col2im"}
ATTRIBUTES = ("strides", "dilations", "pads")


def translate(node: Node) -> dict[str, Any]:
    columns, count = node.shape(0, 3), _spatial_count(node)
    image, block = node.numbers(1), node.numbers(2)
    if len(columns) != 3 or min(block or [1]) < 1:
        raise SkipError("its columns or its block have the wrong shape")
    channels = (
        columns[1] // math.prod(block)
        if block and isinstance(columns[1], int)
        else "image_channels"
    )
    return {
        "op": "col2im",
        "shape": [columns[0], channels, *(image or (f"image_shape{n}" for n in range(count)))],
        "dtype": node.dtype(),
        "kernel_shape": block or [f"kernel_shape{n}" for n in range(count)],
        **node.attributes,
    }


def _spatial_count(node: Node) -> int:
    lengths = (n for position in (1, 2) for n in node.shape(position, 1))
    count = next((n for n in lengths if isinstance(n, int)), node.spatial_count)
    if count is None or not 1 <= count <= 3:
        raise SkipError("its image must be known to have 1 to 3 dims")
    return count
