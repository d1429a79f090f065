"""The `gpu` schedule's special forms: each is taken where it is meant to be, and is right."""

import numpy as np
import pytest

from harness import TARGETS, compiled, planned
from opsmith.support import support
from opsmith.validate.checking import check_kernel
from opsmith.validate.guarded import Guarded
from opsmith.validate.options import Options

ON_GPU = [target for target in TARGETS if target.schedule == "gpu"]
SLAB = {"shape": [130, 50, 11], "indices_shape": [129, 40, 10], "axis": 1}
ROWS = {"shape": [1701, 90], "indices_shape": [1700, 170], "axis": 1}
IMAGE = {"shape": [2, 3, 23, 19], "kernel_shape": 3, "pads": [1, 2, 0, 1]}
NHWC = {"shape": [2, 13, 9, 8], "layout": "nhwc", "kernel_shape": 3, "strides": 2, "pads": 1}
RELU = {"post_ops": [{"kind": "add", "operand": "channel"}, "relu"]}
VOLUME = {"shape": [2, 2, 9, 23, 19], "kernel_shape": [3, 5, 6]}
SLICES = {"shape": [3, 50, 32], "indices_shape": [45], "axis": 1}
SPARSE = SLICES | {"shape": [3, 500, 32]}
TUPLES = {"shape": [3, 50, 32], "indices_shape": [3, 45, 1], "batch_dims": 1}
SIGNALS = {"shape": [2, 3, 72], "weights_shape": [6, 1, 5], "group": 3}
UPSAMPLED = {"weights_shape": [3, 2, 5]}
PLANES = {"shape": [2, 3, 5, 24], "weights_shape": [3, 1, 3, 3], "group": 3}
LONG_SIGNALS = {"shape": [2, 11, 3001], "weights_shape": [22, 1, 5], "group": 11}
ODD_SIGNALS = {"shape": [2, 3, 471], "weights_shape": [6, 1, 39], "group": 3}
DOUBLED = {"shape": [2, 70, 5, 6], "weights_shape": [70, 3, 4, 4], "strides": 2}
VOCODER = {"shape": [2, 9, 50], "weights_shape": [9, 5, 16], "strides": 8}
ANY_WINDOW = {"kernel_shape": "k", "strides": "s", "dilations": "d", "pads": "p"}
ODD_ROWS = {"shape": [19, 333], "axes": [1]}
RUNS = {"shape": [1500, 20], "segments": 40}
FORMS = [
    ("slab", "gather_elements", SLAB | {"dtype": "b2"}),
    ("slab", "gather_elements_grad", SLAB | {"dtype": "bfloat16"}),
    ("slab", "scatter_elements", ROWS | {"reduction": "mean", "include_self": False}),
    ("slab", "scatter_elements", ROWS | {"reduction": "min"}),
    (
        "paired",
        "scatter_elements",
        {"shape": [9000, 3], "indices_shape": [700, 3], "reduction": "mean"},
    ),
    (
        "sorted",
        "scatter_elements",
        {"shape": [9000, 3], "indices_shape": [70, 3], "reduction": "mean"},
    ),
    ("columns", "col2im", IMAGE | {"strides": [3, 2], "dilations": [2, 4]}),
    ("phases", "col2im", {"shape": [2, 1, 3, 1500], "kernel_shape": [2, 50], "strides": [1, 40]}),
    (
        "columns",
        "avg_pool",
        IMAGE | RELU | {"strides": 2, "ceil_mode": True, "count_include_pad": True},
    ),
    ("columns", "avg_pool_grad", IMAGE | {"strides": [2, 1], "dilations": [3, 1]}),
    ("pack_columns", "max_pool", NHWC | {"indices": "flat"}),
    ("pack_columns", "max_pool_grad", NHWC | {"dtype": "float16"}),
    ("separable", "max_pool", {"shape": [1, 2, 47, 170], "kernel_shape": [9, 5], "pads": 3}),
    ("separable", "avg_pool", RELU | {"shape": [3, 7, 500], "kernel_shape": 25, "pads": 12}),
    ("separable", "lp_pool", {"shape": ["n", 1, "h", "w"], "kernel_shape": 7, "p": 3}),
    ("separable", "avg_pool", RELU | VOLUME | {"pads": [1, 2, 0, 2, 1, 3], "dtype": "float16"}),
    ("separable", "max_pool", VOLUME | {"strides": [2, 1, 1], "dilations": [2, 1, 1], "pads": 1}),
    ("separable", "avg_pool", {"shape": [1, 1, 14, 50, 90], "kernel_shape": [6, 7, 5], "pads": 2}),
    ("separable", "max_pool", {"shape": [1, 1, 4, 50, 60], "kernel_shape": [2, 31, 31]}),
    ("separable", "max_pool", {"rank": 5} | ANY_WINDOW),
    ("stacks", "max_pool", {"rank": 3, "indices": "flat"} | ANY_WINDOW),
    ("stacks", "avg_pool", {"rank": 4, "output_shape": ["oh", "ow"]} | RELU),
    ("stacks", "lp_pool_grad", {"rank": 3, "dtype": "float16"} | ANY_WINDOW),
    ("stacks", "col2im", {"shape": [1, 11, 110, 120], "kernel_shape": [9, 4], "strides": [9, 1]}),
    ("stacks", "col2im", {"rank": 3, "dtype": "bfloat16"} | ANY_WINDOW),
    ("few_packs", "scatter", SLICES | {"dtype": "b1"}),
    ("few_packs", "scatter", {"shape": [9, 4200], "indices_shape": [20]}),
    ("few", "scatter_nd", {"shape": [30, 20, 3], "indices_shape": [250, 2]}),
    ("stacks", "im2col", {"rank": 4, "out_dtype": "float16"} | ANY_WINDOW),
    ("last_wins_packs", "scatter", SLICES | {"indices_shape": [1100], "dtype": "b1"}),
    ("sorted_packs", "gather_grad", SPARSE | {"deterministic": True, "dtype": "bfloat16"}),
    ("slab", "gather_elements_grad", SLAB | {"deterministic": True}),
    ("slab", "scatter_elements", ROWS | {"reduction": "mean", "deterministic": True}),
    ("fixed_point", "gather_grad", SLICES | {"deterministic": True, "dtype": "float16"}),
    ("unique_packs", "scatter", SLICES | {"unique_indices": True, "reduction": "max"}),
    ("unique", "scatter_elements", SLAB | {"unique_indices": True, "dtype": "b2"}),
    ("unique_packs", "gather_nd_grad", TUPLES | {"unique_indices": True}),
    ("rows", "conv", SIGNALS | RELU | {"pads": [4, 0], "bias": True, "dtype": "bfloat16"}),
    ("rows", "conv", SIGNALS | {"strides": 2, "dilations": 3, "pads": [9, 3]}),
    ("rows", "conv", PLANES | {"pads": 1, "dtype": "float16"}),
    ("rows", "conv_transpose", SIGNALS | UPSAMPLED | {"strides": 3, "pads": [2, 0]}),
    ("rows", "conv_transpose", PLANES | RELU | {"strides": 2, "pads": 1, "output_padding": 1}),
    ("slides", "conv", ODD_SIGNALS | RELU | {"pads": [20, 3], "dtype": "bfloat16"}),
    ("slides", "conv", {"rank": 3, "weights_shape": ["d1", 1, "k"], "group": "d1", "pads": "p"}),
    ("pointwise", "conv", RELU | {"shape": [2, 300, 5, 7], "weights_shape": [21, 300, 1, 1]}),
    ("pointwise", "conv", {"shape": ["n", 74, "w"], "weights_shape": [48, 37, 1], "group": 2}),
    ("packed_subpixels", "conv_transpose", DOUBLED | RELU | {"weights_shape": [70, 5, 2, 2]}),
    ("packed_subpixels", "conv_transpose", VOCODER | {"pads": [12, 4], "dtype": "float16"}),
    ("subpixels", "conv_transpose", VOCODER | {"pads": [3, 9], "output_padding": 5, "group": 3}),
    ("subpixels", "conv_transpose", DOUBLED | {"shape": ["n", 70, "h", "w"], "pads": [1, 3, 0, 2]}),
    ("subpixels_4x4", "conv_transpose", DOUBLED | {"strides": "s", "pads": "p", "bias": True}),
    ("stacks", "conv", LONG_SIGNALS | RELU | {"pads": [4, 0], "bias": True, "dtype": "float16"}),
    ("stacks", "conv_transpose", LONG_SIGNALS | {"weights_shape": [11, 2, 5], "strides": 2}),
    ("depthwise_5x5", "conv", PLANES | {"weights_shape": [3, 1, "k", "k"], "pads": "p"}),
    ("thin", "conv", {"rank": 4, "weights_shape": [10, "c", "k", 3], "strides": "s", "pads": 1}),
    ("packs", "reduce", ODD_ROWS | {"reduction": "argmin", "dtype": "int8"}),
    ("packs", "reduce", ODD_ROWS | {"reduction": "var", "dtype": "float16"}),
    ("packs", "reduce", {"reduction": "log_sum_exp", "shape": [2, 70001], "axes": [1]}),
    ("packs", "segment_reduce", RUNS | {"reduction": "mean", "dtype": "float16"}),
    ("packs", "segment_reduce", RUNS | {"reduction": "log_sum_exp"}),
    ("packs", "segment_reduce_grad", RUNS | {"reduction": "mean", "weighted": True}),
    ("dot_packs", "segment_weights_grad", RUNS | {"reduction": "mean", "weighted": True}),
    ("thin", "conv", {"shape": [2, 1, 300], "weights_shape": [150, 1, 10], "strides": 5}),
]


