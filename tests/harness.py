"""What many tests share."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import hypothesis

import hosts
from opsmith import planner
from opsmith.api.compiling import load_plan
from opsmith.api.targets import every_target
from opsmith.devices import cuda
from opsmith.emit.dialect import CUDA
from opsmith.emit.source import render_source
from opsmith.validate.checking import check_kernel
from opsmith.validate.options import Options

ROOT = Path(__file__).parent.parent
EFFORT = float(os.environ.get("EFFORT", 1))

# test_other_hosts.py runs the conformance tests again with this set.
THROUGH = os.environ.get("THROUGH")
TARGETS = every_target("cuda" if THROUGH in ("pycuda", "cuda-bindings") else None)


def load(plan, target):
    return hosts.load(plan, target, THROUGH) if THROUGH else load_plan(plan, target)


def examples(count):
    """Hypothesis settings. `make test-all` sets EFFORT to try more."""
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
    failures = [f"{result.target}: {result.failure}" for result in results if not result.passed]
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
