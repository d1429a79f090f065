"""ONNX's Conv and ConvTranspose as keys."""

from typing import Any

from opsmith.ops.onnx_node import Node

OPS = ("Conv", "ConvTranspose")
ATTRIBUTES = (
    "kernel_shape",
    "strides",
    "dilations",
    "pads",
    "auto_pad",
    "group",
    "output_padding",
    "output_shape",
)


def translate(node: Node) -> dict[str, Any]:
    window = {key: value for key, value in node.attributes.items() if key != "kernel_shape"}
    weights, _ = node.tensor(1)
    if "output_shape" in window:  # which some exporters give whole, and which overrides the pads
        window["output_shape"] = window["output_shape"][2 - len(weights) :]
        window.pop("pads", None)
    op = "conv" if node.op == "Conv" else "conv_transpose"
    return {"op": op, **node.main(), "weights_shape": weights, **window, "bias": node.has(2)}
