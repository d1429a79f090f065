"""A native tree as a runtime ships it: its builds, its threads and its stack."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import opsmith
from harness import ROOT, run_cli, write_spec
from opsmith.devices import host_compiler, native
from opsmith.errors import UsageError
from opsmith.paths import PYTHON_SUPPORT
from opsmith.validate import validate
from opsmith.validate.trees import import_module

NARROW = {"dtype": "float32", "index_width": 32}
ROW_SUM = {"name": "row_sum", "op": "reduce", "reduction": "sum", "rank": 2, "axes": [1]} | NARROW
ADD_ROWS = {"name": "add_rows", "op": "scatter", "reduction": "add", "rank": 2} | NARROW
CONV = {"name": "conv", "op": "conv", "rank": 4, "weights_shape": ["f", "c", 3, 3]} | NARROW
POOL = {"name": "pool", "op": "max_pool", "shape": ["n", 2, "w"], "kernel_shape": 2} | NARROW
BAKED_SUM = {"name": "k", "op": "reduce", "reduction": "sum", "shape": [3, 40]} | NARROW
CMAKE = Path(sys.executable).with_name("cmake")
IS_X86 = platform.machine() == "x86_64"
on_x86 = pytest.mark.skipif(not IS_X86, reason="it names x86's instructions")


def output_of(*command, cwd=None, **variables):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def tree_of(folder, *kernels, **options):
    opsmith.generate({"prefix": "acme", "kernel": kernels}, folder / "tree", "native", **options)
    return folder / "tree"


def linked(tree, program, *flags):
    assert not any(item.problem for item in opsmith.build(tree))
    inputs = [ROOT / f"tests/c/{program}.c", tree / "build/libacme_native.a", "-pthread", "-lm"]
    output_of(host_compiler.tool("CC"), "-I", tree, *inputs, *flags, "-o", tree / program)
    return tree / program


def cmake_project(folder, languages, *settings, cmake=CMAKE, **options):
    """Builds tests/c/sums.c. Returns it, and the commands that compiled the kernels."""
    tree_of(folder, ROW_SUM, **options)
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(host LANGUAGES {languages})
        add_compile_options(-Wall -Wextra -Werror)
        include_directories(SYSTEM {ROOT}/tests/c/older_cpu)
        add_subdirectory(tree)
        target_compile_options(acme_native PRIVATE -DLIBRARYS_OWN)
        add_executable(sums {ROOT}/tests/c/sums.c)
        target_link_libraries(sums PRIVATE acme::native)""")
    output_of(
        cmake, "-S", folder, "-B", folder / "b", "-DCMAKE_EXPORT_COMPILE_COMMANDS=1", *settings
    )
    output_of(cmake, "--build", folder / "b")
    listed = json.loads((folder / "b/compile_commands.json").read_text())
    return folder / "b/sums", [x["command"] for x in listed if x["file"].endswith(".cpp")]


def assert_sums(program, bits, **variables):
    status, taken, total, infinite = output_of(program, **variables).split()
    assert (status, int(taken), infinite) == ("0", bits, "inf")
    assert float(total) == pytest.approx(1e9 + 0.1 * 2**22, abs=256)


def own_bits():
    return 8 * native.compiler().vector_bytes


@pytest.mark.parametrize("languages", ["C", "C CXX"])
def test_cmake_compiles_kernels_as_the_hosts_own_sources(languages, tmp_path):
    (launcher := tmp_path / "launch").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/log\n"$@"\n')
    launcher.chmod(0o755)
    language = languages.split()[-1]
    flags = f"-DCMAKE_{language}_FLAGS=-g -ffast-math -fsanitize=undefined"
    others = f"-DCMAKE_{language}_COMPILER_LAUNCHER={launcher}", "-DCMAKE_BUILD_TYPE=Release"
    link = "-DCMAKE_EXE_LINKER_FLAGS=-fsanitize=undefined"
    program, commands = cmake_project(tmp_path, languages, flags, link, *others)
    assert len(commands) == (tmp_path / "log").read_text().count(".cpp\n") == 1 + 2 * IS_X86
    assert all(" -g -ffast-math -fsanitize=undefined " in command for command in commands)
    assert all("-DLIBRARYS_OWN" in command for command in commands)
    assert_sums(program, own_bits())
    members = output_of("ar", "t", tmp_path / "b/tree/libacme_native.a").split()
    assert len(members) == len({*members})


@pytest.mark.parametrize(
    ("languages", "settings"),
    [
        ("C CXX", ["-DCMAKE_CXX_STANDARD=11", "-DCMAKE_CXX_FLAGS=-Wold-style-cast"]),
        ("C", ["-DCMAKE_C_STANDARD=11", "-DCMAKE_C_COMPILER=clang-15"]),
    ],
)
def test_a_hosts_standard_and_warnings_do_not_stop_the_kernels(languages, settings, tmp_path):
    if "CXX" not in languages and not shutil.which("clang-15"):
        pytest.skip("Clang is missing")
    # The system's may be older, and then puts the standard after all other flags.
    cmake = shutil.which("cmake", path=os.defpath) or CMAKE
    assert_sums(cmake_project(tmp_path, languages, *settings, cmake=cmake)[0], own_bits())


