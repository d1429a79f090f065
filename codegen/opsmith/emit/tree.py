"""The files of an output tree, as text by relative path."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from opsmith.backends import BACKENDS, DIALECTS
from opsmith.emit import templates
from opsmith.emit.host import Stub
from opsmith.emit.host_c import source_digest
from opsmith.emit.limits import check_limits
from opsmith.emit.manifest import MANIFEST, MANIFEST_FORMAT, digest, manifest_text
from opsmith.emit.source import Source, render_source
from opsmith.errors import SpecError
from opsmith.paths import C_SUPPORT, LICENSE_FILE, PYTHON_SUPPORT
from opsmith.plan.model import Plan, Tensor
from opsmith.plan.printing import SpecPrinter
from opsmith.support import support
from opsmith.version import VERSION

_SHARED_C = (".h", "_sizes.h", "_plan.h", "_checks.h", "_calls.inc", "_lookup.inc", "_onnx.inc")


def python_stub(source: Source) -> str:
    return templates.render("host/stub.py.mako", {"source": source, "stub": Stub(source)})


def embedded_source(file_name: str, text: str) -> str:
    return templates.render("host/source.inc.mako", {"file_name": file_name, "text": text})


def embedded_cubins(name: str, source: str, images: Mapping[int, bytes], prefix: str) -> str:
    context = {"name": name, "digest": source_digest(source), "images": images, "prefix": prefix}
    return templates.render("host/cubins.inc.mako", context)


def _package(about: str) -> str:
    return templates.render("host/package.py.mako", {"about": about})


def api_header(api: str) -> str:
    return templates.render("host/api.h.mako", {"api": api})


def _support_files(
    backend: str, prefix: str, kernels: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[str, str]]:
    """Each backend's folder has all that it needs, so that it can be vendored alone."""
    api = DIALECTS[backend].api
    yield "__init__.py", _package("A module for each kernel")
    modules = (f"{stem}.py" for stem in BACKENDS[backend].runtime_modules)
    for name in (f"_opsmith_{x}" for x in (*modules, *BACKENDS[backend].runtime_sources)):
        yield name, (PYTHON_SUPPORT / name).read_text(encoding="utf-8")
    for ending in (*_SHARED_C, *BACKENDS[backend].c_support, f"_{api}.h", f"_{api}.c"):
        path = C_SUPPORT / f"opsmith{ending}"
        text = api_header(api) if ending == f"_{api}.h" else path.read_text(encoding="utf-8")
        yield (
            prefix + ending,
            re.sub(
                r"\b(opsmith|OPSMITH)",
                lambda word: prefix if word[0].islower() else prefix.upper(),
                text,
            ),
        )
    context = {"prefix": prefix, "api": api, "kernels": kernels}
    yield f"{prefix}_{api}_table.c", templates.render("host/table.c.mako", context)


def _kernel_files(source: Source, prefix: str) -> Iterator[tuple[str, str]]:
    name, api = source.plan.name, source.dialect.api
    context = {"source": source, "stub": Stub(source), "prefix": prefix, "api": api}
    file_name = f"{name}.{source.dialect.extension}"
    yield file_name, source.text
    check_limits(source)
    if source.dialect.is_embedded:
        yield f"{file_name}.inc", embedded_source(file_name, source.text)
    for language in ("py", "h", "c"):
        yield f"{name}.{language}", templates.render(f"host/stub.{language}.mako", context)


class Rendered(NamedTuple):
    """One kernel, for every backend."""

    files: dict[str, str]
    entry: dict[str, Any]  # of the manifest


def render_kernel(
    by_backend: Mapping[str, Plan], prefix: str, schedules: Sequence[str] | None
) -> Rendered:
    """Tuning can set the backends' plans apart."""
    sources = {
        name: render_source(plan, DIALECTS[name], schedules, prefix)
        for name, plan in by_backend.items()
    }
    files = {
        f"{backend}/{name}": text
        for backend, source in sources.items()
        for name, text in _kernel_files(source, prefix)
    }
    return Rendered(files, _manifest_entry(next(iter(by_backend.values())), sources))


def render_tree(
    plans: Iterable[Mapping[str, Plan]],
    prefix: str,
    backends: Sequence[str],
    schedules: Sequence[str] | None,
) -> dict[str, str]:
    rendered = [render_kernel(by_backend, prefix, schedules) for by_backend in plans]
    return assemble(rendered, prefix, backends, None)


def assemble(
    rendered: Iterable[Rendered], prefix: str, backends: Sequence[str], vector_bits: int | None
) -> dict[str, str]:
    files = {"__init__.py": _package("Kernels, in a package for each backend")}
    files["LICENSE"] = LICENSE_FILE.read_text(encoding="utf-8")
    kernels = []
    for kernel in rendered:
        files |= kernel.files
        kernels.append(kernel.entry)
    names = [kernel["name"] for kernel in kernels]
    for backend in backends:
        for name, text in _support_files(backend, prefix, kernels):
            if files.setdefault(f"{backend}/{name}", text) is not text:
                raise SpecError(f"a kernel's name is that of the support file {name}: rename it")
    context: dict[str, Any] = {"prefix": prefix, "backends": backends, "names": names}
    context["dialects"] = [DIALECTS[name] for name in backends]
    context["kernel_flags"] = support("compiler").KERNEL_FLAGS
    files["CMakeLists.txt"] = templates.render("host/CMakeLists.txt.mako", context)
    manifest = {
        "format": MANIFEST_FORMAT,
        "generator": "opsmith",
        "version": VERSION,
        "prefix": prefix,
        "backends": list(backends),
        **({"vector_bits": vector_bits} if vector_bits else {}),
        "kernels": kernels,
        "files": sorted(files),
        "digests": {name: digest(files[name].encode()) for name in sorted(files)},
    }
    return {**files, MANIFEST: manifest_text(manifest) + "\n"}


def _manifest_entry(plan: Plan, sources: dict[str, Source]) -> dict[str, Any]:
    tuned = {backend: _tuned_settings(source) for backend, source in sources.items()}
    entry = {
        "name": plan.name,
        "op": plan.op,
        "inputs": [_tensor_entry(tensor) for tensor in plan.signature.inputs],
        "outputs": [_tensor_entry(tensor) for tensor in plan.signature.outputs],
        "values": [parameter.name for parameter in plan.signature.parameters],
        "nodes": list(plan.nodes),
        **({"fused_nodes": list(plan.fused_nodes)} if plan.fused_nodes else {}),
        "schedules": {
            backend: [schedule.name for schedule in source.schedules]
            for backend, source in sources.items()
        },
    }
    return entry | ({"tuned": tuned} if any(tuned.values()) else {})


def _tuned_settings(source: Source) -> dict[str, dict[str, int]]:
    """What the spec alone does not say of the kernel, by schedule."""
    settings = {
        schedule.name: {item.name: item.value for item in schedule.settings if item.is_tuned}
        for schedule in source.schedules
    }
    return {name: found for name, found in settings.items() if found}


def _tensor_entry(tensor: Tensor) -> dict[str, Any]:
    shape = [size if isinstance(size, int) else SpecPrinter()(size) for size in tensor.dims]
    return {
        "name": tensor.name,
        "dtype": tensor.dtype.name,
        "shape": shape if isinstance(tensor.shape, tuple) else None,
    }
