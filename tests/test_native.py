"""What is particular to the native backend: its launcher, threads, compiler and trees."""

import os
import pickle
import platform
import subprocess
import sys
import threading
import tomllib
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import opsmith
from harness import NATIVE, ROOT, planned, run_cli, write_spec
from opsmith.devices import host_compiler
from opsmith.validate import validate
from opsmith.validate.checking import check_kernel
from opsmith.validate.options import Options
from opsmith.validate.trees import import_module

GATHER = {"op": "gather", "rank": 2, "dtype": "float32"}
ROW_SUM = {"name": "row_sum", "op": "reduce", "reduction": "sum", "rank": 2, "axes": [1]}
ROW_SUM |= {"dtype": "float32", "index_width": 32}
TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)
CMAKE = Path(sys.executable).with_name("cmake")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it names x86's instructions")


def python(script, **environment):
    command = [sys.executable, "-c", f"import numpy as np, os, opsmith\n{script}"]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    return done.stdout + done.stderr


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_repeated_call_makes_every_check_again():
    kernel, rows = opsmith.compile(GATHER, "native"), np.array([3, 0])
    memory = np.zeros((6, 3), np.float32)
    memory[:4] = TABLE
    assert kernel(memory[:4], rows, out=memory[4:]).tolist() == TABLE[rows].tolist()
    with pytest.raises(ValueError, match="overlaps"):
        kernel(memory[:4], rows, out=memory[2:4])
    (frozen := np.zeros((2, 3), np.float32)).flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        kernel(TABLE, rows, out=frozen)
    with pytest.raises(TypeError, match="must be float32"):
        kernel(TABLE.view(np.int32), rows, out=memory[4:])
    with pytest.raises(IndexError, match=r"indices\[1\] is -5.* length is 4"):
        kernel(TABLE, np.array([0, -5]), out=memory[4:])
    assert kernel(TABLE, np.array([0, 9]), check=False)[1].tolist() == [0, 0, 0]
    assert kernel(TABLE.astype(">f4"), rows).tolist() == TABLE[rows].tolist()


def test_repeated_calls_leak_no_references():
    kernel, rows = opsmith.compile(GATHER, "native"), np.array([3, 0])
    out = kernel(TABLE[::-1], rows)
    kernel(TABLE, rows, out=out), kernel(TABLE, rows)
    before = [sys.getrefcount(x) for x in (TABLE, rows, out, TABLE.dtype)]
    for _ in range(100):
        kernel(TABLE, rows, out=out), kernel(TABLE, rows), kernel(TABLE[::-1], rows)
    assert [sys.getrefcount(x) for x in (TABLE, rows, out, TABLE.dtype)] == before
    dropped = weakref.ref(kernel(TABLE, rows))
    assert dropped() is None


def test_a_tree_and_the_package_may_share_a_process(tmp_path):
    opsmith.generate(GATHER, tmp_path, "native")
    kernels = opsmith.compile(GATHER, "native"), import_module(tmp_path, "native", "gather").load()
    for kernel in kernels:
        with pytest.raises(IndexError):
            kernel(TABLE, np.array([4]))


