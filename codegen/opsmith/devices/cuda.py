"""Finding a CUDA device, and compiling for one with NVRTC, which needs no driver."""

from __future__ import annotations

import ctypes
import marshal
import re
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

from opsmith.cache import cached
from opsmith.devices.emulator import standin
from opsmith.errors import BuildError, DeviceError
from opsmith.support import support

ARCHITECTURES = (75, 80, 90, 100, 120)
HOW_TO_GET = 'install Opsmith with its `cuda` extra: `pip install ".[cuda]"` in its checkout'


@dataclass(frozen=True)
class Usage:
    registers: int
    spilled_bytes: int
    shared_bytes: int


@dataclass(frozen=True)
class Instructions:
    loads: int  # from global memory
    vector_loads: int
    inner_divisions: int  # of integers, in a loop that holds no other


@dataclass(frozen=True)
class Cubin:
    image: bytes
    warnings: tuple[str, ...]
    usage: dict[str, Usage]  # by kernel


@cache
def gpu_driver(device: int | None = None) -> Any:
    failures = []
    support("forks").claim("CUDA")
    for library in ("cuda-bindings", "pycuda"):  # only the first can launch on any stream
        try:
            return _with_cached_cubins(support("drivers").open_driver(device, library))
        except ModuleNotFoundError:
            continue
        except Exception as error:  # each library has its own errors for "no driver"
            failures.append(str(error).strip().splitlines()[0][:120])
    reason = f"no usable NVIDIA GPU and driver answered ({failures[0]})" if failures else HOW_TO_GET
    raise DeviceError(f"CUDA cannot run here: {reason}. `cuda-emulator` runs it on the CPU")


def _with_cached_cubins(driver: Any) -> Any:
    compile_afresh = driver.compile

    def compile_once(source: str, name: str) -> bytes:
        if driver.name == standin.DEVICE_NAME:
            standin.offer(source, name)
        key = f"{nvrtc_version()} {driver.architecture} {source}"
        return cached("cubins", key, lambda: bytes(compile_afresh(source, name)))

    driver.compile = compile_once
    return driver


@cache
def has_gpu() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")  # quicker to miss
        gpu_driver()
    except (OSError, DeviceError):
        return False
    return True


def is_stand_in() -> bool:
    """Whether the driver that answers is the one over the emulator."""
    return has_gpu() and gpu_driver().name == standin.DEVICE_NAME


def nvrtc_version() -> str:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        raise DeviceError(f"NVRTC is missing: {HOW_TO_GET}") from None
    return f"{major}.{minor}"


def _compiled(
    source: str, name: str, architecture: int, options: list[str], form: str
) -> tuple[bytes, str]:
    """The image and the log, which are kept by all that went into them."""
    # Where there is a driver NVRTC caches too, and what it finds there has no log.
    options = [*options, "--no-cache", "--minimal"]

    def compile_afresh() -> bytes:
        try:
            image, log = support("drivers").compile_cubin(source, name, architecture, options, form)
        except RuntimeError as error:
            raise BuildError(str(error)) from None
        return marshal.dumps((image, log))

    key = repr((nvrtc_version(), name, architecture, options, form, source))
    image, log = marshal.loads(cached("nvrtc", key, compile_afresh))
    return image, log


def compile_cubin(source: str, name: str, architecture: int, optimised: bool = True) -> Cubin:
    """One that is not `optimised` has the same errors and warnings, in a third of the time."""
    options = ["--ptxas-options=-v", *["--Ofast-compile=max"] * (not optimised)]
    image, log = _compiled(source, name, architecture, options, "CUBIN")
    usage = {}
    for report in log.split("Compiling entry function '")[1:]:
        numbers = (
            _number(unit, report) for unit in ("registers", "bytes spill stores", "bytes smem")
        )
        usage[report.partition("'")[0]] = Usage(*numbers)
    if "__global__" in source and not usage:
        raise BuildError(f"NVRTC reported no register use for {name}, so spills cannot be checked")
    return Cubin(image, tuple(line for line in log.splitlines() if "warning" in line), usage)


def compile_ptx(source: str, name: str, architecture: int) -> str:
    return _compiled(source, name, architecture, [], "PTX")[0].rstrip(b"\0").decode()


def count_instructions(source: str, name: str, architecture: int) -> dict[str, Instructions]:
    """By kernel, from the PTX."""
    counts = {}
    for entry in compile_ptx(source, name, architecture).split(".entry ")[1:]:
        labels = {
            label[1]: label.start() for label in re.finditer(r"^(\$\w+):", entry, re.MULTILINE)
        }
        jumps = (
            (labels[jump[1]], jump.start())
            for jump in re.finditer(r"bra(?:\.uni)?\s+(\$\w+)", entry)
        )
        loops = [(start, end) for start, end in jumps if start < end]
        inner = [
            entry[a:b] for a, b in loops if not any(a < start and end < b for start, end in loops)
        ]
        counts[entry.partition("(")[0]] = Instructions(
            entry.count("ld.global"),
            len(re.findall(r"ld\.global\S*\.v[248]", entry)),
            sum(len(re.findall(r"\b(?:div|rem)\.[su]\d", body)) for body in inner),
        )
    return counts


def _number(unit: str, report: str) -> int:
    found = re.search(rf"(\d+) {unit}", report)
    return int(found[1]) if found else 0
