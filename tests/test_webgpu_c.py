"""WebGPU through the C stubs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import opsmith
from harness import ROOT, TARGETS, WEBGPU, run_cli
from opsmith.devices import host_compiler, webgpu

pytestmark = pytest.mark.skipif(WEBGPU not in TARGETS, reason="there is no WebGPU adapter")
CMAKE = Path(sys.executable).with_name("cmake")
SAMPLE = ["embedding", "take_along_grad", "index_add", "logits_argmax", "embedding_bag"]
SAMPLE += ["col2im_3x3", "max_pool_3x3", "conv_depthwise_3x3"]


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]
    return done.stdout


def test_a_sample_of_each_family(tmp_path):
    spec, names = ROOT / "specs/stock.toml", [f"--kernel={name}" for name in SAMPLE]
    opsmith.generate(spec, tmp_path, "webgpu", stubs="c")
    done = run_cli("validate", spec, "--tree", tmp_path, "--checker", "c-stubs", "--brief", *names)
    assert done.stdout.splitlines()[-1] == f"validate: {len(SAMPLE)} passed, 0 failed", done.stdout


def test_the_binding_rules_and_a_lost_device(tmp_path):
    bag = {
        "op": "segment_reduce",
        "reduction": "max",
        "indexed": True,
        "weighted": True,
        "arg": True,
    }
    spec = bag | {"name": "bag", "shape": ["rows", 1], "index_dtype": "int32", "dtype": "float32"}
    opsmith.generate({"prefix": "acme", "kernel": [spec]}, tmp_path, "webgpu")
    flags = [
        "-std=c99",
        "-I",
        tmp_path,
        *host_compiler.include_flags("webgpu"),
        "-o",
        tmp_path / "a",
    ]
    sources = [ROOT / "tests/c/webgpu.c", *tmp_path.glob("webgpu/*.c")]
    host_compiler.run(
        [host_compiler.tool("CC"), *flags, *sources, *host_compiler.link_flags("webgpu")]
    )
    assert output_of(tmp_path / "a") == "all as promised\n"


def test_the_example(tmp_path):
    folder, library = shutil.copytree(ROOT / "examples/webgpu", tmp_path / "a"), webgpu.c_library()
    opsmith.generate(folder / "spec.toml", folder / "kernels", "webgpu")
    where = f"-DWEBGPU_INCLUDE_DIR={library.parent}", f"-DWEBGPU_LIBRARY={library}"
    assert "Trusted - found" in output_of(CMAKE, "-S", folder, "-B", tmp_path, *where)
    output_of(CMAKE, "--build", tmp_path)
    assert output_of(tmp_path / "example") == "[2, 2]: 5 6 1 2\n"
