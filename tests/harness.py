"""What many tests share."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import hypothesis

import opsmith
from opsmith import planner
from opsmith.api.targets import every_target
from opsmith.devices import cuda
from opsmith.emit.dialect import CUDA
from opsmith.emit.source import render_source
from opsmith.validate.checking import Options, check_kernel

ROOT = Path(__file__).parent.parent
TARGETS = every_target(None)


def examples(count):
    """Hypothesis settings. `make test-all` sets EFFORT to try more."""
    return hypothesis.settings(max_examples=int(count * float(os.environ.get("EFFORT", 1))))


@cache
def _compiled(text, target):
    return opsmith.compile(json.loads(text), target.backend, target.schedule)


def compiled(spec, target):
    return _compiled(json.dumps(spec), target)


def planned(spec):
    (item,) = planner.load(spec).kernels
    return item


def assert_conforms(spec, seed=0, cases_per_variant=2):
    """On every target, against the reference and each other; and NVRTC has no complaint."""
    item = planned(spec)
    results = check_kernel(item, TARGETS, Options(seed, cases_per_variant), lambda *step: None)
    failures = [f"{result.target}: {result.failure}" for result in results if not result.passed]
    assert not failures, failures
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
