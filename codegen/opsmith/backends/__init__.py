"""The backends. A new one is a module here, a line below, a printer and templates/backends."""

from opsmith.backends.backend import Backend
from opsmith.backends.cuda import Cuda, CudaEmulator
from opsmith.backends.native import Native
from opsmith.backends.opencl import OpenCL
from opsmith.backends.webgpu import WebGPU

BACKENDS: dict[str, Backend] = {
    item.name: item for item in (OpenCL(), Cuda(), CudaEmulator(), Native(), WebGPU())
}
# Each is a folder of a generated tree, named as the backend that owns it is.
DIALECTS = {item.dialect.name: item.dialect for item in BACKENDS.values()}
# What is generated and validated when no backend is named.
DEFAULT_DIALECTS = tuple(name for name in DIALECTS if BACKENDS[name].is_default)
