"""ONNX's Col2Im as keys."""

import math
from typing import Any

from opsmith.ops.onnx_node import Node, SkipError

OPS = ("Col2Im",)
ATTRIBUTES = ("strides", "dilations", "pads")


def translate(node: Node) -> dict[str, Any]:
    (columns, dtype), image, block = (
        node.tensor(0),
        node.constant(1, "image shape"),
        node.constant(2, "block shape"),
    )
    if len(columns) != 3 or min(block, default=0) < 1:
        raise SkipError("its columns or its block have the wrong shape")
    channels = columns[1] // math.prod(block) if isinstance(columns[1], int) else "image_channels"
    shape = [columns[0], channels, *image]
    return {
        "op": "col2im",
        "shape": shape,
        "dtype": dtype,
        "kernel_shape": block,
        **node.attributes,
    }
