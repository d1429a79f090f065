"""WGSL, through the `wgpu` package."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from opsmith.backends.backend import SHARED_MODULES, Backend, Compilation, Device
from opsmith.backends.dialect import Dialect, atomics_of
from opsmith.devices import webgpu

DIALECT = Dialect(
    name="webgpu",
    extension="wgsl",
    api="wgpu",
    schedules=("gpu",),
    has_fallback=False,
    has_fast_math=True,
    casts_atomics=False,
    atomics=atomics_of(
        ("add", "atomicAdd", "int32 uint32"),
        ("min", "atomicMin", "int32 uint32"),
        ("max", "atomicMax", "int32 uint32"),
        ("or", "atomicOr", "uint32"),
    ),
)


class WebGPU(Backend):
    name = "webgpu"
    dialect = DIALECT
    runtime_modules = (*SHARED_MODULES, "webgpu", "webgpu_bindings", "webgpu_devices")
    javascript_sources = ("sizes.js", "plan.js", "bindings.js", "webgpu.js")
    c_support = ("_bindings.inc",)
    builds_apart = True
    is_default = False

    def is_installed(self) -> bool:
        return webgpu.is_installed()

    def reason_to_skip(self, schedule: str) -> str | None:
        return webgpu.reason_to_skip()

    def compilers(self, job: Compilation) -> Iterator[tuple[str, Callable[[], None]]]:
        webgpu.find_adapter()  # a missing one is reported once
        yield self.name, partial(webgpu.compile_source, job.source)

    def load(self, stub: Any, source: str, schedule: str, device: Device, queue: Any) -> Any:
        if device is None or isinstance(device, int | str):
            webgpu.find_adapter(device)
        return stub.load(device, source)

    def identity(self, schedule: str, device: Device, queue: Any) -> tuple[str, str]:
        return webgpu.identity(device)

    def limits(self, kernel: Any) -> tuple[int, int]:
        return 256, 16 << 10
