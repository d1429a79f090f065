"""ONNX has no segment op."""

from __future__ import annotations

from typing import Any

from opsmith.ops.onnx_node import Node, SkipError

OPS: dict[str, str] = {}
ATTRIBUTES: tuple[str, ...] = ()


def translate(node: Node) -> dict[str, Any]:
    raise SkipError(f"{node.op} is no segment op")
