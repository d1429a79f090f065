"""A remembered call makes few driver calls, and still checks and follows its arrays."""

import ctypes
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from driving import (
    DATA,
    ROWS,
    address,
    api,
    captured,
    checked,
    count,
    driver_calls,
    gather,
    host_waits,
    new_stream,
    on_stand_in,
)

import opsmith
from opsmith.devices.emulator.standin import offer
from opsmith.support import support

GRAD = np.ones(3, np.float16)
COUNTS = [1, 0, 0, 1, 0, 0, 0, 1]


@pytest.fixture(autouse=True)
def _in_context():
    with gather().driver:
        gather().check_indices()
        gather()(DATA, ROWS)  # lets go of earlier tests' arrays
        yield


def launches():
    return len(count().plan([GRAD.shape, ROWS.shape], {"d0": 8}).launches)


def count_arrays(kernel=None):
    """The inputs, the output and a workspace."""
    hosts = GRAD, ROWS, np.zeros(8, np.float16), np.zeros(4096, np.uint8)
    return [(kernel or count()).to_device(x) for x in hosts]


def lent(array, stream=1, **changes):
    """As another library's, whose work is on that stream."""
    interface = array.__cuda_array_interface__ | {"stream": stream} | changes
    return types.SimpleNamespace(
        base=array, __cuda_array_interface__=interface, __dlpack_device__=lambda: (2, 0)
    )


@on_stand_in
@pytest.mark.parametrize("check", [False, "later"])
@pytest.mark.parametrize("is_foreign", [False, True])
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_warm_call_makes_one_driver_call_for_each_launch(own_stream, is_foreign, check):
    arrays, stream = count_arrays(), new_stream() if own_stream else None
    *inputs, out, workspace = [lent(x, stream or 1) for x in arrays] if is_foreign else arrays
    call = partial(count(), *inputs, out=out, workspace=workspace, stream=stream, check=check)
    call(), call()
    with driver_calls(launches()), host_waits(0):
        call()
    count().driver.synchronize_all()
    assert arrays[2].get().tolist() == COUNTS


@on_stand_in
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_warm_call_allocates_with_no_driver_call(own_stream):
    inputs, stream = count_arrays()[:2], new_stream() if own_stream else None
    call = partial(count(), *inputs, d0=8, stream=stream, check=False)
    call(), call()
    # A stream is asked whether it is being captured, for the output and for the scratch.
    with driver_calls(launches() + 2 * own_stream), host_waits(0):
        out = call()
    assert out.get().tolist() == COUNTS


@on_stand_in
def test_through_pycuda_too():
    pytest.importorskip("pycuda")
    driver = support("drivers").open_driver(library="pycuda")
    offer(count().source, count().signature.name)
    kernel = support("cuda").CudaKernel(count().signature, count()._plan, count().source, driver)
    *inputs, out, workspace = count_arrays(kernel)
    calls = [
        partial(kernel, *inputs, out=out, workspace=workspace, check=False),
        partial(kernel, *inputs, d0=8, check=False),
    ]
    for call in calls:
        call()
        with driver_calls(launches() + 2), host_waits(0):  # it pushes and pops the context
            call()
        with driver, driver_calls(launches()), host_waits(0):
            got = call()
        assert got.get().tolist() == COUNTS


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
        pool.submit(api.cuCtxSetCurrent, 0).result()  # which Opsmith does not see
        assert pool.submit(gather(), *inputs).result().get().tolist() == [7, 0, 3]


def test_a_known_call_runs_beside_another_gpus_context():
    if checked(api.cuDeviceGetCount()) < 2:
        pytest.skip("there is one GPU")
    other = opsmith.compile({"op": "gather", "rank": 1, "dtype": "float32"}, "cuda", device=1)
    for kernel, current in ((gather(), other), (other, gather())):
        inputs = [kernel.to_device(x) for x in (DATA, ROWS)]
        with kernel.driver:
            kernel(*inputs)
        with current.driver:
            assert kernel(*inputs).get().tolist() == [7, 0, 3]
            assert int(checked(api.cuCtxGetDevice())) == current.driver.ordinal
        with pytest.raises(ValueError, match="runs on cuda"):
            current(*inputs)

    def context_after_a_call():
        other(*inputs)
        return int(checked(api.cuCtxGetCurrent()))

    with ThreadPoolExecutor(1) as pool:  # or that thread's PyTorch would turn to the second GPU
        assert pool.submit(context_after_a_call).result() == 0


