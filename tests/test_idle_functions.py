"""Each function of each family is made to return at once, in turn, and `validate` must notice."""

import pytest

import opsmith
from harness import TARGETS, planned
from opsmith.backends import DIALECTS
from opsmith.emit.source import render_source
from opsmith.ops import FAMILY_OF
from opsmith.validate import validate
from opsmith.validate.checking import check_kernel
from opsmith.validate.coverage import functions_in
from opsmith.validate.options import Options
from planting import plant

F32 = {"name": "k", "dtype": "float32", "index_width": 32}
QUICK = [
    {"op": "segment_reduce", "shape": ["rows", 16], "reduction": "sum", "indexed": True},
    {"op": "gather", "rank": 2},
    {"op": "reduce", "reduction": "sum", "rank": 2, "axes": [1]},
    {"op": "col2im", "rank": 3, "kernel_shape": 3},
    {"op": "max_pool_grad", "rank": 3, "kernel_shape": 3},
    {"op": "conv", "rank": 3, "weights_shape": ["m", "d1", 3]},
]
SLOW = [
    {"op": "segment_reduce_grad", "rank": 1, "reduction": "sum", "deterministic": True},
    {"op": "gather_elements", "rank": 3, "axis": 2},
    {"op": "scatter", "rank": 2, "reduction": "mean", "deterministic": True},
    {"op": "scatter_elements", "rank": 2, "reduction": "max", "include_self": False},
    {"op": "gather_grad", "rank": 2, "dtype": "float16"},
    {"op": "reduce", "reduction": "var", "rank": 3, "axes": [1]},
    {"op": "im2col", "rank": 3, "kernel_shape": 3},
    {"op": "avg_pool", "rank": 3, "kernel_shape": "k", "layout": "nhwc"},
    {"op": "avg_pool_grad", "rank": 3, "kernel_shape": "k", "strides": "s", "layout": "nhwc"},
    {"op": "conv", "rank": 4, "weights_shape": ["m", "c", "h", "w"], "group": "groups"},
]


def mutants():
    for keys in QUICK + SLOW:
        plan = planned(F32 | keys).plan
        for target in TARGETS:
            text = render_source(plan, DIALECTS[target.dialect], [target.schedule]).text
            # OpenCL shares its kernels with the others, which compile them sooner.
            is_slow = keys in SLOW or target.backend == "opencl"
            for symbol in functions_in(text, "k_"):
                name, marks = (
                    f"{keys['op']}-{target.dialect}-{symbol}",
                    [pytest.mark.slow] * is_slow,
                )
                yield pytest.param(F32 | keys, target, symbol, id=name, marks=marks)


def test_no_family_is_left_out():
    assert {FAMILY_OF[keys["op"]].package for keys in QUICK} == {
        x.package for x in FAMILY_OF.values()
    }


@pytest.mark.parametrize(("spec", "where", "symbol"), list(mutants()))
def test_an_idle_function_is_caught(spec, where, symbol, tmp_path):
    opsmith.generate(spec, tmp_path, where.dialect)
    source = tmp_path / where.dialect / f"k.{DIALECTS[where.dialect].extension}"
    plant(source, rf"(void {symbol}\([^{{]*\{{)", r"\1\n    if (sizeof(int)) { return; }")
    if spec.get("deterministic"):
        # The next kernel indexes with scratch that was never written, which may end the process.
        results = validate(spec, where.backend, where.schedule, tree=tmp_path)
        result = next(item for item in results if item.kernel == "k")
    else:
        (result,) = check_kernel(planned(spec), [where], Options(tree=tmp_path), lambda *_: None)
    assert (result.failure or "").startswith("variant"), result
