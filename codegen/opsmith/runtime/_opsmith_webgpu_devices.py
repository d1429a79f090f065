# SPDX-License-Identifier: MIT
"""WebGPU's adapters, and the one device on each that kernels share."""

from __future__ import annotations

import contextlib
import os
import threading
from functools import cache
from typing import Any

import wgpu

from ._opsmith_forks import claim

NO_ADAPTER = (
    "there is no WebGPU adapter: install your GPU's Vulkan driver, or for a software one run "
    "`sudo apt-get install mesa-vulkan-drivers`"
)
# What every device offers, so that what runs on one runs on all. Only buffers may be larger.
_DEFAULT_LIMITS = {
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-storage-size": 16384,
    "max-compute-workgroups-per-dimension": 65535,
    "max-storage-buffers-per-shader-stage": 8,
    "min-storage-buffer-offset-alignment": 256,
    "min-uniform-buffer-offset-alignment": 256,
}
_KINDS = {
    "DiscreteGPU": "GPU",
    "IntegratedGPU": "integrated GPU",
    "Unknown": "adapter",
    "CPU": "software",
}
_BOUNDS_CHECKS = 1
_devices: dict[Any, Any] = {}
_lock = threading.Lock()


@cache
def _adapters() -> list[Any]:
    # OpenGL offers the same hardware again, with less of WebGPU.
    found = [x for x in wgpu.gpu.enumerate_adapters_sync() if "GL" not in x.info["backend_type"]]
    return sorted(found, key=lambda adapter: list(_KINDS.values()).index(_kind(adapter)))


def adapters() -> list[Any]:
    """GPUs first."""
    claim("WebGPU")
    return _adapters()


def _kind(adapter: Any) -> str:
    return _KINDS.get(adapter.info["adapter_type"], "adapter")


def is_software(adapter: Any) -> bool:
    return _kind(adapter) == "software"


def label(adapter: Any) -> str:
    return f"{adapter.info['device']} ({_kind(adapter)}, {adapter.info['backend_type']})"


def find_adapter(wanted: int | str | None = None) -> Any:
    """By its number or part of its label. By default it is the first."""
    if not (found := adapters()):
        raise LookupError(NO_ADAPTER)
    wanted = os.environ.get("OPSMITH_WEBGPU_DEVICE", "0") if wanted is None else str(wanted)
    for number, adapter in enumerate(found):
        if wanted == str(number) if wanted.isdigit() else wanted.lower() in label(adapter).lower():
            return adapter
    listed = "; ".join(f"{number}: {label(adapter)}" for number, adapter in enumerate(found))
    raise LookupError(f"no WebGPU adapter matches {wanted!r}. There are: {listed}")


def shared_device(adapter: Any) -> Any:
    """So that one kernel's output can be another's input."""
    with _lock:
        if adapter not in _devices:
            _devices[adapter] = adapter.request_device_sync(required_limits=_DEFAULT_LIMITS)
        return _devices[adapter]


def forget(device: Any) -> bool:
    """A lost device, so that another is made. Returns whether it was a shared one."""
    with _lock:
        is_shared = _devices.get(device.adapter) is device
        return is_shared and bool(_devices.pop(device.adapter))


def shader_module(device: Any, code: str) -> Any:
    """With bounds checks, but without the guard against endless loops, which stops unrolling.

    `wgpu` has no public way to ask for that, so any version that differs here keeps the guard.
    """
    with contextlib.suppress(ImportError, AttributeError):
        from wgpu.backends.wgpu_native import _api as api

        source = api.new_struct_p("WGPUShaderSourceWGSL *", code=api.to_c_string_view(code))
        source.chain.sType = api.lib.WGPUSType_ShaderSourceWGSL
        chain = api.ffi.cast("WGPUChainedStruct *", source)
        descriptor = api.new_struct_p("WGPUShaderModuleDescriptor *", nextInChain=chain)
        made = api.libf.wgpuDeviceCreateShaderModuleTrusted(
            device._internal, descriptor, _BOUNDS_CHECKS
        )
        return api.GPUShaderModule("", made, device)
    return device.create_shader_module(code=code)
