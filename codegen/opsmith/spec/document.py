"""From a file to plain data, within limits that keep a hostile file cheap to refuse."""

from __future__ import annotations

import io
import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opsmith.errors import SpecError
from opsmith.spec.words import quote

MAX_BYTES = 4 << 20
MAX_DEPTH = 100
MAX_DIGITS = 1000

_TOO_DEEP = f"keys or lists are nested too deeply: the limit is {MAX_DEPTH} levels"
_TOO_LONG = f"a number is over the limit of {MAX_DIGITS:,} digits"
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DOTTED_PARTS = re.compile(rf"(?:\.[ \t]*+{_KEY_PART}[ \t]*+)++")


def read_document(path: Path) -> object:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SpecError(f"{path}: cannot read it: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise SpecError(f"{path}: the file is over the limit of 4 MiB: split it")
    encoding = "utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), encoding).read()  # with any line ends
    except UnicodeDecodeError as error:
        line = len(raw[: error.start + 1].splitlines())
        raise SpecError(f"{path}: line {line} is not UTF-8: save the file as UTF-8") from None
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith("{")
    try:
        return json.loads(text, object_pairs_hook=_unique) if is_json else _read_toml(text)
    except RecursionError:
        raise SpecError(f"{path}: {_TOO_DEEP}") from None
    except ValueError as error:
        last_line = f"line {len(text.splitlines())}, the end of the file"
        reason = str(error).replace("end of document", last_line)
        if "integer string conversion" in reason:
            number = re.search(rf"[\d_]{{{MAX_DIGITS}}}", text)
            raise SpecError(f"{path}: {_line_of(text, number)}{_TOO_LONG}") from None
        raise SpecError(f"{path}: bad {'JSON' if is_json else 'TOML'}: {reason}") from None


def _read_toml(text: str) -> object:
    # The parser's time and memory grow with the square of a dotted key's length.
    for run in _DOTTED_PARTS.finditer(text):
        if run[0].count(".") > MAX_DEPTH:
            raise ValueError(_line_of(text, run) + _TOO_DEEP)
    return tomllib.loads(text)


def _line_of(text: str, found: re.Match[str] | None) -> str:
    return f"line {len(text[: found.start() + 1].splitlines())}: " if found else ""


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {quote(key)} is given twice: keep one")
        table[key] = value
    return table


def check_plain_data(value: object, depth: int = 0, key: object = None) -> None:
    """Refuses what no message could quote and no file could hold."""
    place = "" if key is None else f"key {quote(key)}: "
    if depth > MAX_DEPTH:
        raise ValueError(place + _TOO_DEEP)
    if isinstance(value, Mapping):
        for name, entry in value.items():
            check_plain_data(name, depth, key)
            check_plain_data(entry, depth + 1, name)
    elif isinstance(value, list | tuple):
        for entry in value:
            check_plain_data(entry, depth + 1, key)
    elif isinstance(value, int) and value.bit_length() > 64 and abs(value) >= 10**MAX_DIGITS:
        raise ValueError(place + _TOO_LONG)
    elif isinstance(value, str) and (half := re.search("[\ud800-\udfff]", value)):
        raise ValueError(f"{place}{half[0]!a} is a lone surrogate, and no character: remove it")
