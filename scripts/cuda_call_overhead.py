"""Measures the host's time for a warm CUDA call, beside PyTorch's own.

With no GPU it runs on the stand-in driver, whose launches then do nothing. That times Opsmith's
share alone, with CPU tensors posing as CUDA ones, and counts the driver calls and the waits.
"""

import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

import opsmith
import opsmith.torch
from opsmith.devices import cuda
from opsmith.devices.emulator import standin
from opsmith.support import support

_BURST = 200  # calls, which the driver's queue takes without making the host wait
_ROUNDS = 41
_GATHER = {"op": "gather_elements", "rank": 2, "axis": 1, "dtype": "float32"}
_WITH_SCRATCH = _GATHER | {"op": "gather_elements_grad", "dtype": "float16"}

Calls = dict[str, Callable[[], object]]


def pose_as_cuda() -> None:
    """PyTorch's own CUDA tensors need a real driver."""
    empty, empty_strided = torch.empty, torch.empty_strided
    poses = {"is_cuda": True, "is_cpu": False, "device": torch.device("cuda", 0)}
    for name, value in (poses | {"cuda": lambda tensor: tensor}).items():
        setattr(torch.Tensor, name, value)
    vars(torch).update(
        empty=lambda *shape, device=None, dtype=None: empty(*shape, dtype=dtype),
        empty_strided=lambda *layout, dtype, device: empty_strided(*layout, dtype=dtype),
    )
    vars(torch._C).update(_cuda_getCurrentRawStream=lambda device: 0)


def kernel_calls(kind: str, to_device: Callable[[Any], Any], **options: Any) -> Calls:
    gather, grad = (opsmith.compile(spec, backend="cuda") for spec in (_GATHER, _WITH_SCRATCH))
    data, out = (to_device(np.ones((4, n), np.float32)) for n in (8, 2))
    sums, halves = (to_device(np.ones((4, n), np.float16)) for n in (8, 2))
    indices, workspace = to_device(np.zeros((4, 2), np.int64)), to_device(np.zeros(4096, np.uint8))
    unchecked = options | {"check": False}
    return {
        f"{kind}, out=": partial(gather, data, indices, out=out, **unchecked),
        f"{kind}, out=, workspace=": partial(
            grad, halves, indices, out=sums, workspace=workspace, **unchecked
        ),
        f"{kind}, out=, own scratch": partial(grad, halves, indices, out=sums, **unchecked),
        f"{kind}, new output": partial(gather, data, indices, **unchecked),
        f"{kind}, new output, checked": partial(gather, data, indices, **options),
    }


def array_calls() -> Calls:
    to_device, drivers = opsmith.compile(_GATHER, backend="cuda").to_device, support("drivers")
    from cuda.bindings import driver as api

    with cuda.gpu_driver():
        stream = int(drivers.checked(api.cuStreamCreate(api.CUstream_flags.CU_STREAM_NON_BLOCKING)))

    def foreign(host: Any) -> Any:
        array = to_device(host)
        return SimpleNamespace(base=array, __cuda_array_interface__=array.__cuda_array_interface__)

    return {
        **kernel_calls("own arrays", to_device),
        **kernel_calls("own arrays, stream=", to_device, stream=stream),
        **kernel_calls("array interface", foreign),
        **kernel_calls("tensors", lambda host: torch.from_numpy(host).cuda()),
    }


def torch_calls() -> Calls:
    data, updates, image = (torch.ones(shape).cuda() for shape in ((4, 8), (4, 2), (1, 2, 8, 8)))
    indices, trained = torch.zeros(4, 2, dtype=torch.int64).cuda(), data.clone().requires_grad_()
    rows, starts, ours = indices.flatten(), torch.tensor([0, 4]).cuda(), opsmith.torch
    return {
        "opsmith.torch.gather": lambda: ours.gather(data, 1, indices),
        "opsmith.torch.scatter_add": lambda: ours.scatter_add(data, 1, indices, updates),
        "opsmith.torch.max_pool2d": lambda: ours.max_pool2d(image, (2, 2)),
        "opsmith.torch.embedding_bag": lambda: ours.embedding_bag(rows, data, starts),
        "opsmith.torch.gather, for a gradient": lambda: ours.gather(trained, 1, indices),
        "torch.gather": lambda: torch.gather(data, 1, indices),
    }


def microseconds(calls: Calls) -> dict[str, list[float]]:
    driver = cuda.gpu_driver()
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, call in calls.items():
            with driver:
                driver.synchronize_all()
            start = time.perf_counter()
            for _ in range(_BURST):
                call()
            samples[name].append((time.perf_counter() - start) / _BURST * 1e6)
    return samples


def count_in(call: Callable[[], object], counter: Callable[[], int]) -> float:
    before = counter()
    for _ in range(_BURST):
        call()
    return (counter() - before) / _BURST


def main() -> int:
    if not cuda.has_gpu() and standin.MODULES_VARIABLE not in os.environ:
        with tempfile.TemporaryDirectory() as folder:
            variables = os.environ | standin.environment([], Path(folder))
            return subprocess.call([sys.executable, __file__], env=variables)
    counters = {}
    if cuda.is_stand_in():
        library = ctypes.CDLL("libcuda.so.1")
        library.standin_skip_kernels(True)
        counters = {"calls": library.standin_calls, "waits": library.standin_host_waits}
        pose_as_cuda()
    calls = array_calls() | torch_calls()
    print(
        f"On {cuda.gpu_driver().name}, in microseconds. A kernel's call is unchecked unless said."
    )
    print(f"{'':44}" + "".join(f"{title:>8}" for title in ("median", "least", *counters)))
    for name, times in microseconds(calls).items():
        counts = (count_in(calls[name], counter) for counter in counters.values())
        figures = statistics.median(times), min(times), *counts
        print(f"{name:44}" + "".join(f"{figure:8.1f}" for figure in figures))
    return 0


if __name__ == "__main__":
    sys.exit(main())