def test_threads_change_no_bit_and_may_share_a_kernel():
    kernel = opsmith.compile(ROW_SUM | {"axes": [0]}, "native")
    x = np.random.default_rng(0).standard_normal((40000, 64)).astype(np.float32)
    want, results = kernel(x, threads=1).tobytes(), []

    def work():
        results.extend(kernel(x).tobytes() for _ in range(20))

    callers = [threading.Thread(target=work) for _ in range(4)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert results == [want] * 80
    with pytest.raises(ValueError, match="at least 1"):
        kernel(x, threads=0)


def test_a_run_time_value_may_still_be_named_threads():
    spec = {"op": "gather_grad", "shape": ["threads", 3], "dtype": "float32"}
    assert opsmith.compile(spec, "native")(TABLE, np.arange(4), threads=5).shape == (5, 3)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is one core")
def test_only_a_large_call_starts_a_thread():
    script = """
def started(x, **keys):
    before = len(os.listdir("/proc/self/task"))
    opsmith.run("reduce", x, reduction="sum", axes=[1], **keys)
    return len(os.listdir("/proc/self/task")) > before
large = np.ones((4096, 256), "f")
print(started(large[:16]), started(large, threads=1), started(large))"""
    assert python(script) == "False False True\n"
    beside_torch = "import torch; torch.ones(2**22).sum()\n" + script
    assert python(beside_torch, OMP_WAIT_POLICY="ACTIVE") == "False False False\n"


@pytest.mark.parametrize("before", ["sums()", "import torch; torch.ones(2**22).sum(); sums()"])
def test_it_works_in_a_forked_child(before):
    script = f"""
sums = lambda: opsmith.run("reduce", np.ones((4096, 256), "f"), reduction="sum", axes=[1]).sum()
{before}
if os.fork() == 0:
    print(sums(), flush=True)
    os._exit(0)
os.wait()"""
    assert "1.048576e+06" in python(script).replace("1048576.0", "1.048576e+06")


def test_a_missing_compiler_says_what_to_install(tmp_path):
    printed = python(f"opsmith.compile({GATHER}, 'native')", PATH=str(tmp_path), CXX="")
    assert "DeviceError" in printed and "apt-get install g++" in printed
    assert "install g++" in run_cli("devices", CXX="no-such-compiler", COLUMNS="400").stdout


def test_it_is_the_default_where_there_is_no_device(tmp_path):
    nothing = {
        "OCL_ICD_VENDORS": str(tmp_path),
        "OCL_ICD_FILENAMES": "",
        "CUDA_VISIBLE_DEVICES": "",
    }
    assert "NativeKernel" in python(f"print(type(opsmith.compile({GATHER})))", **nothing)


@on_x86
def test_the_cache_is_by_instruction_set_and_survives_damage(tmp_path):
    script = "print(opsmith.run('gather', np.arange(4.0), np.array([2])))"
    cache = {"OPSMITH_CACHE_DIR": str(tmp_path)}
    assert python(script, **cache, OPSMITH_NATIVE_FLAGS="-march=x86-64") == "[2.]\n"
    for library in (plain := set(tmp_path.glob("native/*.so"))):
        library.write_bytes(library.read_bytes()[:500])
    assert python(script, **cache, OPSMITH_NATIVE_FLAGS="-march=x86-64") == "[2.]\n"
    assert python(script, **cache, OPSMITH_NATIVE_FLAGS="-march=x86-64-v2") == "[2.]\n"
    assert len(set(tmp_path.glob("native/*.so"))) == 2 * len(plain)


@on_x86
@pytest.mark.parametrize("flags", ["-march=x86-64", ""], ids=["portable", "this CPU"])
def test_every_float16_converts_exactly(flags, monkeypatch):
    monkeypatch.setenv("OPSMITH_NATIVE_FLAGS", flags)
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    pairs = np.stack([x, np.roll(x, 1000)])
    got = opsmith.compile(ROW_SUM | {"axes": [0], "dtype": "float16"}, "native")(pairs)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(got[0], pairs.astype(np.float32).sum(0).astype(np.float16))


def test_dlpack_arrays_are_used_where_they_lie():
    torch = pytest.importorskip("torch")
    table, out = torch.arange(12).reshape(4, 3).bfloat16(), torch.zeros(1, 3).bfloat16()
    assert opsmith.run("gather", table, torch.tensor([2])).equal(table[2:3])
    assert opsmith.run("gather", table, torch.tensor([1]), out=out) is out
    assert out.equal(table[1:2])
    with pytest.raises(TypeError, match="detach"):
        opsmith.run("gather", table.requires_grad_(), torch.tensor([2]))


def test_run_takes_ranks_and_types_from_the_arrays():
    rows = np.array([[1, 1]], np.int32)
    top = opsmith.run("scatter", TABLE, rows, np.full((1, 2, 3), 4, "f"), reduction="max")
    assert top[1].tolist() == [4, 4, 5]
    grad = np.ones((1, 2, 3), ml_dtypes.bfloat16)
    assert opsmith.run("gather_grad", grad, rows, shape=(2, 3))[:, 0].tolist() == [0, 2]
    one = np.ones((1, 1, 2), np.float64)
    assert opsmith.run("Conv", one, one, np.array([5.0])).tolist() == [[[7]]]
    with pytest.raises(opsmith.SpecError, match="pass shape="):
        opsmith.run("gather_grad", grad, rows)
    with pytest.raises(opsmith.SpecError, match="gather"):
        opsmith.run("gahter", TABLE, rows)


def test_run_uses_the_queue_of_an_opencl_array():
    import pyopencl.array

    queue = opsmith.compile(GATHER, "opencl").queue
    table, rows = (pyopencl.array.to_device(queue, x) for x in (TABLE, np.array([2])))
    assert opsmith.run("gather", table, rows).get().tolist() == [[6, 7, 8]]


def test_kernels_are_kept_pickle_and_describe_themselves(target):
    kernel = opsmith.compile(GATHER, target.backend, target.schedule)
    assert opsmith.compile(dict(GATHER), target.backend, target.schedule) is kernel
    assert kernel.__doc__.startswith("gather(data: float32, indices: int64, *, out=None")
    assert pickle.loads(pickle.dumps(kernel))(TABLE, np.array([1])).tolist() == [[3, 4, 5]]
    with pytest.raises(IndexError, match=r"indices\[1\] is 1099511627776.* length is 4"):
        kernel(TABLE, np.array([0, 2**40]))


@pytest.mark.parametrize("backend", ["native", "opencl"])
def test_a_few_rows_of_a_transposed_table_copy_none_of_it(backend):
    import tracemalloc

    table = np.arange(2**22, dtype=np.float32).reshape(64, -1).T
    kernel = opsmith.compile({"op": "gather", "max_rank": 3, "axis": "a", "dtype": "b4"}, backend)
    rows = np.arange(16) * 1000
    kernel(table, rows, a=0)
    tracemalloc.start()
    got = kernel(table, rows, a=-2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert got.tolist() == table[rows].tolist() and peak < table.nbytes // 16


def test_the_example_builds_with_cmake_and_needs_only_the_c_library(tmp_path):
    stock = tomllib.loads((ROOT / "specs/stock.toml").read_text())["kernel"]
    opsmith.generate(
        next(x for x in stock if x["name"].startswith("gather") and x["op"] == "gather"),
        tmp_path / "tree",
        "native",
    )
    output_of(CMAKE, "-S", ROOT / "examples/native", "-B", tmp_path, f"-DKERNELS={tmp_path}/tree")
    output_of(CMAKE, "--build", tmp_path)
    assert output_of(tmp_path / "example") == "[2, 2]: 3 1 6 4\n"
    assert "c++" not in output_of("ldd", tmp_path / "example")


def test_a_host_keeps_its_own_threads(tmp_path):
    opsmith.generate({"prefix": "acme", "kernel": [ROW_SUM]}, tmp_path, "native", vector_bits=128)
    assert not any(item.problem for item in opsmith.build(tmp_path))
    inputs = [ROOT / "tests/c/threads.c", tmp_path / "build/libacme_native.a", "-pthread", "-lm"]
    host_compiler.run([host_compiler.tool("CC"), "-I", tmp_path, *inputs, "-o", tmp_path / "a"])
    assert output_of(tmp_path / "a") == "small 1 in 0 loops, large 1 in 1, pool 1, child 1\n"
    script = f"import sys; sys.path[:0] = [{str(tmp_path)!r}]; sys.modules['opsmith'] = None\n"
    script += "import pickle, native.row_sum as stub\n"
    script += "print(pickle.loads(pickle.dumps(stub.load()))(np.ones((1, 5), 'f')))"
    assert python(script) == "[[5.]]\n"


def test_a_tree_validates_plainly_and_under_the_sanitizers(tmp_path):
    spec = write_spec(tmp_path, GATHER | {"name": "rows", "index_width": 32})
    assert run_cli("generate", spec, "--out", tmp_path / "t", "--backend", "native").returncode == 0
    results = validate(spec, tree=tmp_path / "t", sanitize=True, strict=True)
    assert [(x.checker, x.status) for x in results] == [
        (name, "passed") for name in ("", "the C stubs", "ASan", "races", "short ints")
    ]
    source = tmp_path / "t/native/rows.cpp"
    source.write_text(source.read_text().replace("LIKELY((ulong)index <", "LIKELY((ulong)index <="))
    results = validate(spec, tree=tmp_path / "t", sanitize=True)
    assert "AddressSanitizer" in next(x.failure for x in results if x.checker == "ASan")


def test_a_race_is_found_even_on_one_thread(tmp_path):
    spec = ROW_SUM | {"shape": [4096, 256], "rank": None}
    opsmith.generate(spec, tmp_path, "native")
    source, start = tmp_path / "native/row_sum.cpp", "    const int first_task ="
    racing = "    if (work_item > 0) {\n        out[1] = 0.5f;\n    }\n"
    source.write_text(source.read_text().replace(start, racing + start))
    options = Options(tree=tmp_path, finds_races=True, elements=2**20)
    (result,) = check_kernel(planned(spec), [NATIVE], options, lambda *step: None)
    assert "has a race" in result.failure


def test_the_stubs_import_where_there_are_no_forks():
    script = f"""
import importlib, pathlib, sys
del os.register_at_fork, os.fork, os.sched_getaffinity
sys.modules.update(dict.fromkeys(["opsmith", "fcntl", "resource"]))
sys.path[:0] = [{str(ROOT)!r}]
for backend in ("opencl", "cuda"):
    folder = pathlib.Path(sys.path[0], "generated", backend)
    for path in [*folder.glob("_opsmith_*.py"), min(folder.glob("gather*.py"))]:
        importlib.import_module(f"generated.{{backend}}.{{path.stem}}")
print("imported")"""
    assert python("import pyopencl" + script) == "imported\n"
