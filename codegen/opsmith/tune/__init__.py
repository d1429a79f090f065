"""Searching a kernel's knobs on a real device."""

from opsmith.tune.search import Outcome, tune

__all__ = ["Outcome", "tune"]
