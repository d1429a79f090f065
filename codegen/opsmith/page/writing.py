"""The page's files. They are scripts that need no server, so it also opens from a disk."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from opsmith import planner
from opsmith.api.forking import run_all
from opsmith.api.progress import Progress, silently
from opsmith.backends import BACKENDS
from opsmith.errors import UsageError
from opsmith.page.kernels import describe, tree_file
from opsmith.paths import PYTHON_SUPPORT, TEMPLATES
from opsmith.version import VERSION

_MARK = "Part of a page that Opsmith wrote"


def write_page(
    spec: planner.SpecSource,
    out: str | PathLike[str],
    *,
    kernels: Sequence[str] = (),
    seed: int = 0,
    tree: str | PathLike[str] | None = None,
    progress: Progress = silently,
) -> Path:
    """Returns the file to open. With `tree`, the page runs that generated directory's files."""
    items, folder, tree = planner.load(spec).only(kernels), Path(out), Path(tree) if tree else None
    files = {path.name: path.read_text(encoding="utf-8") for path in (TEMPLATES / "page").iterdir()}
    jobs = [partial(describe, item, seed, tree) for item in items]
    described = list(run_all(jobs, progress, "Writing"))
    files |= {f"kernels/{kernel['name']}.js": _script(kernel) for kernel in described}
    modules = [f"_opsmith_{name}" for name in BACKENDS["webgpu"].javascript_sources]
    files["contents.js"] = _script(
        {
            "title": "a spec" if isinstance(spec, Mapping) else Path(spec).name,
            "version": VERSION,
            "kernels": [{key: kernel[key] for key in ("name", "summary")} for kernel in described],
            "modules": {
                name: tree_file(tree, name)
                if tree
                else (PYTHON_SUPPORT / name).read_text(encoding="utf-8")
                for name in modules
            },
        }
    )
    try:
        _replace(folder, files)
    except OSError as error:
        raise UsageError(f"cannot write {folder}: {error}") from None
    return folder / "index.html"


def _script(data: object) -> str:
    return f"// {_MARK}.\ndeliver({json.dumps(data, default=int)});\n"


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK.encode() in file.read(200)


def _replace(folder: Path, files: Mapping[str, str]) -> None:
    for path in (folder / name for name in files):
        if path.exists() and not _is_ours(path):
            raise UsageError(
                f"{path} is in the way, and Opsmith did not write it: use another directory"
            )
    (folder / "kernels").mkdir(parents=True, exist_ok=True)
    for stale in filter(_is_ours, (folder / "kernels").glob("*.js")):
        stale.unlink()
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
