import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import opsmith
from harness import TARGETS, WEBGPU, run_cli
from opsmith.onnx import checking
from opsmith.onnx.from_onnx import from_onnx
from opsmith.validate import validate
from test_onnx_shapes import parsed

LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))
HOSTILE = '*/ """\n[[kernel]]\\ ../x \U0001f600'


@pytest.mark.slow
def test_the_light_models_give_specs_that_validate():
    distinct = {}
    assert len(LIGHT) >= 5
    for path in LIGHT:
        kernels = tomllib.loads(from_onnx(path).to_toml())["kernel"]
        pools = sum("Pool" in node.op_type for node in onnx.load(path).graph.node)
        assert sum(len(keys["nodes"]) for keys in kernels) == pools
        distinct |= {repr(keys | {"name": "", "nodes": ""}): keys for keys in kernels}
    spec = {"kernel": [keys | {"name": f"k{n}"} for n, keys in enumerate(distinct.values())]}
    assert [result.failure for result in validate(spec, "opencl", "cpu") if not result.passed] == []


@pytest.mark.slow
def test_convolutions_come_on_request(tmp_path):
    (path,) = [path for path in LIGHT if "shufflenet" in path.name]
    count = sum(node.op_type == "Conv" for node in onnx.load(path).graph.node)
    assert f"Skipped {count} 'Conv'" in run_cli("from-onnx", path, "-o", tmp_path / "a.toml").stdout
    assert run_cli("from-onnx", path, "-o", tmp_path / "b.toml", "--conv").returncode == 0
    kernels = tomllib.loads((tmp_path / "b.toml").read_text())["kernel"]
    convs = [keys for keys in kernels if keys["op"] == "conv"]
    assert len(kernels) > len(convs) == len(from_onnx(path, ops=["Conv"]).kernels)
    assert sum(len(keys["nodes"]) for keys in convs) == count
    assert all(result.passed for result in validate({"kernel": convs[:4]}, "opencl", "cpu"))


def model(tmp_path, opset):
    inputs, attributes = (["x", "axes"], {}) if opset >= 13 else (["x"], {"axes": [1]})
    nodes = [
        helper.make_node(
            "Constant", [], ["axes"], value=helper.make_tensor("", TensorProto.INT64, [1], [1])
        ),
        *(
            helper.make_node("ReduceSum", inputs, [f"y{n}"], name, **attributes)
            for n, name in enumerate([HOSTILE, "twin"])
        ),
        helper.make_node("ReduceL2", ["count"], ["z"], "of integers"),
        helper.make_node("Gather", ["y0", "count"], ["w"], "pick"),
    ]
    given = [
        helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", HOSTILE, "class", None]),
        helper.make_tensor_value_info("count", TensorProto.INT64, [2]),
    ]
    graph = helper.make_graph(nodes, "g", given, [helper.make_empty_tensor_value_info("w")])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]),
        tmp_path / "m.onnx",
    )
    return tmp_path / "m.onnx"


@pytest.mark.parametrize("opset", [11, 18])
def test_nodes_merge_and_names_stay_data(opset, tmp_path):
    spec = tmp_path / "spec.toml"
    done = run_cli("from-onnx", model(tmp_path, opset), "--out", spec, "--dim", "batch=8")
    assert "floats only" in done.stdout
    total, picked = tomllib.loads(spec.read_text())["kernel"]
    assert (total["axes"], total["nodes"]) == ([1], [HOSTILE, "twin"])
    assert total["shape"] == [8, "kernel_x", "dim_class", "d3"]
    assert picked["indices_shape"] == [2]
    opsmith.generate(spec, tmp_path / "out")
    assert not [path for path in (tmp_path / "out").glob("*/*") if "../x" in path.read_text()]


def test_ops_filter(tmp_path):
    for ops in (["gather"], ["Gather"]):
        assert [keys["op"] for keys in from_onnx(model(tmp_path, 18), ops=ops).kernels] == [
            "gather"
        ]


def imported(text, tmp_path, **options):
    onnx.save(parsed(text, 23), tmp_path / "m.onnx")
    return from_onnx(tmp_path / "m.onnx", **options)


