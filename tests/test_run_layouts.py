"""`opsmith.run` on what NumPy's users have: lists, `axis=`, and dims in any order."""

import itertools
import tracemalloc
from collections import deque
from functools import partial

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
    masked = np.ma.masked_equal([1, 2], 2)
    for holder in ([masked], [[masked]], deque([masked]), [[1, np.ma.masked]]):
        with pytest.raises(TypeError, match="masked"):
            opsmith.run("reduce", holder, reduction="sum")
    with pytest.raises(TypeError, match="dict"):
        opsmith.run("reduce", {}, reduction="sum")


def test_a_list_takes_the_type_that_the_kernel_needs():
    rows, counts = np.float32([[1], [2], [4]]), np.zeros(3, np.int8)
    assert opsmith.run("gather", rows, []).shape == (0, 1)
    assert opsmith.run("scatter", counts, [1], [2]).tolist() == [0, 2, 0]
    for offsets in ([0, 2], np.int32([0, 2])):
        assert opsmith.run("segment_reduce", rows, offsets, [1, 2], [0.5] * 2, reduction="sum") == 3
    with pytest.raises(TypeError, match="updates must be int8, not float64"):
        opsmith.run("scatter", counts, [1], [2.5])
    with pytest.raises(OverflowError, match="300"):
        opsmith.run("scatter", counts, [1], [300])
    with pytest.raises(TypeError, match="indices must be int64, not int32"):
        opsmith.run("segment_reduce", rows, np.array([0, 1]), np.int32([1]), reduction="sum")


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
    codes = np.random.default_rng(0).integers(0, 60, (5, 34), np.uint8)
    dense, turned = (
        opsmith.run("gather", x, [4, 1], quantised="q8_0")
        for x in (codes, np.asfortranarray(codes))
    )
    assert np.array_equal(dense, turned)
    merged = opsmith.run("reduce", CUBE.T, reduction="max", axes=[2], coalesce=[[0, 1], [2]])
    assert np.array_equal(merged, CUBE.T.max(axis=2, keepdims=True))


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_channels_last_images_are_read_where_they_lie(library):
    dense = np.ascontiguousarray(CUBE.transpose(2, 0, 1))[None]
    image = CUBE.transpose(2, 0, 1)[None]
    image = pytest.importorskip("torch").from_numpy(image) if library == "torch" else image
    keys = {"kernel_shape": 5, "strides": 5}
    pooled, places = opsmith.run("max_pool", image, indices="plane", **keys)
    wanted = opsmith.run("max_pool", dense, indices="plane", **keys)
    assert all(map(np.array_equal, (pooled, places), wanted))
    assert np.asarray(pooled).flags.c_contiguous
    assert (
        allocated(lambda: opsmith.run("max_pool", image, indices="plane", **keys))
        < dense.nbytes / 4
    )
    gradients = (
        opsmith.run("max_pool_grad", *given, shape=dense.shape, **keys)
        for given in ((pooled, places), wanted)
    )
    assert np.array_equal(*gradients)


def test_a_channels_last_image_is_treated_like_any_other():
    class Exported:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    image = CUBE.transpose(2, 0, 1)[None]
    pool = partial(opsmith.run, "max_pool", image, kernel_shape=5, strides=5)
    wanted, out = pool(), np.empty((1, 60, 8, 10), np.float32)
    pool(out=Exported(out))
    assert np.array_equal(out, wanted)
    assert np.array_equal(pool(coalesce=[[0, 1], [2], [3]]), wanted)
    for wrong in (out[..., 1:], out.ravel()):
        with pytest.raises(ValueError, match=r"must have shape \[1, 60, 8, 10\]"):
            pool(out=wrong)
    with pytest.raises(TypeError):
        pool(out=3)


def test_pytorchs_own_types_and_tensors():
    torch = pytest.importorskip("torch")
    assert opsmith.run("gather", CUBE, [0], out_dtype=torch.float16).dtype == np.float16
    nested = torch.nested.nested_tensor([torch.ones(2)], layout=torch.jagged)
    with pytest.raises(TypeError, match="cannot use a tensor"):
        opsmith.run("gather", CUBE, [0], out=nested)
