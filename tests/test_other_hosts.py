"""The conformance tests again: through the C stubs under sanitizers, and through real PyCUDA."""

import os
import shutil
import subprocess
import sys

import pytest

from harness import ROOT
from opsmith.devices import cuda, native
from opsmith.devices.emulator import standin
from opsmith.validate.checkers import asan_runtime

SLOW = [
    "onnx_nodes",
    "every_variant",
    "indexing",
    "tuples",
    "segments",
    "reduce",
    "columns",
    "pool",
    "conv",
    "resize",
    "grid_sample",
    "softmax",
    "held_conformance",
]
CONFORMANCE = ["cases", "families", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)]
SELECTED = [
    "-m",
    "not slow",
    "-k",
    "(random or variant or test_case or test_node or conforms) and not idle",
]
pytestmark = pytest.mark.timeout(3600)  # each is a whole file of tests


def rerun(files, tmp_path, **environment):
    if not cuda.has_gpu():
        environment |= standin.environment([], tmp_path)
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-s", "-p", "no:cacheprovider", *files]
    done = subprocess.run(
        command, cwd=ROOT / "tests", env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert " passed" in done.stdout


@pytest.mark.parametrize("file", CONFORMANCE)
def test_through_c_under_asan_and_ubsan(file, tmp_path):
    rerun(
        [f"test_{file}.py", *SELECTED],
        tmp_path,
        THROUGH="c",
        LD_PRELOAD=asan_runtime()[0],
        # Leaks are test_c_interface.py's to find: Python itself has many.
        ASAN_OPTIONS="detect_leaks=0:protect_shadow_gap=0:malloc_context_size=0:quarantine_size_mb=16",
    )


@pytest.mark.parametrize("through", ["", "c"], ids=["python", "c"])
@pytest.mark.parametrize("file", CONFORMANCE)
def test_native_kernels_built_by_clang(file, through, tmp_path):
    """With 256-bit vectors where the CPU has wider ones, so that those are run too."""
    clang = shutil.which("clang++") or shutil.which("clang++-15") or pytest.skip("Clang is missing")
    narrower = native.compiler().vector_bytes == 64
    rerun(
        [f"test_{file}.py", *SELECTED],
        tmp_path,
        THROUGH=through,
        ONLY_BACKEND="native",
        CXX=clang,
        OPSMITH_NATIVE_FLAGS="-march=x86-64-v3" * narrower,
    )


@pytest.mark.parametrize("library", ["pycuda", "cuda-bindings"])
def test_through_a_real_cuda_library(library, tmp_path):
    rerun(["test_cases.py", "test_calls.py", "-k", "not opencl"], tmp_path, THROUGH=library)


def test_streams_and_captures(tmp_path):
    rerun(["driver"], tmp_path, OPSMITH_STANDIN_DEVICES="2")
