"""Scatters of many updates. Their sums keep their accuracy, in every variant that promises it."""

import numpy as np
import pytest

from harness import NATIVE, compiled, forced, planned
from opsmith.validate import cases
from opsmith.validate.calls import check_call

COUNT = 200_000  # a plain float32 sum of so many tenths is wrong in its third digit
SLICES = {"op": "scatter", "shape": ["rows", 19], "indices_shape": ["count"]}
ELEMENTS = {"op": "scatter_elements", "shape": ["rows", 2], "indices_shape": ["count", 2]}
ORDERED = {"deterministic": True, "index_width": 32}


def tenths_in_two_rows(spec, dtype):
    width, rows = spec["shape"][1], np.arange(COUNT) % 2 * 4096
    indices = rows if spec is SLICES else np.repeat(rows[:, None], width, 1)
    return np.zeros((4100, width), dtype), indices, np.full((COUNT, width), 0.1, dtype)


@pytest.mark.parametrize(
    ("spec", "variant"),
    [
        *((SLICES, name) for name in ("hashed", "split", "linked", "binned", "ranges")),
        *((ELEMENTS, name) for name in ("hashed", "split", "tiles", "binned", "ranges")),
    ],
    ids=lambda item: item if isinstance(item, str) else item["op"],
)
@pytest.mark.parametrize(("reduction", "dtype"), [("add", "float32"), ("mean", "float64")])
def test_every_cpu_variant(spec, variant, reduction, dtype):
    kernel = forced(spec | ORDERED | {"reduction": reduction, "dtype": dtype}, variant, NATIVE)
    data, indices, updates = tenths_in_two_rows(spec, dtype)
    assert kernel.plan([data.shape, indices.shape, updates.shape]).variant == f"{variant}_i32"
    updates[[1000, 100_000], 1] = np.inf
    want = data.copy()
    want[::4096] = float(updates[0, 0]) * (COUNT // 2) / (COUNT // 2 + 1) ** (reduction == "mean")
    want[0, 1] = np.inf
    np.testing.assert_allclose(kernel(data, indices, updates), want, 8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("spec", [SLICES, ELEMENTS], ids=["slices", "elements"])
def test_a_small_table_is_summed_in_blocks(spec):
    kernel = forced(spec | ORDERED | {"reduction": "add", "dtype": "float32"}, "split", NATIVE)
    data, indices, updates = tenths_in_two_rows(spec, np.float32)
    updates[1000, 1] = np.inf
    want = np.full((2, data.shape[1]), COUNT / 20)
    want[0, 1] = np.inf
    np.testing.assert_allclose(kernel(data[:2], indices // 4096, updates), want, 3e-6)


def test_a_deterministic_sum_on_any_schedule(target):
    spec = {"op": "gather_grad", "shape": [1], "dtype": "float32", **ORDERED}
    total = compiled(spec, target)(np.full(2**20, 0.1, np.float32), np.zeros(2**20, np.int64))
    assert total[0] == pytest.approx(2**20 / 10, rel=3e-6)


MEAN = {"op": "scatter", "rank": 1, "reduction": "mean", "include_self": False, "dtype": "float32"}


def test_the_mean_of_more_ones_than_a_float_can_count():
    ones = np.ones(40_000_000, np.float32)
    mean = compiled(MEAN, NATIVE)(np.zeros(2, np.float32), np.zeros(ones.size, np.int64), ones)
    assert mean.tolist() == [1, 0]


def test_a_mean_that_atomics_could_not_count_is_sorted(target):
    call = compiled(MEAN, target).plan([(10**6,), (2**25,), (2**25,)])
    assert (call.variant == "sorted_i32") == (target.schedule == "gpu")


@pytest.mark.parametrize(
    ("keys", "variant"),
    [
        ({"shape": [2, 9001, 21], "indices_shape": [2, 9000, 19], "reduction": "mean"}, "binned"),
        ({"shape": [1, 700, 300], "indices_shape": [1, 900, 300], "dtype": "b2"}, "binned"),
        ({"shape": [2, 9001, 21], "indices_shape": [30001], "reduction": "add"}, "binned"),
        ({"shape": [2, 700, 41], "indices_shape": [2, 9000, 39], "reduction": "add"}, "split"),
        ({"shape": [1, 700, 41], "indices_shape": [1, 9000, 41], "dtype": "b1"}, "split"),
    ],
)
def test_many_parts_tiles_and_bins(keys, variant):
    """The calls that `validate` draws are mostly too small to have several of each."""
    op = "scatter_elements" if len(keys["indices_shape"]) > 1 else "scatter"
    spec = {"op": op, "axis": 1, "dtype": "float32", **ORDERED, **keys}
    item, kernel = planned(spec), forced(spec, variant, NATIVE)
    for case in (cases.Case({}, "faulty"), cases.Case({}, "special", in_place=True)):
        inputs = cases.make_inputs(item, case)
        check_call(item, kernel, case, inputs, item.family.oracle.reference(item.keys, inputs, {}))
    assert kernel.plan([x.shape for x in inputs]).launches[-2].groups > 1
