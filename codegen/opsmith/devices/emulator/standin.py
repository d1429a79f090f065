"""Building the stand-in `libcuda.so.1`, which lets unchanged CUDA programs run with no GPU."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from opsmith.devices import host_compiler
from opsmith.devices.emulator import toolchain

MODULES_VARIABLE = "OPSMITH_STANDIN_MODULES"
DEVICE_NAME = "stand-in over the CUDA emulator"


@cache
def library() -> Path:
    """Every other function of cuda.h is there too, so that anything links, and is unsupported."""
    includes = host_compiler.include_flags("cuda")
    command = [host_compiler.tool("CC"), *includes, "-E", "-P", "-include", "cuda.h", "-"]
    header = subprocess.run(command, input="", capture_output=True, text=True, check=True).stdout
    names = {*re.findall(r"CUresult\s+(cu\w+)\s*\(", header), "cuProfilerStart", "cuProfilerStop"}
    names.add("cuProfilerInitialize")
    rest = "".join(
        f'extern "C" __attribute__((weak)) int {name}() {{ return 801; }}\n'
        for name in sorted(names)
    )
    sources = [
        *toolchain.HERE.glob("libcuda_*.cpp"),
        *map(toolchain.HERE.joinpath, toolchain.RUNTIME_SOURCES),
    ]
    link = ["-Wl,-soname,libcuda.so.1", "-ldl"]
    path = toolchain.shared_library(
        "libcuda.so.1", [*includes, *sorted(map(str, sources)), "-x", "c++", "-", *link], rest
    )
    for_linker = path.with_name("libcuda.so")
    if not for_linker.exists():
        temporary = path.with_name(f"link{os.getpid()}")
        temporary.symlink_to(path.name)
        temporary.replace(for_linker)
    return path


def offer(source: str, name: str) -> None:
    """Has the stand-in in this process run `source` for the next cubin that it loads."""
    os.environ[MODULES_VARIABLE] = str(toolchain.module(source, name).parent)


def environment(sources: Iterable[Path], folder: Path) -> dict[str, str]:
    """The variables under which a program finds the stand-in, and it finds these .cu files."""
    folder.mkdir(parents=True, exist_ok=True)
    for source in sources:
        link = folder / f"{source.stem}.so"
        link.unlink(missing_ok=True)
        link.symlink_to(toolchain.module(source.read_text(encoding="utf-8"), source.stem))
    return {"LD_LIBRARY_PATH": library_path(), MODULES_VARIABLE: str(folder)}


def library_path() -> str:
    """With NVRTC's folder too."""
    paths = [
        library().parent,
        host_compiler.sdk_root("cuda") / "lib",
        os.environ.get("LD_LIBRARY_PATH"),
    ]
    return ":".join(map(str, filter(None, paths)))
