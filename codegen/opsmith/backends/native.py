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
    stack_array_bytes=4096,
)


def _builds(job: Compilation) -> list[native.Build]:
    """As a tree's CMake file makes."""
    is_x86 = job.for_any_cpu and native.compiler().defines("__x86_64__")
    return native.wider_builds(job.vector_bits) if is_x86 else []


class Native(Backend):
    name = "native"
    dialect = DIALECT
    runtime_modules = (*SHARED_MODULES, "native", "cache", "compiler", "launcher", "dlpack")
    runtime_sources = (
        *("kernels.hpp", "entry.hpp", "code.h"),
        *("threads.h", "rooms.h", "job.h", "quota.h", "cores.h", "pool.h"),
    )
    python_sources = ("python.h", "launcher.c")
    c_sources = ("cpu.h", "team.h")
    is_default = False

    def vector_bytes(self) -> int:
        return int(native.compiler().vector_bytes)

    def compilers(self, job: Compilation) -> Iterator[tuple[str, Callable[[], None]]]:
        builds, (base, *others) = _builds(job), self.objects(job)
        cpu = () if job.for_any_cpu else None
        yield self.name, partial(native.compile_object, job.path, base, cpu=cpu)
        for build, target in zip(builds, others, strict=True):
            compile_it = partial(native.compile_object, job.path, target, cpu=build.kernel_flags)
            yield f"{self.name} {build.name}", compile_it

    def objects(self, job: Compilation) -> list[Path]:
        endings = ["kernels", *(build.name for build in _builds(job))]
        return [job.products / f"{job.name}.{ending}.o" for ending in endings]

    def stub_flags(self, job: Compilation) -> list[str]:
        return [f"-D{build.macro}" for build in _builds(job)]

    def load(self, stub: Any, source: str, schedule: str, device: Device, queue: Any) -> Any:
        if device is not None:
            raise UsageError("the native backend has only this CPU: leave out device")
        native.compiler()
        return stub.load(None, source)

    def identity(self, schedule: str, device: Device, queue: Any) -> tuple[str, str]:
        return support("native").cpu_name(), native.describe()

    def limits(self, kernel: Any) -> tuple[int, int]:
        return 1, 0
