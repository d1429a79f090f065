"""What goes wrong around a real CUDA driver, on the stand-in."""

import json
import os
import re
import subprocess
import sys

import pytest

import opsmith
from harness import ROOT, run_cli, write_spec
from opsmith.devices import cuda
from opsmith.devices.emulator import standin
from opsmith.support import support
from opsmith.validate.checkers import SANITIZER_FINDINGS

pytestmark = pytest.mark.skipif(cuda.has_gpu(), reason="the stand-in would hide a real driver")

SUM = {"op": "reduce", "reduction": "sum", "rank": 2, "axes": [1], "dtype": "float32"}
SUM |= {"index_width": 32, "examples": [{"d0": 40, "d1": 50}]}
KERNELS = [SUM | {"name": name} for name in ("wild", "sound", "also_sound")]

# In every process, a kernel that is named "wild" or that holds eight values gets a stray store.
SABOTAGE = """
from opsmith.backends.cuda import Cuda

def sabotaged(self, stub, source, *rest, load=Cuda.load):
    if stub.SIGNATURE.name == "wild" or "values[8]" in source:
        source = source.replace("    __shared__", "    out[-(1LL << 44)] = 0; __shared__")
    return load(self, stub, source, *rest)

Cuda.load = sabotaged
"""


@pytest.fixture
def driver(tmp_path):
    return standin.environment([], tmp_path)


@pytest.fixture
def sabotaged(driver, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SABOTAGE)
    return driver | {"PYTHONPATH": f"{tmp_path}:{ROOT / 'codegen'}"}


def python(program, environment):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_validate_blames_only_the_kernel_that_killed_the_context(sabotaged, tmp_path):
    spec = write_spec(tmp_path, *KERNELS)
    done = run_cli("validate", spec, "--backend", "cuda", "--json", **sabotaged)
    wild, *others = json.loads(done.stdout)["results"]
    assert "ILLEGAL_ADDRESS" in wild["failure"]
    assert [(item["passed"], item["level"]) for item in others] == [(True, "emulated")] * 2


def test_bench_loses_only_that_row(sabotaged, tmp_path):
    spec, out = write_spec(tmp_path, *KERNELS[:2]), tmp_path / "rows.json"
    done = run_cli("bench", spec, "--seconds", 0, "--no-peers", "--out", out, **sabotaged)
    wild, sound = json.loads(out.read_text())["rows"]
    assert (done.returncode, sound["failure"]) == (1, None)
    assert "ILLEGAL_ADDRESS" in wild["failure"]
    assert sound["back_to_back"]["Opsmith"] > 0


@pytest.mark.slow
def test_tune_goes_on_with_a_new_worker(sabotaged, tmp_path):
    knobs = {"group_size": 256, "group_width": 32, "grid_cap": 32, "split": 1024}
    spec, out = write_spec(tmp_path, KERNELS[1] | {"knobs": knobs}), tmp_path / "tuning.json"
    done = run_cli("tune", spec, "--out", out, "--budget", 300, **sabotaged)
    assert done.returncode == 0, done.stderr
    (entry,) = json.loads(out.read_text())["entries"]
    failed = {name: kind for name, kind in entry["trials"].items() if isinstance(kind, str)}
    sabotaged_trials = *(f"thread_work={n}" for n in (2, 8, 16)), "prefer_along=1, thread_work=2"
    assert failed == dict.fromkeys(sabotaged_trials, "launch")
    assert entry["default_seconds"] > 0


@pytest.mark.parametrize(
    ("setting", "reason"),
    [({"OPSMITH_STANDIN_ARCH": "70"}, "sm_70"), ({"OPSMITH_STANDIN_VERSION": "12040"}, "too old")],
)
def test_a_gpu_that_cannot_run_cuda_is_not_chosen(setting, reason, driver):
    row = re.search(
        r"\| cuda +\| (\w+) .*", run_cli("devices", COLUMNS="400", **driver, **setting).stdout
    )
    assert row[1] == "no"
    assert reason in row[0]
    program = """
from opsmith.api.targets import choose_target
from opsmith.support import support
print(choose_target(None, None).backend)
support("drivers").open_driver(library="pycuda")
"""
    done = python(program, driver | setting)
    assert done.stdout == "opencl\n"
    assert reason in done.stderr


def test_a_bad_index_that_nobody_asked_about_is_reported_at_exit(driver):
    program = """
import numpy as np, opsmith
kernel = opsmith.compile({"op": "gather", "rank": 1, "dtype": "int64"}, "cuda")
kernel(*[kernel.to_device(np.array([5]))] * 2, check="later")
"""
    assert "IndexError: an earlier call of gather" in python(program, driver).stderr


def test_spills_are_checked_though_nvrtc_caches(monkeypatch, tmp_path):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path))
    compile_cubin, source = support("drivers").compile_cubin, 'extern "C" __global__ void k() {}'

    def with_cache(source, name, architecture, options, form):
        image, log = compile_cubin(source, name, architecture, options, form)
        return image, log if "--no-cache" in options else ""

    monkeypatch.setattr(support("drivers"), "compile_cubin", with_cache)
    assert cuda.compile_cubin(source, "k", 90).usage["k"].registers > 0
    monkeypatch.setattr(support("drivers"), "compile_cubin", lambda *given: (b"", ""))
    assert cuda.compile_cubin(source, "k", 90).usage["k"].registers > 0  # from Opsmith's cache
    with pytest.raises(opsmith.BuildError, match="spills cannot be checked"):
        cuda.compile_cubin(source, "k", 80)


def test_a_race_that_is_only_a_warning_is_a_finding():
    race = "========= Warning: Race reported between Write access at k+0x70"
    assert re.search(SANITIZER_FINDINGS, race)
    assert not re.search(SANITIZER_FINDINGS, "========= COMPUTE-SANITIZER\n")


def test_the_gpu_check_needs_no_opencl_and_keeps_to_its_limits(driver, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['pyopencl'] = None")
    report, environment = tmp_path / "report.md", driver | {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, ROOT / "scripts/gpu_check.py", report, "--stages", "validate"]
    done = subprocess.run([*command, "--seconds", "1"], env=os.environ | environment)
    assert done.returncode == 1
    assert "PyOpenCL is missing" in report.read_text()
    assert "validate: OUT OF TIME" in report.read_text()
