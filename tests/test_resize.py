"""Resize and its gradient."""

from itertools import product

import numpy as np
import pytest

import opsmith
import strategies
from harness import EMULATOR, NATIVE, assert_conforms, compiled, drawn, planned
from opsmith.ops.examples import by_symbol
from opsmith.ops.images import MODES
from opsmith.ops.resize import oracle
from opsmith.ops.resize.keys import ROUNDINGS, TRANSFORMATIONS
from opsmith.ops.resize.problem import Resize
from opsmith.plan.expr import evaluate
from opsmith.validate import validate
from strategies import FLOATS, POST_OPS

LINE = {"op": "resize", "rank": 3, "output_shape": "to", "dtype": "float32"}


def random_spec(rng, op):
    count, share = rng.choice([1, 2, 2, 3]), rng.choice([0, 0, 1])
    choices = [1, 2, 5, 16, 23, *[70, 1300][: 3 - count]]
    spatial, resized = ([rng.choice(choices) for _ in range(count)] for _ in range(2))
    channels, layout = rng.choice([1, 3, 16, 20]), rng.choice(["nchw", "nhwc"])
    shape = [2, *spatial, channels] if layout == "nhwc" else [2, min(channels, 3), *spatial]
    spec = strategies.common_keys(rng, op) | {
        "shape": strategies.partly_named(rng, shape, "n", share),
        "output_shape": strategies.partly_named(rng, resized, "to", share),
        "layout": layout,
        "dtype": rng.choice(FLOATS + ["uint8"] * (op == "resize")),
        "mode": rng.choice(MODES),
        "coordinate_transformation_mode": rng.choice(TRANSFORMATIONS),
        "nearest_mode": rng.choice(ROUNDINGS),
        "cubic_coeff_a": rng.choice([-0.75, -0.5]),
        "exclude_outside": rng.random() < 0.4,
        "antialias": rng.random() < 0.4,
    }
    if rng.random() < 0.4:
        spec["scales"] = [(to + rng.random()) / n for n, to in zip(spatial, resized, strict=True)]
    if op == "resize" and spec["dtype"] != "uint8" and rng.random() < 0.4:
        spec["post_ops"] = rng.sample(POST_OPS, 2)
    return spec


@pytest.mark.parametrize("spec", drawn(random_spec, ["resize", "resize_grad"], each=3))
def test_random_specs_conform(spec):
    assert_conforms(spec)


@pytest.mark.parametrize("how", TRANSFORMATIONS)
@pytest.mark.parametrize("op", ["resize", "resize_grad"])
def test_a_table_has_room_for_every_run_and_a_tile_for_its_span(op, how):
    filters = [{"nearest_mode": rounding} for rounding in ROUNDINGS]
    filters += [{"mode": "linear"}, {"mode": "cubic", "antialias": True}]
    for own, scale in product(filters, (None, 0.3, 2.5)):
        keys = planned(LINE | own | {"op": op, "coordinate_transformation_mode": how}).keys
        keys = keys.model_copy(update={"scales": scale and (scale,)})
        axis = Resize.of(keys).x
        for size, resized in product((1, 2, 3, 7, 20), (1, 2, 5, 6, 21, 50)):
            taps = oracle.taps_along(keys, size, resized, keys.ratios[0])
            written, read = (taps.written, taps.read)[:: 1 if op == "resize" else -1]
            known = by_symbol({"d2": size, "to": resized})
            for count, first in product((1, 3), np.unique(written)):
                span = np.ptp(read[(written >= first) & (written < first + count)]) + 1
                assert span <= evaluate(axis.taps if count == 1 else axis.span_of(count), known)


