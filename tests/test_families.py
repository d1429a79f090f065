"""A kernel of each family, with several functions, for the checks that cannot afford every form.

test_other_hosts.py runs these through the C stubs too.
"""

import pytest

from harness import assert_conforms
from opsmith.ops import FAMILY_OF
from opsmith.validate import validate

KERNELS = [
    {"op": "gather", "shape": ["rows", "width"], "dtype": "b2", "index_width": "auto"},
    {"op": "scatter", "shape": ["rows", 8], "reduction": "add", "dtype": "bfloat16"},
    {"op": "segment_reduce", "shape": ["rows", 16], "reduction": "sum", "indexed": True},
    {"op": "reduce", "reduction": "sum", "rank": 2, "axes": [1]},
    {"op": "col2im", "rank": 3, "kernel_shape": 3, "dtype": "float16"},
    {"op": "max_pool", "shape": ["n", 2, "w"], "kernel_shape": 3, "indices": "plane"},
    {"op": "conv", "shape": ["n", 3, "w"], "weights_shape": [4, 3, 3]},
    {"op": "resize_grad", "shape": ["n", 2, "w"], "scales": 1.7, "mode": "cubic"},
    {"op": "grid_sample", "shape": ["n", 2, "h", "w"], "padding_mode": "reflection"},
    {"op": "segment_softmax", "shape": ["rows", 4]},
]
SPECS = [{"dtype": "float32", "index_width": 32} | keys for keys in KERNELS]


def test_no_family_is_left_out():
    assert {FAMILY_OF[x["op"]].package for x in SPECS} == {x.package for x in FAMILY_OF.values()}


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec["op"])
def test_it_conforms(spec):
    assert_conforms(spec)


def test_nvidias_own_output_is_right_and_still_only_emulated():
    spec = {"kernel": [keys | {"name": keys["op"]} for keys in SPECS]}
    results = validate(spec, "cuda-emulator", checkers=["PTX"], strict=True)
    verdicts = [(x.checker, x.level, x.failure) for x in results]
    assert verdicts == [("PTX", "emulated", None)] * len(SPECS)
