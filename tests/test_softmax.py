"""Segment softmax and its gradient."""

import numpy as np
import pytest

import opsmith
import strategies
from harness import assert_conforms, compiled, drawn
from strategies import FLOATS

SOFTMAX = {"op": "segment_softmax", "rank": 1, "dtype": "float32", "index_width": 32}


def random_spec(rng, op):
    shape = [rng.choice([1, 70, 5000]), *rng.choice([[], [1], [4], [8], [2, 20], [100]])]
    spec = strategies.common_keys(rng, op) | {
        "shape": strategies.partly_named(rng, shape, "n", rng.choice([0, 0, 1])),
        "segments": rng.choice([1, 9, 300, "count"]),
        "dtype": rng.choice(FLOATS),
        "index_dtype": rng.choice(["int64", "int32", "uint16", "uint64"]),
    }
    if rng.random() < 0.3:
        name = "data" if op == "segment_softmax" else rng.choice(["grad", "result"])
        spec["views"] = {name: strategies.strides_of(rng, shape)}
    return spec


@pytest.mark.parametrize(
    "spec", drawn(random_spec, ["segment_softmax", "segment_softmax_grad"], each=2)
)
def test_random_specs_conform(spec):
    assert_conforms(spec)


def test_large_masked_and_uncovered_rows(target):
    data = np.array([np.nan, 1e7, 1e7, 1e7, 5, -np.inf, np.nan], np.float32)
    got = compiled(SOFTMAX, target)(data, np.array([1, 4, 4, 6]))
    np.testing.assert_allclose(got, [0, 1 / 3, 1 / 3, 1 / 3, 1, 0, 0], rtol=3e-7)


def test_with_no_segments_every_row_is_zero(target):
    assert compiled(SOFTMAX, target)(np.ones(3, np.float32), np.array([0])).tolist() == [0] * 3


def test_offsets_out_of_order_are_reported():
    with pytest.raises(IndexError, match="offsets"):
        opsmith.run("segment_softmax", np.ones(4, np.float32), np.array([0, 3, 2]))


def test_run_finds_the_gradients_shape():
    given = np.array([1.0, 0.0]), np.array([0.5, 0.5]), np.array([0, 2], np.int32)
    assert opsmith.run("segment_softmax_grad", *given).tolist() == [0.25, -0.25]
