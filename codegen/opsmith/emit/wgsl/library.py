"""The functions that are written in WGSL itself. A source holds only those that it calls."""

from __future__ import annotations

import re
from functools import cache

from opsmith.paths import TEMPLATES


@cache
def library() -> dict[str, str]:
    """Each function's text with its comment, by its name."""
    text = (TEMPLATES / "backends/webgpu_library.wgsl").read_text(encoding="utf-8")
    found = re.finditer(r"^(?://.*\n)*fn (\w+)\((?s:.*?)^}", text, re.MULTILINE)
    return {function[1]: function[0] for function in found}


def called_in(text: str) -> list[str]:
    return [
        name for name in dict.fromkeys(re.findall(r"(?<!fn )\b(\w+)\(", text)) if name in library()
    ]
