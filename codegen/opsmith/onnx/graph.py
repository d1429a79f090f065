"""Reading an ONNX model's nodes, with inferred shapes. Every name in a model is untrusted text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from opsmith.errors import DeviceError, UsageError
from opsmith.ops.onnx_node import Input, Node
from opsmith.spec import fields, words

_SMALL = 64  # elements in a constant that could be a list of axes or a shape


class Graph:
    def __init__(self, path: Path, dims: Mapping[str, int]) -> None:
        try:
            import onnx
        except ImportError:
            raise DeviceError(
                'onnx is missing: run `pip install ".[onnx]"` in the checkout'
            ) from None
        self._onnx, self._safe_names = onnx, dict[str, str]()
        try:
            model = onnx.load_model(path, format="protobuf", load_external_data=False)
            if not (model.graph.node and model.opset_import):
                raise ValueError("it has no nodes, or no opset")
            self._declared = self._bake(model.graph, dims)
            self._graph = graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
            self._values = {
                item.name: self._typed(item.type)
                for item in (*graph.value_info, *graph.output, *graph.input)
            }
            self._values |= {name: self._fixed(tensor) for name, tensor in self._constants(graph)}
        except (OSError, UsageError):
            raise
        except Exception as error:  # protobuf and onnx each have their own
            reason = words.quote(str(error))
            raise UsageError(f"{path} is damaged or not an ONNX model: {reason}") from None

    def _bake(self, graph: Any, dims: Mapping[str, int]) -> set[str]:
        values = (*graph.input, *graph.value_info, *graph.output)
        named = [dim for item in values for dim in item.type.tensor_type.shape.dim if dim.dim_param]
        declared = {dim.dim_param for dim in named}
        for name in dims.keys() - declared:
            known = ", ".join(sorted(map(words.quote, declared))) or "none"
            raise UsageError(f"--dim: the model has no dim {name!r}; it has {known}")
        for dim in named:
            if dim.dim_param in dims:
                dim.dim_value = dims[dim.dim_param]
        return declared

    def _constants(self, graph: Any) -> Iterator[tuple[str, Any]]:
        yield from ((tensor.name, tensor) for tensor in graph.initializer)
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute and node.output:
                kind, value = (
                    node.attribute[0].name,
                    self._onnx.helper.get_attribute_value(node.attribute[0]),
                )
                if kind in ("value_int", "value_ints"):
                    dims, numbers = ([len(value)], value) if kind == "value_ints" else ([], [value])
                    value = self._onnx.helper.make_tensor(
                        "", self._onnx.TensorProto.INT64, dims, numbers
                    )
                if isinstance(value, self._onnx.TensorProto):
                    yield node.output[0], value

    def _dtype(self, number: int) -> str | None:
        return str(self._onnx.helper.tensor_dtype_to_np_dtype(number).name) if number else None

    def _fixed(self, tensor: Any) -> Input:
        is_list = len(tensor.dims) <= 1 and max(tensor.dims, default=1) <= _SMALL
        readable = is_list and tensor.data_location != tensor.EXTERNAL  # never open another file
        values = self._onnx.numpy_helper.to_array(tensor) if readable else None
        return Input(list(tensor.dims), self._dtype(tensor.data_type), values)

    def _typed(self, declared: Any) -> Input:
        tensor = declared.tensor_type
        shape = (
            [self._extent(dim) for dim in tensor.shape.dim] if tensor.HasField("shape") else None
        )
        return Input(shape, self._dtype(tensor.elem_type))

    def _extent(self, dim: Any) -> int | str:
        """A number, a safe form of the model's name, or "" where nothing is known."""
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return int(dim.dim_value)
        if dim.dim_param not in self._declared:
            return ""
        if dim.dim_param not in self._safe_names:
            name = re.sub(r"[^A-Za-z0-9]+", "_", str(dim.dim_param)).strip("_")[:40]
            while not _is_usable(name) or name in self._safe_names.values():
                name = f"dim_{name}" if len(name) < 48 else f"dim_{len(self._safe_names)}"
            self._safe_names[dim.dim_param] = name
        return self._safe_names[dim.dim_param]

    def nodes(self) -> Iterator[tuple[str, Node]]:
        """Each with its name. The op of another domain is prefixed with that."""
        for number, node in enumerate(self._graph.node):
            attributes = {}
            for item in node.attribute:
                value = (
                    self._onnx.helper.get_attribute_value(item)
                    if item.type and not item.ref_attr_name
                    else None
                )
                attributes[item.name] = (
                    value.decode(errors="replace").lower() if isinstance(value, bytes) else value
                )
            inputs = [
                self._input(name, position) if name else None
                for position, name in enumerate(node.input)
            ]
            op = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
            yield (
                str(node.name or f"{op} #{number}"),
                Node(str(op), attributes, inputs, sum(map(bool, node.output))),
            )

    def _input(self, name: str, position: int) -> Input:
        found = self._values.get(name, Input(None, None))
        if found.shape is None:
            return found
        shape = [
            f"{'di'[min(position, 1)]}{dim}" if n == "" else n for dim, n in enumerate(found.shape)
        ]
        return Input(shape, found.dtype, found.constant)


def _is_usable(name: str) -> bool:
    try:
        fields.parse_size(name)
    except ValueError:
        return False
    return not re.fullmatch(r"[di]\d+|image_channels", name)  # those stand for unknown extents
