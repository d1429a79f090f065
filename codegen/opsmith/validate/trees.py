"""A generated tree's own files: importing them, and finding what is wrong with them as a whole."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from opsmith import planner
from opsmith.backends import DIALECTS
from opsmith.devices import host_compiler
from opsmith.emit import embedded
from opsmith.emit.manifest import digest
from opsmith.emit.output import open_tree
from opsmith.errors import BadKeyError, BuildError, DeviceError
from opsmith.support import support


def has_every_width(tree: Path) -> bool:
    manifest = open_tree(tree)
    return "native" in manifest["backends"] and not manifest.get("vector_bits")


def has_stubs(tree: Path, language: str) -> bool:
    return open_tree(tree).get("stubs") in (None, language)


def as_generated(
    item: planner.Planned, tree: Path, backend: str, vector_bits: int | None = None
) -> planner.Planned:
    """With any settings that the tree was tuned to. `vector_bits` is for one with every width."""
    entries = (x for x in open_tree(tree)["kernels"] if x["name"] == item.plan.name)
    if (entry := next(entries, None)) is None:
        raise BuildError(f"{tree} has no kernel {item.plan.name}: generate the tree again")
    bits = open_tree(tree).get("vector_bits", vector_bits) if backend == "native" else None
    item = planner.for_dialect(item, backend, bits and bits // 8)
    tuned = entry.get("tuned", {}).get(backend, {})
    if vector_bits:
        tuned = {"cpu": tuned[key]} if (key := f"cpu {vector_bits}") in tuned else {}
    try:
        return planner.replan(
            item, {name: planner.Tuned(x, "the tree") for name, x in tuned.items()}
        )
    except BadKeyError as error:
        raise BuildError(f"{tree}/manifest.json is damaged: {error}") from None


def read_source(tree: Path, backend: str, name: str) -> str:
    path = tree / backend / f"{name}.{DIALECTS[backend].extension}"
    try:
        is_embedded = DIALECTS[backend].is_embedded and has_stubs(tree, "c")
        if is_embedded and (difference := embedded.difference(path)):
            raise BuildError(difference)
        return path.read_text(encoding="utf-8")
    except OSError as error:
        raise BuildError(f"{error}: generate the tree again") from None


def import_module(tree: Path, backend: str, name: str) -> Any:
    """As its user would, so that it gets the tree's own support files."""
    package = f"_opsmith_tree_{digest(bytes(tree.resolve()))}"
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        if package not in sys.modules:
            spec = importlib.util.spec_from_file_location(package, tree / "__init__.py")
            assert spec and spec.loader
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            sys.modules[package] = module
        for path in sorted((tree / backend).glob("_opsmith_*.py")):
            importlib.import_module(f"{package}.{backend}.{path.stem}")
        return importlib.import_module(f"{package}.{backend}.{name}")
    finally:
        sys.dont_write_bytecode = writes_bytecode


@cache
def cuda_driver(tree: Path | None) -> Any:
    """From a tree's own Python files, or else from Opsmith's."""
    library = "cuda-bindings" if importlib.util.find_spec("cuda") else "pycuda"
    module = import_module(tree, "cuda", "_opsmith_drivers") if tree else support("drivers")
    return module.open_driver(library=library)


def faults(tree: Path, backend: str, names: Sequence[str] | None) -> Iterator[str]:
    """What no one kernel's run would show. `names` are the spec's kernels, if all are checked."""
    manifest = open_tree(tree)
    kernels, api = [entry["name"] for entry in manifest["kernels"]], DIALECTS[backend].api
    for name in (name for name in kernels if names is not None and name not in names):
        yield f"the tree has {name}, which the spec lacks, so it was not checked"
    table = f"{manifest['prefix']}_{api}_table"
    compiled = [f"{backend}/{stem}.c" for stem in (table, table.removesuffix("_table"), *kernels)]
    wanted = {"CMakeLists.txt", *compiled} if has_stubs(tree, "c") else set()
    wanted |= {"__init__.py", f"{backend}/__init__.py"} if has_stubs(tree, "python") else set()
    wanted |= {name for name in manifest["files"] if Path(name).parent.name in ("", backend)}
    if missing := sorted(name for name in wanted if not (tree / name).is_file()):
        yield f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing"
    if missing or not has_stubs(tree, "c"):
        return
    listed = (tree / "CMakeLists.txt").read_text(encoding="utf-8", errors="replace")
    if left_out := [name for name in compiled if name not in listed]:
        yield f"CMakeLists.txt does not build {', '.join(left_out)}"
    try:
        yield from _table_faults(tree / backend / f"{table}.c", manifest["prefix"], api, kernels)
    except (BuildError, OSError) as error:
        yield str(error)
    except DeviceError:
        return  # the checker of the C stubs says what to install


def _table_faults(table: Path, prefix: str, api: str, kernels: Sequence[str]) -> Iterator[str]:
    """The table is linked to ops that have only their names."""
    ops = "".join(
        f'#include "{name}.h"\nconst {prefix}_{api}_op {name}_{api} = {{"{name}"}};\n'
        for name in kernels
    )
    with tempfile.TemporaryDirectory() as folder:
        (named := Path(folder, "ops.c")).write_text(ops)
        flags = ["-iquote", str(table.parent)]
        library = host_compiler.shared_library([table, named], table.parent.name, flags)
    find = getattr(library, f"{prefix}_{api}_find")
    find.restype = ctypes.POINTER(ctypes.c_char_p)
    for name in kernels:
        if not (op := find(name.encode())) or op[0] != name.encode():
            yield f"{table.name} does not find {name}"
