"""Validates and benchmarks everything on this machine's GPU, and writes a Markdown report."""

import datetime
import subprocess
import sys
from pathlib import Path

from opsmith import __version__
from opsmith.devices import cuda, opencl


def steps() -> list[list[str]]:
    backends = ["cuda"] * cuda.has_gpu()
    backends += ["opencl"] * any(not opencl.is_cpu(device) for device in opencl.devices())
    commands = []
    for backend in backends:
        target = ["--backend", backend, "--schedule", "gpu"]
        commands += [["opsmith", "validate", "specs/stock.toml", *target]]
        commands += [["opsmith", "validate", "specs/stock.toml", "--sanitize", *target]] * (
            backend == "cuda"
        )
        commands += [
            ["opsmith", "bench", f"specs/{name}.toml", *target]
            for name in ("workloads", "workloads-conv")
        ]
    return commands and [["opsmith", "devices"], *commands, ["pytest", "-q", "-n", "4"]]


def main(report: Path) -> None:
    commands = steps()
    if not commands:
        sys.exit("There is no GPU here, so no report was written. `opsmith devices` says more.")
    text = f"# Opsmith {__version__} on a GPU, {datetime.date.today()}\n"
    report.parent.mkdir(parents=True, exist_ok=True)
    failed = 0
    for command in commands:
        print(" ".join(command), flush=True)
        done = subprocess.run(
            [sys.executable, "-m", *command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        failed += done.returncode != 0
        verdict = "FAILED" if done.returncode else "passed"
        text += f"\n## `{' '.join(command)}`: {verdict}\n\n```\n{done.stdout.strip()}\n```\n"
        report.write_text(text, encoding="utf-8")  # after each step, so that a crash loses little
    print(f"{report}: {len(commands) - failed} steps passed, {failed} failed")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
