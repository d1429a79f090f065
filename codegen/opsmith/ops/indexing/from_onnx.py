"""ONNX's gathers and scatters as keys."""

from typing import Any

from opsmith.ops.onnx_node import Node

OPS = {
    "Gather": "gather",
    "GatherElements": "gather_elements",
    "GatherND": "gather_nd",
    "Scatter": "scatter_elements",
    "ScatterElements": "scatter_elements",
    "ScatterND": "scatter_nd",
}
ATTRIBUTES = ("axis", "batch_dims", "reduction")


def translate(node: Node) -> dict[str, Any]:
    if node.attributes.get("reduction", "none") == "none":
        node = node.as_bits()
    keys = {"op": OPS[node.op], **_shapes(node), "index_dtype": node.dtype(1)}
    return keys | dict(node.attributes)


def _shapes(node: Node) -> dict[str, Any]:
    if not node.op.endswith("ND") and node.op != "Gather":  # the two ranks are one
        rank = node.rank(0) or node.rank(1)
        if rank is not None:
            return node.main(rank) | {"indices_shape": node.shape(1, rank)}
    if node.rank(0) is None or node.rank(1) is None:
        return node.any_rank(0, 1)
    shape = node.shape(1)
    if node.op.endswith("ND") and shape and isinstance(shape[-1], str):
        return node.any_rank(0, 1)  # only such a kernel takes the tuple's length at the call
    return node.main() | {"indices_shape": shape}
