"""The tuning file: what was tried for each kernel on each device, and what won."""

from __future__ import annotations

import fcntl
import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from opsmith.errors import UsageError

FORMAT = 1


class Entry(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")

    kernel: str  # for people; `problem` is what matches
    backend: str
    schedule: str
    device: str
    driver: str
    problem: str  # a digest of the keys
    source: str  # a digest of the kernel and its stub, at default settings
    sizes: str  # the calls that were timed
    trials: dict[str, float | str] = {}  # by settings: time over the default's, or how it failed
    settings: dict[str, int] | None = None  # those that won; none until the search has ended
    default_seconds: float | None = None
    tuned_seconds: float | None = None

    @property
    def key(self) -> tuple[str, ...]:
        return (
            self.backend,
            self.schedule,
            self.device,
            self.driver,
            self.problem,
            self.source,
            self.sizes,
        )


def read_entries(path: Path) -> list[Any]:
    """As they stand in the file, sound or not."""
    try:
        document = json.loads(path.read_bytes())
        version, entries = document["format"], document["entries"]
    except OSError as error:
        raise UsageError(f"{path}: cannot read it: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        version, entries = FORMAT, None
    if version != FORMAT:
        raise UsageError(f"{path} has format {version!r}, and this release reads format {FORMAT}")
    if not isinstance(entries, list):
        raise UsageError(f"{path} is damaged or no tuning file, and is left as it is: use another")
    return entries


def parsed(raw: object) -> Entry | None:
    try:
        return Entry.model_validate(raw)
    except ValidationError:
        return None


def store(path: Path, additions: Iterable[object]) -> None:
    """Adds entries atomically. Each replaces only an earlier state of its own search."""
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # other processes may be tuning into the same file
        entries = read_entries(path) if path.exists() else []
        for raw in additions:
            _add(entries, raw)
        with tempfile.NamedTemporaryFile(
            "w", dir=path.parent, prefix=f".{path.name}", delete=False
        ) as file:
            json.dump({"format": FORMAT, "entries": entries}, file, indent=1)
            file.flush()
            os.fchmod(file.fileno(), 0o644)
            os.fsync(file.fileno())
        Path(file.name).replace(path)
    finally:
        os.close(folder)


def _add(entries: list[Any], raw: object) -> None:
    new = parsed(raw)
    for position, old in enumerate(map(parsed, entries)):
        if new and old and old.key == new.key:
            if len(new.trials) > len(old.trials) or (
                len(new.trials) == len(old.trials) and new.settings is not None
            ):
                entries[position] = raw
            return
    if raw not in entries:
        entries.append(raw)


def merge(sources: Iterable[Path], target: Path) -> int:
    """Returns how many entries `target` then has."""
    store(target, [raw for source in sources for raw in read_entries(source)])
    return len(read_entries(target))
