"""Checks Opsmith on this machine's GPU in named stages, the most telling first.

It needs no installation: it finds the sources beside it, and the packages from `make gpu-kit`.
Each stage has a time limit, and writes its log and results as they come.
"""

import argparse
import datetime
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = (ROOT / "packages", ROOT / "build/gpu-kit/packages")  # in a kit, and in a checkout


@dataclass(frozen=True)
class Stage:
    name: str
    seconds: int
    command: str  # {backend} is the GPU's

    @property
    def writes_json(self) -> bool:
        return self.command.startswith("opsmith")


_ON_GPU = "--backend {backend} --schedule gpu"
_BESIDE_PYTORCH = f"{_ON_GPU} --peer PyTorch --seconds 0.2"
STAGES = (
    Stage("validate", 110, f"opsmith validate specs/stock.toml {_ON_GPU}"),
    Stage("bench", 260, f"opsmith bench specs/workloads.toml {_BESIDE_PYTORCH}"),
    Stage("arrays", 100, "pytest -v -rs -p no:cacheprovider tests/driver"),
    Stage("sanitize", 1800, f"opsmith validate specs/stock.toml {_ON_GPU} --sanitize"),
    Stage("calls", 60, "scripts.cuda_call_overhead"),
    Stage("bench-today", 600, f"opsmith bench specs/workloads-today.toml {_BESIDE_PYTORCH}"),
    Stage("bench-ordered", 300, f"opsmith bench specs/workloads-ordered.toml {_BESIDE_PYTORCH}"),
    Stage("bench-conv", 300, f"opsmith bench specs/workloads-conv.toml {_ON_GPU}"),
    Stage("bench-transposed", 300, f"opsmith bench specs/workloads-transposed.toml {_ON_GPU}"),
    Stage("bench-sparse", 300, f"opsmith bench specs/workloads-sparse.toml {_ON_GPU}"),
    Stage("bench-sampling", 300, f"opsmith bench specs/workloads-sampling.toml {_BESIDE_PYTORCH}"),
    Stage("bench-awkward", 600, f"opsmith bench specs/awkward.toml {_ON_GPU} --peer PyTorch"),
)

_FIND_GPUS = """
from opsmith.devices import cuda, opencl, webgpu
print(*["cuda"] * cuda.has_gpu(), *["opencl"] * (not all(map(opencl.is_cpu, opencl.devices()))))
print("webgpu" * webgpu.has_gpu())
"""


def environment() -> dict[str, str]:
    """The kit's packages are built for one Python, and serve only a host that lacks its own."""
    paths = [str(ROOT / "codegen"), os.environ.get("PYTHONPATH", "")]
    tag = f"cpython-{sys.version_info.major}{sys.version_info.minor}"
    paths += [str(folder) for folder in PACKAGES if any(folder.glob(f"pydantic_core/*{tag}*"))]
    # JAX would otherwise take most of the GPU's memory at once.
    settings = {"PYTHONUNBUFFERED": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return {**os.environ, **settings, "PYTHONPATH": os.pathsep.join(filter(None, paths))}


def python(*arguments: str) -> str:
    done = subprocess.run(
        [sys.executable, *arguments], env=environment(), capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{done.stderr}\nOpsmith does not start here: is the kit for this Python?")
    return done.stdout


def run(command: list[str], seconds: float, log: Path) -> str:
    """Returns the verdict."""
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", *command],
            cwd=ROOT,
            env=environment(),
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        return "FAILED" if process.wait(seconds) else "passed"
    except subprocess.TimeoutExpired:
        return "OUT OF TIME"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)  # with its workers
            process.wait()


def partial_results(path: Path) -> str:
    """What a stage that was cut short had found."""
    try:
        report = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return ""
    lines = [
        f"{item['kernel']} {item['checker']}: {item['status']}, {item['level']}"
        for item in report.get("results", ())
    ]
    lines += [
        f"{row['name']}: {row['failure'] or row['seconds']}" for row in report.get("rows", ())
    ]
    return "\n".join(lines)


def check(stage: Stage, backend: str, seconds: float, folder: Path) -> tuple[str, str]:
    """Runs one stage. Returns its verdict, and its part of the report."""
    log, results = (folder / f"{backend}-{stage.name}.{end}" for end in ("log", "json"))
    results.unlink(missing_ok=True)
    shown, start = stage.command.format(backend=backend), time.monotonic()
    print(f"{stage.name}, for up to {seconds:g} s: {shown}", flush=True)
    verdict = run([*shown.split(), *["--out", str(results)] * stage.writes_json], seconds, log)
    printed = log.read_text(encoding="utf-8", errors="replace").strip() or partial_results(results)
    outcome = f"{verdict} after {time.monotonic() - start:.0f} s"
    print(f"{printed}\n{stage.name}: {outcome}\n", flush=True)
    return verdict, f"\n## {stage.name}: {outcome}\n\n`{shown}`\n\n```\n{printed}\n```\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, nargs="?", default=ROOT / "build/gpu-report.md")
    names = [stage.name for stage in STAGES]
    parser.add_argument("--stages", nargs="+", choices=names, default=names)
    parser.add_argument("--backends", nargs="+", help="only these, of those that have a GPU here")
    parser.add_argument("--seconds", type=float, help="in place of each stage's own limit")
    given = parser.parse_args()

    devices, backends = python("-m", "opsmith", "devices"), python("-c", _FIND_GPUS).split()
    backends = [name for name in backends if name in (given.backends or backends)]
    if not backends:
        sys.exit(f"{devices}There is no GPU here, so no report was written.")
    report = given.report.resolve()
    report.parent.mkdir(parents=True, exist_ok=True)
    text, verdicts = f"# Opsmith on a GPU, {datetime.date.today()}\n{devices}", []
    for backend in backends:
        for stage in STAGES:
            if stage.name in given.stages and (backend == "cuda" or stage.writes_json):
                verdict, section = check(
                    stage, backend, given.seconds or stage.seconds, report.parent
                )
                text += section
                verdicts.append(verdict)
                report.write_text(text, encoding="utf-8")
    print(f"{report}: {verdicts.count('passed')} of {len(verdicts)} stages passed")
    sys.exit(set(verdicts) != {"passed"})


if __name__ == "__main__":
    main()
