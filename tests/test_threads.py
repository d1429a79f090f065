"""Native calls take the threads that the host asked for, and give the same bits on any."""

import ctypes
import os
import subprocess
import sys

import pytest

import opsmith
from harness import ROOT
from opsmith.devices import host_compiler
from opsmith.paths import PYTHON_SUPPORT
from opsmith.support import support

ROW_SUM = {"name": "row_sum", "op": "reduce", "reduction": "sum", "rank": 2, "axes": [1]}
ROW_SUM |= {"dtype": "float32", "index_width": 32}
TWO_CORES = sorted(os.sched_getaffinity(0))[:2]
NO_QUOTA = 2**31 - 1
PRELUDE = f"""
import os, threading, numpy as np, opsmith
make = lambda **keys: opsmith.compile({ROW_SUM}, "native", **keys)
x = np.ones((4096, 256), "f")
def started(kernel, **keys):
    before = set(os.listdir("/proc/self/task"))
    kernel(x, **keys)
    return len(set(os.listdir("/proc/self/task")) - before)
"""


def printed(*command, **variables):
    """On two cores, with none of OpenMP's variables but those given."""
    others = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    pinned = ["taskset", "--cpu-list", ",".join(map(str, TWO_CORES)), *command]
    done = subprocess.run(pinned, env=others | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def python(script, **variables):
    return printed(sys.executable, "-c", PRELUDE + script, **variables)


@pytest.fixture(scope="module")
def quota_of():
    source = '#include "_opsmith_quota.h"\nint of(char *process) { return quota_cores(process); }'
    flags = ["-D_GNU_SOURCE", "-I", str(PYTHON_SUPPORT), "-x", "c"]
    library = support("compiler").find_compiler().library(source, flags, ctypes.CDLL)
    return lambda process: library.of(os.fsencode(process))


@pytest.fixture(scope="module")
def two_cores(quota_of):
    if min(len(TWO_CORES), quota_of("/proc/self")) < 2:
        pytest.skip("there is one core")


@pytest.fixture(scope="module")
def c_program(tmp_path_factory):
    tree = tmp_path_factory.mktemp("tree")
    opsmith.generate({"prefix": "acme", "kernel": [ROW_SUM]}, tree, "native", vector_bits=128)
    assert not any(item.problem for item in opsmith.build(tree))

    def link(name, *flags):
        inputs = [ROOT / f"tests/c/{name}.c", tree / "build/libacme_native.a", "-pthread", "-lm"]
        program = tree / "".join((name, *flags))
        host_compiler.run([host_compiler.tool("CC"), "-I", tree, *inputs, *flags, "-o", program])
        return program

    return link


V2, V1 = "cgroup2 cgroup2 rw", "cgroup cgroup rw,cpu,cpuacct"
V1_FILES = {"a/cpu.cfs_quota_us": "300000", "a/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "root", "kind", "files", "cores"),
    [
        ("0::/", "/", V2, {"cpu.max": "150000 100000"}, 2),
        ("0::/", "/", V2, {"cpu.max": "1000 100000"}, 1),
        ("0::/a", "/", V2, {"a/cpu.max": "max 100000"}, NO_QUOTA),
        ("0::/a/b/c", "/", V2, {"a/cpu.max": "300 100", "a/b/c/cpu.max": "500 100"}, 3),
        ("0::/a/b", "/", V2, {"a/cpu.max": "300 100", "a/b/cpu.max": "200 100"}, 2),
        ("0::/a", "/", V2, {"b/cpu.max": "100 100", "../cpu.max": "100 100"}, NO_QUOTA),
        ("0::/pod\\x2d1/a", "/pod\\134x2d1", V2, {"a/cpu.max": "400 100"}, 4),
        ("0::/pod2", "/pod", V2, {"cpu.max": "400 100"}, NO_QUOTA),
        ("3:cpuset:/b\n2:cpu,cpuacct:/a/b\n0::/", "/", V1, V1_FILES, 3),
        ("2:cpu,cpuacct:/box/a", "/box", V1, V1_FILES, 3),
        ("2:cpu,cpuacct:/a", "/", V1, V1_FILES | {"a/cpu.cfs_quota_us": "-1"}, NO_QUOTA),
        ("3:cpuset:/a", "/", "cgroup cgroup rw,cpuset", V1_FILES, NO_QUOTA),
        ("junk\n0::/", "/", V2, {"cpu.max": "100 0"}, NO_QUOTA),
    ],
)
def test_a_quota_is_the_least_of_a_cgroup_and_those_above(
    groups, root, kind, files, cores, quota_of, tmp_path
):
    (tmp_path / "cgroup").write_text(f"{groups}\n")
    mount = f"37 36 0:33 {root} {tmp_path}/my\\040mount rw shared:9 - {kind}"
    (tmp_path / "mountinfo").write_text(f"1 0 8:1 / / rw - ext4 /dev/sda rw\n{mount}\n")
    for name, text in files.items():
        (file := tmp_path / "my mount" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
    assert quota_of(tmp_path) == cores


def test_c_follows_the_environment_unless_it_is_given_units(c_program, two_cores):
    program = c_program("pool_size")
    for value, threads in {"1": 1, " 1 ,2": 1, "2,1": 2, "99": 2, "0": 2, "1x": 2, "": 2}.items():
        assert printed(program, OMP_NUM_THREADS=value) == f"{threads} on 2", value
    assert printed(program, "1") == "1 on 2"
    assert printed(program, "64", OMP_NUM_THREADS="1") == "2 on 2"


def test_the_pool_of_a_pinned_c_host_has_every_core(c_program, two_cores):
    program = c_program("pool_size", "-Wl,--no-as-needed", "-lgomp")
    assert printed(program, OMP_PROC_BIND="close", OMP_PLACES="threads") == "2 on 2"


def test_c_gives_the_same_bits_in_any_floating_point_mode(c_program):
    assert printed(c_program("modes")) == "alone 1, pool 1, own 1, mode kept 1"


def test_python_follows_the_environment_unless_it_is_given_threads(two_cores):
    script = """
kernel = make()
print(kernel.threads, started(kernel), make(threads=64).threads, started(kernel, threads=2))
if os.fork() == 0:
    os.environ["OMP_NUM_THREADS"] = "2"
    print(started(kernel))
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(kernel.threads, flush=True)
    os._exit(0)
os.wait()"""
    lines = python(script, OMP_NUM_THREADS="1,2", PYTHONUNBUFFERED="1").splitlines()
    assert lines == ["1 0 2 1", "1", "1"]


def test_beside_pytorch_with_pinned_threads(two_cores):
    script = """
import torch
kernel = make()
torch.ones(2**22).sum()
print(len(os.sched_getaffinity(0)), kernel.threads, started(kernel))

tiny = np.full((4096, 256), 1e-41, "f")
want = kernel(tiny).tobytes()
torch.set_flush_denormal(True)
same = [kernel(tiny, threads=n).tobytes() == want for n in (1, 2)]
print(any(want), *same, torch.tensor(1e-30).mul(1e-10).item())

torch.set_num_threads(1)
thread = threading.Thread(target=lambda: print(started(kernel), kernel.threads))
thread.start()
thread.join()
print(started(kernel, threads=2))"""
    variables = {"OMP_PROC_BIND": "close", "OMP_PLACES": "threads", "OMP_NUM_THREADS": "2"}
    lines = python(script, **variables, MKL_DYNAMIC="false").splitlines()
    assert lines == ["1 2 0", "True True True 0.0", "0 1", "1"]
