"""Many threads call one native kernel. `make check-pythons` runs this with no GIL too."""

import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opsmith

CALLERS = 8


def test_a_free_threaded_python_is_left_without_its_gil():
    if not sysconfig.get_config_var("Py_GIL_DISABLED"):
        pytest.skip("this Python has a GIL")
    opsmith.run("gather", np.arange(4), np.array([2]))
    assert not sys._is_gil_enabled()


def test_calls_of_many_shapes_share_scratch_and_known_calls():
    """There are more shapes than a kernel remembers, so calls are forgotten while they run."""
    spec = {"op": "scatter", "rank": 2, "reduction": "mean", "include_self": False}
    kernel = opsmith.compile(spec | {"dtype": "float16", "index_width": 32}, "native")
    indices = np.zeros(2, np.int64)
    assert kernel.workspace_bytes((9, 1), indices.shape, (2, 1))

    def call(number):
        updates = np.full((2, 1), number + 1, np.float16)
        for rows in np.random.default_rng(number).integers(9, 400, 100):
            data = np.zeros((rows, 1), np.float16)
            outs = np.stack([kernel(data, indices, updates) for _ in range(200)]).view(np.int16)
            assert (outs[:, 0] == updates[0].view(np.int16)).all() and not outs[:, 1:].any()

    with ThreadPoolExecutor(CALLERS) as callers:
        list(callers.map(call, range(CALLERS)))


def test_large_calls_share_the_pool_and_a_new_input():
    def call(x):
        return opsmith.run("reduce", x, reduction="sum", axes=[0]).tobytes()

    with ThreadPoolExecutor(CALLERS) as callers:
        for rows in range(4000, 4020):
            x, want = np.ones((rows, 64), np.float32), np.full(64, rows, np.float32)
            assert set(callers.map(call, [x] * CALLERS)) == {want.tobytes()}
