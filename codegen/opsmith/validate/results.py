"""What validating one kernel on one target found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Result:
    kernel: str
    target: str
    level: str  # how far it got: "ran", "emulated", "compiled" or "not run"
    checker: str = ""  # of `--sanitize`; none for the plain run
    device: str = ""
    cases: int = 0
    reached: list[str] = field(default_factory=list)
    unreached: list[str] = field(default_factory=list)
    failure: str | None = None
    repeat: str | None = None  # a command that shows the failure again
    note: str | None = None
    scaled: bool = False  # too large to run: the note says what ran in its place
    skipped: str | None = None  # why no device here suits it
    unsupported: str | None = None  # what the device lacks for it, or for some of its variants

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def status(self) -> str:
        if self.failure is None and (self.skipped or self.unsupported):
            return "skipped" if self.skipped else "unsupported"
        return "passed" if self.failure is None and self.cases > 0 else "failed"

    @property
    def where(self) -> str:
        return f"{self.target} with {self.checker}" if self.checker else self.target


def is_success(results: Sequence[Result]) -> bool:
    """Nothing failed, and there was a device for something."""
    statuses = {result.status for result in results}
    return "failed" not in statuses and statuses != {"skipped"}
