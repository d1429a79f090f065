import random
import shutil

import numpy as np
import pytest

import opsmith
import strategies
from harness import EFFORT, NATIVE, TARGETS, assert_conforms, compiled, drawn, load, planned
from opsmith import planner
from opsmith.ops import FAMILY_OF
from opsmith.ops.family import Profile
from opsmith.tune.space import Space
from opsmith.validate import cases, validate
from strategies import FLOATS, POST_OPS

CONV = {"op": "conv", "dtype": "float32"}
SMALLEST_DEVICE = Profile(group_size=256, local_bytes=32768)


def random_spec(rng, dtype, shares=(0, 0, 0.5, 1)):
    spatial, spec = strategies.window(rng)
    taps = spec.pop("kernel_shape")
    if rng.random() < 0.25:
        taps, spec = [1] * len(taps), {"strides": rng.choice([1, 1, 2])}
    spatial[-1] = min(spatial[-1], 700)
    groups, inputs, filters = (
        rng.choice([1, 1, 2, 3]),
        rng.choice([2, 3, 19]),
        rng.choice([1, 3, 8, 37]),
    )
    if rng.random() < 0.3:
        groups, inputs, filters = rng.choice([1, 5]), 1, rng.choice([1, 1, 2])
    share = rng.choice(shares)
    spec |= {
        "shape": strategies.partly_named(
            rng, [rng.choice([1, 2]), groups * inputs, *spatial], "n", share
        ),
        "weights_shape": strategies.partly_named(rng, [groups * filters, inputs], "w", share)
        + taps,
        "group": "groups" if rng.random() < share / 2 else groups,
        "bias": rng.random() < 0.5,
        "dtype": dtype,
    }
    if rng.random() < 0.4:
        spec["post_ops"] = rng.sample(POST_OPS, rng.randint(1, 3))
    return strategies.common_keys(rng, "conv") | spec


@pytest.mark.parametrize("spec", drawn(random_spec, FLOATS, each=2))
def test_random_specs_conform(spec):
    assert_conforms(spec)


def reached(results):
    return [{name[:-4] for name in result.reached if name != "empty"} for result in results]


