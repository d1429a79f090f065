"""How one checker runs a kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opsmith.api.targets import Target
from opsmith.plan.model import Plan


@dataclass(frozen=True)
class Options:
    seed: int = 0
    cases_per_variant: int = 3
    load: Callable[[Plan, Target], Any] | None = None
    tree: Path | None = None  # check the files here, and not freshly rendered ones
    elements: int = 2**18  # in any tensor of a call, unless the baked extents need more
    most_elements: int = 2**26  # even then
    guard_bytes: int = 256
    emulation: str = "plain"
    orders: tuple[str, ...] = ("forward",)  # of an emulated block's threads
    short_ints: bool = False
    findings: str | None = None  # a pattern that a tool's log must not match
    log: Path | None = None
