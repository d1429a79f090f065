"""ONNX's own node tests, loaded from its package, through the same translation as `from-onnx`."""

import warnings

import numpy as np
import pytest
from onnx import helper
from onnx.backend.test.case.node import collect_testcases

from harness import compiled
from opsmith.onnx.from_onnx import TRANSLATORS
from opsmith.ops.onnx_node import Input, Node

# It counts what ceil_mode adds beyond the pads, which ONNX Runtime and Opsmith do not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"

with warnings.catch_warnings(action="ignore"):
    CASES = [
        case
        for case in collect_testcases(None)
        if len(case.model.graph.node) == 1
        and case.model.graph.node[0].op_type in TRANSLATORS
        and case.name != DISPUTED
        and "tf_crop_and_resize" not in case.name  # which no kernel serves
    ]


def test_every_op_has_cases():
    assert {case.model.graph.node[0].op_type for case in CASES} == TRANSLATORS.keys()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case, target):
    (node,) = case.model.graph.node
    attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
    attributes = {key: x.decode() if isinstance(x, bytes) else x for key, x in attributes.items()}
    for inputs, outputs in case.data_sets:
        described = [Input(array.shape, array.dtype.name, array) for array in inputs]
        remaining = iter(described)
        given = [next(remaining) if name else None for name in node.input]
        spec = TRANSLATORS[node.op_type].translate(
            Node(node.op_type, attributes, given, len(outputs))
        )
        kernel = compiled(spec, target)
        got = kernel(*inputs[: len(kernel.signature.inputs)])
        for result, want in zip(got if len(outputs) > 1 else [got], outputs, strict=True):
            np.testing.assert_allclose(result, want, rtol=case.rtol, atol=case.atol, strict=True)
