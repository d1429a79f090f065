"""`opsmith.run` on what NumPy's users have: lists, `axis=`, and dims in any order."""

import itertools
import tracemalloc

import numpy as np
import pytest

import opsmith

CUBE = np.random.default_rng(0).standard_normal((40, 50, 60), np.float32)


def allocated(call):
    """The most bytes that a warm call holds at once."""
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("axis", [0, -1, (0, 2), None, ()])
def test_axis_means_what_it_does_in_numpy(axis):
    got = opsmith.run("reduce", CUBE, reduction="max", axis=axis)
    assert got.shape == CUBE.max(axis=axis).shape
    assert np.array_equal(got, CUBE.max(axis=axis))


def test_axis_keeps_dims_on_request_and_conflicts_with_axes():
    assert opsmith.run("reduce", CUBE, reduction="max", axis=0, keepdims=True).shape == (1, 50, 60)
    with pytest.raises(opsmith.SpecError, match="axis conflicts with axes"):
        opsmith.run("reduce", CUBE, reduction="max", axis=0, axes=[0])


def test_it_takes_what_numpy_does():
    class Column:
        shape, dtype = (2,), np.dtype(float)

        def __array__(self, dtype=None, copy=None):
            return np.array([1.5, 2.5])

    assert opsmith.run("gather", [[1, 2], [3, 4]], (1, 0)).tolist() == [[3, 4], [1, 2]]
    assert opsmith.run("gather", range(5, 9), 2) == 7
    assert opsmith.run("reduce", Column(), reduction="sum", axis=0) == 4
    assert opsmith.run("reduce", memoryview(b"ab"), reduction="max", axis=0) == ord("b")
    with pytest.raises(TypeError, match="masked"):
        opsmith.run("reduce", [np.ma.masked_equal([1, 2], 2)], reduction="sum")
    with pytest.raises(TypeError, match="dict"):
        opsmith.run("reduce", {}, reduction="sum")


@pytest.mark.parametrize("order", list(itertools.permutations(range(3)))[1:], ids=str)
def test_a_reduction_reads_any_order_where_it_lies(order):
    x = CUBE.transpose(order)
    assert np.array_equal(opsmith.run("reduce", x, reduction="max", axis=1), x.max(axis=1))
    assert opsmith.run("reduce", x, reduction="argmax", axis=None) == x.argmax()
    assert allocated(lambda: opsmith.run("reduce", x, reduction="max", axis=1)) < x.nbytes / 8


def test_a_scatter_updates_a_slice_in_place():
    cache = np.zeros((2, 500, 300), np.float16)
    part, rows, updates = cache[1, :, 100:200].T, np.array([3, 1]), np.ones((2, 500), np.float32)

    def write():
        return opsmith.run("scatter", part, rows, updates, out=part, unique_indices=True)

    assert write() is part
    assert np.argwhere(cache.any(axis=1)).tolist() == [[1, 101], [1, 103]]
    assert cache.sum(dtype=int) == 1000
    assert allocated(write) < part.nbytes / 8


def test_out_keeps_its_strides_and_its_gaps():
    whole = np.full((60, 50, 9), 7, np.float32)
    out, rows = whole[:, :, 1:7:2].T, np.array([5, 0, 39])
    assert allocated(lambda: opsmith.run("gather", CUBE, rows, out=out)) < out.nbytes / 2
    assert np.array_equal(out, CUBE[rows])
    assert (np.delete(whole, [1, 3, 5], axis=2) == 7).all()


def test_strides_that_no_view_serves_are_still_honoured():
    table, out = CUBE[::-1, 0], np.empty((60, 2), np.float32).T
    opsmith.run("segment_reduce", table, np.array([0, 1, 2]), reduction="max", out=out)
    assert np.array_equal(out, table[:2])


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_channels_last_images_are_read_where_they_lie(library):
    dense = np.ascontiguousarray(CUBE.transpose(2, 0, 1))[None]
    image = CUBE.transpose(2, 0, 1)[None]
    image = pytest.importorskip("torch").from_numpy(image) if library == "torch" else image
    keys = {"kernel_shape": 5, "strides": 5}
    pooled, places = opsmith.run("max_pool", image, indices="plane", **keys)
    wanted = opsmith.run("max_pool", dense, indices="plane", **keys)
    assert all(map(np.array_equal, (pooled, places), wanted))
    assert (
        allocated(lambda: opsmith.run("max_pool", image, indices="plane", **keys))
        < dense.nbytes / 4
    )
    gradients = (
        opsmith.run("max_pool_grad", *given, shape=dense.shape, **keys)
        for given in ((pooled, places), wanted)
    )
    assert np.array_equal(*gradients)
