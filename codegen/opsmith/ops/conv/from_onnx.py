"""ONNX's Conv as keys."""

from typing import Any

from opsmith.ops.onnx_node import Node

OPS = ("Conv",)
ATTRIBUTES = ("kernel_shape", "strides", "dilations", "pads", "auto_pad", "group")


def translate(node: Node) -> dict[str, Any]:
    window = {key: value for key, value in node.attributes.items() if key != "kernel_shape"}
    weights, _ = node.tensor(1)
    return {"op": "conv", **node.main(), "weights_shape": weights, **window, "bias": node.has(2)}
