# SPDX-License-Identifier: MIT
"""Loads _opsmith_launcher.c, and decides whose threads it uses."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from ._opsmith_compiler import HERE, find_compiler
from ._opsmith_forks import after_fork

HAD_BAD_INDEX = NotImplemented  # one object, since several trees may share one compiled launcher
_FORKED_WITHOUT_EXEC = 0x40  # among Linux's flags of a process
# at::get_num_threads, which unlike OpenMP's own count holds on a thread that is new to PyTorch.
_TORCH_THREADS = (
    "?get_num_threads@at@@YAHXZ" if sys.platform == "win32" else "_ZN2at15get_num_threadsEv"
)
_PLACES = ("omp_get_num_places", "omp_get_place_num_procs", "omp_get_place_proc_ids")


def cores() -> int:
    """That this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Launcher:
    def __init__(self) -> None:
        source = (HERE / "_opsmith_launcher.c").read_text(encoding="utf-8")
        flags = ["-O2", "-pthread", "-x", "c"]
        library = find_compiler().library(source, flags, ctypes.PyDLL, _python_library())
        library.start.argtypes = (*[ctypes.py_object] * 4, ctypes.c_ulong)
        library.start.restype = ctypes.py_object
        self._library = library
        main = threading.main_thread().ident
        self.repeat, self.run_at = library.start(np.ndarray, np.empty, "dtype", HAD_BAD_INDEX, main)
        self.follows_torch = False
        after_fork(self._forget_host)

    def read_settings(self) -> None:
        """OMP_NUM_THREADS, the cgroup's quota, and the cores among which OpenMP pins threads."""
        if self._library.read_settings():
            self._library.note_places(None, None, None)
            for runtime in _openmp_runtimes():
                self._library.note_places(*(getattr(runtime, name, None) for name in _PLACES))

    def threads_for(self, wanted: int) -> int:
        """How many a large call from this thread takes."""
        if not self.follows_torch:
            self.follow_torch()
        return int(self._library.threads_for(wanted))

    def follow_torch(self) -> None:
        """Keeps to PyTorch's number of threads, and runs on its own where they spin when idle."""
        extension = getattr(sys.modules.get("torch"), "_C", None)
        if extension is None:
            return
        parallel = getattr(torch := ctypes.CDLL(extension.__file__), "GOMP_parallel", None)
        if sys.platform == "win32":  # where a library does not offer what it links
            torch = ctypes.CDLL(str(Path(extension.__file__).with_name("lib") / "torch_cpu.dll"))
        most = getattr(torch, _TORCH_THREADS, None)
        sleeps = os.environ.get("OMP_WAIT_POLICY", "").lower() == "passive"
        self._library.share_threads(None if sleeps or _may_be_forked() else parallel, most)
        self.follows_torch = True

    def _forget_host(self) -> None:
        self._library.forget_host()
        self.follows_torch = False


def _python_library() -> list[str]:
    """On Windows, a library must name the one whose functions it calls."""
    if sys.platform != "win32":
        return []
    name = f"python{sys.winver.partition('-')[0].replace('.', '')}.dll"
    return ["-x", "none", str(Path(sys.base_prefix, name))]


def _openmp_runtimes() -> Iterator[ctypes.CDLL]:
    """Those that are loaded. Wheels bring their own, under many names."""
    with suppress(OSError):
        maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
        for path in set(re.findall(r" (/.*/lib[gi]?omp[^/\n]*)$", maps, re.MULTILINE)):
            with suppress(OSError):
                yield ctypes.CDLL(path, os.RTLD_NOLOAD)


def _may_be_forked() -> bool:
    """OpenMP hangs in a forked child, and the fork may have come before this module loaded."""
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return True
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


@cache
def launcher() -> Launcher:
    return Launcher()
