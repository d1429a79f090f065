"""Conversions, output views, batches and an ignored index, on cases whose answers are plain."""

import ml_dtypes
import numpy as np
import pytest

import opsmith
from harness import compiled, planned
from opsmith.bench.rows import timed_sizes
from opsmith.validate import cases

NARROW = {"index_width": 32}
CACHE = NARROW | {
    "op": "scatter",
    "rank": 3,
    "batch_dims": 1,
    "dtype": "float16",
    "updates_dtype": "float32",
    "unique_indices": True,
    "views": {"data": ["head", "row", "step"], "out": ["head", "row", "step"], "indices": [0, 1]},
}


@pytest.mark.parametrize(("dtype", "bits"), [(np.float16, 11), (ml_dtypes.bfloat16, 8)])
def test_a_double_is_rounded_to_a_half_once(dtype, bits, target):
    just_past_a_tie = np.full((1, 19), 1 + 2.0**-bits + 2.0**-40)
    keys = NARROW | {"op": "gather", "rank": 2, "dtype": "float64", "out_dtype": dtype.__name__}
    assert (compiled(keys, target)(just_past_a_tie, np.array([0])) == 1 + 2.0 ** (1 - bits)).all()


def test_updates_are_summed_before_they_are_rounded(target):
    keys = {"op": "scatter", "rank": 1, "reduction": "add", "updates_dtype": "float32"}
    kernel = compiled(NARROW | keys | {"dtype": "float16"}, target)
    data, updates = np.float16([2048]), np.float32([0.75, 0.75, 70000, -70000])
    assert kernel(data, np.zeros(4, int), updates) == 2050


@pytest.mark.parametrize("in_place", [True, False])
def test_a_cache_is_written_through_its_view(in_place, target):
    whole = np.arange(2 * 5 * 3 * 8, dtype=np.float16).reshape(5, 2, 3, 8)
    data, wanted = whole[:, 1].transpose(1, 0, 2), whole.copy()
    others = whole if in_place else wanted.copy()
    out, rows = others[:, 1].transpose(1, 0, 2), np.broadcast_to([4, 0], (3, 2))
    updates = -np.arange(48, dtype=np.float32).reshape(3, 2, 8)
    wanted[[4, 0], 1] = updates.transpose(1, 0, 2)
    assert compiled(CACHE, target)(data, rows, updates, out=out) is out
    assert np.array_equal(others, wanted)


def test_a_dense_last_dim_keeps_one_fast_launch_with_no_scratch(target):
    kernel, shapes = compiled(CACHE, target), [(3, 500, 64), (3, 9), (3, 9, 64)]

    def plan(step):
        strides = [(64 * step, 400 * step, step), (0, 1), (576, 64, 1)]
        return kernel.plan(shapes, strides=strides, in_place=True)

    assert (len(plan(1).launches), plan(1).workspace_bytes) == (1, 0)
    assert ("packs" in plan(1).variant) == (target.schedule == "gpu")
    assert "general" not in plan(1).variant
    assert "general" in plan(2).variant


def test_an_outputs_strides_come_from_out_or_from_keywords(target):
    keys = {"op": "reduce", "reduction": "sum", "rank": 2, "axes": [1], "keepdims": False}
    kernel = compiled(NARROW | keys | {"dtype": "int32", "views": {"out": ["apart"]}}, target)
    x, whole = np.ones((3, 4), np.int32), np.full(7, 9, np.int32)
    for _ in range(2):  # the second call is a remembered one
        kernel(x, out=whole[::3])
        assert whole.tolist() == [4, 9, 9, 4, 9, 9, 4]
        assert (made := kernel(x, apart=2)).tolist() == [4, 4, 4]
        assert made.strides == (8,)
    with pytest.raises(TypeError, match="pass apart=, or out="):
        kernel(x)
    with pytest.raises(ValueError, match=r"overlap itself, with shape .*3.* and strides .*0"):
        kernel(x, apart=0)


@pytest.mark.parametrize("view", [["p", 1], [1, "p"]], ids=str)
@pytest.mark.parametrize("order", "CF")
def test_an_array_that_does_not_suit_its_view_is_copied(view, order):
    keys = {
        "op": "gather",
        "rank": 2,
        "dtype": "b4",
        "views": {"data": view, "out": [x if x == 1 else "q" for x in view]},
    }
    data = np.arange(48, dtype=np.float32).reshape(6, 8).copy(order)
    out, rows = np.zeros((3, 8), np.float32, order), np.array([1, 3, 5])
    opsmith.compile(keys, "native")(data, rows, out=out)
    assert np.array_equal(out, data[rows])


@pytest.mark.parametrize("views", [{"out": [128, 1]}, {"out": [1, "p"]}], ids=str)
def test_a_timed_call_suits_the_outputs_view(views):
    item = planned({"op": "gather", "rank": 2, "dtype": "b4", "views": views})
    (sizes,) = timed_sizes(item)
    assert cases.refusal(item, sizes) is None
    assert sizes["d1"] >= 128


