"""Random choices of the keys that every op shares."""

from contextlib import suppress

from opsmith.dtypes import DTYPES
from opsmith.errors import BadKeyError
from opsmith.ops import FAMILY_OF
from opsmith.ops.formulas.reader import read_formula, variables

FLOATS = [name for name, dtype in DTYPES.items() if dtype.is_float]
INTEGERS = [name for name, dtype in DTYPES.items() if dtype.is_integer]
SIZE_CLASSES = ["b1", "b2", "b4", "b8"]
POST_OPS = [
    *({"kind": kind} for kind in ("relu", "sigmoid", "tanh", "gelu", "silu", "hard_swish")),
    {"kind": "leaky_relu", "alpha": 0.2},
    {"kind": "map", "value": "x * tanh(x) if x < 2 else floor(x)"},
    {"kind": "clip", "min": -0.5, "max": 1},
    {"kind": "linear", "alpha": -2, "beta": 0.25},
    *(
        {"kind": kind, "operand": operand}
        for kind in ("add", "mul", "min", "max")
        for operand in ("channel", "full")
    ),
]


def extents(rng, rank, budget=6000):
    """Baked extents, some of them long, and now and then an empty one."""
    shape = []
    for _ in range(rank):
        choices = [n for n in (1, 1, 2, 3, 4, 5, 8, 17, 32, 40, 130, 700, 5000) if n <= budget]
        shape.append(rng.choice(choices))
        budget //= shape[-1]
    rng.shuffle(shape)
    if shape and rng.random() < 0.04:
        shape[rng.randrange(rank)] = 0
    return shape


def partly_named(rng, shape, prefix, share):
    return [f"{prefix}{dim}" if rng.random() < share else n for dim, n in enumerate(shape)]


def strides_of(rng, shape):
    """A view: permuted, padded and broadcast dims."""
    strides, step = [0] * len(shape), rng.choice([1, 1, 2])
    for dim in (
        rng.sample(range(len(shape)), len(shape))
        if rng.random() < 0.5
        else reversed(range(len(shape)))
    ):
        if rng.random() < 0.8:
            strides[dim], step = step, step * max(shape[dim], 1) + rng.choice([0, 0, 3])
    return strides


def common_keys(rng, op):
    knobs = [knob for item in FAMILY_OF[op].schedulers.values() for knob in item.knobs]
    keys = {
        "op": op,
        "index_width": rng.choice(["auto", 32, 32, 64]),
        "coalesce": rng.random() < 0.8,
        "deterministic": rng.random() < 0.4,
        "knobs": {knob.name: rng.choice(knob.choices) for knob in knobs if rng.random() < 0.3},
    }
    return keys | ({"thread_work": rng.choice([1, 2, 3, 8])} if rng.random() < 0.5 else {})


def window(rng, ranks=(1, 2, 2, 3)):
    """Spatial extents, and keys for a window that fits them."""
    count = rng.choice(ranks)
    keys = {
        "kernel_shape": [
            rng.choice([1, 2, 2, 3, 3, 4, *[5, 20][: 3 - count]]) for _ in range(count)
        ],
        "strides": [rng.choice([1, 1, 2, 2, 3]) for _ in range(count)],
        "dilations": [rng.choice([1, 1, 1, 2, 3]) for _ in range(count)],
        "pads": [rng.choice([0, 0, 1, 1, 2, 4]) for _ in range(2 * count)],
    }
    if rng.random() < 0.4:
        keys |= {
            "pads": [0],
            "auto_pad": rng.choice(["notset", "valid", "same_upper", "same_lower"]),
        }
    spans = zip(keys["kernel_shape"], keys["dilations"], strict=True)
    spatial = [(taps - 1) * dilation + rng.choice([1, 2, 5]) for taps, dilation in spans]
    spatial[-1] += rng.choice([0, 7, 16, 45, 130, 5000 // count**5])
    for key in ("kernel_shape", "strides", "dilations", "pads"):
        if rng.random() < 0.15 and len(keys[key]) >= count and "auto_pad" not in keys:
            keys[key] = partly_named(rng, keys[key], key[0] * 2, 0.7)
    return spatial, keys


def expression(rng, names, is_float, depth=3):
    """One that every float type takes, or every integer type."""
    while True:
        text = any_expression(rng, names, is_float, depth)
        with suppress(BadKeyError):  # such as x < 100 * 7, which a byte cannot hold
            for dtype in () if is_float else ("int8", "uint8"):
                read_formula("map", text, variables(*names), DTYPES[dtype])
            return text


def any_expression(rng, names, is_float, depth, more_numbers=()):
    def inner():
        return f"({any_expression(rng, names, is_float, depth - 1, more_numbers)})"

    def order():
        return rng.choice(["<", "<=", ">", ">=", "==", "!="])

    if depth == 0 or rng.random() < 0.1:
        numbers = ["0", "1", "2", "7", "inf", *(["0.5", "-1.25", "1e-3"] if is_float else ["100"])]
        return rng.choice(names if rng.random() < 0.7 else [*numbers, *more_numbers])
    functions = ["abs", "floor", "round", "isnan", "-" if is_float else "-+", "not "]
    functions += ["sqrt", "exp", "log", "tanh", "erf", "sigmoid"] * is_float
    signs = ["+", "-", "*", "+", "-", "*", "/", "//", "%", "**", "and", "or"]
    signs += [*"&|^"] * (not is_float)
    forms = [
        *[lambda: f"{inner()} {rng.choice(signs)} {inner()}"] * 5,
        *[lambda: f"{rng.choice(functions)}{inner()}"] * 3,
        lambda: f"{inner()} ** {rng.choice([0, 1, 2, 3, 5])}",
        lambda: f"{rng.choice(['min', 'max'])}({inner()}, {inner()}{rng.choice(['', ', 3'])})",
        lambda: f"{inner()} {order()} {inner()}",
        lambda: f"{inner()} {order()} {inner()} {order()} {inner()}",
        lambda: f"({inner()} {order()} 1) {rng.choice('&|^')} ({inner()} {order()} 0)",
        lambda: f"{inner()} if {inner()} else {inner()}",
    ]
    return rng.choice(forms)()
