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


def cache_root() -> Path:
    return Path(os.environ.get("OPSMITH_CACHE_DIR") or platformdirs.user_cache_dir("opsmith"))


def cache_directory(name: str) -> Path:
    """For what must be written."""
    path = cache_root() / name
    try:
        path.mkdir(parents=True, exist_ok=True)
        reason = None if os.access(path, os.W_OK) else "it is read-only"
    except OSError as error:
        reason = error.strerror
    if reason:
        advice = "set OPSMITH_CACHE_DIR"
        raise CacheError(f"Opsmith cannot use {path} for its cache ({reason}): {advice}")
    return path
