"""examples/ggml builds against a real ggml, agrees with its kernels, and would see a fault."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import opsmith
from harness import ROOT
from opsmith import planner

CMAKE = Path(sys.executable).with_name("cmake")
EXAMPLE = ROOT / "examples/ggml"
GGML = Path(os.environ.get("GGML_PREFIX") or Path(sys.prefix) / "ggml")
SPEC = tomllib.loads((EXAMPLE / "kernels.toml").read_text())
# Only what cases.tsv needs is built.
NEEDED = re.compile(
    r"get_rows(_q4_k|_matrix|_back)?|set_rows_(matrix_float32_to|q8_0_from|float16_to)|sum_rows"
    r"|argmax|(avg|max)_pool|im2col_(1d_k3s2p1_.*|2d_.*_float32)|depthwise_nhwc_k3s2p1"
    r"|conv_transpose_1d_k4s2p0"
)


def run(*command):
    return subprocess.run([*map(str, command)], capture_output=True, text=True)


def output_of(*command):
    done = run(*command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def generate(folder, **changes):
    kernels = [
        x | changes.get(x["name"], {}) for x in SPEC["kernel"] if NEEDED.fullmatch(x["name"])
    ]
    opsmith.generate({"kernel": kernels}, folder / "tree", "native", vector_bits=128, stubs="c")


def replace(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def check_the_cases(program):
    for threads in (1, 3):
        found = output_of(program, EXAMPLE / "cases.tsv", "--threads", threads)
        assert found.endswith("19 agree, 4 not run, 0 failed\n"), found
    assert "1  agree: but for windows wholly in padding" in found
    assert "2  not run: ggml's CPU backend does not run it" in found


def check_the_timing(program):
    found = output_of(program, EXAMPLE / "cases.tsv", "--only", "SET_ROWS", "--time", 0)
    assert re.search(r"geometric mean [\d.]+, least [\d.]+, of 4 rows", found)


def check_bad_input(program, folder):
    (folder / "bad.tsv").write_text("ARGMAX\ttype=f32,ne=[x]\nMEAN\ttype=f32\nADD\tn=1\n")
    done = run(program, folder / "bad.tsv")
    assert done.returncode == 1 and "3  FAILED: the case is malformed" in done.stdout
    assert run(program, folder / "missing.tsv").returncode == run(program).returncode == 2


def check_planted_faults(program, folder):
    """A wrong divisor, the wrong winner, and a write just past every small output."""
    generate(folder, avg_pool={"count_include_pad": False}, argmax={"reduction": "argmin"})
    replace(
        folder / "tree/native/opsmith_native.c",
        "    if (team_size == 1) {\n",
        "    if (outputs->shape.rank == 3 && outputs->buffer.bytes < 100) {\n"
        "        ((char *)outputs->buffer.memory)[outputs->buffer.bytes] = 0;\n"
        "    }\n"
        "    if (team_size == 1) {\n",
    )
    output_of(CMAKE, "--build", folder)
    done = run(program, EXAMPLE / "cases.tsv")
    failures = re.findall(r"^FAILED\t(\w+).*\tthe results differ\t(\w+)", done.stdout, re.MULTILINE)
    assert failures == [("SUM_ROWS", "it"), ("ARGMAX", "byte"), ("POOL_2D", "element")]
    assert done.returncode == 1


def test_the_example_inside_ggml(tmp_path):
    """One test, so that one worker builds it."""
    if (reason := GGML / "unavailable.txt").exists():
        pytest.skip(reason.read_text())
    assert (GGML / "include/ggml.h").exists(), f"run `python scripts/ensure_ggml.py {GGML}`"
    generate(tmp_path)
    settings = f"-DKERNELS={tmp_path}/tree", f"-DCMAKE_PREFIX_PATH={GGML}"
    output_of(CMAKE, "-S", EXAMPLE, "-B", tmp_path, *settings)
    output_of(CMAKE, "--build", tmp_path)
    program = tmp_path / "example"
    check_the_cases(program)
    check_the_timing(program)
    check_bad_input(program, tmp_path)
    check_planted_faults(program, tmp_path)


def test_the_whole_spec_loads():
    assert planner.load(SPEC).kernels


def test_the_manual_shows_the_whole_adaptor():
    shown = re.search(r"```cpp\n(.*?)```", (ROOT / "docs/ggml.md").read_text(), re.DOTALL)[1]
    assert shown == (EXAMPLE / "adaptor.h").read_text()
