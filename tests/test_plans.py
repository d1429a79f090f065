"""Each common key shows in the source and in `explain`."""

import numpy as np
import pytest

import opsmith
from harness import compiled, planned
from opsmith.backends import DIALECTS
from opsmith.emit.source import render_source
from opsmith.ops import FAMILY_OF, protocols

BAKED = {
    "op": "gather_elements",
    "shape": [5, 6, 7, 1, 9],
    "indices_shape": [5, 6, 3, 1, 9],
    "axis": 2,
    "dtype": "float32",
}
FORMS = [("opencl", "cpu"), ("opencl", "gpu"), ("cuda", "gpu")]


def source(spec, dialect, schedule):
    return render_source(planned(spec).plan, DIALECTS[dialect], [schedule]).text


def widths(spec):
    return {variant.width for item in planned(spec).plan.schedules for variant in item.variants} - {
        0
    }


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("change", [{"coalesce": False}, {"index_width": 64}, {"thread_work": 3}])
def test_a_key_shows(change, form):
    assert source(BAKED | change, *form) != source(BAKED, *form)
    assert opsmith.explain(BAKED | change) != opsmith.explain(BAKED)


def test_merged_dims_are_explained():
    assert "outer [30] x positions [3] x inner [9]" in opsmith.explain(BAKED)
    groups = {"coalesce": [[0], [1], [2], [3, 4]]}
    assert "outer [5, 6] x positions [3] x inner [9]" in opsmith.explain(BAKED | groups)


@pytest.mark.parametrize("form", FORMS)
def test_types_of_one_size_share_their_kernels(form):
    bodies = {
        source(BAKED | {"dtype": dtype}, *form).partition("\n\n")[2]
        for dtype in ("b4", "int32", "float32")
    }
    assert len(bodies) == 1


def test_width_follows_elements_of_any_tensor_and_not_bytes():
    def gather(rows):
        return {"op": "gather", "shape": [rows, 1024], "indices_shape": [2], "dtype": "float64"}

    assert widths(gather(2**21 - 1)) == {32}
    assert widths(gather(2**21 + 1)) == {64}
    assert widths(gather(2) | {"views": {"data": [2**31, 1]}}) == {64}
    assert widths(gather("rows")) == {32, 64}


def test_the_stub_picks_the_width_and_refuses_a_forced_32(target):
    spec = {"op": "gather", "rank": 2, "dtype": "b1"}
    small, large = [(2**20, 2047), (4,)], [(2**20, 2049), (4,)]
    assert compiled(spec, target).plan(small).variant.endswith("i32")
    assert compiled(spec, target).plan(large).variant.endswith("i64")
    with pytest.raises(ValueError, match=r"below 2\^31"):
        compiled(spec | {"index_width": 32}, target).plan(large)


def test_the_stub_merges_only_where_it_may(target):
    kernel = compiled({"op": "gather_elements", "rank": 3, "axis": 2, "dtype": "b4"}, target)
    assert "general" not in kernel.plan([(2, 3, 4), (1, 3, 9)]).variant
    assert "general" in kernel.plan([(2, 3, 4), (2, 2, 9)]).variant


def test_names_in_a_spec_cannot_collide_with_ours(target):
    spec = {
        "op": "gather_grad",
        "shape": ["self", "call"],
        "indices_shape": ["max"],
        "dtype": "float32",
    }
    got = compiled(spec, target)(np.ones((2, 1), np.float32), np.array([1, 1]), self=2)
    assert got.tolist() == [[0], [2]]


@pytest.mark.parametrize("op", FAMILY_OF)
def test_each_family_fills_the_protocols(op):
    family = FAMILY_OF[op]
    assert isinstance(family.oracle, protocols.Oracle)
    assert isinstance(family.peers, protocols.Peers)
    assert isinstance(family.from_onnx, protocols.Translator)
