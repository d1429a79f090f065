"""A disk cache that processes can share. A damaged entry, or a full disk, is only a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from opsmith.paths import TEMPLATES, cache_directory, cache_root

_CHECKSUM_BYTES = 32


@cache
def installation() -> str:
    """Changes whenever Opsmith's own files do."""
    stamps = []
    for root in (Path(__file__).parent, TEMPLATES):
        for folder, _, names in os.walk(root):
            for name in names if "__pycache__" not in folder else ():
                status = Path(folder, name).stat()
                stamps.append((folder, name, status.st_mtime_ns, status.st_size))
    return repr(sorted(stamps))


def cached(kind: str, key: str, make: Callable[[], bytes]) -> bytes:
    """`key` must hold all that goes into the entry, since no release of Opsmith clears it."""
    name = hashlib.sha256(key.encode()).hexdigest()

    def checksum(content: bytes) -> bytes:
        return hashlib.sha256(name.encode() + content).digest()

    with contextlib.suppress(OSError):
        stored = (cache_root() / kind / name).read_bytes()
        if stored[:_CHECKSUM_BYTES] == checksum(stored[_CHECKSUM_BYTES:]):
            return stored[_CHECKSUM_BYTES:]
    content = make()
    with contextlib.suppress(OSError):
        folder = cache_directory(kind)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            Path(scratch, name).write_bytes(checksum(content) + content)
            Path(scratch, name).replace(folder / name)
    return content
