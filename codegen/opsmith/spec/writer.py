"""Writing a spec as TOML. It is all ASCII, so that no name can hide anything."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from opsmith.spec.reader import FORMAT


def to_toml(comment: str, kernels: Iterable[Mapping[str, Any]], prefix: str | None = None) -> str:
    lines = [*(f"# {line}" for line in comment.splitlines()), f"format = {FORMAT}"]
    lines += [f"prefix = {_toml(prefix)}"] if prefix else []
    for keys in kernels:
        lines += ["", "[[kernel]]", *(f"{key} = {_toml(value)}" for key, value in keys.items())]
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_toml(item)}' for key, item in value.items())} }}"
    if isinstance(value, list | tuple):
        items = list(map(_toml, value))
        if sum(map(len, items)) > 80:
            return "[\n" + "".join(f"    {item},\n" for item in items) + "]"
        return f"[{', '.join(items)}]"
    letters = (x if " " <= x <= "~" and x not in '"\\' else f"\\U{ord(x):08X}" for x in str(value))
    return f'"{"".join(letters)}"'
