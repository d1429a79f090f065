"""What validating one kernel on one target found."""

from __future__ import annotations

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

    @property
    def passed(self) -> bool:
        return self.failure is None and self.cases > 0

    @property
    def where(self) -> str:
        return f"{self.target} with {self.checker}" if self.checker else self.target
