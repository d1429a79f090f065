"""Norms and deviations are right whenever they fit, however large or small the inputs."""

import math
import statistics

import ml_dtypes
import numpy as np
import pytest

from harness import assert_conforms, compiled

TOLERANCES = {"float32": 2e-6, "float64": 4e-15, "bfloat16": 8e-3}
BY_PYTHON = {"l2": lambda row: math.hypot(*row), "std": statistics.pstdev}


def awkward_rows(dtype, length):
    limits, noise = ml_dtypes.finfo(dtype), np.random.default_rng(0).uniform(-1, 1, length)
    top, tiny, first = float(limits.max), float(limits.tiny), np.arange(length) == 0
    sizes = [top / length, top**0.5, top**0.5 / 30, top**0.3, 1, tiny**0.3, tiny**0.5, tiny * 1e6]
    rows = [noise * size for size in sizes] + [np.zeros(length), np.full(length, top**0.7)]
    rows += [
        np.where(first, 0, top**0.7),
        np.where(first, top / 2, tiny),
        top**0.6 * (1 + noise / 9),
    ]
    rows += [np.sign(noise) * top ** np.linspace(-0.9, 0.9, length), np.sign(noise) * top * 0.9]
    return np.array([*rows, noise[::-1], noise * 3]).astype(dtype)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("l2", "float32"),
        ("std", "float32"),
        ("l2", "float64"),
        ("std", "float64"),
        ("std", "bfloat16"),
    ],
)
def test_rows_and_columns_of_any_size(name, dtype, target):
    spec = {"op": "reduce", "reduction": name, "rank": 3, "axes": [1], "dtype": dtype}
    kernel = compiled(spec | {"index_width": 32}, target)
    for length in (2, 100, 5000):
        rows = awkward_rows(dtype, length)
        with np.errstate(over="ignore"):
            want = np.array([BY_PYTHON[name](row) for row in rows.astype(float).tolist()])
            want = want.astype(dtype).astype(float)
        for x in (rows[:, :, None], rows.T[None]):
            np.testing.assert_allclose(kernel(x).astype(float).ravel(), want, TOLERANCES[dtype])


@pytest.mark.parametrize("name", ["l2", "var"])
@pytest.mark.parametrize("shape", [[2**20], [400, 70]], ids=["parts", "streams"])
def test_parts_of_different_sizes_merge(name, shape, target):
    spec = {"op": "reduce", "reduction": name, "shape": shape, "axes": [-1], "dtype": "float32"}
    for sizes in ([1e-30, 1e17, 1, 0], [1e-18, 1e-12, 1e-13, 0], [3e10, 1e12, 2e13, 1e11]):
        x = np.random.default_rng(0).standard_normal((4, math.prod(shape) // 4)) * np.c_[sizes]
        x = x.reshape(shape).astype(np.float32)
        want = np.linalg.norm(x.astype(float), axis=-1) if name == "l2" else x.astype(float).var(-1)
        np.testing.assert_allclose(compiled(spec, target)(x).ravel(), want, 2e-6, 1e-38)


@pytest.mark.parametrize("window", [{"kernel_shape": 2, "strides": 2}, {"output_shape": 1}])
@pytest.mark.parametrize(
    ("p", "dtype"), [(2, "float32"), (100, "float32"), (40, "float16"), (3, "float64")]
)
def test_lp_pools_of_any_size(window, p, dtype, target):
    top = float(np.finfo(dtype).max)
    sizes = np.array([top / 9, top**0.6, 100, 1, 0.01, top**-0.6, 0])
    x = np.tile(np.c_[sizes] * [3, -4], 20)[None].astype(dtype)
    spec = {"op": "lp_pool", "shape": x.shape, "p": p, "dtype": dtype} | window
    got = compiled(spec, target)(x)
    with np.errstate(over="ignore"):
        want = sizes * 4 * ((1 + 0.75**p) * 20 / got.shape[-1]) ** (1 / p)
        want = np.broadcast_to(np.c_[want].astype(dtype), got.shape)
    np.testing.assert_allclose(got, want, np.finfo(dtype).eps * (4 if dtype == "float16" else 80))


@pytest.mark.parametrize(
    "keys",
    [
        {"shape": [2, 3, 40, 50], "kernel_shape": 9, "pads": 4, "p": 2},
        {"shape": [2, 9, 10, 24], "kernel_shape": 3, "strides": 2, "layout": "nhwc", "p": 30},
        {"shape": [2, 3, 200], "kernel_shape": 70, "p": 2, "dtype": "float64"},
        {"shape": [2, 3, 17, 30], "output_shape": [3, 4], "p": 1.5},
        {"shape": ["n", "h", "c"], "output_shape": 1, "layout": "nhwc", "p": 7},
    ],
    ids=["separable", "channels", "long", "adaptive", "global"],
)
def test_every_lp_variant_mends_its_windows(keys):
    assert_conforms({"op": "lp_pool", "dtype": "float32", "index_width": 32} | keys, 0, 5)
