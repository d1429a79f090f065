"""An expression means what it does in Python, or is refused."""

import ast
import math
import random

import numpy as np
import pytest

import opsmith
import strategies
from harness import EFFORT, NATIVE, compiled, planned
from opsmith.dtypes import DTYPES
from opsmith.ops.formulas.evaluating import Bounded, distance, evaluate
from opsmith.ops.reduce.oracle import reference

ROWS = {"op": "reduce", "shape": [2, 3], "axes": [1], "keepdims": False}
EACH = {"op": "reduce", "shape": [400], "axes": [], "reduction": "max"}
FUNCTIONS = {"floor": math.floor, "isnan": math.isnan}
REDUCTIONS = {
    "sum": sum,
    "min": min,
    "max": max,
    "l1": lambda terms: sum(map(abs, terms)),
    "mean": lambda terms: truncated(sum(terms), len(terms)),
    "argmin": lambda terms: terms.index(min(terms)),
}


def truncated(a, b):
    return a // b if a * b >= 0 else -(-a // b)


def by_python(text, least, greatest, **values):
    """Raises OverflowError where an integer is outside the limits, since ours would wrap."""

    def checked(value):
        low, high = (-(2**53), 2**53) if isinstance(value, float) else (least, greatest)
        if not low <= value <= high:
            raise OverflowError
        return value

    def divide(a, b):
        return a / b if isinstance(a + b, float) else truncated(a, b)

    def power(a, b):
        if b > 64 or (b < 0 and isinstance(a + b, int)):
            raise OverflowError
        return a**b

    class Checked(ast.NodeTransformer):
        def visit_BinOp(self, node):
            node = self.generic_visit(node)
            if own := {ast.Div: "divide", ast.Pow: "power"}.get(type(node.op)):
                node = ast.Call(ast.Name(own, ast.Load()), [node.left, node.right], [])
            return ast.Call(ast.Name("checked", ast.Load()), [node], [])

        def visit_Call(self, node):
            return ast.Call(ast.Name("checked", ast.Load()), [self.generic_visit(node)], [])

        visit_UnaryOp = visit_Call

    tree = ast.fix_missing_locations(Checked().visit(ast.parse(text, mode="eval")))
    own = {"checked": checked, "divide": divide, "power": power}
    return eval(compile(tree, "", "eval"), FUNCTIONS | own | values)


def limits_of(dtype, out_dtype):
    """Between which no integer may wrap."""
    wider = max(dtype, out_dtype, key=lambda each: (each.size, each.kind != "bool"))
    if dtype.size == out_dtype.size < 8 or (dtype.kind == "int" and wider == out_dtype):
        greatest = min(max(dtype.greatest, out_dtype.greatest), 2**63 - 1)
        return min(dtype.least, out_dtype.least), greatest
    return wider.least, wider.greatest


def drawn_case(rng):
    """Keys, two rows of inputs, and Python's results; or None where it has none that fits."""
    dtype = DTYPES[rng.choice([*strategies.INTEGERS, "bool"])]
    out_dtype = DTYPES[rng.choice(strategies.INTEGERS)]
    text, finish = (
        strategies.any_expression(rng, names, False, depth, ["-3", "2.0", "-1.0", "4e0"])
        for names, depth in ((["x", "y"], rng.randint(1, 3)), (["r"], rng.randint(0, 1)))
    )
    how, limits = rng.choice(list(REDUCTIONS)), limits_of(dtype, out_dtype)
    keys = {"dtype": dtype.name, "out_dtype": out_dtype.name, "operands": "y", "reduction": how}
    keys |= {"map": text, "finish": finish}
    if "inf" in text + finish:
        return None
    choices = [0, 1, 2, 3, 7, -1, -3, -8, 100, dtype.least, dtype.greatest]
    choices = [n for n in choices if dtype.least <= n <= dtype.greatest]
    if "." in text + finish or "e0" in text + finish:  # or Python would round them
        choices = [n for n in choices if abs(n) < 2**53]
    x, y = ([rng.choices(choices, k=3) for _ in range(2)] for _ in "xy")
    try:
        rows = [
            [by_python(text, *limits, x=a, y=b) for a, b in zip(*pair, strict=True)]
            for pair in zip(x, y, strict=True)
        ]
        results = [REDUCTIONS[how](terms) for terms in rows]
        on_the_way = [*rows[0], *rows[1], *results, *map(sum, rows)]
        results = [r if r % 1 else int(r) for r in results]
        want = [by_python(finish, *limits, r=r) for r in results]
    except (ArithmeticError, TypeError):
        return None
    if not all(limits[0] <= n <= limits[1] for n in on_the_way):
        return None
    if not all(out_dtype.least <= n <= out_dtype.greatest for n in want):
        return None
    return ROWS | keys, [np.array(n, dtype.numpy) for n in (x, y)], want