# Keys, and the variants that they take on the cpu and gpu schedules.
FORMS = {
    "many channel steps": (
        {"shape": [1, 130, 9, 21], "weights_shape": [37, 130, 3, 3], "pads": 1, "bias": True},
        "tiles",
        "tiles",
    ),
    "a row of several tiles": (
        {"shape": [1, 2, 3, 1300], "weights_shape": [5, 2, 2, 3], "strides": [1, 2]},
        "tiles",
        "tiles",
    ),
    "a stem": (
        {"shape": [2, 3, 21, 30], "weights_shape": [10, 3, 3, 3], "strides": 2, "pads": 1},
        "tiles",
        "thin",
    ),
    "pointwise": ({"shape": [3, 70, 7, 5], "weights_shape": [20, 70, 1, 1]}, "tiles", "pointwise"),
    "tiny planes": (
        {"shape": [5, 14, 2, 2], "weights_shape": [14, 7, 3, 4], "group": 2, "pads": 2},
        "dots",
        "tiles",
    ),
    "depthwise": (
        {"shape": [2, 3, 45, 70], "weights_shape": [6, 1, 5, 5], "group": 3, "pads": [2, 1, 0, 3]},
        "depthwise",
        "depthwise",
    ),
    "a window beyond any tile": (
        {"shape": [1, 2, 40010], "weights_shape": [3, 2, 2], "dilations": 40000},
        "points",
        "points",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form(form):
    keys, cpu, gpu = FORMS[form]
    wanted = [{cpu if target.schedule == "cpu" else gpu} for target in TARGETS]
    assert reached(assert_conforms(CONV | keys)) == wanted


def test_a_run_time_window_of_one_point_takes_the_pointwise_form(target):
    kernel = compiled(CONV | {"rank": 4, "weights_shape": ["m", "d1", "h", "w"]}, target)
    x = np.arange(2 * 3 * 4 * 5, dtype=np.float32).reshape(2, 3, 4, 5)
    weights = np.array([[1, 0, -1], [2, 1, 0]], np.float32)
    assert kernel.plan([x.shape, (2, 3, 1, 1)]).variant == "pointwise_i32"
    got = kernel(x, weights[..., None, None])
    np.testing.assert_array_equal(got, np.einsum("mc,nchw->nmhw", weights, x))


def test_the_oracle_agrees_with_pytorch():
    import torch

    for seed in range(60):
        spec = random_spec(random.Random(seed), "float64", shares=[0])
        item = planned(spec)
        sizes = dict.fromkeys(item.plan.signature.names, 1)
        inputs = cases.make_inputs(item, cases.Case(sizes))
        (want,) = item.family.oracle.reference(item.keys, inputs, sizes).outputs
        peer = item.family.peers.pytorch(item.keys, inputs, want.values, sizes)
        got = peer.function(*map(torch.from_numpy, inputs))
        np.testing.assert_allclose(got, want.values, atol=1e-11, strict=True)


@pytest.mark.drawn
@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
def test_valid_settings_give_the_same_results(schedule):
    """Small whole numbers sum exactly, in any order."""
    spec = CONV | {"shape": [2, 20, 13, 37], "weights_shape": [22, 10, 3, 3], "group": 2, "pads": 1}
    item, scheduler = planned(spec), FAMILY_OF["conv"].schedulers[schedule]
    space = Space.of(
        {knob.name: knob.default for knob in scheduler.all_knobs},
        {knob.name: knob.choices for knob in scheduler.all_knobs},
        lambda settings: scheduler.is_valid(item.keys, settings, SMALLEST_DEVICE),
    )
    assert space.pruned > 100 < len(space.candidates)
    rng = np.random.default_rng(0)
    inputs = [rng.integers(-4, 5, spec[key]).astype("f4") for key in ("shape", "weights_shape")]
    (want,) = item.family.oracle.reference(item.keys, inputs, {}).outputs
    for settings in space.candidates[: round(4 * EFFORT)]:
        tuned = planner.replan(item, {schedule: planner.Tuned(settings, "a test")})
        for target in (target for target in TARGETS if target.schedule == schedule):
            np.testing.assert_array_equal(load(tuned.plan, target)(*inputs), want.values)


@pytest.mark.parametrize(
    ("change", "limits"),
    [
        ({"group_size": 512}, SMALLEST_DEVICE),
        ({"team_size": 256, "group_size": 128}, SMALLEST_DEVICE),
        ({"channel_step": 32}, SMALLEST_DEVICE),
        ({}, Profile(256, 16384)),
        ({"thread_work": 16}, SMALLEST_DEVICE),
        ({"group_size": 1024, "channel_step": 1}, Profile(1024, 32768)),
    ],
    ids=["group size", "team", "local memory", "a small device", "sums", "registers"],
)
def test_impossible_gpu_settings_are_pruned(change, limits):
    keys = planned(CONV | {"shape": [8, 64, 56, 56], "weights_shape": [64, 64, 3, 3]}).keys
    scheduler = FAMILY_OF["conv"].schedulers["gpu"]
    defaults = {knob.name: knob.default for knob in scheduler.all_knobs}
    assert scheduler.is_valid(keys, defaults, SMALLEST_DEVICE)
    assert not scheduler.is_valid(keys, defaults | change, limits)


def test_padding_is_zeros_that_are_multiplied(target):
    kernel = compiled(
        CONV | {"shape": [1, 1, 2], "weights_shape": [1, 1, 2], "pads": [1, 0]}, target
    )
    got = kernel(np.ones((1, 1, 2), "f4"), np.array([[[np.inf, 1]]], "f4"))
    np.testing.assert_array_equal(got, [[[np.nan, np.inf]]])


def test_halves_are_rounded_once_and_no_channels_give_the_bias(target):
    spec = {"op": "conv", "shape": [1, "c", 1], "weights_shape": [1, "c", 1], "bias": True}
    kernel = compiled(spec | {"dtype": "float16"}, target)
    for channels in (4096, 0):  # a float16 sum of ones would stop at 2048
        ones = np.ones((1, channels, 1), "f2")
        assert kernel(ones, ones, np.array([4], "f2")).item() == channels + 4


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is missing")
def test_a_large_baked_kernel_is_checked_under_the_sanitizers():
    spec = CONV | {"shape": [8, 64, 56, 56], "weights_shape": [64, 32, 3, 3], "group": 2}
    results = validate(spec | {"index_width": 32}, "opencl", "gpu", sanitize=True)
    assert [result.failure for result in results if not result.passed] == []
    assert "tiles_i32" in next(item for item in results if item.checker == "Oclgrind").reached


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"group": 4}, r"'group'.*\[n, 6, 5, 5\].*\[8, 3, 3, 3\].*divide the 6 channels"),
        ({"group": 3, "weights_shape": [8, 2, 3, 3]}, r"\[8, 2, 3, 3\].*divide the 8 output"),
        ({"group": 1}, r"'weights_shape'.*\[n, 6, 5, 5\].*\[8, 3, 3, 3\].*must be 6"),
        ({"weights_shape": [8, 3, 3]}, r"\[n, 6, 5, 5\].*\[8, 3, 3\].*rank"),
        ({"weights_shape": [8, 3, 3, 0]}, "one tap"),
        ({"weights_shape": [8, 3, 3, 6]}, "'weights_shape'.*spans 6"),
        ({"weights_shape": None}, "'weights_shape'"),
        ({"kernel_shape": 3}, "'kernel_shape'.*weights_shape"),
        ({"group": 0}, "'group'.*at least 1"),
        ({"dtype": "int8"}, "floats only"),
        ({"coalesce": [[0], [1], [2, 3]]}, "cannot merge"),
    ],
)
def test_bad_specs(keys, message):
    with pytest.raises(opsmith.SpecError, match=message):
        planned(CONV | {"shape": ["n", 6, 5, 5], "weights_shape": [8, 3, 3, 3], "group": 2} | keys)


