import gc
import importlib.util
import os

import pytest

from harness import TARGETS, WEBGPU, lacks_the_types
from opsmith.devices import opencl

os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # or PyTorch's idle threads starve other tests

if importlib.util.find_spec("hypothesis"):  # which a bare GPU host may lack
    import hypothesis

    hypothesis.settings.register_profile(
        "seeded",
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        # Each example compiles kernels, so shrinking takes minutes: ask for it when you need it.
        phases=list(hypothesis.Phase) if os.environ.get("SHRINK") else [hypothesis.Phase.generate],
    )
    hypothesis.settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("opencl_cpu") and str(TARGETS[0]) != "opencl cpu":
        pytest.skip("no OpenCL device is a CPU")
    if item.get_closest_marker("pocl") and "Portable" not in opencl.label(opencl.find_device()):
        pytest.skip("the OpenCL device is not PoCL's")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Skips WebGPU's turn at a test where the types, or the adapter's size limit, rule it out."""
    try:
        return (yield)
    except ValueError as error:
        given = item.callspec.params.values() if hasattr(item, "callspec") else ()
        is_ruled_out = lacks_the_types(str(error)) or "maxStorageBufferBindingSize" in str(error)
        if is_ruled_out and any(value is WEBGPU for value in given):
            pytest.skip(str(error))
        raise


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all of PyTorch's and ONNX's samples


@pytest.fixture(params=TARGETS, ids=str)
def target(request):
    return request.param


@pytest.fixture
def at_any_size():
    """`enabled()` takes even the calls that are far too small to pay."""
    from opsmith.torch.overrides.rules import take_everything

    take_everything(True)
    yield
    take_everything(False)
