"""Every op with run-time extents and windows, which gives it all of its variants. Each must run."""

import pytest

import idling
from harness import assert_conforms, planned
from opsmith.ops import FAMILY_OF
from opsmith.ops.reduce.reductions import REDUCTIONS
from opsmith.plan.code import Context

SLICED = {"rank": 3, "axis": 1}
ANY_RANK = {"max_rank": 8, "axis": "axis"}
WINDOW = {"kernel_shape": ["kh", "kw"], "strides": ["sh", "sw"], "pads": ["ph", "pw"] * 2}
BATCHED = {"rank": 3, "indices_shape": ["b", "n", 1], "batch_dims": 1}
BAGS = {"rank": 2, "indexed": True, "weighted": True}
IMAGES = {"rank": 4}
RESIZED = {"output_shape": ["oh", "ow"]}
BAKED = {"shape": [2, 3, 23, 19], "kernel_shape": 3, "pads": [1, 2, 0, 1]}
DEPTHWISE = {
    "shape": [2, 3, 45, 70],
    "weights_shape": [6, 1, 5, 5],
    "group": 3,
    "pads": [2, 1, 0, 3],
}
POOLS = [op for op in FAMILY_OF if "pool" in op]
INDEXING = [op for op in FAMILY_OF if op.startswith(("gather", "scatter")) and "nd" not in op]


def slow(op, keys):
    return pytest.param(op, keys, marks=pytest.mark.slow)


