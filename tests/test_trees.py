"""`validate --tree` runs the tree's own files, and `--strict` insists that everything ran."""

import shutil

import pytest

import opsmith
from harness import TARGETS, run_cli, write_spec
from opsmith.validate import validate
from planting import plant

SUM = {"name": "k", "op": "reduce", "reduction": "sum", "dtype": "float32", "shape": [3, 50]}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    opsmith.generate(SUM, folder := tmp_path_factory.mktemp("clean"))
    return folder


@pytest.fixture
def tree(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "tree")


def failures(tree, backend="opencl"):
    results = validate(SUM, backend, "gpu", tree=tree, strict=True)
    return "\n".join(f"{x.where}: {x.failure}" for x in results if x.status == "failed")


@pytest.mark.parametrize("file", ["opencl/k.cl", "cuda/k.cu"])
def test_a_harmless_edit_in_both_copies_passes(file, tree):
    plant(tree / file, "// Generated", "// Reviewed.\n// Generated")
    assert not failures(tree, "opencl" if "opencl" in file else "cuda-emulator")


def test_an_edit_in_one_copy_fails(tree):
    with (tree / "opencl/k.cl").open("a") as file:
        file.write("// Reviewed.\n")
    assert "embedded copy" in failures(tree)


@pytest.mark.parametrize("file", ["k.c", "k.h", "opsmith_cl.c", "_opsmith_plan.py", "k.py"])
def test_a_spoilt_file_fails(file, tree):
    with (tree / "opencl" / file).open("a") as source:
        source.write("this is not C\n")
    assert file in failures(tree) or "'this'" in failures(tree)


def test_every_missing_file_is_named(tree):
    gone = ["CMakeLists.txt", "opencl/opsmith_cl_table.c"]
    for name in gone:
        (tree / name).unlink()
    assert ", ".join(gone) + " are missing" in failures(tree)


def test_a_function_that_never_runs_is_named_and_fails_if_strict(tree, tmp_path):
    spare = 'extern "C" __global__ void k_spare(float *out) { *out = 0; }\n'
    plant(tree / "cuda/k.cu", r"\Z", spare)
    command = "validate", write_spec(tmp_path, SUM), "--tree", tree, "--backend", "cuda-emulator"
    for flags, status in (([], 0), (["--strict"], 1)):
        done = run_cli(*command, *flags)
        assert done.returncode == status
        assert "k_spare" in done.stdout.splitlines()[-1]


def test_an_example_that_is_too_large_is_named(tmp_path):
    spec = SUM | {"shape": ["n"], "index_width": 32, "examples": [{"n": 2**30}]}
    done = run_cli("validate", write_spec(tmp_path, spec), "--backend", TARGETS[-1].backend)
    assert done.returncode == 0
    assert f"{2**30}}} is too large to run" in done.stdout


@pytest.mark.opencl_cpu
def test_flags_are_forced_in_a_tree_whose_parameters_are_not_todays(tmp_path):
    """As in one that an earlier release wrote."""
    spec = {"name": "k", "op": "gather", "rank": 2, "dtype": "float32", "index_width": 32}
    opsmith.generate(spec, tmp_path / "tree", "opencl", "cpu")
    plant(tmp_path / "tree/opencl/k.cl", r"\btasks\b", "task_count")
    options = "--tree", tmp_path / "tree", "--backend", "opencl", "--schedule", "cpu", "--strict"
    done = run_cli("validate", write_spec(tmp_path, spec), *options)
    assert done.returncode == 0, done.stdout
