"""Where the templates and the caches are."""

import os
from pathlib import Path

import platformdirs

from opsmith.errors import CacheError

_PACKAGE = Path(__file__).resolve().parent
_INSTALLED = _PACKAGE / "_templates"

TEMPLATES = _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent.parent / "templates"
PYTHON_SUPPORT = _PACKAGE / "runtime"
LICENSE_FILE = TEMPLATES / "host" / "support" / "LICENSE"
C_SUPPORT = TEMPLATES / "host" / "support" / "c"


def cache_directory(name: str) -> Path:
    root = os.environ.get("OPSMITH_CACHE_DIR") or platformdirs.user_cache_dir("opsmith")
    return usable_folder(Path(root, name), "Opsmith", "OPSMITH_CACHE_DIR")


def usable_folder(path: Path, user: str, variable: str) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
        reason = None if os.access(path, os.W_OK) else "it is read-only"
    except OSError as error:
        reason = error.strerror
    if reason:
        raise CacheError(f"{user} cannot use {path} for its cache ({reason}): set {variable}")
    return path
