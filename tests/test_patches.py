"""im2col and col2im with `columns = "patches"`, and im2col's `out_dtype`."""

import numpy as np
import pytest

import opsmith
from harness import NATIVE, TARGETS, assert_conforms, compiled, drawn, planned
from opsmith.bench.workload import timed_inputs
from strategies import FLOATS
from test_columns import WINDOW, random_spec

PATCHES = {"op": "im2col", "columns": "patches", "dtype": "float32"}


def random_patches(rng, op):
    spec = random_spec(rng, op) | {"columns": "patches"}
    spec["shape"][1] = rng.choice([spec["shape"][1], 8, 21])
    if op == "im2col" and spec["dtype"] in FLOATS:
        spec["out_dtype"] = rng.choice(FLOATS)
    return spec


@pytest.mark.parametrize("spec", drawn(random_patches, ["col2im", "im2col"], each=2))
def test_random_specs_conform(spec):
    assert_conforms(spec)


# Keys, and a variant that they take on the cpu and gpu schedules.
FORMS = {
    "several chunks of channels": (
        {"shape": [1, 200, 75], "kernel_shape": 3, "pads": 1, "strides": 2, "out_dtype": "float16"},
        "squares",
        "packs",
    ),
    "an odd patch": ({"shape": [2, 3, 9, 21], "kernel_shape": 3, "pads": 1}, "squares", "tiles"),
    "a transposition": (
        {"shape": [2, 140, 3, 5, 3], "kernel_shape": 1, "dtype": "b1"},
        "squares",
        "packs",
    ),
    "long lines": (
        {"shape": [2, 3, 28, 40], "kernel_shape": 14, "strides": 14, "pads": [0, 3, 1, 0]},
        "runs",
        "runs",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form(form):
    keys, cpu, gpu = FORMS[form]
    for target, result in zip(TARGETS, assert_conforms(PATCHES | keys), strict=True):
        assert f"{cpu if target.schedule == 'cpu' else gpu}_i32" in result.reached


@pytest.mark.parametrize("keys", [{"op": "col2im"}, {"out_dtype": "bfloat16"}], ids=str)
def test_run_time_windows(keys):
    assert_conforms(PATCHES | WINDOW | {"rank": 4} | keys)


def test_the_usual_order_converts_too():
    keys = {"shape": [2, 3, 9, 40], "kernel_shape": 3, "pads": 1, "strides": 2}
    assert_conforms({"op": "im2col", "dtype": "float64", "out_dtype": "float16"} | keys)


def test_a_patch_is_a_window_by_channel_then_tap():
    image = np.arange(8, dtype=np.float32).reshape(1, 2, 4)
    window = {"kernel_shape": [3], "pads": [1, 0], "strides": 2, "columns": "patches"}
    patches = opsmith.run("im2col", image, out_dtype="float16", **window)
    assert patches.dtype == np.float16
    assert patches.tolist() == [[[0, 0, 1, 0, 4, 5], [1, 2, 3, 5, 6, 7]]]
    folded = opsmith.run("col2im", patches, shape=image.shape, **window)
    assert folded.tolist() == [[[0, 2, 2, 3], [4, 10, 6, 7]]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"columns": "rows"}, "patches"),
        ({"out_dtype": "int32"}, "floats only"),
        ({"dtype": "b4", "out_dtype": "float16"}, "floats only"),
        ({"op": "col2im", "out_dtype": "float16"}, "out_dtype"),
    ],
)
def test_bad_specs(keys, message):
    with pytest.raises(opsmith.SpecError, match=message):
        planned(PATCHES | {"shape": [1, 1, 4, 4], "kernel_shape": 2} | keys)


@pytest.mark.parametrize(
    "keys", [{"out_dtype": "float16"}, {"op": "col2im"}], ids=["im2col", "col2im"]
)
def test_it_agrees_with_pytorch(keys):
    torch = pytest.importorskip("torch")
    spec = PATCHES | {"shape": [2, 3, 5, 6], "kernel_shape": [2, 3], "pads": 1} | keys
    item = planned(spec)
    inputs = timed_inputs(item, {})
    out = compiled(spec, NATIVE)(*inputs)
    peer, want = item.family.peers.pytorch(item.keys, inputs, out, {}), torch.from_numpy(out)
    given, target = torch.tensor(inputs[0]), torch.empty_like(want)
    peer.into(target, given)
    torch.testing.assert_close([peer.function(given), target], [want, want])
