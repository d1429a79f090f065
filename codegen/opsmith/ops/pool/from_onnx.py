"""ONNX's pools as keys."""

from typing import Any

from opsmith.ops.onnx_node import Node

_NAMES = {"MaxPool": "max_pool", "AveragePool": "avg_pool", "LpPool": "lp_pool"}
OPS = (*_NAMES, *(f"Global{name}" for name in _NAMES))
ATTRIBUTES = (
    *("kernel_shape", "strides", "dilations", "pads", "auto_pad", "ceil_mode"),
    *("count_include_pad", "storage_order", "p"),
)


def translate(node: Node) -> dict[str, Any]:
    keys = {"op": _NAMES[node.op.removeprefix("Global")], **node.main(), **node.attributes}
    if node.op.startswith("Global"):
        keys["output_shape"] = 1
    if node.output_count > 1:
        keys["indices"] = "flat"
    return keys
