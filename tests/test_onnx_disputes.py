"""Sweeps of the ops whose inferred shapes can be wrong: what is baked must hold in a real run."""

from itertools import product

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import opsmith
from opsmith.cli import onnx_reports
from opsmith.onnx import checking
from opsmith.onnx.from_onnx import from_onnx
from opsmith.onnx.graph import Graph
from test_onnx_shapes import parsed

PADDINGS = ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
SCALES = [0.7, 1.3, 1.9, 1 / 3, 1.5]


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def floats(*values):
    return np.array(values, np.float32)


def integers(*values):
    return np.array(values, np.int64)


def pools(op, has_dilations, has_ceil_mode):
    steps = product((1, 6), (2, 3), (1, 2, 3), range(1, 2 + has_dilations))
    paddings = [{"auto_pad": x} for x in PADDINGS[1:]] + [{"pads": x} for x in ([0, 0], [0, 1])]
    for (size, taps, stride, dilation), padding, ceil_mode in product(
        steps, paddings, range(1 + has_ceil_mode)
    ):
        given = {"kernel_shape": [taps], "strides": [stride], **padding}
        given |= {"dilations": [dilation]} if dilation > 1 else {}
        yield op, [zeros(1, 1, size)], given | ({"ceil_mode": 1} if ceil_mode else {})


def convolutions(op):
    for taps, stride, dilation, auto_pad in product((1, 3), (1, 2, 3), (1, 2), PADDINGS):
        given = {"strides": [stride], "dilations": [dilation], "auto_pad": auto_pad}
        dtype = np.uint8 if op == "ConvInteger" else np.float32
        inputs = [zeros(1, 1, 7, dtype=dtype), zeros(1, 1, taps, dtype=dtype)]
        yield op, inputs, given
        if op == "ConvTranspose":
            yield op, inputs, given | {"output_padding": [stride - 1]}
            yield op, inputs, given | {"output_shape": [6 * stride + 1]}


def scalings(op, opset):
    for size, scale in product((10, 30, 480), SCALES):
        x, scales = zeros(1, 1, size, 6), floats(1, 1, scale, 2)
        if opset < 11:
            yield (op, [x], {"scales": scales.tolist()}) if opset < 9 else (op, [x, scales], {})
            continue
        yield op, [x, floats(), scales], {}
        crop = {"coordinate_transformation_mode": "tf_crop_and_resize"}
        yield op, [x, floats(0, 0, 0.25, 0, 1, 1, 0.75, 1), scales], crop
        if opset >= 18:
            yield op, [x, floats(), floats(2, scale)], {"axes": [-1, 2]}


