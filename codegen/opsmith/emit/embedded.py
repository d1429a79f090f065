"""The copy of a kernel's source that its C stub includes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

_ARRAY = re.compile(r"source_lines\[\] = \{(.*?)^\s*NULL\b", re.DOTALL | re.MULTILINE)
_STRING = re.compile(r'"((?:[^"\\\n]|\\.)*)"')


def string_lines(text: str) -> Iterator[str]:
    """Without their indentation, which would be a third of the file."""
    for line in map(str.strip, text.splitlines()):
        escaped = line.replace("\\", "\\\\").replace('"', '\\"').replace("??", "?\\?")
        yield f'"{escaped}\\n"'


def difference(source: Path) -> str | None:
    """How a .cl or .cu file differs from its embedded copy, which is what C programs run."""
    stub = source.with_name(f"{source.name}.inc")
    if stub.name not in source.with_suffix(".c").read_text(encoding="utf-8", errors="replace"):
        stub = source.with_suffix(".c")  # as in older trees
    array = _ARRAY.search(stub.read_text(encoding="utf-8", errors="replace"))
    if array is None:
        return f"{stub} holds no copy of {source.name}"
    escapes = {"n": "\n", "t": "\t"}
    embedded = re.sub(
        r"\\(.)", lambda x: escapes.get(x[1], x[1]), "".join(_STRING.findall(array[1]))
    )
    copies = embedded, source.read_text(encoding="utf-8", errors="replace")
    pairs = zip_longest(*(map(str.strip, text.rstrip().splitlines()) for text in copies))
    line = next((number for number, (a, b) in enumerate(pairs, start=1) if a != b), None)
    if line is None:
        return None
    return (
        f"{source} differs at line {line} from its embedded copy in {stub.name}: "
        "make the edit in both, or generate the tree again"
    )
