"""Where the templates and the caches are."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent
_INSTALLED = _PACKAGE / "_templates"

TEMPLATES = _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent.parent / "templates"
PYTHON_SUPPORT = TEMPLATES / "host" / "support" / "python"
C_SUPPORT = TEMPLATES / "host" / "support" / "c"


def cache_directory(name: str) -> Path:
    root = os.environ.get("OPSMITH_CACHE_DIR") or platformdirs.user_cache_dir("opsmith")
    path = Path(root, name)
    path.mkdir(parents=True, exist_ok=True)
    return path
