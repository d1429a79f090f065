"""Tables and progress bars."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

T = TypeVar("T")
REPORT_FORMAT = 1  # of what --json prints


def progress(items: Sequence[T], description: str, /) -> Iterable[T]:
    console = Console(stderr=True)
    if not console.is_terminal:
        return items
    return track(items, description, console=console, transient=True, refresh_per_second=2)


def table(
    header: Sequence[str], rows: Iterable[Sequence[str]], numeric: bool = False, wraps: bool = False
) -> None:
    """In a file or a pipe, it is Markdown, and each row is one line unless it `wraps`."""
    is_terminal = Console().is_terminal
    grid = Table(box=box.SIMPLE_HEAD if is_terminal else box.MARKDOWN)
    for number, title in enumerate(header):
        grid.add_column(title, justify="right" if numeric and number else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(cell, "bold red" if "FAILED" in cell else "") for cell in row))
    Console(
        width=None if is_terminal else shutil.get_terminal_size().columns if wraps else 400
    ).print(grid)
