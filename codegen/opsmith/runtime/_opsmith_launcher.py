# SPDX-License-Identifier: MIT
"""Loads _opsmith_launcher.c, and decides whose threads it uses."""

from __future__ import annotations

import ctypes
import os
import sys
from functools import cache
from pathlib import Path

import numpy as np

from ._opsmith_compiler import HERE, find_compiler

HAD_BAD_INDEX = NotImplemented  # one object, since several trees may share one compiled launcher
_FORKED_WITHOUT_EXEC = 0x40  # among Linux's flags of a process


def cores() -> int:
    """That this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Launcher:
    def __init__(self) -> None:
        source = (HERE / "_opsmith_launcher.c").read_text(encoding="utf-8")
        holding_gil = find_compiler().library(source, ["-O2", "-pthread", "-x", "c"], ctypes.PyDLL)
        self._library = ctypes.CDLL(None, handle=holding_gil._handle)
        self.run_script = self._library.run_script
        self.run_script.argtypes = (ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)
        holding_gil.start.argtypes = (ctypes.py_object,) * 4
        holding_gil.start.restype = ctypes.py_object
        self.repeat, self.run_at = holding_gil.start(np.ndarray, np.empty, "dtype", HAD_BAD_INDEX)
        self.follows_torch = False
        os.register_at_fork(after_in_child=self._after_fork)

    def follow_torch(self) -> None:
        """Keeps to PyTorch's number of threads, and runs on its own where they spin when idle."""
        extension = getattr(sys.modules.get("torch"), "_C", None)
        if extension is None:
            return
        self.follows_torch = True
        torch = ctypes.CDLL(extension.__file__)
        parallel, most = (getattr(torch, x, None) for x in ("GOMP_parallel", "omp_get_max_threads"))
        sleeps = os.environ.get("OMP_WAIT_POLICY", "").lower() == "passive"
        self._library.share_threads(None if sleeps or _may_be_forked() else parallel, most)

    def _after_fork(self) -> None:
        self._library.share_threads(None, None)
        self.follows_torch = False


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