@pytest.mark.parametrize(("variant", "op", "keys"), FORMS, ids=[f"{x}-{op}" for x, op, _ in FORMS])
def test_form(variant, op, keys):
    item = planned({"op": op, "dtype": "float32", "index_width": 32} | keys)
    for result in check_kernel(
        item, ON_GPU, Options(fallback=False, long_sum=0), lambda *step: None
    ):
        assert result.passed, result.failure
        is_too_large = result.target == "webgpu" and variant in ("slab", "fixed_point")
        assert f"{variant}_i32" in result.reached or is_too_large


@pytest.mark.parametrize("where", ON_GPU, ids=str)
def test_packs_are_taken_only_where_every_tensor_is_aligned(where):
    kernel = compiled({"op": "gather", "rank": 2, "dtype": "float32"}, where)
    data, indices = np.arange(24, dtype=np.float32).reshape(3, 8), np.array([2, 0])
    variants = [kernel.plan([(3, 8), (2,)], aligned=x).variant for x in (True, False)]
    assert variants == ["packs_i32", "elements_i32"]
    for misaligned in (False, True):
        out = Guarded(kernel, data[:2], False, misaligned)
        kernel(
            Guarded(kernel, data, True).array, Guarded(kernel, indices, True).array, out=out.array
        )
        np.testing.assert_array_equal(out.read(), data[indices])


