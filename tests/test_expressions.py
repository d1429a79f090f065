"""Users' own maps, combines and finishes."""

import ast
import math
import random

import numpy as np
import pytest

import opsmith
import strategies
from harness import EFFORT, assert_conforms, compiled, drawn, planned
from opsmith.ops.formulas.evaluating import Bounded, evaluate
from opsmith.validate import validate
from strategies import FLOATS, INTEGERS

ROWS = {"op": "reduce", "rank": 2, "axes": [1], "keepdims": False, "index_width": 32}
EACH = {"op": "reduce", "shape": [333], "axes": [], "reduction": "max"}
COMBINES = [("a + b - a * b", 0), ("max(a, b)", "-inf"), ("a if a < b else b", "inf"), ("a + b", 0)]
WHOLE_COMBINES = [("a ^ b", 0), ("a | b", 0), ("a * b", 1), ("a + b + a * b", 0), *COMBINES]


def random_spec(rng, dtype):
    spec = {"op": "reduce", "dtype": dtype, "index_width": rng.choice([32, 64])}
    if dtype == "bool" or rng.random() < 0.4:
        spec["out_dtype"] = rng.choice(["float16", "float32", "float64", "int8", "uint32", "int64"])
    is_float = "float" in dtype + spec.get("out_dtype", "")
    names = ["x", *rng.sample(["mask", "y"], rng.randint(0, 2))]
    spec |= {"map": strategies.expression(rng, names, is_float), "operands": names[1:]}
    reductions = ["sum", "mean", "prod", "min", "max", "argmax", "l1", "sum_square"]
    reductions += ["l2", "var", "std", "log_sum_exp"] * is_float
    if rng.random() < 0.3:
        spec["combine"], spec["identity"] = rng.choice(COMBINES if is_float else WHOLE_COMBINES)
    else:
        spec["reduction"] = rng.choice(reductions)
    if rng.random() < 0.5 and spec.get("reduction") != "argmax":
        spec["finish"] = strategies.expression(rng, ["r", "r", "n"], is_float, 2)
    shape = [int(max(n, 1)) for n in strategies.extents(rng, rng.randint(1, 3), 30000)]
    if rng.random() < 0.3:
        spec["views"] = {rng.choice(names): strategies.strides_of(rng, shape)}
    axes = [dim for dim in range(len(shape)) if rng.random() < 0.5]
    return spec | {"shape": shape, "axes": axes}


@pytest.mark.parametrize("spec", drawn(random_spec, [*FLOATS, *FLOATS, *INTEGERS, "bool"][1:]))
def test_random_reductions_conform(spec):
    assert_conforms(spec)


@pytest.mark.parametrize("text", ["x ** 2", "0 < x < 1", "isnan(x)"])
def test_an_expression_may_use_what_is_loaded_twice(text):
    assert_conforms(ROWS | {"reduction": "sum", "map": text, "dtype": "float32"})


def test_a_limit_inside_a_chain_of_comparisons_draws_no_warning():
    assert_conforms(EACH | {"map": "x >= 0 >= 7", "dtype": "uint32"})


def random_map(rng, dtype):
    parts = (strategies.expression(rng, ["x", "y"], "float" in dtype, 4) for _ in range(4))
    choice = "({}) if which == 0 else ({}) if which == 1 else ({}) if which == 2 else ({})"
    text = choice.format(*(part if len(part) < 230 else "x" for part in parts))
    return EACH | {"map": text, "operands": ["y", "which"], "dtype": dtype}


