"""Where a kernel can run: a backend and a schedule."""

from __future__ import annotations

from dataclasses import dataclass

from opsmith.devices import cuda, opencl
from opsmith.errors import UsageError
from opsmith.spec import words

BACKENDS = ("opencl", "cuda", "cuda-emulator")
SCHEDULES = ("cpu", "gpu")


@dataclass(frozen=True)
class Target:
    backend: str
    schedule: str

    def __str__(self) -> str:
        return f"opencl {self.schedule}" if self.backend == "opencl" else "cuda"

    @property
    def dialect(self) -> str:
        return "opencl" if self.backend == "opencl" else "cuda"

    @property
    def level(self) -> str:
        on_stand_in = self.backend == "cuda" and cuda.is_stand_in()
        return "emulated" if on_stand_in or self.backend == "cuda-emulator" else "ran"

    @property
    def reason_to_skip(self) -> str | None:
        return opencl.reason_to_skip(self.schedule) if self.backend == "opencl" else None


def option(name: str, value: str | None, choices: tuple[str, ...]) -> str | None:
    try:
        return None if value is None else words.choose(value, choices)
    except ValueError as error:
        raise UsageError(f"{name}: {error}") from None


def checked_options(backend: str | None, schedule: str | None) -> tuple[str | None, str | None]:
    backend = option("backend", backend, BACKENDS)
    schedule = option("schedule", schedule, SCHEDULES)
    if schedule == "cpu" and backend not in (None, "opencl"):
        raise UsageError("CUDA has only the gpu schedule: leave the schedule out, or use opencl")
    return backend, schedule


def choose_target(
    backend: str | None, schedule: str | None, device: int | str | None = None
) -> Target:
    """By default the best device present, with its own schedule."""
    backend, schedule = checked_options(backend, schedule)
    if backend is None:
        backend = "cuda" if schedule != "cpu" and cuda.has_gpu() else "opencl"
    if schedule is None:
        on_cpu = backend == "opencl" and opencl.is_cpu(opencl.find_device(device))
        schedule = "cpu" if on_cpu else "gpu"
    return Target(backend, schedule)


def every_target(backend: str | None, schedule: str | None = None) -> list[Target]:
    """What to validate. `cuda` means the GPU if there is one, and otherwise the emulator."""
    backend, schedule = checked_options(backend, schedule)
    targets = []
    if backend in (None, "opencl"):
        targets += [Target("opencl", name) for name in SCHEDULES if schedule in (None, name)]
    if backend != "opencl" and schedule != "cpu":
        on_gpu = backend != "cuda-emulator" and cuda.has_gpu()
        targets.append(Target("cuda" if on_gpu else "cuda-emulator", "gpu"))
    return targets
