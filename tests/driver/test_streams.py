"""Streams, lifetimes and captures, where work that is not waited for may not have happened."""

import ctypes
import gc
import sys
import types
import weakref
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest

import opsmith
from opsmith.devices import cuda
from opsmith.support import support

api = pytest.importorskip("cuda.bindings.driver")
checked = support("drivers").checked

on_stand_in = pytest.mark.skipif(not cuda.is_stand_in(), reason="it looks inside the stand-in")
DATA = np.arange(8, dtype=np.float32)
ROWS = np.array([7, 0, 3])


@cache
def gather():
    return opsmith.compile({"op": "gather", "rank": 1, "dtype": "float32"}, "cuda")


@cache
def count():
    """It needs scratch, which grows with `d0`."""
    return opsmith.compile({"op": "gather_grad", "rank": 1, "dtype": "float16"}, "cuda")


@pytest.fixture(autouse=True)
def _in_context():
    with gather().driver:
        yield


def new_stream():
    return int(checked(api.cuStreamCreate(api.CUstream_flags.CU_STREAM_NON_BLOCKING)))


def address(array):
    return array.__cuda_array_interface__["data"][0]


@contextmanager
def host_waits(expected):
    counter = ctypes.CDLL("libcuda.so.1").standin_host_waits
    gc.collect()
    before = counter()
    yield
    assert counter() - before == expected