class Wrapped(int):
    """An int8 under Python's own operators."""

    def __new__(cls, value):
        return super().__new__(cls, (int(value) + 128) % 256 - 128)

    def __truediv__(self, other):
        return Wrapped(int(self) / int(other) if other else 0)

    def __floordiv__(self, other):
        return Wrapped(int(self) // int(other) if other else 0)

    def __mod__(self, other):
        return Wrapped(int(self) % int(other) if other else 0)

    def __pow__(self, other):
        return Wrapped(int(self) ** int(other) if self or other >= 0 else 0)


for _name in ("add", "sub", "mul", "and", "or", "xor", "neg", "abs"):
    _method = getattr(int, f"__{_name}__")
    setattr(Wrapped, f"__{_name}__", lambda *given, method=_method: Wrapped(method(*given)))


def by_python(text, number, **values):
    """With every intermediate turned back into the type."""

    class Typed(ast.NodeTransformer):
        def visit(self, node):
            node = self.generic_visit(node)
            is_function = isinstance(node, ast.Name) and node.id not in (*values, "inf")
            if not isinstance(node, ast.expr) or is_function:
                return node
            return ast.Call(ast.Name("number", ast.Load()), [node], [])

    tree = ast.fix_missing_locations(Typed().visit(ast.parse(text, mode="eval")))
    names = vars(math) | {"number": number, "sigmoid": lambda x: 1 / (1 + math.exp(-x))}
    names |= {"inf": 127} if number is Wrapped else {}
    return eval(compile(tree, "", "eval"), names | values)


@pytest.mark.parametrize(("dtype", "number"), [("float64", float), ("int8", Wrapped)])
def test_the_reference_means_what_python_does(dtype, number):
    rng, compared = random.Random(0), 0
    for _ in range(600):
        text = strategies.expression(rng, ["x", "y"], dtype == "float64")
        if dtype == "float64" and "inf" in text:
            continue
        formula = planned(EACH | {"map": text, "operands": "y", "dtype": dtype}).keys.recipe.map
        x, y = (number(rng.choice([0, 1, 2, -3, 5.5, 120])) for _ in "xy")
        try:
            want = by_python(text, number, x=x, y=y)
        except (ArithmeticError, ValueError, TypeError):
            continue
        got, error = evaluate(formula, *(Bounded.exactly(np.array(n, dtype)) for n in (x, y)))
        assert abs(got - want) <= 2 * error, (text, x, y)
        compared += bool(error <= 1e-9 * (1 + abs(want)))
    assert compared > 300


@pytest.mark.parametrize("spec", drawn(random_map, ["float32", "float64", *INTEGERS]))
def test_random_maps_agree_with_numpy(spec, target):
    item, rng = planned(spec), np.random.default_rng(0)
    x, y = (rng.choice([0, 1, 2, 3, 100, -1, -7, 0.3, -2.5, 1e4], 333) for _ in "xy")
    if "int" in spec["dtype"]:
        x, y = x.astype(int), y.astype(int) * rng.choice([1, 2**55 + 12345], 333)
    inputs = [array.astype(spec["dtype"]) for array in (x, y, np.arange(333) % 4)]
    want, error = evaluate(item.keys.recipe.map, *map(Bounded.exactly, inputs))
    got = compiled(spec, target)(*inputs)
    with np.errstate(all="ignore"):
        is_close = (got == want) | (np.isnan(got) & np.isnan(want)) | np.isinf(error)
        assert (is_close | (np.abs(got - want) <= error) & (error > 0)).all()


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "erf", "sigmoid", "round"])
def test_functions_are_accurate_everywhere(name, target):
    spec = EACH | {"shape": [2**16], "map": f"{name}(x)", "dtype": "float32"}
    bits = np.arange(2**15, dtype=np.uint32) * 131071
    x = np.append(bits.view(np.float32), np.linspace(-6, 6, 2**15, dtype=np.float32))
    x[np.abs(x) < 2e-38], x[:4] = 0, [np.inf, -np.inf, np.nan, 2.5]
    with np.errstate(all="ignore"):
        want, error = evaluate(planned(spec).keys.recipe.map, Bounded.exactly(x))
        got, rounded = compiled(spec, target)(x), want.astype(np.float32)
        is_same = (got == rounded) | (np.isnan(got) & np.isnan(want))
        assert (is_same | (np.abs(got - want) <= np.nan_to_num(error, posinf=0))).all()


BYTES = np.array([[200, 100, 255] * 700, [0, 1, 0] * 700], np.uint8)
REALS = np.array([[-3.5, np.nan, 2.0], [1e30, -1e30, 0.5]], np.float32)


