"""Every op with run-time extents and windows, which gives it all of its variants. Each must run."""

import pytest

from harness import assert_conforms
from opsmith.ops import FAMILY_OF
from opsmith.ops.reduce.reductions import REDUCTIONS

SLICED = {"rank": 3, "axis": 1}
ANY_RANK = {"max_rank": 8, "axis": "axis"}
WINDOW = {"kernel_shape": ["kh", "kw"], "strides": ["sh", "sw"], "pads": ["ph", "pw"] * 2}
BATCHED = {"rank": 3, "indices_shape": ["b", "n", 1], "batch_dims": 1}
BAGS = {"rank": 2, "indexed": True, "weighted": True}
IMAGES = {"rank": 4}
POOLS = [op for op in FAMILY_OF if "pool" in op]
INDEXING = [op for op in FAMILY_OF if op.startswith(("gather", "scatter")) and "nd" not in op]


def slow(op, keys):
    return pytest.param(op, keys, marks=pytest.mark.slow)


# `make test` has every op and every variant, and `make test-all` the other pairs of the two.
FORMS = [
    ("gather", ANY_RANK),
    ("gather_elements", ANY_RANK),
    ("gather_grad", SLICED),
    ("gather_elements_grad", ANY_RANK),
    ("scatter_elements", SLICED | {"reduction": "add", "deterministic": True}),
    ("scatter_elements", SLICED | {"reduction": "mean", "dtype": "int16", "include_self": False}),
    ("scatter_elements", SLICED | {"dtype": "b1"}),
    ("scatter", SLICED | {"reduction": "mul", "dtype": "bfloat16", "deterministic": True}),
    ("scatter", SLICED | {"reduction": "max", "dtype": "bool"}),
    slow("scatter_elements", SLICED | {"reduction": "min", "dtype": "float64"}),
    slow("scatter", SLICED | {"dtype": "b8"}),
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
    ("segment_weights_grad", BAGS | {"reduction": "log_sum_exp"}),
    *(
        slow(op, BAGS | {"reduction": how})
        for op in ("segment_reduce", "segment_reduce_grad", "segment_weights_grad")
        for how in ("sum", "min", "log_sum_exp")
    ),
    ("col2im", IMAGES | WINDOW),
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
]


def test_no_op_is_left_out():
    assert {form[0] for form in FORMS if not hasattr(form, "marks")} == FAMILY_OF.keys()


def described(value):
    return "-".join(map(str, value.values())) if isinstance(value, dict) else value


@pytest.mark.parametrize(("op", "keys"), FORMS, ids=described)
def test_every_variant_runs_and_is_right(op, keys):
    assert_conforms({"op": op, "dtype": "float32", "index_width": 32} | keys)