MOVES = """g (TYPE[4,2] x, int64[3] i, int64[3,2] each, int64[3,1] rows) => (TYPE[] y) {
    a = Gather(x, i)
    b = GatherElements(a, each)
    c = GatherND(b, rows)
    d = ScatterElements<reduction="none">(x, each, c)
    e = ScatterND(d, rows, c)
    y = ScatterND<reduction="add">(e, rows, c) }"""


@pytest.mark.parametrize(
    "dtype", ["complex64", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz"]
)
def test_types_that_are_only_moved_are_served_by_size(dtype, tmp_path):
    found = imported(MOVES.replace("TYPE", dtype), tmp_path)
    assert [keys["shape"][0] for keys in found.kernels] == [4, 3, 3, 4, 4]
    assert [*found.missed] == [f"'ScatterND': input 0 is {dtype}, which Opsmith can only move"]
    stored = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(dtype.upper()))
    table, rows = np.arange(8 * stored.itemsize, dtype=np.uint8).reshape(4, -1), np.array([3, 0, 3])
    picked = opsmith.compile(found.kernels[0], "native")(table.view(stored), rows)
    assert (picked.dtype, picked.tobytes()) == (stored, table[rows].tobytes())


def test_a_model_that_onnx_runtime_cannot_load_is_not_blamed_on_its_inputs(tmp_path):
    ((_, fault),) = checking.check(imported(MOVES.replace("TYPE", "complex64"), tmp_path)).faults
    assert "cannot run it" in fault
    assert "--inputs" not in fault


@pytest.mark.parametrize("dtype", ["int4", "complex128", "string"])
def test_types_of_no_size_class_are_not_served(dtype, tmp_path):
    found = imported(MOVES.replace("TYPE", dtype), tmp_path)
    assert (found.kernels, found.wanted_count) == ([], 6)
    assert all(f"is {dtype}, whose elements are not" in reason for reason in found.missed)


@pytest.mark.parametrize(
    ("options", "missed"), [({"conv": True}, 4), ({}, 1), ({"ops": ["Conv"]}, 3)], ids=str
)
def test_quantised_ops_count_as_their_plain_forms_would(options, missed, tmp_path):
    text = """g (uint8[1,1,4] x, uint8[1,1,2] w, float s, uint8 z) => (int32[] y) {
        a = QLinearConv(x, s, z, w, s, z, s, z)
        b = com.microsoft.QLinearConv(a, s, z, w, s, z, s, z)
        c = com.microsoft.QLinearGlobalAveragePool(b, s, z, s, z)
        d = ConvInteger(x, w)
        y = MatMulInteger(c, w) }"""
    found = imported(text, tmp_path, **options)
    assert (found.served, found.wanted_count) == ([], missed)
    assert all("quantised" in reason for reason in found.missed)
    assert found.other_ops == {"MatMulInteger": 1}


@pytest.mark.parametrize("damage", [b"", b"not a model", LIGHT[0].read_bytes()[:999]], ids=len)
def test_a_damaged_model_is_refused(damage, tmp_path):
    (tmp_path / "m.onnx").write_bytes(damage)
    done = run_cli("from-onnx", tmp_path / "m.onnx", "--out", tmp_path / "spec.toml")
    assert (done.returncode, "damaged" in done.stderr, (tmp_path / "spec.toml").exists()) == (
        2,
        True,
        False,
    )


@pytest.mark.skipif(WEBGPU not in TARGETS, reason="there is no WebGPU adapter")
def test_the_check_runs_on_webgpu_and_says_what_it_cannot_serve(tmp_path):
    text = """g (float[4,6] x, double[4,6] wide, int64[3] i) => (float[] y, double[] z) {
        [pick] rows = Gather(x, i)
        [mean] y = ReduceMean(rows)
        [precise] z = ReduceSum(wide) }"""
    checked = checking.check(imported(text, tmp_path), backend="webgpu")
    assert checked.agreed == ["pick", "mean"]
    ((node, fault),) = checked.faults
    assert (node, "cannot be checked" in fault, "float64" in fault) == ("precise", True, True)
