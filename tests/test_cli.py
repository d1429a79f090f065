import json

import pytest

from harness import ROOT, TARGETS, run_cli, write_spec
from planting import plant

TAKE = {"name": "take", "op": "gather", "shape": ["rows", 40], "dtype": "float32"}


def test_generate_build_and_validate(tmp_path):
    spec, out = write_spec(tmp_path, TAKE), tmp_path / "out"
    assert run_cli("generate", spec, "--out", out).returncode == 0
    assert run_cli("build", out).returncode == 0
    cubins = sorted(out.glob("build/cuda/*.cubin"))
    assert [path.read_bytes()[:4] for path in cubins] == [b"\x7fELF"] * 5
    assert run_cli("generate", spec, "--out", out, "--check").returncode == 0

    done = run_cli("validate", spec, "--json", "--backend", "cuda-emulator")
    (result,) = json.loads(done.stdout)["results"]
    assert (done.returncode, result["level"], result["unreached"]) == (0, "emulated", [])

    plant(out / "cuda/take.cu", r"\Z", "__global__ void careless() { int unused; }\n")
    done = run_cli("build", out, "--backend", "cuda")
    assert done.returncode == 1
    assert "never referenced" in done.stdout


def test_a_brief_report_has_the_faults_and_a_summary(tmp_path):
    spec, out = write_spec(tmp_path, TAKE | {"index_width": 32}), tmp_path / "out"
    lines = run_cli("validate", spec, "--backend", "all", "--brief").stdout.splitlines()
    assert sorted(line.partition(":")[0] for line in lines[:-1]) == sorted(map(str, TARGETS))
    assert lines[-1] == f"validate: {len(TARGETS)} passed, 0 failed"

    assert run_cli("generate", spec, "--out", out, "--schedule", "gpu").returncode == 0
    plant(out / "opencl/take.cl", r"\Z", "careless\n")
    done = run_cli("build", out, "--backend", "opencl", "--brief")
    assert done.stdout.startswith("take for opencl gpu: ") and "careless" in done.stdout
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "build: 2 compiled, 1 failed")


@pytest.mark.slow
def test_bench_checks_and_times_every_contender(tmp_path):
    spec = write_spec(tmp_path, TAKE | {"examples": [{"rows": 100, "i0": 50}]})
    done = run_cli("bench", spec, "--json", "--seconds", 0, "--backend", "opencl")
    (row,) = json.loads(done.stdout)["rows"]
    assert set(row["seconds"]) == {"Opsmith", "PyTorch", "torch.compile", "ONNX Runtime", "copy"}
    assert set(row["back_to_back"]) == set(row["seconds"]) - {"copy"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "missing.toml"], "cannot read"),
        (["build", "."], "opsmith generate"),
        (["validate", "SPEC", "--backend", "opencll"], "did you mean 'opencl'"),
        (["validate", "SPEC", "--kernel", "tak"], "did you mean 'take'"),
        (["bench", "SPEC", "--backend", "cuda-emulator"], "not timed"),
        (["generate", "SPEC", "--out", "SPEC"], "directory"),
    ],
)
def test_a_mistake_exits_2_with_no_traceback(arguments, message, tmp_path):
    spec = write_spec(tmp_path, TAKE)
    done = run_cli(*(spec if word == "SPEC" else word for word in arguments))
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_missing_device_is_explained_and_never_passes(tmp_path):
    no_opencl = {"OPSMITH_OPENCL_DEVICE": "no such device"}
    done = run_cli("validate", write_spec(tmp_path, TAKE), "--backend", "opencl", **no_opencl)
    assert done.returncode == 1
    assert "not run" in done.stdout
    assert "cuda-emulator" in run_cli("devices").stdout


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (["explain", ROOT / "specs/workloads-conv.toml", "-k", "pointwise"], "1 kernel,"),
        (["ops"], "There are"),
        (["ops", "conv"], "conv: a direct"),
        (["devices"], "Ready here"),
    ],
)
def test_reports_fit_a_terminal_and_start_with_a_summary(arguments, start):
    lines = run_cli(*arguments, COLUMNS="80").stdout.splitlines()
    assert lines[0].startswith(start)
    assert max(map(len, lines)) <= 80
