"""Tests the newest Python and its free-threaded build, which it installs from conda-forge."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from ensure_conda import install

ROOT = Path(__file__).resolve().parent.parent
NEWEST = "3.14"
PYTHONS = {NEWEST: f"python-gil {NEWEST}.*", f"{NEWEST}t": f"python-freethreading {NEWEST}.*"}
PYTEST = ["pytest", "-q", "-p", "no:cacheprovider"]
CHECKS = [
    ["pip", "install", "--quiet", "--constraint", "constraints.txt", ".", "pytest-timeout"],
    ["opsmith", "generate", "specs/stock.toml", "--out", "generated", "--check"],
    # Apart from the others, whose PyOpenCL would turn the GIL on.
    [*PYTEST, "--noconftest", "tests/test_free_threading.py", "tests/test_interrupts.py"],
    [*PYTEST, "tests/test_calls.py", "tests/test_misread_arrays.py", "-k", "native"],
]


def main(folder: Path) -> None:
    variables = os.environ | {"ONLY_BACKEND": "native", "PIP_ROOT_USER_ACTION": "ignore"}
    for name, package in PYTHONS.items():
        asyncio.run(install(folder / name, [package, "pip"]))
        python = folder / name / "bin/python"
        subprocess.run([python, "-VV"], check=True)
        for command in CHECKS:
            subprocess.run([python, "-m", *command], cwd=ROOT, env=variables, check=True)
    print(f"Opsmith works on Python {' and '.join(PYTHONS)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
