"""ONNX's reductions as keys."""

from typing import Any

from opsmith.ops.onnx_node import Node
from opsmith.ops.reduce.reductions import REDUCTIONS

REDUCTION_OF = {
    f"Arg{name[3:].title()}"
    if name.startswith("arg")
    else f"Reduce{name.title().replace('_', '')}": name
    for name in REDUCTIONS
    if name not in ("var", "std")
}
OPS = dict.fromkeys(REDUCTION_OF, "reduce")
ATTRIBUTES = ("axis", "axes", "keepdims", "noop_with_empty_axes", "select_last_index")


def translate(node: Node) -> dict[str, Any]:
    attributes = dict(node.attributes)
    axes = [attributes.pop("axis", 0)] if node.op.startswith("Arg") else attributes.pop("axes", [])
    if node.has(1):  # an attribute, until opset 13 or 18
        axes = "axes" if (numbers := node.numbers(1)) is None else numbers
    explicit = attributes.pop("noop_with_empty_axes", 0) or axes
    shape = node.any_rank(0) if node.rank() is None or axes == "axes" else node.main()
    keys = {"op": "reduce", "reduction": REDUCTION_OF[node.op], **shape}
    return keys | ({"axes": axes} if explicit else {}) | attributes
