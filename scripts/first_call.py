"""Measures a process's first call after its imports. Run it twice, to fill the cache."""

import time

import numpy as np

import opsmith

start = time.perf_counter()
kernel = opsmith.compile(
    {"op": "reduce", "reduction": "sum", "rank": 2, "axes": [0], "dtype": "float32"}
)
kernel(np.ones((64, 64), np.float32))
print(f"{time.perf_counter() - start:.2f} s")
