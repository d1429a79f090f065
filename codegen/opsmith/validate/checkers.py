"""The ways of running a kernel: plainly, and under each tool of `--sanitize`."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from opsmith.api.targets import Target, option
from opsmith.devices import cuda, host_compiler
from opsmith.devices.emulator import standin
from opsmith.errors import DeviceError, UsageError
from opsmith.validate.options import Options
from opsmith.validate.trees import has_stubs

LOG = "{log}"  # in a prefix: the file that the tool writes its findings to
SANITIZER_FINDINGS = r"========= (Invalid|Error|Warning|Barrier|Warp|Race|Misaligned)"


@dataclass(frozen=True)
class Checker:
    name: str
    targets: Sequence[Target]
    options: Options
    prefix: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    missing: str | None = None  # how to install it
    patience: int = 1  # how many times the timeout a call may take

    @property
    def word(self) -> str:
        """That `--checker` knows it by."""
        return self.name.lower().removeprefix("the ").replace(" ", "-") or "plain"

    @property
    def insists(self) -> bool:
        """Whether `--strict` holds it to every function. The others cannot reach them all."""
        return self.word in ("plain", "ptx")


def checkers(
    targets: Sequence[Target], options: Options, sanitize: bool, only: Sequence[str] = ()
) -> list[Checker]:
    """With `only`, just those; and else the plain run and what the other arguments add to it."""
    every = [Checker("", targets, options)]
    every += [_through_c(targets, options)] if options.tree and has_stubs(options.tree, "c") else []
    every += _sanitizers(targets, options) if sanitize or only else ()
    wanted = {option("checker", word, tuple(dict.fromkeys(x.word for x in every))) for word in only}
    chosen = [x for x in every if x.targets and (x.word in wanted or not only)]
    for word in wanted - {checker.word for checker in chosen}:
        where = " or ".join(dict.fromkeys(target.backend for target in targets))
        raise UsageError(f"the {word} checker does not run on {where}: choose another --backend")
    return chosen


def _through_c(targets: Sequence[Target], options: Options) -> Checker:
    options = replace(options, through_c=True, cases_per_variant=2, long_sum=0)
    try:
        for target in targets:
            host_compiler.include_flags(target.dialect)
        emulated = any(target.backend == "cuda-emulator" for target in targets)
        environment = {"LD_LIBRARY_PATH": standin.library_path()} if emulated else {}
        host_compiler.tool("CC")
    except DeviceError as error:
        return Checker("the C stubs", targets, options, missing=str(error))
    return Checker("the C stubs", targets, options, environment=environment)


def _sanitizers(targets: Sequence[Target], options: Options) -> Iterator[Checker]:
    def on(backend: str) -> list[Target]:
        return [target for target in targets if target.backend == backend]

    as_ptx = replace(options, emulation="ptx")  # the plain run's cases, so it reaches as much
    # Guard bands would hide a stray read from the tools.
    options = replace(options, long_sum=0)
    exact = replace(
        options, guard_bytes=0, cases_per_variant=2, elements=2**15, most_elements=2**19
    )
    yield Checker(
        "Oclgrind",
        on("opencl"),
        replace(exact, elements=2**12, most_elements=2**15, findings=r"\S", allows_races=False),
        [
            "oclgrind",
            "--data-races",
            # It cannot run an intrinsic that the optimiser adds when it inlines.
            "--build-options",
            "-cl-opt-disable",
            "--local-mem-size",
            "32768",
            "--max-errors",
            "3",
            "--log",
            LOG,
        ],
        {"OPSMITH_OPENCL_DEVICE": "oclgrind", "PYOPENCL_NO_CACHE": "1"},
        _unless_found("oclgrind", "run `sudo apt-get install oclgrind`"),
        patience=10,  # it interprets every thread, and tiny tensors can still launch thousands
    )
    asan, missing = asan_runtime()
    settings = "detect_leaks=0:redzone=2048:malloc_context_size=0:quarantine_size_mb=16"
    environment = {"LD_PRELOAD": asan, "ASAN_OPTIONS": settings}
    emulated = on("cuda-emulator")
    sanitized = replace(exact, emulation="sanitized", orders=("forward", "reverse"))
    yield Checker("ASan", emulated, sanitized, (), environment, missing)
    yield Checker("interleaved", emulated, replace(exact, emulation="traced", orders=("shuffled",)))
    yield Checker("PTX", emulated, as_ptx, missing=_unless_nvrtc())
    flags = ("-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    runtime = {**environment, "CXX": "g++"}  # whose ASan is the one that is preloaded
    yield Checker("ASan", on("native"), replace(exact, native_flags=flags), (), runtime, missing)
    racing = replace(options, finds_races=True, cases_per_variant=2, elements=2**19)
    yield Checker("races", on("native"), racing)
    fix = "install the CUDA toolkit, and put its bin folder on PATH"
    for tool in ("memcheck", "racecheck", "synccheck"):
        yield Checker(
            tool,
            on("cuda"),
            replace(exact, findings=SANITIZER_FINDINGS),
            ["compute-sanitizer", "--tool", tool, "--log-file", LOG],
            missing=_unless_found("compute-sanitizer", fix),
        )
    # One target for each schedule is enough, since the dialects share their kernels.
    by_schedule = list({target.schedule: target for target in targets}.values())
    yield Checker(
        "short ints",
        by_schedule,
        replace(options, short_ints=True, cases_per_variant=1, elements=2**21, fallback=False),
    )


def _unless_found(program: str, fix: str) -> str | None:
    return None if shutil.which(program) else f"{program} is missing: {fix}"


def _unless_nvrtc() -> str | None:
    try:
        cuda.nvrtc_version()
    except DeviceError as error:
        return str(error)
    return None


def asan_runtime() -> tuple[str, str | None]:
    """What to preload, and how to install it if it is missing."""
    try:
        compiler = host_compiler.tool("CXX")
    except DeviceError as error:
        return "", str(error)
    paths = [
        subprocess.run(
            [compiler, f"-print-file-name={name}"], capture_output=True, text=True
        ).stdout.strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    found = Path(paths[0]).is_absolute()
    return " ".join(paths), None if found else "ASan is missing: run `sudo apt-get install g++`"


def with_short_ints(source: str) -> str:
    """Narrows each `int` in the 64-bit kernels to 16 bits.

    An offset that passes through one then wraps at 2^15, and not only past 2^31.
    """

    def narrowed(kernel: re.Match[str]) -> str:
        body = re.sub(r"(?<!shared__ )(?<!local )\bint\b(?! \*)", "short", kernel[2])
        # An array that is filled from `int32` indices holds the caller's values, not offsets.
        for name in re.findall(r"(\w+)\[\w+\] = (?:\w+ \? )?indices\[", body):
            body = body.replace(f"short {name}[", f"int {name}[")
        return kernel[1] + body

    head = r"\nvoid (?:\w+_i64|AT_WIDTH\(\w+\))\(\n|index_t>\n[^\n(]*\nvoid \w+\(\n"
    return re.sub(rf"((?:{head})[^{{]*)(.*?\n}}\n)", narrowed, source, flags=re.DOTALL)
