"""Inputs of the kinds that other libraries have got wrong, with the right values."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

from harness import compiled, planned

CASES = tomllib.loads(Path(__file__).with_name("cases.toml").read_text())["case"]


def array(entry, dtype):
    if isinstance(entry, dict):
        return np.full(entry["shape"], entry["fill"], dtype)
    return np.array(entry, dtype)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["about"])
def test_case(case, target):
    signature = planned(case["spec"]).plan.signature
    inputs = [array(case["inputs"][tensor.name], tensor.dtype.numpy) for tensor in signature.inputs]
    kernel = compiled(case["spec"], target)
    if "raises" in case:
        with pytest.raises({"IndexError": IndexError}[case["raises"]]):
            kernel(*inputs)
        return
    got = kernel(*inputs)
    wanted = [case[key] for key in ("want", "want_indices") if key in case]
    for result, want, tensor in zip(
        got if len(wanted) > 1 else [got], wanted, signature.outputs, strict=True
    ):
        want = array(want, tensor.dtype.numpy)
        if tensor.dtype.is_float:
            np.testing.assert_allclose(result, want, rtol=1e-6, strict=True)
        else:
            np.testing.assert_array_equal(result, want, strict=True)
