"""Real tensors past 2^31 and 2^32 elements. Zeros that are never written take no memory."""

import os

import numpy as np
import pytest

import opsmith
from harness import WEBGPU, compiled, load, planned
from opsmith.devices.emulator.driver import EmulatorDriver

SIZES = [2**31 + 2**20, 2**32 + 2**20]
ROW = 2**16
FAR_GROUPS = 40


@pytest.fixture(autouse=True)
def _enough_memory(target):
    if target == WEBGPU:
        pytest.skip("WGSL has no 64-bit offsets")
    if os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") < 12 << 30:
        pytest.skip("tensors past 2^32 elements need 12 GiB of memory")
    kernel = compiled({"op": "gather", "rank": 2, "dtype": "b2"}, target)
    if hasattr(kernel, "queue") and kernel.queue.device.max_mem_alloc_size < 5 << 30:
        pytest.skip("the device cannot allocate 5 GiB in one buffer")


class InPlace:
    """Host memory as an emulated CUDA array, with no copy."""

    def __init__(self, array):
        self.dtype, self.__cuda_array_interface__ = array.dtype, array.__array_interface__


def run(spec, target, inputs, out, far_end_only=False, **values):
    """Returns the variant. On a CPU the `gpu` schedules can be cut to their last groups."""
    kernel = load(planned(spec).plan, target)
    if far_end_only and target.schedule == "gpu":
        kernel = last_groups_only(kernel, target, [array.shape for array in inputs], values)
    wrap = InPlace if isinstance(getattr(kernel, "driver", None), EmulatorDriver) else np.asarray
    kernel(
        *map(wrap, inputs), out=list(map(wrap, out if isinstance(out, list) else [out])), **values
    )
    strides = [[step // array.itemsize for step in array.strides] for array in inputs]
    return kernel.plan([array.shape for array in inputs], values, strides).variant


def last_groups_only(kernel, target, shapes, values):
    """Moves the first group up, and launches only those from there on."""
    *earlier, last = kernel.plan(shapes, values).launches
    skipped = last.groups - FAR_GROUPS
    group_id = "get_group_id(0)" if target.backend == "opencl" else "blockIdx.x"
    *before, rest = kernel.source.split(group_id, len(earlier))  # each of those reads it once
    source = group_id.join([*before, rest.replace(group_id, f"({group_id} + {skipped})")])

    def plan(call):
        kernel._plan(call)
        call.launches[-1] = call.launches[-1]._replace(groups=FAR_GROUPS)

    where = (kernel.queue, "gpu") if target.backend == "opencl" else (kernel.driver,)
    return type(kernel)(kernel.signature, plan, source, *where)


@pytest.mark.parametrize("size", [2**31 - ROW, *SIZES])
def test_gather_and_scatter(size, target):
    data = np.zeros((size // ROW, ROW), np.uint8)
    data[-1, -3:] = 1, 2, 3
    last, out = np.array([-1]), np.empty((1, ROW), np.uint8)
    variant = run({"op": "gather", "rank": 2, "dtype": "b1"}, target, [data, last], out)
    assert variant.endswith("i32" if size < 2**31 else "i64")
    assert out[0, -4:].tolist() == [0, 1, 2, 3]

    flat = data.reshape(-1)
    inputs = [flat, np.array([size - 4, -2]), np.array([7, 9], np.uint8)]
    run({"op": "scatter_elements", "rank": 1, "dtype": "uint8"}, target, inputs, flat)
    assert flat[-5:].tolist() == [0, 7, 1, 9, 3]
    assert not flat[: 2**21].any()


@pytest.mark.parametrize("size", SIZES)
def test_reduce(size, target):
    x = np.zeros(size, np.uint8)
    x[-5] = 1
    spec, out = {"op": "reduce", "reduction": "argmax", "dtype": "uint8"}, np.empty(1, np.int64)
    if target.schedule == "cpu":
        run(spec | {"rank": 1}, target, [x], out)
        assert out[0] == size - 5
    # Every 2^16th element spans the same offsets in a fraction of the time.
    view = x[ROW - 5 :: ROW]
    assert run(spec | {"rank": 1, "views": {"x": [ROW]}}, target, [view], out).endswith("i64")
    assert out[0] == len(view) - 1


@pytest.mark.parametrize("size", SIZES)
def test_col2im_and_im2col_of_a_small_image(size, target):
    taps = 1024
    windows = size // taps
    window = {"shape": [1, 1, windows + taps - 1], "kernel_shape": taps, "dtype": "uint8"}
    image, columns = np.zeros(window["shape"], np.uint8), np.zeros((1, taps, windows), np.uint8)
    columns[0, -1, -1], columns[0, -1, -2], columns[0, -2, -1] = 1, 2, 4
    far = {"knobs": {"group_size": 32}, "thread_work": 1}
    assert run(window | far | {"op": "col2im"}, target, [columns], image, True).endswith("i64")
    assert image[0, 0, -3:].tolist() == [0, 6, 1]

    assert run(window | far | {"op": "im2col"}, target, [image], columns, True).endswith("i64")
    assert columns[0, -2:, -2:].tolist() == [[0, 6], [6, 1]]
    for op in ("col2im", "im2col"):
        with pytest.raises(opsmith.SpecError, match="index_width"):
            planned(window | {"op": op, "index_width": 32})


def test_the_border_of_col2im_with_run_time_extents(target):
    """Both widths are in one source here, and must not share a helper that takes offsets."""
    taps, windows = 1024, SIZES[0] // 1024
    image, columns = (
        np.zeros((1, 1, windows + taps - 1), np.uint8),
        np.zeros((1, taps, windows), np.uint8),
    )
    columns[0, -1, -1] = 5
    spec = {"op": "col2im", "shape": [1, 1, "width"], "kernel_shape": taps, "dtype": "uint8"}
    run(spec, target, [columns], image, True, width=image.size)
    assert image[0, 0, -2:].tolist() == [0, 5]


def test_conv(target):
    x = np.zeros((1, 1, SIZES[0] // ROW, ROW), np.float16)
    x[0, 0, -1, -2:] = 2, 3
    spec = {"op": "conv", "rank": 4, "weights_shape": [4, 1, 2, 2], "dtype": "float16"}
    spec |= {"strides": 1024, "pads": [1010, 2, 0, 0]}
    out = np.empty((1, 4, 34, 65), np.float16)
    assert run(spec, target, [x, np.ones((4, 1, 2, 2), np.float16)], out).endswith("i64")
    assert (out.sum(), out[0, :, -1, -1].tolist()) == (20, [5] * 4)


def test_a_tensor_over_the_allocation_limit_gives_both_sizes(target):
    if target.backend != "opencl":
        pytest.skip("only OpenCL limits a single buffer")
    kernel = compiled({"op": "im2col", "rank": 3, "kernel_shape": 2**20, "dtype": "b1"}, target)
    limit = f"{kernel.queue.device.max_mem_alloc_size:,}"
    with pytest.raises(ValueError, match=f"takes {2**20 * (2**20 + 1):,} bytes.*{limit} bytes"):
        kernel(np.zeros((1, 1, 2**21), np.uint8))


def test_pool(target):
    x = np.zeros((1, 1, SIZES[0] // ROW, ROW), np.uint8)
    x[0, 0, -1, -1] = 9
    window = {"kernel_shape": 2, "dilations": 1023, "strides": 1024, "ceil_mode": True}
    spec = {
        "op": "max_pool",
        "rank": 4,
        "pads": [1008, 0, 0, 0],
        "indices": "plane",
        "dtype": "uint8",
    }
    out = [np.empty((1, 1, 33, 64), dtype) for dtype in (np.uint8, np.int64)]
    assert run(spec | window, target, [x], out).endswith("i64")
    assert (out[0].sum(), out[1][0, 0, -1, -1]) == (9, x.size - 1)


def test_tuples_and_segments(target):
    data = np.zeros((SIZES[0] // ROW, ROW), np.uint8)
    spec = {"rank": 2, "indices_shape": ["count", 2], "dtype": "uint8"}
    tuples, found = np.array([[-1, -1], [len(data) - 1, 0]]), np.empty(2, np.uint8)
    inputs = [data, tuples, np.array([7, 9], np.uint8)]
    assert run(spec | {"op": "scatter_nd"}, target, inputs, data).endswith("i64")
    run(spec | {"op": "gather_nd"}, target, [data, tuples], found)
    assert found.tolist() == data[-1, [-1, 0]].tolist() == [7, 9]

    bag = {"op": "segment_reduce", "reduction": "sum", "rank": 2, "indexed": True, "dtype": "uint8"}
    sums = np.empty((1, ROW), np.uint8)
    run(bag, target, [data, np.array([0, 3]), np.array([-1, 0, -1])], sums)
    assert sums[0, [0, 1, -1]].tolist() == [18, 0, 14]


def test_resize_and_grid_sample(target):
    x = np.zeros((1, 1, SIZES[0] // ROW, ROW), np.float16)
    x[0, 0, -1, -1] = 3
    spec = {"rank": 4, "dtype": "float16", "mode": "linear"}
    corners = {"output_shape": 9, "coordinate_transformation_mode": "align_corners"}
    out = np.empty((1, 1, 9, 9), np.float16)
    assert run(spec | corners | {"op": "resize"}, target, [x], out).endswith("i64")
    assert (out.sum(), out[0, 0, -1, -1]) == (3, 3)

    sample, grid = spec | {"op": "grid_sample", "align_corners": True}, np.ones((1, 9, 9, 2), "f2")
    assert run(sample, target, [x, grid], out).endswith("i64")
    assert (out == 3).all()


def test_the_gradient_of_resize(target):
    grad = np.zeros((1, SIZES[0] // ROW, ROW), np.float16)
    grad[0, -1, -2:] = 2, 3
    out = np.zeros((1, grad.shape[1], ROW // 512), np.float16)
    spec = {"op": "resize_grad", "shape": out.shape, "output_shape": ROW, "dtype": "float16"}
    assert run(spec, target, [grad], out, True).endswith("i64")
    assert out[0, -1, -2:].tolist() == [0, 5]


def test_segment_softmax_of_rows_that_lie_far_apart(target):
    data = np.zeros((SIZES[0] // ROW, ROW), np.float16)[:, -2:]
    data[-1, 0] = -np.inf
    spec = {"op": "segment_softmax", "rank": 2, "views": {"data": [ROW, 1]}, "dtype": "float16"}
    out, offsets = np.empty(data.shape, np.float16), np.array([len(data) - 2, len(data)])
    assert run(spec, target, [data, offsets], out).endswith("i64")
    assert out[-3:].tolist() == [[0, 0], [1, 0.5], [0, 0.5]]
