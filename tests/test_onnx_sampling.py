"""Resize, Upsample and GridSample in models, beside ONNX Runtime."""

import onnx
import pytest

from opsmith.onnx import checking
from opsmith.onnx.from_onnx import from_onnx
from test_onnx_shapes import parsed


def imported(tmp_path, shape, constants, node, opset=18, **options):
    text = f"g (float[{shape}] x) => (float[] y) <{constants}> {{ {node} }}"
    onnx.save(parsed(text, opset), tmp_path / "model.onnx")
    return from_onnx(tmp_path / "model.onnx", **options)


def scales(*values):
    return f"float[{len(values)}] s = {{{', '.join(map(str, values))}}}"


SIZES_BY_SHAPE = """all = Shape<end = 2>(x)
    rest = Shape<start = 2>(x)
    doubled = Add(rest, rest)
    n = Concat<axis = 0>(all, doubled)
    y = Resize<mode = "cubic">(x, "", "", n)"""
SERVED = {
    "any size": (
        ("n,2,h,w", scales(1, 1, 0.7, 2), 'y = Resize<mode = "linear">(x, "", s)'),
        {"scales": (0.7, 2.0)},
    ),
    "channels last": (
        ("1,h,w,3", "int64[4] n = {1, 9, 7, 3}", 'y = Resize<mode = "linear">(x, "", "", n)'),
        {"layout": "nhwc", "output_shape": (9, 7)},
    ),
    "sizes at run time": (
        ("n,2,h,w", scales(1), SIZES_BY_SHAPE),
        {"output_shape": ("output_shape0", "output_shape1")},
    ),
    "a third": (
        ("1,1,10,10", scales(1, 1, 0.33333334, 0.6), "y = Resize(x, s)", 10),
        {"scales": (1 / 3, 0.6), "nearest_mode": "ceil"},
    ),
    "Upsample": (
        ("1,2,5,5", scales(1), "y = Upsample<scales = [1.0, 1.0, 2.0, 3.0]>(x)", 7),
        {"output_shape": (10, 15), "coordinate_transformation_mode": "asymmetric"},
    ),
    "GridSample": (
        ("n,2,h,2", scales(1), 'y = GridSample<mode = "bicubic", align_corners = 1>(x, x)', 16),
        {"mode": "cubic", "align_corners": True},
    ),
}


@pytest.mark.parametrize("case", SERVED)
def test_it_is_served_and_agrees(case, tmp_path):
    model, wanted = SERVED[case]
    found = imported(tmp_path, *model)
    (keys,) = found.kernels
    assert {key: keys[key] for key in wanted} == wanted
    checked = checking.check(found)
    assert (len(checked.agreed), checked.faults) == (1, [])


def test_an_activation_is_fused(tmp_path):
    nodes = 'big = Resize(x, "", s) y = Relu(big)'
    found = imported(tmp_path, "1,2,3,3", scales(1, 1, 2, 2), nodes, fuse=True)
    assert found.kernels[0]["post_ops"] == [{"kind": "relu"}]
    assert checking.check(found).faults == []


@pytest.mark.parametrize(
    ("shape", "given", "reason"),
    [
        ("1,2,4,4", (1, 1, -1, 2), "not all positive"),
        ("1,2,4,4", (1, 2, 2, 2), "the batch or the channels"),
        ("1,2,4,4", (1, 1, 0.1, 1), "at least 1"),
        ("4,4", (2, 2), "rank 2"),
    ],
)
def test_a_node_that_cannot_be_served_says_why(shape, given, reason, tmp_path):
    (found,) = imported(tmp_path, shape, scales(*given), 'y = Resize(x, "", s)').missed
    assert reason in found
