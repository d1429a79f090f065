"""ONNX's reductions as keys."""

from typing import Any

from opsmith.ops.onnx_node import Node
from opsmith.ops.reduce.reductions import REDUCTIONS

_NAMES = {
    f"Arg{name[3:].title()}"
    if name.startswith("arg")
    else f"Reduce{name.title().replace('_', '')}": name
    for name in REDUCTIONS
    if name not in ("var", "std")
}
OPS = tuple(_NAMES)
ATTRIBUTES = ("axis", "axes", "keepdims", "noop_with_empty_axes", "select_last_index")


def translate(node: Node) -> dict[str, Any]:
    attributes = dict(node.attributes)
    axes = [attributes.pop("axis", 0)] if node.op.startswith("Arg") else attributes.pop("axes", [])
    if node.has(1):  # an attribute, until opset 13 or 18
        axes = node.constant(1, "list of axes")
    explicit = attributes.pop("noop_with_empty_axes", 0) or axes
    keys = {"op": "reduce", "reduction": _NAMES[node.op], **node.main()}
    return keys | ({"axes": axes} if explicit else {}) | attributes
