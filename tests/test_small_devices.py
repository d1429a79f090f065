"""OpenCL devices that allow less than the gpu schedule plans for, and processes that fork."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import hosts
import opsmith
from harness import ROOT, TARGETS, compiled
from opsmith.devices import host_compiler

CONV = {"name": "k", "op": "conv", "shape": [1, 16, 40, 40], "weights_shape": [32, 16, 3, 3]}
CONV |= {"dtype": "float32"}
LIMITS = {
    "roomy": ([], False),
    "groups of 128": (["--max-wgsize", "128"], True),
    "groups of 32": (["--max-wgsize", "32"], True),
    "4 KiB of local memory": (["--local-mem-size", "4096"], True),
}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    opsmith.generate(CONV, folder / "kernels", "opencl", "gpu")
    sources = [ROOT / "tests/c/variant.c", *folder.glob("kernels/opencl/*.c")]
    flags = ["-I", folder / "kernels", *host_compiler.include_flags("opencl")]
    command = [host_compiler.tool("CC"), *flags, *sources, *hosts.link_flags("opencl")]
    host_compiler.run([*command, "-o", folder / "variant"])
    return folder


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind plays the devices")
@pytest.mark.parametrize("device", LIMITS)
def test_both_stubs_choose_what_fits(device, tree):
    program = """
import json, pyopencl as cl
from kernels.opencl import k
kernel = k.load(cl.CommandQueue(cl.create_some_context(False)))
print(json.dumps([kernel.falls_back, kernel.plan([(1, 16, 40, 40), (32, 16, 3, 3)]).variant]))
"""
    limits, falls_back = LIMITS[device]
    in_python, in_c = (
        subprocess.run(["oclgrind", *limits, *command], cwd=tree, capture_output=True, text=True)
        for command in ([sys.executable, "-c", program], [tree / "variant"])
    )
    variant = "points_i32" if falls_back else "tiles_i32"
    assert json.loads(in_python.stdout) == [falls_back, variant], in_python.stderr
    assert in_c.stdout == variant, in_c.stderr


@pytest.mark.pocl
def test_a_small_device_gives_right_results_with_no_knob():
    program = """
import numpy as np, opsmith
spec = {"op": "gather_grad", "shape": [9], "dtype": "float32", "deterministic": True}
kernel = opsmith.compile(spec, "opencl", "gpu")
print(kernel.falls_back, kernel(np.ones(900, np.float32), np.arange(900) % 3)[:4])
"""
    environment = os.environ | {"POCL_MAX_WORK_GROUP_SIZE": "32"}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert done.stdout == b"True [300. 300. 300.   0.]\n", done.stderr


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("compiles", [False, True])
def test_a_forked_child_is_told_to_spawn(compiles):
    spec = {"op": "gather", "rank": 1, "dtype": "int64"}
    kernel, context = compiled(spec, TARGETS[0]), multiprocessing.get_context("fork")
    messages = context.SimpleQueue()

    def child():
        try:
            (opsmith.compile(spec, TARGETS[0].backend) if compiles else kernel)(*[np.arange(2)] * 2)
        except RuntimeError as error:
            messages.put(str(error))

    process = context.Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0
    assert not messages.empty()
    assert "spawn" in messages.get()
