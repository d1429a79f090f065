import tracemalloc

import numpy as np
import pytest

import opsmith
import strategies
from harness import TARGETS, assert_conforms, compiled, drawn, planned
from opsmith.ops.pool import FAMILY
from opsmith.validate import cases
from opsmith.validate.calls import check_call
from strategies import FLOATS, INTEGERS, POST_OPS

OPS = list(FAMILY.keys)


def laid_out(layout, batch, channels, spatial):
    if layout in ("nchw", "nhwc"):
        return [batch, channels, *spatial] if layout == "nchw" else [batch, *spatial, channels]
    return [batch, channels // 8 % 3 + 1, *spatial, int(layout[4:-1])]


def random_spec(rng, op):
    spatial, spec = strategies.window(rng)
    spec["ceil_mode"] = rng.random() < 0.4
    if rng.random() < 0.3:
        spec = {"output_shape": rng.choice([[1], [rng.choice([1, 2, 3, 7, "o"]) for _ in spatial]])}
    layout = rng.choice(["nchw", "nchw", "nchw", "nhwc", "nhwc", "nchw8c", "nchw16c"])
    shape = laid_out(layout, rng.choice([1, 2]), rng.choice([1, 3, 8, 20]), spatial)
    spec |= {
        "layout": layout,
        "shape": strategies.partly_named(rng, shape, "n", rng.choice([0, 0, 0.5, 1])),
    }
    spec["dtype"] = rng.choice(FLOATS * 3 + INTEGERS * (op == "max_pool"))
    if op == "max_pool":
        spec |= rng.choice(
            [{}, {}, {"indices": "plane"}, {"indices": "flat", "storage_order": rng.randrange(2)}]
        )
    elif op.startswith("lp"):
        spec["p"] = rng.choice([1, 2, 3, 1.5])
    elif "avg" in op:
        spec["count_include_pad"] = rng.random() < 0.5
    if "grad" not in op and spec["dtype"] in FLOATS and rng.random() < 0.4:
        spec["post_ops"] = rng.sample(POST_OPS, rng.randint(1, 3))
    return strategies.common_keys(rng, op) | spec


@pytest.mark.parametrize("spec", drawn(random_spec, OPS, each=2))
def test_random_specs_conform(spec):
    assert_conforms(spec)


@pytest.mark.parametrize(
    ("op", "layout", "taps", "on_gpu"),
    [
        ("max_pool", "nchw", 65, "points_i32"),
        ("avg_pool", "nhwc", 64, "points_i32"),
        ("avg_pool", "nhwc", 65, "sliding_i32"),
    ],
)
def test_long_windows_take_the_sharing_schedules(op, layout, taps, on_gpu):
    spec = {
        "op": op,
        "layout": layout,
        "kernel_shape": [2, taps],
        "pads": [0, 18],
        "dtype": "float32",
    }
    results = assert_conforms(spec | {"shape": laid_out(layout, 1, 3, [3, 4500])})
    wanted = {"cpu": ["long_rows_i32"], "gpu": [on_gpu]}
    assert [result.reached for result in results] == [wanted[x.schedule] for x in TARGETS]


@pytest.mark.parametrize(
    ("shape", "taps"),
    [
        ([2, 4, 600, 13], 2),
        ([2, 4, 600, 3], 2),
        (["n", "w", "c"], "k"),
        ([1, 2, 3, 4, 8], [2, 3, 1]),
    ],
)
def test_the_gradient_of_abutting_windows_is_repeated(shape, taps):
    spec = {"op": "avg_pool_grad", "layout": "nhwc", "shape": shape, "dtype": "bfloat16"}
    results = assert_conforms(spec | {"kernel_shape": taps, "strides": taps, "index_width": 32})
    assert "repeats_i32" in results[0].reached


@pytest.mark.parametrize(("size", "windows"), [(50, 17), (500, 7), (5000, 70), (5000, 3001)])
def test_an_adaptive_gradient_with_short_or_long_windows(size, windows):
    spec = {"op": "avg_pool_grad", "shape": [1, 2, 5, size], "dtype": "float32"}
    results = assert_conforms(spec | {"output_shape": [3, windows]})
    assert results[0].reached == ["lookups_i32"]


@pytest.mark.parametrize("keys", [{"pads": 1}, {"pads": 4}, {"pads": 2, "dilations": 3}])
def test_a_window_of_lowest_values_points_inside_the_input(keys, target):
    x = np.full((1, 2, 9, 5), -np.inf, np.float32)
    spec = {"op": "max_pool", "shape": x.shape, "kernel_shape": 3, "dtype": "float32"} | keys
    kernel = compiled(spec | {"indices": "plane"}, target)
    step, pad = keys.get("dilations", 1), keys["pads"]
    rows, columns = (
        [
            next((n for n in range(start, start + 3 * step, step) if 0 <= n < size), None)
            for start in range(-pad, size + pad - 2 * step)
        ]
        for size in x.shape[2:]
    )
    wanted = [[-1 if None in (y, n) else y * 5 + n for n in columns] for y in rows]
    assert kernel(x)[1][0, 1].tolist() == wanted


@pytest.mark.parametrize("op", ["avg_pool", "avg_pool_grad"])
@pytest.mark.parametrize(
    "keys",
    [
        {"shape": [1, 2, 9, 40], "kernel_shape": 3, "pads": 1, "ceil_mode": True, "divisor": 5},
        {"shape": [2, 3, 20], "kernel_shape": 20, "divisor": "d"},
        {"rank": 3, "layout": "nhwc", "kernel_shape": "k", "strides": "s", "divisor": "d"},
    ],
)
def test_a_divisor_replaces_each_windows_count(op, keys):
    assert_conforms({"op": op, "dtype": "float16", "index_width": 32} | keys)


@pytest.mark.parametrize(
    ("rows", "value", "keys"),
    [
        (2**25, 1, {}),
        (2**20, 0.1, {}),
        (2**20, 0.1, {"layout": "nhwc"}),
        (2**20, 0.1, {"kernel_shape": None, "output_shape": [1, 2]}),
        (2**20, 0.1, {"op": "lp_pool", "p": 1}),
    ],
)
def test_a_tall_window_keeps_its_accuracy(rows, value, keys, target):
    shape = laid_out(keys.get("layout", "nchw"), 1, 1, [rows, 2])
    spec = {"op": "avg_pool", "shape": shape, "kernel_shape": [rows, 1], "dtype": "float32"} | keys
    got = compiled(spec, target)(np.full(shape, value, np.float32))
    np.testing.assert_allclose(got, value * (rows if "p" in keys else 1), rtol=3e-7)


def test_many_windows_over_one_point_keep_their_accuracy(target):
    size = 2**13
    spec = {"shape": [1, 1, 1], "kernel_shape": size, "pads": size - 1, "dtype": "float32"}
    grad = np.full((1, 1, size), 0.1, np.float32)
    for op, more in (("avg_pool_grad", []), ("max_pool_grad", [np.zeros(grad.shape, np.int64)])):
        got = compiled(spec | {"op": op}, target)(grad, *more)
        np.testing.assert_allclose(got, 0.1 * size, rtol=3e-7)


def test_the_oracle_holds_few_windows_at_a_time():
    spec = {"op": "max_pool", "shape": [1, 1, 200, 200], "kernel_shape": 51, "dtype": "float32"}
    item = planned(spec)
    inputs = cases.make_inputs(item, cases.Case({}))
    tracemalloc.start()
    item.family.oracle.reference(item.keys, inputs, {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150 * 150 * 51 * 51 * 4


def test_all_layouts_agree(target):
    rng = np.random.default_rng(0)
    x, bias = (
        rng.integers(-3, 3, (2, 16, 9, 11)).astype(np.float32),
        np.arange(16, dtype=np.float32),
    )
    spec = {
        "op": "max_pool",
        "kernel_shape": 3,
        "strides": 2,
        "pads": 1,
        "indices": "flat",
        "dtype": "float32",
    }
    spec["post_ops"] = [{"kind": "add", "operand": "channel"}]
    moves = {
        "nchw": lambda a: a,
        "nhwc": lambda a: np.moveaxis(a, 1, -1),
        "nchw8c": lambda a: np.moveaxis(a.reshape(2, 2, 8, *a.shape[2:]), 2, -1),
        "nchw16c": lambda a: np.moveaxis(a.reshape(2, 1, 16, *a.shape[2:]), 2, -1),
    }
    results = {
        name: compiled(spec | {"layout": name, "shape": move(x).shape}, target)(move(x), bias)
        for name, move in moves.items()
    }
    for name, move in moves.items():
        for got, want in zip(results[name], results["nchw"], strict=True):
            np.testing.assert_array_equal(got, move(want))


@pytest.mark.parametrize(
    ("function", "keys", "arguments"),
    [
        (
            "max_pool2d",
            {"kernel_shape": 3, "strides": 2, "pads": 1, "dilations": 2, "ceil_mode": True},
            (3, 2, 1, 2, True),
        ),
        (
            "avg_pool3d",
            {
                "kernel_shape": 3,
                "strides": 2,
                "pads": 1,
                "ceil_mode": True,
                "count_include_pad": True,
            },
            (3, 2, 1, True, True),
        ),
        ("avg_pool1d", {"kernel_shape": 4, "pads": 2}, (4, 1, 2, False, False)),
        ("adaptive_avg_pool2d", {"output_shape": [4, 13]}, ((4, 13),)),
        ("adaptive_max_pool3d", {"output_shape": 3}, (3,)),
    ],
)
def test_gradients_match_autograd(function, keys, arguments, target):
    import torch

    x = torch.randn(
        2, 3, *[10, 11, 8][: int(function[-2])], dtype=torch.float64, requires_grad=True
    )
    y = getattr(torch.nn.functional, function)(x, *arguments)
    grad = torch.randn_like(y)
    y.backward(grad)
    op, spec = (
        "max_pool" if "max" in function else "avg_pool",
        keys | {"shape": x.shape, "dtype": "float64"},
    )
    if op == "max_pool":
        got, *indices = compiled(spec | {"op": op, "indices": "plane"}, target)(x.detach().numpy())
    else:
        got, indices = compiled(spec | {"op": op}, target)(x.detach().numpy()), []
    np.testing.assert_allclose(got, y.detach().numpy(), atol=1e-14)
    got = compiled(spec | {"op": f"{op}_grad"}, target)(grad.numpy(), *indices)
    np.testing.assert_allclose(got, x.grad.numpy(), atol=1e-14)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_the_lp_gradient_is_the_slope_and_zero_where_the_norm_is(layout, target):
    spec = {
        "layout": layout,
        "shape": laid_out(layout, 1, 9, [6]),
        "kernel_shape": 2,
        "p": 3,
        "dtype": "float64",
    }
    forward, backward = (compiled(spec | {"op": op}, target) for op in ("lp_pool", "lp_pool_grad"))
    x, nudge = np.random.default_rng(0).standard_normal((2, *spec["shape"]))
    pooled = forward(x)
    slope = (forward(x + 1e-6 * nudge) - forward(x - 1e-6 * nudge)).sum() / 2e-6
    assert (backward(np.ones_like(pooled), x, pooled) * nudge).sum() == pytest.approx(slope)
    assert not backward(np.ones_like(pooled), 0 * x, 0 * pooled).any()


def test_a_zero_does_not_spoil_the_powers_beside_it(target):
    spec = {"op": "lp_pool", "shape": [1, 1, 64], "kernel_shape": 1, "p": 3, "dtype": "float64"}
    x = np.resize([0.0, 2, 0, 0, 700, 0, 0.5], spec["shape"])
    np.testing.assert_allclose(compiled(spec, target)(x), x, rtol=1e-14)


def test_a_wild_index_touches_no_other_memory(target):
    kernel = compiled(
        {"op": "max_pool_grad", "shape": [1, 2, 4], "kernel_shape": 2, "dtype": "float32"}, target
    )
    got = kernel(
        np.ones((1, 2, 3), np.float32), np.array([[[4, 2**40 + 1, -(2**63)], [-1, 1, -1]]])
    )
    assert got[0, 1].tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("units", [1, 3, 7, 64, 1000])
def test_scratch_follows_the_core_count(units, target):
    spec = {
        "op": "avg_pool",
        "shape": [1, 700, 800, 9],
        "layout": "nhwc",
        "output_shape": 1,
        "dtype": "float32",
    }
    item, kernel, case = planned(spec), compiled(spec, target), cases.Case({})
    inputs = cases.make_inputs(item, case)
    kernel.pretend(units=units)
    assert 0 < kernel.plan([spec["shape"]]).workspace_bytes < inputs[0].nbytes // 100
    check_call(item, kernel, case, inputs, item.family.oracle.reference(item.keys, inputs, {}))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"output_shape": 1}, "'output_shape': it conflicts with kernel_shape"),
        ({"kernel_shape": None, "output_shape": 1, "strides": 2}, "conflicts with strides"),
        ({"kernel_shape": None}, "output_shape"),
        ({"auto_pad": "valid", "pads": 1}, "'pads'.*auto_pad"),
        ({"layout": "nchw8c"}, "nchw8c.*must be 8, not 4"),
        ({"op": "avg_pool", "dtype": "int8"}, "floats only"),
        ({"dtype": "int8", "post_ops": [{"kind": "relu"}]}, "'post_ops'"),
        ({"post_ops": [{"kind": "add"}]}, "operand"),
        ({"post_ops": [{"kind": "clip", "low": 0}]}, "min, max"),
    ],
)
def test_bad_specs(keys, message):
    with pytest.raises(opsmith.SpecError, match=message):
        planned(
            {"op": "max_pool", "shape": [1, 1, 4, 4], "kernel_shape": 2, "dtype": "float32"} | keys
        )
