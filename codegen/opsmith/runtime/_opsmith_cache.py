# SPDX-License-Identifier: MIT
"""Keeping compiled libraries on disk. A cache that is damaged, full or read-only is only a miss."""

from __future__ import annotations

import atexit
import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from ._opsmith_forks import after_fork

# The system's temporary folder, and then one in memory, since that often shares the cache's disk.
SPARE_FOLDERS = (None, "/dev/shm")
_not_kept: dict[Path, Path] = {}  # where each library lies that the cache had no room for
_building: dict[Path, threading.RLock] = {}  # so that threads that need one entry compile it once
after_fork(_building.clear)


def cache_root() -> Path:
    """Beside Opsmith's other caches, though a tree cannot ask platformdirs."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("OPSMITH_CACHE_DIR") or Path(caches, "opsmith")).absolute()


def temporary_folder(parent: Path | str | None) -> Path:
    """It is removed when this process exits, and not when a forked child does."""
    folder, owner = tempfile.mkdtemp(prefix="opsmith-", dir=parent), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)


def built(entry: Path, build: Callable[[Path], None]) -> Path:
    """The cache's entry, or where that cannot be kept, a file that lasts as long as the process.

    `build` writes the file that it is given, and may use the rest of that file's folder.
    """
    with _building.setdefault(entry, threading.RLock()):
        return _found_or_built(entry, build)


def _found_or_built(entry: Path, build: Callable[[Path], None]) -> Path:
    if _is_whole(entry):
        return entry
    if entry in _not_kept and _not_kept[entry].exists():
        return _not_kept[entry]
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
    fresh = _build_where_there_is_room(entry, build)
    if not _move(fresh, entry):
        _not_kept[entry] = fresh
        return fresh
    shutil.rmtree(fresh.parent, ignore_errors=True)
    return entry


def _build_where_there_is_room(entry: Path, build: Callable[[Path], None]) -> Path:
    """Compilers report a full disk in many ways, so any failure is tried again elsewhere."""
    failures: list[Exception] = []
    for parent in (entry.parent, *SPARE_FOLDERS):
        try:
            with ExitStack() as on_failure:
                fresh = temporary_folder(parent) / entry.name
                on_failure.callback(shutil.rmtree, fresh.parent, ignore_errors=True)
                build(fresh)
                _checksum_of(fresh).write_bytes(_digest(fresh))
                on_failure.pop_all()
                return fresh
        except (OSError, RuntimeError) as error:
            failures.append(error)
    if from_the_compiler := [error for error in failures if not isinstance(error, OSError)]:
        raise from_the_compiler[-1]
    reason = f"nothing can be compiled into {entry.parent} or a temporary folder ({failures[0]})"
    raise OSError(f"{reason}: set OPSMITH_CACHE_DIR")


def _move(fresh: Path, entry: Path) -> bool:
    """The checksum goes first, so that a failure leaves `fresh` where it is."""
    if fresh.parent.parent != entry.parent:
        return False
    with suppress(OSError):
        _checksum_of(fresh).replace(_checksum_of(entry))
        fresh.replace(entry)
        return True
    with suppress(OSError):
        _checksum_of(entry).unlink()
    return False


def _checksum_of(library: Path) -> Path:
    return library.with_suffix(".sum")


def _digest(library: Path) -> bytes:
    return hashlib.sha256(library.name.encode() + library.read_bytes()).digest()


def _is_whole(library: Path) -> bool:
    """Loading a truncated library crashes the process."""
    try:
        return _digest(library) == _checksum_of(library).read_bytes()
    except OSError:
        return False
