import json

import pytest

import opsmith
from harness import planned
from opsmith import planner

GOOD = {"name": "take", "op": "gather_elements", "rank": 3, "axis": 1, "dtype": "float16"}
TOML = """format = 1
[[kernel]]
name = "take"
op = "gather_elements"
rank = 3
axis = 1
dtype = "float16"
"""


@pytest.mark.parametrize(
    "content",
    [
        TOML.encode(),
        b"\xef\xbb\xbf" + TOML.replace("\n", "\r\n").encode(),
        TOML.encode("utf-16"),
        TOML.replace("gather_elements", "GatherElements").replace("float16", "HALF").encode(),
        TOML.replace("kernel", "Kernel").replace("axis", "AXIS").encode() + b"coalesce = 1",
        json.dumps({"format": 1, "kernel": [GOOD | {"dtype": "fp16"}]}).encode(),
    ],
)
def test_every_spelling_gives_the_same_keys(content, tmp_path):
    (tmp_path / "spec").write_bytes(content)
    assert planned(tmp_path / "spec").keys == planned(GOOD).keys


def test_lists_make_a_kernel_for_each_combination():
    lists = {"reduction": ["add", "MAX"], "index_dtype": ["int32"], "dtype": ["fp16", "int8"]}
    kernels = planner.load({"name": "s", "op": "scatter", "rank": 1, **lists}).kernels
    names = ["s_float16_int32_add", "s_float16_int32_max", "s_int8_int32_add", "s_int8_int32_max"]
    assert [kernel.plan.name for kernel in kernels] == names


@pytest.mark.parametrize(
    ("change", "key", "hint"),
    [
        ({"axsi": 1}, "axsi", "did you mean 'axis'"),
        ({"op": "gahter"}, "op", "did you mean 'gather'"),
        ({"dtype": "float24"}, "dtype", "float32"),
        ({"dtype": []}, "dtype", "at least one"),
        ({"axis": 3}, "axis", "-3 to 2"),
        ({"axis": "axis"}, "axis", "max_rank"),
        ({"rank": None, "max_rank": 3, "views": {"data": [1]}}, "views", "fixed rank"),
        ({"axis": 1.5}, "axis", "whole number"),
        ({"rank": 13}, "rank", "rank 12"),
        ({"rank": None}, "shape", "missing"),
        ({"shape": [1, 2, 3]}, "rank", "only one"),
        ({"rank": None, "shape": [2**40, 2**40]}, "shape", "2^63"),
        ({"rank": None, "shape": ["out", 2]}, "shape", "another name"),
        ({"rank": None, "shape": ["a b", 2]}, "shape", "C identifier"),
        ({"rank": None, "shape": [-1, 2]}, "shape", "at least 0"),
        ({"rank": None, "shape": [2, 2], "indices_shape": [3, 2]}, "indices_shape", "3 > 2"),
        ({"indices_shape": [3]}, "indices_shape", "3 extents"),
        (
            {"rank": None, "shape": [2, 2**30], "indices_shape": [1, 1], "index_width": 32},
            "index_width",
            "64",
        ),
        ({"index_width": 16}, "index_width", "auto"),
        ({"index_dtype": "float32"}, "index_dtype", "int64"),
        ({"thread_work": 65}, "thread_work", "at most 64"),
        ({"coalesce": [[0, 1], [2]]}, "coalesce", "the axis"),
        ({"coalesce": [[0], [2]]}, "coalesce", "every dim"),
        (
            {
                "axis": 2,
                "coalesce": [[0, 1], [2]],
                "rank": None,
                "shape": [2, 3, 4],
                "indices_shape": [2, 2, 2],
            },
            "coalesce",
            "cannot merge",
        ),
        ({"knobs": {"groupsize": 64}}, "knobs", "group_size"),
        ({"knobs": {"group_size": 100}}, "knobs", "128"),
        ({"views": {"index": [1, 1, 1]}}, "views", "indices"),
        ({"views": {"data": [1]}}, "views", "3 strides"),
        ({"examples": [{"batch": 1}]}, "examples", "d0"),
        ({"deterministic": 2}, "deterministic", "true or false"),
        ({"op": "scatter", "reduction": "add", "dtype": "b4"}, "dtype", "size class"),
        ({"op": "scatter", "reduction": "add", "dtype": "bool"}, "dtype", "uint8"),
        ({"op": "gather_grad", "dtype": "int32"}, "dtype", "floats only"),
    ],
)
def test_a_bad_key_names_the_file_the_kernel_the_key_and_a_fix(change, key, hint, tmp_path):
    path = tmp_path / "bad.json"
    path.write_text(json.dumps({"kernel": [GOOD | change]}))
    with pytest.raises(opsmith.SpecError) as caught:
        planner.load(path)
    assert str(caught.value).startswith(f"{path}: kernel 'take': key '{key}': ")
    assert hint in str(caught.value)


@pytest.mark.parametrize(
    "name", ["class", "lambda", "restrict", "2x", "../x", "x\n", "opsmith_cl", 3]
)
def test_a_name_must_be_usable_everywhere(name):
    with pytest.raises(opsmith.SpecError, match="key 'name'"):
        planner.load(GOOD | {"name": name})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TOML + "thread_work = \n", "line 8"),
        ('{"kernel": [\n}', "line 2"),
        ('{"kernel": [], "kernel": []}', "twice"),
        (TOML + "Axis = 1", "twice"),
        (TOML + TOML[11:], "'take' is taken"),
        (TOML.replace("format = 1", "format = 2"), "format = 1"),
        ("", "no kernels"),
        ("x = " + "[" * 5000, "nested|TOML"),
        ("#" * (4 << 20) + "\n", "4 MiB"),
        (
            TOML.replace('"float16"', str(["b4"] * 101)) + f"index_dtype = {['int8'] * 100}",
            "10,000",
        ),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused(content, message, tmp_path):
    (tmp_path / "spec.toml").write_text(content)
    with pytest.raises(opsmith.SpecError, match=message):
        planner.load(tmp_path / "spec.toml")


def test_all_faults_are_reported_together():
    kernels = [GOOD | {"dtype": "x", "thread_work": 0}, GOOD | {"name": "other", "axis": 7}]
    with pytest.raises(opsmith.SpecError) as caught:
        planner.load({"kernel": kernels})
    assert len(str(caught.value).splitlines()) == 3
