"""Fast, validated CUDA, OpenCL, WebGPU and native CPU kernels from a short spec."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from opsmith.errors import BuildError, DeviceError, OpsmithError, SpecError
from opsmith.version import VERSION

if TYPE_CHECKING:
    from opsmith.api.building import build
    from opsmith.api.compiling import compile
    from opsmith.api.explaining import explain
    from opsmith.api.generating import generate
    from opsmith.api.running import run

__version__ = VERSION
__all__ = [
    "BuildError",
    "DeviceError",
    "OpsmithError",
    "SpecError",
    "build",
    "compile",
    "explain",
    "generate",
    "run",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `opsmith --help` does not wait for Pydantic and Mako.
    modules = {
        "build": "building",
        "compile": "compiling",
        "explain": "explaining",
        "generate": "generating",
        "run": "running",
    }
    if name in modules:
        globals()[name] = getattr(import_module(f"opsmith.api.{modules[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module 'opsmith' has no attribute {name!r}")