def test_a_batch_is_sorted_whole_where_its_slices_are_padded(target):
    steps = ["batch", "row", "line", 1]
    keys = NARROW | {"op": "scatter", "rank": 4, "batch_dims": 1, "dtype": "float32"}
    kernel = compiled(keys | {"views": {"data": steps, "out": steps}}, target)
    data = np.zeros((2, 40_000, 2, 3), np.float32)[..., :1]
    rows = np.random.default_rng(0).permutation(40_000)[:1600].reshape(2, 800)
    updates, wanted = np.arange(3200, dtype=np.float32).reshape(2, 800, 2, 1), data.copy()
    wanted[np.arange(2)[:, None], rows] = updates
    assert np.array_equal(kernel(data, rows, updates), wanted)


def test_an_operand_named_out_keeps_its_view():
    keys = {"op": "reduce", "reduction": "sum", "shape": [2, 3], "dtype": "float32"}
    keys |= {"operands": ["out"], "map": "x * out", "views": {"out": [0, 1]}}
    signature = planned(keys).plan.signature
    assert (signature.inputs[1].view, signature.outputs[0].view) == ((0, 1), None)


@pytest.mark.parametrize("ranks", [{"rank": 3}, {"max_rank": 4}], ids=str)
def test_each_batch_has_its_own_indices(ranks, target):
    data, rows = np.arange(24.0).reshape(2, 4, 3), np.array([[3, 0, 3], [1, -1, 2]])
    keys = NARROW | ranks | {"batch_dims": 1, "dtype": "float64"}
    picked = compiled(keys | {"op": "gather"}, target)(data, rows)
    assert np.array_equal(picked, data[np.arange(2)[:, None], rows])
    written = compiled(keys | {"op": "scatter"}, target)(0 * data, rows, picked)
    assert np.array_equal(written, data * np.array([[1, 0, 0, 1], [0, 1, 1, 1]])[..., None])
    with pytest.raises(ValueError, match=r"indices (must have|has) shape"):
        compiled(keys | {"op": "gather"}, target)(data, rows[:1])


def test_an_ignored_index_is_not_wrapped_reported_or_counted(target):
    table, rows = np.float32([[1], [2], [4]]), np.array([-1, 0, -2, -1, -1])
    keys = NARROW | {"rank": 2, "dtype": "float32", "ignore_index": -1}
    gather = compiled(keys | {"op": "gather"}, target)
    assert gather(table, rows).ravel().tolist() == [0, 1, 2, 0, 0]
    with pytest.raises(IndexError, match=r"indices\[1\] is 3"):
        gather(table[:0], np.array([-1, 3]))
    mean = compiled(keys | {"op": "scatter", "reduction": "mean"}, target)
    assert mean(table, rows, np.full((5, 1), 8, np.float32)).ravel().tolist() == [4.5, 5, 4]
    keys |= {"op": "segment_reduce", "indexed": True}
    offsets = np.array([0, 4, 5])
    assert compiled(keys | {"reduction": "mean"}, target)(table, offsets, rows).tolist() == [
        [1.5],
        [0],
    ]
    least, at = compiled(keys | {"reduction": "min", "arg": True}, target)(table, offsets, rows)
    assert (least.tolist(), at.tolist()) == ([[1], [0]], [[1], [-1]])


def test_padded_bags_have_pytorchs_gradient(target):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    table, rows = torch.randn(4, 3, dtype=float, requires_grad=True), torch.randint(4, (900,))
    offsets, grad = torch.tensor([0, 2, 700, 900]), torch.randn(3, 3, dtype=float)
    options = {"mode": "mean", "padding_idx": 2, "include_last_offset": True}
    torch.nn.functional.embedding_bag(rows, table, offsets, **options).backward(grad)
    keys = {"op": "segment_reduce_grad", "reduction": "mean", "indexed": True, "ignore_index": 2}
    kernel = compiled(NARROW | keys | {"shape": [4, 3], "dtype": "float64"}, target)
    np.testing.assert_allclose(kernel(grad.numpy(), offsets.numpy(), rows.numpy()), table.grad)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"views": {"out": [4, 1]}}, r"out would overlap itself.*as \(8, 1\) do"),
        ({"views": {"out": [0, "step"]}}, "out would overlap itself"),
        ({"out_dtype": "int32"}, "floats only, and int32 is none: use float16"),
        ({"out_dtype": "float16", "dtype": "b4"}, "floats only, and b4 is none"),
        ({"ignore_index": -1, "index_dtype": "uint8"}, "use a value from 0 to 255"),
        ({"batch_dims": 1, "axis": 0}, "among the 1 batch dims: use 1 or more"),
        ({"batch_dims": 1}, "the first 1 extents must agree"),
        ({"batch_dims": 2}, "out of range for rank 2"),
    ],
)
def test_a_spec_that_cannot_be_is_told_what_would_fit(keys, message):
    usual = {"op": "gather", "shape": [5, 8], "indices_shape": [3], "dtype": "float32"}
    with pytest.raises(opsmith.SpecError, match=message):
        planned(usual | keys)
