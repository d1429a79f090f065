"""`run` and `compile` keep their kernels by what the keys hold, however those print."""

import pickle

import numpy as np
import pytest

import opsmith
from opsmith.api import running
from opsmith.api.plain_data import by_value

GRAD, ROWS = np.ones((2, 3), np.float32), np.array([0, 1])
TABLE = np.arange(6, dtype=np.float32).reshape(2, 3)


class Number:
    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value

    def __repr__(self):
        return "a number"


@pytest.mark.parametrize(
    "shape_of",
    [
        lambda rows: (extent for extent in (rows, 3)),
        lambda rows: [Number(rows), 3],
        lambda rows: np.array([rows, 3]),
    ],
    ids=["generator", "object", "array"],
)
def test_shapes_that_print_alike(shape_of):
    with np.printoptions(threshold=0, edgeitems=0):
        got = [len(opsmith.run("gather_grad", GRAD, ROWS, shape=shape_of(n))) for n in (4, 5, 6)]
    assert got == [4, 5, 6]


def test_a_key_that_changes_between_calls():
    axis = Number(0)
    for axis.value in (0, 1):
        got = opsmith.run("gather", TABLE, ROWS, axis=axis)
        assert got.tolist() == TABLE.take(ROWS, axis.value).tolist()


@pytest.mark.parametrize("equal", [True, 1.0])
def test_an_equal_value_of_another_type_is_still_refused(equal):
    opsmith.run("gather", TABLE, ROWS, axis=1)
    with pytest.raises(opsmith.SpecError, match="not a whole number"):
        opsmith.run("gather", TABLE, ROWS, axis=equal)


def test_different_values_have_different_keys():
    values = [0, False, 0.0, -0.0, "0", None, [0], [[0]], [], {}, {"a": 0}, {"b": 0}, ["a", 0]]
    values += [np.arange(2000), np.arange(2000) % 1999, np.float32, np.dtype("float64")]
    assert len(set(map(by_value, values))) == len(values)


def test_numpy_keys_find_the_kept_kernel(monkeypatch):
    opsmith.run("gather", TABLE, ROWS, axis=1, dtype="float32")
    monkeypatch.setattr(running, "compile", None)
    for dtype in (np.float32, TABLE.dtype):
        assert opsmith.run("gather", TABLE, ROWS, axis=np.int8(1), dtype=dtype).shape == (2, 2)


def test_a_key_that_holds_itself_is_refused():
    axes = []
    axes.append(axes)
    with pytest.raises(opsmith.SpecError, match="holds itself"):
        opsmith.run("reduce", TABLE, reduction="sum", axes=axes)


def test_a_kernel_outlives_changes_to_its_keys():
    keys = {"op": "gather", "rank": 2, "axis": 1, "dtype": np.float32}
    kernel = opsmith.compile(keys, "native")
    keys["axis"] = 0
    assert pickle.loads(pickle.dumps(kernel))(TABLE, ROWS).tolist() == TABLE[:, :2].tolist()


def test_run_hands_the_kernel_each_array_as_it_came(monkeypatch):
    class OnlyDLPack:
        __dlpack__, __dlpack_device__ = ROWS.__dlpack__, ROWS.__dlpack_device__

    class Table(OnlyDLPack):
        shape, dtype = TABLE.shape, TABLE.dtype

    monkeypatch.setattr(running, "_kept", {})
    monkeypatch.setattr(running, "compile", lambda *_, **__: lambda *arrays, **_: arrays)
    for table in (Table(), np.ma.array(TABLE, mask=TABLE > 2)):
        assert opsmith.run("gather", table, OnlyDLPack())[0] is table
