"""Tidying never changes what a template means: random C gives the same results before and after."""

import ctypes
import os
import random

import numpy as np
import pytest

from harness import EFFORT
from opsmith.support import support
from test_language import printed

CELLS = 8
FUNCTIONS = """\
int bump(int *cell)
{
    return ++*cell;
}

int peek(const int *cell)
{
    return *cell;
}
"""
# `counts` holds the inputs and the results, and then how many turns all loops have taken.
PRELUDE = f"""\
#include <algorithm>
#include <cstdint>
#define INLINE inline
#define WIDTH 5
using std::min, std::max;
const int width = WIDTH;
{FUNCTIONS}
"""
STOP = f"if (++counts[{CELLS}] > 99) {{ return; }}"


class Drawing:
    """Writes C that is defined for any inputs, and is full of what the passes look for."""

    def __init__(self, rng):
        self.pick, self.chance = rng.choice, rng.random
        self.places = [f"counts[{n}]" for n in range(2)]  # that may be written
        self.constants = ["WIDTH"]
        self.tests = []  # to be used again
        self.names = 0

    def name(self):
        self.names += 1
        return f"v{self.names}"

    def number(self):
        return str(self.pick([-1, 0, 0, 1, 1, 2, 4]))

    def value(self, depth=2):
        """With no effect."""
        if depth == 0 or self.chance() < 0.3:
            place = self.pick(self.places)
            return self.pick([self.number(), place, place, self.constants[-1], f"peek(&{place})"])
        a, b = self.value(depth - 1), self.value(depth - 1)
        by = self.pick([1, 2, -2])
        forms = [f"{a} + {b}", f"{a} - {b}", f"{a} * {b}", f"{a} + {b} - {a}", f"-({a})"]
        forms += [f"{a} / {by}", f"{a} % {by}", f"min({a}, {b})", f"max({a}, {a} + 1)"]
        return f"({self.pick([*forms, f'{a} < {b} ? {a} : {b}', f'{a} & {b}'])})"

    def test(self, depth=2):
        """Its effects are in an order that C fixes."""
        if self.tests and self.chance() < 0.35:
            return self.pick(self.tests[-2:])
        if depth and self.chance() < 0.5:
            a, b = self.test(depth - 1), self.test(depth - 1)
            return f"({self.pick([f'{a} && {b}', f'{a} || {b}', f'!{a}', f'{a} && {b} && {a}'])})"
        place, sign = self.pick(self.places), self.pick(["<", "<=", ">", ">=", "==", "!="])
        effect = self.pick([f"bump(&{place})", f"{place}--", f"(bump(&{place}) > 0 ? 1 : 1)"])
        left, right = (effect, self.number()) if self.chance() < 0.3 else map(self.value, (1, 1))
        self.tests.append(f"({left} {sign} {right})")
        return self.tests[-1]

    def block(self, depth, in_loop=False):
        outer = self.places[:], self.constants[:], self.tests[:]
        statements = [self.statement(depth, in_loop) for _ in range(self.pick([1, 2, 3]))]
        self.places, self.constants, self.tests = outer
        return " ".join(statements)

    def statement(self, depth, in_loop):
        kinds = [self.declaration, self.assignment, self.assignment, self.wide_product]
        if in_loop and self.chance() < 0.1:
            return f"if ({self.test()}) {{ {self.pick(['break', 'continue'])}; }}"
        if depth == 0 or self.chance() < 0.5:
            return self.pick(kinds)()
        if self.chance() < 0.5:
            return self.loop(depth)
        test, yes, no = self.test(), self.block(depth - 1, in_loop), self.block(0, in_loop)
        return f"if ({test}) {{ {yes} }}" + f" else {{ {no} }}" * (self.chance() < 0.5)

    def declaration(self):
        name, value, size = self.name(), self.value(1), self.pick([0, 0, 1, 2])
        if self.chance() < 0.4:
            self.constants.append(name)
            return f"const int {name} = {value};"
        self.places += [f"{name}[{size - 1}]" if size else name] * 2
        return f"int {name}[{size}] = {{{value}}};" if size else f"int {name} = {value};"

    def assignment(self):
        target = self.pick([*self.places, f"counts[{self.pick(range(CELLS))}]"])
        return f"{target} {self.pick(['=', '=', '+=', '-='])} {self.value()} % 7;"

    def wide_product(self):
        """It is too large for an int, so the cast must last."""
        first = f"(int64_t){self.pick([self.number(), self.value(0)])}"
        start = f"({first} {self.pick('+*')} {self.value(0)})"
        return f"counts[2] += (int)({start} * 65536 * {self.value(0)} * 65536 % 7);"

    def loop(self, depth):
        name, step = self.name(), self.pick([1, 1, 2])
        start, bound = self.pick(["0", self.value(0)]), self.value(0)
        limit = self.pick([f"{start} + {self.number()}", bound, f"4 * {bound}"])
        head = f"for (int {name} = {start}; {name} < {limit}; {name} += {step})"
        if self.chance() < 0.15:  # its head does all the work
            return f"for (int {name} = 0; {name} < 3 && {self.test()}; ++{name}) {{ }}"
        self.constants.append(self.pick([name, f"min({limit} - {name}, {step})"]))
        body = self.block(depth - 1, True)
        self.constants.pop()
        return f"{head} {{ {STOP} {body} }}"


@pytest.mark.drawn
def test_random_c_means_the_same_when_printed():
    rng = random.Random(os.environ.get("SEED", "0"))
    bodies = [Drawing(rng).block(3) for _ in range(round(1000 * EFFORT))]
    functions = f"#define WIDTH ${{k.width}}\n\n{FUNCTIONS}"
    tidied = [printed(body, functions, "native")[0] for body in bodies]
    kernels = (
        f'extern "C" void {side}{number}(int *counts) {{ {text} }}\n'
        for side, texts in {"before": bodies, "after": tidied}.items()
        for number, text in enumerate(texts)
    )
    flags = ["-std=c++17", "-fwrapv", "-x", "c++"]
    source = PRELUDE + "".join(kernels)
    library = support("compiler").find_compiler().library(source, flags, ctypes.CDLL)

    inputs = np.random.default_rng(0).integers(-2, 5, (12, CELLS + 1), np.int32)

    def results(name):
        cells = inputs.copy()
        for row in cells:
            library[name](row.ctypes)
        return cells.tolist()

    pairs = enumerate(zip(bodies, tidied, strict=True))
    changed = [pair for n, pair in pairs if results(f"before{n}") != results(f"after{n}")]
    assert not changed, "\nbecame\n".join(min(changed, key=lambda pair: len(pair[0])))
