"""Matching the words that people type to the ones that they mean."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping


def quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def fold(word: str) -> str:
    """The form in which `GatherElements`, `gather_elements` and `GATHER_ELEMENTS` are equal."""
    return word.strip().lower().replace("_", "")


def suggest(word: object, choices: Iterable[str]) -> str:
    choices = list(choices)
    close = difflib.get_close_matches(str(word).lower()[:128], choices, n=1)
    listed = f"one of {', '.join(choices)}"
    return f"did you mean {close[0]!r}? It must be {listed}" if close else f"use {listed}"


def choose(word: object, choices: Iterable[str], aliases: Mapping[str, str] | None = None) -> str:
    spellings = {fold(choice): choice for choice in choices}
    known = {**{fold(alias): name for alias, name in (aliases or {}).items()}, **spellings}
    if isinstance(word, str) and fold(word) in known:
        return known[fold(word)]
    raise ValueError(f"{quote(word)} is not known: {suggest(word, spellings.values())}")
