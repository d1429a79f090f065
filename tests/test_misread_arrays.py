"""An array that a kernel could not read, or write, as its owner would is refused."""

import itertools
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import opsmith
from harness import EMULATOR, NATIVE, compiled
from opsmith.support import support
from test_calls import DATA, GATHER, INDICES, on_device

TOP = {"op": "max_pool", "shape": [1, 1, 8], "kernel_shape": [2], "strides": [2]}
TOP |= {"dtype": "float32", "indices": "flat"}


def test_only_an_array_with_masked_elements_is_refused(target):
    kernel, out = compiled(GATHER, target), np.zeros((3, 6), np.int16)
    kernel(DATA, INDICES, out=out)
    for name, arrays in {
        "data": (np.ma.masked_equal(DATA, 5), INDICES, out),
        "indices": (DATA, np.ma.masked_less(INDICES, 0), out),
        "out": (DATA, INDICES, np.ma.masked_equal(out, 0)),
    }.items():
        with pytest.raises(TypeError, match=f"{name} has masked elements"):
            kernel(*arrays[:2], out=arrays[2])
    got = kernel(np.ma.masked_equal(DATA, -1), np.ma.array(INDICES, mask=False))
    np.testing.assert_array_equal(got, DATA[INDICES])
    records = DATA.view([("mask", np.int16)]).view(np.recarray)
    np.testing.assert_array_equal(kernel(records, INDICES)["mask"], DATA[INDICES])


def test_a_mask_is_not_lost_on_the_way_to_cuda():
    kernel = compiled(GATHER, EMULATOR)
    with pytest.raises(TypeError, match="masked"):
        kernel.to_device(np.ma.masked_equal(DATA, 5))
    masked = SimpleNamespace(
        __cuda_array_interface__=DATA.__array_interface__ | {"mask": DATA == 5},
        __dlpack__=lambda stream: DATA.__dlpack__(),
        __dlpack_device__=lambda: (2, 0),
    )
    with pytest.raises(TypeError, match="masked"):
        kernel(masked, INDICES)


def test_an_out_that_overlaps_itself_is_refused(target):
    kernel, memory = compiled(GATHER, target), np.zeros(64, np.int16)
    for strides in [(0, 2), (2, 2), (12, 1), (20, 4)]:
        with pytest.raises(ValueError, match="out overlaps itself"):
            kernel(DATA, INDICES, out=as_strided(memory, (3, 6), strides))
    woven = as_strided(memory, (3, 6), (4, 6))
    np.testing.assert_array_equal(kernel(DATA, INDICES, out=woven), DATA[INDICES])


def test_overlap_with_itself_is_judged_exactly():
    arrays = support("arrays")
    for strides in itertools.product([-7, -2, 0, 1, 2, 4, 6, 12], repeat=3):
        starts = sorted(np.dot(place, strides) for place in np.ndindex(2, 3, 2))
        operand = arrays.Operand(None, (2, 3, 2), strides, np.dtype(np.int16))
        assert arrays.overlaps_itself(operand) == (np.diff(starts).min() < 2), strides


def test_outputs_that_overlap_are_refused_after_some_that_do_not():
    kernel, x = compiled(TOP, NATIVE), np.arange(8, dtype=np.float32).reshape(1, 1, 8)
    memory = np.zeros((1, 1, 6), np.int64)
    places, floats = memory[..., :4], memory.view(np.float32)
    assert kernel(x, out=(floats[..., 8:], places))[1].tolist() == [[[1, 3, 5, 7]]]
    with pytest.raises(ValueError, match="overlaps"):
        kernel(x, out=(floats[..., 7:11], places))


def test_a_workspace_must_be_apart_and_whole(target):
    kernel = compiled(GATHER, target)
    memory = np.zeros((12, 6), np.int16)
    memory[:4] = DATA
    if target.backend != "native":
        memory = on_device(kernel, memory)

    def rows(start, end, step=1):
        if not hasattr(kernel, "driver"):
            return memory[start:end:step]
        interface = memory.__cuda_array_interface__
        part = {"shape": (len(range(start, end, step)), 6), "strides": (12 * step, 2)}
        part["data"] = interface["data"][0] + 12 * start, False
        return SimpleNamespace(__cuda_array_interface__=interface | part)

    kernel(rows(0, 4), INDICES, out=rows(4, 7), workspace=rows(7, 12))
    for workspace, message in [
        (rows(3, 4), "overlaps data"),
        (rows(6, 12), "overlaps out"),
        (rows(7, 12, 2), "must be contiguous"),
    ]:
        with pytest.raises(ValueError, match=f"workspace {message}"):
            kernel(rows(0, 4), INDICES, out=rows(4, 7), workspace=workspace)


