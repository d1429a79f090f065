"""ONNX's node tests on the `--all-onnx` spec, with C choosing each kernel and its values."""

import ctypes
import tomllib
from ctypes import POINTER, Structure, byref, c_char_p, c_int, c_int64
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import helper

import hosts
import opsmith
from harness import ROOT, run_cli
from opsmith.onnx.all_onnx import all_onnx_spec
from opsmith.ops import MODELS
from opsmith.spec.reader import Faults, parse_spec
from opsmith.validate.c_stubs import Shape
from test_onnx_nodes import CASES

LISTS = {"Reduce": ["axes"], "Col2Im": ["image_shape", "block_shape"]}


class Attribute(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("count", c_int),
        ("ints", POINTER(c_int64)),
        ("text", c_char_p),
    )


class OnnxNode(Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("op_type", "dtype", "index_dtype")),
        *((name, c_int) for name in ("input_count", "output_count")),
        ("shapes", POINTER(Shape)),
        ("attribute_count", c_int),
        ("attributes", POINTER(Attribute)),
    )


def attribute(name, value):
    if isinstance(value, bytes):
        return Attribute(name.encode(), 0, None, value)
    numbers = np.ravel(value).tolist()
    return Attribute(name.encode(), len(numbers), (c_int64 * len(numbers))(*numbers))


def described(node, inputs):
    given = {item.name: helper.get_attribute_value(item) for item in node.attribute}
    given |= dict(zip(LISTS.get(node.op_type[:6], ()), inputs[1:], strict=False))
    dtypes = (x.dtype.name.encode() for x in [*inputs, inputs[0]][:2])
    shapes = (Shape * len(inputs))(*(Shape(x.ndim, x.shape) for x in inputs))
    attributes = (Attribute * len(given))(*map(attribute, given, given.values()))
    counts = len(inputs), len(node.output)
    return OnnxNode(node.op_type.encode(), *dtypes, *counts, shapes, len(given), attributes)


@cache
def reader():
    return hosts.compile_c((ROOT / "tests/c/any_node.c").read_text())


@cache
def kernels():
    return parse_spec(tomllib.loads(all_onnx_spec()), MODELS, Faults("spec")).kernels


def keys_for(node):
    kind = ctypes.create_string_buffer(128)
    assert reader().kind_of(byref(node), kind)
    for keys in (keys for keys in kernels() if kind.value.decode() in keys.nodes):
        index_dtype = str(getattr(keys, "index_dtype", "")).encode()
        if reader().suits(byref(node), keys.dtype.name.encode(), keys.dtype.size, index_dtype):
            return keys
    return None


def is_usual(case):
    """What is rarer is left for users to add to the spec."""
    given = {x.name: x.i for x in case.model.graph.node[0].attribute}
    is_rare = bool(given.get("storage_order")) or given.get("p", 2) != 2
    is_rare |= case.model.graph.node[0].op_type in ("Resize", "Upsample", "GridSample")
    is_rare |= bool(given) and case.name.endswith("int32_indices") and "nd_" in case.name
    return not is_rare and case.data_sets[0][0][0].dtype in (np.float32, np.int32)


USUAL = list(filter(is_usual, CASES))


def test_every_usual_node_has_a_kernel():
    nodes = {x.name: described(x.model.graph.node[0], x.data_sets[0][0]) for x in USUAL}
    assert [name for name, node in nodes.items() if keys_for(node) is None] == []


@pytest.mark.parametrize("case", USUAL, ids=lambda case: case.name)
def test_node(case):
    inputs, outputs = case.data_sets[0]
    node = described(case.model.graph.node[0], inputs)
    keys = keys_for(node)
    spec = {
        key: str(x) if key.endswith("dtype") else x
        for key, x in keys
        if key in keys.model_fields_set
    }
    kernel, values = opsmith.compile(spec, "native"), {}
    for name in kernel.signature.values:
        value = c_int64()
        assert reader().value_of(byref(node), name.encode(), byref(value)) == 0
        is_mask = name == "axes"
        values[name] = [n for n in range(12) if value.value >> n & 1] if is_mask else value.value
    got = kernel(*inputs[: len(kernel.signature.inputs)], **values)
    for result, want in zip(got if outputs[1:] else [got], outputs, strict=True):
        assert result.squeeze().shape == want.squeeze().shape
        np.testing.assert_allclose(result.squeeze(), want.squeeze(), case.rtol, case.atol)


@pytest.mark.parametrize("counts_pads", [0, 1])
def test_valid_padding_ignores_ceil_mode(counts_pads):
    window = {"kernel_shape": [2], "strides": [2], "count_include_pad": counts_pads}
    pool = onnx.helper.make_node(
        "AveragePool", ["x"], ["y"], auto_pad="VALID", ceil_mode=1, **window
    )
    node, end_pad = described(pool, [np.ones((1, 1, 5), np.float32)]), c_int64(-1)
    assert reader().value_of(byref(node), b"pads1", byref(end_pad)) == 0
    assert (end_pad.value, keys_for(node).ceil_mode) == (0, False)


@pytest.mark.slow
def test_the_whole_tree_builds(tmp_path):
    assert run_cli("init", "--all-onnx", tmp_path / "spec.toml").returncode == 0
    opsmith.generate(tmp_path / "spec.toml", tmp_path / "out")
    built = opsmith.build(tmp_path / "out", "cuda", architectures=[90])
    assert [(item.kernel, item.problem) for item in built if item.problem] == []
