"""Two kernels, streams, captures, the stand-in's counters, and other libraries' arrays."""

import ctypes
import gc
import types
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


def new_stream():
    return int(checked(api.cuStreamCreate(api.CUstream_flags.CU_STREAM_NON_BLOCKING)))


def address(array):
    return array.__cuda_array_interface__["data"][0]


def standin():
    return ctypes.CDLL("libcuda.so.1")


@contextmanager
def _counting(counter, expected):
    gc.collect()
    before = counter()
    yield
    assert counter() - before == expected


def host_waits(expected):
    return _counting(standin().standin_host_waits, expected)


def driver_calls(expected):
    return _counting(standin().standin_calls, expected)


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
