"""The cpu schedule cuts a problem alike on every machine, and finely enough for a large one."""

import numpy as np
import pytest

from harness import NATIVE, ROOT, compiled
from opsmith import planner
from opsmith.ops.launching import CORES
from opsmith.plan.expr import evaluate, symbols
from opsmith.plan.model import IN_PLACE, UNITS

LARGE = ("", "-conv", "-sparse", "-transposed", "-expressions")
SMALL = {"bias_grad_small"}  # half a million elements, which take less than waking 64 threads


def cpu_variants(name):
    for item in planner.load(ROOT / f"specs/{name}.toml").kernels:
        (schedule,) = (x for x in NATIVE.fitted(item).plan.schedules if x.name == "cpu")
        yield item.plan.name, schedule.variants


def test_no_plan_asks_for_the_number_of_cores():
    for name, variants in cpu_variants("stock"):
        sizes = [x.guard for x in variants] + [y.count for x in variants for y in x.scratch]
        sizes += [launch.groups for x in variants for launch in x.launches]
        assert not any(UNITS in symbols(size) for size in sizes), name


@pytest.mark.parametrize("suffix", LARGE)
def test_a_large_benchmark_row_has_a_work_item_for_every_core(suffix):
    for name, variants in cpu_variants(f"workloads{suffix}"):
        chosen = next(variant for variant in variants if variant.guard)
        items = max(evaluate(x.groups, {IN_PLACE.name: False}) for x in chosen.launches)
        assert items >= CORES or name in SMALL, name


@pytest.mark.parametrize(
    ("spec", "shapes"),
    [
        ({"op": "reduce", "reduction": "sum", "rank": 1}, [(2**22,)]),
        ({"op": "reduce", "reduction": "var", "rank": 2, "axes": [0]}, [(2**16, 64)]),
        ({"op": "scatter", "reduction": "add", "rank": 1}, [(5,), (2**20,), (2**20,)]),
    ],
    ids=["sum", "var", "scatter"],
)
def test_cores_and_threads_change_no_bits(spec, shapes):
    rng, kernel = np.random.default_rng(0), compiled(spec | {"dtype": "float32"}, NATIVE)
    inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
    inputs[1:2] = [rng.integers(0, 5, shape) for shape in shapes[1:2]]
    own, results = kernel.units, set()
    for units, threads in ((1, 1), (1000, 1), (own, 2)):
        kernel.pretend(units=units)
        results.add(kernel(*inputs, threads=threads).tobytes())
    assert len(results) == 1
