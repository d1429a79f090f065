"""ONNX's gathers and scatters as keys."""

from typing import Any

from opsmith.ops.onnx_node import Node

_OPS = {
    "Gather": "gather",
    "GatherElements": "gather_elements",
    "GatherND": "gather_nd",
    "Scatter": "scatter_elements",
    "ScatterElements": "scatter_elements",
    "ScatterND": "scatter_nd",
}
OPS = tuple(_OPS)
ATTRIBUTES = ("axis", "batch_dims", "reduction")


def translate(node: Node) -> dict[str, Any]:
    shape, dtype = node.tensor(1)
    keys = {"op": _OPS[node.op], **node.main(), "indices_shape": shape, "index_dtype": dtype}
    if node.op.endswith("ND") and shape and isinstance(shape[-1], str):
        # Only a kernel of any rank takes the tuple's length at the call.
        keys["max_rank"] = len(keys.pop("shape"))
        del keys["indices_shape"]
    return keys | dict(node.attributes)
