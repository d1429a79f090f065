"""A node as the families see it, from what is known of its inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from onnx import TensorProto

from opsmith.onnx.constants import is_whole
from opsmith.onnx.loading import attributes_of, op_of
from opsmith.onnx.shapes import extents_of
from opsmith.ops.onnx_node import Input, Node


def node_of(
    proto: Any,
    types: Mapping[str, Any],
    values: Mapping[str, Any],
    safe_name: Callable[[str], str] = lambda name: "",
) -> Node:
    """`safe_name` makes an identifier of a dim's name, or "" to have one made up."""
    inputs = [
        _input(types.get(name), values.get(name), safe_name) if name else None
        for name in proto.input
    ]
    return Node(op_of(proto), attributes_of(proto), _labelled(inputs), sum(map(bool, proto.output)))


def _input(kind: Any, value: Any, safe_name: Callable[[str], str]) -> Input:
    number, extents = kind is not None and kind.tensor_type.elem_type, extents_of(kind)
    return Input(
        extents and [safe_name(n) if isinstance(n, str) else n for n in extents],
        _dtype_name(number) if number else None,
        value if is_whole(value) else None,
    )


def _dtype_name(number: int) -> str:
    """Not NumPy's: older releases of onnx map the types that NumPy lacks to wider ones."""
    name = str(TensorProto.DataType.Name(number)).lower()
    return {"float": "float32", "double": "float64"}.get(name, name)


def _labelled(inputs: list[Input | None]) -> list[Input | None]:
    """No name comes twice, since exporters give one to extents that differ."""
    taken: set[int | str] = {""}
    for position, found in enumerate(inputs):
        if found is not None and found.shape is not None:
            shape = list(found.shape)
            for dim, extent in enumerate(shape):
                if isinstance(extent, str) and extent in taken:
                    shape[dim] = Node.unknown_extent(position, dim)
                taken.add(extent)
            inputs[position] = replace(found, shape=shape)
    return inputs
