"""Finding the activation that follows a node, as post-ops."""

from __future__ import annotations

from typing import Any, NamedTuple

from opsmith.onnx.graph import Site
from opsmith.onnx.readers import Readers
from opsmith.ops.onnx_node import Node

_PLAIN = {"Relu": "relu", "Sigmoid": "sigmoid", "Tanh": "tanh", "HardSwish": "hard_swish"}


class Fusion(NamedTuple):
    post_ops: list[dict[str, Any]]
    sites: list[Site]  # that they replace, in order


class Activations:
    def __init__(self, readers: Readers) -> None:
        self._readers = readers

    def after(self, site: Site) -> Fusion | None:
        readers = self._readers.of(site)
        if [x.node.op for x in readers] == ["Sigmoid", "Mul"]:
            is_silu = self._readers.of(readers[0]) == readers[1:]
            return Fusion([{"kind": "silu"}], readers) if is_silu else None
        steps = _post_ops(readers[0].node) if len(readers) == 1 else None
        return Fusion(steps, readers) if steps else None


def _post_ops(node: Node) -> list[dict[str, Any]] | None:
    given = node.attributes
    if node.op in _PLAIN:
        return [{"kind": _PLAIN[node.op]}]
    if node.op == "Gelu" and given.get("approximate", "none") == "none":
        return [{"kind": "gelu"}]
    if node.op == "LeakyRelu":
        return [{"kind": "leaky_relu", "alpha": given.get("alpha", 0.01)}]
    if node.op == "HardSigmoid":
        line = {"kind": "linear", "alpha": given.get("alpha", 0.2), "beta": given.get("beta", 0.5)}
        return [line, {"kind": "clip", "min": 0, "max": 1}]
    if node.op != "Clip":
        return None
    limits = {key: given[key] for key in ("min", "max") if key in given}
    for key, limit in zip(("min", "max"), node.inputs[1:], strict=False):
        if limit is not None:
            if limit.constant is None or limit.constant.size != 1:
                return None
            limits[key] = float(limit.constant.item())
    return [{"kind": "clip", **limits}]