def sizings():
    policies, orders = ("stretch", "not_larger", "not_smaller"), ([2, 3], [3, 2], [-2, -1])
    for size, wanted, policy, axes in product((6, 10, 22), (1, 7, 13), policies, orders):
        inputs = [zeros(1, 1, size, 2 * size - 3), floats(), floats(), integers(wanted, 9)]
        yield "Resize", inputs, {"keep_aspect_ratio_policy": policy, "axes": axes}
    for size, wanted in product((6, 14, 22, 26), (7, 13, 15)):  # the width falls on a half
        inputs = [zeros(1, 1, size, size // 2), floats(), floats(), integers(wanted, 99)]
        yield "Resize", inputs, {"keep_aspect_ratio_policy": "not_larger", "axes": [2, 3]}


def ranges():
    bounds = product((0, 2, 3, 5), (24, 26, 38), (1, 2, 7))
    for numbers, scale, dtype in product(bounds, (3, 10, -100), (np.float32, np.float64)):
        yield "Range", [np.array(n / scale, dtype) for n in numbers], {}


def slices():
    ends = (-9, 0, 3, 2**31 - 1, 2**63 - 1, -(2**63))
    for start, end, step in product((-9, -1, 2, 9), ends, (2, -1, -2)):
        yield "Slice", [zeros(2, 5), *map(integers, (start, end, -1, step))], {}


def unpools():
    for taps, stride, pad, wanted in product((2, 3), (1, 2), (0, 1), ([], [integers(1, 1, 12)])):
        given = {"kernel_shape": [taps], "strides": [stride], "pads": [pad, 0]}
        yield "MaxUnpool", [zeros(1, 1, 4), zeros(1, 1, 4, dtype=np.int64), *wanted], given


def oddities():
    for shape in ((1, 3, 1), (2, 3)):
        yield "Squeeze", [zeros(*shape), integers()], {}
        yield "NonZero", [zeros(*shape[2:])], {}
    for shapes in product(((1, 3), (2, 3), (3,)), repeat=2):
        inputs = [zeros(*shape) for shape in shapes]
        yield "PRelu", inputs, {}
        for equation in ("ij,ij->ij", "...j,...j->...", "i...,i...->i..."):
            yield "Einsum", inputs, {"equation": equation}


# Each has its opset, its nodes, and the share of them whose shapes must still be baked.
SWEEPS = {
    "MaxPool-12": (12, pools("MaxPool", True, True), 0.6),
    "AveragePool-7": (7, pools("AveragePool", False, False), 0.7),
    "AveragePool-22": (22, pools("AveragePool", True, True), 0.6),
    "LpPool-18": (18, pools("LpPool", False, True), 0.7),
    "Conv": (11, convolutions("Conv"), 1),
    "ConvInteger": (10, convolutions("ConvInteger"), 1),
    **{f"ConvTranspose-{n}": (n, convolutions("ConvTranspose"), 0.7) for n in (10, 22)},
    **{f"Upsample-{n}": (n, scalings("Upsample", n), 0.3) for n in (7, 9)},
    **{f"Resize-{n}": (n, scalings("Resize", n), 0.2) for n in (10, 11, 13, 18, 19)},
    "Resize-sizes": (18, sizings(), 0.6),
    "Range": (11, ranges(), 0.7),
    "Slice": (13, slices(), 0.7),
    "MaxUnpool": (11, unpools(), 0.5),
    "others": (16, oddities(), 0.4),
}


def model_of(node, opset, inputs, constants):
    """Its second node shows what is known of the first one's result."""
    nodes = [node, helper.make_node("Identity", ["y"], ["z"])]
    graph = helper.make_graph(nodes, "g", inputs, [onnx.ValueInfoProto(name="z")], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def described(name, x, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)


def run(model, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def real_shape(node, opset, feeds):
    """None if ONNX Runtime refuses. It is shown no shape, so its own inference has no say."""
    inputs = [described(name, x, None) for name, x in feeds.items()]
    try:
        return list(run(model_of(node, opset, inputs, []), feeds)[0].shape)
    except Exception:
        return None


@pytest.mark.parametrize("name", SWEEPS)
def test_baked_extents_are_those_of_a_real_run(name, tmp_path):
    opset, cases, least_baked = SWEEPS[name]
    wrong, are_baked = [], []
    for op, inputs, attributes in cases:
        feeds = {f"x{n}": x for n, x in enumerate(inputs)}
        node = helper.make_node(op, feeds, ["y"], **attributes)
        if (real := real_shape(node, opset, feeds)) is None:
            continue
        constants = [onnx.numpy_helper.from_array(x, name) for name, x in feeds.items()]
        onnx.save(model_of(node, opset, [], constants), tmp_path / "model.onnx")
        shape = Graph(tmp_path / "model.onnx", {}).sites[1].node.inputs[0].shape
        are_baked.append(shape == real)
        if shape is not None and (
            len(shape) != len(real)
            or any(isinstance(a, int) and a != b for a, b in zip(shape, real, strict=True))
        ):
            wrong.append((op, [x.shape for x in inputs], attributes, shape, real))
    assert wrong == []
    assert len(are_baked) >= 9
    assert np.mean(are_baked) >= least_baked


@pytest.fixture
def imported(tmp_path):
    def load(text, opset=18, **options):
        onnx.save(parsed(text, opset), tmp_path / "model.onnx")
        return from_onnx(tmp_path / "model.onnx", **options)

    return load


@pytest.mark.parametrize(
    ("node", "extent"),
    [
        ('ConvTranspose<auto_pad="SAME_UPPER", strides=[2], output_padding=[1]>(x, w)', "d2"),
        ('ConvTranspose<auto_pad="SAME_LOWER", strides=[4]>(x, w)', "d2"),
        ('ConvTranspose<auto_pad="SAME_UPPER", strides=[2]>(x, w)', 12),
        ("ConvTranspose<strides=[2], output_shape=[1,1,12]>(x, w)", 12),
        ('MaxPool<auto_pad="VALID", ceil_mode=1, kernel_shape=[3], strides=[2]>(x)', "d2"),
        ('MaxPool<auto_pad="VALID", ceil_mode=1, kernel_shape=[2], strides=[2]>(x)', 3),
        ('MaxPool<auto_pad="SAME_UPPER", kernel_shape=[2], dilations=[2]>(x)', "d2"),
        ('Conv<auto_pad="SAME_UPPER", pads=[0,0]>(x, w)', "d2"),
    ],
)
def test_a_kernel_takes_what_the_one_before_it_gives(node, extent, imported):
    text = f"""g (float[1,1,6] x, float[1,1,3] w) => (float[] z) {{
        y = {node}
        z = ReduceMax(y) }}"""
    first, second = imported(text, conv=True).kernels
    assert imported(text, ops=["reduce"]).kernels == [second]
    assert second["shape"] == (1, 1, extent)
    if extent != "d2":
        kernel = opsmith.compile(first, "native")
        inputs = [zeros(1, 1, 6), zeros(1, 1, 3)][: len(kernel.signature.inputs)]
        assert kernel(*inputs).shape == second["shape"]


def test_nothing_that_follows_from_a_disputed_extent_is_baked(imported):
    found = imported(
        """g (float[N,1,H,20] x) => (float[] a, float[] b, float[] c)
        <float[4] s = {1, 1, 0.7, 0.5}, float[1,1,335,10] small, float[N,1,H,10] kept> {
        small = Resize(x, "", s)
        kept = Relu(small)
        a = MaxPool<kernel_shape=[2,2]>(kept)
        b = ReduceMax(a)
        shape = Shape(kept)
        ones = ConstantOfShape(shape)
        again = Reshape(ones, shape)
        c = ReduceMin(again) }""",
        dims={"N": 1, "H": 480},
    )
    shapes = [keys["shape"] for keys in found.kernels]
    assert shapes == [(1, 1, 480, 20), (1, 1, "d2", 10), (1, 1, "d2", 9), (1, 1, "d2", 10)]
    assert len(checking.check(found).agreed) == 4


@pytest.mark.parametrize(
    "steps",
    [
        "half = Cast<to=10>(size)\n by = Cast<to=10>(scale)\n scaled = Mul(half, by)",
        "all = Range(zero, six, tenth)\n one = Gather(all, place)\n scaled = Mul(one, ten)",
    ],
    ids=["float16", "Range"],
)
def test_constants_that_runtimes_round_differently_are_not_folded(steps, imported):
    found = imported(f"""g (float[1] x) => (float[] y)
        <int64[1] size = {{2049}}, int64[1] place = {{24}}, float scale = {{1.9}},
        float zero = {{0}}, float six = {{6}}, float tenth = {{0.1}}, float ten = {{10}}> {{
        {steps}
        shape = Cast<to=7>(scaled)
        long = Expand(x, shape)
        y = ReduceMax(long) }}""")
    assert found.kernels[-1]["shape"] == ("d0",)


def test_the_report_names_a_disputed_node(imported, capsys):
    found = imported("""g (float[1,1,6] x) => (float[] y) {
        y = MaxPool<auto_pad="VALID", ceil_mode=1, kernel_shape=[3], strides=[2]>(x) }""")
    onnx_reports.skipped(found)
    assert "disagree on the shapes after 1 nodes ('MaxPool #0')" in capsys.readouterr().out
    ((_, fault),) = checking.check(found).faults
    assert "gives float32[1, 1, 2], not float32[1, 1, 3]; runtimes disagree" in fault
