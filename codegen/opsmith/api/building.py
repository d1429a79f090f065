"""Compiling everything in an output tree."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from opsmith.api.progress import Progress, silently
from opsmith.api.targets import option
from opsmith.backends import BACKENDS, DIALECTS
from opsmith.backends.backend import Compilation, LeftOutError
from opsmith.devices import cuda, host_compiler
from opsmith.emit import embedded
from opsmith.emit.output import open_tree
from opsmith.emit.tree import embedded_cubins
from opsmith.errors import BuildError, DeviceError, UsageError
from opsmith.support import support
from opsmith.worker import Borrow, Worker, WorkerDiedError, lent

SUPPORT_FILES = "(support files)"
_MAX_WORKERS = 8  # each has a context on the device
_PATIENCE = 3600  # seconds for one source

_Job = tuple[str, str, Callable[[], None]]


@dataclass(frozen=True)
class Built:
    kernel: str
    target: str  # such as "opencl cpu", "sm_90" or "cuda stub"
    problem: str | None = None
    left_out: str | None = None  # "skipped" or "unsupported", which is no problem
    reason: str | None = None  # for that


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
    cores = support("launcher").cores()
    built: list[Built] = []
    workers = [Worker() for _ in range(min(cores, _MAX_WORKERS))]
    with lent(workers) as borrow, ThreadPoolExecutor(cores) as pool:
        builder = _Builder(tree, products, manifest, chosen, embed_cubins, borrow)
        stages = {"Compiling kernels": builder.kernels, "Compiling stubs": builder.stubs}
        for description, jobs in stages.items():
            futures = [pool.submit(_attempt, *job) for name in backends for job in jobs(name)]
            built += [future.result() for future in progress(futures, description)]
    return built + [_attempt(*builder.library(name)) for name in backends if builder.has_c]


def _in_worker(job: Callable[[], None], announce: object) -> None:
    job()


def _attempt(kernel: str, target: str, job: Callable[[], None]) -> Built:
    try:
        job()
    except (BuildError, DeviceError) as error:
        return Built(kernel, target, str(error))
    except LeftOutError as verdict:
        return Built(kernel, target, None, *verdict.args)
    return Built(kernel, target)


@dataclass
class _Builder:
    tree: Path
    products: Path
    manifest: dict[str, Any]
    architectures: Sequence[int]
    embed_cubins: bool
    borrow: Borrow

    def __post_init__(self) -> None:
        self.prefix = self.manifest["prefix"]
        self.names = [kernel["name"] for kernel in self.manifest["kernels"]]
        self.has_c = self.manifest.get("stubs") in (None, "c")

    def kernels(self, backend: str) -> Iterator[_Job]:
        runner = BACKENDS[backend]
        for name in self.names:
            for target, job in runner.compilers(self._compilation(backend, name)):
                yield name, target, partial(self._apart, job) if runner.builds_apart else job

    def stubs(self, backend: str) -> Iterator[_Job]:
        for name in self.names if self.has_c else ():
            yield name, f"{backend} stub", partial(self._build_stub, backend, name)

    def library(self, backend: str) -> _Job:
        return SUPPORT_FILES, f"{backend} stub", partial(self._build_library, backend)

    def _apart(self, job: Callable[[], None]) -> None:
        try:
            with self.borrow() as worker:
                worker.call(_in_worker, job, patience=_PATIENCE)
        except WorkerDiedError as death:
            raise BuildError(f"the compiler failed: {death}") from None

    def _path(self, backend: str, name: str) -> Path:
        return self.tree / backend / f"{name}.{DIALECTS[backend].extension}"

    def _compilation(self, backend: str, name: str) -> Compilation:
        path = self._path(backend, name)
        source = path.read_text(encoding="utf-8", errors="replace")
        schedules = self.manifest["kernels"][self.names.index(name)]["schedules"][backend]
        # Older native stubs cannot choose among builds.
        can_choose = "native/_opsmith_cpu.h" in self.manifest["files"]
        return Compilation(
            *(name, path, source, schedules, self.architectures, self.products / backend),
            vector_bits=self.manifest.get("vector_bits"),
            for_any_cpu=can_choose and not os.environ.get("OPSMITH_NATIVE_FLAGS"),
        )

    def _compile(self, backend: str, stem: str, own_flags: Sequence[str] = ()) -> None:
        folder = self.products / backend
        flags = [f"-D{self.prefix.upper()}_EMBED_CUBINS", "-I", str(folder)] * self.embed_cubins
        flags += own_flags
        (folder / f"{stem}.o").unlink(missing_ok=True)
        host_compiler.compile_object(
            self.tree / backend / f"{stem}.c", folder / f"{stem}.o", backend, flags
        )

    def _build_stub(self, backend: str, name: str) -> None:
        if DIALECTS[backend].is_embedded and (
            difference := embedded.difference(self._path(backend, name))
        ):
            raise BuildError(difference)
        job = self._compilation(backend, name)
        if self.embed_cubins and (images := BACKENDS[backend].binaries(job)):
            text = embedded_cubins(name, job.source, images, self.prefix)
            (job.products / f"{name}.cubins.inc").write_text(text, encoding="utf-8")
        self._compile(backend, name, BACKENDS[backend].stub_flags(job))
        host_compiler.check_as_cxx(self.tree / backend / f"{name}.h", backend)

    def _build_library(self, backend: str) -> None:
        runtime = f"{self.prefix}_{DIALECTS[backend].api}"
        stems = [runtime, f"{runtime}_table"]
        for stem in stems:
            self._compile(backend, stem)
        objects = [self.products / backend / f"{stem}.o" for stem in (*stems, *self.names)]
        for name in self.names:
            objects += BACKENDS[backend].objects(self._compilation(backend, name))
        host_compiler.archive(self.products / f"lib{self.prefix}_{backend}.a", objects)
