"""Tables and progress bars."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    pass

T = TypeVar("T")
REPORT_FORMAT = 1  # of what --json prints


def progress(items: Sequence[T], description: str, /) -> Iterable[T]:
    console = Console(stderr=True)
    if not console.is_terminal:
        return items
    return track(items, description, console=console, transient=True, refresh_per_second=2)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], numeric: bool = False) -> None:
    """In a file or a pipe, it is valid Markdown."""
    is_terminal = Console().is_terminal
    grid = Table(box=box.SIMPLE_HEAD if is_terminal else box.MARKDOWN)
    for number, title in enumerate(header):
        grid.add_column(title, justify="right" if numeric and number else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(cell, "bold red" if "FAILED" in cell else "") for cell in row))
    Console(width=None if is_terminal else 400).print(grid)
