"""The commands' arguments. Each imports what it needs, so that `--help` is quick."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

import opsmith
from opsmith.errors import UsageError
from opsmith.paths import TEMPLATES

app = typer.Typer(
    help="Generate, validate and time CUDA, OpenCL, WebGPU and CPU kernels from a short spec.",
    epilog="Start with: opsmith init && opsmith generate spec.toml --out kernels",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Spec = Annotated[Path, typer.Argument(help="A spec, in TOML or JSON.", show_default=False)]
Backend = Annotated[
    str | None,
    typer.Option(help="opencl, cuda, cuda-emulator, native or webgpu.", show_default=False),
]
Schedule = Annotated[
    str | None, typer.Option(help="cpu (OpenCL and native) or gpu.", show_default=False)
]
Kernels = Annotated[
    list[str] | None, typer.Option("--kernel", "-k", help="Only this kernel; may be repeated.")
]
TuningFiles = Annotated[
    list[Path] | None, typer.Option(help="A file from `tune`; may be repeated.")
]
TunedFor = Annotated[
    str | None, typer.Option(help="Part of a device's name, if the files cover several.")
]
Prefix = Annotated[str | None, typer.Option(help="In place of opsmith in the C interface.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]
JsonFile = Annotated[
    Path | None, typer.Option("--out", "-o", help="Also write JSON here, as the results come.")
]
Brief = Annotated[bool, typer.Option("--brief", help="Print faults and a summary, and no table.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")]


def _parse_sizes(entries: Iterable[str]) -> dict[str, int | tuple[int, ...]]:
    sizes: dict[str, int | tuple[int, ...]] = {}
    for entry in entries:
        name, _, text = entry.rpartition("=")
        try:
            sizes[name] = tuple(map(int, text.split(","))) if "," in text else int(text)
        except ValueError:
            raise UsageError(f"{entry!r} is no size: write NAME=8 or NAME=8,64") from None
    return sizes


def _save(path: Path | None, text: str) -> None:
    if path:
        path.write_text(text, encoding="utf-8")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"opsmith {opsmith.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


@app.command()
def generate(
    spec: Spec,
    out: Annotated[Path, typer.Option("--out", "-o", help="The directory to write.")],
    backend: Backend = None,
    schedule: Schedule = None,
    tuning: TuningFiles = None,
    tuned_for: TunedFor = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and fail if the directory differs.")
    ] = False,
    vector_bits: Annotated[
        int | None, typer.Option(help="For --backend native: only 128, 256 or 512, and not all.")
    ] = None,
    stubs: Annotated[
        str | None, typer.Option(help="Only c, python or, for webgpu, javascript.")
    ] = None,
) -> None:
    """Write kernels and stubs. Needs no device, driver or compiler.

    Files left by an earlier run are replaced or removed, and no other file is touched.
    """
    from opsmith.cli import console, reports

    changes = opsmith.generate(
        spec,
        out,
        backend,
        schedule,
        check=check,
        tuning=tuning,
        tuned_for=tuned_for,
        vector_bits=vector_bits,
        stubs=stubs,
        progress=console.progress,
    )
    reports.changes(out, changes, check)
    raise typer.Exit(int(check and bool(changes)))


@app.command()
def build(
    directory: Annotated[Path, typer.Argument(help="A directory that `generate` wrote.")],
    backend: Annotated[str | None, typer.Option(help="Only this backend.")] = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="Where products go. [default: DIRECTORY/build]"),
    ] = None,
    arch: Annotated[
        list[int] | None, typer.Option(help="A CUDA architecture, such as 86; may be repeated.")
    ] = None,
    embed_cubins: Annotated[
        bool,
        typer.Option(
            "--embed-cubins", help="Put cubins in the CUDA library, so that it needs no NVRTC."
        ),
    ] = False,
    report: Annotated[
        bool, typer.Option("--report", help="Show CUDA registers, spills, loads and sector use.")
    ] = False,
    size: Annotated[
        list[str] | None,
        typer.Option(help="For --report: NAME=8 for a run-time value, or TENSOR=8,64 for a shape."),
    ] = None,
    brief: Brief = False,
) -> None:
    """Compile a generated directory.

    OpenCL and WGSL are built on a device, and CUDA to cubins for sm_75 to sm_120, with no GPU.
    The C stubs become a static library for each backend.
    """
    from opsmith.cli import console, reports

    sizes = _parse_sizes(size or ())
    built = opsmith.build(
        directory,
        backend,
        out=out,
        architectures=arch or (),
        embed_cubins=embed_cubins,
        progress=console.progress,
    )
    reports.built(built, brief)
    if report:
        from opsmith.validate import quality

        reports.quality(quality.report(directory, sizes, console.progress))
    raise typer.Exit(int(any(item.problem for item in built)))


@app.command()
def validate(
    spec: Spec,
    backend: Annotated[
        str | None, typer.Option(help="opencl, cuda, cuda-emulator, native, webgpu or all.")
    ] = None,
    schedule: Schedule = None,
    kernel: Kernels = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the shapes and values.")] = 0,
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds before a call is a hang.")] = 120,
    sanitize: Annotated[
        bool,
        typer.Option("--sanitize", help="Also run under Oclgrind, ASan and the other checkers."),
    ] = False,
    checker: Annotated[
        list[str] | None, typer.Option(help="Only this checker, such as ptx; may be repeated.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail if a function, or a side of a flag, never ran.")
    ] = False,
    tree: Annotated[
        Path | None, typer.Option(help="Check the files in this generated directory.")
    ] = None,
    page: Annotated[
        Path | None,
        typer.Option(help="For webgpu: run nothing, but write a page here that runs in a browser."),
    ] = None,
    out: JsonFile = None,
    as_json: Json = False,
    brief: Brief = False,
) -> None:
    """Run every function against the reference and across backends.

    With no GPU, CUDA runs on the CPU emulator, and the table says so.
    """
    from opsmith.cli import console, reports
    from opsmith.validate import is_success, validate

    if page:
        from opsmith.api.targets import checked_options
        from opsmith.page import write_page

        if checked_options(backend or "webgpu", schedule)[0] != "webgpu":
            raise UsageError("a page runs WebGPU kernels: use --backend webgpu")
        if sanitize or checker or strict or out or as_json:
            raise UsageError("--page runs nothing here: leave out the checkers, --strict and JSON")
        index = write_page(
            spec, page, kernels=kernel or (), seed=seed, tree=tree, progress=console.progress
        )
        print(f"Wrote {index}. Open it in a browser, or publish its folder.")
        return
    results = validate(
        spec,
        backend,
        schedule,
        kernels=kernel or (),
        seed=seed,
        timeout=timeout,
        sanitize=sanitize,
        checkers=checker or (),
        strict=strict,
        tree=tree,
        progress=console.progress,
        on_results=lambda so_far: _save(out, reports.validated_json(so_far)),
    )
    reports.validated(results, as_json, brief)
    raise typer.Exit(int(not is_success(results)))


@app.command()
def explain(
    spec: Spec,
    kernel: Kernels = None,
    full: Annotated[bool, typer.Option("--full", help="Also define every named size.")] = False,
    tuning: TuningFiles = None,
    tuned_for: TunedFor = None,
) -> None:
    """Sum up a spec, and then show each kernel's plan, and why.

    That is its merged dims, index width, variants and guards, launch sizes, scratch and knobs.
    """
    width = shutil.get_terminal_size().columns
    text = opsmith.explain(
        spec, tuning=tuning, tuned_for=tuned_for, kernels=kernel or (), full=full, width=width
    )
    print(text, end="")


@app.command()
def devices() -> None:
    """List what can run here, and how to get what cannot."""
    from opsmith.cli import reports
    from opsmith.devices.inventory import inventory

    reports.devices(list(inventory()))


@app.command()
def bench(
    spec: Spec,
    backend: Backend = None,
    schedule: Schedule = None,
    kernel: Kernels = None,
    seconds: Annotated[float, typer.Option(min=0, help="The least time spent on a row.")] = 2,
    peers: Annotated[bool, typer.Option(help="Time the peers that are installed.")] = True,
    peer: Annotated[
        list[str] | None, typer.Option(help="Only this peer, such as PyTorch; may be repeated.")
    ] = None,
    out: JsonFile = None,
    chart: Annotated[Path | None, typer.Option(help="Also write an SVG chart here.")] = None,
    as_json: Json = False,
) -> None:
    """Time each kernel beside PyTorch, torch.compile, ONNX Runtime and a plain copy.

    The result is checked first. Contenders take turns, and each time is a median.
    """
    from opsmith.bench import bench
    from opsmith.bench.chart import chart as as_chart
    from opsmith.cli import console, timings

    rows = bench(
        spec,
        backend,
        schedule,
        kernels=kernel or (),
        seconds=seconds,
        peers=peers and (peer or True),
        progress=console.progress,
        on_rows=lambda so_far: _save(out, timings.timed_json(so_far)),
    )
    timings.timed(rows, as_json)
    if chart:
        _save(chart, as_chart(rows))
    raise typer.Exit(int(any(row.failure for row in rows)))


@app.command()
def tune(
    spec: Spec,
    out: Annotated[Path, typer.Option("--out", "-o", help="The tuning file to add to.")],
    backend: Backend = None,
    schedule: Schedule = None,
    kernel: Kernels = None,
    budget: Annotated[float, typer.Option(min=0, help="Seconds of search for each kernel.")] = 60,
) -> None:
    """Search each kernel's knobs on this device.

    Every candidate's result is checked. Run it again to resume, or to search further.
    """
    from opsmith.cli import timings
    from opsmith.tune import tune

    with timings.search_status() as on_trial:
        outcomes = tune(
            spec, out, backend, schedule, kernels=kernel or (), budget=budget, on_trial=on_trial
        )
    timings.tuned(outcomes)


@app.command()
def merge_tuning(
    files: Annotated[list[Path], typer.Argument(help="Tuning files, from any machines.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The tuning file to add to.")],
) -> None:
    """Combine tuning files."""
    from opsmith.tuning.file import merge

    print(f"{out}: {merge(files, out)} entries")


def _refuse_to_replace(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise UsageError(f"{path} exists: choose another name, or replace it with --force")


def _create(path: Path, text: str, force: bool) -> None:
    _refuse_to_replace(path, force)
    path.write_text(text, encoding="utf-8")


def _create_all(files: dict[Path, bytes], force: bool) -> None:
    """None is written if any is in the way. One that would not change is not in the way."""
    for path, content in files.items():
        _refuse_to_replace(path, force or (path.is_file() and path.read_bytes() == content))
    for path, content in files.items():
        path.write_bytes(content)


@app.command()
def from_onnx(
    models: Annotated[list[Path], typer.Argument(help="ONNX models.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The spec to write.")],
    dim: Annotated[list[str] | None, typer.Option(help="NAME=N bakes a symbolic dim.")] = None,
    ops: Annotated[
        list[str] | None, typer.Option(help="Only these ops, such as MaxPool,reduce.")
    ] = None,
    conv: Annotated[bool, typer.Option("--conv", help="Include the convolutions.")] = False,
    fuse: Annotated[
        bool,
        typer.Option(
            "--fuse",
            help="Apply a following activation in the same kernel, and fold a Cast or a"
            " DequantizeLinear into its gather. Packed tables are written beside the spec.",
        ),
    ] = False,
    prefix: Prefix = None,
    check: Annotated[
        bool, typer.Option("--check", help="Compare each kernel with ONNX Runtime on its nodes.")
    ] = False,
    inputs: Annotated[
        Path | None, typer.Option(help="For --check: the models' inputs, from numpy.savez.")
    ] = None,
    backend: Annotated[str | None, typer.Option(help="For --check. [default: native]")] = None,
    force: Force = False,
) -> None:
    """Write a spec for the nodes of models, and list those that it skips."""
    from opsmith.cli import console, onnx_reports
    from opsmith.onnx.from_onnx import from_onnx

    given = _parse_sizes(dim or ())
    dims = {
        name: size for name, size in given.items() if isinstance(size, int) and 0 <= size < 2**63
    }
    if dims != given:
        raise UsageError("--dim takes NAME=N, where N is one number that is not negative")
    if (inputs or backend) and not check:
        raise UsageError("--inputs and --backend are for --check: add it")
    wanted = [op for entry in ops or () for op in entry.split(",")]
    imported = from_onnx(models, dims, wanted, conv, prefix=prefix, fuse=fuse)
    onnx_reports.skipped(imported)
    if not imported.kernels:
        onnx_reports.served(imported)
        names = " and ".join(map(str, models))
        raise UsageError(f"{names} has no node that Opsmith can serve, so no spec was written")
    files, has_faults = {out: imported.to_toml().encode()}, False
    tables_path = out.parent / f"{out.stem}.tables.npz"
    if imported.tables:
        files[tables_path] = imported.to_npz()
    _create_all(files, force)
    print(f"{out}: {len(imported.kernels)} kernels")
    onnx_reports.tables(imported, tables_path)
    if check:
        from opsmith.onnx import checking

        feeds = checking.read_inputs(inputs) if inputs else None
        onnx_reports.checked(checked := checking.check(imported, feeds, backend, console.progress))
        has_faults = bool(checked.faults)
    onnx_reports.served(imported)
    raise typer.Exit(int(has_faults))


@app.command()
def init(
    path: Annotated[Path, typer.Argument()] = Path("spec.toml"),
    all_onnx: Annotated[
        bool, typer.Option("--all-onnx", help="Write a spec that serves any ONNX model.")
    ] = False,
    force: Force = False,
) -> None:
    """Write a commented starter spec."""
    if all_onnx:
        from opsmith.onnx.all_onnx import all_onnx_spec

        _create(path, all_onnx_spec(), force)
    else:
        _create(path, (TEMPLATES / "starter.toml").read_text(encoding="utf-8"), force)
    print(f"Wrote {path}. Next: opsmith generate {path} --out kernels")


@app.command()
def ops(op: Annotated[str | None, typer.Argument(help="The op to describe.")] = None) -> None:
    """List the ops, or one op's keys."""
    from opsmith.api import catalogue, targets
    from opsmith.cli import console
    from opsmith.ops import MODELS

    if name := targets.option("op", op, tuple(MODELS)):
        rows, own = catalogue.describe_keys(name), catalogue.own_keys(name)
        print(f"{name}: {catalogue.PURPOSES.get(name, 'its keys')}.")
        for title, is_own in (("its own keys", True), ("every op's keys", False)):
            chosen = (row for row in rows if (row[0] in own) == is_own)
            console.table([title, "default", "meaning"], chosen, wraps=True)
    else:
        print(f"There are {len(MODELS)} ops. For the keys of one, run: opsmith ops OP")
        purposes = ([op, catalogue.PURPOSES.get(op, "")] for op in MODELS)
        console.table(["op", "gives"], purposes, wraps=True)


@app.command()
def schema() -> None:
    """Print a JSON Schema of a spec, for editors."""
    from opsmith.api import catalogue

    print(json.dumps(catalogue.schema(), indent=1))
