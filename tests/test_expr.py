import contextlib
import ctypes
import operator

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import hosts
from opsmith.emit.host_c import c_scope
from opsmith.plan import expr
from opsmith.plan.printing import Printer
from opsmith.support import support

NAMES = "abc"
BUILDERS = [
    operator.add,
    operator.sub,
    operator.mul,
    operator.floordiv,
    operator.mod,
    operator.lt,
    operator.ge,
    expr.ceil_div,
    expr.minimum,
    expr.maximum,
    expr.equal,
    lambda a, b: expr.all_of(a > 0, b > 0),
    lambda a, b: expr.any_of(a > 2, expr.all_of(b > 0, expr.negate(a < b))),
    lambda a, b: expr.select(a < b, a, b * 2),
    lambda a, b: expr.apply("reciprocal", a) + expr.apply("ceil_log2", b),
]
trees = st.recursive(
    st.sampled_from(NAMES) | st.integers(-3, 9),
    lambda tree: st.tuples(st.sampled_from(BUILDERS), tree, tree),
    max_leaves=10,
)
values = st.fixed_dictionaries({name: st.integers(-20, 50) for name in NAMES})
SYMBOLS = {name: expr.Symbol(name) for name in NAMES}


def build(tree, leaves):
    if isinstance(tree, tuple):
        return tree[0](build(tree[1], leaves), build(tree[2], leaves))
    return leaves.get(tree, tree)


def worked_out(tree, known):
    try:
        return build(tree, known)
    except ZeroDivisionError:
        assume(False)


@settings(max_examples=500)
@given(trees, values)
def test_folding_evaluating_and_python_agree(tree, known):
    want, value = worked_out(tree, known), build(tree, SYMBOLS)
    assert expr.evaluate(value, known) == want
    assert eval(Printer()(value), vars(support("sizes")), known) == want


@settings(max_examples=3)
@given(st.lists(trees, min_size=60, max_size=60), st.lists(values, min_size=10, max_size=10))
def test_c_agrees_with_the_evaluator(forest, samples):
    bodies, kept = [], []
    for tree in forest:
        with contextlib.suppress(ZeroDivisionError):
            value = build(tree, SYMBOLS)
            kept.append(tree)
            bodies.append(f"*results++ = {c_scope()(value)};")
    function = hosts.compile_c(
        '#include "opsmith_sizes.h"\n'
        "int f(int64_t a, int64_t b, int64_t c, int64_t *results) {"
        "struct { int overflowed; } call[1] = {{0}};"
        f"{' '.join(bodies)} return call->overflowed; }}",
        "-w",
    ).f
    for known in samples:
        results = (ctypes.c_int64 * len(kept))()
        assert function(*(ctypes.c_int64(known[name]) for name in NAMES), results) == 0
        for tree, got in zip(kept, results, strict=True):
            with contextlib.suppress(ZeroDivisionError):
                assert got == build(tree, known)


@given(st.integers(1, 2**31 - 1), st.integers(0, 2**31 - 1))
def test_multiply_and_shift_divides_exactly(divisor, n):
    magic, shift = expr.apply("reciprocal", divisor), (divisor - 1).bit_length()
    for dividend in (n, 2**31 - 1, n // divisor * divisor, max(n // divisor * divisor - 1, 0)):
        assert ((dividend * (magic % 2**32) >> 32) + dividend) >> shift == dividend // divisor


def test_a_run_time_condition_cannot_steer_python():
    with pytest.raises(TypeError):
        bool(SYMBOLS["a"] < 3)
