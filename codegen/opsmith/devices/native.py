"""The compiler of native kernels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opsmith.errors import BuildError, DeviceError
from opsmith.support import support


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


def compile_object(source: Path, target: Path, flags: Sequence[str] = ()) -> None:
    runtime = support("compiler")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        compiler().run([*runtime.KERNEL_FLAGS, *flags, "-fPIC", "-c", source, "-o", target])
    except runtime.CompileError as error:
        raise BuildError(str(error)) from None
