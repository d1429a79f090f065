import numpy as np
import pytest

import opsmith
import strategies
from harness import EMULATOR, assert_conforms, compiled, drawn, planned
from opsmith.ops.reduce.reductions import REDUCTIONS
from strategies import FLOATS, INTEGERS


def random_spec(rng, name):
    spec = strategies.common_keys(rng, "reduce") | {
        "reduction": name,
        "keepdims": rng.random() < 0.5,
    }
    others = [] if REDUCTIONS[name].floats_only else INTEGERS + ["bool"] * (name in ("min", "max"))
    spec["dtype"] = rng.choice(FLOATS * 2 + others)
    if name.startswith("arg"):
        spec["select_last_index"] = rng.random() < 0.5
    if name in ("var", "std"):
        spec["correction"] = rng.choice([0, 1, 3])
    if rng.random() < 0.15:
        axes = rng.choice(["axes", "axes", None, [-1], [0, -1], []])
        return spec | {
            "max_rank": rng.randint(2, 7),
            "axes": axes,
            "index_width": rng.choice([32, 64]),
        }
    shape = strategies.extents(rng, rng.choice([0, 1, 2, 2, 2, 3, 3, 4, 5]), 700000)
    shape = [max(n, name.startswith("arg")) for n in shape]
    if rng.random() < 0.2:
        spec["views"] = {"x": strategies.strides_of(rng, shape)}
    axes = [dim - rng.choice([0, len(shape)]) for dim in range(len(shape)) if rng.random() < 0.5]
    return spec | {
        "shape": strategies.partly_named(rng, map(int, shape), "n", rng.choice([0, 0, 0.5, 1])),
        "axes": axes,
    }


@pytest.mark.parametrize("spec", drawn(random_spec, REDUCTIONS))
def test_random_specs_conform(spec):
    assert_conforms(spec)


ANY_RANK = {
    "op": "reduce",
    "reduction": "argmax",
    "max_rank": 5,
    "axes": "axes",
    "dtype": "int32",
    "index_width": 32,
}


@pytest.mark.parametrize("axes", [None, [], [0], [-1]], ids=str)
def test_baked_axes_of_any_rank_leave_no_kernel_idle(axes):
    assert_conforms(ANY_RANK | {"reduction": "sum", "axes": axes}, cases_per_variant=1)


@pytest.mark.parametrize(("shape", "axes"), [((4096,), [0]), ((6, 64), [1]), ((3, 5, 64), [0, 2])])
def test_any_rank_loads_whole_packs_on_a_gpu(shape, axes):
    assert compiled(ANY_RANK, EMULATOR).plan([shape], {"axes": axes}).variant == "packs_last_i32"


def test_rows_of_an_odd_length_load_packs_on_a_gpu():
    call = compiled(ANY_RANK, EMULATOR).plan([(256, 50257)], {"axes": [1]})
    assert call.variant == "packs_last_i32"


def test_sizes_around_every_threshold(target):
    """With many ties, so that an input that is skipped or misplaced changes an index."""
    kernel, rng = compiled(ANY_RANK, target), np.random.default_rng(0)
    near = [n + step for n in (8, 16, 32, 64, 256, 1024, 4096) for step in (-1, 0, 1)]
    shapes = [(a, b) for a in near for b in (1, 3, 7, 8, 9, 17, 33)] + [
        (2**19 + step, 1) for step in (-1, 0, 1)
    ]
    for shape in [*shapes, (2**14 + 1, 3), (2100, 257)]:
        x = rng.integers(0, shape[0], shape, np.int32)
        for array in (x, x.T):
            for axis in (0, 1):
                assert (kernel(array, axes=[axis]) == array.argmax(axis, keepdims=True)).all(), (
                    shape,
                    axis,
                )


@pytest.mark.parametrize(
    ("shape", "axes", "message"),
    [((2, 3), [1, -1], "repeats"), ((2, 3), [2], "out of range"), ((2, 0), [1], "of nothing")],
)
def test_bad_run_time_axes(shape, axes, message, target):
    with pytest.raises(ValueError, match=message):
        compiled(ANY_RANK, target).plan([shape], {"axes": axes})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"axes": [0, -2]}, "repeated"),
        ({"axes": [2]}, "out of range"),
        ({"reduction": "l2", "dtype": "int32"}, "floats only"),
        ({"reduction": "argmin", "shape": [3, 0]}, "of nothing"),
        ({"coalesce": [[0, 1]], "axes": [0]}, "cannot merge"),
        ({"correction": 1}, "var and std"),
    ],
)
def test_bad_specs(keys, message):
    with pytest.raises(opsmith.SpecError, match=message):
        planned({"op": "reduce", "reduction": "sum", "shape": [3, 4], "dtype": "float32"} | keys)


@pytest.mark.parametrize("axis", [0, 1])
def test_long_and_awkward_sums_stay_accurate(axis, target):
    def reduced(name, x):
        spec = {
            "op": "reduce",
            "reduction": name,
            "rank": 2,
            "axes": [axis],
            "dtype": "float32",
            "index_width": 32,
        }
        return compiled(spec, target)(np.moveaxis(x.astype(np.float32), 0, axis)).ravel()

    np.testing.assert_allclose(
        reduced("mean", np.full((2**20, 9), 0.1)), np.float32(0.1), rtol=5e-7
    )
    far = (1e6 + np.random.default_rng(0).standard_normal((2**16, 9))).astype(np.float32)
    np.testing.assert_allclose(reduced("var", far), far.astype(np.float64).var(0), rtol=1e-5)
    ramp = np.linspace(0, 4, 2**20, dtype=np.float32)[:, None] * np.ones(9)
    np.testing.assert_allclose(reduced("var", ramp), ramp.var(0), rtol=2e-6)
    np.testing.assert_allclose(reduced("log_sum_exp", ramp), np.log(np.exp(ramp).sum(0)), rtol=3e-7)
    edges = np.array([[3e38, -np.inf, np.inf, -1e30, np.nan]] * 40)
    np.testing.assert_allclose(reduced("log_sum_exp", edges), edges[0])


def test_one_output_uses_every_core_and_little_scratch(target):
    kernel = compiled({"op": "reduce", "reduction": "sum", "rank": 1, "dtype": "float32"}, target)
    call = kernel.plan([(2**28,)])
    assert call.launches[0].groups >= call.units
    assert call.workspace_bytes <= 2**16


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_run_time_variance_spills_on_no_architecture(dtype, tmp_path):
    spec = {"name": "k", "op": "reduce", "reduction": "var", "rank": 4, "axes": [0, 2, 3]}
    opsmith.generate({"kernel": [spec | {"dtype": dtype, "index_width": 32}]}, tmp_path, "cuda")
    assert {item.problem for item in opsmith.build(tmp_path, "cuda")} == {None}
