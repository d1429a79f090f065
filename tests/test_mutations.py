"""Faults planted in real generated kernels, each of which `validate` must catch."""

import re
import shlex
import shutil

import pytest

import opsmith
from harness import TARGETS, run_cli, write_spec
from opsmith.validate import validate
from opsmith.validate.checkers import with_short_ints
from planting import plant

F32 = {"name": "k", "dtype": "float32", "index_width": 32}
GATHER = F32 | {"op": "gather_elements", "rank": 3, "axis": 2}
SLICES = F32 | {"op": "gather", "rank": 2}
SPACED = F32 | {"op": "gather", "shape": [9, 5], "indices_shape": [40], "views": {"out": [10, 2]}}
NIBBLES = SLICES | {"quantised": "q4_0"}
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
BFLOAT_SUM = SUM | {"dtype": "bfloat16"}
LOG_SUM = SUM | {"reduction": "log_sum_exp"}
COLUMN_SUM = SUM | {"axes": [0]}
SCALED_LOG_SUM = LOG_SUM | {"map": "x * 3e10"}
CONV = F32 | {"op": "conv", "shape": [1, "c", 3, 20], "weights_shape": [2, "c", 3, 3]}
OVERLAPS = F32 | {"op": "col2im", "shape": [1, 1, "w"], "kernel_shape": ["k"]}
NOT_SETTLED = r"settle_\w+\(&[^;]*;", ""
CUDA, OPENCL, ON_CPU = ("cuda/k.cu", "gpu"), ("opencl/k.cl", "gpu"), ("opencl/k.cl", "cpu")
NO_TAIL = r"for \(; (\w+) < \w+; \+\+\1\)", "for (; false;)"

# The spec, the file and schedule, a pattern and its replacement. Patterns name no local variable.
MUTANTS = {
    "a wrong shuffle mask": (SUM, CUDA, "0xffffffffu", "0xffffu"),
    "an off-by-one bound": (FOLD, CUDA, r"(\w+ \+ \w+) < (\w+)\) \{", r"\1 <= \2) {"),
    "a copy one past the end": (COPY, CUDA, r"< 99\b", "<= 99"),
    "a store between an output's elements": (SPACED, ON_CPU, r"n \* 2\] = 0", "n] = 0"),
    "a wrong nibble": (NIBBLES, CUDA, r"/ 16 \* 4", "/ 16 * 3"),
    "a code rounded down": (NIBBLES | {"op": "scatter"}, ON_CPU, r"8\.5f", "8.45f"),
    "a dropped tail": (SUM, ON_CPU, *NO_TAIL),
    "a half-precision accumulator": (
        AVERAGE,
        CUDA,
        r"(\w+\[\w+\]) \+= ([^;]+);",
        r"\1 = from_float16_b2(to_float16_f32(\1 + \2));",
    ),
    "a NaN-dropping max": (POOL, ON_CPU, r"return (\w+) != \1 \? \1 : (\w+);", r"return \2;"),
    "a truncating bfloat16": (BFLOAT_SUM, CUDA, r"0x7fffu \+ \(\(\w+ >> 16\) & 1u\)", "0"),
    "a dropped carry": (COLUMN_SUM, ON_CPU, r"(\w+) == \1 \? \1 : ", ""),
    "a dropped carry on a GPU": (SUM, CUDA, r"(\w+) == \1 \? \1 : ", ""),
    "a convolution's plain sum": (CONV, CUDA, *NOT_SETTLED),
    "col2im's plain sum": (OVERLAPS, ON_CPU, *NOT_SETTLED),
    "log_sum_exp clamps at -12": (LOG_SUM, ON_CPU, r"-87\.0f", "-12.0f"),
    "a wrong streaming store": (FOLD, ON_CPU, r"(STREAM\(vload8\(0, from \+ n) \+ 8", r"\1"),
    "a wrong dim merge": (GATHER, ("opencl/k.py", "cpu"), r"if d1 == i1", "if True"),
    "an unwritten output": (POOL, OPENCL, r"out\[(\w+)\] =", r"if (\1 != 1) out[\1] ="),
    "a short workspace": (HALF_SCATTER, ("cuda/k.py", "gpu"), r"scratch\(3000,", "scratch(2900,"),
    "an unreported bad index": (SLICES, ON_CPU, r"\*bad_index = 1;", ""),
    "a crash": (FOLD, ON_CPU, r"image \+= image_start;", "image -= 1L << 44;"),
    "a function that returns at once": (COPY, CUDA, r"(void k_\w+\([^{]*\{)", r"\1 return;"),
    "a hang": (LONG_SUM, CUDA, "/= 2", "/= 1"),
}
# After the checker that must catch it.
NEED_A_CHECKER = {
    "a dropped barrier": ("asan", LONG_SUM, CUDA, r"(\] = \w+;)\s+__syncthreads\(\);", r"\1"),
    "a dropped barrier on OpenCL": (
        "oclgrind",
        LONG_SUM,
        OPENCL,
        r"(\] = \w+;)\s+barrier\(\w+\);",
        r"\1",
    ),
    "+= for an atomic": (
        "interleaved",
        SCATTER,
        CUDA,
        r"atomicAdd\(&(out\[.*?\]), (.*)\);",
        r"\1 += \2;",
    ),
    "+= for an atomic on OpenCL": (
        "oclgrind",
        SCATTER,
        OPENCL,
        r"atomic_loop_add_f32\(&(out\[.*?\]), (.*)\);",
        r"\1 += \2;",
    ),
    "a read one past the end": (
        "asan",
        SUM,
        CUDA,
        r"(\w+) < (\w+) \? x\[(.*?)\] :",
        r"\1 <= \2 ? 0 * ((volatile float *)x)[\3] + (\1 < \2 ? x[\3] : 0) :",
    ),
    "a 32-bit offset in a 64-bit variant": (
        "short-ints",
        FOLD | {"index_width": "auto"},
        CUDA,
        r"image\[(.*?)\] =",
        r"image[(int)(\1)] =",
    ),
    "a misaligned vector load": ("asan", SLICES, ("cuda/k.py", "gpu"), r"call\.aligned", "True"),
    "a wrong stride in a C stub": (
        "c-stubs",
        SUM,
        ("opencl/k.c", "gpu"),
        r"(LAUNCH\([^;]*\),\s+\([^;]*?), d1\b",
        r"\1, d1 + 1",
    ),
    "a fused product": ("ptx", SCALED_LOG_SUM, CUDA, r"__fmul_rn\(a, b\)", "a * b"),
    "wrong inline PTX": ("ptx", POOL, CUDA, r"max\.NaN\.f32", "max.f32"),
    "a misaligned load in PTX": ("ptx", SLICES, ("cuda/k.py", "gpu"), r"call\.aligned", "True"),
}


