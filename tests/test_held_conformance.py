"""Random specs with the keys for tensors as runtimes hold them, on every target."""

import pytest

import opsmith
import strategies
import test_indexing
import test_reduce
import test_segments
import test_tuples
from harness import NATIVE, assert_conforms, compiled, drawn, planned, run_cli, write_spec
from opsmith.ops.quantised.formats import FORMATS
from strategies import FLOATS

WRITTEN = [name for name, each in FORMATS.items() if each.is_writable]


def apart(rng, shape, is_dense=False):
    """An output's strides: in any order and with gaps, or else named."""
    if not all(isinstance(n, int) for n in shape) or rng.random() < 0.3:
        last = [1] * (is_dense or rng.random() < 0.5)
        return [*(f"step{dim}" for dim in range(len(shape) - len(last))), *last][: len(shape)]
    strides, step = [0] * len(shape), 1 if is_dense else rng.choice([1, 1, 1, 2])
    order = rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.3 else range(len(shape))
    for dim in reversed(range(len(shape)) if is_dense else order):
        strides[dim], step = step, step * max(shape[dim], 1) + rng.choice([0, 3, 8])
    return strides


def with_out_view(rng, spec):
    if "max_rank" in spec or rng.random() < 0.4:
        return spec
    out = planned(spec).plan.signature.outputs[0]
    views = spec.get("views", {}) | {"out": apart(rng, out.dims, "quantised" in spec)}
    if spec["op"].startswith("scatter") and rng.random() < 0.7:
        views["data"] = views["out"]
    return spec | {"views": views}


def with_ignored(rng, spec):
    choices = [0, 2, *[-1, -100] * spec.get("index_dtype", "int").startswith("int")]
    return spec | ({"ignore_index": rng.choice(choices)} if rng.random() < 0.4 else {})


def with_batch(rng, spec):
    if "max_rank" in spec:
        return spec | {"batch_dims": 1, "max_rank": spec["max_rank"] + 1}
    batch = rng.randint(0, spec["axis"] % len(spec["shape"]))
    indices = [*spec["shape"][:batch], *spec["indices_shape"]]
    views = {name: view for name, view in spec.get("views", {}).items() if name != "indices"}
    if rng.random() < 0.4:
        views["indices"] = [rng.choice([0, f"along{dim}"]) for dim in range(len(indices))]
    return spec | {"batch_dims": batch, "indices_shape": indices, "views": views}


def indexing_spec(rng, op):
    spec = (test_tuples if "nd" in op else test_indexing).random_spec(rng, op)
    if op in ("gather", "scatter", "gather_grad"):
        spec = with_batch(rng, spec)
    if rng.random() < 0.7:
        key = "updates_dtype" if op.startswith("scatter") else "out_dtype"
        spec |= dict(zip(("dtype", key), rng.sample(FLOATS, 2), strict=True))
    if "scatter" in op or "grad" in op:
        spec["unique_indices"] = rng.random() < 0.4
    spec = with_ignored(rng, spec)
    return spec if op in ("scatter_nd", "gather_nd_grad") else with_out_view(rng, spec)


def rows_of(rng, name, rank):
    width = FORMATS[name].unit * rng.choice([1, 2, 3, *[20, 64, 131] * (FORMATS[name].unit < 32)])
    shape = [*strategies.extents(rng, rank - 1, 200), width]
    return {
        "quantised": name,
        "shape": strategies.partly_named(rng, shape, "n", rng.choice([0, 0.5, 1])),
        "dtype": rng.choice(FLOATS),
    }


def quantised_spec(rng, choice):
    (op, name), rank = choice.split(), rng.randint(2, 4)
    spec = strategies.common_keys(rng, op) | rows_of(rng, name, rank)
    indices = strategies.partly_named(rng, strategies.extents(rng, rng.randint(0, 2), 40), "m", 0.5)
    spec = with_batch(rng, spec | {"axis": rng.randrange(rank - 1), "indices_shape": indices})
    if op == "scatter":
        spec["unique_indices"] = rng.random() < 0.5
    if rng.random() < 0.3:
        spec["views"]["data"] = [*(f"bytes{dim}" for dim in range(rank - 1)), 1]
    return with_out_view(rng, with_ignored(rng, spec))


def segment_spec(rng, choice):
    op, _, name = choice.partition(" ")
    spec = test_segments.random_spec(rng, op)
    if name:
        spec.pop("views", None)
        spec |= rows_of(rng, name, rng.choice([2, 2, 3]))
    if op == "segment_reduce" and rng.random() < 0.6:
        spec |= dict(zip(("dtype", "out_dtype"), rng.sample(FLOATS, 2), strict=True))
    return spec if name and rng.random() < 0.5 else spec | {"indexed": True, "ignore_index": 0}


def reduce_spec(rng, name):
    spec = test_reduce.random_spec(rng, name)
    while "out" not in spec.get("views", {}):
        spec = with_out_view(rng, test_reduce.random_spec(rng, name))
    return spec


SLICES = ["gather", "scatter", "gather_grad"]
OTHERS = ["gather_elements", "scatter_elements", "gather_elements_grad", "gather_nd", "scatter_nd"]
SEGMENTS = ["segment_reduce", "segment_reduce_grad", "segment_weights_grad"]


@pytest.mark.parametrize(
    "spec",
    [
        *drawn(indexing_spec, SLICES, each=2),
        *drawn(indexing_spec, [*OTHERS, "gather_nd_grad"]),
        *drawn(quantised_spec, [f"gather {name}" for name in FORMATS]),
        *drawn(quantised_spec, [f"scatter {name}" for name in WRITTEN]),
        *drawn(segment_spec, SEGMENTS),
        *drawn(segment_spec, [f"segment_reduce {x}" for x in ("rowwise8", "rowwise4", "q5_1")]),
        *drawn(reduce_spec, ["sum", "argmax", "var"]),
    ],
)
def test_random_specs_conform(spec):
    assert_conforms(spec)


def test_a_native_tree_is_right_at_every_width(tmp_path):
    rows = {"rank": 2, "dtype": "float32", "index_width": 32}
    kernels = [
        rows | {"op": "gather", "quantised": "q5_1", "dtype": "float16"},
        rows | {"op": "gather", "quantised": "rowwise4"},
        rows | {"op": "gather", "out_dtype": "bfloat16"},
        rows | {"op": "scatter", "quantised": "q5_0", "unique_indices": True},
        rows | {"op": "scatter", "quantised": "q8_0", "unique_indices": True},
    ]
    spec = write_spec(tmp_path, *(keys | {"name": f"k{n}"} for n, keys in enumerate(kernels)))
    opsmith.generate(spec, tmp_path / "tree", "native", stubs="python")
    done = run_cli("validate", spec, "--tree", tmp_path / "tree", "--backend", "native", "--strict")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_buffer_that_a_native_kernel_does_not_need_raises_no_warning():
    keys = {"op": "segment_reduce", "reduction": "sum", "rank": 2, "dtype": "float32"}
    source = compiled(keys | {"quantised": "rowwise4", "index_width": 32}, NATIVE).source
    assert "[[maybe_unused]] int *__restrict bad_index" in source
