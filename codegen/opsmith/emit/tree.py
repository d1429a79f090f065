"""The files of an output tree, as text by relative path."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

from opsmith.emit import templates
from opsmith.emit.describe import BANNER, SpecPrinter
from opsmith.emit.dialect import DIALECTS
from opsmith.emit.host import Stub
from opsmith.emit.source import Source, render_source
from opsmith.paths import PYTHON_SUPPORT
from opsmith.plan.model import Plan, Tensor

MANIFEST = "manifest.json"
MANIFEST_FORMAT = 1

_SHARED_PYTHON = ("_opsmith_plan.py", "_opsmith_arrays.py", "_opsmith_kernel.py")
_PYTHON_FILES = {
    "opencl": (*_SHARED_PYTHON, "_opsmith_opencl.py"),
    "cuda": (*_SHARED_PYTHON, "_opsmith_cuda.py", "_opsmith_drivers.py"),
}


def python_stub(source: Source) -> str:
    return templates.render("host/stub.py.mako", {"source": source, "stub": Stub(source)})


def render_tree(
    plans: Iterable[Plan], backends: Sequence[str], schedules: Sequence[str] | None
) -> dict[str, str]:
    files = {"__init__.py": f'"""Kernels, in a package for each backend. {BANNER}"""\n'}
    for backend in backends:
        files[f"{backend}/__init__.py"] = f'"""A module for each kernel. {BANNER}"""\n'
        for name in _PYTHON_FILES[backend]:
            files[f"{backend}/{name}"] = (PYTHON_SUPPORT / name).read_text(encoding="utf-8")
    kernels = []
    for plan in plans:
        sources = {name: render_source(plan, DIALECTS[name], schedules) for name in backends}
        for backend, source in sources.items():
            stem = f"{backend}/{plan.name}"
            files[f"{stem}.{source.dialect.extension}"] = source.text
            files[f"{stem}.py"] = python_stub(source)
        kernels.append(_manifest_entry(plan, sources))
    manifest = {
        "format": MANIFEST_FORMAT,
        "generator": "opsmith",
        "backends": list(backends),
        "kernels": kernels,
        "files": sorted(files),
    }
    return {**files, MANIFEST: json.dumps(manifest, indent=1) + "\n"}


def _manifest_entry(plan: Plan, sources: dict[str, Source]) -> dict[str, Any]:
    return {
        "name": plan.name,
        "op": plan.op,
        "inputs": [_tensor_entry(tensor) for tensor in plan.signature.inputs],
        "outputs": [_tensor_entry(tensor) for tensor in plan.signature.outputs],
        "values": [parameter.name for parameter in plan.signature.parameters],
        "nodes": list(plan.nodes),
        "schedules": {
            backend: [schedule.name for schedule in source.schedules]
            for backend, source in sources.items()
        },
    }


def _tensor_entry(tensor: Tensor) -> dict[str, Any]:
    shape = [size if isinstance(size, int) else SpecPrinter()(size) for size in tensor.shape]
    return {"name": tensor.name, "dtype": tensor.dtype.name, "shape": shape}
