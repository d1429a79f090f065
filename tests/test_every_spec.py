"""Every op generates, in every dtype and with every kind of extents, for every backend.

Nothing is compiled, so this can afford the whole product. An op's other keys take turns.
"""

import random
import re
from itertools import cycle, product

import pytest

import opsmith
from harness import TARGETS, WEBGPU, planned, wgsl
from opsmith import planner
from opsmith.dtypes import DTYPES
from opsmith.emit.tree import TreeOptions, render_kernel
from opsmith.ops import FAMILY_OF
from opsmith.ops.reduce.reductions import REDUCTIONS
from opsmith.support import import_stub, support
from opsmith.validate import cases
from opsmith.validate.coverage import functions_in
from strategies import FLOATS, INTEGERS, SIZE_CLASSES

NUMBERS = FLOATS + INTEGERS
TABLE, IMAGE = [32, 500, 64], [8, 64, 56, 56]
ELEMENTS = {"shape": TABLE, "axis": 1, "indices_shape": [32, 70, 64]}
SLICES = {"shape": TABLE, "axis": 1, "indices_shape": [70]}
TUPLES = {"shape": TABLE, "indices_shape": [70, 2]}
BAGS = {"shape": [5000, 64], "segments": 300}
WINDOW = {"shape": IMAGE, "kernel_shape": [3, 3]}
STEM = {"strides": [2, 2], "pads": [1, 1]}
FILTERS = {"shape": IMAGE, "weights_shape": [64, 64, 3, 3], "pads": [1, 1]}
SCATTERS = [
    {"reduction": "add"},
    {"reduction": "mean", "include_self": False},
    {"reduction": "max", "deterministic": True},
    {"reduction": "mul"},
    {"reduction": "min", "include_self": False},
]
SEGMENTS = [
    {"reduction": "sum", "indexed": True, "weighted": True},
    {"reduction": "max"},
    {"reduction": "mean", "indexed": True},
    {"reduction": "min", "weighted": True},
    {"reduction": "log_sum_exp", "weighted": True},
]
POOLS = [
    STEM,
    STEM | {"layout": "nhwc"},
    {"kernel_shape": [17, 17]},
    {"kernel_shape": None, "output_shape": [7, 7]},
    {"ceil_mode": True, "dilations": [2, 2]},
]
CONVOLUTIONS = [
    {},
    {"weights_shape": [64, 1, 3, 3], "group": 64, "bias": True},
    {"weights_shape": [64, 64, 1, 1], "pads": [0, 0], "post_ops": ["relu"]},
    {"strides": [2, 2]},
    {"weights_shape": [64, 32, 3, 3], "group": 2, "dilations": [2, 2]},
]
RESIZED = {"shape": IMAGE, "output_shape": [112, 40]}
RESIZES = [
    {},
    {"mode": "linear", "layout": "nhwc", "coordinate_transformation_mode": "align_corners"},
    {"mode": "cubic", "antialias": True, "exclude_outside": True},
    {"scales": [2, 0.72], "coordinate_transformation_mode": "half_pixel_symmetric"},
    {"mode": "linear", "coordinate_transformation_mode": "pytorch_half_pixel"},
]
WARPED = {"shape": IMAGE, "grid_shape": [30, 40]}
WARPS = [
    {},
    {"mode": "nearest", "layout": "nhwc", "deterministic": True},
    {"mode": "cubic", "padding_mode": "reflection"},
    {"layout": "nhwc", "padding_mode": "border", "align_corners": True},
    {"deterministic": True},
]
REDUCES = [{"reduction": name, "axes": axes} for axes in ([1], [2], [0, 2]) for name in REDUCTIONS]

# Each op's baked keys, its dtypes, and the keys that take turns.
OPS = {
    **{
        op.format(suffix): (keys, dtypes, turns)
        for suffix, keys in (("_elements", ELEMENTS), ("", SLICES), ("_nd", TUPLES))
        for op, dtypes, turns in (
            ("gather{}", DTYPES, [{}]),
            ("scatter{}", DTYPES, [*SCATTERS, {}, {"deterministic": True}]),
            ("gather{}_grad", FLOATS, [{}, {}, {"deterministic": True}]),
        )
    },
    "reduce": ({"shape": TABLE}, [*NUMBERS, "bool"], REDUCES),
    "segment_reduce": (BAGS, [*NUMBERS, "bool"], SEGMENTS),
    "segment_reduce_grad": (BAGS, FLOATS, SEGMENTS),
    "segment_weights_grad": (BAGS, FLOATS, SEGMENTS),
    **{op: (BAGS, FLOATS, [{}]) for op in ("segment_softmax", "segment_softmax_grad")},
    "resize": (RESIZED, [*FLOATS, "uint8"], RESIZES),
    "resize_grad": (RESIZED, FLOATS, RESIZES),
    **dict.fromkeys(("grid_sample", "grid_sample_grad"), (WARPED, FLOATS, WARPS)),
    "im2col": (WINDOW, DTYPES, [{}, STEM]),
    "col2im": (WINDOW, NUMBERS, [{}, STEM]),
    "max_pool": (WINDOW, NUMBERS, [*POOLS, {"indices": "plane"}, {"indices": "flat"}]),
    **{op: (WINDOW, FLOATS, POOLS) for op in FAMILY_OF if "pool" in op and op != "max_pool"},
    "conv": (FILTERS, FLOATS, CONVOLUTIONS),
    "conv_transpose": (FILTERS, FLOATS, CONVOLUTIONS),
}
SIZES = (
    "shape",
    "indices_shape",
    "weights_shape",
    "kernel_shape",
    "strides",
    "output_shape",
    "grid_shape",
)
WIDTHS = ("auto", 32, 32, 64, 64)


