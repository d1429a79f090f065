"""Measures the host's time for a warm CUDA call, beside PyTorch's own. It needs a GPU."""

import statistics
import time
from collections.abc import Callable

import torch

import opsmith
import opsmith.torch

_BURST = 200  # calls, which the driver's queue takes without making the host wait


def main() -> None:
    spec = {"op": "gather_elements", "rank": 2, "axis": 1, "dtype": "float32"}
    kernel = opsmith.compile(spec, backend="cuda")
    data, indices = torch.ones(4, 8).cuda(), torch.zeros(4, 2, dtype=torch.int64).cuda()
    out = kernel(data, indices)
    *own, own_out = (kernel.to_device(x.cpu().numpy()) for x in (data, indices, out))
    calls: dict[str, Callable[[], object]] = {
        "torch.gather": lambda: torch.gather(data, 1, indices),
        "opsmith.torch.gather": lambda: opsmith.torch.gather(data, 1, indices),
        "tensors, out=, check=False": lambda: kernel(data, indices, out=out, check=False),
        "tensors, check=False": lambda: kernel(data, indices, check=False),
        "tensors, checked": lambda: kernel(data, indices),
        "own arrays, out=, check=False": lambda: kernel(*own, out=own_out, check=False),
        "own arrays, check=False": lambda: kernel(*own, check=False),
    }
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(21):
        for name, call in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(_BURST):
                call()
            samples[name].append((time.perf_counter() - start) / _BURST)
    for name, times in samples.items():
        print(f"{name:32}{statistics.median(times) * 1e6:6.1f} us")


if __name__ == "__main__":
    main()
