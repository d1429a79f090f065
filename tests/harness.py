"""What many tests share."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from opsmith import planner
from opsmith.api.compiling import load_plan
from opsmith.api.targets import every_target
from opsmith.devices import cuda, opencl
from opsmith.emit.dialect import CUDA
from opsmith.emit.source import render_source
from opsmith.validate.checking import check_kernel
from opsmith.validate.options import Options

ROOT = Path(__file__).parent.parent
EFFORT = float(os.environ.get("EFFORT", 1))

# test_other_hosts.py runs the conformance tests again with this set.
THROUGH = os.environ.get("THROUGH")
_ONLY_CUDA = THROUGH in ("pycuda", "cuda-bindings") or (cuda.has_gpu() and not opencl.devices())
TARGETS = [item for item in every_target("cuda" if _ONLY_CUDA else None) if not item.reason_to_skip]


def load(plan, target):
    if not THROUGH:
        return load_plan(plan, target)
    import hosts

    return hosts.load(plan, target, THROUGH)


def examples(count):
    """Hypothesis settings. `make test-all` sets EFFORT to try more."""
    import hypothesis

    return hypothesis.settings(max_examples=round(count * EFFORT))


def sampled(items, step):
    """Under ASan each kernel takes seconds to compile, so all run only in `make test-all`."""
    return items[::step] if EFFORT < 1 else items


@cache
def _compiled(text, target):
    return load(planned(json.loads(text)).plan, target)


def compiled(spec, target):
    return _compiled(json.dumps(spec), target)


def planned(spec):
    (item,) = planner.load(spec).kernels
    return item


def assert_conforms(spec, seed=0, cases_per_variant=2):
    """On every target, against the reference and each other; and NVRTC has no complaint."""
    item = planned(spec)
    results = check_kernel(
        item, TARGETS, Options(seed, cases_per_variant, load), lambda *step: None
    )
    failures = [
        f"{result.target}: {result.failure}" for result in results if result.status == "failed"
    ]
    assert not failures, failures
    if not THROUGH:
        warnings = cuda.compile_cubin(render_source(item.plan, CUDA).text, "k", 75).warnings
        assert not warnings, warnings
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
