"""Results as tables for people, and as JSON for programs."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from opsmith.api.building import Built
    from opsmith.bench import Row
    from opsmith.devices.inventory import Item
    from opsmith.emit.output import Changes
    from opsmith.tune import Outcome
    from opsmith.validate import Result
    from opsmith.validate.quality import Quality

T = TypeVar("T")
REPORT_FORMAT = 1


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


def _by_kernel(cells: Iterable[tuple[str, str, str]]) -> None:
    rows: dict[str, dict[str, str]] = {}
    for kernel, column, text in cells:
        rows.setdefault(kernel, {})[column] = text
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    table(
        ["kernel", *columns],
        ([name, *(row.get(key, "") for key in columns)] for name, row in rows.items()),
    )


def changes(out: Path, found: Changes, check: bool) -> None:
    if not check:
        counts = len(found.written), len(found.removed), len(found.unchanged)
        print("{}: {} written, {} removed, {} unchanged".format(out, *counts))
        return
    for kind, names in (("differs", found.written), ("is an orphan", found.removed)):
        for name in names:
            print(f"{out / name} {kind}")
    print(f"{out} is stale: run this again without --check" if found else f"{out} is up to date")


def built(items: Sequence[Built]) -> None:
    _by_kernel(
        (item.kernel, item.target, "FAILED" if item.problem else "compiled") for item in items
    )
    for problem, item in {item.problem: item for item in reversed(items) if item.problem}.items():
        print(f"{item.kernel} for {item.target}: {problem}")


def _verdict(result: Result) -> str:
    if not result.passed:
        return f"FAILED, {result.level}"
    variants = f"{len(result.reached)}/{len(result.reached) + len(result.unreached)} variants"
    return f"passed, {result.level}, {variants}" + ", scaled down" * result.scaled


def validated(results: Sequence[Result], as_json: bool) -> None:
    passed = sum(result.passed for result in results)
    if as_json:
        entries = [{**asdict(result), "passed": result.passed} for result in results]
        report = {"format": REPORT_FORMAT, "passed": passed == len(results), "results": entries}
        print(json.dumps(report, indent=1))
        return
    for checker in dict.fromkeys(result.checker for result in results):
        print(f"With {checker}:" if checker else "", end="")
        _by_kernel(
            (item.kernel, item.target, _verdict(item))
            for item in results
            if item.checker == checker
        )
    notes = [f"{result.where}: on {result.device}" for result in results if result.device]
    for line in dict.fromkeys([*notes, *(result.note for result in results if result.note)]):
        print(line)
    for result in results:
        if result.failure:
            print(
                f"{result.kernel} on {result.where}: {result.failure}\n  To repeat: {result.repeat}"
            )
        elif result.unreached and not result.checker:
            print(f"{result.kernel} on {result.target}: never ran {', '.join(result.unreached)}")
    print(f"validate: {passed} passed, {len(results) - passed} failed")


def quality(functions: Sequence[Quality]) -> None:
    def cells(item: Quality) -> list[str]:
        usage, counts = item.usage, item.instructions
        numbers = (usage.registers, usage.spilled_bytes, usage.shared_bytes, counts.inner_divisions)
        sectors = (
            f"{access.buffer} {access.kind} "
            + (
                "by index"
                if access.depends_on_indices
                else f"{access.by_warp:.0%} ({access.by_group:.0%})"
            )
            for access in item.accesses
        )
        return [
            item.symbol,
            *map(str, numbers),
            f"{counts.vector_loads}/{counts.loads}",
            "; ".join(sectors),
        ]

    header = [
        "registers",
        "spills",
        "shared bytes",
        "inner divisions",
        "vector loads",
        "sector use",
    ]
    table(["sm_90 function", *header], map(cells, functions))
    print("Sector use is by a warp's request (and by a whole group), where the sizes are known.")


def skipped(by_reason: Mapping[str, Sequence[str]]) -> None:
    for reason, names in by_reason.items():
        # As Python literals, so that a model's names cannot send control codes to the terminal.
        listed = ", ".join(ascii(name[:60]) for name in names[:3]) + ", ..." * (len(names) > 3)
        print(f"Skipped {len(names)} {reason} ({listed})")


def devices(items: Iterable[Item]) -> None:
    rows = ([item.name, "yes" if item.present else "no", item.detail] for item in items)
    table(["what", "here", "details"], rows)


@contextmanager
def search_status() -> Iterator[Callable[[Outcome], None]]:
    def line(outcome: Outcome) -> str:
        done, (best, ratio) = len(outcome.entry.trials), outcome.best
        return (
            f"{outcome.entry.kernel}: {done}/{outcome.candidates} done, {outcome.failures.total()} "
            f"failed, best {1 / ratio:.2f}x ({best}), {outcome.seconds_left:.0f} s left"
        )

    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda outcome: print(line(outcome), file=sys.stderr)
        return
    with console.status("Preparing", refresh_per_second=1) as status:
        yield lambda outcome: status.update(line(outcome))


def tuned(outcomes: Sequence[Outcome]) -> None:
    from opsmith.tune.space import label

    def cells(outcome: Outcome) -> list[str]:
        entry = outcome.entry
        failed = ", ".join(f"{count} {kind}" for kind, count in outcome.failures.items()) or "0"
        counts = [f"{len(entry.trials)}/{outcome.candidates}", str(outcome.pruned), failed]
        default, best = entry.default_seconds or math.nan, entry.tuned_seconds or math.nan
        times = [f"{default * 1e3:.3g}", f"{best * 1e3:.3g}", f"{default / best:.2f}"]
        return [entry.kernel, *counts, *times, label(entry.settings or {})]

    header = ["kernel", "tried", "pruned", "failed", "default ms", "best ms", "ratio", "kept"]
    table(header, map(cells, outcomes))
    print(
        f"On {outcomes[0].entry.device}. The best is kept only if it wins again, beyond the noise."
    )


def timed_json(rows: Sequence[Row]) -> str:
    from opsmith.bench import geometric_mean

    entries = [{**asdict(row), "ratio": row.ratio} for row in rows]
    report = {"format": REPORT_FORMAT, "geometric_mean": geometric_mean(rows), "rows": entries}
    return json.dumps(report, indent=1) + "\n"


def timed(rows: Sequence[Row], as_json: bool) -> None:
    from opsmith.bench import geometric_mean

    if as_json:
        print(timed_json(rows), end="")
        return
    mean = geometric_mean(rows)
    names = list(dict.fromkeys(name for row in rows for name in row.seconds))
    names.sort(key=lambda name: name == "copy")

    def cells(row: Row) -> list[str]:
        times = (f"{row.seconds[name] * 1e3:.3g}" if name in row.seconds else "-" for name in names)
        ratio = "FAILED" if row.failure else f"{row.ratio:.2f}" if row.ratio else "-"
        label = " ".join([row.name, *(f"{name}={value}" for name, value in row.sizes.items())])
        return [label, *times, ratio]

    table(["kernel", *names, "ratio"], map(cells, rows), numeric=True)
    print(
        f"Median milliseconds on {rows[0].device}; the ratio is the fastest peer's time over ours."
    )
    absences: dict[str, list[str]] = {}
    for row in rows:
        for peer, reason in row.absent.items():
            absences.setdefault(f"No {peer} ({reason})", []).append(row.name)
        if row.failure:
            print(f"{row.name}: {row.failure}")
    for reason, kernels in absences.items():
        print(f"{reason}: {'any row' if len(kernels) == len(rows) else ', '.join(kernels)}")
    if mean:
        print(
            f"Geometric mean {mean:.2f}, lowest {min(row.ratio for row in rows if row.ratio):.2f}"
        )
