"""Segment reductions and their gradients."""

import numpy as np
import pytest

import opsmith
import strategies
from harness import TARGETS, assert_conforms, compiled, drawn
from opsmith.validate.guarded import Guarded
from strategies import FLOATS, INTEGERS

REDUCTIONS = ["sum", "mean", "min", "max", "log_sum_exp"]
ON_GPU = [target for target in TARGETS if target.schedule == "gpu"]
BAG = {"op": "segment_reduce", "rank": 2, "indexed": True, "dtype": "float64", "index_width": 32}


def random_spec(rng, op):
    how, share = rng.choice(REDUCTIONS), rng.choice([0, 0, 1])
    shape = [rng.choice([1, 70, 3000]), *rng.choice([[], [1], [3], [8], [2, 20], [100], [1000]])]
    spec = strategies.common_keys(rng, op) | {
        "reduction": how,
        "shape": strategies.partly_named(rng, shape, "n", share),
        "segments": rng.choice([1, 9, 300, "count"]),
        "indexed": rng.random() < 0.6,
        "weighted": rng.random() < 0.5,
        "dtype": rng.choice(
            FLOATS * 2 + INTEGERS * (op == "segment_reduce" and how != "log_sum_exp")
        ),
        "index_dtype": rng.choice(["int64", "int32", "uint16", "uint64"]),
    }
    if spec["indexed"]:
        spec["entries"] = rng.choice([0, 5, 2500, "taken"])
    if op == "segment_reduce":
        spec["arg"] = how in ("min", "max") and rng.random() < 0.5
        if rng.random() < 0.25:
            spec["views"] = {"data": strategies.strides_of(rng, shape)}
    return spec


@pytest.mark.parametrize(
    "spec",
    [
        *drawn(random_spec, ["segment_reduce"], each=4),
        *drawn(random_spec, ["segment_reduce_grad", "segment_weights_grad"]),
    ],
)
def test_random_specs_conform(spec):
    assert_conforms(spec)


@pytest.mark.parametrize(
    "keys",
    [
        {"reduction": "sum", "map": "x * x", "finish": "sqrt(r / n)", "weighted": True},
        {"reduction": "max", "map": "abs(x) if x < 2 else 0", "dtype": "float16"},
        {"reduction": "log_sum_exp", "finish": "r - log(n)", "dtype": "float32"},
    ],
    ids=lambda keys: keys["reduction"],
)
def test_expressions_conform(keys):
    assert_conforms(BAG | {"rank": None, "shape": ["rows", 24]} | keys)


@pytest.mark.parametrize(
    "keys", [{"reduction": "mean"}, {"reduction": "max", "arg": True}], ids=str
)
def test_one_broadcast_row_conforms(keys):
    spec = {"op": "segment_reduce", "shape": [70, 3], "segments": 9, "dtype": "float32"}
    assert_conforms(spec | {"views": {"data": [0, 1]}, "index_width": 32} | keys)


def random_bags(rng):
    rows, entries = rng.integers(1, 50), rng.choice([0, 7, 300, 9000])
    inner = np.sort(entries * rng.random(rng.integers(0, 30)) ** 4).astype(np.int64)
    data = rng.standard_normal((rows, rng.choice([1, 3, 20])))
    return data, np.array([0, *inner, entries]), rng.integers(0, rows, entries)


@pytest.mark.parametrize("how", ["sum", "mean", "max"])
def test_random_bags_agree_with_pytorch(how, target):
    torch = pytest.importorskip("torch")
    kernel, rng = compiled(BAG | {"reduction": how}, target), np.random.default_rng(1)
    for _ in range(20):
        data, offsets, indices = map(torch.from_numpy, arrays := random_bags(rng))
        options = {"mode": how, "include_last_offset": True}
        want = torch.nn.functional.embedding_bag(indices, data, offsets, **options)
        np.testing.assert_allclose(got := kernel(*arrays), want, atol=1e-10)
        filled = offsets.diff() > 0
        want = torch.segment_reduce(data[indices], how, offsets=offsets)
        np.testing.assert_allclose(got[filled.numpy()], want[filled], atol=1e-10)


@pytest.mark.parametrize("how", REDUCTIONS)
def test_the_gradients_are_those_that_autograd_finds(how):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(2)
    data, weights, grad = (rng.standard_normal(shape) for shape in [(6, 20), 40, (4, 20)])
    offsets, indices = np.array([2, 9, 9, 30, 37]), rng.integers(0, 6, 40)
    table, factors = (torch.tensor(x, requires_grad=True) for x in (data, weights))
    terms = table[indices] * factors[:, None]
    reduce = getattr(
        torch, {"min": "amin", "max": "amax", "log_sum_exp": "logsumexp"}.get(how, how)
    )
    runs = zip(offsets, offsets[1:], torch.from_numpy(grad), strict=False)
    sum((reduce(terms[a:b], 0) * row).sum() for a, b, row in runs if b > a).backward()

    keys, soft = {"reduction": how, "indexed": True, "weighted": True}, how == "log_sum_exp"
    arg = {"arg": True} if how in ("min", "max") else {}
    result = opsmith.run("segment_reduce", data, offsets, indices, weights, **keys, **arg)
    first, last = (grad, offsets, indices), [result[1]] if arg else [result] * soft
    by_data = (*first, weights, *[data] * soft, *last)
    got = opsmith.run("segment_reduce_grad", *by_data, shape=data.shape, **keys)
    np.testing.assert_allclose(got, table.grad, atol=1e-12)
    got = opsmith.run("segment_weights_grad", *first, *[weights] * soft, data, *last, **keys)
    np.testing.assert_allclose(got, factors.grad, atol=1e-12)


