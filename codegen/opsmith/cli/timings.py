"""What `bench` and `tune` print."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING

from rich.console import Console

from opsmith.cli.console import REPORT_FORMAT, table

if TYPE_CHECKING:
    from opsmith.bench import Row
    from opsmith.tune import Outcome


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

    entries = [
        {**asdict(row), "ratio": row.ratio, "back_to_back_ratio": row.back_to_back_ratio}
        for row in rows
    ]
    report = {"format": REPORT_FORMAT, "geometric_mean": geometric_mean(rows), "rows": entries}
    return json.dumps(report, indent=1) + "\n"


def timed(rows: Sequence[Row], as_json: bool) -> None:
    from opsmith.bench.rows import OURS, geometric_mean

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
        burst = f"{row.back_to_back[OURS] * 1e3:.3g}" if row.back_to_back else "-"
        burst += f" ({row.back_to_back_ratio:.2f})" if row.back_to_back_ratio else ""
        return [label, *times, ratio, burst]

    table(["kernel", *names, "ratio", "back to back"], map(cells, rows), numeric=True)
    print(
        f"Median milliseconds on {rows[0].device}; the ratio is the fastest peer's time over ours."
    )
    print("Back to back is a call's wall-clock time in a burst, launches included (and its ratio).")
    if any(row.peers_on_cpu for row in rows):
        print("The peers ran on the CPU, and not on that device: the ratios compare two devices.")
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
