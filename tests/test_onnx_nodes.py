"""ONNX's own node tests, loaded from its package."""

import warnings

import numpy as np
import pytest
from onnx import helper
from onnx.backend.test.case.node import collect_testcases

from harness import compiled


def indexing(op, attributes, inputs):
    op = "ScatterElements" if op == "Scatter" else op
    shapes = {"rank": inputs[0].ndim, "indices_shape": [f"i{n}" for n in range(inputs[1].ndim)]}
    return {"op": op, **attributes, **shapes, "index_dtype": inputs[1].dtype.name}, inputs


def reduction(op, attributes, inputs):
    axes = [attributes.pop("axis", 0)] if op.startswith("Arg") else attributes.pop("axes", [])
    axes = inputs[1].tolist() if len(inputs) > 1 else axes
    if not attributes.pop("noop_with_empty_axes", 0):
        axes = axes or None
    return {
        "op": "reduce",
        "reduction": op,
        "shape": inputs[0].shape,
        "axes": axes,
        **attributes,
    }, inputs[:1]


def col2im(op, attributes, inputs):
    columns, image, block = inputs
    shape = ["batch", "channels", *image.tolist()]
    return {"op": op, "shape": shape, "kernel_shape": block.tolist(), **attributes}, [columns]


def pool(op, attributes, inputs):
    name = op.removeprefix("Global").replace("Average", "Avg")
    window = {"output_shape": 1} if op.startswith("Global") else {}
    return {"op": name, "shape": inputs[0].shape, **window, **attributes}, inputs


REDUCE = ["Sum", "Mean", "Prod", "Min", "Max", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
TRANSLATIONS = dict.fromkeys(["Gather", "GatherElements", "Scatter", "ScatterElements"], indexing)
TRANSLATIONS |= dict.fromkeys(
    ["ArgMax", "ArgMin", *(f"Reduce{name}" for name in REDUCE)], reduction
)
TRANSLATIONS["Col2Im"] = col2im
TRANSLATIONS |= {
    scope + op: pool for scope in ("", "Global") for op in ("MaxPool", "AveragePool", "LpPool")
}
# It counts what ceil_mode adds beyond the pads, which ONNX Runtime and Opsmith do not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"

with warnings.catch_warnings(action="ignore"):
    CASES = [
        case
        for case in collect_testcases(None)
        if len(case.model.graph.node) == 1
        and case.model.graph.node[0].op_type in TRANSLATIONS
        and case.name != DISPUTED
    ]


def test_every_op_has_cases():
    assert {case.model.graph.node[0].op_type for case in CASES} == TRANSLATIONS.keys()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case, target):
    (node,) = case.model.graph.node
    attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
    attributes = {key: x.decode() if isinstance(x, bytes) else x for key, x in attributes.items()}
    for inputs, outputs in case.data_sets:
        spec, inputs = TRANSLATIONS[node.op_type](node.op_type, attributes, list(inputs))
        spec |= {"indices": "flat"} if len(outputs) > 1 else {}
        got = compiled({**spec, "dtype": inputs[0].dtype.name, "index_width": 32}, target)(*inputs)
        for result, want in zip(got if len(outputs) > 1 else [got], outputs, strict=True):
            np.testing.assert_allclose(result, want, rtol=case.rtol, atol=case.atol, strict=True)