def test_drawn_integer_expressions_give_pythons_answer_or_are_refused():
    """Through the reference, to which other tests hold the kernels."""
    rng, compared = random.Random(0), 0
    for spec, inputs, want in filter(None, (drawn_case(rng) for _ in range(int(1000 * EFFORT)))):
        try:
            keys = planned(spec).keys
        except opsmith.SpecError as error:
            assert "at column" in str(error)
            continue
        (got,) = reference(keys, inputs, {}).outputs
        assert got.values.tolist() == want, (spec, inputs)
        compared += 1
    assert compared > 300 * EFFORT


def test_signed_bytes_keep_their_sign_on_the_way_to_an_unsigned_result(target):
    keys = {"dtype": "int8", "out_dtype": "uint8", "map": "abs(x) - (x < 0) + x // 100 % 2"}
    x = np.arange(400).astype(np.int8)
    want = [abs(n) - (n < 0) + n // 100 % 2 for n in x.tolist()]
    assert compiled(EACH | keys, target)(x).tolist() == want


@pytest.mark.parametrize(
    ("dtype", "out_dtype", "keys", "row", "want"),
    [
        ("int8", "uint32", {"reduction": "l1"}, [-3, 2, -128], 133),
        ("int16", "uint64", {"reduction": "mean"}, [-3, 2, 10], 3),
        ("int64", "uint64", {"map": "abs(x)"}, [-3, 2, -(2**63)], 2**63),
        ("int32", "uint64", {"map": "x * x * 3"}, [-3, 2, -(2**31)], 3 * 2**62),
        ("uint8", "int8", {"map": "x - 128"}, [0, 255, 130], 127),
        ("uint8", "uint8", {"map": "abs(x - 128.0)"}, [100, 140, 128], 28),
        (
            "int8",
            "uint16",
            {"reduction": None, "combine": "a if a * 1.0 * a > b * b else b", "identity": 0},
            [-20, 100, 3],
            100,
        ),
    ],
)
def test_values_that_one_type_cannot_hold(dtype, out_dtype, keys, row, want):
    spec = ROWS | {"reduction": "max", "dtype": dtype, "out_dtype": out_dtype} | keys
    assert compiled(spec, NATIVE)(np.array([row, row[::-1]], dtype)).tolist() == [want] * 2


@pytest.mark.parametrize(
    ("dtype", "text"),
    [
        *(("int32", text) for text in ("x * 2.0", "x + 1e3", "x ** 2.0", "x > 1.0", "x / -1.0")),
        *(("int32", text) for text in ("(x * 6.0 + 4) / 2", "floor(x / 2.0)", "(-1.0) ** x")),
        *(("int32", text) for text in ("round(x * 3.0) / 2", "x % 4.0", "x < 2 ** 31 - 1")),
        *(("uint8", text) for text in ("2.0 ** x", "x & 2 ** 8 - 1", "x * 99.0 > 300")),
    ],
)
def test_floats_that_make_no_fraction_are_taken(dtype, text):
    formula = planned(EACH | {"map": text, "dtype": dtype}).keys.recipe.map
    x = np.arange(-5 * (dtype == "int32"), 6).astype(dtype)
    want = [by_python(text, -math.inf, math.inf, x=n) for n in x.tolist()]
    assert evaluate(formula, Bounded.exactly(x)).value.tolist() == want


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"map": "x / 2.0"}, 'column 5, 2.0 is a float.*out_dtype = "float32".*write 2'),
        ({"map": "max(x, 1e0) / 2"}, "column 8, 1.0 is a float"),
        ({"map": "x * 2.0 / 4"}, "column 5, 2.0 is a float"),
        ({"finish": "1.0 * r / n"}, "'finish': at column 1, 1.0 is a float"),
        ({"reduction": "argmax", "dtype": "float32", "finish": "r / 2.0"}, "int64 cannot hold"),
        ({"reduction": None, "combine": "(a + b) / 2.0", "identity": 0}, "'combine'.*column 11"),
        ({"reduction": None, "combine": "a + b", "identity": "1 / 2.0"}, "'identity'.*column 5"),
        ({"map": "x ** -1"}, "column 6, a negative power is a fraction.*out_dtype"),
        ({"map": "2.0 ** x"}, "column 1, a power of floats may be a fraction"),
        ({"map": "x & 1.0"}, "column 5, & takes no float: write an integer"),
        ({"map": "x < 2 ** 31"}, "column 5, 2147483648 does not fit int32.*wider"),
        ({"map": "x > 0 - 1", "dtype": "uint8"}, "column 5, -1 does not fit uint8.*signed"),
        ({"map": "abs(x - 1.0)", "dtype": "uint64"}, "column 9, this float.*negative"),
        ({"map": "x + 9 ** 9 ** 9"}, "column 5, this number is far too large"),
        ({"map": "(" * 32 + "x" + " + 1)" * 32}, "32 levels"),
    ],
)
def test_what_would_differ_is_refused(keys, message):
    with pytest.raises(opsmith.SpecError, match=message):
        planned(ROWS | {"reduction": "sum", "dtype": "int32"} | keys)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint64"])
