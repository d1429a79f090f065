"""The `cpu` schedules as C++ with vector extensions, compiled by the machine's GCC or Clang."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from opsmith.backends.backend import SHARED_MODULES, Backend, Compilation, Device
from opsmith.backends.dialect import Dialect
from opsmith.devices import native
from opsmith.errors import UsageError
from opsmith.support import support

DIALECT = Dialect(
    name="native",
    extension="cpp",
    api="native",
    schedules=("cpu",),
    has_fallback=False,
    is_embedded=False,
    pins_vectors=True,
)


class Native(Backend):
    name = "native"
    dialect = DIALECT
    runtime_modules = (*SHARED_MODULES, "native", "cache", "compiler", "launcher", "dlpack")
    runtime_sources = (
        "code.h",
        "job.h",
        "quota.h",
        "cores.h",
        "pool.h",
        "kernels.hpp",
        "python.h",
        "launcher.c",
    )
    is_default = False

    def vector_bytes(self) -> int:
        return int(native.compiler().vector_bytes)

    def compilers(self, job: Compilation) -> Iterator[tuple[str, Callable[[], None]]]:
        target = job.products / f"{job.name}.kernels.o"
        yield self.name, partial(native.compile_object, job.path, target)

    def objects(self, job: Compilation) -> list[Path]:
        return [job.products / f"{job.name}.kernels.o"]

    def load(self, stub: Any, source: str, schedule: str, device: Device, queue: Any) -> Any:
        if device is not None:
            raise UsageError("the native backend has only this CPU: leave out device")
        native.compiler()
        return stub.load(None, source)

    def identity(self, schedule: str, device: Device, queue: Any) -> tuple[str, str]:
        return support("native").cpu_name(), native.describe()

    def limits(self, kernel: Any) -> tuple[int, int]:
        return 1, 0
