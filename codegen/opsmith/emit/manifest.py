"""Reading and writing a tree's manifest.json."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, StringConstraints, ValidationError

from opsmith.errors import UsageError

MANIFEST = "manifest.json"
MANIFEST_FORMAT = 1
_SHORT = 84  # columns, which leave room for a key

_Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_Backend = Literal["opencl", "cuda", "native", "webgpu"]


class _Tensor(BaseModel):
    name: str
    shape: list[int | str] | None


class _Kernel(BaseModel):
    name: _Identifier
    inputs: list[_Tensor]
    values: list[str]
    schedules: dict[_Backend, list[Literal["cpu", "gpu"]]]
    tuned: dict[_Backend, dict[str, dict[str, int]]] = {}


class _Manifest(BaseModel):
    """What Opsmith itself reads back."""

    prefix: _Identifier = "opsmith"
    backends: list[_Backend]
    vector_bits: Literal[128, 256, 512] | None = None
    stubs: Literal["c", "python", "javascript"] | None = None
    kernels: list[_Kernel]
    files: list[str]
    digests: dict[str, str] = {}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def manifest_text(value: object, margin: str = "") -> str:
    """JSON in which whatever is short, such as a tensor, keeps to one line."""
    flat, inner = json.dumps(value), f"{margin} "
    if not isinstance(value, dict | list) or len(margin + flat) <= _SHORT:
        return flat
    if isinstance(value, list):
        items, brackets = [manifest_text(item, inner) for item in value], "[]"
    else:
        items = [f"{json.dumps(key)}: {manifest_text(item, inner)}" for key, item in value.items()]
        brackets = "{}"
    listed = ",\n".join(inner + item for item in items)
    return f"{brackets[0]}\n{listed}\n{margin}{brackets[1]}"


def read_manifest(directory: Path) -> dict[str, Any] | None:
    path = directory / MANIFEST
    if not path.exists():
        return None
    fix = "remove it, or use another directory"
    try:
        document: dict[str, Any] = json.loads(path.read_bytes())
        is_ours = document["generator"] == "opsmith"
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        is_ours = False
    if not is_ours:
        raise UsageError(f"{path} is damaged or not Opsmith's: {fix}")
    if document.get("format", MANIFEST_FORMAT) != MANIFEST_FORMAT:
        raise UsageError(f"{path} has format {document['format']!r}: upgrade Opsmith to read it")
    try:
        manifest = _Manifest.model_validate(document)
    except ValidationError as error:
        detail = error.errors()[0]
        key = ".".join(map(str, detail["loc"]))
        raise UsageError(f"{path} is damaged at {key!r} ({detail['msg']}): {fix}") from None
    if "format" not in document:
        raise UsageError(f"{path} is damaged, with no 'format': {fix}")
    for kernel in manifest.kernels:
        if kernel.schedules.keys() != set(manifest.backends):
            raise UsageError(f"{path} is damaged at the 'schedules' of {kernel.name}: {fix}")
    return document | {"prefix": manifest.prefix, "digests": manifest.digests}