@contextmanager
def captured(stream):
    """Yields a function that replays what was captured."""
    checked(api.cuStreamBeginCapture(stream, api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
    try:
        yield lambda: checked(api.cuGraphLaunch(graph, stream))
    finally:
        graph = checked(api.cuGraphInstantiate(checked(api.cuStreamEndCapture(stream)), 0))


class Foreign:
    """Another library's array. Its values are still being written, on that library's stream."""

    def __init__(self, values, names_stream=True):
        self.source, self.memory = gather().to_device(values), gather().to_device(values * 0)
        self.stream = new_stream()
        places = address(self.memory), address(self.source)
        checked(api.cuMemcpyDtoDAsync(*places, values.nbytes, self.stream))
        self.__cuda_array_interface__ = self.memory.__cuda_array_interface__ | {
            "stream": self.stream if names_stream else None
        }


class LikeJax(Foreign):
    """Only its DLPack orders the streams."""

    def __init__(self, values):
        super().__init__(values, names_stream=False)
        self.__cuda_array_interface__["data"] = address(self.memory), True

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        gather().driver.order(self.stream, stream)
        described = {**self.memory.__cuda_array_interface__, "version": 3}
        return np.asarray(types.SimpleNamespace(__array_interface__=described)).__dlpack__()


@pytest.mark.parametrize("kind", [Foreign, LikeJax])
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_kernel_waits_for_unfinished_data(kind, own_stream):
    stream = new_stream() if own_stream else None
    assert gather()(kind(DATA), ROWS, stream=stream).get().tolist() == [7, 0, 3]


def test_an_immutable_array_is_no_output():
    with pytest.raises(ValueError, match="read-only"):
        gather()(DATA, ROWS, out=LikeJax(DATA[:3]))


def test_the_owner_of_an_output_waits_for_the_kernel():
    out, inputs = Foreign(DATA[:3]), [gather().to_device(x) for x in (DATA, ROWS)]
    gather()(*inputs, out=out, stream=new_stream(), check=False)
    gather().driver.synchronize(out.stream)
    assert out.memory.get().tolist() == [7, 0, 3]


@on_stand_in
def test_a_borrowed_input_lives_until_the_work_ends():
    gather()(DATA, ROWS)  # lets go of earlier tests' arrays, since freeing those waits
    data, rows, stream = Foreign(DATA), Foreign(ROWS), new_stream()
    alive, out = weakref.ref(data), gather()(data, rows, stream=stream, check=False)
    del data
    assert alive()
    assert out.get().tolist() == [7, 0, 3]
    gather()(DATA, ROWS)
    assert not alive()


def test_an_array_on_another_gpu_is_refused():
    if checked(api.cuDeviceGetCount()) < 2:
        pytest.skip("there is one GPU")
    array = support("cuda").DeviceArray(cuda.gpu_driver(1), DATA.shape, DATA.dtype)
    bare = types.SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
    for elsewhere in (array, bare):
        with pytest.raises(ValueError, match="runs on cuda:0, not cuda:1"):
            gather()(elsewhere, ROWS)


@on_stand_in
def test_a_checked_call_waits_once_and_others_never():
    inputs = [count().to_device(x) for x in (np.ones(3, np.float16), ROWS)]
    outs = [count().to_device(np.zeros(rows, np.float16)) for rows in (8, 9000, 90000)]
    with host_waits(1):
        count()(*inputs, out=outs[0])
    with host_waits(0):  # though the workspace grows, and the streams change
        for out, check in zip(outs, (False, "later", "later"), strict=True):
            count()(*inputs, out=out, check=check, stream=new_stream())
    assert [out.get().sum() for out in outs] == [3, 3, 3]


def test_a_bad_index_is_reported_later_and_once():
    data, good, bad = (gather().to_device(x) for x in (DATA, ROWS, ROWS + 1))
    out = gather()(data, bad, check="later", stream=new_stream())
    assert out.get().tolist() == [0, 1, 4]
    with pytest.raises(IndexError, match="an earlier call of gather"):
        gather()(data, good, check="later")
    gather().check_indices()
    gather()(data, bad, out=out, check="later", stream=new_stream())
    with pytest.raises(IndexError, match="earlier call"):
        gather().check_indices()


def test_a_call_is_captured_and_replayed():
    grad, rows = (count().to_device(x) for x in (np.ones(3, np.float16), ROWS))
    out, stream = count().to_device(np.zeros(8, np.float16)), new_stream()
    with captured(stream) as replay:
        count()(grad, rows, out=out, stream=stream)
        with pytest.raises(ValueError, match="being captured, so pass out="):
            count()(grad, rows, d0=8, stream=stream)
    rows.set(np.array([1, 1, 99]))
    replay()
    assert out.get().tolist() == [0, 2, 0, 0, 0, 0, 0, 0]
    with pytest.raises(IndexError, match="earlier call"):
        count().check_indices()


@on_stand_in
def test_tensors_use_pytorchs_stream_and_allocator(monkeypatch):
    """PyTorch itself needs a real driver, so this has only what a kernel asks of it."""
    stream, spare = new_stream(), [count().to_device(np.zeros(4096, np.uint8)) for _ in "ab"]

    class Tensor:
        is_cuda, device = True, types.SimpleNamespace(index=0)

        def __init__(self, memory, shape, dtype):
            self.memory, self.shape, self.dtype = memory, shape, dtype
            self.stride, self.data_ptr = lambda: (1,), lambda: address(memory)

        def new_empty(self, shape, dtype):
            return Tensor(spare.pop(), shape, dtype)

    streams = types.SimpleNamespace(
        current_stream=lambda _: types.SimpleNamespace(cuda_stream=stream)
    )
    torch = types.SimpleNamespace(Tensor=Tensor, cuda=streams, uint8="uint8", float16="float16")
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setattr("opsmith.runtime._opsmith_owners._why_unreadable", lambda tensor: None)
    held = list(spare)  # as a caching allocator would
    inputs = [
        Tensor(count().to_device(x), x.shape, x.dtype) for x in (np.ones(3, np.float16), ROWS)
    ]
    with host_waits(0), captured(stream) as replay:
        out = count()(*inputs, d0=8, check="later")
    replay()
    count().check_indices()
    assert not spare
    assert out.memory in held
    assert out.memory.get().view(np.float16)[:8].tolist() == [1, 0, 0, 1, 0, 0, 0, 1]
