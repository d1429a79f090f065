"""Measures what a warm Python call adds to the bare launch, on the default OpenCL device."""

import statistics
import time
from collections.abc import Callable

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

import opsmith


def main() -> None:
    spec = {"op": "gather_elements", "rank": 2, "axis": 1, "dtype": "float32"}
    kernel = opsmith.compile(spec, backend="opencl")
    queue = kernel.queue
    data = cl_array.to_device(queue, np.ones((4, 8), np.float32))
    indices = cl_array.to_device(queue, np.zeros((4, 2), np.int64))
    out = kernel(data, indices)
    source = "__kernel void touch(__global int *a, __global int *b, __global int *c) { *c = 0; }"
    touch = cl.Program(queue.context, source).build().touch
    touch.set_args(data.data, indices.data, out.data)
    calls: dict[str, Callable[[], object]] = {
        "bare launch": lambda: cl.enqueue_nd_range_kernel(queue, touch, (1,), (1,)),
        "out=, check=False": lambda: kernel(data, indices, out=out, check=False),
        "out=": lambda: kernel(data, indices, out=out),
        "no keywords": lambda: kernel(data, indices),
    }
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(3000):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            queue.finish()
            samples[name].append(time.perf_counter() - start)
    bare = statistics.median(samples["bare launch"])
    for name, times in samples.items():
        median = statistics.median(times)
        print(f"{name:20}{median * 1e6:6.1f} us with the wait, {(median - bare) * 1e6:+6.1f}")


if __name__ == "__main__":
    main()