@pytest.mark.parametrize(
    ("keys", "x", "want"),
    [
        ({"reduction": "sum", "out_dtype": "int64"}, BYTES, [388500, 700]),
        ({"reduction": "max", "map": "x + 100"}, BYTES, [200, 101]),
        ({"reduction": "mean", "out_dtype": "float32", "finish": "r * 3"}, BYTES, [555, 1]),
        ({"reduction": "sum", "out_dtype": "int32", "finish": "r / n"}, BYTES, [185, 0]),
        ({"reduction": "min", "map": "x ** 1 / 2"}, np.int32([[-6, 4], [5, 9]]), [-3, 2]),
        ({"combine": "a & b", "identity": 255}, BYTES, [64, 0]),
        ({"reduction": "min", "map": "x > 0", "out_dtype": "bool"}, BYTES, [True, False]),
        ({"reduction": "sum", "out_dtype": "int16"}, BYTES > 0, [2100, 700]),
        ({"reduction": "sum", "map": "0 if isnan(x) else x > 0"}, REALS, [1, 2]),
        ({"reduction": "max", "map": "abs(x)", "out_dtype": "int8"}, REALS, [0, 127]),
        ({"reduction": "argmin", "map": "abs(x)", "out_dtype": "int32"}, REALS, [1, 2]),
        ({"reduction": "sum", "map": 2, "finish": "r + n"}, REALS, [9, 9]),
        ({"combine": "a * b", "identity": 1, "finish": "r - n"}, REALS[:, :0], [1, 1]),
    ],
)
def test_known_values(keys, x, want, target):
    got = compiled(ROWS | {"dtype": x.dtype.name} | keys, target)(x)
    assert (got.tolist(), got.dtype) == (want, keys.get("out_dtype", x.dtype))


@pytest.mark.parametrize(
    "keys",
    [
        {"rank": 3, "axes": [1], "combine": "a + b - a * b", "identity": 0, "finish": "r / n"},
        {"max_rank": 3, "axes": "axes", "reduction": "max", "out_dtype": "float16"},
        {"rank": 2, "axes": [1], "reduction": "std", "views": {"Mask": [0, 1]}},
    ],
    ids=["combine", "any rank", "a view"],
)
def test_every_variant_takes_expressions(keys):
    own = {"map": "abs(x) * Mask", "operands": ["Mask"], "dtype": "float32", "index_width": 32}
    assert_conforms({"op": "reduce"} | own | keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"map": "x + mask"}, r"kernel 'k': key 'map': at column 5, 'mask' is not known"),
        ({"map": "x +* 2"}, "'map': at column 4, invalid syntax"),
        ({"map": "(x) << 2"}, "at column 5, this operator"),
        ({"map": "x ^ 2"}, r"at column 3, \^ takes integers.*write \*\*"),
        ({"map": "1 + sqr(x)"}, "at column 5, 'sqr' is no function: did you mean 'sqrt'"),
        ({"map": "max(x)"}, "two values or more"),
        ({"map": "__import__('os').system('true')"}, "at column 1, this is not offered"),
        ({"map": "x # */ evil"}, "at column 3, '#'"),
        ({"map": "x \N{MULTIPLICATION SIGN} 2"}, "at column 3"),
        ({"map": "-" * 32 + "x"}, "32 levels"),
        ({"map": "x" + " " * 1000}, "1,000"),
        ({"map": ""}, "'map'"),
        ({"map": ["x"]}, "'map'"),
        ({"map": "sqrt(x)", "dtype": "int32"}, "takes floats.*out_dtype"),
        ({"map": "x * 0.5", "dtype": "int32"}, "at column 5, 0.5 is no int32"),
        ({"map": "x > -1", "dtype": "uint8"}, "-1 does not fit uint8"),
        ({"finish": "r / x"}, "'finish': at column 5"),
        ({"combine": "a + b", "identity": 0}, "'combine'.*conflicts"),
        ({"combine": "a + b", "reduction": None}, "'identity'.*missing"),
        ({"combine": "a + b", "reduction": None, "identity": "a"}, "'identity': at column 1"),
        ({"identity": 0}, "only combine"),
        ({"reduction": None}, "'reduction'.*missing"),
        ({"operands": ["y"]}, "only map"),
        ({"map": "x", "operands": ["y", "Y"]}, "'Y' is taken"),
        ({"map": "x", "operands": ["y"], "views": {"z": [1, 1]}}, "one of x, y"),
        ({"out_dtype": "b4"}, "size class"),
        ({"map": "x", "dtype": "b4"}, "size class"),
    ],
)
def test_faults_are_named_and_placed(keys, message):
    with pytest.raises(opsmith.SpecError, match=message):
        planned(ROWS | {"name": "k", "reduction": "sum", "dtype": "float32"} | keys)