def test_threads_share_a_kernel_and_its_spares():
    rows = gather().to_device(ROWS)

    def call(number):
        with gather().driver:
            data, stream = gather().to_device(DATA + number), new_stream() if number % 2 else None
        outs = (gather()(data, rows, stream=stream, check=False) for _ in range(50))
        return {tuple(out.get() - number) for out in outs}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, range(4))) == [{(7, 0, 3)}] * 4


def test_a_known_call_still_checks_another_librarys_arrays():
    data, rows, out = (gather().to_device(x) for x in (DATA, ROWS, DATA[:3]))
    gather()(lent(data), lent(rows), out=lent(out))
    for changes, error, message in [
        ({"data": (address(out), True)}, ValueError, "read-only"),
        ({"data": (address(out) + 1, False)}, ValueError, "splits an element"),
        ({"data": (address(data) + 16, False)}, ValueError, "overlaps data"),
        ({"mask": lent(out)}, TypeError, "masked"),
        ({"strides": (8,)}, ValueError, "must have strides"),
        ({"typestr": "<i4"}, TypeError, "must be float32"),
    ]:
        with pytest.raises(error, match=message):
            gather()(lent(data), lent(rows), out=lent(out, **changes))


@on_stand_in
def test_a_known_call_keeps_an_array_that_names_no_stream():
    data, rows, stream = gather().to_device(DATA), gather().to_device(ROWS), new_stream()
    for _ in range(2):
        gather()(lent(data, None), rows, stream=stream)
    dropped = gather().to_device(DATA)
    alive, out = (
        weakref.ref(dropped),
        gather()(lent(dropped, None), rows, stream=stream, check=False),
    )
    del dropped
    assert alive()
    assert out.get().tolist() == [7, 0, 3]
    gather()(data, rows)
    assert not alive()


def test_an_output_that_is_not_dense_is_never_made():
    spec = {"op": "gather", "shape": [8], "dtype": "float32", "views": {"out": [2]}}
    kernel = opsmith.compile(spec, "cuda")
    with pytest.raises(TypeError, match="pass out=, with strides"):
        kernel(*map(kernel.to_device, (DATA, ROWS)))


@pytest.fixture
def posing(monkeypatch):
    """PyTorch's own CUDA tensors need a real driver, so CPU ones lie over the device's memory."""
    torch = pytest.importorskip("torch")
    stream = new_stream()
    spare, held = [count().to_device(np.zeros(4096, np.uint8)) for _ in range(8)], {}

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

    def empty_strided(shape, strides, dtype, device):
        return new_empty(None, shape, dtype)

    current = types.SimpleNamespace(cuda_stream=stream)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: current)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "device", torch.device("cuda", 0))
    monkeypatch.setattr(torch.Tensor, "new_empty", new_empty)
    monkeypatch.setattr(torch, "empty_strided", empty_strided)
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


@on_stand_in
def test_a_warm_call_on_tensors_makes_one_driver_call_for_each_launch(posing):
    hosts = GRAD, ROWS, np.zeros(8, np.float16), np.zeros(4096, np.uint8)
    *inputs, out, workspace = map(posing.tensor, hosts)
    count()(*inputs, out=out, workspace=workspace, check=False)
    with driver_calls(launches()), host_waits(0):
        count()(*inputs, out=out, workspace=workspace, check=False)
    count().driver.synchronize(posing.stream)
    assert posing.read(out, np.float16) == COUNTS
    with pytest.raises(TypeError, match="no memory"):
        count()(posing.torch._efficientzerotensor(3, dtype=out.dtype), inputs[1], out=out)


@on_stand_in
def test_so_does_one_through_opsmith_torch(posing):
    ours = pytest.importorskip("opsmith.torch")
    data, rows = map(posing.tensor, (DATA, ROWS))
    ours.index_select(data, 0, rows)
    with driver_calls(1), host_waits(0):
        out = ours.index_select(data, 0, rows)
    ours.check_indices()
    assert posing.read(out, np.float32) == [7, 0, 3]


@on_stand_in
def test_a_known_call_refuses_a_conjugate_bit(posing):
    kernel = opsmith.compile({"op": "gather", "rank": 1, "dtype": "b8"}, "cuda")
    data, rows = map(posing.tensor, (DATA.astype(np.complex64), ROWS))
    kernel(data, rows)
    with pytest.raises(TypeError, match="conjugate bit"):
        kernel(data.conj(), rows)
