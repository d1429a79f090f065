"""Where a kernel can run: a backend and a schedule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from opsmith.backends import BACKENDS, DEFAULT_DIALECTS, DIALECTS
from opsmith.backends.backend import Backend, Device
from opsmith.devices import cuda, opencl
from opsmith.errors import UsageError
from opsmith.spec import words

if TYPE_CHECKING:
    from opsmith.planner import Planned

SCHEDULES = ("cpu", "gpu")


@dataclass(frozen=True)
class Target:
    backend: str
    schedule: str

    def __str__(self) -> str:
        return self.runner.label(self.schedule)

    @property
    def runner(self) -> Backend:
        return BACKENDS[self.backend]

    @property
    def dialect(self) -> str:
        return self.runner.dialect.name

    @property
    def level(self) -> str:
        return self.runner.level()

    @property
    def reason_to_skip(self) -> str | None:
        return self.runner.reason_to_skip(self.schedule)

    def fitted(self, item: Planned) -> Planned:
        """Planned for this machine, where the backend's kernels are."""
        from opsmith.planner import for_dialect

        return for_dialect(item, self.dialect, self.runner.vector_bytes())


def option(name: str, value: str | None, choices: tuple[str, ...]) -> str | None:
    try:
        return None if value is None else words.choose(value, choices)
    except ValueError as error:
        raise UsageError(f"{name}: {error}") from None


def checked_options(backend: str | None, schedule: str | None) -> tuple[str | None, str | None]:
    backend = option("backend", backend, tuple(BACKENDS))
    schedule = option("schedule", schedule, SCHEDULES)
    if backend and schedule and schedule not in (dialect := BACKENDS[backend].dialect).schedules:
        others = " or ".join(x.name for x in DIALECTS.values() if schedule in x.schedules)
        has = f"{dialect.name.upper()} has only the {dialect.schedules[0]} schedule"
        raise UsageError(f"{has}: leave the schedule out, or use {others}")
    return backend, schedule


def choose_target(backend: str | None, schedule: str | None, device: Device = None) -> Target:
    """By default the best device present, with its own schedule."""
    backend, schedule = checked_options(backend, schedule)
    if backend is None:
        backend = "cuda" if schedule != "cpu" and cuda.has_gpu() else "opencl"
        if backend == "opencl" and schedule != "gpu" and device is None and not opencl.devices():
            backend = "native"
    return Target(backend, schedule or BACKENDS[backend].default_schedule(device))


def every_target(backend: str | None, schedule: str | None = None) -> list[Target]:
    """What to validate. `cuda` means the GPU if there is one, and otherwise the emulator."""
    is_all = isinstance(backend, str) and words.fold(backend) == "all"
    backend, schedule = checked_options(None if is_all else backend, schedule)
    installed = [name for name in DIALECTS if BACKENDS[name].is_installed()]
    return [
        Target(BACKENDS[name].validator(), own)
        for name in ([backend] if backend else installed if is_all else DEFAULT_DIALECTS)
        for own in BACKENDS[name].dialect.schedules
        if schedule in (None, own)
    ]
