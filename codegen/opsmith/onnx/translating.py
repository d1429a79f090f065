"""From a node to the keys of its kernel."""

from __future__ import annotations

from typing import Any

from opsmith.ops import FAMILIES
from opsmith.ops.onnx_node import Node, SkipError
from opsmith.spec import words

TRANSLATORS = {op: family.from_onnx for family in FAMILIES for op in family.from_onnx.OPS}


def translate(node: Node) -> dict[str, Any]:
    # An attribute must not pass for one of the keys that ONNX does not have.
    if foreign := node.attributes.keys() - {*TRANSLATORS[node.op].ATTRIBUTES}:
        raise SkipError(f"it has the unknown attribute {words.quote(min(map(str, foreign)))}")
    for name, value in node.attributes.items():
        numbers = value if isinstance(value, list) else [value]
        is_number = all(isinstance(item, int | float) for item in numbers)
        if not (isinstance(value, str) if name in ("auto_pad", "reduction") else is_number):
            raise SkipError(f"its attribute {words.quote(name)} has the wrong type")
    return TRANSLATORS[node.op].translate(node)
