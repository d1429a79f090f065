"""The compiler of native kernels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from opsmith.errors import BuildError, DeviceError
from opsmith.support import support


@dataclass(frozen=True)
class Build:
    """Of the kernels, for the x86-64 CPUs that have wider vectors than all do."""

    name: str
    vector_bits: int
    extensions: str

    @property
    def kernel_flags(self) -> list[str]:
        return [f"-DNATIVE_SUFFIX=_{self.name}", *(f"-m{x}" for x in self.extensions.split())]

    @property
    def macro(self) -> str:
        """Tells the stubs that it is linked."""
        return f"NATIVE_WITH_{self.name.upper()}"


_AVX2 = "avx2 fma f16c bmi bmi2"
WIDER_BUILDS = (
    Build("avx2", 256, _AVX2),
    Build("avx512", 512, f"{_AVX2} avx512f avx512vl avx512bw avx512dq"),
)


def wider_builds(vector_bits: int | None) -> list[Build]:
    """Those that a tree can use, if it was generated for only these vectors."""
    return [x for x in WIDER_BUILDS if vector_bits is None or x.vector_bits <= vector_bits]


def compiler() -> Any:
    try:
        return support("compiler").find_compiler()
    except support("compiler").MissingCompilerError as error:
        raise DeviceError(str(error)) from None


def describe() -> str:
    found = compiler()
    is_clang = found.defines("__clang__")
    version = re.search(
        rf"#define {'__clang_major__' if is_clang else '__GNUC__'} (\d+)", found.macros
    )
    name = f"{'Clang' if is_clang else 'GCC'} {version and version[1]}"
    return f"{name}, {found.vector_bytes * 8}-bit vectors"


def compile_object(
    source: Path, target: Path, flags: Sequence[str] = (), cpu: Sequence[str] | None = None
) -> None:
    """`cpu` takes the place of the flag for this machine's."""
    runtime, found = support("compiler"), compiler()
    if cpu is not None:
        found = replace(found, command=(*(x for x in found.command if x != runtime.THIS_CPU), *cpu))
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        found.run([*runtime.KERNEL_FLAGS, *flags, "-fPIC", "-c", source, "-o", target])
    except runtime.CompileError as error:
        raise BuildError(str(error)) from None