@pytest.mark.parametrize(
    ("x", "weights", "message"),
    [
        ([1, 5, 4], [2, 2, 3], "divide the 5 channels"),
        ([1, 4, 4], [3, 2, 3], "divide the 3 output channels"),
        ([1, 4, 4], [2, 4, 3], "must be 2"),
        ([1, 4, 4], [2, 2, 2], r"must have shape \[2, 2, 3\]"),
    ],
)
def test_bad_calls_show_both_shapes(x, weights, message, target):
    kernel = compiled(CONV | {"rank": 3, "weights_shape": ["m", "c", 3], "group": 2}, target)
    with pytest.raises(ValueError, match=message) as refusal:
        kernel(np.zeros(x, "f4"), np.zeros(weights, "f4"))
    assert str(x) in str(refusal.value)
    assert str(weights) in str(refusal.value)


@pytest.mark.parametrize("is_baked", [True, False], ids=["baked", "run-time"])
@pytest.mark.parametrize(
    ("op", "x", "weights", "keys"),
    [
        ("conv", [1, 700, 13, 15], [600, 700, 1, 1], {}),
        ("conv", [2, 90, 37, 37], [140, 90, 3, 3], {"strides": 2}),
        ("conv", [1, 150, 5000], [70, 150, 3], {}),
        ("conv", [20, 150, 2, 2], [170, 150, 3, 3], {"pads": 1}),
        ("conv_transpose", [1, 90, 3000], [90, 60, 8], {"strides": 4}),
    ],
    ids=["pointwise", "small planes", "one row", "dots", "transposed"],
)
def test_a_large_call_is_cut_for_every_core(op, x, weights, keys, is_baked):
    spec = CONV | keys | {"op": op, "shape": x, "weights_shape": weights, "index_width": 32}
    item, rng = planned(spec), np.random.default_rng(0)
    inputs = [rng.integers(-4, 5, shape).astype("f4") for shape in (x, weights)]
    (want,) = item.family.oracle.reference(item.keys, inputs, {}).outputs
    kernel = compiled(spec if is_baked else spec | {"shape": [*"nchw"[: len(x)]]}, NATIVE)
    np.testing.assert_array_equal(kernel(*inputs), want.values)
    assert kernel.plan([x, weights]).launches[0].groups >= 64