def test_empty_segments_and_ties(target):
    spec = {"op": "segment_reduce", "rank": 1, "dtype": "float32", "index_width": 32}
    data, offsets = np.array([9, 2, 2, 1, np.nan, 9], np.float32), np.array([1, 1, 4, 6])
    best, arg = compiled(spec | {"reduction": "max", "arg": True}, target)(data, offsets)
    np.testing.assert_array_equal(best, [0, 2, np.nan])
    assert arg.tolist() == [-1, 1, 4]
    assert compiled(spec | {"reduction": "log_sum_exp"}, target)(data, offsets)[0] == -np.inf


def test_bad_offsets_and_indices_are_named_and_read_nothing(target):
    kernel, data = compiled(BAG | {"reduction": "sum"}, target), np.array([[1.0], [2.0]])
    rows = np.array([0, 1, -1])
    for offsets, sums in [
        ([0, 2, 1, 3], [3, 0, 4]),
        ([0, 1, 2**32 + 2], [1, 0]),
        ([-1, 1, 2], [0, 2]),
    ]:
        assert kernel(data, np.array(offsets), rows, check=False)[:, 0].tolist() == sums
        with pytest.raises(IndexError, match=r"offsets\[\d\] is .* from 0 to 3"):
            kernel(data, np.array(offsets), rows)
    with pytest.raises(IndexError, match=r"indices\[1\] is 2.* length is 2"):
        kernel(data, np.array([0, 3]), np.array([0, 2, 1]))
    with pytest.raises(ValueError, match="offsets is empty"):
        kernel(data, rows[:0], rows)


@pytest.mark.parametrize("entries", [900, 40_000])
@pytest.mark.parametrize("order", ["random", "there and back"])
def test_unsorted_offsets_do_not_multiply_the_work(entries, order, target):
    """Each sum of ones counts the entries that went into it."""
    kernel, rng = compiled(BAG | {"reduction": "sum"}, target), np.random.default_rng(0)
    offsets = rng.integers(0, entries, 4000) if order == "random" else np.tile([1, entries], 2000)
    inputs = np.ones((1, 1)), offsets, np.zeros(entries, np.int64)
    tasks = kernel.plan([x.shape for x in inputs]).launches[-1].groups
    most = tasks * 2 * entries if target.schedule == "cpu" else entries + 128 * len(offsets)
    # One run of NaN leaves NaN in every summary, which shows if the next call reads a stale one.
    kernel(np.full((1, 1), np.nan), np.minimum(np.arange(4000), 1) * entries, inputs[2])
    assert kernel(*inputs, check=False).sum() <= most < np.diff(offsets).clip(0).sum()
    with pytest.raises(IndexError, match="offsets"):
        kernel(*inputs)


def test_one_long_segment_is_shared_out_with_little_scratch(target):
    kernel = compiled(BAG | {"reduction": "sum"}, target)
    call = kernel.plan([(10, 64), (2,), (2**20,)])
    assert call.launches[0].groups >= kernel.units
    assert call.workspace_bytes <= 2**20 * 64 * 8 // 24


@pytest.mark.parametrize("where", ON_GPU, ids=str)
@pytest.mark.parametrize("width", [1, 6, 150])
def test_runs_that_start_and_end_at_every_place_in_a_tile(width, where):
    """Whole numbers sum exactly, so an entry that is lost or taken twice shows."""
    kernel, rng = compiled(BAG | {"reduction": "sum"}, where), np.random.default_rng(0)
    very_long = 70_000 // min(width, 20)
    lengths = [*range(150), *[0] * 2500, very_long, *[2] * 700, *rng.integers(0, 300, 30), 0]
    offsets = 45 + np.cumsum([0, *lengths])
    data, indices = rng.integers(-99, 99, (50, width)), rng.integers(0, 50, offsets[-1] + 70)
    indices[:45] = indices[offsets[-1] :] = 50  # which is out of range, but in no segment
    running = np.cumsum(data[indices % 50], axis=0)
    want = np.diff(running[offsets - 1], axis=0)
    np.testing.assert_array_equal(kernel(data.astype(float), offsets, indices), want)


@pytest.mark.parametrize("where", ON_GPU, ids=str)
def test_a_small_batch_takes_one_launch(where):
    call = compiled(BAG | {"reduction": "sum"}, where).plan([(256, 1024), (33,), (256,)])
    assert [launch.groups for launch in call.launches] == [64]


@pytest.mark.parametrize("op", ["segment_reduce", "segment_weights_grad"])
def test_a_sum_has_the_same_bits_however_its_tensors_are_aligned(op):
    spec = {"op": op, "reduction": "sum", "rank": 2, "dtype": "float32", "index_width": 32}
    kernel = compiled(spec | {"weighted": op != "segment_reduce"}, ON_GPU[0])
    data, offsets = np.random.default_rng(0).random((2000, 96), np.float32), np.array([0, 9, 2000])
    inputs = (data, offsets) if op == "segment_reduce" else (data[:2], offsets, data)
    given = [Guarded(kernel, x, True).array for x in inputs]
    outs = [Guarded(kernel, kernel(*inputs), False, misaligned) for misaligned in (False, True)]
    for out in outs:
        kernel(*given, out=out.array)
    np.testing.assert_array_equal(*(out.read() for out in outs))