def test_a_short_sort_has_no_scratch_for_the_passes_that_it_skips():
    """A C stub with an unused array fails under -Werror."""
    item = planned({"op": "gather_grad", "dtype": "float32", "deterministic": True} | SPARSE)
    (schedule,) = (x for x in item.plan.schedules if x.name == "gpu")
    assert [x.name for x in schedule.variants[-1].scratch] == ["keys", "order", "heads", "tails"]


def test_a_deterministic_sum_has_the_same_bits_however_its_tensors_are_aligned():
    spec = {"op": "gather_grad", "rank": 2, "dtype": "float32", "deterministic": True}
    kernel, rng = compiled(spec, ON_GPU[0]), np.random.default_rng(0)
    grad, indices = rng.standard_normal((4096, 512), np.float32), rng.integers(0, 9, 4096)
    outs = [Guarded(kernel, grad[:9], False, misaligned) for misaligned in (False, True)]
    for out in outs:
        kernel(*(Guarded(kernel, x, True).array for x in (grad, indices)), out=out.array)
    np.testing.assert_array_equal(*(out.read() for out in outs))


@pytest.mark.parametrize("where", ON_GPU, ids=str)
@pytest.mark.parametrize("how", ["min", "max"])
def test_atomic_extremes_keep_every_nan_and_order_signs(how, where):
    values = np.array([-np.nan, np.nan, -np.inf, -2, -1, 0, 1, 2, np.inf], np.float32)
    data, updates = (x.ravel() for x in np.meshgrid(values, values))
    kernel = compiled(
        {"op": "scatter_elements", "rank": 1, "reduction": how, "dtype": "float32"}, where
    )
    want = (np.minimum if how == "min" else np.maximum)(data, updates)
    np.testing.assert_array_equal(kernel(data, np.arange(data.size), updates), want)


@pytest.mark.parametrize(("stride", "dilation"), [(100003, 1), (100003, 99991), (6000, 4000)])
def test_the_first_tap_under_long_run_time_steps(stride, dilation, target):
    spec = {"op": "col2im", "rank": 3, "kernel_shape": "k", "strides": "s", "dilations": "d"}
    taps = 100000 // dilation + 3
    size = (taps - 1) * dilation + 1 + 2 * stride
    columns = np.arange(taps * 3, dtype=np.int32).reshape(1, taps, 3)
    want = np.zeros(size, np.int32)
    np.add.at(want, np.arange(taps)[:, None] * dilation + np.arange(3) * stride, columns[0])
    got = compiled(spec | {"dtype": "int32"}, target)(
        columns, d2=size, k=taps, s=stride, d=dilation
    )
    np.testing.assert_array_equal(got.ravel(), want)


@pytest.mark.parametrize("where", [x for x in ON_GPU if x.backend == "opencl"], ids=str)
def test_opencl_takes_the_subgroups_and_float_atomics_that_a_device_offers(where):
    """`make test-intel` runs this on a device that has both."""
    spec = {"op": "scatter_elements", "rank": 1, "reduction": "add", "dtype": "float32"}
    kernel = compiled(spec | {"index_width": 32}, where)
    offered = kernel.queue.device.extensions.split()
    source = kernel.source.replace("atomic_fetch_add_explicit(", "ADD_TWICE(")
    twice = "#define ADD_TWICE(cell, x, ...) atomic_fetch_add_explicit(cell, 2 * x, __VA_ARGS__)\n"
    probe = """
        __kernel void probe(__global float *found) {
            found[0] = WARP;
            atomic_loop_add_f32(&found[1], 1.0f);
        }"""
    program = support("opencl").build_program(kernel.queue, twice + source + probe, "gpu")
    found = pytest.importorskip("pyopencl.array").zeros(kernel.queue, 2, np.float32)
    program.probe(kernel.queue, (64,), (64,), found.data)
    warp, total = found.get()
    assert (warp > 1) == ("cl_khr_subgroup_shuffle_relative" in offered)
    assert total == (128 if "cl_ext_float_atomics" in offered else 64)
