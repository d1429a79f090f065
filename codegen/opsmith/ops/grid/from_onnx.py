"""ONNX's GridSample as keys."""

from typing import Any

from opsmith.ops.onnx_node import Node, SkipError

OPS = {"GridSample": "grid_sample"}
ATTRIBUTES = ("mode", "padding_mode", "align_corners")


def translate(node: Node) -> dict[str, Any]:
    if node.dtype(1) != node.dtype():
        raise SkipError(f"its grid is {node.dtype(1)}, but its image {node.dtype()}")
    main = node.main(node.rank(1))
    grid = node.shape(1, len(main["shape"]))
    return {"op": "grid_sample", **main, "grid_shape": grid, **node.attributes}
