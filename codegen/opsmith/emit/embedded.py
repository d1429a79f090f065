"""The copy of a kernel's source that its C stub holds."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

_ARRAY = re.compile(r"source_lines\[\] = \{(.*?)^\s*NULL\b", re.DOTALL | re.MULTILINE)
_STRING = re.compile(r'"((?:[^"\\\n]|\\.)*)"')


def string_lines(text: str) -> Iterator[str]:
    for line in text.splitlines():
        escaped = line.replace("\\", "\\\\").replace('"', '\\"').replace("??", "?\\?")
        yield f'"{escaped}\\n"'


def difference(source: Path) -> str | None:
    """How a .cl or .cu file differs from its embedded copy, which is what C programs run."""
    stub = source.with_suffix(".c")
    array = _ARRAY.search(stub.read_text(encoding="utf-8", errors="replace"))
    if array is None:
        return f"{stub} holds no copy of {source.name}"
    escapes = {"n": "\n", "t": "\t"}
    embedded = re.sub(
        r"\\(.)", lambda x: escapes.get(x[1], x[1]), "".join(_STRING.findall(array[1]))
    )
    copies = embedded, source.read_text(encoding="utf-8", errors="replace")
    pairs = zip_longest(*(text.rstrip().splitlines() for text in copies))
    line = next((number for number, (a, b) in enumerate(pairs, start=1) if a != b), None)
    if line is None:
        return None
    return (
        f"{source} differs at line {line} from its embedded copy in {stub.name}: "
        "make the edit in both, or generate the tree again"
    )
