"""The C and Python stubs choose the same variant, sizes and arguments."""

import ctypes
import importlib
import math
import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hosts
from harness import ROOT
from opsmith import planner
from opsmith.devices import host_compiler
from opsmith.ops.oracle import Chance
from opsmith.validate import c_stubs, cases

STOCK = {item.plan.name: item for item in planner.load(ROOT / "specs/stock.toml").kernels}
OVERFLOW = "6"


def compiled_c(path):
    return hosts.compile_c(f'#include "{path}"', *host_compiler.include_flags("opencl"))


@cache
def stubs(name):
    sys.path.append(str(ROOT))
    library = compiled_c(ROOT / f"generated/opencl/{name}.c")
    return importlib.import_module(f"generated.opencl.{name}"), ctypes.c_int.in_dll(
        library, f"{name}_cl"
    )


@cache
def probe():
    function = compiled_c(ROOT / "tests/c/probe.c").probe
    function.restype = ctypes.c_char_p
    return function


def printed(call):
    shapes = [str(list(shape)) for shape in call.output_shapes]
    lines = [["0", call.variant, call.workspace_bytes, *shapes]]
    for launch in call.launches:
        buffers = [f"{place.slot}+{place.offset}" for place in launch.buffers]
        lines.append(
            [
                launch.function.symbol,
                launch.groups,
                launch.function.group_size,
                *buffers,
                *launch.sizes,
            ]
        )
    return "\n".join(" ".join(map(str, line)) for line in lines)


@pytest.mark.parametrize("name", STOCK)
@settings(max_examples=150)
@given(st.integers(0, 2**32), st.sampled_from(["cpu", "gpu"]), st.integers(1, 200), st.booleans())
def test_plans_agree(name, seed, schedule, units, in_place):
    item, (module, op), rng = STOCK[name], stubs(name), np.random.default_rng(seed)
    signature = item.plan.signature

    def extent():
        return int(2 ** rng.uniform(-0.2, rng.choice([3, 10, 24])))

    sizes = {value: extent() for value in signature.names}
    item.family.oracle.propose(item.keys, sizes, (), Chance(rng, extent))
    try:
        shapes = [cases.shape_of(tensor, sizes) for tensor in signature.inputs]
    except ZeroDivisionError:
        return
    if rng.random() < 0.1 and "axes" not in sizes:  # C has axes as a mask, which cannot follow
        shapes[-1] = tuple(n + 1 for n in shapes[-1])[: rng.integers(1, 6)]
    if any(abs(n) >= 2**62 for shape in shapes for n in shape):
        return
    values, in_place = cases.keywords(item.plan, sizes), in_place and signature.replaces_input
    views = [tensor.view and cases.view_of(tensor, sizes) for tensor in signature.inputs]
    views = [view and (*view, *[0] * 12) for view in views]
    inputs = (c_stubs.Tensor * len(shapes))(*map(c_stubs.c_tensor, shapes, views))
    options = c_stubs.CreateOptions(1 if schedule == "cpu" else 2, units)
    c_values = c_stubs.c_values(item.plan, values, len(shapes[0]))
    in_c = probe()(ctypes.byref(op), ctypes.byref(options), in_place, inputs, c_values).decode()

    runtime = importlib.import_module("generated.opencl._opsmith_plan")
    call = runtime.Call(module.SIGNATURE, shapes, views, values, schedule, units, in_place)
    try:
        module.plan(call)
    except ValueError:
        assert not in_c.startswith("0")
        return
    if in_c == OVERFLOW:
        every = [*shapes, *call.output_shapes]
        assert max(math.prod(max(n, 1) for n in shape) for shape in every) > 2**50
    else:
        assert in_c == printed(call)
