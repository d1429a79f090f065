"""Builds a spec's native tree for other systems, and checks it there through its C stubs.

Usage: python scripts/check_platforms.py SPEC FOLDER [REGEX]
"""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import opsmith
from opsmith import planner
from opsmith.api.targets import Target
from opsmith.errors import BuildError
from opsmith.validate import cases, loading
from opsmith.validate.c_stubs import c_values
from opsmith.validate.calls import WrongResultError, check_call
from opsmith.validate.choosing import choose_cases
from opsmith.validate.guarded import bytes_spanned
from opsmith.validate.options import Options

HERE = Path(__file__).parent
_BAD_INDEX = 16
_TEAM_SIZES = (0, 3)  # in turn; 0 is the library's pool
_WASMTIME = """
import sys, wasmtime as w
store, config = w.Store(), w.WasiConfig()
config.inherit_stdin(), config.inherit_stdout(), config.inherit_stderr(), store.set_wasi(config)
(linker := w.Linker(store.engine)).define_wasi()
program = linker.instantiate(store, w.Module.from_file(store.engine, sys.argv[1]))
program.exports(store)["_start"](store)
"""


@dataclass(frozen=True)
class Platform:
    system: str  # as CMake calls it
    compiler: str  # for C. "zig" is followed by its target and flags.
    runners: dict[str, Sequence[str]] = field(default_factory=dict)  # commands, by description
    cxx: str = ""  # without one, the project enables only C


PLATFORMS = {
    "aarch64": Platform(
        "Linux",
        "aarch64-linux-gnu-gcc",
        {"under QEMU": ["qemu-aarch64"]},
        "aarch64-linux-gnu-g++",
    ),
    "arm": Platform("Linux", "arm-linux-gnueabihf-gcc", {"under QEMU": ["qemu-arm"]}),
    "musl": Platform(
        "Linux",
        "musl-gcc",
        {"on this CPU": [], "on QEMU's first x86-64": ["qemu-x86_64", "-cpu", "Opteron_G1"]},
    ),
    "windows": Platform(
        "Windows",
        "x86_64-w64-mingw32-gcc-posix",
        {"under Wine": ["wine"]},
        "x86_64-w64-mingw32-g++-posix",
    ),
    "wasm": Platform(
        "Generic", "zig wasm32-wasi -msimd128", {"in Wasmtime": [sys.executable, "-c", _WASMTIME]}
    ),
    "macos-arm64": Platform("Darwin", "zig aarch64-macos"),
    "macos-x86-64": Platform("Darwin", "zig x86_64-macos"),
}


def _zig(folder: Path, tool: str, *arguments: str) -> Path:
    """CMake wants each tool as one program."""
    command = shlex.join([sys.executable, "-m", "ziglang", tool, *arguments])
    (script := folder / f"zig-{tool}").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o755)
    return script


def build(platform: Platform, tree: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    settings: dict[str, object] = {"SYSTEM_NAME": platform.system, "BUILD_TYPE": "Release"}
    compiler, *target = platform.compiler.split()
    if target:
        settings["C_COMPILER"] = _zig(folder, "cc", "-target", *target)
        settings |= {"AR": _zig(folder, "ar"), "RANLIB": _zig(folder, "ranlib")}
        settings["INSTALL_NAME_TOOL"] = "true"  # CMake insists on one for macOS
    else:
        settings |= {"C_COMPILER": compiler, "EXE_LINKER_FLAGS": "-static -pthread"}
        settings |= {"CXX_COMPILER": platform.cxx} if platform.cxx else {}
    cmake = Path(sys.executable).with_name("cmake")
    definitions = [f"-DKERNELS={tree}", *(f"-DCMAKE_{x}={y}" for x, y in settings.items())]
    for arguments in (
        ["-S", str(HERE / "platforms"), "-B", str(folder), *definitions],
        ["--build", str(folder), "--parallel", str(os.cpu_count())],
    ):
        done = subprocess.run([cmake, *arguments], capture_output=True, text=True)
        if done.returncode or "warning:" in done.stderr:
            raise BuildError(done.stderr[:4000])
    return folder / ("serve.exe" if platform.system == "Windows" else "serve")


class Server:
    """A running scripts/platforms/serve.c."""

    def __init__(self, name: str, command: Sequence[str], folder: Path) -> None:
        self.name, self.calls, self.vector_bits, self.failures = name, 0, 0, list[str]()
        wine = {"WINEPREFIX": str(folder / "wine"), "WINEDEBUG": "-all"}
        self.process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | wine
        )

    def send(self, *numbers: int) -> None:
        self.process.stdin.write(np.array(numbers, "<i8").tobytes())

    def receive(self, size: int) -> bytes:
        self.process.stdin.flush()
        if len(data := bytes(self.process.stdout.read(size))) < size:
            raise BrokenPipeError(f"it ended with status {self.process.wait()}")
        return data


