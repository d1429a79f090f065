"""The `cpu` variants that keep unusual shapes from being slow: each is chosen, and is right."""

import re

import numpy as np
import pytest

import opsmith
from harness import NATIVE, assert_conforms, compiled, planned
from opsmith.backends import DIALECTS
from opsmith.emit.source import render_source
from opsmith.planner import Tuned, for_native, replan


def pool(op, shape, **keys):
    return {"op": f"{op}_pool", "shape": shape} | keys


def transposed(shape, weights_shape, **keys):
    return {"op": "conv_transpose", "shape": shape, "weights_shape": weights_shape} | keys


CORNERS = [
    ("along", pool("avg", [2, 3, 9, 45], output_shape=[9, 1])),
    ("along", pool("avg", [2, 3, 9, 7], output_shape=[4, 1], dtype="bfloat16")),
    ("along", pool("avg", [1, 2, 9000], kernel_shape=700, strides=333, pads=[699, 20])),
    ("along", pool("avg", [1, 2, 41], kernel_shape=9, strides=9, pads=2, ceil_mode=True)),
    ("carried_along", pool("avg", [1, 2, 150, 190], output_shape=[2, 7])),
    ("along", pool("lp", [2, 2, 9, 50], kernel_shape=[2, 11], strides=[3, 13], p=2)),
    ("along", pool("max", [2, 3, 11, 13], output_shape=1, indices="flat", dtype="int8")),
    (
        "along",
        pool("max", [1, 2, 5, 7, 90], kernel_shape=[2, 3, 35], strides=[2, 2, 40], pads=1)
        | {"dilations": [2, 2, 1], "indices": "plane", "dtype": "float64"},
    ),
    ("planes", pool("max", [3, 5, 4, 4], kernel_shape=3, strides=2, pads=1, indices="flat")),
    ("planes", pool("avg", [7, 3, 2, 2], kernel_shape=2, pads=[1, 0, 0, 0], layout="nhwc")),
    ("planes", {"op": "avg_pool_grad", "shape": [3, 2, 4, 5], "output_shape": [7, 6]}),
    ("channels", pool("lp", [2, 19, 23, 21], output_shape=[2, 3], layout="nhwc", p=3)),
    ("stamps", transposed([1, 1, 1], [1, 1, 1337])),
    ("stamps", transposed([2, 4, 3], [4, 3, 2500], strides=3, pads=[7, 2], group=2, bias=True)),
    ("stamps", transposed([1, 2, 2, 3, 2], [2, 2, 2, 3, 45], strides=[3, 2, 50], dtype="float16")),
]


@pytest.mark.parametrize(("variant", "keys"), CORNERS, ids=[name for name, _ in CORNERS])
def test_a_corner_takes_its_variant(variant, keys):
    results = assert_conforms({"dtype": "float32"} | keys, cases_per_variant=4)
    reached = [x.reached for x in results if x.target == str(NATIVE)]
    assert reached == [[f"{variant}_i32"]] * len(reached)


@pytest.mark.parametrize("how", ["max", "sum", "log_sum_exp"])
def test_empty_segments_are_written_and_their_offsets_checked(how):
    kernel = compiled({"op": "segment_reduce", "reduction": how, "rank": 2, "dtype": "f32"}, NATIVE)
    data, offsets = np.array([[-3], [-5]], "f"), np.repeat([0, 1, 2], [40000, 3, 50000])
    want = np.full((len(offsets) - 1, 1), -np.inf if how == "log_sum_exp" else 0, "f")
    want[[39999, 40002]] = data
    np.testing.assert_allclose(kernel(data, offsets, out=np.ones_like(want)), want, rtol=1e-6)
    for place, offset in ((5, 1), (70000, 1), (70000, 3), (-1, 2**32 + 2), (slice(-9, None), 7)):
        (bad := offsets.copy())[place] = offset
        with pytest.raises(IndexError):
            kernel(data, bad)


def test_one_crowded_row_of_a_bin_keeps_its_accuracy():
    spec = {"op": "gather_grad", "shape": [50000, 3], "indices_shape": ["m"], "dtype": "float32"}
    kernel, rows = compiled(spec, NATIVE), np.arange(2_000_000) % 2 * 7
    grad = np.full((len(rows), 3), 0.1, "f")
    assert kernel.plan([grad.shape, rows.shape]).variant == "binned_i32"
    np.testing.assert_allclose(kernel(grad, rows)[[0, 7]], 100_000, rtol=1e-6)


@pytest.mark.parametrize(
    "keys",
    [
        {"op": "reduce", "reduction": "argmax", "rank": 2, "axes": [0]},
        {"op": "segment_reduce", "reduction": "max", "rank": 2},
        {"op": "max_pool", "rank": 4, "kernel_shape": 3},
    ],
    ids=lambda keys: keys["op"],
)
def test_no_vector_of_doubles_is_wider_than_a_register(keys):
    item = for_native(planned(keys | {"dtype": "float64"}), 32)
    text = render_source(item.plan, DIALECTS["native"]).text
    assert set(re.findall(r"\bdouble(\d+)", text)) <= {"2", "4"} and "double4" in text


def test_a_long_map_is_compiled_once():
    logs = "+".join(f"log(x + {n})" for n in range(5))
    spec = {"op": "reduce", "reduction": "var", "rank": 2, "axes": [0], "dtype": "float32"}
    kernel = opsmith.compile(spec | {"map": logs}, "native")
    assert "OUT_OF_LINE" in kernel.source
    x = np.random.default_rng(0).random((50, 40), np.float32) + 1
    want = sum(np.log(x.astype(float) + n) for n in range(5)).var(0, keepdims=True)
    np.testing.assert_allclose(kernel(x), want, rtol=1e-5)


def test_a_tuned_preference_for_narrow_segments_still_applies_to_doubles():
    item = planned({"op": "segment_reduce", "reduction": "sum", "rank": 2, "dtype": "float64"})
    cpu, _ = replan(item, {"cpu": Tuned({"prefer_narrow": 1}, "a file")}).plan.schedules
    assert "narrow_i32" in [variant.name for variant in cpu.variants]


def test_no_small_array_of_a_native_kernel_can_straddle_a_page():
    spec = {"op": "avg_pool_grad", "shape": [2, 64, 64, 64], "output_shape": 6, "dtype": "float32"}
    text = render_source(for_native(planned(spec), 32).plan, DIALECTS["native"]).text
    arrays = re.findall(r"^ +float \w+\[(\d+)\](?: __attribute__\(\(aligned\((\d+))?", text, re.M)
    assert arrays and all(4 * int(count) <= int(alignment or 0) for count, alignment in arrays)