@on_x86
def test_one_binary_takes_the_best_build_that_its_cpu_runs(tmp_path):
    program, commands = cmake_project(tmp_path, "C")
    assert not any("-march" in command for command in commands)
    assert_sums(program, own_bits())
    assert_sums(program, min(own_bits(), 256), HIDE="avx512")
    assert_sums(program, 128, HIDE="avx2")
    assert "%zmm" in output_of("objdump", "-d", program)


@on_x86
def test_flags_pin_one_build_which_an_older_cpu_is_refused(tmp_path):
    program, commands = cmake_project(tmp_path, "C", "-DACME_NATIVE_FLAGS=-mavx2")
    assert len(commands) == 1
    assert "built for avx2, which this CPU lacks" in output_of(program, HIDE="avx2")


@on_x86
def test_a_tree_of_one_width_has_no_wider_build(tmp_path):
    program, commands = cmake_project(tmp_path, "C", vector_bits=128)
    assert (
        len(commands) == 1
        and "VECTOR_BITS ==" not in (tmp_path / "tree/native/row_sum.cpp").read_text()
    )
    assert_sums(program, 128)


@on_x86
def test_each_extension_is_read_as_linux_reads_it(tmp_path):
    (tmp_path / "a.c").write_text("""#include <stdio.h>
        #include "_opsmith_cpu.h"
        #define SHOW(name, macro, word, bit) printf(name " " #macro " %d\\n", cpu_has(word, bit));
        int main(void) { NATIVE_EXTENSIONS(SHOW) }""")
    output_of(host_compiler.tool("CC"), "-I", PYTHON_SUPPORT, "a.c", cwd=tmp_path)
    rows = [line.split() for line in output_of(tmp_path / "a.out").splitlines()]
    listed = re.search("flags.*", Path("/proc/cpuinfo").read_text())[0].replace("_", "").split()
    aliases = {"sse3": "pni", "bmi": "bmi1", "lzcnt": "abm"}
    found = {aliases.get(name, name.replace(".", "")): has == "1" for name, _, has in rows}
    assert "avx512fp16" in found and found == {name: name in listed for name in found}
    # A misspelt macro would never be checked.
    flags = [f"-m{name}" for name, _, _ in rows if name != "apx"]
    defined = output_of("g++", *flags, "-dM", "-E", "-x", "c++", os.devnull).split()
    assert [macro for _, macro, _ in rows if macro not in defined] == ["__APX_F__"]


