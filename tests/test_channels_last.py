"""conv and conv_transpose with `layout = "nhwc"`."""

import numpy as np
import pytest

import opsmith
import test_conv
import test_transposed
from harness import NATIVE, TARGETS, assert_conforms, compiled, drawn, planned
from opsmith import planner
from opsmith.bench.workload import timed_inputs
from opsmith.ops.family import Profile
from opsmith.validate.checking import check_kernel
from opsmith.validate.options import Options
from strategies import FLOATS

LAST = {"op": "conv", "layout": "nhwc", "dtype": "float32", "index_width": 32}
UP = {"op": "conv_transpose", "strides": 2, "pads": 1}
RESIDUAL = {
    "bias": True,
    "post_ops": [{"kind": "mul", "operand": "channel"}, {"kind": "add", "operand": "full"}, "relu"],
}


def depthwise(channels, *taps):
    return {"weights_shape": [channels, 1, *taps], "group": channels}


def random_spec(rng, op):
    module = test_conv if op == "conv" else test_transposed
    spec = module.random_spec(rng, rng.choice(FLOATS), shares=(0, 0, 0, 0.5))
    batch, channels, *spatial = spec["shape"]
    if rng.random() < 0.5:
        channels = rng.choice([3, 8, 12, 17, 40])
        spec |= depthwise(channels, *spec["weights_shape"][2:])
    return spec | {"layout": "nhwc", "shape": [batch, *spatial, channels]}


@pytest.mark.parametrize("spec", drawn(random_spec, ["conv", "conv_transpose"], each=2))
def test_random_specs_conform(spec):
    assert_conforms(spec)


# Keys, and a variant that they take on the cpu and gpu schedules.
FORMS = {
    "depthwise, in uneven chunks": (
        {"shape": [1, 5, 19, 300], "pads": 1} | depthwise(300, 3, 3) | RESIDUAL,
        "channel_runs",
        "channel_packs",
    ),
    "depthwise halves": (
        {"shape": [2, 9, 17, 24], "pads": [2, 1, 0, 3], "strides": 2, "dtype": "float16"}
        | depthwise(24, 5, 5),
        "channel_runs",
        "channel_packs",
    ),
    "nine channels of a long row": (
        {"shape": [1, 601, 9], "pads": [4, 0], "dilations": 2} | depthwise(9, 3),
        "channel_runs",
        "channels",
    ),
    "depthwise, transposed": (
        UP | {"shape": [2, 3, 5, 20]} | depthwise(20, 4, 3),
        "channels",
        "channel_packs",
    ),
    "two filters for each channel": (
        {"shape": [1, 6, 20, 5], "weights_shape": [10, 1, 3, 3], "group": 5},
        "tiles",
        "channels",
    ),
    "long sums in groups": (
        {"shape": [1, 5, 21, 140], "weights_shape": [40, 70, 3, 3], "group": 2, "pads": 1}
        | RESIDUAL,
        "tiles",
        "packed_tiles",
    ),
    "a stem": (
        {"shape": [2, 9, 40, 3], "weights_shape": [12, 3, 3, 3], "strides": 2, "pads": 1},
        "tiles",
        "packed_thin",
    ),
    "pointwise": (
        {"shape": [3, 7, 5, 36], "weights_shape": [21, 36, 1, 1]},
        "tiles",
        "packed_pointwise",
    ),
    "tiny volumes": (
        {"shape": [3, 3, 2, 2, 7], "weights_shape": [5, 7, 2, 3, 2], "pads": [1, 1, 0]},
        "dots",
        "tiles",
    ),
    "transposed": (
        UP | {"shape": [2, 3, 11, 20], "weights_shape": [20, 20, 4, 3]} | RESIDUAL,
        "phases",
        "packed_phases",
    ),
    "transposed, by long filters": (
        UP | {"shape": [2, 2, 3], "weights_shape": [3, 2, 70]},
        "stamps",
        "phases",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form(form):
    keys, cpu, gpu = FORMS[form]
    for target, result in zip(TARGETS, assert_conforms(LAST | keys), strict=True):
        assert f"{cpu if target.schedule == 'cpu' else gpu}_i32" in result.reached


def test_run_time_extents():
    window = {"strides": 2, "auto_pad": "same_upper", "index_width": "auto"}
    assert_conforms(LAST | {"rank": 4} | depthwise("d3", 3, 3) | window)


@pytest.mark.slow
@pytest.mark.parametrize(("op", "leading"), [("conv", ["m", "c"]), ("conv_transpose", ["d3", "m"])])
def test_run_time_windows(op, leading):
    window = {"weights_shape": [*leading, "kh", "kw"], "strides": ["sh", "sw"], "pads": ["y", "x"]}
    assert_conforms(LAST | {"op": op, "rank": 4, "group": "groups"} | window)


@pytest.mark.parametrize("keys", [{}, UP], ids=["conv", "conv_transpose"])
def test_it_agrees_with_pytorch(keys):
    torch = pytest.importorskip("torch")
    spec = LAST | {"shape": [2, 5, 6, 4], "weights_shape": [4, 4, 3, 2]} | RESIDUAL | keys
    item = planned(spec)
    inputs = timed_inputs(item, {})
    out = compiled(spec, NATIVE)(*inputs)
    peer = item.family.peers.pytorch(item.keys, inputs, out, {})
    torch.testing.assert_close(torch.from_numpy(out), peer.function(*map(torch.tensor, inputs)))


def test_run_takes_the_layout():
    x = np.arange(8, dtype=np.float32).reshape(1, 4, 2)
    weights = np.array([[[1, 1]], [[1, -1]]], np.float32)
    out = opsmith.run("conv", x, weights, group=2, layout="NHWC")
    assert out.tolist() == [[[2, -2], [6, -2], [10, -2]]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shape": [1, 3, 8, 8]}, r"channels last, .* the second extent of weights must be 8"),
        ({"op": "conv_transpose"}, "must be 3, the channels of x"),
        ({"layout": "nchw8c"}, "nhwc"),
        ({"coalesce": [[0], [1], [2, 3]]}, "cannot merge spatial dim 2 with the channels"),
    ],
)
def test_bad_specs(keys, message):
    with pytest.raises(opsmith.SpecError, match=message):
        planned(LAST | {"shape": [1, 8, 8, 3], "weights_shape": [4, 3, 3, 3]} | keys)


@pytest.mark.opencl_cpu
@pytest.mark.parametrize("vector_bytes", [16, 64])
@pytest.mark.parametrize("form", ["depthwise halves", "pointwise"])
def test_other_vector_widths(form, vector_bytes):
    (item,) = planner.load(LAST | FORMS[form][0], Profile(vector_bytes=vector_bytes)).kernels
    (result,) = check_kernel(item, TARGETS[:1], Options(cases_per_variant=1), lambda *step: None)
    assert result.passed, result.failure


def test_padding_is_zeros_that_are_multiplied(target):
    keys = {"shape": [1, 2, 2, 8], "pads": [1, 1, 0, 0]} | depthwise(8, 2, 2)
    weights = np.ones((8, 1, 2, 2), "f4")
    weights[0, 0, 0, 0] = np.inf
    out = compiled(LAST | keys, target)(np.ones((1, 2, 2, 8), "f4"), weights)
    np.testing.assert_array_equal(out[0, ..., 0], [[np.nan, np.nan], [np.nan, np.inf]])
    np.testing.assert_array_equal(out[0, ..., 1], [[1, 2], [2, 4]])
