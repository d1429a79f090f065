# SPDX-License-Identifier: MIT
"""Bad-index flags on CUDA. They lie in host memory, so reading one takes no copy and no wait."""

from __future__ import annotations

import atexit
import sys

from ._opsmith_drivers import Driver
from ._opsmith_forks import after_fork
from ._opsmith_kernel import Check

_UNREAD, _NOW, _LATER = range(3)

# Kept for good: a captured graph may set one of these at any time.
_deferring: dict[Flags, object] = {}
_later_words: list[memoryview] = []  # theirs
after_fork(_deferring.clear)
after_fork(_later_words.clear)


class Flags:
    """A word for each kind of check, which a kernel sets and the host clears."""

    def __init__(self, driver: Driver, name: str) -> None:
        self.driver, self.name = driver, name
        words, self._address = driver.shared_words(3)
        self._words = words.data

    def address_for(self, check: Check, module: object) -> int:
        """Where a call is to report. A later report keeps the kernel's `module` loaded."""
        if check != "later":
            return self._address + 4 * (_NOW if check else _UNREAD)
        if self not in _deferring:
            _deferring[self] = module
            _later_words.append(self._words[_LATER:])
        return self._address + 4 * _LATER

    def take(self, word: int = _NOW) -> bool:
        if not self._words[word]:
            return False
        self._words[word] = 0
        return True


def any_deferred() -> bool:
    """Whether there is something to report. Every later-checked call asks, so it is quick."""
    return bool(b"".join(_later_words).strip(b"\0"))


def report_deferred() -> None:
    """Raises for any call with `check="later"` that has met a bad index so far."""
    if names := [flags.name for flags in list(_deferring) if flags.take(_LATER)]:
        raise IndexError(
            f"an earlier call of {' and '.join(names)} had an index out of range for its axis"
        )


def check_deferred() -> None:
    """Waits for all such calls first."""
    for driver in {flags.driver for flags in list(_deferring)}:
        with driver:
            driver.synchronize_all()
    report_deferred()


@atexit.register
def _report_at_exit() -> None:
    try:
        check_deferred()
    except (IndexError, RuntimeError) as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