@on_x86
def test_the_manuals_recipe_builds_a_library_for_every_cpu(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/vendoring.md").read_text(), re.DOTALL)
    (recipe,) = [block for block in blocks if "NATIVE_SUFFIX" in block]
    folder = tree_of(tmp_path, ROW_SUM, stubs="c") / "native"
    output_of("sh", "-ec", recipe, cwd=folder)
    output_of("cc", "-I..", ROOT / "tests/c/sums.c", "libkernels.a", "-pthread", "-lm", cwd=folder)
    assert_sums(folder / "a.out", own_bits())


@pytest.mark.parametrize("compiler", ["g++", "clang++-15"])
@pytest.mark.parametrize(
    "flag", ["-Ofast", "-ffast-math", "-ffinite-math-only", "-funsafe-math-optimizations"]
)
def test_by_hand_fast_math_is_refused_or_changes_nothing(compiler, flag, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is missing")
    folder = tree_of(tmp_path, ROW_SUM, vector_bits=128) / "native"
    command = [compiler, "-std=c++17", "-O3", flag, "-c", "row_sum.cpp", "-o", "k.o"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        assert "put -fno-fast-math after the other flags" in done.stderr
    else:
        sources = ROOT / "tests/c/sums.c", "row_sum.c", "acme_native.c", "k.o"
        output_of("cc", "-I..", *sources, "-pthread", "-lm", cwd=folder)
        assert_sums(folder / "a.out", 128)


def test_a_kernel_may_be_named_like_another_ones_build(tmp_path):
    tree = tree_of(tmp_path, ROW_SUM, BAKED_SUM | {"name": "row_sum_avx2", "axes": [0]})
    assert_sums(linked(tree, "sums", "-Wl,--undefined=acme_native_find"), own_bits())


def test_the_last_handle_takes_the_threads_with_it(tmp_path):
    if opsmith.compile(ROW_SUM, "native", threads=2).threads < 2:
        pytest.skip("there is one core")
    tree = tree_of(tmp_path, ROW_SUM, vector_bits=128)
    program = linked(tree, "unloading", "-ldl")
    whole = "-Wl,--whole-archive", tree / "build/libacme_native.a", "-Wl,--no-whole-archive"
    output_of("cc", "-shared", *whole, "-pthread", "-lm", "-o", tree / "library.so")
    assert output_of(program, tree / "library.so", OMP_NUM_THREADS="2") == "2 2 1 1"


def test_a_hosts_team_runs_a_kernel_on_small_stacks(tmp_path):
    spec = ADD_ROWS | {"indices_shape": ["m"]}
    printed = output_of(linked(tree_of(tmp_path, spec, vector_bits=128), "team"))
    assert printed.startswith("0 binned_i32, wrong: 0 0 0, in turn: 0, a thread's number is not")


def test_no_kernel_takes_much_stack_or_warns(tmp_path):
    gradient = POOL | {"name": "gradient", "op": "max_pool_grad"}
    for source in tree_of(tmp_path, CONV, POOL, gradient).glob("native/*.cpp"):
        flags = ["-Wall", "-Wextra", "-Werror", "-Wframe-larger-than=32768"]
        native.compile_object(source, tmp_path / "k.o", flags)


def test_a_python_thread_may_have_a_small_stack_and_a_call_needs_no_workspace():
    kernel, results = opsmith.compile(CONV, "native"), []
    x, weights = np.ones((1, 64, 40, 40), "f"), np.ones((32, 64, 3, 3), "f")
    assert kernel.workspace_bytes(x.shape, weights.shape) == 0
    want = kernel(x, weights)
    usual = threading.stack_size(128 << 10)
    try:
        (thread := threading.Thread(target=lambda: results.append(kernel(x, weights)))).start()
    finally:
        threading.stack_size(usual)
    thread.join()
    assert (results[0] == want).all() and (want == 576).all()


def test_a_trees_python_stub_runs_each_width(tmp_path):
    stub = import_module(tree_of(tmp_path, POOL), "native", "pool")
    x = np.random.default_rng(0).random((3, 2, 100), np.float32)
    assert stub.load().vector_bits == own_bits()
    for bits in (128, 256, 512):
        assert (stub.load(vector_bits=bits)(x) == np.maximum(x[..., 1:], x[..., :-1])).all()
    with pytest.raises(ValueError, match="128, 256 or 512"):
        stub.load(vector_bits=64)


@pytest.mark.parametrize("bits", [128, 256, 512])
def test_validate_finds_a_fault_in_any_one_width(bits, tmp_path):
    spec = write_spec(tmp_path, BAKED_SUM | {"axes": [0]})
    opsmith.generate(spec, tmp_path / "tree", "native")
    source = tmp_path / "tree/native/k.cpp"
    before, mark, after = source.read_text().rpartition(f"#if VECTOR_BITS == {bits}")
    source.write_text(before + mark + after.replace("n < 3;", "n < 2;", 1))
    failures = [x.failure for x in validate(spec, tree=tmp_path / "tree")]
    assert [text.partition(",")[0] for text in failures] == [f"with {bits}-bit vectors"] * 2


def test_tuning_applies_to_the_width_that_it_was_made_on(tmp_path):
    spec, path = write_spec(tmp_path, BAKED_SUM | {"axes": [0]}), tmp_path / "tuning.json"
    run_cli("tune", spec, "--backend", "native", "--out", path, "--budget", "1")
    document = json.loads(path.read_text())
    document["entries"][0]["settings"] = {"thread_work": 1}
    path.write_text(json.dumps(document))
    opsmith.generate(spec, tmp_path / "tree", "native", tuning=path)
    (entry,) = json.loads((tmp_path / "tree/manifest.json").read_text())["kernels"]
    assert entry["tuned"] == {"native": {f"cpu {own_bits()}": {"thread_work": 1}}}
    assert all(x.passed for x in validate(spec, tree=tmp_path / "tree", strict=True))


@pytest.mark.parametrize("backend", ["opencl", "cuda", "native"])
@pytest.mark.parametrize("stubs", ["c", "python"])
def test_a_tree_may_have_one_language_of_stubs(stubs, backend, tmp_path):
    spec, tree = write_spec(tmp_path, BAKED_SUM | {"axes": [1]}), tmp_path / "tree"
    opsmith.generate(spec, tree, backend)
    done = run_cli("generate", spec, "--out", tree, "--backend", backend, "--stubs", stubs)
    assert done.returncode == 0, done.stderr
    names = {path.name for path in tree.rglob("*")}
    if stubs == "c":
        assert not [x for x in names if x.endswith(".py") or "python" in x or "launcher" in x]
    else:  # the native backend's Python compiles some C of its own
        in_c = {x for x in names if x.endswith((".c", ".h", ".inc", ".txt"))}
        assert all(backend == "native" and x.startswith("_opsmith_") for x in in_c)
    results = validate(spec, tree=tree)
    assert {x.checker for x in results if x.passed} == {"", *["the C stubs"] * (stubs == "c")}
    assert [x.failure for x in results if x.failure] == []
    assert not any(item.problem for item in opsmith.build(tree, architectures=[90]))


def test_an_unknown_kind_of_stubs_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"stubs: .*python"):
        opsmith.generate(ROW_SUM, tmp_path, stubs="pyhton")
