"""Finding a WebGPU adapter, and compiling for it."""

from __future__ import annotations

import importlib.util
import re
from ctypes import c_void_p
from pathlib import Path
from typing import Any

from opsmith.errors import BuildError, DeviceError
from opsmith.support import support


def is_installed() -> bool:
    return importlib.util.find_spec("wgpu") is not None


def _runtime() -> Any:
    if not is_installed():
        raise DeviceError(
            "wgpu is missing: install Opsmith's `webgpu` extra, or `pip install wgpu`"
        )
    return support("webgpu_devices")


def labels() -> list[str]:
    """Of every adapter, GPUs first."""
    return [*map(_runtime().label, _runtime().adapters())] if is_installed() else []


def has_gpu() -> bool:
    return bool(labels()) and not _runtime().is_software(find_adapter())


def find_adapter(wanted: int | str | None = None) -> Any:
    try:
        return _runtime().find_adapter(wanted)
    except LookupError as error:
        raise DeviceError(str(error)) from None


def reason_to_skip() -> str | None:
    return (
        f"webgpu was skipped: {_runtime().NO_ADAPTER}" if is_installed() and not labels() else None
    )


def identity(device: Any) -> tuple[str, str]:
    """The names of the adapter and of its driver."""
    adapter = getattr(device, "adapter", None) or find_adapter(device)
    return _runtime().label(
        adapter
    ), f"{adapter.info['description']}, wgpu {_runtime().wgpu.__version__}"


def c_library() -> Path:
    """The wgpu-native that the package holds. Its headers lie beside it."""
    return next(Path(_runtime().wgpu.__file__).parent.glob("resources/*wgpu_native-release*"))


def c_handle(item: Any = None) -> c_void_p:
    """Of one of the package's objects, or with none of its instance."""
    from wgpu.backends.wgpu_native import _api as api

    return c_void_p(
        int(api.ffi.cast("uintptr_t", item._internal if item else api.get_wgpu_instance()))
    )


def compile_source(source: str) -> None:
    """Every entry point, down to the driver's own code."""
    runtime = _runtime()
    device = runtime.shared_device(find_adapter())
    try:
        module = runtime.shader_module(device, source)
        for name in re.findall(r"^@compute.*\nfn (\w+)", source, re.MULTILINE):
            compute = {"module": module, "entry_point": name}
            device.create_compute_pipeline(layout="auto", compute=compute)
    except runtime.wgpu.GPUError as error:
        raise BuildError(str(error).strip()) from None
