"""Compiling generated C with the host's compiler."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from opsmith.devices import webgpu
from opsmith.errors import BuildError, DeviceError

WARNINGS = ("-pedantic", "-Wall", "-Wextra", "-Werror")

_TOOLS = {"CC": ("cc", "gcc", "clang"), "CXX": ("g++", "clang++"), "AR": ("ar",)}
_HEADERS = {
    "opencl": ("CL/cl.h", "`sudo apt-get install opencl-c-headers`, or Opsmith's `cuda` extra"),
    "cuda": ("cuda.h", "Opsmith's `cuda` extra, or set CUDA_HOME"),
}


def tool(variable: str) -> str:
    """The C compiler, C++ compiler or archiver, by the variable that can name it."""
    for name in filter(None, (os.environ.get(variable), *_TOOLS[variable])):
        if path := shutil.which(name):
            return path
    raise DeviceError(
        f"{_TOOLS[variable][0]} is missing: run `sudo apt-get install g++`, or set {variable}"
    )


def run(command: Sequence[str | Path], source: str = "", scratch: Path | None = None) -> None:
    """`scratch` is a folder for the command's temporary files."""
    variables = os.environ | {"TMPDIR": str(scratch)} if scratch else None
    done = subprocess.run(
        command, input=source, env=variables, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise BuildError(done.stderr.strip() or f"{command[0]} exited with {done.returncode}")


@cache
def sdk_root(backend: str) -> Path:
    """The folder whose `include` has the backend's header: from wheels, or else the system's."""
    header, fix = _HEADERS[backend]
    wheels = importlib.util.find_spec("nvidia")
    roots = (
        [Path(folder, "cu13") for folder in wheels.submodule_search_locations or ()]
        if wheels
        else []
    )
    roots += map(
        Path, filter(None, (os.environ.get("CUDA_HOME"), "/usr/local/cuda", "/usr/local", "/usr"))
    )
    for root in roots:
        if (root / "include" / header).is_file():
            return root
    raise DeviceError(f"{header} is missing: install {fix}")


def include_flags(backend: str) -> list[str]:
    if backend == "webgpu":
        return ["-isystem", str(webgpu.c_library().parent)]
    if backend not in _HEADERS:
        return []
    folder = sdk_root(backend) / "include"
    # Naming the compiler's own folder again would break its search order.
    return [] if folder == Path("/usr/include") else ["-isystem", str(folder)]


def compile_object(source: Path, target: Path, backend: str, flags: Sequence[str] = ()) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    options = ["-std=c99", *WARNINGS, "-O2", "-fPIC", *include_flags(backend), *flags]
    run([tool("CC"), *options, "-c", source, "-o", target])


def check_as_cxx(header: Path, backend: str) -> None:
    options = ["-std=c++11", *WARNINGS, "-fsyntax-only", *include_flags(backend)]
    run([tool("CXX"), *options, "-include", header, "-x", "c++", "-"])


def archive(target: Path, objects: Sequence[Path]) -> None:
    target.unlink(missing_ok=True)
    run([tool("AR"), "rcs", target, *objects])


def shared_library(
    sources: Sequence[Path], backend: str, flags: Sequence[str | Path] = ()
) -> ctypes.CDLL:
    """Compiles C, and loads it into this process."""
    options = ["-std=c99", "-Werror=implicit-function-declaration", "-shared", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, "library.so")
        run([tool("CC"), *options, *include_flags(backend), *sources, *flags, "-o", target])
        return ctypes.CDLL(str(target))


def link_flags(backend: str) -> list[str]:
    """For OpenCL's loader, NVRTC, wgpu or threads. Wheels have no unversioned names."""
    if backend == "webgpu":
        return [str(library := webgpu.c_library()), f"-Wl,-rpath,{library.parent}"]
    if backend not in _HEADERS:
        return ["-pthread", "-lm"]
    folder = sdk_root(backend) / "lib"
    name = "libOpenCL.so.1" if backend == "opencl" else "libnvrtc.so.13"
    if (folder / name).exists():
        return [str(folder / name), f"-Wl,-rpath,{folder}"]
    return [f"-L{folder}64", f"-l:{name}"]
