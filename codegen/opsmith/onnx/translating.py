"""From a node to the keys of its kernel, and to the shape that the kernel gives."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from opsmith.errors import BadKeyError, SpecError
from opsmith.ops import FAMILIES, FAMILY_OF, MODELS
from opsmith.ops.onnx_node import Node, SkipError
from opsmith.plan.expr import never
from opsmith.spec import words
from opsmith.spec.reader import Faults, parse_spec

TRANSLATORS = {op: family.from_onnx for family in FAMILIES for op in family.from_onnx.OPS}
_WORDS = (
    "auto_pad",
    "reduction",
    "mode",
    "padding_mode",
    "nearest_mode",
    "coordinate_transformation_mode",
    "keep_aspect_ratio_policy",
)  # the attributes that are text


def translate(node: Node) -> dict[str, Any]:
    # Exporters write an empty list or string for an attribute that they leave at its default.
    given = {name: value for name, value in node.attributes.items() if value not in ([], "")}
    node = replace(node, attributes=given)
    # An attribute must not pass for one of the keys that ONNX does not have.
    if foreign := node.attributes.keys() - {*TRANSLATORS[node.op].ATTRIBUTES}:
        raise SkipError(f"it has the unknown attribute {words.quote(min(map(str, foreign)))}")
    for name, value in node.attributes.items():
        numbers = value if isinstance(value, list) else [value]
        is_number = all(isinstance(item, int | float) for item in numbers)
        if not (isinstance(value, str) if name in _WORDS else is_number):
            raise SkipError(f"its attribute {words.quote(name)} has the wrong type")
    return TRANSLATORS[node.op].translate(node)


def kernel_result(node: Node) -> list[int | str] | None:
    """The shape of each result of the node's kernel, with "" for a run-time extent.

    None if it can have no kernel, or only one of any rank.
    """
    if node.op not in TRANSLATORS:
        return None
    try:
        table, faults = {"name": "node", **translate(node)}, Faults("spec")
        kernels = parse_spec({"kernel": [table]}, MODELS, faults).kernels
        faults.raise_any()
        signature = FAMILY_OF[table["op"]].signature(kernels[0])
    except (SkipError, SpecError, BadKeyError):
        return None
    if "max_rank" in table or any(never(item.condition) for item in signature.requirements):
        return None
    return [n if isinstance(n, int) else "" for n in signature.outputs[0].dims]
