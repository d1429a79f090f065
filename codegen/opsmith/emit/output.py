"""Bringing a directory in line with a rendered tree, touching nothing else in it."""

from __future__ import annotations

import contextlib
import json
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from opsmith.emit.describe import BANNER
from opsmith.emit.dialect import DIALECTS
from opsmith.emit.tree import MANIFEST, MANIFEST_FORMAT
from opsmith.errors import UsageError


@dataclass(frozen=True)
class Changes:
    """Paths relative to the output directory."""

    written: tuple[str, ...]
    removed: tuple[str, ...]
    unchanged: tuple[str, ...]

    def __bool__(self) -> bool:
        return bool(self.written or self.removed)


def read_manifest(directory: Path) -> dict[str, Any] | None:
    path = directory / MANIFEST
    if not path.exists():
        return None
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        is_ours = manifest["generator"] == "opsmith" and isinstance(manifest["files"], list)
    except (OSError, ValueError, KeyError, TypeError):
        is_ours = False
    if not is_ours:
        raise UsageError(f"{path} is damaged or not Opsmith's: remove it, or use another directory")
    if manifest.get("format") != MANIFEST_FORMAT:
        raise UsageError(f"{path} has format {manifest.get('format')}: upgrade Opsmith to read it")
    return manifest


def compare(directory: Path, files: Mapping[str, str]) -> Changes:
    if directory.exists() and not directory.is_dir():
        raise UsageError(f"{directory} is a file: the output must be a directory")
    ours = _owned(directory)
    same = {name for name, text in files.items() if _holds(directory / name, text)}
    written = sorted(files.keys() - same, key=lambda name: (name == MANIFEST, name))
    return Changes(tuple(written), tuple(sorted(ours - files.keys())), tuple(sorted(same)))


def write(directory: Path, files: Mapping[str, str]) -> Changes:
    changes = compare(directory, files)
    ours = _owned(directory)
    for name in changes.written:
        if name not in ours and ((directory / name).exists() or (directory / name).is_symlink()):
            raise UsageError(
                f"{directory / name} is in the way, and Opsmith did not write it: "
                "move it, or use another directory"
            )
    if changes:
        try:
            _replace(directory, files, changes)
        except OSError as error:
            raise UsageError(f"cannot write {directory}: {error}") from None
    return changes


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def _owned(directory: Path) -> set[str]:
    """What an earlier run wrote: the manifest's list, and any orphan that bears the banner."""
    manifest = read_manifest(directory)
    listed = {MANIFEST, *map(str, manifest["files"])} if manifest else set()
    owned = set()
    # Only files found here count, so that no manifest can name a path outside the tree.
    for folder in (".", *DIALECTS):
        for path in filter(Path.is_file, (directory / folder).glob("*")):
            name = str(PurePosixPath(folder, path.name))
            if name in listed or _bears_banner(path):
                owned.add(name)
    return owned


def _bears_banner(path: Path) -> bool:
    """A user's renamed copy has the banner too, but still opens with the old kernel's name."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        head = file.read(4096).decode(errors="replace")
        is_output = path.suffix in (".cl", ".cu", ".c", ".h", ".py")
        return is_output and BANNER in head and head.lstrip('/*" \n').startswith(f"{path.stem}:")
    return False


def _replace(directory: Path, files: Mapping[str, str], changes: Changes) -> None:
    """Stages every file first, and puts the old ones back if any move fails."""
    directory.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".opsmith-", dir=directory))
    moves: list[tuple[Path, Path]] = []

    def move(source: Path, target: Path) -> None:
        target.parent.mkdir(exist_ok=True)
        source.replace(target)
        moves.append((source, target))

    try:
        for number, name in enumerate(changes.written):
            (staging / f"new{number}").write_bytes(files[name].encode())
        for number, name in enumerate(changes.written + changes.removed):
            if (directory / name).exists():
                move(directory / name, staging / f"old{number}")
            if name in files:
                move(staging / f"new{number}", directory / name)
    except BaseException:
        for source, target in reversed(moves):
            target.replace(source)
        raise
    finally:
        shutil.rmtree(staging)
    for backend in DIALECTS:
        with contextlib.suppress(OSError):
            (directory / backend).rmdir()  # only if it is now empty
