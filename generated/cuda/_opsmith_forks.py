# SPDX-License-Identifier: MIT
"""Forked children, in which a device's runtime would hang or fail obscurely."""

from __future__ import annotations

import os
from collections.abc import Callable

_first_users: dict[str, int] = {}  # a process id, by runtime


def after_fork(function: Callable[[], object]) -> None:
    """Has each forked child call it. Windows has no forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


def claim(runtime: str) -> None:
    """Call before any use of "OpenCL" or "CUDA"."""
    process = os.getpid()
    if _first_users.setdefault(runtime, process) != process:
        raise RuntimeError(
            f"{runtime} cannot run in a process that was forked after its parent used it: start "
            'workers with the spawn method, as in multiprocessing.get_context("spawn") or '
            'DataLoader(..., multiprocessing_context="spawn")'
        )
