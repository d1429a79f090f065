"""Finding the types that inference loses at an unknown op, from the ops that come after it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import onnx


def schema_of(node: Any, opsets: Mapping[str, int]) -> Any:
    domain = "" if node.domain == "ai.onnx" else node.domain
    try:
        return onnx.defs.get_schema(node.op_type, opsets[domain], domain)
    except (KeyError, TypeError, onnx.defs.SchemaError):
        return None


def _alike(node: Any, schema: Any) -> Iterator[list[str | int]]:
    """Values that must have one type. That is among them, as a number, if only one is allowed."""
    groups: defaultdict[str, list[str | int]] = defaultdict(list)
    for names, formals in ((node.input, schema.inputs), (node.output, schema.outputs)):
        for position, name in enumerate(names if formals else ()):
            formal = formals[min(position, len(formals) - 1)]
            if (
                name
                and formal.is_homogeneous
                and all(x.startswith("tensor(") for x in formal.types)
            ):
                groups[formal.type_str].append(name)
                if len(formal.types) == 1:
                    only = min(formal.types).removeprefix("tensor(").removesuffix(")").upper()
                    groups[formal.type_str].append(onnx.TensorProto.DataType.Value(only))
    if node.op_type == "Identity":
        yield [*node.input, *node.output]
    yield from groups.values()


def spread(
    nodes: Iterable[Any], opsets: Mapping[str, int], known: Mapping[str, int]
) -> dict[str, int]:
    """ONNX's number for each value's element type."""
    groups_of: defaultdict[str | int, list[list[str | int]]] = defaultdict(list)
    for node in nodes:
        for group in _alike(node, schema) if (schema := schema_of(node, opsets)) else ():
            for member in group:
                groups_of[member].append(group)
    found: dict[str | int, int] = {x: x for x in groups_of if isinstance(x, int)}
    found.update(known.items())
    pending = list(found)
    while pending:
        source = pending.pop()
        for member in (x for group in groups_of[source] for x in group if x not in found):
            found[member] = found[source]
            pending.append(member)
    return {name: number for name, number in found.items() if isinstance(name, str)}
