"""ONNX's pools as keys."""

from typing import Any

from opsmith.ops.onnx_node import Node, SkipError

_NAMES = {"MaxPool": "max_pool", "AveragePool": "avg_pool", "LpPool": "lp_pool"}
OPS = _NAMES | {f"Global{name}": op for name, op in _NAMES.items()}
ATTRIBUTES = (
    *("kernel_shape", "strides", "dilations", "pads", "auto_pad", "ceil_mode"),
    *("count_include_pad", "storage_order", "p"),
)


def translate(node: Node) -> dict[str, Any]:
    if not node.op.startswith("Global"):
        rank = node.spatial_count and node.spatial_count + 2
        indices = {"indices": "flat"} if node.output_count > 1 else {}
        return {"op": OPS[node.op], **node.main(rank), **node.attributes, **indices}
    if node.rank() in (3, 4, 5):
        return {"op": OPS[node.op], **node.main(), **node.attributes, "output_shape": 1}
    return _as_reduction(node)


def _as_reduction(node: Node) -> dict[str, Any]:
    """Only a reduction serves any rank."""
    norm = f"l{node.attributes.get('p', 2)}"
    keys = {
        "op": "reduce",
        "reduction": {"max_pool": "max", "avg_pool": "mean"}.get(OPS[node.op], norm),
    }
    if keys["reduction"] not in ("max", "mean", "l1", "l2"):
        raise SkipError("with this p, its input must be known to have 1 to 3 spatial dims")
    if (rank := node.rank()) is None:
        return keys | node.any_rank(0) | {"axes": "axes"}
    return keys | node.main() | {"axes": list(range(2, rank))}
