"""Compiling everything in an output tree."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

from opsmith.api.progress import Progress, silently
from opsmith.api.targets import option
from opsmith.devices import cuda, opencl
from opsmith.devices.support import support
from opsmith.emit.dialect import DIALECTS
from opsmith.emit.output import read_manifest
from opsmith.errors import BuildError, UsageError


@dataclass(frozen=True)
class Built:
    kernel: str
    target: str  # such as "opencl cpu" or "sm_90"
    problem: str | None = None


def build(
    directory: str | PathLike[str],
    backend: str | None = None,
    *,
    out: str | PathLike[str] | None = None,
    progress: Progress = silently,
) -> list[Built]:
    """Compiles a generated tree. Products go under `out`, by default `build` inside the tree.

    For CUDA a warning or a register spill counts as a problem.
    """
    tree = Path(directory)
    manifest = read_manifest(tree)
    if manifest is None:
        raise UsageError(f"{tree} has no manifest.json: run `opsmith generate SPEC --out {tree}`")
    backend = option("backend", backend, tuple(manifest["backends"]))
    backends = [backend] if backend else manifest["backends"]
    products = Path(out) if out else tree / "build"
    if missing := [name for name in manifest["files"] if not (tree / name).is_file()]:
        raise UsageError(f"{tree / missing[0]} is missing: generate the tree again")

    jobs: list[tuple[str, str, Callable[[], None]]] = []
    for kernel in manifest["kernels"]:
        name = kernel["name"]
        for dialect in map(DIALECTS.__getitem__, backends):
            text = (tree / dialect.name / f"{name}.{dialect.extension}").read_text(encoding="utf-8")
            if dialect.name == "opencl":
                queue = opencl.shared_queue()
                for schedule in kernel["schedules"]["opencl"]:
                    job = partial(_build_opencl, queue, text, schedule)
                    jobs.append((name, f"opencl {schedule}", job))
            else:
                cuda.nvrtc_version()
                for architecture in cuda.ARCHITECTURES:
                    job = partial(_build_cubin, text, name, architecture, products / "cuda")
                    jobs.append((name, f"sm_{architecture}", job))
    with ThreadPoolExecutor(os.cpu_count()) as pool, warnings.catch_warnings(action="ignore"):
        futures = [pool.submit(_attempt, *job) for job in jobs]
        return [future.result() for future in progress(futures, "Compiling")]


def _attempt(kernel: str, target: str, job: Callable[[], None]) -> Built:
    try:
        job()
    except BuildError as error:
        return Built(kernel, target, str(error))
    return Built(kernel, target)


def _build_opencl(queue: object, text: str, schedule: str) -> None:
    runtime = support("opencl")
    try:
        runtime.build_program(queue, text, schedule)
    except runtime.cl.Error as error:
        raise BuildError(str(error)) from None


def _build_cubin(text: str, name: str, architecture: int, folder: Path) -> None:
    cubin = cuda.compile_cubin(text, name, architecture)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.sm_{architecture}.cubin").write_bytes(cubin.image)
    spills = [
        f"{symbol} spills {usage.spilled_bytes} bytes: lower thread_work or group_size"
        for symbol, usage in cubin.usage.items()
        if usage.spilled_bytes
    ]
    if problems := [*cubin.warnings, *spills]:
        raise BuildError("\n".join(problems))
