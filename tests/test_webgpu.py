"""What is WebGPU's own: its refusals, its WGSL, and the binding rules through Python."""

import json
import re

import numpy as np
import pytest

import opsmith
from harness import NATIVE, TARGETS, WEBGPU, compiled, run_cli, wgsl, write_spec
from opsmith.errors import SpecError
from opsmith.validate import validate

pytestmark = pytest.mark.skipif(WEBGPU not in TARGETS, reason="there is no WebGPU adapter")
GATHER = {"op": "gather", "rank": 2, "dtype": "float32"}
SUM = {"op": "reduce", "reduction": "sum", "rank": 2, "axes": [1], "dtype": "float32"}
MEAN = {"op": "scatter_elements", "rank": 1, "reduction": "mean", "dtype": "float16"}
TABLE = np.arange(24, dtype=np.float32).reshape(6, 4)


def in_one_buffer(kernel, arrays, step):
    memory = np.zeros(step * len(arrays), np.uint8)
    for n, array in enumerate(arrays):
        memory[n * step :][: array.nbytes] = array.reshape(-1).view(np.uint8)
    buffer = kernel.to_device(memory).buffer
    return [kernel.wrap(buffer, x.shape, x.dtype, n * step) for n, x in enumerate(arrays)]


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        (GATHER | {"dtype": "float64"}, "float64"),
        (SUM | {"dtype": "int64"}, "arithmetic on 64-bit integers"),
        (GATHER | {"index_width": 64}, "64-bit offsets"),
        ({"op": "gather", "shape": [2**16, 2**16], "dtype": "b4"}, "64-bit offsets"),
        (GATHER | {"name": "__rows"}, "two underscores"),
        (GATHER | {"ignore_index": -(2**40)}, "ignore_index"),
    ],
)
def test_what_it_cannot_serve_is_refused_with_the_reason(spec, why, tmp_path):
    with pytest.raises(SpecError, match=f"WebGPU cannot serve .*{why}"):
        opsmith.generate(spec, tmp_path / "tree", "webgpu")
    assert not (tmp_path / "tree").exists()


def test_validate_calls_a_refused_kernel_unsupported():
    (result,) = validate(GATHER | {"dtype": "float64"}, "webgpu")
    assert (result.status, "float64" in result.unsupported) == ("unsupported", True)


def test_it_is_taken_only_by_name_and_software_is_never_called_a_gpu(tmp_path):
    assert not hasattr(opsmith.compile(GATHER), "adapter")
    opsmith.generate(GATHER, tmp_path)
    assert not (tmp_path / "webgpu").exists()
    kernel = opsmith.compile(GATHER, "webgpu")
    assert ("software" in kernel.device_name) == (kernel.adapter.info["adapter_type"] == "CPU")
    assert ("GPU" in kernel.device_name) != ("software" in kernel.device_name)
    assert kernel.device_name in run_cli("devices", COLUMNS="200").stdout


@pytest.mark.parametrize("index", [2**32, 2**32 + 1, -(2**32), -(2**31) - 1, 2**63 - 1])
def test_an_index_beyond_32_bits_is_a_bad_one(index):
    with pytest.raises(IndexError, match=f"is {index}"):
        compiled(GATHER, WEBGPU)(TABLE, np.array([0, index]))


