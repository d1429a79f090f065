"""Each of these exits with status 2 and a message, quickly and in little memory."""

import json
import resource
import subprocess
import sys

import numpy as np
import pytest

import opsmith
from harness import compiled, planned, run_cli, write_spec
from opsmith.devices.emulator import toolchain

TAKE = {"name": "take", "op": "gather", "shape": ["rows", 4], "dtype": "float32"}
POOL = {"name": "pool", "op": "max_pool", "shape": [1, 1, "w"], "dtype": "float32"}
POOL |= {"kernel_shape": 3}
TOML = '[[kernel]]\nname = "take"\nop = "gather"\nrank = 2\ndtype = "b4"\n'


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

    command = [sys.executable, "-m", "opsmith", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, timeout=60)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("deep.toml", "a" + ".a" * 100_000 + " = 1", "line 1: keys or lists are nested too deeply"),
        ("deep.toml", "[" + "'a' . " * 100_000 + "b]", "the limit is 100 levels"),
        ("long.toml", TOML + "axis = " + "9" * 9000, "line 6: a number is over the limit of 1,000"),
        ("long.toml", TOML + "axis = [0x" + "f" * 9000 + "]", "key 'axis': a number is over"),
        ("half.json", '{"kernel": [{"nodes": ["\\ud800"]}]}', "lone surrogate"),
        ("half.json", '{"\\udfff": 1}', "lone surrogate"),
        ("prefix.toml", 'prefix = "_"\n' + TOML, "key 'prefix'"),
        ("returns.toml", TOML.replace("\n", "\r") + "axis = = 1", "line 6"),
    ],
    ids=lambda value: value[:20],
)
def test_a_hostile_file(name, text, message, tmp_path):
    (tmp_path / name).write_text(text, newline="")
    done = capped("explain", tmp_path / name)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert message in done.stderr


def test_carriage_returns_end_lines(tmp_path):
    for name, end in (("unix.toml", "\n"), ("mac.toml", "\r")):
        (tmp_path / name).write_text(TOML.replace("\n", end), newline="")
    assert opsmith.explain(tmp_path / "mac.toml") == opsmith.explain(tmp_path / "unix.toml")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (TAKE | {"examples": [{"rows": -1}]}, "rows must be at least 0"),
        (TAKE | {"examples": [{"rows": [1, 2]}]}, "one number, not a list"),
        (POOL | {"strides": "s", "examples": [{"s": 0}]}, "s must be at least 1"),
        (POOL | {"examples": [{"w": 2}]}, "larger than the padded width of 2"),
        (TAKE | {"shape": None, "max_rank": 3, "examples": [{"data_shape": 4}]}, "is a shape"),
        *((POOL | {key: 2**62 - 1}, "limit of 2.48") for key in ("strides", "dilations", "pads")),
        (POOL | {"kernel_shape": 2**40, "dilations": 2**40, "auto_pad": "same_upper"}, "2.48"),
    ],
)
def test_a_bad_value(spec, message):
    with pytest.raises(opsmith.SpecError, match=message):
        planned(spec)


def test_an_example_that_only_the_whole_call_shows_to_be_bad(tmp_path):
    spec = {"name": "k", "op": "reduce", "reduction": "sum", "max_rank": 3, "axes": "axes"}
    spec |= {"dtype": "int32", "examples": [{"x_shape": [2, 2], "axes": [5]}]}
    for command in ("validate", "bench"):
        done = run_cli(command, write_spec(tmp_path, spec))
        assert (done.returncode, "Traceback" in done.stderr) == (2, False)
        assert "'examples'" in done.stderr


def test_the_longest_stride_is_right_and_a_longer_one_refused(target):
    kernel, x = compiled(POOL | {"strides": "s"}, target), np.float32([[[1, 3, 2, 9]]])
    assert kernel(x, s=2**48).tolist() == [[[3]]]
    assert compiled(POOL | {"strides": 2**48}, target)(x).tolist() == [[[3]]]
    with pytest.raises(ValueError, match=r"at most 2\^48"):
        kernel(x, s=2**62)


@pytest.mark.parametrize(
    "path", ["format", "backends", "kernels", "files", "kernels.0.name", "kernels.0.schedules.cuda"]
)
def test_a_manifest_with_a_key_missing(path, tmp_path):
    opsmith.generate(TAKE, tmp_path)
    *parents, key = (int(word) if word.isdigit() else word for word in path.split("."))
    manifest = table = json.loads((tmp_path / "manifest.json").read_text())
    for parent in parents:
        table = table[parent]
    del table[key]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match=r"manifest\.json is damaged"):
        opsmith.build(tmp_path)


def test_a_truncated_emulator_library_is_rebuilt():
    source = 'extern "C" __global__ void truncated(int *) {}'
    library = toolchain.module(source, "truncated")
    size = library.stat().st_size
    library.write_bytes(library.read_bytes()[:2000])
    assert toolchain.module(source, "truncated").stat().st_size == size
