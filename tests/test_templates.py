"""The templates stay kernels, and plans suit any profile."""

import re

import pytest

from harness import ROOT, TARGETS, load, planned
from opsmith import planner
from opsmith.backends import DIALECTS
from opsmith.emit import limits
from opsmith.emit.source import render_source
from opsmith.errors import SpecError
from opsmith.ops.family import Profile
from opsmith.validate import cases
from opsmith.validate.calls import check_call
from opsmith.validate.checking import check_kernel
from opsmith.validate.options import Options

KERNELS = "".join(path.read_text() for path in ROOT.glob("templates/kernels/*/*.mako"))
F32 = {"dtype": "float32", "index_width": 32}
VECTORISED = [
    {"op": "reduce", "reduction": "argmax", "shape": [33, 5], "axes": [1]},
    {"op": "reduce", "reduction": "var", "shape": [70, 300], "axes": [0], "dtype": "float16"},
    {"op": "reduce", "reduction": "log_sum_exp", "shape": [3, 1100], "axes": [1]},
    {"op": "col2im", "shape": [1, 2, 9, 70], "kernel_shape": 3, "strides": 2, "pads": 1},
    {"op": "im2col", "shape": [1, 2, 70], "kernel_shape": 3, "strides": 2, "dtype": "b1"},
    {"op": "max_pool", "shape": [1, 2, 5, 70], "kernel_shape": 3, "strides": 2, "indices": "flat"},
    {
        "op": "lp_pool_grad",
        "shape": [1, 5, 19],
        "kernel_shape": 2,
        "layout": "nhwc",
        "p": 3,
        "dtype": "float64",
    },
    {
        "op": "conv",
        "shape": [1, 3, 9, 70],
        "weights_shape": [5, 3, 3, 3],
        "strides": 2,
        "dtype": "float64",
    },
]


def test_a_kernels_template_imports_nothing_and_defines_no_python():
    assert not re.findall(r"\b(?:import|lambda|class) |context\[|<%!", KERNELS)


def test_little_of_the_templates_is_python():
    blocks = re.findall(r"<%\s.*?%>", KERNELS, re.DOTALL)
    assert sum(block.count("\n") + 1 for block in blocks) < 0.02 * KERNELS.count("\n")


@pytest.mark.opencl_cpu
@pytest.mark.parametrize("vector_bytes", [16, 64])
@pytest.mark.parametrize("spec", VECTORISED, ids=lambda spec: spec.get("reduction", spec["op"]))
def test_other_vector_widths(spec, vector_bytes):
    (item,) = planner.load(F32 | spec, Profile(vector_bytes=vector_bytes)).kernels
    (result,) = check_kernel(item, TARGETS[:1], Options(cases_per_variant=3), lambda *step: None)
    assert result.passed, result.failure
    assert item.plan != planned(F32 | spec).plan


@pytest.mark.parametrize(
    "spec",
    [
        {"op": "scatter_elements", "shape": [9, 5], "indices_shape": [3, 5], "reduction": "add"},
        {"op": "gather_grad", "shape": [9, 4], "indices_shape": [2]},
        {"op": "gather_elements", "shape": [90, 4], "indices_shape": [2, 4]},
        {"op": "reduce", "reduction": "sum", "shape": [9, 20], "axes": [1]},
        {"op": "avg_pool", "shape": [1, 1, 3, 9], "kernel_shape": 2},
        {"op": "max_pool", "shape": [1, 2, 3, 70], "kernel_shape": [2, 37], "pads": [0, 18]},
        {"op": "col2im", "shape": [1, 1, 3, 9], "kernel_shape": 2},
    ],
    ids=lambda spec: spec["op"],
)
def test_a_variant_that_is_not_preferred_is_still_right(spec, target):
    item, case = planned(F32 | spec), cases.Case({})
    inputs = cases.make_inputs(item, case)
    reference = item.family.oracle.reference(item.keys, inputs, {})
    (schedule,) = (x for x in item.plan.schedules if x.name == target.schedule)
    for variant in planner.rivals(item, schedule):
        tuned = {target.schedule: planner.Tuned({planner.PREFER + variant.name: 1}, "a test")}
        kernel = load(planner.replan(item, tuned).plan, target)
        assert kernel.plan([x.shape for x in inputs]).variant == f"{variant.name}_i32"
        check_call(item, kernel, case, inputs, reference)


@pytest.mark.parametrize("spec", VECTORISED, ids=lambda spec: spec.get("reduction", spec["op"]))
@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_a_variant_owns_every_knob_that_changes_it(spec, name):
    def texts(item):
        source = render_source(item.plan, DIALECTS["opencl"], [name])
        return [entry.text for (schedule, _), entry in source.entries.items() if schedule == name]

    item = planned(F32 | spec)
    (schedule,) = (x for x in item.plan.schedules if x.name == name)
    owned, usual = {knob for variant in schedule.variants for knob in variant.knobs}, texts(item)
    for knob in (x for x in item.family.schedulers[name].knobs if x.name not in owned):
        assert texts(planned(F32 | spec | {"knobs": {knob.name: knob.choices[0]}})) == usual, knob


def test_a_plan_that_would_overrun_the_c_stubs_arrays_is_refused(monkeypatch):
    source = render_source(planned(F32 | {"op": "gather", "rank": 2}).plan, DIALECTS["cuda"])
    limits.check_limits(source)
    monkeypatch.setitem(limits._limits(), "SIZES", 1)
    with pytest.raises(SpecError, match="sizes, but a C stub holds only 1"):
        limits.check_limits(source)