# `make test` has every op and every kernel body, and `make test-all` the other pairs of the two.
FORMS = [
    ("gather", ANY_RANK),
    ("gather_elements", ANY_RANK),
    ("gather_grad", SLICED),
    ("gather_elements_grad", ANY_RANK),
    ("scatter_elements", SLICED | {"reduction": "add", "deterministic": True}),
    ("scatter_elements", SLICED | {"reduction": "mean", "dtype": "int16", "include_self": False}),
    ("scatter_elements", SLICED | {"dtype": "b1"}),
    ("scatter_elements", {"shape": [5, 7], "indices_shape": [9, 7], "reduction": "mean"}),
    ("scatter", SLICED | {"reduction": "mul", "dtype": "bfloat16", "deterministic": True}),
    ("scatter", SLICED | {"reduction": "max", "dtype": "bool"}),
    slow("scatter_elements", SLICED | {"reduction": "min", "dtype": "float64"}),
    ("scatter", SLICED | {"dtype": "b8"}),
    ("scatter", SLICED | {"reduction": "mean", "dtype": "float16", "unique_indices": True}),
    slow("scatter_elements", SLICED | {"reduction": "max", "unique_indices": True}),
    slow("gather_nd_grad", BATCHED | {"unique_indices": True}),
    *(slow(op, ANY_RANK) for op in INDEXING if "scatter" in op or op == "gather_grad"),
    ("reduce", {"reduction": "argmax", "max_rank": 5, "axes": "axes", "dtype": "int32"}),
    *(
        ("reduce", keys) if name in ("sum", "max", "var", "log_sum_exp") else slow("reduce", keys)
        for name in REDUCTIONS
        for keys in [{"reduction": name, "rank": 3, "axes": [1]}]
    ),
    ("gather_nd", {"max_rank": 4, "batch_dims": 1, "dtype": "b2"}),
    ("scatter_nd", BATCHED | {"reduction": "sum", "dtype": "float16"}),
    ("gather_nd_grad", {"rank": 2, "indices_shape": ["n", 2]}),
    slow("scatter_nd", {"max_rank": 3}),
    slow("gather_nd_grad", {"max_rank": 3, "batch_dims": 1, "deterministic": True}),
    ("segment_reduce", BAGS | {"reduction": "max", "arg": True, "dtype": "int8"}),
    ("segment_reduce", {"max_rank": 3, "reduction": "log_sum_exp", "dtype": "bfloat16"}),
    ("segment_reduce_grad", BAGS | {"reduction": "mean"}),
    ("segment_reduce_grad", {"rank": 2, "reduction": "max", "dtype": "float16"}),
    ("segment_weights_grad", BAGS | {"reduction": "log_sum_exp"}),
    *(
        slow(op, BAGS | {"reduction": how})
        for op in ("segment_reduce", "segment_reduce_grad", "segment_weights_grad")
        for how in ("sum", "min", "log_sum_exp")
    ),
    ("gather", {"rank": 2, "quantised": "q5_1", "ignore_index": -1}),
    ("scatter", {"rank": 3, "batch_dims": 1, "quantised": "q8_0"}),
    ("scatter", {"rank": 3, "batch_dims": 1, "reduction": "add", "updates_dtype": "float64"}),
    ("segment_reduce", BAGS | {"reduction": "mean", "quantised": "rowwise4", "ignore_index": 0}),
    ("col2im", IMAGES | WINDOW),
    ("im2col", IMAGES | WINDOW | {"columns": "patches"}),
    ("im2col", IMAGES | WINDOW),
    *((op, IMAGES | WINDOW) for op in POOLS),
    ("avg_pool", IMAGES | {"output_shape": ["oh", "ow"]}),
    ("avg_pool_grad", IMAGES | WINDOW | {"layout": "nhwc"}),
    ("avg_pool_grad", IMAGES | {"output_shape": ["oh", "ow"], "dtype": "float16"}),
    ("max_pool", IMAGES | {"output_shape": ["oh", "ow"], "indices": "flat"}),
    ("max_pool_grad", {"rank": 5, "kernel_shape": 3, "strides": 2, "pads": 1, "layout": "nhwc"}),
    *(slow(op, IMAGES | WINDOW | {"layout": "nhwc"}) for op in POOLS if op != "avg_pool_grad"),
    *(slow(op, IMAGES | {"output_shape": ["oh", "ow"]}) for op in POOLS if op != "avg_pool"),
    ("conv", IMAGES | {"weights_shape": ["m", "c", "kh", "kw"], "group": "groups"}),
    (
        "conv_transpose",
        IMAGES
        | {
            "weights_shape": ["d1", "m", "kh", "kw"],
            "group": "groups",
            "strides": ["sh", "sw"],
            "pads": ["ph", "pw"],
        },
    ),
    ("resize", IMAGES | RESIZED | {"mode": "linear", "layout": "nhwc"}),
    ("resize_grad", IMAGES | RESIZED | {"mode": "cubic", "antialias": True}),
    slow("resize", {"rank": 5, "scales": [0.6, 2, 1.5], "layout": "nhwc", "dtype": "uint8"}),
    slow("resize_grad", IMAGES | RESIZED | {"layout": "nhwc", "dtype": "bfloat16"}),
    ("grid_sample", IMAGES | {"layout": "nhwc"}),
    ("grid_sample_grad", IMAGES | {"dtype": "float16", "padding_mode": "border"}),
    ("grid_sample_grad", IMAGES | {"layout": "nhwc", "deterministic": True}),
    slow("grid_sample_grad", {"rank": 5, "mode": "cubic", "padding_mode": "reflection"}),
    ("segment_softmax", {"rank": 2}),
    ("segment_softmax_grad", {"shape": ["rows", 8], "dtype": "float16"}),
    slow("segment_softmax_grad", {"max_rank": 3}),
    # These have bodies that need a baked window, or contiguous rows.
    ("reduce", {"reduction": "sum", "rank": 2, "axes": [1]}),
    ("col2im", BAKED | {"strides": [3, 2], "dilations": [2, 4]}),
    ("max_pool", BAKED),
    ("avg_pool", {"shape": ["n", 3, 5, 4], "kernel_shape": [3, 2], "strides": 2, "pads": 1}),
    ("max_pool", {"shape": [1, 2, 47, 170], "kernel_shape": [9, 5], "pads": 3}),
    ("conv", {"shape": [2, 3, 21, 30], "weights_shape": [10, 3, 3, 3], "strides": 2, "pads": 1}),
    ("conv", DEPTHWISE),
    (
        "conv",
        IMAGES | {"layout": "nhwc", "weights_shape": ["d3", 1, 3, 3], "group": "d3", "pads": 1},
    ),
    ("conv", {"shape": [2, 3, 72], "weights_shape": [3, 1, 4], "group": 3, "pads": [3, 0]}),
    ("conv", {"shape": [2, 3, 301], "weights_shape": [3, 1, 19], "group": 3, "pads": [9, 9]}),
]
USUAL = [form for form in FORMS if not hasattr(form, "marks")]


def spec_of(op, keys):
    return {"op": op, "dtype": "float32", "index_width": 32} | keys


def subclasses(kind):
    return [x for child in kind.__subclasses__() for x in (child, *subclasses(child))]


def test_no_op_and_no_kernel_body_is_left_out():
    items = [planned(spec_of(*form)) for form in USUAL]
    assert {item.plan.op for item in items} == FAMILY_OF.keys()
    kernels = (x for item in items for schedule in item.plan.schedules for x in schedule.kernels)
    ours = (x for x in subclasses(Context) if x.__module__.startswith("opsmith."))
    bodies = {kind.template for kind in ours if hasattr(kind, "template")}
    assert bodies - {kernel.context.template for kernel in kernels} == set()


def described(value):
    return "-".join(map(str, value.values())) if isinstance(value, dict) else value


@pytest.mark.parametrize(("op", "keys"), FORMS, ids=described)
def test_every_variant_runs_and_is_right(op, keys):
    assert_conforms(spec_of(op, keys))


@pytest.mark.parametrize(("op", "keys"), USUAL, ids=described)
def test_an_idle_function_is_caught(op, keys):
    """Each function does nothing, in turn, and the cases that `validate` chooses must show it."""
    unnoticed = idling.unnoticed(spec_of(op, keys))
    assert unnoticed == []
