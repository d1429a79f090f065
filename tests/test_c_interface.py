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

CMAKE = Path(sys.executable).with_name("cmake")
GRAD = {"op": "gather_grad", "shape": ["rows", "columns"], "dtype": "float32"}
NODES = {"nodes": ["/block/Grad", '"??/\né', "long" * 2000], "fused_nodes": ["relu"]}
SPEC = {
    "prefix": "acme",
    "kernel": [GRAD | {"name": "table_grad"} | NODES, GRAD | {"name": "narrow", "index_width": 32}],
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


@pytest.mark.parametrize("backend", ["opencl", "cuda"])
def test_saved_programs_flags_and_events(backend, tmp_path):
    opsmith.generate(SPEC, tmp_path, backend)
    inputs = [*tmp_path.glob(f"{backend}/*.c"), *hosts.link_flags(backend)]
    program = build_program(ROOT / "tests/c/production.c", tmp_path, backend, *inputs)
    options = {"ASAN_OPTIONS": "protect_shadow_gap=0:detect_leaks=0"}
    assert run([program], tmp_path.glob("cuda/*.cu"), **options) == "all served\n"


def test_the_prefix_reaches_every_symbol(tmp_path):
    for backend in ("opencl", "cuda", "native"):
        opsmith.generate(SPEC | {"kernel": SPEC["kernel"][1:]}, tree := tmp_path / backend, backend)
        assert not any(item.problem for item in opsmith.build(tree, architectures=[80]))
        listed = run(["nm", "-gj", "--defined-only", tree / f"build/libacme_{backend}.a"]).split()
        assert {name[:5] for name in listed if not name.endswith(":")} == {"acme_"}


def configure(folder, source, *options):
    """Wheels are not laid out as the SDKs are, so the targets that CMake would find are given."""
    driver, nvrtc, *_ = hosts.link_flags("cuda")
    sdk = host_compiler.sdk_root
    libraries = {
        "OpenCL::OpenCL": ("opencl", hosts.link_flags("opencl")[0]),
        "CUDA::cuda_driver": ("cuda", driver),
        "CUDA::nvrtc": ("cuda", nvrtc),
    }
    lines = [
        f"add_library({target} INTERFACE IMPORTED)\n"
        f"target_link_libraries({target} INTERFACE {library})\n"
        f"target_include_directories({target} INTERFACE {sdk(backend)}/include)\n"
        for target, (backend, library) in libraries.items()
    ]
    (folder / "sdk.cmake").write_text("".join(lines))
    given = f"-DCMAKE_PROJECT_example_INCLUDE={folder / 'sdk.cmake'}"
    return run([CMAKE, "-S", source, "-B", folder, given, *options])


def test_a_program_starts_with_no_driver(tmp_path):
    opsmith.generate(SPEC, tmp_path / "kernels", "cuda")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(example C)\nadd_subdirectory(kernels)\n"
        "add_executable(example main.c)\ntarget_link_libraries(example PRIVATE acme::cuda)\n"
    )
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "cuda/narrow.h"\n'
        "int main(void) { char error[99]; acme_options options = {0, 0, 0, error, 99};\n"
        "acme_cu_kernel *kernel; int status = acme_cu_create_with(&narrow_cu, &options, &kernel);\n"
        'printf("%d %s", status, error); }'
    )
    (build := tmp_path / "build").mkdir()
    configure(build, tmp_path, "-DCMAKE_SKIP_RPATH=ON")
    run([CMAKE, "--build", build])
    assert "libcuda" not in run(["readelf", "-d", build / "example"])
    if not cuda.has_gpu():
        only_nvrtc = {"LD_LIBRARY_PATH": str(host_compiler.sdk_root("cuda") / "lib")}
        printed = subprocess.check_output([build / "example"], env=only_nvrtc, text=True)
        assert printed == "14 libcuda.so.1 is missing: install NVIDIA's driver"


def test_cmake_says_what_is_missing(tmp_path):
    opsmith.generate(SPEC, tmp_path)
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("OpenCL", "CUDAToolkit")]
    printed = run([CMAKE, "-S", tmp_path, "-B", tmp_path / "build", *hidden])
    assert "acme::opencl is left out: libOpenCL" in printed
    assert "acme::cuda is left out: the CUDA Toolkit" in printed


def test_both_backends_and_two_trees_link_into_one_cxx_program(tmp_path):
    opsmith.generate(SPEC, tmp_path / "a")
    opsmith.generate(GRAD | {"name": "narrow"}, tmp_path / "b")
    includes = [*host_compiler.include_flags("cuda"), *host_compiler.include_flags("opencl")]
    run_in = {"cwd": tmp_path, "check": True}
    for number, source in enumerate(tmp_path.glob("*/*/*.c")):
        subprocess.run(
            [host_compiler.tool("CC"), *includes, "-c", source, "-o", f"{number}.o"], **run_in
        )
    main = ""
    for tree, prefix in (("a", "acme"), ("b", "opsmith")):
        main += f'#include "{tree}/opencl/narrow.h"\n#include "{tree}/cuda/narrow.h"\n'
        main += f'bool {tree} = {prefix}_cl_find("narrow") == &narrow_cl'
        main += f' && {prefix}_cu_find("narrow") == &narrow_cu;\n'
    main += 'int main() { return !(a && b) || (void *)acme_cl_find("narrow") == &narrow_cl; }'
    (tmp_path / "main.cpp").write_text(main)
    libraries = [*hosts.link_flags("opencl"), *hosts.link_flags("cuda")]
    subprocess.run(
        [host_compiler.tool("CXX"), *includes, "main.cpp", *tmp_path.glob("*.o"), *libraries],
        **run_in,
    )
    assert run([tmp_path / "a.out"]) == ""


@pytest.mark.parametrize("backend", ["opencl", "cuda"])
def test_example(backend, tmp_path):
    other = "CUDA" if backend == "opencl" else "OPENCL"
    options = f"-DOPSMITH_{other}=OFF", f"-DCMAKE_SKIP_RPATH={backend == 'cuda'}"
    configure(tmp_path, ROOT / "examples" / backend, *options)
    run([CMAKE, "--build", tmp_path])
    assert (
        run([tmp_path / "example"], [ROOT / "generated/cuda/gather_b4.cu"]) == "[2, 2]: 3 1 6 4\n"
    )