def test_no_text_of_the_users_reaches_the_source(tmp_path):
    text = "\n  0x1_F * secret\t+\n  x\n"
    spec = ROWS | {"map": text, "operands": "secret", "reduction": "sum", "dtype": "int32"}
    opsmith.generate(spec, tmp_path)
    sources = "".join(path.read_text() for path in tmp_path.glob("*/reduce.*"))
    assert "31u * " in sources
    assert "secret" not in sources and "0x1_F" not in sources


@pytest.mark.drawn
def test_fuzzed_text_compiles_or_is_refused(target):
    rng, taken = random.Random(1), []
    pieces = [
        *"x()+-*/<>=,.&|^~%@[]{}'\"\\:; 01ej_\0\n",
        "**",
        " if ",
        " else ",
        " not ",
        "max(",
        "9" * 400,
    ]
    for number in range(round(1700 * max(EFFORT, 1))):  # fewer leave too few that are taken
        dtype = ["float32", "int16", "uint32"][number % 3]
        text = strategies.expression(rng, ["x"], dtype == "float32", 2)
        for _ in range(rng.randint(1, 2)):
            at = rng.randint(0, len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.randint(0, 1) :]
        try:
            planned(EACH | {"map": text, "dtype": dtype})
            taken.append((dtype, " ".join(text.split())))
        except opsmith.SpecError as error:
            assert "'map'" in str(error)
    assert len(taken) > 60
    for dtype in {dtype for dtype, _ in taken}:
        some = [f"({text})" for own, text in taken if own == dtype and len(text) < 45][:20]
        kernel = compiled(EACH | {"map": f"max({', '.join(some)})", "dtype": dtype}, target)
        assert kernel(np.ones(333, dtype)).shape == (333,)


@pytest.mark.parametrize(
    ("combine", "identity", "message"),
    [
        ("a - b", 0, "not commutative"),
        ("(a + b) / 2", 0, "not associative"),
        ("a * b", 0, "identity is not neutral: 0 with"),
        ("max(a, b)", 0, "identity is not neutral: 0 with -"),
    ],
)
def test_validate_names_a_broken_law(combine, identity, message):
    (result,) = validate(
        ROWS | {"combine": combine, "identity": identity, "dtype": "f32"}, "native"
    )
    assert message in result.failure


def test_a_law_need_only_hold_for_what_the_map_gives():
    own = {"map": "abs(x)", "combine": "sqrt(a * a + b * b)", "identity": 0, "dtype": "float32"}
    assert_conforms(EACH | {"reduction": None, "axes": [0]} | own)


@pytest.mark.parametrize("step", strategies.POST_OPS[:10], ids=lambda step: step["kind"])
def test_post_ops_agree_with_pytorch(step, target):
    import torch

    from opsmith.ops.formulas.in_torch import post_ops_in_torch

    spec = {"op": "conv", "shape": [1, 1, 99], "weights_shape": [1, 1, 1], "post_ops": [step]}
    x = np.linspace(-7, 7, 99, dtype=np.float32).reshape(1, 1, 99)
    got = compiled(spec | {"dtype": "float32"}, target)(x, np.ones((1, 1, 1), np.float32))
    theirs = post_ops_in_torch(planned(spec | {"dtype": "float32"}).keys.post_ops)
    np.testing.assert_allclose(got, theirs(torch.tensor(x).double(), ()), rtol=2e-6, atol=1e-6)
