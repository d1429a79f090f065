"""Bringing a directory in line with a rendered tree, touching nothing else in it."""

from __future__ import annotations

import contextlib
import shutil
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from opsmith.backends import DIALECTS
from opsmith.emit.describe import SIGN_OFF
from opsmith.emit.manifest import MANIFEST, digest, read_manifest
from opsmith.emit.transaction import exclusively, is_interrupted, replace_files
from opsmith.errors import HandEditWarning, UsageError
from opsmith.paths import cache_directory


@dataclass(frozen=True)
class Changes:
    """Paths relative to the output directory."""

    written: tuple[str, ...]
    removed: tuple[str, ...]
    unchanged: tuple[str, ...]

    def __bool__(self) -> bool:
        return bool(self.written or self.removed)


def open_tree(directory: Path) -> dict[str, Any]:
    """The manifest of a tree that is to be used."""
    if is_interrupted(directory):
        raise UsageError(f"{directory} was left half written: generate it again")
    if (manifest := read_manifest(directory)) is None:
        fix = f"run `opsmith generate SPEC --out {directory}`"
        raise UsageError(f"{directory} has no manifest.json: {fix}")
    return manifest


def compare(directory: Path, files: Mapping[str, str]) -> Changes:
    _check_is_directory(directory)
    ours = _owned(directory)
    same = {name for name, text in files.items() if _holds(directory / name, text)}
    written = sorted(files.keys() - same, key=lambda name: (name == MANIFEST, name))
    return Changes(tuple(written), tuple(sorted(ours - files.keys())), tuple(sorted(same)))


def write(directory: Path, files: Mapping[str, str]) -> Changes:
    _check_is_directory(directory)
    try:
        with exclusively(directory):
            changes = compare(directory, files)
            _check_nothing_in_the_way(directory, changes)
            _save_hand_edits(directory, changes)
            if changes:
                replace_files(directory, {x: files[x] for x in changes.written}, changes.removed)
            for backend in DIALECTS:
                with contextlib.suppress(OSError):
                    (directory / backend).rmdir()  # only if it is now empty
    except OSError as error:
        raise UsageError(f"cannot write {directory}: {error}") from None
    return changes


def _check_is_directory(directory: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise UsageError(f"{directory} is a file: the output must be a directory")


def _check_nothing_in_the_way(directory: Path, changes: Changes) -> None:
    ours = _owned(directory)
    for name in changes.written:
        if name not in ours and ((directory / name).exists() or (directory / name).is_symlink()):
            raise UsageError(
                f"{directory / name} is in the way, and Opsmith did not write it: "
                "move it, or use another directory"
            )


def _save_hand_edits(directory: Path, changes: Changes) -> None:
    digests = (read_manifest(directory) or {}).get("digests", {})
    for name in (*changes.written, *changes.removed):
        path = directory / name
        if name in digests and path.is_file() and digest(path.read_bytes()) != digests[name]:
            copy = shutil.copy(path, cache_directory(f"edits/{digest(path.read_bytes())}"))
            message = f"{path} was edited by hand, and is being overwritten. The edit is in {copy}"
            warnings.warn(message, HandEditWarning, stacklevel=4)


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
        is_output = path.suffix in (".cl", ".cu", ".c", ".h", ".py", ".wgsl", ".js")
        return is_output and SIGN_OFF in head and head.lstrip('/*" \n').startswith(f"{path.stem}:")
    return False
