"""What many tests share."""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

from opsmith import planner
from opsmith.api.compiling import load_plan, rendered
from opsmith.api.targets import Target, every_target
from opsmith.devices import cuda, opencl
from opsmith.devices.emulator.driver import emulator_driver
from opsmith.errors import UnsupportedError
from opsmith.support import import_stub
from opsmith.validate.checking import check_kernel
from opsmith.validate.options import Options

ROOT = Path(__file__).parent.parent
EFFORT = float(os.environ.get("EFFORT", 1))
for _lavapipe in Path(sys.prefix).glob("lavapipe/share/vulkan/icd.d/*.json"):  # from `make test`
    os.environ.setdefault("VK_ICD_FILENAMES", str(_lavapipe))
os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())  # or Vulkan complains on stderr

# test_other_hosts.py runs the conformance tests again with this set.
THROUGH = os.environ.get("THROUGH")
_ONLY_CUDA = THROUGH in ("pycuda", "cuda-bindings") or (cuda.has_gpu() and not opencl.devices())
TARGETS = [item for item in every_target("cuda" if _ONLY_CUDA else None) if not item.reason_to_skip]
NATIVE = Target("native", "cpu")
WEBGPU = Target("webgpu", "gpu")
TARGETS += [NATIVE] * (not _ONLY_CUDA)
if WEBGPU.runner.is_installed() and not (_ONLY_CUDA or THROUGH or WEBGPU.reason_to_skip):
    TARGETS.insert(1, WEBGPU)  # the first and the last of a schedule often stand for it
if _ONLY := os.environ.get("ONLY_BACKEND"):  # for a run with another compiler or runtime
    TARGETS = [item for item in TARGETS if item.backend == _ONLY]
EMULATOR = Target("cuda-emulator", "gpu")


def lacks_the_types(reason):
    """Any other refusal by WebGPU is a fault."""
    return bool(re.search("WebGPU cannot serve .*(float64|64-bit|32 bits)|has no others", reason))


def wgsl(spec):
    """None if WebGPU lacks the spec's types."""
    try:
        return rendered(WEBGPU.fitted(planned(spec)).plan, WEBGPU)[2]
    except UnsupportedError as error:
        assert lacks_the_types(str(error)), error
        return None


def targets_for(spec):
    return [target for target in TARGETS if target != WEBGPU or wgsl(spec)]


def load(plan, target):
    if not THROUGH:
        return load_plan(plan, target)
    import hosts

    return hosts.load(plan, target, THROUGH)


def drawn(make_spec, choices, each=1):
    """Random specs, some for every choice. SEED draws others, and EFFORT more."""
    numbers = range(max(round(each * EFFORT), 1))
    seeds = [(x, f"{x}-{os.environ.get('SEED', 0)}.{n}") for x in choices for n in numbers]
    return [
        pytest.param(make_spec(random.Random(seed), x), id=seed, marks=pytest.mark.drawn)
        for x, seed in seeds
    ]


@cache
def _compiled(text, target):
    return load(target.fitted(planned(json.loads(text))).plan, target)


def compiled(spec, target):
    return _compiled(json.dumps(spec), target)


def through_ptx(spec):
    name, stub, source = rendered(planned(spec).plan, EMULATOR)
    return import_stub(name, stub).load(emulator_driver("ptx", is_lazy=True), source)


def planned(spec):
    (item,) = planner.load(spec).kernels
    return item


def assert_conforms(spec, seed=0, cases_per_variant=2):
    """On every target: all is run, all agrees with the reference, and NVRTC has no complaint."""
    options = Options(seed, cases_per_variant, long_sum=2**18)
    runs = [(targets_for(spec), options)]
    if THROUGH:
        import hosts

        runs = hosts.through_c(spec, TARGETS, options)
    results = [x for run in runs for x in check_kernel(planned(spec), *run, lambda *step: None)]
    for result in results * (not THROUGH):  # C has no way to force a variant
        result.insist_on_coverage()
    failures = [f"{x.target}: {x.failure}" for x in results if x.status == "failed"]
    assert not failures, failures
    assert not [warning for result in results for warning in result.warnings]
    return results


def run_cli(*arguments, **environment):
    command = [sys.executable, "-m", "opsmith", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **environment}
    )


def write_spec(folder, *kernels, **top):
    path = folder / "spec.json"
    path.write_text(json.dumps({"format": 1, **top, "kernel": list(kernels)}))
    return path


def forced(spec, variant, target):
    tuned = {target.schedule: planner.Tuned({planner.PREFER + variant: 1}, "a test")}
    return load(planner.replan(target.fitted(planned(spec)), tuned).plan, target)
