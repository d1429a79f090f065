"""The indices that a `workload` names, and those that `unique_indices` promises."""

import json

import numpy as np
import pytest

import opsmith
from harness import compiled, planned, run_cli, write_spec
from opsmith.bench.workload import timed_inputs
from opsmith.validate import cases

ROWS = {"op": "scatter", "shape": [1000, 2], "indices_shape": [900], "dtype": "float32"}
TUPLES = {"op": "scatter_nd", "shape": [40, 25, 2], "indices_shape": [900, 2], "dtype": "float32"}
BAGS = {"op": "segment_reduce", "reduction": "sum", "shape": [6000, 2], "segments": 600}


def second_input(keys, workload):
    return timed_inputs(planned({"dtype": "float32", "workload": workload} | keys), {})[1]


def test_indices_are_drawn_as_they_are_named():
    assert len(np.unique(second_input(ROWS, "distinct"))) == 900
    assert len(np.unique(second_input(TUPLES, "distinct"), axis=0)) == 900
    assert (np.diff(second_input(ROWS, "sorted")) >= 0).all()
    # The first of 1,000 has 1 / 7.5 of the weight.
    assert 80 < np.bincount(second_input(ROWS, "zipf")).max() < 160
    buckets = {"op": "gather_elements", "shape": [200, 32], "indices_shape": [200, 200], "axis": 1}
    from_the_last = second_input(buckets, "relative")[-1, ::-1]
    assert from_the_last[[0, 7, 8, 16, 32, 64, 199]].tolist() == [0, 7, 8, 10, 12, 14, 15]


def test_segments_are_drawn_as_they_are_named():
    assert set(np.diff(second_input(BAGS, "even"))) == {10}
    lengths = np.diff(second_input(BAGS, "power_law"))
    assert lengths.sum() == 6000
    assert lengths.max() > 20 * np.median(lengths)


def test_a_smooth_grid_stays_near_its_own_place():
    grid = second_input(
        {"op": "grid_sample", "shape": [1, 1, 4, 4], "grid_shape": [50, 60]}, "smooth"
    )
    assert abs(grid[0, :, :, 0] - np.linspace(-1, 1, 60)).max() < 0.1


def test_a_workload_that_cannot_be_is_refused():
    with pytest.raises(opsmith.SpecError, match="segment_reduce cannot work in place"):
        second_input(BAGS, "in_place")
    with pytest.raises(opsmith.SpecError, match="did you mean 'zipf'"):
        second_input(ROWS, "zip")
    with pytest.raises(opsmith.errors.UsageError, match="900 indices below 10 cannot differ"):
        second_input(ROWS | {"shape": [10, 2]}, "distinct")


def test_bench_times_a_scatter_in_place(tmp_path):
    keys = {"name": "add", "reduction": "add", "deterministic": True, "workload": "in_place"}
    spec = write_spec(tmp_path, ROWS | keys | {"shape": [5000, 2]})
    done = run_cli("bench", spec, "--json", "--seconds", 0, "--backend", "native")
    (row,) = json.loads(done.stdout)["rows"]
    assert set(row["seconds"]) == {"Opsmith", "PyTorch", "copy"}
    assert row["bytes_moved"] == 900 * (8 + 3 * 8)


@pytest.mark.parametrize("keys", [ROWS, TUPLES])
def test_validate_keeps_the_promise_of_unique_indices(keys):
    item = planned(keys | {"unique_indices": True})
    indices = cases.make_inputs(item, cases.Case({}, "peaked"))[1].reshape(900, -1)
    assert (indices < 0).any()
    assert len(np.unique(indices % keys["shape"][:-1], axis=0)) == 900


def test_a_broken_promise_touches_only_the_shared_place(target):
    keys = {"op": "scatter", "rank": 2, "dtype": "float16", "reduction": "add"}
    kernel = compiled(keys | {"unique_indices": True}, target)
    data, updates = np.ones((5, 8), np.float16), np.full((3, 8), 2, np.float16)
    out = kernel(data, np.array([3, 0, 3]), updates)
    assert out[[0, 1, 2, 4]].tolist() == [[value] * 8 for value in (3, 1, 1, 1)]
