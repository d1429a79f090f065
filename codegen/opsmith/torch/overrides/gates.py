"""Building gate.cpp against this PyTorch, and placing its gates in the dispatcher."""

from __future__ import annotations

import ctypes
import sys
import time
from collections.abc import Callable, Sequence
from ctypes import c_char_p, c_int64, c_void_p
from functools import cache, partial
from pathlib import Path

import torch

from opsmith.devices import native
from opsmith.errors import BuildError, DeviceError
from opsmith.support import support
from opsmith.torch.exiting import after_exit_handlers
from opsmith.torch.overrides.rules import Rule


class Gate(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("name", "overload")),
        *((name, c_int64) for name in ("on_cuda", *Rule._fields)),
    )


def gate(name: str, device: str, rule: Rule) -> Gate:
    stem, _, overload = name.encode().partition(b".")
    return Gate(stem, overload, device == "CUDA", *rule)


def opener(gates: Sequence[Gate]) -> Callable[[], Callable[[], None]]:
    """A function that opens them all, and returns one that closes them."""
    library, array = _library(), (Gate * len(gates))(*gates)
    return lambda: partial(library.close_gates, c_void_p(library.open_gates(array, len(array))))


@cache
def _library() -> ctypes.CDLL:
    if not hasattr(torch.library, "get_kernel"):
        raise DeviceError(f"enabled() needs PyTorch 2.9 or later, and this is {torch.__version__}")
    root = Path(torch.__file__).parent
    flags = [
        *("-std=c++20", "-O1", "-I", str(_headers(root))),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *["-Wl,--no-as-needed"] * (sys.platform != "darwin"),  # the source comes after them
        *(f"-L{root / 'lib'}", "-lc10", "-ltorch_cpu", "-x", "c++"),
    ]
    source = Path(__file__).with_name("gate.cpp").read_text(encoding="utf-8")
    build = (
        f"// {torch.__version__} {torch.version.git_version}\n"  # which the cache must tell apart
    )
    try:
        library: ctypes.CDLL = native.compiler().library(source + build, flags, ctypes.PyDLL)
    except support("compiler").CompileError as error:
        raise BuildError(f"enabled() needs a compiler for PyTorch's C++20: {error}") from None
    library.open_gates.restype = c_void_p
    after_exit_handlers(partial(_end_offers, library))
    return library


def _headers(root: Path) -> Path:
    """A wheel has them in the package, and conda and Linux distributions under their prefix."""
    library = next(root.glob("lib/libc10.*"), root / "lib" / "libc10").resolve()
    prefixes = root, library.parent.parent, Path(sys.prefix), Path(sys.base_prefix)
    folders = list(dict.fromkeys(prefix / "include" for prefix in prefixes))
    for folder in folders:
        if (folder / "ATen" / "Context.h").is_file():
            return folder
    searched = ", ".join(map(str, folders))
    raise BuildError(f"enabled() needs PyTorch's C++ headers, but there is no ATen in {searched}")


def _end_offers(library: ctypes.CDLL) -> None:
    """A finalising Python kills any daemon thread that is in it, which PyTorch does not survive."""
    library.end_offers()
    while library.offers_under_way() > 0:
        time.sleep(0.001)
