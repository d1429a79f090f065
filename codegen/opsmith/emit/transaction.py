"""Replacing several files of a directory so that it is always one run's, or is put back so."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

_STAGING = ".opsmith-staging"
_JOURNAL = "journal.json"  # it exists while files are being moved, and lists them


@contextmanager
def exclusively(directory: Path) -> Iterator[None]:
    """Keeps other runs out, and first tidies up after one that was killed."""
    directory.mkdir(parents=True, exist_ok=True)
    folder = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        _roll_back(directory)
        for stray in directory.glob(".opsmith-????????"):  # release 0.1.0's staging
            shutil.rmtree(stray, ignore_errors=True)
        yield
    finally:
        os.close(folder)


def is_interrupted(directory: Path) -> bool:
    return (directory / _STAGING / _JOURNAL).exists()


def replace_files(directory: Path, files: Mapping[str, str], removed: Sequence[str]) -> None:
    staging, names = directory / _STAGING, [*removed, *files]
    with _signals_held():
        try:
            staging.mkdir()
            for number, name in enumerate(names):
                if name in files:
                    (staging / f"new{number}").write_bytes(files[name].encode())
                if (directory / name).exists():
                    shutil.copy2(directory / name, staging / f"old{number}", follow_symlinks=False)
            journal = [[name, (directory / name).exists()] for name in names]
            (staging / "next").write_text(json.dumps(journal), encoding="utf-8")
            (staging / "next").replace(staging / _JOURNAL)
            for number, name in enumerate(names):
                if name in files:
                    (directory / name).parent.mkdir(exist_ok=True)
                    (staging / f"new{number}").replace(directory / name)
                else:
                    (directory / name).unlink()
            (staging / _JOURNAL).unlink()
        finally:
            _roll_back(directory)


def _roll_back(directory: Path) -> None:
    staging = directory / _STAGING
    if is_interrupted(directory):
        for number, (name, existed) in enumerate(json.loads((staging / _JOURNAL).read_bytes())):
            path, old = directory / name, staging / f"old{number}"
            if Path(name).is_absolute() or ".." in Path(name).parts:
                continue
            if not existed:
                path.unlink(missing_ok=True)
            elif old.exists():
                old.replace(path)
    if staging.exists():
        shutil.rmtree(staging)


@contextmanager
def _signals_held() -> Iterator[None]:
    """A request to stop waits for the moves, which are quick."""
    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if in_main else ()
    held: list[int] = []
    handlers = {n: signal.signal(n, lambda number, _: held.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        for received in held:
            signal.raise_signal(received)
