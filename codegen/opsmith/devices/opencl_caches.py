"""PoCL and PyOpenCL fail where they cannot write their own caches, so they are sent elsewhere."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from opsmith.errors import CacheError
from opsmith.support import support

_ROOM_BYTES = 16 << 20  # enough for PoCL to build some kernels


@cache
def avoid_full_ones() -> None:
    """Each reads its variable once, so call this before either is loaded."""
    if not _has_room(Path(platformdirs.user_cache_dir("pytools"))):
        os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    if _has_room(_pocl_folder()):
        return
    for parent in support("cache").SPARE_FOLDERS:
        with suppress(OSError):
            if _has_room(folder := support("cache").temporary_folder(parent)):
                os.environ["POCL_CACHE_DIR"] = str(folder)
                return


def refuse_if_pocl_has_none() -> None:
    """PoCL then shows no device, and does not say why."""
    if not _has_room(folder := _pocl_folder()):
        raise CacheError(f"OpenCL cannot write its cache in {folder}: set POCL_CACHE_DIR")


def _pocl_folder() -> Path:
    return Path(os.environ.get("POCL_CACHE_DIR") or platformdirs.user_cache_dir("pocl"))


def _has_room(folder: Path) -> bool:
    """Only a write shows that a user's quota is spent."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        with tempfile.TemporaryFile(dir=nearest) as file:
            file.write(bytes(4096))
        return shutil.disk_usage(nearest).free >= _ROOM_BYTES
    except OSError:
        return False
