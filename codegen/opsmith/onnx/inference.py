"""The shapes that a model promises: only what follows from its inputs and its constants.

The shapes that it records for other values are often stale, so only their types are believed.
An extent is baked only where ONNX's inference, the node's kernel and other runtimes agree on it.
"""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from opsmith.onnx import constants, dtypes
from opsmith.onnx.disputes import rival_shapes
from opsmith.onnx.loading import attributes_of, every_node, op_of, opsets_of, subgraphs
from opsmith.onnx.nodes import node_of
from opsmith.onnx.shapes import Extents, common, extents_of, tensor_type
from opsmith.onnx.translating import kernel_result

# Before this opset, inference counts a last window that every runtime drops.
_POOLS_OPSET = 22
_SLIDING_POOLS = ("MaxPool", "AveragePool", "LpPool")


@dataclass(frozen=True)
class Scope:
    """What is known of the values that one graph's nodes can read."""

    graph: Any
    types: ChainMap[str, Any]
    values: ChainMap[str, Any]
    makers: ChainMap[str, str]  # the op that gives each
    tensors: ChainMap[str, Any]  # the constants of any size, unread


class Inference:
    def __init__(self, model: Any, folder: Path, dims: Mapping[str, int]) -> None:
        self._model, self._folder, self._dims = model, folder, dims
        self._opsets = opsets_of(model)
        nodes = list(every_node(model.graph.node))
        graphs = [model.graph, *(graph for node in nodes for graph in subgraphs(node))]
        self.declared = {
            item.name: item.type for x in graphs for item in (*x.value_info, *x.output, *x.input)
        }
        self._dtypes = {name: kind.tensor_type.elem_type for name, kind in self.declared.items()}
        self._input_dims = {n for item in model.graph.input for n in extents_of(item.type) or ()}
        self.disputed: set[str] = set()  # the values on whose shape runtimes disagree
        self._doubted: set[str] = set()  # those, and all that follow from them
        self.sites = self._infer_all()
        known = self._dtypes | {
            name: scope.types[name].tensor_type.elem_type
            for node, scope in self.sites
            for name in (*node.input, *node.output)
            if name in scope.types
        }
        known = {name: number for name, number in known.items() if number}
        self._dtypes = dtypes.spread(nodes, self._opsets, known)
        if self._dtypes != known:
            self.sites = self._infer_all()

    def _infer_all(self) -> list[tuple[Any, Scope]]:
        """Each node with its scope, in order."""
        graph = self._model.graph
        scope = Scope(graph, ChainMap(), ChainMap(), ChainMap(), ChainMap())
        scope.types.update({item.name: self._promised(item.type) for item in graph.input})
        return list(self._infer(scope))

    def _promised(self, kind: Any) -> Any:
        """Exporters write -1 or 0 for an extent that they do not know."""
        if (extents := extents_of(kind)) is None:
            return kind
        baked = [self._dims.get(n, n) if isinstance(n, str) else n or "" for n in extents]
        return tensor_type(kind.tensor_type.elem_type, baked)

    def _infer(self, scope: Scope) -> Iterator[tuple[Any, Scope]]:
        # From this version on, an initializer that is an input too is only that input's default.
        may_change = {x.name for x in scope.graph.input if self._model.ir_version >= 4}
        for tensor in (x for x in scope.graph.initializer if x.name not in may_change):
            self._fix(scope, tensor.name, tensor)
        for node in scope.graph.node:
            yield node, scope
            inner = [self._inner(scope, graph) for graph in subgraphs(node)]
            for each in inner:
                yield from self._infer(each)
            found = _through_branches(node, inner) if inner else self._results(node, scope)
            sources = [*node.input, *(x.name for each in inner for x in each.graph.output)]
            for name in filter(None, node.output):
                scope.makers[name] = op_of(node)
                if name in self.disputed or self._doubted.intersection(sources):
                    self._doubted.add(name)
                if (kind := self._completed(name, found.get(name))) is not None:
                    scope.types[name] = kind
            if node.output and not inner:
                self._fold(node, scope)

    def _fix(self, scope: Scope, name: str, tensor: Any) -> None:
        scope.types[name] = tensor_type(tensor.data_type, list(tensor.dims))
        scope.values[name] = constants.read(tensor, self._folder)
        scope.tensors[name] = tensor

    def _inner(self, outer: Scope, graph: Any) -> Scope:
        """A body's inputs may change their shapes on every turn."""
        known = outer.types, outer.values, outer.makers, outer.tensors
        scope = Scope(graph, *(each.new_child() for each in known))
        for item in graph.input:
            is_tensor = item.type.WhichOneof("value") in (None, "tensor_type")
            dtype = item.type.tensor_type.elem_type or self._dtypes.get(item.name, 0)
            scope.types[item.name] = tensor_type(dtype, None) if is_tensor else item.type
            scope.values[item.name], scope.makers[item.name] = None, ""
            scope.tensors[item.name] = None
        return scope

    def _results(self, node: Any, scope: Scope) -> dict[str, Any]:
        """The types of a node's outputs, by name."""
        found, seen = self._inferred(node, scope), node_of(node, scope.types, scope.values)
        own = kernel_result(seen)
        for name in filter(None, node.output):
            inferred = extents_of(found.get(name))
            if (expected := inferred if own is None else _named_like(own, inferred)) is None:
                continue
            agreed = common(expected, _filled(inferred, expected))
            for rival in rival_shapes(seen, expected):
                agreed = common(agreed, rival)
            if agreed != expected:
                self.disputed.add(name)
            dtype = found[name].tensor_type.elem_type if name in found else 0
            found[name] = tensor_type(dtype, agreed)
        return found

    def _inferred(self, node: Any, scope: Scope) -> dict[str, Any]:
        """As ONNX has them."""
        opsets = self._opsets
        if op_of(node) in _SLIDING_POOLS:
            opsets = {"": max(opsets.get("", 1), _POOLS_OPSET)}
        schema, names = dtypes.schema_of(node, opsets), list(filter(None, node.input))
        if schema is None or not all(name in scope.types for name in names):
            return {}
        whole = (name for name in names if constants.is_whole(scope.values.get(name)))
        data = {name: onnx.numpy_helper.from_array(scope.values[name]) for name in whole}
        types = {name: scope.types[name] for name in names}
        try:
            found: dict[str, Any] = onnx.shape_inference.infer_node_outputs(
                schema, node, types, data, opset_imports=self._model.opset_import
            )
        except Exception:  # the node is invalid, which is for a runtime to say
            return {}
        if op_of(node) == "Reshape" and len(names) == 2 and names[1] not in data:
            return found | _reshaped(node, scope)
        return found

    def _completed(self, name: str, kind: Any) -> Any:
        """With the type that other nodes show, and any extent that the user names."""
        if kind is not None and kind.WhichOneof("value") not in (None, "tensor_type"):
            return kind
        dtype = (kind is not None and kind.tensor_type.elem_type) or self._dtypes.get(name)
        extents, named = extents_of(kind), extents_of(self.declared.get(name)) or []
        if name in self._doubted:  # exporters give an input's names to extents that differ from it
            named = ["" if n in self._input_dims else n for n in named]
        if extents is None and self._dims.keys() & named:
            extents = [""] * len(named)
        if extents is not None and len(named) == len(extents):
            labels = (label if isinstance(label, str) else "" for label in named)
            pairs = zip(extents, labels, strict=True)
            extents = [n if isinstance(n, int) else self._dims.get(x, n or x) for n, x in pairs]
        return tensor_type(dtype, extents) if dtype else None

    def _fold(self, node: Any, scope: Scope) -> None:
        op, name = op_of(node), node.output[0]
        extents = extents_of(
            scope.types.get(node.input[0] if op == "Shape" and node.input else name)
        )
        if op == "Constant" and node.attribute and node.attribute[0].HasField("t"):
            self._fix(scope, name, node.attribute[0].t)
        elif extents is None:
            return
        elif op == "Shape":
            scope.values[name] = constants.of_shape(extents, attributes_of(node))
        elif math.prod(n if isinstance(n, int) else math.inf for n in extents) <= constants.SMALL:
            value = constants.fold(node, op, scope.values, self._opsets.get("", 1))
            # The reference slices as NumPy does, which is not always as runtimes do.
            scope.values[name] = value if value is not None and [*value.shape] == extents else None