class RemoteKernel:
    """Plans here, for the checks' sake, and runs on a server."""

    def __init__(self, twin: Any, item: planner.Planned, number: int, server: Server) -> None:
        self.plan, self._item, self._number, self._server = twin.plan, item, number, server
        self._is_wide = False

    def pretend(self, wide: bool) -> None:
        self._is_wide = wide

    def __call__(self, *inputs: Any, out: Sequence[Any], workspace: Any, **values: Any) -> None:
        server, plan = self._server, self._item.plan
        team_size = _TEAM_SIZES[server.calls % len(_TEAM_SIZES)]
        server.calls += 1
        server.send(self._number, self._is_wide, out[0] is inputs[0], team_size)
        server.send(*c_values(plan, values, inputs[0].ndim)[: plan.signature.value_count])
        for array in (*inputs, *out):
            server.send(array.ndim, array.ctypes.data % 64, bytes_spanned(array), *array.shape)
            server.send(*(step // array.itemsize for step in array.strides))
            server.process.stdin.write(ctypes.string_at(array.ctypes.data, bytes_spanned(array)))
        status, server.vector_bits = np.frombuffer(server.receive(16), "<i8")
        for array in out:
            ctypes.memmove(
                array.ctypes.data, data := server.receive(bytes_spanned(array)), len(data)
            )
        if status:
            raise IndexError if status == _BAD_INDEX else WrongResultError(f"status {status}")


def check(item: planner.Planned, number: int, servers: Sequence[Server]) -> None:
    options = Options(through_c=True, cases_per_variant=3, long_sum=2**18)
    subject = next(loading.subjects(item, Target("native", "cpu"), options))
    for case in choose_cases(item, [subject], options):
        inputs = cases.make_inputs(item, case)
        reference = item.family.oracle.reference(item.keys, inputs, case.sizes)
        for server in (x for x in servers if x.process.poll() is None):
            kernel = RemoteKernel(subject.kernel, item, number, server)
            try:
                check_call(item, kernel, case, inputs, reference)
            except (WrongResultError, BrokenPipeError) as error:
                server.failures.append(f"{item.plan.name}, with {case}: {error}")


def start(name: str, tree: Path, folder: Path) -> Iterator[Server]:
    platform = PLATFORMS[name]
    program = build(platform, tree, folder / name)
    print(f"{name}: compiled{'' if platform.runners else ' only'}", flush=True)
    for how, runner in platform.runners.items():
        if runner and not shutil.which(runner[0]):
            print(f"{name} {how}: compiled only, since {runner[0]} is missing")
        else:
            yield Server(f"{name} {how}", [*runner, str(program)], folder)


def main(spec: str, where: str, pattern: str = "") -> None:
    folder, servers, failures = Path(where).absolute(), list[Server](), list[str]()
    opsmith.generate(spec, folder / "tree", "native", stubs="c")
    for name in filter(re.compile(pattern).search, PLATFORMS):
        try:
            servers += start(name, folder / "tree", folder)
        except BuildError as error:
            failures.append(f"{name} did not build: {error}")
    for number, item in enumerate(planner.load(spec).kernels if servers else ()):
        check(item, number, servers)
    for server in servers:
        server.process.communicate()
        counts = f"{server.calls} calls with {server.vector_bits}-bit vectors"
        print(f"{server.name}: ran {counts}, and {len(server.failures)} failed")
        failures += [f"{server.name}: {failure}" for failure in server.failures]
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
