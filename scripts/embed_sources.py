"""Writes the embedded copies of a tree's sources, which the repository does not hold.

It changes no other file, so `generate --check` still finds any that is stale.
"""

import sys
from pathlib import Path

from opsmith.backends import DIALECTS
from opsmith.emit.tree import embedded_source


def embed(folder: Path, extension: str) -> None:
    for copy in folder.glob(f"*.{extension}.inc"):
        if not copy.with_suffix("").exists():
            copy.unlink()
    for source in folder.glob(f"*.{extension}"):
        copy = source.with_name(f"{source.name}.inc")
        content = embedded_source(source.name, source.read_text(encoding="utf-8")).encode()
        if not copy.exists() or copy.read_bytes() != content:
            copy.write_bytes(content)


def main(tree: Path) -> None:
    for name, dialect in DIALECTS.items():
        if dialect.is_embedded:
            embed(tree / name, dialect.extension)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