def test_64_bit_integers_move_whole_and_a_mean_of_32_bit_ones_is_exact():
    big = np.array([[2**62 + 1, -3], [-(2**40), 2**33]])
    assert (
        compiled(GATHER | {"dtype": "int64"}, WEBGPU)(big, np.array([1, 0])).tolist()
        == big[::-1].tolist()
    )
    values = np.int32([[2**31 - 1] * 5000, [-(2**31)] * 4999 + [7]])
    means = compiled(SUM | {"reduction": "mean", "dtype": "int32"}, WEBGPU)(values)
    assert means.ravel().tolist() == [2**31 - 1, -((2**31 * 4999 - 7) // 5000)]


@pytest.mark.parametrize(
    "text",
    [
        "x * (x > 0)",
        "x - x",
        "x / x",
        "x * 0",
        "0 / x",
        "x / 0",
        "x // 0",
        "(x + 1e10) - 1e10",
        "(x * 2) / (x * 2)",
    ],
)
def test_fast_math_leaves_an_expression_as_it_is_written(text):
    spec = SUM | {"reduction": "max", "axes": [], "map": text}
    x = np.float32([[1, -2.5, 0, np.nan, np.inf, -np.inf]])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(compiled(spec, WEBGPU)(x), eval(text))


@pytest.mark.parametrize("signed", ["int", "uint"])
@pytest.mark.parametrize(
    "keys",
    [{"reduction": x} for x in ("min", "max", "l1", "prod")] + [{"finish": "r % n - r // 7"}],
)
def test_32_bit_inputs_reduce_to_64_bits(signed, keys):
    spec = SUM | {"dtype": f"{signed}32", "out_dtype": f"{signed}64"} | keys
    x = np.random.default_rng(0).integers(-(2**31), 2**31, (3, 500)).astype(f"{signed}32") | 1
    np.testing.assert_array_equal(compiled(spec, WEBGPU)(x), compiled(spec, NATIVE)(x))


def test_wide_rows_move_as_vectors_and_an_owned_word_takes_no_atomic():
    source = wgsl({"op": "gather", "shape": ["rows", 64], "dtype": "float16"})
    packs, singles = re.findall(r"^fn gather_\w+\(.*?^}", source, re.DOTALL | re.MULTILINE)
    assert "out_packs: array<vec4u>" in source
    assert "out_packs[" in packs and "write_out" not in packs
    assert "write_out(" in singles and "out_atomic: array<atomic<u32>>" in source


def test_the_templates_names_and_comments_are_kept():
    source = wgsl(SUM)
    assert "// Each thread summarises a few loads at a time, and then its team merges." in source
    assert re.search(r"for \(var task = group_id; task < sizes\.\w+;", source)


def test_tensors_may_share_a_buffer_with_the_output():
    kernel, indices = compiled(GATHER, WEBGPU), np.array([5, 0, 2])
    *inputs, out = in_one_buffer(kernel, [TABLE, indices, TABLE[:3]], 256)
    np.testing.assert_array_equal(kernel(*inputs, out=out).get(), TABLE[indices])
    *inputs, out = in_one_buffer(kernel, [TABLE, indices, TABLE[:3]], 128)
    with pytest.raises(ValueError, match=r"cannot bind both .* multiple of 256"):
        kernel(*inputs, out=out)
    np.testing.assert_array_equal(kernel(*inputs).get(), TABLE[indices])  # inputs may be neighbours


@pytest.mark.parametrize("updates", [3, 3000])
def test_a_scatter_works_in_place_with_its_workspace_in_the_same_buffer(updates):
    kernel, rng = compiled(MEAN, WEBGPU), np.random.default_rng(0)
    given = [np.full(301, 4, "f2"), rng.integers(0, 301, updates), np.full(updates, 2, "f2")]
    scratch = np.zeros(kernel.workspace_bytes(*(x.shape for x in given)), np.uint8)
    data, *others, workspace = in_one_buffer(kernel, [*given, scratch], 2**16)
    kernel(data, *others, out=data, workspace=workspace)
    hits = np.bincount(given[1], minlength=301)
    np.testing.assert_array_equal(data.get(), np.float16((4 + 2 * hits) / (1 + hits)))


def test_a_kernel_with_over_eight_arrays_pools_its_scratch():
    spec = {"op": "segment_reduce", "reduction": "max", "indexed": True, "weighted": True}
    spec |= {"shape": ["rows", 8], "dtype": "float32"}
    assert "@binding(2) var<storage, read_write> workspace" in wgsl(spec | {"arg": True})
    assert [x.failure for x in validate(spec | {"arg": True}, "webgpu", strict=True)] == [None]


def test_over_65535_groups_fold_into_rows():
    keys = {"dtype": "int8", "index_dtype": "int8", "thread_work": 1, "knobs": {"group_size": 32}}
    kernel = compiled({"op": "gather", "rank": 1} | keys, WEBGPU)
    data, indices = np.arange(100, dtype=np.int8), np.int8(np.arange(64 * 65537 + 5) % 97)
    assert kernel.plan([data.shape, indices.shape]).launches[0].groups > 65535
    np.testing.assert_array_equal(kernel(data, indices), indices)


def test_a_tensor_past_the_limit_gets_an_error_that_names_it():
    kernel = compiled(SUM, WEBGPU)
    most = min(kernel.device.limits["max-storage-buffer-binding-size"], 2**31 - 1)
    with pytest.raises(ValueError, match=f"x takes .* maxStorageBufferBindingSize allows {most:,}"):
        kernel(np.broadcast_to(np.float32(1), (2, most // 8 + 1)))


def test_a_callers_own_device_buffers_and_encoder():
    device = compiled(GATHER, WEBGPU).adapter.request_device_sync()
    kernel = opsmith.compile(GATHER, "webgpu", device=device)
    buffer = device.create_buffer_with_data(data=TABLE, usage="STORAGE")
    with pytest.raises(TypeError, match=r"kernel\.wrap"):
        kernel(buffer, np.array([0]))
    table, encoder = kernel.wrap(buffer, TABLE.shape, TABLE.dtype), device.create_command_encoder()
    picks = [kernel.to_device(np.array(rows)) for rows in ([1], [4, 2])]
    outs = [kernel(table, rows, stream=encoder, check=False) for rows in picks]
    device.queue.submit([encoder.finish()])
    assert [out.get()[:, 0].tolist() for out in outs] == [[4], [16, 8]]
    unreadable = device.create_buffer_with_data(data=np.array([9]), usage="STORAGE")
    with pytest.raises(IndexError):
        kernel(table, kernel.wrap(unreadable, [1], np.int64))
    with pytest.raises(ValueError, match="below 0"):
        kernel.wrap(buffer, [2], np.float32, 4, [-4])
    assert opsmith.run("gather", table, picks[0]).get().tolist() == TABLE[1:2].tolist()
    with pytest.raises(ValueError, match="another device"):
        compiled(GATHER, WEBGPU)(table, picks[0])


def test_a_destroyed_buffer_is_an_error_and_no_crash():
    kernel = compiled(SUM, WEBGPU)
    (table := kernel.to_device(TABLE)).buffer.destroy()
    with pytest.raises(RuntimeError, match="destroyed"):
        kernel(table)
    assert kernel(TABLE)[0] == 6


def test_a_lost_device_raises_and_the_next_call_starts_again():
    kernel, other = compiled(SUM, WEBGPU), compiled(GATHER, WEBGPU)
    table = kernel.to_device(TABLE)
    kernel(table)
    kernel.device.destroy()
    with pytest.raises(RuntimeError, match="was lost"):
        kernel(table)
    assert kernel(TABLE)[0] == 6
    assert other(TABLE, np.array([1]))[0, 0] == 4
    with pytest.raises(ValueError, match="one that was lost"):
        kernel(table)


def test_build_bench_and_tune_serve_it(tmp_path):
    spec = write_spec(tmp_path, SUM | {"name": "rows", "examples": [{"d0": 64, "d1": 512}]})
    done = run_cli("tune", spec, "--backend", "webgpu", "--budget", 1, "--out", tmp_path / "t.json")
    assert done.returncode == 0, done.stderr
    opsmith.generate(spec, tree := tmp_path / "tree", "webgpu", tuning=tmp_path / "t.json")
    assert [item.problem for item in opsmith.build(tree)] == [None] * 3
    (tree / "webgpu/rows.wgsl").write_text("careless")
    assert "careless" in opsmith.build(tree)[0].problem
    done = run_cli("bench", spec, "--backend", "webgpu", "--seconds", 0, "--no-peers", "--json")
    (row,) = json.loads(done.stdout)["rows"]
    assert (row["device"], set(row["seconds"])) == (
        compiled(SUM, WEBGPU).device_name,
        {"Opsmith", "copy"},
    )
