"""ONNX's gathers and scatters as keys."""

from typing import Any

from opsmith.ops.onnx_node import Node

OPS = ("Gather", "GatherElements", "Scatter", "ScatterElements")
ATTRIBUTES = ("axis", "reduction")


def translate(node: Node) -> dict[str, Any]:
    op = {"Gather": "gather", "GatherElements": "gather_elements"}.get(node.op, "scatter_elements")
    shape, dtype = node.tensor(1)
    return {
        "op": op,
        **node.main(),
        "indices_shape": shape,
        "index_dtype": dtype,
        **node.attributes,
    }