def test_floor_division_and_modulo_are_numpys(dtype, target):
    if "float" in dtype:
        sizes = np.array([0, 0.1, 0.3, 1, 2, 5.5, 1e-20, 1e30, np.inf, np.nan], dtype)
    else:
        greatest = np.iinfo(dtype).max
        sizes = np.array([0, 1, 2, 3, 4, 7, 100, greatest - 1, greatest, greatest], dtype)
        sizes[-1:] += 1  # the least
    a, b = (each.ravel() for each in np.meshgrid(*[np.append(sizes, -sizes)] * 2))
    spec = EACH | {"map": "x // y if c else x % y", "operands": ["y", "c"], "dtype": dtype}
    for c, function in enumerate([np.mod, np.floor_divide]):
        inputs = a, b, np.full_like(a, c)
        with np.errstate(all="ignore"):
            got, want = compiled(spec, target)(*inputs), function(a, b)
        value, error = evaluate(planned(spec).keys.recipe.map, *map(Bounded.exactly, inputs))
        assert (distance(got, value) <= error).all()
        is_small = ~(np.abs(want) > 1e5)  # a GPU may round a long quotient otherwise
        np.testing.assert_array_equal(got[is_small], want[is_small])


def test_the_bound_allows_for_a_jump_only_near_one():
    formula = planned(EACH | {"map": "x * 0.1 % 1 + x * 0.1 // 1", "dtype": "f32"}).keys.recipe.map
    near, far = evaluate(formula, Bounded.exactly(np.float32([10, 15]))).error
    assert near >= 1 and far < 1e-5


def flat(first, links):
    return first + links * ((1000 - len(first)) // len(links))


FLAT = [
    flat("x", "+x"),
    flat("x", "-x*x"),
    flat("x", "*x"),
    flat("x", "*x//x%7"),
    flat("x", " and x"),
    flat("0", "<=x"),
    flat("(x>1)", "^(x>2)"),
    flat("(x>1)", "&(x>0)"),
    flat("min(x", ",x")[:-2] + ")",
]


@pytest.mark.parametrize("text", FLAT, ids=lambda text: text[:12])
@pytest.mark.parametrize("dtype", ["int8", "float64"])
def test_a_flat_run_is_not_nested(text, dtype):
    import torch

    from opsmith.ops.formulas.in_torch import formula_of

    spec, x = EACH | {"map": text, "dtype": dtype}, np.array([1], dtype)
    formula, want = planned(spec).keys.recipe.map, np.array(eval(text, {"x": 1})).astype(dtype)
    assert evaluate(formula, Bounded.exactly(x)).value == want
    assert formula_of(formula, torch.tensor(x)).item() == want


def test_a_flat_run_compiles(target):
    text = flat("x" + "*x//3%9" * 4, "^x")  # in C, each ^ would add a bracket
    x = np.arange(400).astype(np.int8) % 11
    want = [eval(text, {"x": n}) for n in x.tolist()]
    assert compiled(EACH | {"map": text, "dtype": "int8"}, target)(x).tolist() == want
