"""The files of an output tree, as text by relative path."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from opsmith.backends import BACKENDS, DIALECTS
from opsmith.devices.native import wider_builds
from opsmith.emit import templates
from opsmith.emit.host_c import DEFAULT_PREFIX, source_digest
from opsmith.emit.limits import check_limits
from opsmith.emit.manifest import MANIFEST, MANIFEST_FORMAT, digest, manifest_text
from opsmith.emit.source import Source, render_source
from opsmith.emit.source_set import SourceSet
from opsmith.errors import SpecError
from opsmith.paths import C_SUPPORT, LICENSE_FILE, PYTHON_SUPPORT
from opsmith.plan.model import Plan, Tensor
from opsmith.plan.printing import SpecPrinter
from opsmith.support import support
from opsmith.version import VERSION

_SHARED_C = (".h", "_sizes.h", "_plan.h", "_checks.h", "_calls.inc", "_lookup.inc", "_onnx.inc")

Plans: TypeAlias = Plan | Mapping[int, Plan]  # or one for each width of vectors


@dataclass(frozen=True)
class TreeOptions:
    prefix: str = DEFAULT_PREFIX
    schedules: Sequence[str] | None = None
    stubs: str | None = None  # "c", "python" or "javascript", if it is not to have all
    vector_bits: int | None = None  # of native kernels, if they are not to have every width

    @property
    def has_c(self) -> bool:
        return self.stubs in (None, "c")

    @property
    def has_python(self) -> bool:
        return self.stubs in (None, "python")

    @property
    def has_javascript(self) -> bool:
        return self.stubs in (None, "javascript")


def _stub(ending: str, sources: SourceSet) -> str:
    source = sources.first
    context = {"sources": sources, "source": source, "prefix": source.prefix}
    return templates.render(f"host/stub.{ending}.mako", context | {"api": source.dialect.api})


def python_stub(source: Source) -> str:
    return _stub("py", SourceSet({0: source}))


def javascript_stub(source: Source) -> str:
    return _stub("js", SourceSet({0: source}))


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
    backend: str, options: TreeOptions, kernels: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[str, str]]:
    """Each backend's folder has all that it needs, so that it can be vendored alone."""
    runner, names = BACKENDS[backend], list(BACKENDS[backend].runtime_sources)
    if options.has_python:
        yield "__init__.py", _package("A module for each kernel")
        names += [*(f"{stem}.py" for stem in runner.runtime_modules), *runner.python_sources]
    if options.has_javascript:
        names += runner.javascript_sources
    if options.has_c:
        yield from _c_support_files(backend, options.prefix, kernels)
        names += runner.c_sources
    for name in (f"_opsmith_{x}" for x in names):
        yield name, (PYTHON_SUPPORT / name).read_text(encoding="utf-8")


def _c_support_files(
    backend: str, prefix: str, kernels: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[str, str]]:
    api = DIALECTS[backend].api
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


def _kernel_files(sources: SourceSet, options: TreeOptions) -> Iterator[tuple[str, str]]:
    name, dialect = sources.first.plan.name, sources.first.dialect
    file_name = f"{name}.{dialect.extension}"
    yield file_name, sources.text
    if options.has_python:
        yield f"{name}.py", _stub("py", sources)
    if options.has_javascript and BACKENDS[dialect.name].javascript_sources:
        yield f"{name}.js", _stub("js", sources)
    if options.has_c:
        for source in sources.by_bits.values():
            check_limits(source)
        if dialect.is_embedded:
            yield f"{file_name}.inc", embedded_source(file_name, sources.text)
        yield from ((f"{name}.{ending}", _stub(ending, sources)) for ending in ("h", "c"))


class Rendered(NamedTuple):
    """One kernel, for every backend."""

    files: dict[str, str]
    entry: dict[str, Any]  # of the manifest


def render_kernel(by_backend: Mapping[str, Plans], options: TreeOptions) -> Rendered:
    """Tuning can set the backends' plans apart."""
    sets = {
        backend: SourceSet(
            {
                bits: render_source(plan, DIALECTS[backend], options.schedules, options.prefix)
                for bits, plan in ({0: plans} if isinstance(plans, Plan) else plans).items()
            }
        )
        for backend, plans in by_backend.items()
    }
    files = {
        f"{backend}/{name}": text
        for backend, sources in sets.items()
        for name, text in _kernel_files(sources, options)
    }
    return Rendered(files, _manifest_entry(sets))


def assemble(
    rendered: Iterable[Rendered], backends: Sequence[str], options: TreeOptions
) -> dict[str, str]:
    files = {"LICENSE": LICENSE_FILE.read_text(encoding="utf-8")}
    kernels = []
    for kernel in rendered:
        files |= kernel.files
        kernels.append(kernel.entry)
    for backend in backends:
        for name, text in _support_files(backend, options, kernels):
            if files.setdefault(f"{backend}/{name}", text) is not text:
                raise SpecError(f"a kernel's name is that of the support file {name}: rename it")
    if options.has_python:
        files["__init__.py"] = _package("Kernels, in a package for each backend")
    if options.has_c:
        files["CMakeLists.txt"] = _cmake([kernel["name"] for kernel in kernels], backends, options)
    manifest = {
        "format": MANIFEST_FORMAT,
        "generator": "opsmith",
        "version": VERSION,
        "prefix": options.prefix,
        "backends": list(backends),
        **({"vector_bits": options.vector_bits} if options.vector_bits else {}),
        **({"stubs": options.stubs} if options.stubs else {}),
        "kernels": kernels,
        "files": sorted(files),
        "digests": {name: digest(files[name].encode()) for name in sorted(files)},
    }
    return {**files, MANIFEST: manifest_text(manifest) + "\n"}


def _cmake(names: Sequence[str], backends: Sequence[str], options: TreeOptions) -> str:
    context = {
        "prefix": options.prefix,
        "backends": backends,
        "names": names,
        "dialects": [DIALECTS[name] for name in backends],
        "compiler": support("compiler"),
        "builds": wider_builds(options.vector_bits),
    }
    return templates.render("host/CMakeLists.txt.mako", context)


def _manifest_entry(sets: Mapping[str, SourceSet]) -> dict[str, Any]:
    plan = next(iter(sets.values())).first.plan
    tuned = {backend: _tuned_settings(sources) for backend, sources in sets.items()}
    entry = {
        "name": plan.name,
        "op": plan.op,
        "inputs": [_tensor_entry(tensor) for tensor in plan.signature.inputs],
        "outputs": [_tensor_entry(tensor) for tensor in plan.signature.outputs],
        "values": [parameter.name for parameter in plan.signature.parameters],
        "nodes": list(plan.nodes),
        **({"fused_nodes": list(plan.fused_nodes)} if plan.fused_nodes else {}),
        "schedules": {
            backend: [schedule.name for schedule in sources.first.schedules]
            for backend, sources in sets.items()
        },
    }
    return entry | ({"tuned": tuned} if any(tuned.values()) else {})


def _tuned_settings(sources: SourceSet) -> dict[str, dict[str, int]]:
    """What the spec alone does not say: by schedule, and by width where there are several."""
    settings = {
        f"{schedule.name} {bits}" if bits else schedule.name: {
            item.name: item.value for item in schedule.settings if item.is_tuned
        }
        for bits, source in sources.by_bits.items()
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
