"""What validating one kernel on one target found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

_NEVER_RAN = "never ran"


@dataclass
class Result:
    kernel: str
    target: str
    level: str  # how far it got: "ran", "emulated", "compiled" or "not run"
    checker: str = ""  # of `--sanitize`; none for the plain run
    device: str = ""
    cases: int = 0
    reached: list[str] = field(default_factory=list)  # variants
    unreached: list[str] = field(default_factory=list)  # functions, and sides of their flags
    failure: str | None = None
    repeat: str | None = None  # a command that shows the failure again
    note: str | None = None
    scaled: bool = False  # too large to run: the note says what ran in its place
    skipped: str | None = None  # why no device here suits it
    unsupported: str | None = None  # what the device lacks for it, or for some of its variants
    functions: int = 0
    functions_run: int = 0
    skipped_examples: list[dict[str, Any]] = field(default_factory=list)  # too large to run
    warnings: list[str] = field(default_factory=list)  # from NVRTC

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def status(self) -> str:
        if self.failure is None and (self.skipped or self.unsupported):
            return "skipped" if self.skipped else "unsupported"
        return "passed" if self.failure is None and self.cases > 0 else "failed"

    def add(self, part: Result, where: str) -> None:
        """Takes in what was found of one part of the kernel. The first failure stands."""
        if self.failure:
            return
        self.level, self.device, self.note = part.level, part.device, part.note
        self.scaled, self.skipped_examples = part.scaled, part.skipped_examples
        self.skipped, self.unsupported = part.skipped, part.unsupported or self.unsupported
        self.failure = part.failure and f"{where}, {part.failure}"
        self.cases += part.cases
        self.functions += part.functions
        self.functions_run += part.functions_run
        self.reached += [name for name in part.reached if name not in self.reached]
        self.unreached += [f"{name} ({where})" for name in part.unreached]

    def insist_on_coverage(self) -> None:
        if self.passed and self.unreached:
            self.failure = f"{_NEVER_RAN} {', '.join(self.unreached)}"

    @property
    def failed_for_coverage(self) -> bool:
        return (self.failure or "").startswith(_NEVER_RAN)

    @property
    def where(self) -> str:
        return f"{self.target} with {self.checker}" if self.checker else self.target


def is_success(results: Sequence[Result]) -> bool:
    """Nothing failed, and there was a device for something."""
    statuses = {result.status for result in results}
    return "failed" not in statuses and statuses != {"skipped"}
