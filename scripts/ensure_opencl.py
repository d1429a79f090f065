"""Makes sure that there is an OpenCL device, installing a CPU runtime if there is none."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

INTEL_WHEELS = ["intel-opencl-rt==2025.3.3", "intel-cmplr-lib-rt==2025.3.3"]


def has_device() -> bool:
    # In a new process each time: the loader looks for runtimes only once.
    probe = "from opsmith.devices import opencl; raise SystemExit(not opencl.devices())"
    return subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0


def install_pocl() -> None:
    if os.geteuid() == 0 and shutil.which("apt-get"):
        print("No OpenCL device: installing PoCL")
        quiet = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        for words in (["update"], ["install", "-y", "--no-install-recommends", "pocl-opencl-icd"]):
            subprocess.run(["apt-get", "-qq", *words], env=quiet, stdout=subprocess.DEVNULL)


def is_any_registered() -> bool:
    """This needs no package, so PoCL can be installed while pip is still at work."""
    is_named = any(name in os.environ for name in ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"))
    return is_named or any(Path("/etc/OpenCL/vendors").glob("*.icd"))


def main() -> None:
    from opsmith.devices.opencl import HOW_TO_GET

    if has_device():
        return
    install_pocl()
    if has_device():
        return
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        print("No OpenCL device: installing Intel's CPU runtime from wheels (about 900 MB)")
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *INTEL_WHEELS])
        if has_device():
            return
    sys.exit(f"There is no OpenCL device: {HOW_TO_GET}")


def install_intel(folder: str) -> None:
    """Into an environment of its own, so that it is used only when it is asked for."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run(
        [f"{folder}/bin/python", "-m", "pip", "install", "--quiet", *INTEL_WHEELS], check=True
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--intel"]:
        install_intel(sys.argv[2])
    elif sys.argv[1:2] != ["--early"]:
        main()
    elif not is_any_registered():
        install_pocl()
