"""A product that is used twice has one value, whatever a compiler would like to fuse."""

import numpy as np
import pytest

from harness import TARGETS, compiled, through_ptx

ROWS = {"op": "reduce", "shape": [40, 37], "keepdims": False, "operands": "w", "dtype": "float32"}
BAGS = {"shape": [64, 20], "segments": 8, "reduction": "log_sum_exp", "weighted": True}
OFFSETS = np.arange(0, 65, 8)
SOFT_MAXIMUM = "max(a, b) + log(exp(a - max(a, b)) + exp(b - max(a, b)))"


@pytest.fixture(params=[*TARGETS, "PTX"], ids=str)
def load(request):
    """The emulator fuses nothing, unless it runs PTX."""
    return through_ptx if request.param == "PTX" else lambda spec: compiled(spec, request.param)


def large(shape, dtype="float32"):
    """Whose products lose far more than 1 to rounding, and differ by more still."""
    size = 1e12 if dtype == "float32" else 1e24
    return (np.random.default_rng(0).standard_normal(shape) * size).astype(dtype)


def factors(shape, dtype="float32"):
    return np.random.default_rng(1).uniform(0.5, 1, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_weighted_log_sum_exp_and_its_gradients(dtype, load):
    data, weights, keys = large((64, 20), dtype), factors(64, dtype), BAGS | {"dtype": dtype}
    terms = (data * weights[:, None]).reshape(8, 8, 20)
    result = load(keys | {"op": "segment_reduce"})(data, OFFSETS, weights)
    np.testing.assert_array_equal(result, terms.max(1))

    shares = (terms == result[:, None]).reshape(64, 20)
    inputs = np.ones_like(result), OFFSETS, weights, data, result
    by_data = load(keys | {"op": "segment_reduce_grad"})(*inputs)
    np.testing.assert_allclose(by_data, shares * weights[:, None], 1e-6)
    by_weights = load(keys | {"op": "segment_weights_grad"})(*inputs)
    np.testing.assert_allclose(by_weights, (shares * data).sum(1), 1e-5)


def test_a_segments_map(load):
    keys = {"op": "segment_reduce", "weighted": False, "map": "x * 0.7", "dtype": "float32"}
    data = large((64, 20))
    want = (data * np.float32(0.7)).reshape(8, 8, 20).max(1)
    np.testing.assert_array_equal(load(BAGS | keys)(data, OFFSETS), want)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    "keys",
    [{"reduction": "log_sum_exp"}, {"combine": SOFT_MAXIMUM, "identity": -1e30}],
    ids=["built in", "combine"],
)
def test_a_soft_maximum_of_products(keys, axis, load):
    x, w = large((40, 37)), factors((40, 37))
    got = load(ROWS | {"map": "x * w", "axes": [axis]} | keys)(x, w)
    np.testing.assert_array_equal(got, (x * w).max(axis))


def test_equal_products_have_no_variance(load):
    x, w = (np.repeat(y, 37, 1) for y in (large((40, 1)), factors((40, 1))))
    assert not load(ROWS | {"map": "x * w", "axes": [1], "reduction": "var"})(x, w).any()


def test_a_winner_is_found_again(load):
    x, w = large((40, 37)), factors((40, 37))
    got = load(ROWS | {"map": "x * w + w * w * x", "axes": [1], "reduction": "argmax"})(x, w)
    np.testing.assert_array_equal(got, (x * w + w * w * x).argmax(1))


def test_a_product_that_an_expression_repeats(load):
    x, w = large((40, 37)), factors((40, 37))
    keys = {"map": "x * w - max(x * w, 0)", "axes": [], "reduction": "max"}
    np.testing.assert_array_equal(load(ROWS | keys)(x, w), np.minimum(x * w, 0))


def test_a_product_that_a_later_post_op_repeats(load):
    steps = [{"kind": "mul", "operand": "full"}, {"kind": "map", "value": "x - max(x, 0)"}]
    spec = {"op": "max_pool", "shape": [1, 40, 37], "kernel_shape": 1, "post_ops": steps}
    x, w = large((1, 40, 37)), factors((1, 40, 37))
    np.testing.assert_array_equal(load(spec | {"dtype": "float32"})(x, w), np.minimum(x * w, 0))
