"""Staying usable while the process exits."""

from __future__ import annotations

import atexit
import threading
import weakref
from collections.abc import Callable

import torch


def lasting_library(namespace: str) -> torch.library.Library:
    """PyTorch would take its ops away in an exit handler, though later handlers may need them."""
    library = torch.library.Library(namespace, "FRAGMENT")
    for reference in weakref.getweakrefs(library):
        if isinstance(reference.__callback__, weakref.finalize):
            reference.__callback__.atexit = False
    return library


class _OnRelease:
    def __init__(self, function: Callable[[], None]) -> None:
        self.function = function

    def __del__(self) -> None:
        if not threading.main_thread().is_alive():  # else a forked worker is clearing its handlers
            self.function()


def after_exit_handlers(function: Callable[[], None]) -> None:
    """Python lets go of the handlers' arguments once all have run, and before it finalises."""
    atexit.register(lambda _: None, _OnRelease(function))
