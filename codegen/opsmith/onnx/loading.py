"""Opening a model, with its local functions inlined. Its large external tensors stay unread."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner

_MOST_NODES = 1_000_000


def subgraphs(node: Any) -> list[Any]:
    return [item.g for item in node.attribute if item.HasField("g")]


def every_node(nodes: Iterable[Any]) -> Iterator[Any]:
    """With those in subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from every_node(graph.node)


def attributes_of(node: Any) -> dict[str, Any]:
    def value_of(item: Any) -> Any:
        value = (
            onnx.helper.get_attribute_value(item) if item.type and not item.ref_attr_name else None
        )
        return value.decode(errors="replace").lower() if isinstance(value, bytes) else value

    return {item.name: value_of(item) for item in node.attribute}


def op_of(node: Any) -> str:
    """That of another domain is prefixed with it."""
    return str(node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}")


def opsets_of(model: Any) -> dict[str, int]:
    """By domain, which is "" for ONNX's own."""
    return {x.domain.removesuffix("ai.onnx"): x.version for x in model.opset_import}


def load(path: Path) -> Any:
    model = onnx.load_model(path, format="protobuf", load_external_data=False)
    if not (model.graph.node and model.opset_import):
        raise ValueError("it has no nodes, or no opset")
    return _inlined(model) if model.functions else model


def _inlined(model: Any) -> Any:
    functions = {(item.domain, item.name, item.overload): item for item in model.functions}

    def callees(nodes: Iterable[Any]) -> list[Any]:
        return [(node.domain, node.op_type, node.overload) for node in every_node(nodes)]

    # ONNX's inliner would never end on a cycle, or on functions that each call the next twice.
    calls = {name: callees(function.node) for name, function in functions.items()}
    sizes: dict[Any, int] = {}
    for name in TopologicalSorter(calls).static_order():
        sizes[name] = 1 + sum(map(sizes.__getitem__, calls.get(name, ())))
    if sum(sizes.get(name, 1) for name in callees(model.graph.node)) > _MOST_NODES:
        raise ValueError(f"its functions expand to over {_MOST_NODES:,} nodes")

    # It passes over a function of another opset, though a valid one means the same in the model's.
    versions = {item.domain: item.version for item in model.opset_import}
    for item in (item for function in model.functions for item in function.opset_import):
        item.version = versions.setdefault(item.domain, item.version)
    bodies = (model.graph.node, *(function.node for function in model.functions))
    for node in (node for body in bodies for node in every_node(body)):
        if function := functions.get((node.domain, node.op_type, node.overload)):
            given = {item.name for item in node.attribute}
            node.attribute.extend(x for x in function.attribute_proto if x.name not in given)
    return onnx.inliner.inline_local_functions(model)