def baked(keys):
    return keys


def partly_baked(keys):
    return keys | {"shape": ["batch", *keys["shape"][1:]]}


def run_time(keys):
    named = {
        key: [f"{key}{dim}" for dim in range(len(keys[key]))] for key in SIZES if keys.get(key)
    }
    if "_nd" in keys["op"]:
        named["indices_shape"][-1] = keys["indices_shape"][-1]
    return keys | named | ({"segments": "segments"} if "segments" in keys else {})


def any_rank(keys):
    named = {key: key for key in ("axis", "axes") if key in keys}
    return {key: x for key, x in keys.items() if key not in SIZES} | named | {"max_rank": 4}


def suits(keys, dtype):
    how = keys.get("reduction")
    if dtype in SIZE_CLASSES:
        return how is None
    if dtype == "bool":
        return how in (None, "min", "max") and not keys.get("weighted")
    return dtype in FLOATS or not (how in REDUCTIONS and REDUCTIONS[how].floats_only)


def sweep():
    for op, (keys, dtypes, others) in OPS.items():
        forms = [baked, partly_baked, run_time]
        forms += [any_rank] * ("max_rank" in FAMILY_OF[op].keys[op].model_fields)
        turns, rng = cycle(others), random.Random(op)
        for dtype, form in product(dtypes, forms):
            turn = next(x for x in turns if suits(x, dtype))
            spec = keys | turn | {"op": op, "dtype": dtype, "index_width": rng.choice(WIDTHS)}
            yield pytest.param(form(spec), id=f"{op}-{dtype}-{form.__name__}")


def assert_generates(spec):
    """Each backend's files render, and its stub plans a call of functions that the source has."""
    item = planned(spec | {"name": "k"})
    plans = {"opencl": item.plan, "cuda": item.plan, "native": planner.for_native(item, 32).plan}
    files = render_kernel(plans, TreeOptions()).files
    if (code := wgsl(spec | {"index_width": "auto"})) and WEBGPU in TARGETS:
        devices = support("webgpu_devices")
        devices.shader_module(devices.shared_device(devices.find_adapter()), code)
    (sizes,) = cases.examples(planner.replan(item, examples=({},)))
    shapes = [cases.shape_of(tensor, sizes) for tensor in item.plan.signature.inputs]
    strides = [cases.view_of(tensor, sizes) for tensor in item.plan.signature.inputs]
    for backend, ending in (("opencl", "cl"), ("cuda", "cu"), ("native", "cpp")):
        stub, source = import_stub("k", files[f"{backend}/k.py"]), files[f"{backend}/k.{ending}"]
        for listed in re.findall(r"^void [\w()]+\(\n(.*?)\)$", source, re.MULTILINE | re.DOTALL):
            names = re.findall(r"\w+(?=,|$)", re.sub("//.*", "", listed))
            assert len(names) == len({*names}), listed
        for schedule in stub.SIGNATURE.schedules:
            given = shapes, strides, cases.keywords(item.plan, sizes), schedule, 4, False
            stub.plan(call := support("plan").Call(stub.SIGNATURE, *given))
            assert call.launches
            assert {x.function.symbol for x in call.launches} <= functions_in(source, "k_").keys()


@pytest.mark.parametrize("spec", list(sweep()))
def test_it_generates(spec):
    assert_generates(spec)


def test_the_sweep_leaves_out_no_op_and_no_dtype():
    assert OPS.keys() == FAMILY_OF.keys()
    for op, (keys, dtypes, turns) in OPS.items():
        for dtype, turn in product(DTYPES.keys() - dtypes, turns):
            with pytest.raises(opsmith.SpecError, match="dtype"):
                planned(keys | turn | {"op": op, "dtype": dtype})


@pytest.mark.parametrize("window", POOLS, ids=str)
def test_two_sizes_of_one_name_are_both_passed(window):
    """An Lp pool counts its threads, and its outputs too."""
    assert_generates(partly_baked(WINDOW | window) | {"op": "lp_pool", "dtype": "float32"})
