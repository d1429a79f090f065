"""The small tensors whose values a model fixes: axes, shapes, and what is computed from them."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

SMALL = 64  # elements
UNKNOWN = -(2**62) - 1  # stands for a run-time extent in the value of a Shape

# These only move the elements of their first input, or for Concat of any, so some may be unknown.
_MOVING = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Concat", "Gather", "Slice"}
_COMPUTING = {
    *("Constant", "Cast", "Range", "ConstantOfShape", "Expand", "Tile", "Transpose", "Where"),
    *("Neg", "Abs", "Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Equal", "Less", "Greater"),
}


def is_whole(value: Any) -> bool:
    return value is not None and not (value.dtype == np.int64 and (value == UNKNOWN).any())


def read(tensor: Any, folder: Path) -> Any:
    """None if it is large, or in a file that is missing or outside the model's folder."""
    if not 0 <= math.prod(tensor.dims) <= SMALL:
        return None
    if tensor.data_location != tensor.EXTERNAL:
        return onnx.numpy_helper.to_array(tensor)
    try:
        onnx.external_data_helper.load_external_data_for_tensor(tensor, str(folder))
    except (OSError, ValueError, onnx.checker.ValidationError):
        return None
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")
    return onnx.numpy_helper.to_array(tensor)


def read_table(tensor: Any, folder: Path) -> Any:
    """Of any size. None if it is damaged, or its file is missing or outside the model's folder."""
    try:
        # From a copy, or the model would keep the file's bytes, and might outgrow protobuf's limit.
        return onnx.numpy_helper.to_array(copy.copy(tensor), str(folder))
    except (OSError, ValueError, TypeError, onnx.checker.ValidationError):
        return None


def of_shape(extents: Sequence[int | str], attributes: Mapping[str, Any]) -> Any:
    part = extents[attributes.get("start", 0) : attributes.get("end")]
    return np.array([n if isinstance(n, int) else UNKNOWN for n in part], np.int64)


def _rounding_varies(op: str, dtype: Any) -> bool:
    """ONNX Runtime adds up a Range step by step, and keeps narrow floats wide between nodes."""
    if dtype.kind in "iub":
        return False
    return op == "Range" or (op in ("Add", "Sub", "Mul", "Div") and dtype.itemsize < 4)


def fold(node: Any, op: str, values: Mapping[str, Any], opset: int) -> Any:
    """The node's result, which must be small, or None."""
    given: dict[str, Any] = {name: values.get(name) for name in node.input if name}
    moved = len(node.input) if op == "Concat" else op in _MOVING
    if op not in _MOVING | _COMPUTING or any(value is None for value in given.values()):
        return None
    if not all(is_whole(given[name]) for name in node.input[moved:] if name):
        return None
    if any(_rounding_varies(op, value.dtype) for value in given.values()):
        return None
    outputs = [onnx.helper.make_empty_tensor_value_info(node.output[0])]
    inputs = list(map(onnx.helper.make_empty_tensor_value_info, given))
    graph = onnx.helper.make_graph([node], "one", inputs, outputs)
    try:
        with np.errstate(all="raise"):
            return np.asarray(ReferenceEvaluator(graph, {"": opset}).run(None, given)[0])
    except Exception:  # the node is invalid, which is for a runtime to say
        return None
