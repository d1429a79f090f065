"""Installs the core's dependencies at the oldest versions allowed, and uses them."""

import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    oldest = [requirement.replace(">=", "==") for requirement in project["dependencies"]]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        spec, tree = f"{folder}/spec.toml", f"{folder}/kernels"
        for command in (
            ["pip", "install", "--quiet", str(ROOT), *oldest],
            ["opsmith", "--help"],
            ["opsmith", "generate", "specs/stock.toml", "--out", "generated", "--check"],
            ["opsmith", "init", spec],
            ["opsmith", "generate", spec, "--out", tree],
            ["opsmith", "validate", spec, "--backend", "opencl", "--kernel", "take_along_b4"],
            ["opsmith", "bench", spec, "--kernel", "take_along_b4", "--seconds", "0"],
        ):
            subprocess.run([f"{folder}/bin/python", "-m", *command], cwd=ROOT, check=True)
    print(f"Opsmith works with {', '.join(oldest)}")


if __name__ == "__main__":
    main()
