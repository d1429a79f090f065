"""How one checker runs a kernel."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    seed: int = 0
    cases_per_variant: int = 5
    tree: Path | None = None  # check the files here, and not freshly rendered ones
    through_c: bool = False  # launch through the tree's C stubs
    c_flags: tuple[str, ...] = ()  # for compiling those
    elements: int = 2**18  # in any tensor of a call, unless the baked extents need more
    most_elements: int = 2**26  # even then
    long_sum: int = 2**22  # inputs of the calls that test a sum's accuracy; 0 for none
    fallback: bool = True  # whether to run it too, on a device that has no need of it
    guard_bytes: int = 256
    emulation: str = "plain"
    vector_bits: int | None = None  # which to run, of a native tree that has every width
    native_flags: tuple[str, ...] = ()  # for compiling native kernels
    finds_races: bool = False  # between the work-items of native kernels
    allows_races: bool = True  # such as those of a broken promise, which the contract allows
    orders: tuple[str, ...] = ("forward",)  # of an emulated block's threads
    short_ints: bool = False
    findings: str | None = None  # a pattern that a tool's log must not match
    log: Path | None = None
