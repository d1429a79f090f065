import numpy as np
import pytest

import strategies
from harness import assert_conforms, compiled, drawn, planned
from opsmith.validate import cases
from strategies import FLOATS, INTEGERS, SIZE_CLASSES

OPS = [
    "gather_elements",
    "scatter_elements",
    "gather_elements_grad",
    "gather",
    "scatter",
    "gather_grad",
]


def random_spec(rng, op):
    spec = strategies.common_keys(rng, op)
    shape = strategies.extents(rng, rng.randint(1, 4))
    axis = rng.randrange(len(shape))
    room = 40000 * max(shape[axis], 1) // max(int(np.prod(shape)), 1)
    if "elements" in op:
        indices = [n - (n > 1 and rng.random() < 0.2) for n in shape]
        indices[axis] = strategies.extents(rng, 1, room)[0]
        picked = indices
    else:
        indices = strategies.extents(rng, rng.randint(0, 2), room)
        picked = [*shape[:axis], *indices, *shape[axis + 1 :]]
    dtypes = FLOATS if "grad" in op else [*FLOATS, *INTEGERS, "bool", *SIZE_CLASSES]
    tensors = {"grad": picked} if "grad" in op else {"data": shape}
    if op.startswith("scatter"):
        how = rng.choice(["none", "add", "mul", "min", "max", "mean"])
        spec |= {"reduction": how, "include_self": rng.random() < 0.6}
        dtypes = (
            dtypes if how == "none" else FLOATS * 2 + INTEGERS + ["bool"] * (how in ("min", "max"))
        )
        tensors["updates"] = picked
    if rng.random() < 0.2:
        spec |= {"max_rank": rng.randint(2, 6), "axis": rng.choice(["axis", "axis", -1, 1])}
        return spec | {"dtype": rng.choice(dtypes), "index_width": rng.choice([32, 64])}
    share = rng.choice([0, 0, 0.5, 1])
    if rng.random() < 0.3:
        tensors["indices"] = indices
        viewed = [name for name in tensors if rng.random() < 0.6]
        spec["views"] = {name: strategies.strides_of(rng, tensors[name]) for name in viewed}
    return spec | {
        "shape": strategies.partly_named(rng, shape, "n", share),
        "indices_shape": strategies.partly_named(rng, indices, "m", share),
        "axis": axis - rng.choice([0, len(shape)]),
        "dtype": rng.choice(dtypes),
        "index_dtype": rng.choice([*INTEGERS, "int64", "int32"]),
    }


@pytest.mark.parametrize("spec", drawn(random_spec, OPS, each=2))
def test_random_specs_conform(spec):
    assert_conforms(spec)


def test_baked_indices_leave_no_kernel_idle():
    spec = {"op": "gather_grad", "shape": ["n", 3], "indices_shape": [5], "axis": 1}
    assert_conforms(spec | {"dtype": "float16", "index_width": 32})


def test_any_rank_takes_the_fast_variants_wherever_dims_merge(target):
    kernel = compiled({"op": "gather_elements", "max_rank": 8, "axis": "a", "dtype": "b4"}, target)

    def form(data, indices, axis):
        variant = kernel.plan([data, indices], {"a": axis}).variant
        return next((word for word in ("last", "general") if word in variant), "merged")

    assert form((2, 3, 4, 5, 1), (1, 3, 4, 9, 1), -2) == "last"
    assert form((2, 3, 4, 5, 6), (2, 1, 7, 4, 6), 2) == "merged"
    assert form((2, 3, 4, 5), (2, 2, 4, 5), 2) == "general"
    for data, axis, message in [((1,) * 9, 0, "max_rank is 8"), ((2, 2), 2, "out of range")]:
        with pytest.raises(ValueError, match=message):
            form(data, data, axis)


@pytest.mark.parametrize("op", ["gather_elements", "scatter_elements", "gather", "gather_grad"])
def test_every_index_into_an_empty_axis_is_bad(op, target):
    spec = {"op": op, "shape": [0, 2], "dtype": "float32"}
    indices = np.zeros((1, 2) if "elements" in op else 1, np.int64)
    data, updates = np.zeros((0, 2), np.float32), np.ones((1, 2), np.float32)
    inputs = {"scatter_elements": (data, indices, updates), "gather_grad": (updates, indices)}
    with pytest.raises(IndexError):
        compiled(spec, target)(*inputs.get(op, (data, indices)))


def test_an_index_is_judged_at_its_full_width(target):
    kernel = compiled({"op": "gather", "rank": 1, "dtype": "int32"}, target)
    data, indices = np.array([7, 8], np.int32), np.array([2**32, 1, -(2**32) + 1, -(2**63)])
    assert kernel(data, indices, check=False).tolist() == [0, 8, 0, 0]
    assert kernel(data, indices[1:2]).tolist() == [8]  # the unchecked call left no flag behind
    with pytest.raises(IndexError):
        kernel(data, indices)
    assert kernel(data, indices[1:2]).tolist() == [8]


def test_an_integer_mean_floors_and_does_not_overflow(target):
    spec = {"op": "scatter_elements", "reduction": "mean", "rank": 1, "dtype": "int32"}
    data, updates = (
        np.array([-1, 2_000_000_000, 5], np.int32),
        np.array([-2, 2_000_000_000], np.int32),
    )
    assert compiled(spec, target)(data, np.arange(2), updates).tolist() == [-2, 2_000_000_000, 5]


def test_a_deterministic_scatter_is_parallel_with_linear_scratch(target):
    spec = {"op": "gather_elements_grad", "rank": 1, "deterministic": True, "dtype": "float32"}
    call = cases.select(planned(spec), compiled(spec, target), {"d0": 10**5, "i0": 10**7})
    assert max(launch.groups for launch in call.launches) >= min(call.units, 2)
    assert call.workspace_bytes <= 20 * (10**7 + 10**5)
