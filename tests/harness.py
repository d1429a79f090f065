"""What many tests share."""

import json
import os
import random
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from opsmith import planner
from opsmith.api.compiling import load_plan
from opsmith.api.targets import Target, every_target
from opsmith.devices import cuda, opencl
from opsmith.validate.checking import check_kernel
from opsmith.validate.options import Options

ROOT = Path(__file__).parent.parent
EFFORT = float(os.environ.get("EFFORT", 1))

# test_other_hosts.py runs the conformance tests again with this set.
THROUGH = os.environ.get("THROUGH")
_ONLY_CUDA = THROUGH in ("pycuda", "cuda-bindings") or (cuda.has_gpu() and not opencl.devices())
TARGETS = [item for item in every_target("cuda" if _ONLY_CUDA else None) if not item.reason_to_skip]
NATIVE = Target("native", "cpu")
if os.environ.get("ONLY_NATIVE"):  # for a run with another compiler
    TARGETS = [NATIVE]
elif not _ONLY_CUDA:
    TARGETS.append(NATIVE)


def load(plan, target):
    if not THROUGH:
        return load_plan(plan, target)
    import hosts

    return hosts.load(plan, target, THROUGH)


def examples(count):
    """Hypothesis settings. `make test-all` sets EFFORT to try more."""
    import hypothesis

    return hypothesis.settings(max_examples=round(count * EFFORT))


def drawn(make_spec, choices, each=1):
    """Random specs, some for every choice. SEED draws others, and EFFORT more."""
    numbers = range(max(round(each * EFFORT), 1))
    seeds = [(x, f"{x}-{os.environ.get('SEED', 0)}.{n}") for x in choices for n in numbers]
    return [pytest.param(make_spec(random.Random(seed), x), id=seed) for x, seed in seeds]


def sampled(items, step):
    """Under ASan each kernel takes seconds to compile, so all run only in `make test-all`."""
    return items[::step] if EFFORT < 1 else items


@cache
def _compiled(text, target):
    return load(target.fitted(planned(json.loads(text))).plan, target)


def compiled(spec, target):
    return _compiled(json.dumps(spec), target)


def planned(spec):
    (item,) = planner.load(spec).kernels
    return item


def assert_conforms(spec, seed=0, cases_per_variant=2, long_sum=2**18):
    """On every target: all is run, all agrees with the reference, and NVRTC has no complaint."""
    options = Options(seed, cases_per_variant, long_sum=long_sum)
    runs = [(TARGETS, options)]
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
