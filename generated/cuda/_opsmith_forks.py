# SPDX-License-Identifier: MIT
"""Forked children, in which a device's runtime would hang or fail obscurely."""

from __future__ import annotations

import os
from collections.abc import Callable

_used: set[str] = set()
inherited: set[str] = set()  # the runtimes that a parent had used


def after_fork(function: Callable[[], object]) -> None:
    """Has each forked child call it. Windows has no forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


after_fork(lambda: inherited.update(_used))


def claim(runtime: str) -> None:
    """Call before any use of "OpenCL", "CUDA" or "WebGPU"."""
    _used.add(runtime)
    if runtime in inherited:
        raise RuntimeError(
            f"{runtime} cannot run in a process that was forked after its parent used it: start "
            'workers with the spawn method, as in multiprocessing.get_context("spawn") or '
            'DataLoader(..., multiprocessing_context="spawn")'
        )
