"""Builds and installs PyCUDA, which has no wheel, with neither a CUDA toolkit nor a driver."""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from opsmith.devices import host_compiler
from opsmith.devices.emulator import standin

REQUIREMENT = "pycuda==2026.1"


def main() -> None:
    pip = [sys.executable, "-m", "pip", "--quiet"]
    locked = ["--constraint", str(Path(__file__).resolve().parent.parent / "constraints.txt")]
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([*pip, "download", "--no-deps", "--dest", scratch, REQUIREMENT], check=True)
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
            archive.extractall(scratch, filter="data")
        source = next(path for path in Path(scratch).iterdir() if path.is_dir())
        # It links against the stand-in, and at run time takes whichever libcuda.so.1 is found.
        settings = {
            "CUDA_ROOT": str(host_compiler.sdk_root("cuda")),
            "CUDA_ENABLE_CURAND": False,
            "CUDADRV_LIB_DIR": [str(standin.library().parent)],
            "CXXFLAGS": ["-O0", "-g0", "-w"],
        }
        lines = (f"{name} = {value!r}\n" for name, value in settings.items())
        (source / "siteconf.py").write_text("".join(lines), encoding="utf-8")
        subprocess.run([*pip, "install", *locked, str(source)], check=True)


if __name__ == "__main__":
    main()
