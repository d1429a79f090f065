"""Faults planted in real generated kernels, each of which `validate` must catch."""

import re
import shlex
import shutil

import pytest

import opsmith
from harness import TARGETS, run_cli, write_spec
from opsmith.validate import validate

F32 = {"name": "k", "dtype": "float32", "index_width": 32}
GATHER = F32 | {"op": "gather_elements", "rank": 3, "axis": 2}
SLICES = F32 | {"op": "gather", "rank": 2}
SCATTER = F32 | {"op": "gather_elements_grad", "shape": [3000], "indices_shape": [9000]}
HALF_SCATTER = SCATTER | {"dtype": "float16"}
SUM = F32 | {"op": "reduce", "reduction": "sum", "rank": 2, "axes": [1]}
LONG_SUM = F32 | {"op": "reduce", "reduction": "sum", "shape": [2, 9000], "axes": [1]}
FOLD = F32 | {"op": "col2im", "shape": ["n", 2, "h", "w"], "kernel_shape": 3, "pads": 1}
COPY = F32 | {"op": "im2col", "shape": [1, 1, 99], "kernel_shape": 1}
POOL = F32 | {
    "op": "max_pool",
    "shape": ["n", 2, "h", "w"],
    "kernel_shape": 3,
    "strides": 2,
    "pads": 1,
}
AVERAGE = F32 | {"op": "avg_pool", "shape": [2, 3, 30, 30], "kernel_shape": 7, "dtype": "float16"}
TO_HALF = r"total = from_float16(to_float16(total + \1));"

# The spec, the file and schedule, a pattern and its replacement, and whether it takes --sanitize.
MUTANTS = {
    "a dropped barrier": (
        LONG_SUM,
        "cu",
        "gpu",
        r"(states\[lane\] = state;)\s+__syncthreads\(\);",
        r"\1",
        True,
    ),
    "a dropped barrier on OpenCL": (
        LONG_SUM,
        "cl",
        "gpu",
        r"(states\[lane\] = state;)\s+barrier\(\w+\);",
        r"\1",
        True,
    ),
    "+= for an atomic": (
        SCATTER,
        "cu",
        "gpu",
        r"atomicAdd\(&(out\[\w+\]), (.*)\);",
        r"\1 += \2;",
        True,
    ),
    "+= for an atomic on OpenCL": (
        SCATTER,
        "cl",
        "gpu",
        r"atomic_add_global_f32\(&(out\[\w+\]), (.*)\);",
        r"\1 += \2;",
        True,
    ),
    "a wrong shuffle mask": (SUM, "cu", "gpu", "0xffffffffu", "0xffffu", False),
    "an off-by-one bound": (FOLD, "cu", "gpu", "i < count", "i <= count", False),
    "a copy one past the end": (COPY, "cu", "gpu", "i < 99", "i <= 99", False),
    "a read one past the end": (
        SUM,
        "cu",
        "gpu",
        r"n < count \? from\[n\] : 0",
        "n <= count ? ((volatile float *)from)[n] : 0",
        True,
    ),
    "a dropped tail": (SUM, "cl", "cpu", r"for \(; total_at < count; ", "for (; false; ", False),
    "a half-precision accumulator": (AVERAGE, "cu", "gpu", r"total \+= (value);", TO_HALF, False),
    "a NaN-dropping max": (
        POOL,
        "cl",
        "cpu",
        r"return a != a \? a : winner;",
        "return fmax(a, b);",
        False,
    ),
    "a wrong dim merge": (GATHER, "cl.py", "cpu", "if d1 == i1", "if True", False),
    "a 32-bit offset in a 64-bit variant": (
        FOLD | {"index_width": "auto"},
        "cu",
        "gpu",
        r"image\[i\] =",
        "image[(int)i] =",
        True,
    ),
    "an unwritten output": (POOL, "cl", "gpu", r"out\[i\] =", "if (i != 1) out[i] =", False),
    "a short workspace": (
        HALF_SCATTER,
        "cu.py",
        "gpu",
        r"scratch\(3000, 4\)",
        "scratch(2900, 4)",
        False,
    ),
    "a misaligned vector load": (SLICES, "cu", "gpu", r"\(size_t\)from % 16 == 0", "true", True),
    "an unreported bad index": (SLICES, "cl", "cpu", r"\*bad_index = 1;", "", False),
    "a crash": (FOLD, "cl", "cpu", "image \\+= image_start;", "image -= 1L << 44;", False),
    "a hang": (LONG_SUM, "cu", "gpu", "gap /= 2", "gap /= 1", False),
}


def planted(tmp_path, spec, file, pattern, replacement):
    opsmith.generate(spec, tmp_path / "tree")
    path = tmp_path / "tree" / ("cuda" if file.startswith("cu") else "opencl") / f"k.{file[-2:]}"
    text, count = re.subn(pattern, replacement, path.read_text())
    assert count, "the kernel no longer has the line that this fault changes"
    path.write_text(text)
    return tmp_path / "tree"


@pytest.mark.parametrize("fault", MUTANTS)
def test_validate_catches(fault, tmp_path):
    spec, file, schedule, pattern, replacement, sanitize = MUTANTS[fault]
    if schedule == "cpu" and TARGETS[0].schedule != "cpu":
        pytest.skip("no OpenCL device is a CPU")
    tree = planted(tmp_path, spec, file, pattern, replacement)
    backend = "cuda-emulator" if file.startswith("cu") else "opencl"
    timeout = 12 if fault == "a hang" else 120
    results = validate(spec, backend, schedule, tree=tree, sanitize=sanitize, timeout=timeout)
    # By a run, and not because the mutant did not compile.
    assert any((result.failure or "").startswith("variant") for result in results), results


@pytest.mark.opencl_cpu
def test_a_failure_is_small_and_can_be_repeated(tmp_path):
    tree = planted(tmp_path, SUM, "cl", r"for \(; total_at < count; ", "for (; false; ")
    done = run_cli("validate", write_spec(tmp_path, SUM), "--tree", tree)
    assert done.returncode == 1
    assert "2 passed, 1 failed" in done.stdout
    failure = re.search(r"with d0=1, d1=1, .*: out\[0, 0\] is .*", done.stdout)
    command = shlex.split(re.search("To repeat: (.*)", done.stdout)[1])
    assert failure
    assert "d0=1, d1=1" in run_cli(*command[1:]).stdout


@pytest.mark.opencl_cpu
def test_a_missing_checker_fails_and_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "shutil.which", lambda name, which=shutil.which: name != "oclgrind" and which(name)
    )
    results = validate(LONG_SUM, "opencl", "cpu", sanitize=True)
    assert [result.failure for result in results if not result.passed] == [
        "oclgrind is missing: run `sudo apt-get install oclgrind`"
    ]


@pytest.mark.opencl_cpu
def test_a_huge_baked_shape_is_scaled_down_and_says_so():
    (result,) = validate(
        LONG_SUM | {"shape": [2**20, 2**20], "index_width": "auto"}, TARGETS[0].backend, "cpu"
    )
    assert result.passed
    assert result.scaled
    assert "only compiled" in result.note
    assert all(name.endswith("i64") for name in result.reached if name != "empty")
