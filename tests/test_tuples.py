"""Gather and scatter by tuples, and scatters whose cost must follow their updates."""

import numpy as np
import pytest

import opsmith
import strategies
from harness import assert_conforms, compiled, drawn
from strategies import FLOATS, INTEGERS, SIZE_CLASSES


def random_spec(rng, op):
    spec, shape = strategies.common_keys(rng, op), strategies.extents(rng, rng.randint(1, 4))
    batch = rng.choice([0, rng.randrange(len(shape))])
    size = rng.randint(1, len(shape) - batch)
    room = 40000 // max(int(np.prod([*shape[:batch], *shape[batch + size :]])), 1)
    indices = [*shape[:batch], *strategies.extents(rng, rng.randint(0, 2), max(room, 1))]
    dtypes = FLOATS if "grad" in op else [*FLOATS, *INTEGERS, "bool", *SIZE_CLASSES]
    if op == "scatter_nd":
        how = rng.choice(["none", "sum", "prod", "min", "max", "mean"])
        spec |= {"reduction": how, "include_self": rng.random() < 0.6}
        dtypes = dtypes if how == "none" else FLOATS * 2 + INTEGERS
    share = rng.choice([0, 0, 0.5, 1])
    if op == "gather_nd" and rng.random() < 0.5:
        spec["views"] = {"data": strategies.strides_of(rng, shape)}
    return spec | {
        "shape": strategies.partly_named(rng, shape, "n", share),
        "indices_shape": [*strategies.partly_named(rng, indices, "m", share), size],
        "batch_dims": batch,
        "dtype": rng.choice(dtypes),
        "index_dtype": rng.choice([*INTEGERS, "int64", "int32"]),
    }


@pytest.mark.parametrize(
    "spec", drawn(random_spec, ["gather_nd", "scatter_nd", "gather_nd_grad"], 2)
)
def test_random_specs_conform(spec):
    assert_conforms(spec)


@pytest.mark.parametrize("how", ["none", "add"])
def test_random_tuples_agree_with_index_put(how, target):
    torch = pytest.importorskip("torch")
    keys = {"max_rank": 4, "dtype": "float64", "index_width": 32}
    put = compiled({"op": "scatter_nd", "reduction": how, **keys}, target)
    take, rng = compiled({"op": "gather_nd", **keys}, target), np.random.default_rng(0)
    for _ in range(25):
        data = rng.standard_normal(rng.integers(1, 9, rng.integers(1, 5)))
        lengths = np.array(data.shape[: rng.integers(1, data.ndim + 1)])
        tuples = rng.integers(0, lengths, (rng.integers(1, 90), len(lengths)))
        tuples = np.unique(tuples, axis=0) if how == "none" else tuples
        tuples -= lengths * (rng.random(tuples.shape) < 0.3)
        at = torch.from_numpy(tuples).unbind(-1)
        np.testing.assert_array_equal(take(data, tuples), torch.from_numpy(data)[at])
        updates = rng.standard_normal((len(tuples), *data.shape[len(lengths) :]))
        want = torch.from_numpy(data).index_put(at, torch.from_numpy(updates), how == "add")
        np.testing.assert_allclose(put(data, tuples, updates), want, atol=1e-12)


def test_each_coordinate_is_checked_against_its_own_dim(target):
    kernel = compiled({"op": "gather_nd", "max_rank": 3, "dtype": "int32"}, target)
    data, tuples = np.arange(1, 7, dtype=np.int32).reshape(2, 3), np.array([[-1, -3], [0, 3]])
    assert kernel(data, tuples, check=False).tolist() == [4, 0]
    with pytest.raises(IndexError, match=r"indices\[1, 1\] is 3.* length is 3"):
        kernel(data, tuples)
    with pytest.raises(ValueError, match=r"\(2, 3\).*\(1, 3\)"):
        kernel(data, np.zeros((1, 3), np.int64))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "indices_shape.*missing"),
        ({"indices_shape": [4, "k"]}, "must be a number from 1 to 2"),
        ({"indices_shape": [4, 3]}, "must be a number from 1 to 2"),
        ({"indices_shape": [4, 1], "batch_dims": 1}, r"\(5, 6\).*\(4, 1\)"),
        ({"indices_shape": [4, 1], "axis": 1}, "no such key"),
    ],
)
def test_a_spec_that_cannot_be_served_says_why(keys, message):
    with pytest.raises(opsmith.SpecError, match=message):
        opsmith.explain({"op": "gather_nd", "shape": [5, 6], "dtype": "b4", **keys})


@pytest.mark.parametrize("op", ["scatter", "scatter_elements"])
@pytest.mark.parametrize(
    "keys",
    [
        {"reduction": "add", "dtype": "float16"},
        {"reduction": "mean", "dtype": "float32"},
        {"reduction": "max", "dtype": "int8", "include_self": False},
        {"reduction": "none", "dtype": "b2", "deterministic": True},
    ],
    ids=lambda keys: keys["reduction"],
)
def test_work_and_scratch_in_place_do_not_grow_with_the_data(op, keys, target):
    kernel = compiled({"op": op, "rank": 2, "index_width": 64, **keys}, target)

    def cost(rows, count):
        picked = (count, 32)
        shapes = [(rows, 32), picked if "elements" in op else (count,), picked]
        call = kernel.plan(shapes, in_place=True)
        return call.workspace_bytes, max(launch.groups for launch in call.launches)

    for count in (1, 16, 1000):
        scratch, groups = cost(2**26, count)
        assert scratch <= 4096 + count * 32 * 64
        assert groups <= max(256, count * 32 // 256, kernel.units * 16)


def test_a_sorted_sum_of_batches_at_any_rank(target):
    spec = {"op": "gather_nd_grad", "max_rank": 3, "batch_dims": 1, "deterministic": True}
    kernel = compiled(spec | {"dtype": "float64", "index_width": 32}, target)
    grad, indices = np.array([[1.0, 2], [3, 4]]), np.array([[[1], [1]], [[0], [2]]])
    assert kernel(grad, indices, out_shape=(2, 3)).tolist() == [[0, 3, 0], [3, 0, 4]]
