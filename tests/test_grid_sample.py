"""Grid sample and its gradients."""

import numpy as np
import pytest

import opsmith
import strategies
from harness import NATIVE, assert_conforms, compiled, drawn, planned
from opsmith.ops.grid.keys import PADDINGS
from opsmith.ops.images import MODES
from strategies import FLOATS

WARP = {"op": "grid_sample", "rank": 4, "dtype": "float32", "index_width": 32}


def random_spec(rng, op):
    count, share = rng.choice([2, 2, 3]), rng.choice([0, 0, 1])
    spatial, points = ([rng.choice([1, 2, 5, 19]) for _ in range(count)] for _ in range(2))
    channels, layout = rng.choice([1, 3, 8, 21, 72]), rng.choice(["nchw", "nhwc"])
    shape = [2, *spatial, channels] if layout == "nhwc" else [2, channels, *spatial]
    return strategies.common_keys(rng, op) | {
        "shape": strategies.partly_named(rng, shape, "n", share),
        "grid_shape": strategies.partly_named(rng, points, "g", share),
        "layout": layout,
        "dtype": rng.choice(FLOATS),
        "mode": rng.choice(MODES),
        "padding_mode": rng.choice(PADDINGS),
        "align_corners": rng.random() < 0.5,
    }


@pytest.mark.parametrize("spec", drawn(random_spec, ["grid_sample", "grid_sample_grad"], each=3))
def test_random_specs_conform(spec):
    assert_conforms(spec)


@pytest.mark.parametrize(("padding", "wanted"), [("zeros", [0] * 5), ("border", [1, 1, 1, 3, 3])])
def test_coordinates_that_are_no_place(padding, wanted, target):
    x = np.array([[[[1, 2, 3]]]], np.float32)
    grid = np.zeros((1, 1, 5, 2), np.float32)
    grid[..., 0] = np.nan, -np.inf, -1e30, 1e30, np.inf
    assert compiled(WARP | {"padding_mode": padding}, target)(x, grid).ravel().tolist() == wanted


def test_padding_hides_a_nan_at_the_edge(target):
    x, grid = np.full((1, 1, 2, 2), np.nan, np.float32), np.full((1, 1, 1, 2), 3, np.float32)
    assert compiled(WARP, target)(x, grid).item() == 0


def test_a_deterministic_gradient_repeats_and_keeps_a_long_sum(target):
    kernel = compiled(WARP | {"op": "grid_sample_grad", "deterministic": True}, target)
    grad, grid = np.full((1, 1, 200, 200), 0.1, np.float32), np.zeros((1, 200, 200, 2), np.float32)
    first, second = (kernel(grad, np.ones((1, 1, 2, 2), np.float32), grid)[0] for _ in range(2))
    assert first.tobytes() == second.tobytes()
    np.testing.assert_allclose(first, 1000, rtol=2e-6)


def test_run_turns_the_images_and_not_the_grid():
    rng = np.random.default_rng(0)
    x, grad = (rng.random((2, *n, 8), np.float32).transpose(0, 3, 1, 2) for n in ((4, 5), (3, 6)))
    grid = rng.random((2, 3, 6, 2), np.float32)
    dense = opsmith.run("grid_sample_grad", grad.copy(), x.copy(), grid)
    for got, wanted in zip(opsmith.run("grid_sample_grad", grad, x, grid), dense, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shape": [1, 1, 4]}, "there must be 2 to 3"),
        ({"shape": [1, 1, 0, 4]}, "the height is 0"),
        ({"grid_shape": [1, 4, 4]}, "give 4 extents, not 3"),
        ({"grid_shape": [1, 4, 4, 3]}, "last extent must be 2, not 3"),
        ({"grid_shape": [2, 4, 4, 2]}, "a batch of 1, but the grid has one of 2"),
        ({"dtype": "uint8"}, "takes floats only"),
    ],
)
def test_a_bad_spec_is_explained(keys, message):
    with pytest.raises(opsmith.SpecError, match=message):
        planned({"op": "grid_sample", "shape": [1, 1, 4, 4], "dtype": "float32"} | keys)


@pytest.mark.parametrize("shape", [(2, 4, 4, 2), (1, 4, 4, 3), (1, 4, 2)], ids=str)
def test_a_grid_that_does_not_fit_is_named(shape):
    with pytest.raises(ValueError, match="grid"):
        compiled(WARP, NATIVE)(np.zeros((1, 1, 4, 4), np.float32), np.zeros(shape, np.float32))


def test_a_slope_just_on_a_mirrored_cell_is_that_to_the_images_next_cell(target):
    keys = {"op": "grid_sample_grad", "padding_mode": "reflection", "align_corners": True}
    x, grid = np.array([[[[0, 1, 11]]]], np.float32), np.zeros((1, 1, 4, 2), np.float32)
    grid[..., 0] = -1, 0, 1, 2
    _, slopes = compiled(WARP | keys, target)(np.ones((1, 1, 1, 4), np.float32), x, grid)
    assert slopes[0, 0, :, 0].tolist() == [0, 10, 0, -10]


def test_a_sum_over_very_many_channels_keeps_its_accuracy(target):
    x = np.tile(np.float32([0, 1]), (1, 130_000, 1, 1))
    kernel = compiled(WARP | {"op": "grid_sample_grad", "align_corners": True}, target)
    _, slopes = kernel(np.full_like(x[..., :1], 0.1), x, np.zeros((1, 1, 1, 2), np.float32))
    np.testing.assert_allclose(slopes[..., 0], 6500, rtol=1e-6)
