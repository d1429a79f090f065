"""ONNX's Conv and ConvTranspose as keys."""

from typing import Any

from opsmith.ops.onnx_node import Node

OPS = {"Conv": "conv", "ConvTranspose": "conv_transpose"}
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
    rank = node.rank(1) or node.rank(0) or (node.spatial_count and node.spatial_count + 2)
    main, weights, group = node.main(rank), node.shape(1, rank), window.get("group", 1)
    if len(taps := node.listed("kernel_shape")) == len(weights) - 2:
        weights[2:] = taps
    if len(weights) == len(main["shape"]) > 2 and isinstance(main["shape"][1], str):
        channels, groups = (weights[1], group) if node.op == "Conv" else (weights[0], 1)
        if isinstance(channels, int) and isinstance(groups, int):  # no other number would be valid
            main["shape"][1] = channels * groups
    if "output_shape" in window:  # which some exporters give whole, and which overrides the pads
        window["output_shape"] = node.listed("output_shape")[2 - len(weights) :]
        window.pop("pads", None)
    return {"op": OPS[node.op], **main, "weights_shape": weights, **window, "bias": node.has(2)}
