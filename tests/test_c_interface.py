"""C programs against generated trees: refusals, leaks, CMake and the examples."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import hosts
import opsmith
from harness import ROOT
from opsmith.devices import cuda, host_compiler
from opsmith.devices.emulator import standin

GRAD = {"op": "gather_grad", "shape": ["rows", "columns"], "dtype": "float32"}
SPEC = {
    "prefix": "acme",
    "kernel": [GRAD | {"name": "table_grad"}, GRAD | {"name": "narrow", "index_width": 32}],
}


def run(command, sources=(), **environment):
    if cuda.has_gpu():
        paths = [host_compiler.sdk_root("cuda") / "lib", os.environ.get("LD_LIBRARY_PATH")]
        environment["LD_LIBRARY_PATH"] = ":".join(map(str, filter(None, paths)))  # for NVRTC
    else:
        environment |= standin.environment(sources, hosts.new_folder())
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]
    return done.stdout


def build_program(source, tree, backend, *inputs):
    program = hosts.new_folder() / "program"
    flags = ["-std=c99", *hosts.SANITIZERS, "-I", tree, *host_compiler.include_flags(backend)]
    flags += ["-DON_CUDA"] * (backend == "cuda") + ["-DON_STANDIN"] * (not cuda.has_gpu())
    host_compiler.run([host_compiler.tool("CC"), *flags, source, *inputs, "-o", program])
    return program


def test_refusals_on_opencl(tmp_path):
    opsmith.generate(SPEC, tmp_path, "opencl", "gpu")
    inputs = [*tmp_path.glob("opencl/*.c"), *hosts.link_flags("opencl")]
    program = build_program(ROOT / "tests/c/interface.c", tmp_path, "opencl", *inputs)
    # Only what a stub allocates itself: an OpenCL runtime keeps its compiler's memory for good.
    done = subprocess.run(
        [program], capture_output=True, text=True, env=os.environ | {"LSAN_OPTIONS": "exitcode=0"}
    )
    assert done.stdout == "all refused\n", done.stdout + done.stderr
    assert not [line for line in done.stderr.splitlines() if "#1 " in line and "acme_" in line]


def test_refusals_and_driver_failures_with_embedded_cubins(tmp_path):
    opsmith.generate(SPEC, tmp_path, "cuda")
    architectures = [cuda.gpu_driver().architecture] if cuda.has_gpu() else [75, 80]
    assert not any(
        item.problem
        for item in opsmith.build(tmp_path, architectures=architectures, embed_cubins=True)
    )
    embedding = [
        "-DACME_EMBED_CUBINS",
        "-I",
        tmp_path / "build/cuda",
        standin.library(),
    ]  # no NVRTC
    inputs = [*tmp_path.glob("cuda/*.c"), *embedding]
    program = build_program(ROOT / "tests/c/interface.c", tmp_path, "cuda", *inputs)
    options = {"OPSMITH_STANDIN_ARCH": "86", "ASAN_OPTIONS": "protect_shadow_gap=0"}
    assert run([program], tmp_path.glob("cuda/*.cu"), **options) == "all refused\n"

    opsmith.generate(
        SPEC | {"kernel": [item | {"thread_work": 2} for item in SPEC["kernel"]]}, tmp_path, "cuda"
    )
    with pytest.raises(opsmith.BuildError, match="stale"):
        build_program(ROOT / "tests/c/interface.c", tmp_path, "cuda", *inputs)


def test_both_backends_and_two_trees_link_into_one_cxx_program(tmp_path):
    opsmith.generate(SPEC, tmp_path / "a")
    opsmith.generate(GRAD | {"name": "other"}, tmp_path / "b")
    includes = [*host_compiler.include_flags("cuda"), *host_compiler.include_flags("opencl")]
    run_in = {"cwd": tmp_path, "check": True}
    for number, source in enumerate(tmp_path.glob("*/*/*.c")):
        subprocess.run(
            [host_compiler.tool("CC"), *includes, "-c", source, "-o", f"{number}.o"], **run_in
        )
    headers = ["a/opencl/narrow.h", "a/cuda/narrow.h", "b/opencl/other.h", "b/cuda/other.h"]
    main = "".join(f'#include "{header}"\n' for header in headers)
    main += 'int main() { return acme_cl_find("narrow") != &narrow_cl'
    main += " || opsmith_cu_ops[0] != &other_cu; }"
    (tmp_path / "main.cpp").write_text(main)
    libraries = [*hosts.link_flags("opencl"), *hosts.link_flags("cuda")]
    subprocess.run(
        [host_compiler.tool("CXX"), *includes, "main.cpp", *tmp_path.glob("*.o"), *libraries],
        **run_in,
    )
    assert run([tmp_path / "a.out"]) == ""


@pytest.mark.parametrize("backend", ["opencl", "cuda"])
def test_example(backend, tmp_path):
    """Wheels are not laid out as the SDKs are, so the targets that CMake would find are given."""
    libraries = [str(flag) for flag in hosts.link_flags(backend) if not str(flag).startswith("-Wl")]
    targets = ["OpenCL::OpenCL"] if backend == "opencl" else ["CUDA::cuda_driver", "CUDA::nvrtc"]
    sdk = host_compiler.sdk_root(backend)
    lines = [
        f"add_library({target} INTERFACE IMPORTED)\n"
        f"target_link_libraries({target} INTERFACE {library})\n"
        f"target_include_directories({target} INTERFACE {sdk}/include)\n"
        for target, library in zip(targets, libraries, strict=True)
    ]
    (tmp_path / "sdk.cmake").write_text("".join(lines))
    cmake = Path(sys.executable).with_name("cmake")
    given = f"-DCMAKE_PROJECT_example_INCLUDE={tmp_path / 'sdk.cmake'}"
    run(
        [
            cmake,
            "-S",
            ROOT / "examples" / backend,
            "-B",
            tmp_path,
            given,
            "-DCMAKE_SKIP_RPATH=" + str(backend == "cuda"),
        ]
    )
    run([cmake, "--build", tmp_path])
    assert (
        run([tmp_path / "example"], [ROOT / "generated/cuda/gather_b4.cu"]) == "[2, 2]: 3 1 6 4\n"
    )
