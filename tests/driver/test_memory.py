"""Opsmith's own arrays are made and freed in stream order, whatever has become of the stream."""

import copy
import gc

import numpy as np
import pytest
from driving import (
    DATA,
    ROWS,
    address,
    api,
    captured,
    checked,
    driver_calls,
    gather,
    host_waits,
    new_stream,
    on_stand_in,
    standin,
)

from opsmith.support import support

SPARE_BYTES = support("cuda_memory").SPARE_BYTES
USES = ["default stream", "exported", "made", "written", "read", "read again", "per thread"]
PER_THREAD = 2


@pytest.fixture(autouse=True)
def _with_no_spares():
    with gather().driver:
        gather().check_indices()
        gather()(DATA, ROWS)  # lets go of earlier tests' arrays
        gc.collect()
        gather().release_memory()
        yield


def used(how, stream):
    """An array of three floats, which may have work on that stream."""
    inputs = [gather().to_device(x) for x in (DATA, ROWS % 3)]
    if how in ("default stream", "made", "per thread"):
        handle = {"default stream": None, "made": stream, "per thread": PER_THREAD}[how]
        return gather()(*inputs, stream=handle, check=False)
    array = gather().to_device(DATA[:3])
    if how == "exported":
        address(array)
    elif how == "written":
        gather()(*inputs, out=array, stream=stream, check=False)
    else:
        for _ in range(1 + (how == "read again")):
            gather()(array, inputs[1], stream=stream, check=False)
    return array


@on_stand_in
@pytest.mark.parametrize("how", USES)
def test_dropping_an_array_makes_no_driver_call(how):
    array = used(how, stream := new_stream())
    checked(api.cuStreamDestroy(stream))
    with driver_calls(0):
        del array


@pytest.mark.parametrize("how", USES)
def test_dropping_an_array_spoils_neither_a_capture_nor_its_replay(how):
    data, rows, out = (gather().to_device(x) for x in (DATA, ROWS, DATA[:3]))
    spare, large = used(how, new_stream()), gather().to_device(np.zeros(SPARE_BYTES, np.uint8))
    with captured(stream := new_stream()) as replay:
        gather()(data, rows, out=out, stream=stream)
        del spare, large
    replay()
    del data
    _reused = gather().to_device(DATA + 100)
    assert out.get().tolist() == [7, 0, 3]


def test_a_copy_or_a_cycle_gives_memory_back_once():
    array = gather().to_device(DATA)
    array.cycle, twin = array, copy.copy(gather().to_device(DATA))
    del array
    gc.collect()
    others = [gather().to_device(DATA + n) for n in (1, 2)]
    assert [x.get()[0] for x in (twin, *others)] == [0, 1, 2]


def reading(stream):
    """An input, and the output of a remembered call on `stream` that has yet to read it."""
    data, rows, out = (gather().to_device(x) for x in (DATA, ROWS, DATA[:3]))
    gather()(data, rows, out=out, stream=stream)
    out.set(np.float32(-1))
    gather()(data, rows, out=out, stream=stream, check=False)
    return data, out


@pytest.mark.parametrize("how", ["dropped", "freed", "set", "written", "exported"])
def test_an_input_is_not_overwritten_before_another_stream_has_read_it(how):
    zeros, places = gather().to_device(DATA * 0), gather().to_device(np.arange(8))
    data, out = reading(new_stream())
    if how in ("dropped", "freed"):
        del data
        if how == "freed":
            address(gather().to_device(np.zeros(SPARE_BYTES, np.uint8)))
        gather()(zeros, places, check=False)
    elif how == "set":
        data.set(DATA * 0)
    elif how == "written":
        gather()(zeros, places, out=data, check=False)
    else:
        checked(api.cuMemsetD32Async(address(data), 0, len(DATA), 0))
    assert out.get().tolist() == [7, 0, 3]


def test_a_read_follows_a_later_write_on_another_stream():
    reader, writer = new_stream(), new_stream()
    data, out = reading(reader)
    rows, places, *sources = map(gather().to_device, (ROWS, np.arange(8), DATA + 100, DATA + 200))
    for source in sources:  # the second is remembered
        gather()(source, places, out=data, stream=writer, check=False)
    gather()(data, rows, out=out, stream=reader, check=False)
    assert out.get().tolist() == [207, 200, 203]


@on_stand_in
@pytest.mark.parametrize("how", ["default stream", "exported", "one stream", "destroyed streams"])
def test_spares_are_freed_with_no_wait_once_there_are_many(how):
    live, stream = standin().standin_live_objects, new_stream()
    before = live()
    with host_waits(0):
        for size in range(SPARE_BYTES // 3, SPARE_BYTES // 3 + 20):
            handle = {"one stream": stream, "destroyed streams": new_stream()}.get(how, 0)
            array = support("cuda").DeviceArray(gather().driver, (size,), np.uint8, handle)
            if how == "exported":
                address(array)
            elif how == "destroyed streams":
                checked(api.cuStreamDestroy(handle))
            del array
    gather().driver.synchronize_all()
    assert live() <= before + 3
    gather().release_memory()
    assert live() == before
