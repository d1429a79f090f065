# SPDX-License-Identifier: MIT
"""Refusing to use a device in a forked child, where its runtime would hang or fail obscurely."""

from __future__ import annotations

import os

_first_users: dict[str, int] = {}  # a process id, by runtime


def claim(runtime: str) -> None:
    """Call before any use of "OpenCL" or "CUDA"."""
    process = os.getpid()
    if _first_users.setdefault(runtime, process) != process:
        raise RuntimeError(
            f"{runtime} cannot run in a process that was forked after its parent used it: start "
            'workers with the spawn method, as in multiprocessing.get_context("spawn") or '
            'DataLoader(..., multiprocessing_context="spawn")'
        )
