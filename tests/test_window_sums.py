"""Long sums of equal terms, whose rounding errors do not cancel, in each window op's variants."""

import numpy as np
import pytest

import opsmith
from harness import TARGETS, WEBGPU, compiled, planned
from opsmith.validate import cases, quality

# One target for each schedule. The conformance tests run the same templates on the others.
ONE_OF_EACH = list({target.schedule: target for target in TARGETS}.values())
ONE_OF_EACH += [WEBGPU] * (WEBGPU in TARGETS[1:])  # whose compilers regroup sums


def conv(shape, weights_shape, **keys):
    return {"op": "conv", "shape": shape, "weights_shape": weights_shape, **keys}


def transposed(shape, weights_shape, **keys):
    return conv(shape, weights_shape, op="conv_transpose", **keys)


def fold(shape, kernel_shape, **keys):
    return {"op": "col2im", "shape": shape, "kernel_shape": kernel_shape, **keys}


# A spec, the terms of its longest sum, and the variants that it takes on cpu and on gpu.
FORMS = {
    "channels": (conv([1, 2048, 3, 20], [5, 2048, 3, 3]), 18432, "tiles", "tiles"),
    "many blocks": (conv([1, 400000, 9], [1, 400000, 1]), 400000, "tiles", "pointwise"),
    "one window": (conv([1, 90000, 1], [1, 90000, 1]), 90000, "dots", "pointwise"),
    "uneven steps of long rows": (conv([1, 41, 1020], [3, 41, 1000]), 41000, "tiles", "tiles"),
    "taps beyond any tile": (conv([1, 2, 50003], [2, 2, 50000]), 10**5, "points", "points"),
    "depthwise": (conv([1, 2, 9, 3020], [2, 1, 5, 3000], group=2), 15000, "depthwise", "depthwise"),
    "a large square": (conv([1, 1, 101, 120], [1, 1, 100, 100]), 10**4, "tiles", "depthwise"),
    "transposed channels": (
        transposed([1, 20000, 2, 2], [20000, 3, 4, 3], strides=2),
        80000,
        "phases",
        "phases",
    ),
    "transposed rows": (transposed([1, 9, 600], [9, 2, 1200], strides=2), 5400, "phases", "phases"),
    "transposed taps": (transposed([1, 1, 3000], [1, 1, 3000]), 3000, "stamps", "depthwise"),
    "transposed short rows": (
        transposed([1, 9000, 2], [9000, 2, 40]),
        18000,
        "stamps",
        "phases",
    ),
    "transposed taps apart": (
        transposed([1, 1, 6000], [1, 1, 3000], dilations=2),
        3000,
        "points",
        "depthwise",
    ),
    "col2im along a row": (fold([1, 1, 3999], [2000]), 2000, "rows", "points"),
    "col2im down": (fold([1, 1, 1999, 5], [1000, 3], strides=[1, 2]), 2000, "rows", "points"),
    "col2im by phase": (fold([1, 1, 22392], [11200], strides=8), 1400, "rows", "phases"),
}


def longest_sum(spec, baked, target, first=0.1):
    """Of terms that are all 0.1 but for the first input, and the variant that made it."""
    shapes = [cases.shape_of(x, {}) for x in planned(baked).plan.signature.inputs]
    inputs = [np.full(x, value, spec["dtype"]) for x, value in zip(shapes, (0.1, 1), strict=False)]
    inputs[0].flat[0] = first
    kernel = compiled(spec | {"index_width": 32}, target)
    return kernel(*inputs).max(), kernel.plan(shapes).variant.removesuffix("_i32")


@pytest.mark.parametrize("where", ONE_OF_EACH, ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_a_long_sum_keeps_its_accuracy_and_its_infinities(form, where):
    keys, terms, cpu, gpu = FORMS[form]
    spec = keys | {"dtype": "float32"}
    got, variant = longest_sum(spec, spec, where)
    assert variant == (cpu if where.schedule == "cpu" else gpu) or where == WEBGPU
    assert got == pytest.approx(terms * 0.1, rel=6e-6)
    assert longest_sum(spec, spec, where, np.inf)[0] == np.inf


@pytest.mark.parametrize("where", ONE_OF_EACH, ids=str)
@pytest.mark.parametrize(("op", "dtype"), [("conv", "float32"), ("conv_transpose", "float64")])
def test_run_time_extents(op, dtype, where):
    spec = conv(["n", "c", "w"], ["a", "b", "k"], op=op, dtype=dtype)
    calls = [(40000, 1, 9), (12000, 3, 12), (9, 700, 720), (2, 2500, 2500), (5, 3, 12)]
    for channels, taps, width in calls:
        weights = [1, channels, taps] if op == "conv" else [channels, 1, taps]
        baked = conv([1, channels, width], weights, op=op, dtype=dtype)
        got, _ = longest_sum(spec, baked, where)
        assert abs(got / (channels * taps * 0.1) - 1) < 52 * np.finfo(dtype).eps, baked


@pytest.mark.parametrize("where", ONE_OF_EACH, ids=str)
@pytest.mark.parametrize(
    ("keys", "want"),
    [
        ({"shape": [1, 1, 5999], "kernel_shape": 3000}, 0.1),
        ({"shape": [1, 1, 1, 1], "output_shape": [300, 300]}, 9000),
    ],
    ids=["sliding", "adaptive"],
)
def test_an_averages_gradient_keeps_its_accuracy(keys, want, where):
    spec = keys | {"op": "avg_pool_grad", "dtype": "float32"}
    assert longest_sum(spec, spec, where)[0] == pytest.approx(want, rel=1e-6)


def test_settled_sums_leave_a_gpu_enough_registers(tmp_path):
    steps = {"strides": ["s", "t", "u"], "dilations": ["e", "f", "g"], "pads": 1}
    specs = [
        conv([1, 256, 65, 65], [64, 256, 3, 3], dilations=12, pads=12),
        conv([1, 200, 14, 14], [512, 200, 3, 3], strides=2, pads=1),
        conv(["n", "c", "h", "w"], ["m", "c", 3, 3], pads=1),
        conv(["n", "c", "h", "w"], ["m", "c", 7, 7], strides=2, pads=3),
        transposed(["n", 256, 65, 65], [256, 100, 3, 3], strides=2, pads=1, bias=True),
        transposed(["n", "c", "d", "h", "w"], ["c", "m", "i", "j", "k"], group="groups", **steps),
    ]
    kernels = [
        spec | {"name": f"k{n}", "dtype": "float32", "index_width": 32}
        for n, spec in enumerate(specs)
    ]
    opsmith.generate({"kernel": kernels}, tmp_path, "cuda")
    found = quality.report(tmp_path, {})
    assert len(found) >= len(specs)
    assert [item.symbol for item in found if item.usage.spilled_bytes] == []
    # The report is of one architecture. A build fails on a spill in any.
    assert [item for item in opsmith.build(tmp_path, "cuda") if item.problem] == []
