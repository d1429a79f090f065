"""What the commands that time nothing print."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from opsmith.cli.console import REPORT_FORMAT, table

if TYPE_CHECKING:
    from opsmith.api.building import Built
    from opsmith.devices.inventory import Item
    from opsmith.emit.output import Changes
    from opsmith.validate import Result
    from opsmith.validate.quality import Quality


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


def _tally(statuses: Iterable[str], success: str) -> str:
    counts = Counter({success: 0, "failed": 0})
    counts.update(statuses)
    return ", ".join(f"{count} {status}" for status, count in counts.items())


def built(items: Sequence[Built], brief: bool = False) -> None:
    verdicts = ["FAILED" if item.problem else item.left_out or "compiled" for item in items]
    if not brief:
        _by_kernel((x.kernel, x.target, said) for x, said in zip(items, verdicts, strict=True))
    for line in dict.fromkeys(f"{item.target}: {item.reason}" for item in items if item.reason):
        print(line)
    for problem, item in {item.problem: item for item in reversed(items) if item.problem}.items():
        print(f"{item.kernel} for {item.target}: {problem}")
    print(f"build: {_tally(map(str.lower, verdicts), 'compiled')}")


def _verdict(result: Result) -> str:
    if result.status == "failed":
        return f"FAILED, {result.level}"
    if not result.cases:
        return result.status
    functions = f"{result.functions_run}/{result.functions} functions"
    return f"{result.status}, {result.level}, {functions}" + ", scaled down" * result.scaled


def validated_json(results: Sequence[Result]) -> str:
    from opsmith.validate import is_success

    entries = [{**asdict(item), "passed": item.passed, "status": item.status} for item in results]
    report = {"format": REPORT_FORMAT, "passed": is_success(results), "results": entries}
    return json.dumps(report, indent=1) + "\n"


def validated(results: Sequence[Result], as_json: bool, brief: bool = False) -> None:
    if as_json:
        print(validated_json(results), end="")
        return
    for checker in () if brief else dict.fromkeys(result.checker for result in results):
        print(f"With {checker}:" if checker else "", end="")
        _by_kernel(
            (item.kernel, item.target, _verdict(item))
            for item in results
            if item.checker == checker
        )
    notes = [f"{x.where}: {x.level} on {x.device}" for x in results if x.device and x.cases]
    notes += filter(None, (note for x in results for note in (x.note, x.skipped, x.unsupported)))
    notes += (
        f"{result.kernel}: the example {sizes} is too large to run, so it was skipped"
        for result in results
        for sizes in result.skipped_examples
        if not result.checker
    )
    for line in dict.fromkeys(notes):
        print(line)
    for result in results:
        if result.failure:
            print(f"{result.kernel} on {result.where}: {result.failure}")
            print(f"  To repeat: {result.repeat}\n" if result.repeat else "", end="")
    summary = _tally((result.status for result in results), "passed")
    unreached = [
        name
        for result in results
        for name in result.unreached
        if not result.checker and (result.passed or result.failed_for_coverage)
    ]
    print(f"validate: {summary}" + f"; never ran {', '.join(unreached)}" * bool(unreached))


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


def devices(items: Sequence[Item]) -> None:
    print(f"Ready here: {', '.join(item.name for item in items if item.present) or 'nothing'}.")
    rows = ([item.name, "yes" if item.present else "no", item.detail] for item in items)
    table(["what", "here", "details"], rows, wraps=True)
