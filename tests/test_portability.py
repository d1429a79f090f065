"""The generated kernels against OpenCL 1.2's least limits, and against what a GPU wants."""

import re

import numpy as np
import pyopencl as cl
import pytest

import opsmith
from harness import ROOT
from opsmith.devices import opencl
from opsmith.support import support
from opsmith.validate import quality

STOCK = sorted((ROOT / "generated/opencl").glob("*.cl"))


@pytest.mark.parametrize("path", STOCK, ids=lambda path: path.stem)
def test_the_least_opencl_device_can_build_the_stock_library(path):
    source, queue = path.read_text(), opencl.shared_queue()
    code = re.sub("//.*", "", source)
    assert not re.search(r"\bdouble\b|\d\.\d+(e-?\d+)?(?![\dfe])", code)
    without_atomics = "#undef cl_khr_int64_base_atomics\n#undef atom_add\n#undef atom_cmpxchg\n"
    without_atomics += "#define atom_add missing\n#define atom_cmpxchg missing\n"
    for kernel in (
        support("opencl").build_program(queue, without_atomics + source, "gpu").all_kernels()
    ):
        assert (
            kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, queue.device)
            <= 32768
        )
        assert kernel.num_args * 8 <= 1024


@pytest.mark.parametrize(
    ("dtype", "missing"), [("float64", "cl_khr_fp64"), ("int64", "cl_khr_int64_base_atomics")]
)
def test_a_missing_extension_is_named(dtype, missing, monkeypatch):
    monkeypatch.setattr(cl.Device, "extensions", "")
    spec, ones = (
        {"op": "scatter", "reduction": "add", "shape": [2], "dtype": dtype},
        np.ones(2, dtype),
    )
    with pytest.raises(RuntimeError, match=missing):
        opsmith.compile(spec, "opencl", "gpu")(ones, np.arange(2), ones)


def test_sector_use_is_measured(tmp_path):
    strided = {"op": "reduce", "reduction": "sum", "shape": ["n"], "axes": [], "views": {"x": [4]}}
    picked = {"op": "gather", "shape": [9, 4096], "indices_shape": [9]}
    kernels = [
        {"name": f"k{n}", "dtype": "float32", **keys} for n, keys in enumerate((strided, picked))
    ]
    opsmith.generate({"kernel": kernels}, tmp_path, "cuda")
    found = {
        (item.symbol[:2], access.buffer): access
        for item in quality.report(tmp_path, {"n": 4096})
        for access in item.accesses
    }
    assert (found["k0", "x"].by_warp, found["k0", "out"].by_warp) == (0.25, 1)
    assert (found["k1", "data"].depends_on_indices, found["k1", "out"].depends_on_indices) == (
        True,
        False,
    )


@pytest.mark.parametrize("spec", ["workloads.toml", "workloads-conv.toml"])
@pytest.mark.slow
def test_the_benchmarks_kernels_suit_a_gpu(spec, tmp_path):
    opsmith.generate(ROOT / "specs" / spec, tmp_path, "cuda")
    for item in quality.report(tmp_path, {}):
        assert (item.usage.spilled_bytes, item.instructions.inner_divisions) == (0, 0), item
