import numpy as np
import pytest

from opsmith.devices.emulator.driver import emulator_driver


def run(body, groups=2, group_size=64):
    driver, out = emulator_driver(), np.zeros(groups * group_size, np.int32)
    source = f'extern "C" __global__ void k(int *out) {{ out += blockIdx.x * blockDim.x; {body} }}'
    function = driver.function(driver.load(source, "k"), "k", "P")
    driver.launch(function, groups, group_size, [out.ctypes.data], 0)
    return out.tolist()


def test_a_barrier_waits_for_the_whole_block():
    body = "__shared__ int s[64]; s[threadIdx.x] = threadIdx.x; __syncthreads();"
    assert run(body + "out[threadIdx.x] = s[63 - threadIdx.x];") == list(range(63, -1, -1)) * 2


def test_a_shuffle_stays_within_its_warp():
    body = "int v = threadIdx.x; for (int n = 16; n; n /= 2) v += __shfl_xor_sync(~0u, v, n);"
    assert run(body + "out[threadIdx.x] = v;", groups=1) == [496] * 32 + [1520] * 32


@pytest.mark.parametrize(
    ("body", "group_size", "message"),
    [
        ("if (threadIdx.x) __syncthreads();", 64, "never reach"),
        ("*out = __shfl_xor_sync(0xffu, 1, 1);", 32, "mask"),
        ("", 2048, "limit"),
    ],
)
def test_what_a_gpu_would_not_run_is_refused(body, group_size, message):
    with pytest.raises(RuntimeError, match=message):
        run(body, group_size=group_size)
