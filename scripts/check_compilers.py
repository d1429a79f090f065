"""Compiles a tree for devices that are not here: AMD's GPUs, and an older Clang's CPU."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

AMD_GPUS = ("gfx90a", "gfx1030")
_OPENCL = ("-x", "cl", "-cl-std=CL1.2", "-w")


def commands() -> dict[str, list[str]]:
    libraries = next(Path("/usr/lib").glob("*/amdgcn/bitcode"))
    amd = ["clang-15", "-O3", "-target", "amdgcn-amd-amdhsa", f"--rocm-device-lib-path={libraries}"]
    found = {"cpu, by Clang 13": ["clang-13", "-DSCHEDULE_CPU"]}
    for gpu in AMD_GPUS:
        found[gpu] = [*amd, f"-mcpu={gpu}"]
        found[f"{gpu} fallback"] = [*found[gpu], "-DSCHEDULE_FALLBACK"]
    return {
        f"{name}, at {bits} bits": [*command, *_OPENCL, f"-DINDEX_BITS={bits}"]
        for name, command in found.items()
        for bits in (32, 64)
    }


def problems(source: Path, target: str, command: list[str]) -> list[str]:
    done = subprocess.run([*command, "-S", "-o", "-", source], capture_output=True, text=True)
    if done.returncode:
        return [f"{source.name} for {target}: {done.stderr}"]
    # A scalar register spills only into a vector one. Memory is what costs.
    usage = re.findall(
        r"\.name: +(\w+)\n +\.private_segment_fixed_size: (\d+).*?\.vgpr_spill_count: (\d+)",
        done.stdout,
        re.DOTALL,
    )
    if target.startswith("gfx") and not usage:
        return [f"{source.name} for {target}: Clang reported no register use"]
    return [
        f"{name} for {target}: {spills} registers spill, and {scratch} bytes are in scratch memory"
        for name, scratch, spills in usage
        if int(scratch) or int(spills)
    ]


def main(tree: Path) -> None:
    jobs = [
        (source, *job) for source in sorted(tree.glob("opencl/*.cl")) for job in commands().items()
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = list(pool.map(lambda job: problems(*job), jobs))
    print(*(line for lines in found for line in lines), sep="\n")
    print(f"compilers: {found.count([])} passed, {len(found) - found.count([])} failed")
    sys.exit(any(found) or not found)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
