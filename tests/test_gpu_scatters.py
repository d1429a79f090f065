"""The `gpu` scatters on hard indices and values, above all those that promise the same bits."""

import math

import numpy as np
import pytest

from harness import TARGETS, WEBGPU, compiled, forced
from opsmith.validate.guarded import Guarded

pytestmark = pytest.mark.parametrize(
    "where", [target for target in TARGETS if target.schedule == "gpu"], ids=str
)
COMMON = {"dtype": "float32", "deterministic": True, "index_width": 32}
SUMS = {"op": "gather_elements_grad", "shape": [1, "rows"], "axis": 1, **COMMON}
IN_FIXED_POINT = pytest.mark.parametrize("variant", ["slab", "privatized", "fixed_point"])
LARGEST, TINIEST = np.finfo(np.float32).max, 2.0**-149


def in_fixed_point(variant, where):
    if where == WEBGPU:
        pytest.skip("WGSL has no 64-bit integers, so it sorts")
    return forced(SUMS, variant, where)


def sums(kernel, variant, values, indices, rows):
    given = np.float32(values)[None], np.int64(indices)[None]
    assert kernel.plan([x.shape for x in given], {"rows": rows}).variant == f"{variant}_i32"
    return kernel(*given, rows=rows)[0]


@IN_FIXED_POINT
def test_a_sum_has_the_same_bits_in_any_order_and_at_any_scale(variant, where):
    kernel, rng = in_fixed_point(variant, where), np.random.default_rng(0)
    indices = rng.integers(0, 12, 5000)
    scales = 2.0 ** (indices * 20 - 140 + rng.integers(0, 40, indices.size))
    values = np.float32(rng.standard_normal(indices.size) * scales)
    orders = np.arange(indices.size), rng.permutation(indices.size), np.argsort(indices)
    first, *others = (sums(kernel, variant, values[x], indices[x], 12) for x in orders)
    assert all(first.tobytes() == other.tobytes() for other in others)
    np.testing.assert_allclose(first, [math.fsum(values[indices == n]) for n in range(12)], 2e-7)


@IN_FIXED_POINT
def test_the_ends_of_the_range(variant, where):
    rows = [
        ([], 0),
        ([np.inf, 1, -LARGEST, np.inf], np.inf),
        ([-np.inf, 1], -np.inf),
        ([np.inf, np.inf, -np.inf], np.nan),
        ([-np.nan, np.inf, 1], np.nan),
        ([LARGEST, LARGEST], np.inf),
        ([LARGEST, LARGEST, -LARGEST], LARGEST),
        ([TINIEST, TINIEST * 4, -TINIEST * 2], TINIEST * 3),
        ([2**30, 1, -(2**30)], 1),
    ]
    indices, values = zip(
        *((n, x) for n, (terms, _) in enumerate(rows) for x in terms), strict=True
    )
    found = sums(in_fixed_point(variant, where), variant, values, indices, len(rows))
    np.testing.assert_array_equal(found, np.float32([total for _, total in rows]))


@pytest.mark.parametrize("variant", ["privatized", "fixed_point"])
def test_many_small_updates_are_not_lost_beside_a_large_one(variant, where):
    values = np.full(2**20, 1e-12, np.float32)
    values[5] = 1
    found = sums(in_fixed_point(variant, where), variant, values, np.zeros(values.size), 1)
    assert found[0] == np.float32(math.fsum(values)) > 1


@pytest.mark.parametrize("count", [1, 2048, 2049, 5120, 9001, 32768, 32769])
def test_each_kind_of_sort_keeps_equal_indices_in_order(count, where):
    """So the last of them wins."""
    spec = {"op": "scatter_elements", "rank": 1, "dtype": "int32", "deterministic": True}
    kernel = forced(spec | {"index_width": 32}, "sorted", where)
    kernel.pretend(units=132)
    indices, want = np.random.default_rng(0).integers(0, 3000, count), np.zeros(3000, np.int32)
    updates = np.arange(count, dtype=np.int32)
    found = kernel(want, indices, updates)
    np.maximum.at(want, indices, updates)
    np.testing.assert_array_equal(found, want)


def test_a_row_that_takes_most_of_the_updates(where):
    """As a padding token does. Whole numbers are summed exactly, in any order."""
    kernel = compiled({"op": "gather_grad", "shape": [40_000, 4], **COMMON}, where)
    rng = np.random.default_rng(0)
    indices = rng.permutation(np.repeat([7, 8, 9, 500, 39_999], [3, 4000, 300, 530, 1500]))
    grad, want = np.float32(rng.integers(-9, 99, (indices.size, 4))), np.zeros((40_000, 4))
    np.add.at(want, indices, grad)
    launches = kernel.plan([grad.shape, indices.shape]).launches
    assert any("bundle" in launch.function.symbol for launch in launches)
    np.testing.assert_array_equal(kernel(grad, indices), want)


@pytest.mark.parametrize("variant", ["slab", "privatized", "ordered", "atomic"])
@pytest.mark.parametrize("how", ["min", "max"])
def test_extremes_have_the_same_bits_in_any_order(how, variant, where):
    spec = {"op": "scatter_elements", "rank": 1, "reduction": how, **COMMON}
    values = np.float32([-np.nan, np.nan, -np.inf, -2, -0.0, 0, 1, np.inf])
    data, *updates = (x.ravel() for x in np.meshgrid(values, values, values))
    kernel, indices = forced(spec, variant, where), np.tile(np.arange(data.size), 2)
    first, second = (kernel(data, indices, np.concatenate(x)) for x in (updates, updates[::-1]))
    assert first.tobytes() == second.tobytes()
    np.testing.assert_array_equal(first, getattr(np, how)([data, *updates], axis=0))


@pytest.mark.parametrize("in_place", [False, True])
def test_buckets_that_are_empty_full_and_overfull(in_place, where):
    spec = {"op": "scatter", "rank": 3, "axis": 1, "reduction": "add", "dtype": "int32"}
    kernel, rng = (
        forced(spec | {"index_width": 32}, "buckets_packs", where),
        np.random.default_rng(0),
    )
    indices = rng.permutation(np.repeat(np.arange(7), [0, 1, 3, 4, 5, 900, 0]))
    data, updates = (rng.integers(-99, 99, (2, n, 12), np.int32) for n in (7, indices.size))
    want = data.copy()
    np.add.at(want, (slice(None), indices), updates)
    given = [Guarded(kernel, x, True) for x in (data, indices, updates)]
    out = given[0] if in_place else Guarded(kernel, data, False)
    kernel(*(x.array for x in given), out=out.array)
    np.testing.assert_array_equal(out.read(), want)
