"""Compiling everything in an output tree."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from opsmith.api.progress import Progress, silently
from opsmith.api.targets import option
from opsmith.devices import cuda, host_compiler, opencl
from opsmith.emit import embedded
from opsmith.emit.dialect import DIALECTS, FP64
from opsmith.emit.output import open_tree
from opsmith.emit.tree import embedded_cubins
from opsmith.errors import BuildError, DeviceError, UsageError
from opsmith.support import support

SUPPORT_FILES = "(support files)"
_NEEDS_DOUBLES = f"#pragma OPENCL EXTENSION {FP64}"

_Job = tuple[str, str, Callable[[], None]]


@dataclass(frozen=True)
class Built:
    kernel: str
    target: str  # such as "opencl cpu", "sm_90" or "cuda stub"
    problem: str | None = None
    left_out: str | None = None  # "skipped" or "unsupported", which is no problem
    reason: str | None = None  # for that


class _LeftOutError(Exception):
    """With a `Built`'s last two fields."""


def build(
    directory: str | PathLike[str],
    backend: str | None = None,
    *,
    out: str | PathLike[str] | None = None,
    architectures: Sequence[int] = (),
    embed_cubins: bool = False,
    progress: Progress = silently,
) -> list[Built]:
    """Compiles a generated tree. Products go under `out`, by default `build` inside the tree.

    For CUDA a warning or a register spill counts as a problem. With `embed_cubins`, the CUDA
    library holds the cubins in place of the source, and needs no NVRTC.
    """
    tree = Path(directory)
    manifest = open_tree(tree)
    backend = option("backend", backend, tuple(manifest["backends"]))
    backends = [backend] if backend else manifest["backends"]
    if missing := [name for name in manifest["files"] if not (tree / name).is_file()]:
        raise UsageError(f"{tree / missing[0]} is missing: generate the tree again")
    products = Path(out) if out else tree / "build"
    chosen = sorted(set(architectures or cuda.ARCHITECTURES))
    builder = _Builder(tree, products, manifest, chosen, embed_cubins)
    stages = {"Compiling kernels": builder.kernels, "Compiling stubs": builder.stubs}
    built: list[Built] = []
    with ThreadPoolExecutor(os.cpu_count()) as pool, warnings.catch_warnings(action="ignore"):
        for description, jobs in stages.items():
            futures = [pool.submit(_attempt, *job) for name in backends for job in jobs(name)]
            built += [future.result() for future in progress(futures, description)]
    return built + [_attempt(*builder.library(name)) for name in backends]


def _attempt(kernel: str, target: str, job: Callable[[], None]) -> Built:
    try:
        job()
    except (BuildError, DeviceError) as error:
        return Built(kernel, target, str(error))
    except _LeftOutError as verdict:
        return Built(kernel, target, None, *verdict.args)
    return Built(kernel, target)


@dataclass
class _Builder:
    tree: Path
    products: Path
    manifest: dict[str, Any]
    architectures: Sequence[int]
    embed_cubins: bool
    cubins: dict[tuple[str, int], bytes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.prefix = self.manifest["prefix"]
        self.names = [kernel["name"] for kernel in self.manifest["kernels"]]

    def kernels(self, backend: str) -> Iterator[_Job]:
        for kernel in self.manifest["kernels"]:
            name = kernel["name"]
            if backend == "opencl":
                for schedule in kernel["schedules"]["opencl"]:
                    queue = opencl.shared_queue(None, schedule)
                    job = partial(self._build_opencl, queue, name, schedule)
                    yield name, f"opencl {schedule}", job
            else:
                cuda.nvrtc_version()
                for number in self.architectures:
                    yield name, f"sm_{number}", partial(self._build_cubin, name, number)

    def stubs(self, backend: str) -> Iterator[_Job]:
        for name in self.names:
            yield name, f"{backend} stub", partial(self._build_stub, backend, name)

    def library(self, backend: str) -> _Job:
        return SUPPORT_FILES, f"{backend} stub", partial(self._build_library, backend)

    def _path(self, backend: str, name: str) -> Path:
        return self.tree / backend / f"{name}.{DIALECTS[backend].extension}"

    def _source(self, backend: str, name: str) -> str:
        return self._path(backend, name).read_text(encoding="utf-8", errors="replace")

    def _build_opencl(self, queue: Any, name: str, schedule: str) -> None:
        if reason := opencl.reason_to_skip(schedule):
            raise _LeftOutError("skipped", reason)
        runtime, source, device = support("opencl"), self._source("opencl", name), queue.device
        if _NEEDS_DOUBLES in source and FP64 not in device.extensions.split():
            raise _LeftOutError("unsupported", f"{opencl.label(device)} lacks {FP64}")
        try:
            if schedule == "gpu":
                runtime.build_program(queue, source, "fallback")
                runtime.build_if_it_fits(queue, source)
            else:
                runtime.build_program(queue, source, schedule)
        except runtime.cl.Error as error:
            raise BuildError(str(error)) from None

    def _build_cubin(self, name: str, architecture: int) -> None:
        cubin = cuda.compile_cubin(self._source("cuda", name), name, architecture)
        self.cubins[name, architecture] = cubin.image
        (self.products / "cuda").mkdir(parents=True, exist_ok=True)
        (self.products / "cuda" / f"{name}.sm_{architecture}.cubin").write_bytes(cubin.image)
        spills = [
            f"{symbol} spills {usage.spilled_bytes} bytes: lower thread_work or group_size"
            for symbol, usage in cubin.usage.items()
            if usage.spilled_bytes
        ]
        if problems := [*cubin.warnings, *spills]:
            raise BuildError("\n".join(problems))

    def _compile(self, backend: str, stem: str) -> None:
        folder, flags = self.products / backend, []
        if self.embed_cubins and backend == "cuda":
            flags = [f"-D{self.prefix.upper()}_EMBED_CUBINS", "-I", str(folder)]
        (folder / f"{stem}.o").unlink(missing_ok=True)
        host_compiler.compile_object(
            self.tree / backend / f"{stem}.c", folder / f"{stem}.o", backend, flags
        )

    def _build_stub(self, backend: str, name: str) -> None:
        if difference := embedded.difference(self._path(backend, name)):
            raise BuildError(difference)
        if self.embed_cubins and backend == "cuda":
            if any((name, number) not in self.cubins for number in self.architectures):
                raise BuildError("there is no cubin to embed")
            images = {number: self.cubins[name, number] for number in self.architectures}
            text = embedded_cubins(name, self._source("cuda", name), images, self.prefix)
            (self.products / "cuda" / f"{name}.cubins.inc").write_text(text, encoding="utf-8")
        self._compile(backend, name)
        host_compiler.check_as_cxx(self.tree / backend / f"{name}.h", backend)

    def _build_library(self, backend: str) -> None:
        runtime = f"{self.prefix}_{DIALECTS[backend].extension}"
        stems = [runtime, f"{runtime}_table"]
        for stem in stems:
            self._compile(backend, stem)
        objects = [self.products / backend / f"{stem}.o" for stem in (*stems, *self.names)]
        host_compiler.archive(self.products / f"lib{self.prefix}_{backend}.a", objects)
