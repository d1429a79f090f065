"""These need a CUDA driver. With no GPU, test_other_hosts.py runs them on the stand-in."""

import pytest

from opsmith.devices import cuda


@pytest.fixture(autouse=True)
def _a_driver():
    if not cuda.has_gpu():
        pytest.skip("there is no CUDA driver")
