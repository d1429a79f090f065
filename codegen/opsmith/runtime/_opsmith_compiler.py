# SPDX-License-Identifier: MIT
"""Compiling native code for this CPU with the machine's own compiler, and keeping the results."""

from __future__ import annotations

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ._opsmith_cache import built, cache_root

HERE = Path(__file__).parent
KERNEL_FLAGS = (
    *("-std=c++17", "-O3", "-fno-fast-math", "-fno-math-errno"),
    *("-fno-exceptions", "-fno-rtti", "-Wno-psabi"),
)
THIS_CPU = "-march=native" if platform.machine() in ("x86_64", "AMD64") else "-mcpu=native"
# GCC for Windows spills wide vectors as if it had aligned the stack for them.
MINGW_FLAG = "-Wa,-muse-unaligned-vector-move"
_LINK_FLAGS = {"darwin": ["-undefined", "dynamic_lookup"], "win32": ["-static"]}
_CANDIDATES = ("c++", "g++", "clang++", "cc", "gcc", "clang")
_HOW_TO_GET = (
    "install GCC or Clang, as with `sudo apt-get install g++`, `xcode-select --install` or on "
    "Windows with MinGW, or name one in CXX"
)


class MissingCompilerError(RuntimeError):
    pass


class CompileError(RuntimeError):
    pass


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]  # with the flags that choose the CPU
    macros: str  # which it defines: they hold its version, and each instruction set that it may use

    def defines(self, macro: str) -> bool:
        return f"#define {macro} " in self.macros

    @property
    def vector_bytes(self) -> int:
        return 64 if self.defines("__AVX512VL__") else 32 if self.defines("__AVX2__") else 16

    def run(
        self, arguments: Sequence[str | Path], source: str = "", scratch: Path | None = None
    ) -> None:
        """`scratch` is a folder for the compiler's temporary files."""
        command = [*self.command, *arguments]
        if self.defines("__MINGW64__") and not self.defines("__clang__"):
            command.append(MINGW_FLAG)
        variables = os.environ | {"TMPDIR": str(scratch)} if scratch else None
        done = subprocess.run(
            command, input=source, env=variables, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise CompileError(done.stderr.strip() or f"{self.command[0]} failed")

    def library(
        self,
        source: str,
        flags: Sequence[str],
        loader: type[ctypes.CDLL],
        linked: Sequence[str] = (),
    ) -> ctypes.CDLL:
        """Compiles once for each compiler, CPU and text. With no usable cache, each time."""
        links = _LINK_FLAGS.get(sys.platform, ["-Wl,--as-needed"])
        arguments = ["-shared", "-fPIC", "-w", "-I", str(HERE), *links, *flags, "-", *linked, "-lm"]
        key = repr((self, _headers(), links, flags, linked, source))
        entry = cache_root() / "native" / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.so"

        def build(target: Path) -> None:
            self.run([*arguments, "-o", target], source, target.parent)

        return loader(str(built(entry, build)))


def find_compiler() -> Compiler:
    """CXX names one. OPSMITH_NATIVE_FLAGS takes the place of the flag for this machine's CPU."""
    return _find(*map(os.environ.get, ("CXX", "OPSMITH_NATIVE_FLAGS", "PATH")))


@cache
def _find(named: str | None, flags: str | None, path: str | None) -> Compiler:
    reason = f"CXX names {named}, which was not found" if named else "there is no C++ compiler"
    for name, *options in [_words(named)] if named else [[x] for x in _CANDIDATES]:
        if not (program := shutil.which(name)):
            continue
        for target in [_words(flags)] if flags else [[THIS_CPU], []]:
            command = (program, *options, *target)
            asked = [*command, "-std=c++17", "-dM", "-E", "-x", "c++", os.devnull]
            done = subprocess.run(asked, capture_output=True, text=True, check=False)
            if done.returncode == 0 and "__GNUC__" in done.stdout:
                return Compiler(command, "\n".join(sorted(done.stdout.splitlines())))
            reason = f"{name} cannot compile C++17 ({done.stderr.strip()[:200]})"
    raise MissingCompilerError(f"native kernels need a compiler, but {reason}: {_HOW_TO_GET}")


def _words(text: str) -> list[str]:
    """On Windows a backslash is part of a path."""
    return shlex.split(text.replace(os.sep, "/"))


@cache
def _headers() -> list[str]:
    return [path.read_text(encoding="utf-8") for path in sorted(HERE.glob("_opsmith_*.h*"))]
