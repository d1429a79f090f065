"""Calling a kernel from Python."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest

import opsmith
from harness import TARGETS, compiled

GATHER = {"op": "gather", "rank": 2, "dtype": "b2"}
SCATTER = {"op": "scatter", "reduction": "add", "rank": 2, "dtype": "float32"}
GRAD = {"op": "gather_grad", "shape": ["rows", "columns"], "dtype": "float32"}
DATA = np.arange(24, dtype=np.int16).reshape(4, 6)
INDICES = np.array([3, -4, 1])


def on_device(kernel, array):
    if not hasattr(kernel, "queue") and not hasattr(kernel, "driver"):
        pytest.skip("the native backend has no device arrays")
    return (
        cl_array.to_device(kernel.queue, array)
        if hasattr(kernel, "queue")
        else kernel.to_device(array)
    )


@pytest.mark.parametrize(
    "data",
    [
        DATA,
        DATA.T,
        DATA[::-1, ::2],
        np.broadcast_to(DATA[0], (4, 6)),
        DATA.astype(">i2"),
        DATA.astype(ml_dtypes.bfloat16).T,
        np.frombuffer(b"x" + DATA.tobytes(), np.int16, offset=1).reshape(4, 6),
    ],
    ids=["dense", "transposed", "reversed", "broadcast", "big-endian", "bfloat16", "unaligned"],
)
def test_numpy_arrays_of_any_layout(data, target):
    got = compiled(GATHER, target)(data, INDICES)
    assert got.dtype.name == data.dtype.name
    np.testing.assert_array_equal(got, data[INDICES])


def test_device_arrays_stay_on_the_device(target):
    kernel = compiled(GATHER, target)
    data = on_device(kernel, DATA)
    got = kernel(data, INDICES)
    assert type(got) is type(data)
    assert kernel(data, on_device(kernel, INDICES), out=got, check=False) is got
    np.testing.assert_array_equal(got.get(), DATA[INDICES])


def test_out_may_have_any_strides(target):
    whole = np.full((6, 6), -1, np.int16)
    compiled(GATHER, target)(DATA, INDICES, out=whole[::2])
    np.testing.assert_array_equal(whole[::2], DATA[INDICES])
    assert (whole[1::2] == -1).all()


def test_a_scatter_may_replace_its_data(target):
    kernel, data = compiled(SCATTER, target), np.ones((4, 2), np.float32)
    device = on_device(kernel, data)
    for memory in (data, device):
        kernel(memory, np.array([1, 1]), np.ones((2, 2), np.float32), out=memory)
    assert data[:, 0].tolist() == device.get()[:, 0].tolist() == [1, 3, 1, 1]


def test_values_are_keywords_or_come_from_out(target):
    kernel, grad = compiled(GRAD, target), np.ones((3, 2), np.float32)
    assert kernel(grad, INDICES, rows=4)[:, 0].tolist() == [1, 1, 0, 1]
    assert kernel(grad, INDICES, out=np.empty((5, 2), np.float32))[:, 0].tolist() == [0, 2, 0, 1, 0]
    for values, error in [
        ({}, TypeError),
        ({"rows": 4.0}, TypeError),
        ({"rows": 4, "row": 1}, TypeError),
        ({"rows": -1}, ValueError),
        ({"rows": 4, "columns": 3}, ValueError),
    ]:
        with pytest.raises(error, match=r"row|columns"):
            kernel(grad, INDICES, **values)


def test_a_refused_call_writes_nothing(target):
    kernel = compiled(SCATTER, target)
    data, updates, out = (np.ones((n, 2), np.float32) for n in (4, 3, 4))
    for arguments, error, message in [
        ((data, INDICES), TypeError, "takes"),
        ((data.astype(np.float64), INDICES, updates), TypeError, "data must be float32"),
        ((data, INDICES.astype(np.int32), updates), TypeError, "indices must be int64"),
        ((data, [1, 2, 3], updates), TypeError, "list"),
        ((data[0], INDICES, updates), ValueError, "rank 2"),
        ((data, INDICES, updates[:2]), ValueError, r"shape \[3, 2\]"),
        ((data[:3], INDICES, updates), ValueError, "out must have shape"),
        ((data, INDICES, out[:3]), ValueError, "overlaps"),
    ]:
        with pytest.raises(error, match=message):
            kernel(*arguments, out=out)
    assert (out == 1).all()


def test_a_view_is_followed_or_refused(target):
    spec = {"op": "gather_elements", "rank": 2, "views": {"indices": [1, 0]}, "dtype": "int16"}
    kernel, spread = compiled(spec, target), np.broadcast_to(INDICES[:, None], (3, 6))
    for indices in (spread, spread.copy()):
        np.testing.assert_array_equal(kernel(DATA, indices), DATA[INDICES])
    with pytest.raises(ValueError, match="different values"):
        kernel(DATA, np.arange(18).reshape(3, 6) % 4)
    with pytest.raises(ValueError, match=r"strides \[1, 0\]"):
        kernel(DATA, on_device(kernel, spread.copy()))


def test_a_stride_may_be_a_name(target):
    kernel = compiled(GATHER | {"views": {"data": ["pitch", 1]}}, target)
    for data in (DATA, DATA[:, 1:4], DATA[::-1]):
        np.testing.assert_array_equal(kernel(data, INDICES), data[INDICES])


def test_opencl_offsets_strides_and_contexts():
    kernel = compiled(GATHER, TARGETS[0])
    data = on_device(kernel, DATA)
    np.testing.assert_array_equal(kernel(data[1:], INDICES[2:]).get(), DATA[2:3])
    with pytest.raises(ValueError, match="strides"):
        kernel(data.T, INDICES)
    with pytest.raises(ValueError, match="overlaps"):
        kernel(data[:3], INDICES[2:], out=data[2:3])
    context = cl.Context([kernel.queue.device])
    queue = cl.CommandQueue(context)
    with pytest.raises(ValueError, match="context"):
        kernel(cl_array.to_device(queue, DATA), INDICES)
    assert opsmith.compile(GATHER, queue=queue).queue is queue


@pytest.mark.parametrize("options", [{"backend": "metal"}, {"backend": "cuda", "schedule": "cpu"}])
def test_a_bad_target_is_refused(options):
    with pytest.raises(ValueError, match="opencl"):
        opsmith.compile(GATHER, **options)


def test_calls_from_several_threads(target):
    kernel = compiled(SCATTER, target)

    def count(rows):
        ones = np.ones((900, 2), np.float32)
        try:
            return kernel(np.zeros((rows, 2), np.float32), np.full(900, 2), ones)[2, 0]
        except IndexError:
            return "bad"

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, [3, 2, 5] * 20)) == [900, "bad", 900] * 20


def test_a_workspace_of_ones_own(target):
    kernel = compiled(GRAD | {"dtype": "float16", "op": "gather_elements_grad"}, target)
    grad, indices = np.ones((900, 1), np.float16), np.zeros((900, 1), np.int64)
    values = {"rows": 2, "columns": 1}
    size = kernel.workspace_bytes(grad.shape, indices.shape, **values)
    whole, short = (on_device(kernel, np.full(n, 255, np.uint8)) for n in (size, size - 1))
    assert kernel(grad, indices, workspace=whole, **values).tolist() == [[900], [0]]
    with pytest.raises(ValueError, match=f"must have {size} "):
        kernel(grad, indices, workspace=short, **values)
    assert "gather_elements_grad(grad: float16, indices: int64, rows=" in repr(kernel)


def test_dlpack_and_streams_on_the_emulator():
    class OnlyDLPack:
        """The emulator's device memory is the host's."""

        def __init__(self, array):
            self.__dlpack__ = lambda stream: array.__dlpack__()
            self.__dlpack_device__ = lambda: (2, 0)

    kernel = opsmith.compile(GATHER, "cuda-emulator")
    got = kernel(OnlyDLPack(DATA[1:]), OnlyDLPack(INDICES[2:]), stream=7)
    assert got.__cuda_array_interface__["stream"] == 7
    np.testing.assert_array_equal(got.get(), DATA[2:3])
    with pytest.raises(ValueError, match="strides"):
        kernel(OnlyDLPack(DATA.T), INDICES)


def test_the_disk_cache_is_used_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path))
    source = opsmith.compile(GATHER, "opencl").source
    (entry,) = tmp_path.glob("kernels/*")
    entry.write_bytes(entry.read_bytes().replace(b"data", b"date"))
    assert opsmith.compile(GATHER, "opencl").source == source
    monkeypatch.delattr("opsmith.planner.load")
    assert opsmith.compile(GATHER, "opencl").source == source
