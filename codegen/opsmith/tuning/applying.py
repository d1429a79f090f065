"""Applying tuning files to plans. What is stale or damaged is reported and ignored."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from opsmith import planner
from opsmith.backends import DIALECTS
from opsmith.emit.source import render_source
from opsmith.emit.tree import python_stub
from opsmith.errors import BadKeyError, TuningWarning, UsageError
from opsmith.tuning.file import Entry, parsed, read_entries

TuningSource: TypeAlias = str | PathLike[str] | Sequence[str | PathLike[str]] | None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def problem_digest(item: planner.Planned) -> str:
    """Of the keys that were changed from their defaults, so that a new key disturbs no entry."""
    keys, ignored = item.keys, ("name", "nodes", "fused_nodes", "examples")
    defaults = {name: field.default for name, field in type(keys).model_fields.items()}
    return _digest(
        repr(
            sorted(
                (name, value)
                for name, value in keys
                if name not in ignored and value != defaults[name]
            )
        )
    )


def source_digest(item: planner.Planned, backend: str, schedule: str) -> str:
    plan = planner.replan(item, name="kernel").plan
    source = render_source(plan, DIALECTS[backend], [schedule])
    return _digest(source.text + python_stub(source))


class Tuning:
    def __init__(self, source: TuningSource) -> None:
        paths = [source] if isinstance(source, str | PathLike) else source or []
        self._entries = [found for path in paths for found in _sound_entries(Path(path))]

    def __bool__(self) -> bool:
        return bool(self._entries)

    def apply(
        self,
        item: planner.Planned,
        backend: str,
        device: str | None = None,
        driver: str | None = None,
        vector_bits: int | None = None,
    ) -> planner.Planned:
        """`device` is part of a name, or with `driver` the whole of it.

        With `vector_bits`, only what was tuned on native kernels of that width applies.
        """
        problem = problem_digest(item) if self._entries else ""
        chosen: dict[str, planner.Tuned] = {}
        for schedule in DIALECTS[backend].schedules:
            found = [
                (path, entry)
                for path, entry in self._entries
                if (entry.backend, entry.schedule, entry.problem) == (backend, schedule, problem)
                and (not vector_bits or f" {vector_bits}-bit vectors" in entry.driver)
                and (
                    entry.device == device
                    if driver
                    else (device or "").lower() in entry.device.lower()
                )
            ]
            usable = [(path, entry) for path, entry in found if driver in (None, entry.driver)]
            if found and not usable:
                _warn(
                    found[-1][0], f"the entry for {item.plan.name} is stale: its driver has changed"
                )
            if len(devices := sorted({entry.device for _, entry in usable})) > 1:
                raise UsageError(
                    f"{item.plan.name} was tuned on {' and '.join(devices)}: use --tuned-for"
                )
            if usable and (tuned := _best_entry(item, usable)):
                chosen[schedule] = tuned
        return planner.replan(item, chosen) if chosen else item


def _best_entry(item: planner.Planned, found: Sequence[tuple[Path, Entry]]) -> planner.Tuned | None:
    """The latest whose settings are valid, and one for today's source before any other."""
    backend, schedule = found[0][1].backend, found[0][1].schedule
    source = source_digest(item, backend, schedule)
    for path, entry in sorted(found, key=lambda pair: pair[1].source == source)[::-1]:
        settings: Mapping[str, int] = entry.settings or {}
        if entry.source != source:
            settings = _without_retired(item, schedule, settings)
        tuned = planner.Tuned(settings, f"tuned on {entry.device}, in {path.name}")
        try:
            planner.replan(item, {schedule: tuned})
        except BadKeyError as error:
            _warn(path, f"the entry for {item.plan.name} is damaged: {error}")
            continue
        if entry.source != source:
            warnings.warn(
                f"{path}: {item.plan.name} was tuned on an older source. Its settings still apply; "
                "tuning again starts from them.",
                TuningWarning,
                stacklevel=3,
            )
        return tuned
    return None


def _without_retired(
    item: planner.Planned, schedule: str, settings: Mapping[str, int]
) -> Mapping[str, int]:
    """A variant that an older source had may be gone, but the knobs beside it still hold."""
    try:
        planner.replan(item, {schedule: planner.Tuned(settings, "")})
    except BadKeyError:
        return {name: x for name, x in settings.items() if not name.startswith(planner.PREFER)}
    return settings


def _sound_entries(path: Path) -> Iterator[tuple[Path, Entry]]:
    try:
        entries = read_entries(path)
    except UsageError as error:
        if not path.is_file():
            raise
        warnings.warn(f"{error}. It is ignored.", TuningWarning, stacklevel=2)
        return
    for number, entry in enumerate(map(parsed, entries), start=1):
        if entry is None:
            _warn(path, f"entry {number} is damaged")
        elif entry.settings is not None:
            yield path, entry


def _warn(path: Path, problem: str) -> None:
    warnings.warn(f"{path}: {problem}. It is ignored; tune again.", TuningWarning, stacklevel=3)
