"""Compiling the emulator, and CUDA source for it, with the host's C++ compiler."""

from __future__ import annotations

import hashlib
import re
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from opsmith.devices import host_compiler
from opsmith.errors import CacheError
from opsmith.paths import cache_root
from opsmith.support import support

HERE = Path(__file__).parent
RUNTIME_SOURCES = ("scheduler.cpp", "direct.cpp", "traffic.cpp")

_FLAGS = ("-std=c++17", "-O1", "-shared", "-fPIC", "-fno-strict-aliasing", "-ffp-contract=off")
_SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1")
_TRACING = ("-fsanitize=thread", "-DEMULATOR_TRACED", "-w")
# Accesses are counted without optimisation, which would split a wide load into narrow ones.
MODES = {
    "plain": (),
    "sanitized": _SANITIZERS,
    "traced": _TRACING,
    "counted": (*_TRACING, "-O0"),
    "ptx": ("-include", str(HERE / "ptx.h"), "-w"),
}
_KERNEL = re.compile(r"__global__\s+(?:__launch_bounds__\((\d+)[^)]*\)\s+)?void\s+(\w+)")


def compiler() -> str:
    return host_compiler.tool("CXX")


@cache
def _fingerprint() -> bytes:
    version = subprocess.run([compiler(), "--version"], capture_output=True, check=False).stdout
    sources = sorted(path for path in HERE.iterdir() if path.suffix in (".h", ".cpp"))
    return hashlib.sha256(version + b"".join(path.read_bytes() for path in sources)).digest()


def shared_library(name: str, arguments: Sequence[str], source: str = "") -> Path:
    """Compiles once for each compiler, flags and text; processes may race to do so."""
    key = hashlib.sha256(_fingerprint() + repr((arguments, source)).encode()).hexdigest()[:32]
    entry = cache_root() / "emulator" / key / name

    def build(target: Path) -> None:
        command = [compiler(), *_FLAGS, *arguments]
        if _TRACING[0] in arguments:  # linked apart, or ThreadSanitizer's runtime would come too
            host_compiler.run([*command, "-c", "-o", f"{target}.o"], source, target.parent)
            command = [compiler(), "-shared", f"{target}.o"]
        host_compiler.run([*command, "-o", target], source, target.parent)

    try:
        return Path(support("cache").built(entry, build))
    except OSError as error:
        raise CacheError(str(error)) from None


def runtime(mode: str) -> Path:
    sources = [str(HERE / name) for name in RUNTIME_SOURCES]
    return shared_library(
        "libemulator.so", ["-O2", *_SANITIZERS * (mode == "sanitized"), *sources, "-ldl"]
    )


def module(source: str, name: str, mode: str = "plain", only: str | None = None) -> Path:
    """The source, followed by a table through which the emulator calls its kernels, or just one."""
    entries = "".join(
        f'emulator::Caller<{symbol}>::entry("{symbol}", {bound or 1024}),\n'
        for bound, symbol in _KERNEL.findall(source)
        if only in (None, symbol)
    )
    table = (
        'extern "C" __attribute__((visibility("default")))\n'
        "const emulator::Entry *emulator_attach(emulator::Thread *thread) {\n"
        f"static constexpr emulator::Entry entries[] = {{\n{entries}{{}}}};\n"
        "emulator::current = thread;\nreturn entries;\n}\n"
    )
    # Hidden, or the loader would merge same-named kernels of different modules.
    arguments = [
        "-include",
        str(HERE / "prelude.h"),
        "-fvisibility=hidden",
        *MODES[mode],
        "-x",
        "c++",
        "-",
    ]
    return shared_library(f"{name}.so", arguments, f'#line 1 "{name}.cu"\n{source}\n{table}')