def _named_like(own: Extents, inferred: Extents | None) -> Extents:
    """A kernel's result, with the names that inference carries over from the inputs."""
    if inferred is None or len(inferred) != len(own):
        return own
    pairs = zip(own, inferred, strict=True)
    return [name if n == "" and isinstance(name, str) else n for n, name in pairs]


def _filled(inferred: Extents | None, expected: Extents) -> Extents:
    """Where either has no number, inference does not object."""
    if inferred is None or len(inferred) != len(expected):
        return expected if inferred is None else inferred
    pairs = zip(inferred, expected, strict=True)
    return [a if isinstance(a, int) and isinstance(b, int) else b for a, b in pairs]


def _through_branches(node: Any, inner: Sequence[Scope]) -> dict[str, Any]:
    """What holds whichever branch is taken, or however often a body runs."""
    found = {}
    for place, name in enumerate(reversed(node.output), start=1):  # a Loop's body gives one more
        kinds: list[Any] = [
            x.types.get(x.graph.output[-place].name) for x in inner if place <= len(x.graph.output)
        ]
        if not kinds or None in kinds or not kinds[0].HasField("tensor_type"):
            continue
        extents = (
            common(extents_of(kinds[0]), extents_of(kinds[-1])) if op_of(node) == "If" else None
        )
        found[name] = tensor_type(kinds[0].tensor_type.elem_type, extents)
    return found


def _reshaped(node: Any, scope: Scope) -> dict[str, Any]:
    """By a shape of which only some extents are known."""
    if (shape := scope.values.get(node.input[1])) is None:
        return {}
    extents: Extents = [int(n) if n > 0 else "" for n in shape.reshape(-1)]
    return {node.output[0]: tensor_type(scope.types[node.input[0]].tensor_type.elem_type, extents)}