def planted(tmp_path, spec, file, pattern, replacement):
    opsmith.generate(spec, tmp_path / "tree")
    plant(tmp_path / "tree" / file, pattern, replacement)
    return tmp_path / "tree"


@pytest.mark.parametrize("fault", MUTANTS | NEED_A_CHECKER)
def test_validate_catches(fault, tmp_path):
    checker, *planting = NEED_A_CHECKER.get(fault) or ("plain", *MUTANTS[fault])
    spec, (file, schedule), pattern, replacement = planting
    if checker == "oclgrind" and not shutil.which(checker):
        pytest.skip("Oclgrind is missing")
    if schedule == "cpu" and TARGETS[0].schedule != "cpu":
        pytest.skip("no OpenCL device is a CPU")
    tree = planted(tmp_path, spec, file, pattern, replacement)
    backend = "cuda-emulator" if file.startswith("cu") else "opencl"
    timeout = 12 if fault == "a hang" else 120
    results = validate(spec, backend, schedule, tree=tree, checkers=[checker], timeout=timeout)
    # By a run, and not because the mutant did not compile.
    assert any((result.failure or "").startswith("variant") for result in results), results


@pytest.mark.opencl_cpu
def test_a_failure_is_small_and_can_be_repeated(tmp_path):
    tree = planted(tmp_path, SUM, "opencl/k.cl", *NO_TAIL)
    done = run_cli("validate", write_spec(tmp_path, SUM), "--tree", tree, "--schedule", "cpu")
    assert done.returncode == 1
    assert "0 passed, 2 failed" in done.stdout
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


def test_short_ints_narrow_offsets_and_leave_loaded_indices():
    body = "int rows[4];\nint offsets[4];\nrows[n] = indices[i];\n}\n"
    narrowed = with_short_ints("\nvoid k_i64(\nconst int *indices)\n{\n" + body)
    assert "int rows[4];\nshort offsets[4];" in narrowed
