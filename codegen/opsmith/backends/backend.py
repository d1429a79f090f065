"""All that the rest of Opsmith knows of a backend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

from opsmith.backends.dialect import Dialect
from opsmith.errors import OpsmithError

Device: TypeAlias = int | str | None  # a number from `opsmith devices`, or part of a name

SHARED_MODULES = ("sizes", "plan", "arrays", "owners", "checks", "forks", "kernel")


class LeftOutError(OpsmithError):
    """A source cannot be compiled here, which is no fault: "skipped" or "unsupported", and why."""


@dataclass(frozen=True)
class Compilation:
    """What `opsmith build` asks for one kernel."""

    name: str
    path: Path
    source: str
    schedules: Sequence[str]
    architectures: Sequence[int]
    products: Path  # the folder for any binaries
    vector_bits: int | None = None  # if a native tree has only these
    for_any_cpu: bool = False  # and not for this one, or for the one that the user pins


class Backend(ABC):
    name: ClassVar[str]
    dialect: ClassVar[Dialect]
    runtime_modules: ClassVar[tuple[str, ...]]  # of `opsmith.runtime`, which a tree needs
    # The C and C++ beside those: for both kinds of stub, and for only one.
    runtime_sources: ClassVar[tuple[str, ...]] = ()
    python_sources: ClassVar[tuple[str, ...]] = ()
    c_sources: ClassVar[tuple[str, ...]] = ()
    javascript_sources: ClassVar[tuple[str, ...]] = ()  # none, if it has no such stubs
    c_support: ClassVar[tuple[str, ...]] = ()  # endings of the C files that only it needs
    builds_apart: ClassVar[bool] = False  # its compiler serves one thread of a process at a time
    is_default: ClassVar[bool] = True
    is_device: ClassVar[bool] = True  # and not a stand-in for one, so it can be timed and tuned

    def label(self, schedule: str) -> str:
        """A column's name in a report."""
        dialect = self.dialect
        return f"{dialect.name} {schedule}" if len(dialect.schedules) > 1 else dialect.name

    def level(self) -> str:
        """What a right result here proves."""
        return "ran" if self.is_device else "emulated"

    def is_installed(self) -> bool:
        """Whether `--backend all` takes it."""
        return True

    def default_schedule(self, device: Device) -> str:
        return self.dialect.schedules[0]

    def reason_to_skip(self, schedule: str) -> str | None:
        return None

    def validator(self) -> str:
        """The backend that runs its kernels on this machine."""
        return self.name

    def vector_bytes(self) -> int | None:
        """Of this machine's CPU, if kernels are planned for it and not for any device."""
        return None

    def is_current(self, kernel: Any, device: Device) -> bool:
        """Whether loading a kernel again would put it where it is."""
        return True

    def objects(self, job: Compilation) -> list[Path]:
        """What was compiled, if the library links it."""
        return []

    def stub_flags(self, job: Compilation) -> list[str]:
        """That tell a C stub what was compiled."""
        return []

    def binaries(self, job: Compilation) -> dict[int, bytes] | None:
        """What was compiled, by architecture, if a C stub can hold that in place of the source."""
        return None

    @abstractmethod
    def compilers(self, job: Compilation) -> Iterator[tuple[str, Callable[[], None]]]:
        """For each thing that the source is compiled for: its name, and what compiles it."""

    @abstractmethod
    def load(self, stub: Any, source: str, schedule: str, device: Device, queue: Any) -> Any:
        """The callable kernel of a stub's module."""

    @abstractmethod
    def identity(self, schedule: str, device: Device, queue: Any) -> tuple[str, str]:
        """The names of a real device and of its driver."""

    @abstractmethod
    def limits(self, kernel: Any) -> tuple[int, int]:
        """The largest group on a loaded kernel's device, and the bytes that one may share."""