def test_coordinates_are_exact_where_their_products_pass_32_bits(target):
    size, resized = 100_003, 70_001
    floor = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    x = np.arange(size, dtype=np.float32).reshape(1, 1, size)
    got = compiled(LINE | floor | {"index_width": 32}, target)(x, to=resized)
    np.testing.assert_array_equal(got[0, 0], np.arange(resized) * size // resized)


def test_a_tile_of_points_that_nothing_reads_stays_in_bounds():
    keys = {"op": "resize_grad", "shape": [1, 2, 1300], "output_shape": 2, "dtype": "float32"}
    results = validate(keys | {"mode": "linear"}, "cuda-emulator", checkers=["asan"])
    assert [result.failure for result in results] == [None]


def test_tensors_that_are_not_aligned_are_summed_in_the_same_order():
    keys = LINE | {"op": "resize_grad", "rank": 4, "mode": "cubic", "layout": "nhwc"}
    kernel = compiled(keys | {"index_width": 32}, EMULATOR)
    shapes, values = [(1, 9, 9, 8)], {"d1": 4, "d2": 4}
    taken = [kernel.plan(shapes, values, aligned=aligned).variant for aligned in (True, False)]
    assert taken == ["packs_i32", "channels_i32"]


def test_one_threads_long_sum_keeps_its_accuracy(target):
    kernel = compiled(LINE | {"op": "resize_grad", "mode": "linear"}, target)
    total = kernel(np.full((1, 1, 500_000), 0.1, np.float32), d2=1)
    np.testing.assert_allclose(total, 50_000, rtol=1e-6)


def test_nearest_moves_every_bit(target):
    bits = np.array([0x8000, 0x7C01, 0x0001, 0xFE55], np.uint16)
    got = compiled(LINE | {"dtype": "float16"}, target)(bits.view("f2").reshape(1, 1, 4), to=8)
    assert got.view(np.uint16).ravel().tolist() == np.repeat(bits, 2).tolist()


def test_bytes_round_to_nearest_and_saturate(target):
    x = np.array([[[0, 0, 255, 255]]], np.uint8)
    got = compiled(LINE | {"dtype": "uint8", "mode": "cubic"}, target)(x, to=8)
    assert got.ravel().tolist() == [0, 0, 0, 58, 197, 255, 255, 255]


def test_a_nan_reaches_only_the_points_that_it_is_a_tap_of(target):
    grad = np.zeros((1, 1, 12), np.float32)
    grad[..., 4] = np.nan
    got = compiled(LINE | {"op": "resize_grad", "mode": "linear"}, target)(grad, d2=6)
    assert np.isnan(got.ravel()).tolist() == [False, True, True, False, False, False]


def test_run_reads_a_channels_last_array_and_takes_a_scale_alone():
    x = np.arange(24, dtype=np.float32).reshape(1, 2, 4, 3).transpose(0, 3, 1, 2)
    assert (opsmith.run("resize", x, scales=2) == x.repeat(2, 2).repeat(2, 3)).all()
    assert (opsmith.run("resize_grad", x, scales=2, shape=[1, 3, 1, 2]).sum() == x.sum()).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scales": 0}, "each must be positive"),
        ({"scales": [-2]}, "each must be positive"),
        ({"scales": [2, 2]}, "there are 1 spatial dims"),
        ({"output_shape": 0}, "at least 1"),
        ({"output_shape": None}, "give it, or give scales"),
        ({"rank": None, "shape": [1, 1, 0]}, "the width is 0"),
        ({"rank": None, "shape": [1, 1, 3], "output_shape": None, "scales": 0.25}, "of 3 to 0"),
        ({"rank": 6}, "there must be 1 to 3"),
        ({"dtype": "int8"}, "takes floats only"),
        ({"dtype": "uint8", "post_ops": "relu"}, "take floats only"),
        ({"coordinate_transformation_mode": "tf_crop_and_resize"}, "is not known"),
    ],
)
def test_a_bad_spec_is_explained(keys, message):
    with pytest.raises(opsmith.SpecError, match=message):
        planned({key: value for key, value in (LINE | keys).items() if value is not None})


def test_a_bad_call_is_explained():
    kernel = compiled(LINE, NATIVE)
    with pytest.raises(ValueError, match="the width is 0"):
        kernel(np.zeros((1, 1, 0), np.float32), to=2)
    with pytest.raises(ValueError, match="to must be at least 1"):
        kernel(np.zeros((1, 1, 2), np.float32), to=0)
