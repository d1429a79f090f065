"""Compiles a tree's CUDA as HIP, with hipRTC and no GPU. Usage: check_hip.py TREE ROCM_FOLDER"""

import ctypes
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

GPUS = ("gfx90a", "gfx1100")  # whose waves have 64 lanes and 32


def problem(library: Path, source: Path, gpu: str) -> str | None:
    """A warning counts as one."""
    rtc, program, size = ctypes.CDLL(str(library)), ctypes.c_void_p(), ctypes.c_size_t()
    name, text = source.name.encode(), source.read_bytes()
    # HIP reads the second launch bound as a wish for occupancy, and warns where it is not met.
    options = (ctypes.c_char_p * 3)(f"--offload-arch={gpu}".encode(), b"-O3", b"-Wno-pass-failed")
    status = rtc.hiprtcCreateProgram(ctypes.byref(program), text, name, 0, None, None)
    status = status or rtc.hiprtcCompileProgram(program, len(options), options)
    rtc.hiprtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    rtc.hiprtcGetProgramLog(program, log)
    rtc.hiprtcDestroyProgram(ctypes.byref(program))
    if status or log.value.strip():
        return f"{source.name} for {gpu}: {log.value.decode() or f'status {status}'}"
    return None


def main(tree: Path, rocm: Path) -> None:
    jobs = list(product([rocm / "lib/libhiprtc.so"], sorted(tree.glob("cuda/*.cu")), GPUS))
    with ProcessPoolExecutor() as pool:
        problems = [found for found in pool.map(problem, *zip(*jobs, strict=True)) if found]
    print(*problems, f"HIP: {len(jobs) - len(problems)} compiled, {len(problems)} failed", sep="\n")
    sys.exit(bool(problems) or not jobs)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
