"""Streams, lifetimes and captures, where work that is not waited for may not have happened."""

import copy
import ctypes
import gc
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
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
@pytest.mark.parametrize("is_remembered", [False, True])
def test_a_borrowed_input_lives_until_the_work_ends(is_remembered):
    again = [gather().to_device(x) if is_remembered else x for x in (DATA, ROWS)]
    gather().driver.synchronize_all()
    gather()(DATA, ROWS)  # lets go of earlier tests' arrays, since freeing those waits
    data, rows, stream = Foreign(DATA), Foreign(ROWS), new_stream()
    alive, out = weakref.ref(data), gather()(data, rows, stream=stream, check=False)
    del data
    assert alive()
    assert out.get().tolist() == [7, 0, 3]
    gather()(*again)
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


def test_a_known_call_follows_its_arrays_and_still_checks_them():
    data, rows, other = (gather().to_device(x) for x in (DATA, ROWS, ROWS[::-1]))
    outs = [gather().to_device(DATA[:3]) for _ in "ab"]
    gather()(data, rows, out=outs[0])
    gather()(data, other, out=outs[1])
    assert [out.get().tolist() for out in outs] == [[7, 0, 3], [3, 0, 7]]
    with pytest.raises(IndexError, match=r"indices\[0\] is 8"):
        gather()(data, gather().to_device(ROWS + 1), out=outs[0])
    first = gather().to_device(ROWS % 3)
    gather()(outs[0], first, out=outs[1])
    with pytest.raises(ValueError, match="out overlaps data"):
        gather()(outs[0], first, out=outs[0])


def test_a_known_call_runs_on_a_thread_with_no_context():
    inputs = [gather().to_device(x) for x in (DATA, ROWS)]
    gather()(*inputs)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(gather(), *inputs).result().get().tolist() == [7, 0, 3]


@on_stand_in
@pytest.mark.parametrize("leaving", ["exported", "written", "read"])
def test_dropping_an_array_waits_only_once_it_has_left_the_default_stream(leaving):
    inputs = [gather().to_device(x) for x in (DATA, ROWS % 3)]
    gather().check_indices()
    gather()(*inputs)
    with host_waits(0):
        for _ in range(10):
            out = gather()(*inputs, check=False)
        twin, out = copy.copy(out), None
    assert twin.get().tolist() == [1, 0, 0]
    if leaving == "exported":
        address(twin)
    elif leaving == "written":
        gather()(*inputs, out=twin, stream=new_stream())
    else:
        gather()(twin, ROWS % 3, stream=new_stream())
    with host_waits(2):  # for the device, and in cuMemFree
        del twin


def test_dropping_an_array_spoils_neither_a_capture_nor_its_replay():
    data, rows, out, spare = (gather().to_device(x) for x in (DATA, ROWS, DATA[:3], DATA))
    with captured(stream := new_stream()) as replay:
        gather()(data, rows, out=out, stream=stream)
        del spare
    replay()
    del data
    _reused = gather().to_device(DATA + 100)
    assert out.get().tolist() == [7, 0, 3]


@pytest.fixture
def posing(monkeypatch):
    """PyTorch's own CUDA tensors need a real driver, so CPU ones lie over the device's memory."""
    torch = pytest.importorskip("torch")
    stream = new_stream()
    spare, held = [count().to_device(np.zeros(4096, np.uint8)) for _ in range(6)], {}

    def new_empty(like, shape, dtype):
        array = spare.pop()
        held[array.address] = array  # as a caching allocator would
        memory = (ctypes.c_char * 4096).from_address(array.address)
        return torch.frombuffer(memory, dtype=dtype)[: shape[0]]

    def tensor(values):
        spare[-1].set(np.resize(values.view(np.uint8), 4096))
        return new_empty(None, values.shape, getattr(torch, values.dtype.name))

    def read(tensor, dtype):
        memory = held[tensor.untyped_storage().data_ptr()].get().view(dtype)
        return memory[tensor.storage_offset() :][: len(tensor)].tolist()

    current = types.SimpleNamespace(cuda_stream=stream)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: current)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "device", torch.device("cuda", 0))
    monkeypatch.setattr(torch.Tensor, "new_empty", new_empty)
    monkeypatch.setattr(torch, "empty", lambda size, device: torch.zeros(size))
    return types.SimpleNamespace(torch=torch, stream=stream, held=held, tensor=tensor, read=read)


@on_stand_in
def test_tensors_use_pytorchs_stream_and_allocator(posing):
    grad, rows = map(posing.tensor, (np.ones(3, np.float16), ROWS))
    with host_waits(0), captured(posing.stream) as replay:
        out = count()(grad, rows, d0=8, check="later")
        count()(grad, rows, out=out, check="later")
    replay()
    count().check_indices()
    assert len(posing.held) == 5  # with the output, and scratch for each call
    assert posing.read(out, np.float16) == [1, 0, 0, 1, 0, 0, 0, 1]
    assert out._version == 1
    with pytest.raises(TypeError, match="negative bit"):
        count()(posing.torch._neg_view(grad), rows, out=out, check="later")
    with pytest.raises(TypeError, match="records no gradient"):
        count()(grad, rows, out=out.requires_grad_(), check="later")


@on_stand_in
@pytest.mark.parametrize("start", [0, 1])
def test_a_plan_runs_at_addresses_whether_or_not_they_are_aligned(posing, start, monkeypatch):
    kernel = opsmith.compile({"op": "gather", "rank": 2, "dtype": "float32"}, "cuda")
    planned, variants = kernel.plan, []

    def plan(*arguments):
        variants.append((call := planned(*arguments)).variant)
        return call

    run = kernel.at_addresses(kernel.plan([(2, 4), (2,)]))
    monkeypatch.setattr(kernel, "plan", plan)
    data, rows, out = map(posing.tensor, (np.arange(9, dtype=np.float32), np.array([1, 2]), DATA))
    with host_waits(0):
        run(data[start:].data_ptr(), rows.data_ptr(), out.data_ptr())
    with pytest.raises(IndexError, match="earlier call"):
        kernel.check_indices()
    assert posing.read(out, np.float32) == [*range(4 + start, 8 + start), 0, 0, 0, 0]
    assert variants == ["elements_i32" if start else "packs_i32"]
