import numpy as np
import pytest

import opsmith
import strategies
from harness import assert_conforms, compiled, drawn, planned
from strategies import FLOATS, INTEGERS, SIZE_CLASSES


def random_spec(rng, op):
    dtypes = FLOATS * 2 + INTEGERS + [*SIZE_CLASSES, "bool"] * (op == "im2col")
    spatial, window = strategies.window(rng)
    shape = [rng.choice([1, 2]), rng.choice([1, 3]), *spatial]
    shape = strategies.partly_named(rng, shape, "n", rng.choice([0, 0, 0.5, 1]))
    return strategies.common_keys(rng, op) | window | {"shape": shape, "dtype": rng.choice(dtypes)}


@pytest.mark.parametrize("spec", drawn(random_spec, ["col2im", "im2col"], each=3))
def test_random_specs_conform(spec):
    assert_conforms(spec, cases_per_variant=3)


WINDOW = {
    "kernel_shape": ["kh", "kw"],
    "strides": ["sh", "sw"],
    "dilations": ["dh", "dw"],
    "pads": list("tlbr"),
}
RUN_TIME = {"shape": ["n", "c", "h", "w"], "dtype": "int64", "index_width": 32, **WINDOW}


def test_col2im_is_the_adjoint_of_im2col(target):
    unfold, fold = (compiled(RUN_TIME | {"op": op}, target) for op in ("im2col", "col2im"))
    rng = np.random.default_rng(0)
    for _ in range(40):
        window = {
            name: rng.integers(len(name) - 1, 5) for names in WINDOW.values() for name in names
        }
        image = rng.integers(-99, 99, (2, 3, *rng.integers(13, 40, 2)))
        columns = unfold(image, **window)
        other = rng.integers(-99, 99, columns.shape)
        folded = fold(other, h=image.shape[2], w=image.shape[3], **window)
        assert (columns * other).sum() == (image * folded).sum(), window


@pytest.mark.parametrize(
    "window",
    [
        {"shape": [2, 1, 9000], "kernel_shape": 1024, "strides": 256},
        {"shape": [1, 2, 20000], "kernel_shape": 3, "strides": 5000, "pads": 1},
    ],
)
def test_large_windows_stay_small_in_source(window, target):
    spec = {"op": "col2im", "dtype": "float32", **window}
    call = compiled(spec, target)
    assert len(call.source.splitlines()) < 200
    if target.schedule == "cpu":
        assert_conforms(spec)


def test_errors_show_the_expected_shape(target):
    kernel = compiled(RUN_TIME | {"op": "col2im"}, target)
    window = {"kh": 2, "kw": 2, "sh": 1, "sw": 1, "dh": 1, "dw": 1, "h": 3, "w": 4} | dict.fromkeys(
        "tlbr", 0
    )
    assert kernel.plan([(1, 8, 6)], window).workspace_bytes == 0
    with pytest.raises(ValueError, match=r"shape \[1, 8, 6\], not \[1, 9, 5\]"):
        kernel.plan([(1, 9, 5)], window)
    with pytest.raises(ValueError, match="spans 5, which is larger than the padded width of 4"):
        kernel.plan([(1, 8, 6)], window | {"kw": 5})
    with pytest.raises(ValueError, match="sh must be at least 1"):
        kernel.plan([(1, 8, 6)], window | {"sh": 0})
    with pytest.raises(ValueError, match="kw must be at least 1"):
        kernel.plan([(1, 8, 6)], window | {"kw": 0})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kernel_shape": [5, 1]}, "padded height of 4"),
        ({"kernel_shape": [1, 1, 1]}, "2 spatial dims"),
        ({"pads": [1, 1, 1]}, "all beginnings"),
        ({"pads": 1, "auto_pad": "SAME_UPPER"}, "auto_pad"),
        ({"shape": [1, 1, 0, 4], "pads": 2}, "height is 0"),
        ({"shape": [1, 1]}, "1 to 3"),
        ({"strides": 0}, "at least 1"),
        ({"dtype": "b4"}, "size class"),
    ],
)
def test_bad_specs(keys, message):
    with pytest.raises(opsmith.SpecError, match=message):
        planned(
            {"op": "col2im", "shape": [1, 1, 4, 4], "kernel_shape": 2, "dtype": "float32"} | keys
        )
