"""Streams, lifetimes and captures, where work that is not waited for may not have happened."""

import types
import weakref

import numpy as np
import pytest
from driving import (
    DATA,
    ROWS,
    Foreign,
    LikeJax,
    api,
    captured,
    checked,
    count,
    gather,
    host_waits,
    new_stream,
    on_stand_in,
)

from opsmith.devices import cuda
from opsmith.support import support


@pytest.fixture(autouse=True)
def _in_context():
    with gather().driver:
        yield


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