def test_a_workspace_must_be_plain_memory_to_write():
    kernel = compiled(GATHER, NATIVE)
    with pytest.raises(ValueError, match="read-only"):
        kernel(DATA, INDICES, workspace=np.frombuffer(bytes(64), np.uint8))
    with pytest.raises(TypeError, match="plain numbers"):
        kernel(DATA, INDICES, workspace=np.empty(64, object))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["native", "cuda"])
def host(request, torch, monkeypatch):
    """A gather, and how to place a tensor for it. The emulator's device memory is the host's."""
    if request.param == "native":
        return compiled(GATHER, NATIVE), lambda tensor: tensor

    class OnCuda(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl
        is_cuda, device = True, torch.device("cuda:0")

        def new_empty(self, shape, dtype):
            return place(torch.empty(shape, dtype=dtype))

    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=0))

    def place(tensor):
        tensor.__class__ = OnCuda
        return tensor

    return opsmith.compile(GATHER, "cuda-emulator"), place


def test_a_tensor_whose_memory_is_not_its_value_is_refused(host, torch):
    kernel, place = host
    data, rows, out = map(
        place, (torch.ones(4, 6).half(), torch.arange(3), torch.ones(3, 6).half())
    )
    kernel(data, rows, out=out)
    (freed := torch.ones(5, 6).half()[1:]).untyped_storage().resize_(0)
    with warnings.catch_warnings(action="ignore"):
        quantised = torch.quantize_per_tensor(torch.ones(4, 6), 0.1, 0, torch.qint8)
    for tensor, message in [
        (data._neg_view(), "negative bit"),
        (torch.ones(4, 6, dtype=torch.complex64).conj(), "conjugate bit"),
        (torch._efficientzerotensor(4, 6, dtype=torch.half), "no memory"),
        (freed, "no memory"),
        (data.to_sparse(), "sparse"),
        (quantised, "quantised"),
    ]:
        with pytest.raises(TypeError, match=message):
            kernel(place(tensor), rows, out=out)
    with pytest.raises(TypeError, match="negative bit"):
        kernel(data, rows, out=place(out._neg_view()))


def test_a_tensor_that_only_stands_for_another_is_refused(torch):
    kernel, data, rows = compiled(GATHER, NATIVE), torch.ones(4, 6).half(), torch.arange(3)
    with pytest.raises(TypeError, match="vmap"):
        torch.vmap(lambda x: kernel(x, rows))(data[None])
    with pytest.raises(TypeError, match="cannot use a tensor"):
        torch.func.functionalize(lambda x: kernel(x, rows))(data)
    with warnings.catch_warnings(action="ignore"), pytest.raises(TypeError, match="MaskedTensor"):
        kernel(torch.masked.masked_tensor(data, data > 1), rows)
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(TypeError, match="no gradient"):
        kernel(torch._VF._make_dual(data, data, level=0), rows)


@pytest.mark.parametrize("keyword", ["out", "workspace"])
def test_autograd_learns_of_a_write(keyword, host, torch):
    kernel, place = host
    data, rows = place(torch.ones(4, 6).half()), place(torch.arange(3))
    weight, saved = (place(torch.ones(3, 6).half().requires_grad_(x)) for x in (True, False))
    loss = (weight * saved).sum()
    with pytest.raises(ValueError, match="rank"):
        kernel(place(data[0]), rows, **{keyword: saved})
    loss.backward(retain_graph=True)
    kernel(data, rows, **{keyword: saved})
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()
    with pytest.raises(TypeError, match="no gradient"):
        kernel(data, rows, **{keyword: weight})
    with torch.no_grad():
        kernel(data, rows, **{keyword: weight})
    with torch.inference_mode():
        kernel(data, rows, **{keyword: place(torch.ones(3, 6).half())})
