"""Installs ggml into a folder, from conda-forge's llama.cpp, for examples/ggml.

The package comes alone, at 15 MB. The two libraries that the example links need only the system's
C++ and OpenMP libraries; its dependencies, such as MKL, serve the others.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler

PACKAGE = "llama.cpp ==9222 cpu*"
PLATFORMS = ("linux-64", "linux-aarch64", "osx-64", "osx-arm64")


async def install(prefix: Path) -> None:
    platform, found = rattler.Platform.current(), []
    if str(platform) in PLATFORMS:
        lists = await rattler.Gateway().query(
            ["conda-forge"], [platform], [PACKAGE], recursive=False
        )
        found = [record for records in lists for record in records]
    if found:
        smallest = min(found, key=lambda record: record.size or 0)
        await rattler.install([smallest], prefix, show_progress=False)
        return
    reason = f"conda-forge has no {PACKAGE} that the example can use on {platform}"
    if str(platform) == "linux-64":  # where it is known to be, so no test may be skipped
        sys.exit(reason)
    print(reason, flush=True)
    prefix.mkdir(parents=True, exist_ok=True)
    (prefix / "unavailable.txt").write_text(reason)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]).resolve()))
    # Rattler's threads may still be calling Python, which aborts if it is shutting down by then.
    os._exit(0)
