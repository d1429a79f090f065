"""Installs packages from conda-forge into a folder. Usage: ensure_conda.py FOLDER PACKAGE..."""

import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import rattler


async def install(prefix: Path, packages: Sequence[str]) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]).resolve(), sys.argv[2:]))
    # Rattler's threads may still be calling Python, which aborts if it is shutting down by then.
    os._exit(0)
