"""Transposed convolution."""

import random

import numpy as np
import pytest

import opsmith
import strategies
from harness import assert_conforms, compiled, drawn, planned
from opsmith.validate import cases
from strategies import FLOATS, POST_OPS

UP = {"op": "conv_transpose", "dtype": "float32", "index_width": 32}


def random_spec(rng, dtype, shares=(0, 0, 0.5, 1)):
    count, share = rng.choice([1, 2, 2, 3]), rng.choice(shares)

    def each(*choices):
        return [rng.choice(choices) for _ in range(count)]

    spatial, taps, strides = each(2, 3, 7), each(1, 2, 3, 4, 5), each(1, 2, 2, 3, 5)
    spatial[-1] = rng.choice([1, 5, 16, 37, 600 // count**2])
    spec = {"strides": strides, "dilations": each(1, 1, 1, 2, 3)}
    full = [
        (n - 1) * s + (t - 1) * d + 1
        for n, t, s, d in zip(spatial, taps, *spec.values(), strict=True)
    ]
    spec |= rng.choice(
        [
            {
                "pads": [rng.randint(0, min((n - 1) // 2, 6)) for n in full * 2],
                "output_padding": [rng.randrange(s) for s in strides],
            },
            {"auto_pad": rng.choice(["same_upper", "same_lower", "valid"])},
            {
                "output_shape": [
                    max(n + rng.randrange(-3, s), 1) for n, s in zip(full, strides, strict=True)
                ]
            },
        ]
    )
    groups, inputs, filters = rng.choice([(1, 3, 8), (2, 19, 3), (1, 70, 37), (5, 1, 1), (3, 1, 2)])
    shape = [rng.choice([1, 2]), groups * inputs, *spatial]
    named = strategies.partly_named(rng, shape, "n", share)
    spec |= {
        "shape": named[:2] + spatial if "output_shape" in spec else named,
        "weights_shape": strategies.partly_named(rng, [groups * inputs, filters], "w", share)
        + taps,
        "group": groups,
        "bias": rng.random() < 0.5,
        "dtype": dtype,
    }
    if rng.random() < 0.4:
        spec["post_ops"] = rng.sample(POST_OPS, rng.randint(1, 3))
    return strategies.common_keys(rng, "conv_transpose") | spec


@pytest.mark.parametrize("spec", drawn(random_spec, FLOATS, each=2))
def test_random_specs_conform(spec):
    assert_conforms(spec)


def test_the_oracle_agrees_with_pytorch():
    import torch

    for seed in range(60):
        item = planned(random_spec(random.Random(seed), "float64", shares=[0]))
        inputs = cases.make_inputs(item, cases.Case({}))
        (want,) = item.family.oracle.reference(item.keys, inputs, {}).outputs
        peer = item.family.peers.pytorch(item.keys, inputs, want.values, {})
        got = peer.function(*map(torch.from_numpy, inputs))
        np.testing.assert_allclose(got, want.values, atol=1e-11, strict=True)


@pytest.mark.parametrize(
    ("shape", "weights", "window", "extra"),
    [
        (
            [2, 6, 11, 40],
            [8, 3, 3, 4],
            {"strides": [2, 3], "pads": [1, 2, 0, 1], "group": 2},
            [1, 0],
        ),
        (
            [1, 2, 9, 5, 21],
            [3, 2, 2, 3, 2],
            {"strides": [4, 1, 2], "dilations": [2, 1, 4]},
            [2, 0, 0],
        ),
    ],
)
def test_it_is_the_adjoint_of_conv(shape, weights, window, extra, target):
    """Small whole numbers sum exactly, in any order."""
    rng, keys = np.random.default_rng(0), UP | {"weights_shape": weights} | window
    x, w = (rng.integers(-3, 4, size).astype("f4") for size in (shape, weights))
    y = compiled(keys | {"op": "conv", "shape": shape}, target)(x, w)
    grad = rng.integers(-3, 4, y.shape).astype("f4")
    back = compiled(keys | {"shape": y.shape, "output_padding": extra}, target)(grad, w)
    assert np.sum(y * grad, dtype=float) == np.sum(x * back, dtype=float) != 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"weights_shape": [4, 6, 3, 3]},
            r"'weights_shape'.*\[1, 6, 5, 5\].*\[4, 6, 3, 3\].*must be 6",
        ),
        ({"weights_shape": [6, 4, 3]}, "channels, outputs in a group, then taps"),
        ({"group": 4}, "divide the 6 channels"),
        ({"output_shape": [13, 12]}, "'output_shape'.*height of 13.*from 1 to 12"),
        ({"output_shape": [9, 9], "pads": 1}, "follow from output_shape"),
        ({"output_padding": 2}, "'output_padding'.*at most 1"),
        ({"output_padding": [0, 0, 0]}, "give 2 values"),
        ({"pads": 6}, "leave nothing of the output's height of 11"),
    ],
)
def test_bad_specs_show_what_would_fit(keys, message):
    with pytest.raises(opsmith.SpecError, match=message):
        planned(UP | {"shape": [1, 6, 5, 5], "weights_shape": [6, 4, 3, 3], "strides": 2} | keys)
