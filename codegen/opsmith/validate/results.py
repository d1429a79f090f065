"""What validating one kernel on one target found."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Result:
    kernel: str
    target: str
    level: str  # how far it got: "ran", "emulated", "compiled" or "not run"
    device: str = ""
    cases: int = 0
    reached: list[str] = field(default_factory=list)
    unreached: list[str] = field(default_factory=list)
    failure: str | None = None
    note: str | None = None

    @property
    def passed(self) -> bool:
        return self.failure is None and self.cases > 0
